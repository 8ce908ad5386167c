"""PISA, through pyterrier-pisa."""

from functools import partial
from pathlib import Path

from benchmarks.corpus import read_corpus
from benchmarks.engines.common import Task


class Pisa:
    """Called beneath PyTerrier's data frames. Its quantized scores aren't exact, so they are not used."""

    name = "PISA"
    ALGORITHMS = ("maxscore", "block_max_maxscore", "block_max_wand")

    @classmethod
    def build(cls, corpus: Path, directory: Path) -> None:
        index = cls._index(directory)
        index.index({"docno": record["_id"], "text": record["text"]} for record in read_corpus(corpus))
        index.bm25(k1=1.2, b=0.75)  # Compresses the postings and finds their bounds.

    @staticmethod
    def _index(directory: Path):
        import pyterrier_pisa

        return pyterrier_pisa.PisaIndex(str(directory), text_field="text", stops="lucene", threads=2)

    def __init__(self, directory: Path) -> None:
        import numpy as np
        from pyterrier_pisa import _pisathon

        self._retriever = self._index(directory).bm25(k1=1.2, b=0.75)
        self._call, self._np = _pisathon.retrieve, np

    @staticmethod
    def adapt_task(task: Task) -> Task | None:
        return None if task.syntax != "plain" or task.snippets or task.bucket_ranges else task.to_peer_task()

    def get_runners(self, task: Task):
        """Its fastest algorithm differs from case to case."""
        calls = [partial(self._retrieve, algorithm, task.k, task.threads) for algorithm in self.ALGORITHMS]
        return calls if task.batch else [lambda queries, call=call: [call([q]) for q in queries] for call in calls]

    def _retrieve(self, algorithm, k, threads, queries):
        """All the queries' ids, end to end."""
        np, capacity = self._np, len(queries) * k
        query_indexes, ids = np.empty(capacity, np.int32), np.empty(capacity, object)
        size = self._call(
            self._retriever._ctxt,
            algorithm,
            list(enumerate(queries)),
            k=k,
            threads=threads,
            query_weighted=0,
            pretokenised=False,
            result_qidxs=query_indexes,
            result_docnos=ids,
            result_ranks=np.empty(capacity, np.int32),
            result_scores=np.empty(capacity, np.float32),
        )
        return ids[:size].tolist()
