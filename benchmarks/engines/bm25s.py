"""bm25s, which stores ready scores."""

import json
import re
from pathlib import Path

from benchmarks.corpus import read_corpus
from benchmarks.engines.common import STOPWORDS, Task, search_each


class Bm25s:
    """With its Numba back end. It keeps neither positions nor text."""

    name = "bm25s"

    @staticmethod
    def build(corpus: Path, directory: Path) -> None:
        import bm25s
        import Stemmer

        records = list(read_corpus(corpus))
        texts = [record["text"] for record in records]
        tokens = bm25s.tokenize(texts, stopwords=STOPWORDS, stemmer=Stemmer.Stemmer("english"), show_progress=False)
        model = bm25s.BM25(k1=1.2, b=0.75, backend="numba")
        model.index(tokens, show_progress=False)
        model.save(directory, show_progress=False)
        columns = [[record.get(field, 0) for record in records] for field in ("_id", "bucket")]
        (directory / "ids.json").write_text(json.dumps(columns))

    def __init__(self, directory: Path) -> None:
        import bm25s
        import numpy as np
        import Stemmer

        self.model = bm25s.BM25.load(directory, show_progress=False)
        ids, bucket_ranges = json.loads((directory / "ids.json").read_text())
        self.ids, self._shelves = np.array(ids, object), np.array(bucket_ranges, np.uint8)
        self._stem, self._stop = Stemmer.Stemmer("english").stemWords, frozenset(STOPWORDS)
        self._words = re.compile(r"\b\w\w+\b").findall

    @staticmethod
    def adapt_task(task: Task) -> Task | None:
        return None if task.syntax != "plain" or task.snippets else task.to_peer_task()

    def get_runners(self, task: Task):
        """A filter is a mask on the scores, made before the clock starts."""
        masks = [(low <= self._shelves) & (self._shelves <= high) for low, high in task.bucket_ranges] or [None]
        if task.batch:
            return [lambda queries: self._retrieve(queries, task, masks[0])]
        return [lambda queries: search_each(lambda query, mask: self._retrieve([query], task, mask)[0], queries, masks)]

    def _retrieve(self, queries, task, mask):
        # What `bm25s.tokenize` does, without the set-up that it repeats in every call.
        words = [self._stem([w for w in self._words(query.lower()) if w not in self._stop]) for query in queries]
        # It refuses a first query with no word. Its own empty token has no list, and Numba would read past the end.
        words[0] = words[0] or ["?"]
        k = min(task.k, len(self.ids))
        found = self.model.retrieve(words, k=k, n_threads=task.threads, show_progress=False, weight_mask=mask)
        return self.ids[found.documents].tolist()
