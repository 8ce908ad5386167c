"""Feedback and explanations under BM25, each against a plain search in a Python loop; and a long review."""

import shutil
import statistics
import tempfile
from pathlib import Path

from benchmarks.engines import Deciban
from benchmarks.measurement import measure_rate, time_call
from benchmarks.report import Row

_QUERIES = 2000
_ANSWERS, _BATCH, _TURNS, _REVIEWS = 1000, 100, 5, 3


def run(bench):
    job = _measure_rate, bench.get_index(Deciban), bench.warm_up, bench.questions[:_QUERIES]
    plain, feedback, explaining = (
        bench.call(Deciban, *job, run_query) for run_query in (_search, _search_with_judgments, _explain)
    )
    yield Row("Ten judgments and 20 new terms, against plain BM25", "queries/s", {"deciban": feedback}, 0.1, plain)
    yield Row("`explain`, against plain BM25", "queries/s", {"deciban": explaining}, 0.1, plain)
    with tempfile.TemporaryDirectory(dir=bench.temp_directory) as directory:
        copy = shutil.copytree(bench.get_index(Deciban), Path(directory, "reviewed"))
        review_step = bench.call(Deciban, _time_review_step, copy, bench.questions[:_REVIEWS])
    yield Row("A review's turn after 1,000 answers, against 100 ms", "ms", {"deciban": review_step}, 1, against=100)


def _measure_rate(directory, warm_up, queries, run_query):
    index = Deciban(directory).index
    warm_up, queries = (
        [(hits.query, hits.ids) for hits in index.search_many(log, model="bm25") if len(hits) == 10]
        for log in (warm_up, queries)
    )

    def prepare():
        fresh = Deciban(directory).index
        return lambda subset: [run_query(fresh, query, top) for query, top in subset]

    return measure_rate(prepare, warm_up, queries)


def _search(index, query, _):
    return index.search(query, model="bm25").ids


def _search_with_judgments(index, query, top):
    from deciban import Feedback

    return index.search(query, model="bm25", relevant=top[::2], not_relevant=top[1::2], feedback=Feedback(20)).ids


def _explain(index, query, top):
    return index.explain(query, top[3], model="bm25").score


def _time_review_step(directory, queries):
    """Return the milliseconds to select a document, store its answer and update the estimate."""
    from deciban import Review

    def review_step(review):
        review.answer(review.next().id, False)
        return review.progress()

    index, times = Deciban(directory).index, []
    for review in (Review(index, query) for query in queries):
        for _ in range(_ANSWERS // _BATCH):
            index.judge(
                review.query, {key: int(position % 5 == 0) for position, key in enumerate(review.upcoming(_BATCH))}
            )
        times += [time_call(review_step, review) for _ in range(_TURNS)]
    return 1000 * statistics.median(times)
