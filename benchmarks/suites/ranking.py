"""The default ranking, probabilities included, against bm25s's plain BM25."""

import shutil

from benchmarks.engines import Bm25s, Deciban, Task
from benchmarks.measurement import time_call
from benchmarks.query_samples import sample_passages
from benchmarks.report import Row
from benchmarks.suites.search import HEAP_LIMIT, measure_search_heap

_JUDGED_QUERIES = 10_000
_TASKS = {"`search_many`": Task(model=None), "`search`": Task(batch=False, model=None)}


def run(bench):
    workload, baseline_rates = bench.make_workload(bench.questions[::2]), {}
    for method_name, task in _TASKS.items():
        baseline_rates[method_name] = bench.measure_rates(task, workload, [Deciban, Bm25s])
        yield Row(f"Default ranking, {method_name}, against plain BM25", "queries/s", baseline_rates[method_name], 0.5)
    heap = {"deciban": measure_search_heap(bench, Deciban, None)}
    yield Row("Heap meanwhile, against 1 GiB", "MiB", heap, 1, against=HEAP_LIMIT)

    directory = shutil.copytree(bench.get_index(Deciban), bench.temp_directory / f"{bench.corpus.stem}.judged")
    # The questions that aren't timed are too few, so runs of the corpus's words make up the number.
    queries = dict.fromkeys(bench.questions[1::2] + sample_passages(bench.corpus, 6, 2 * _JUDGED_QUERIES))
    bench.call(Deciban, _judge, directory, list(queries))
    for method_name, task in _TASKS.items():
        figures = {"deciban": bench.measure_rate(Deciban, task, workload, directory=directory)}
        yield Row(
            f"With 10,000 judged queries, {method_name}, against none",
            "queries/s",
            figures,
            0.5,
            baseline_rates[method_name]["deciban"],
        )
    first = bench.call(Deciban, time_call, _open_and_search, directory, bench.questions[0])
    yield Row("`Index.open` and one search, with 10,000 judged queries", "s", {"deciban": first})


def _judge(directory, queries):
    """Each has BM25's first five hits judged, and every other one is relevant."""
    index = Deciban(directory).index
    found = [hits for hits in index.search_many(queries, 5, model="bm25") if hits][:_JUDGED_QUERIES]
    topics = {str(n): hits.query for n, hits in enumerate(found)}
    grades = {
        str(n): {key: (n + position) % 2 for position, key in enumerate(hits.ids)} for n, hits in enumerate(found)
    }
    index.judge_many(topics, grades)


def _open_and_search(directory, query):
    return Deciban(directory, model=None).search(query, 10)
