"""Checks that what is timed is right: deciban against an exhaustive scorer, and each peer against deciban."""

import random
import sys

import numpy as np

from benchmarks.bench import open_engine
from benchmarks.engines import ENGINES, Deciban, Task
from benchmarks.query_samples import sample_phrases
from benchmarks.report import Row, call_or_report
from benchmarks.variants import add_buckets

_SAMPLE = 40


def run(bench):
    queries = [q for log in (bench.questions, bench.keywords) for q in random.Random(0).choices(log, k=_SAMPLE)]
    if wrong := bench.call(Deciban, _find_first_mismatch, bench.get_index(Deciban), queries):
        raise AssertionError(f"the hits for {wrong!r} differ from the exhaustive scorer's")
    print(f"The top 10 and 1,000 of {len(queries)} queries equal the exhaustive scorer's.", file=sys.stderr)

    one, phrases = Task(batch=False), [f'"{words}"' for words in sample_phrases(bench.corpus, (2, 3), _SAMPLE)]
    yield _measure_agreement("plain", bench, one, bench.corpus, queries)
    yield _measure_agreement("phrases", bench, one._replace(syntax="boolean"), bench.corpus, phrases)
    yield _measure_agreement(
        "filtered", bench, one._replace(bucket_ranges=((0, 9),)), bench.get_corpus_variant(add_buckets), queries
    )


def _find_first_mismatch(directory, queries):
    from deciban import BM25

    index = Deciban(directory).index
    searcher = index._get_searcher()  # `rerank` is exhaustive too, but would spend most of its time on the ids.
    for query in queries:
        scores = searcher.score_docs(query, np.arange(len(index)), BM25())
        best = -np.sort(-scores[scores > 0])
        for k in (10, 1000):
            hits = index.search_many([query], k, model="bm25")[0]
            expected = best[:k], scores[searcher.snapshot.find_doc_ids(hits.ids)]
            if len(set(hits.ids)) != len(expected[0]) or not np.allclose(hits.scores, expected, 1e-6, 0):
                return query
    return None


def _measure_agreement(kind, bench, task, corpus, queries):
    """Tokenizers and idf differ a little, so it is never complete. A low figure means that the work differs."""

    def found(engine):
        return bench.call(engine, _search, engine, bench.get_index(engine, corpus), task, queries)

    def share(engine):
        """Return the percentage of shared hits for the engine's worst runner."""
        shared = (
            sum(len({*a} & {*b}) for a, b in zip(deciban_result, peer_result, strict=True))
            for peer_result in found(engine)
        )
        return 100 * min(shared) / sum(map(len, deciban_result))

    (deciban_result,) = found(Deciban)
    shares = {
        engine.name: call_or_report(engine.name, share, engine) for engine in ENGINES[1:] if engine.adapt_task(task)
    }
    return Row(f"Of deciban's top 10 by BM25, also in the peer's: {kind}", "%", shares)


def _search(engine, directory, task, queries):
    return [runner(queries) for runner in open_engine(engine, directory).get_runners(task)]
