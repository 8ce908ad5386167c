"""Pruned search, compared with NumPy on a collection large enough for windows, bitmaps and block skipping."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_is_top_k

from deciban import BM25, Index

DOC_COUNT, VOCABULARY_SIZE = 40_000, 400


class Collection:
    def __init__(self):
        random = np.random.default_rng(0)
        frequencies = 1 / np.arange(1, VOCABULARY_SIZE + 1) ** 1.3
        lengths = random.lognormal(2, 0.7, DOC_COUNT).astype(int)
        self.counts = random.multinomial(lengths, frequencies / frequencies.sum()).astype(np.uint16)
        self.groups = random.integers(0, 100, DOC_COUNT)
        self.live = random.random(DOC_COUNT) > 0.1
        words = np.array([f"w{word}" for word in range(VOCABULARY_SIZE)])
        self.index = Index.create(memory=15)
        self.index.add(
            {"id": doc, "text": " ".join(np.repeat(words, row)), "group": group}
            for doc, (row, group) in enumerate(zip(self.counts, self.groups, strict=True))
        )
        self.index.delete(np.flatnonzero(~self.live))
        self.lengths = lengths

    def compute_scores(self, words, model, max_group):
        counts = self.counts[:, words].astype(float)
        doc_freqs = (counts[self.live] > 0).sum(axis=0)
        idf = np.log(1 + (self.live.sum() - doc_freqs + 0.5) / (doc_freqs + 0.5))
        norms = model.k1 * (1 - model.b + model.b * self.lengths / self.lengths[self.live].mean())
        totals = (idf * counts / np.maximum(counts + norms[:, None], 1e-9)).sum(axis=1)
        return {
            str(doc): totals[doc] for doc in np.flatnonzero(counts.any(axis=1) & self.live & (self.groups < max_group))
        }


@pytest.fixture(scope="module")
def collection():
    return Collection()


@given(
    words=st.lists(st.integers(0, 12) | st.integers(0, VOCABULARY_SIZE - 1), min_size=1, max_size=12),
    k=st.sampled_from([1, 2, 10, 11, 100, 1000]),
    model=st.sampled_from([BM25(), BM25(0, 0), BM25(2, 1), BM25(0.9, 0)]),
    max_group=st.sampled_from([1, 50, 100, 100]),
)
def test_pruned_equals_exhaustive(collection, words, k, model, max_group):
    query, where = " ".join(f"w{word}" for word in words), None if max_group == 100 else f"group < {max_group}"
    hits = collection.index.search(query, k, model=model, where=where)
    scores = collection.compute_scores(words, model, max_group)
    assert_is_top_k(hits, scores, k, scores)
    if len(set(words)) == len(words):  # Without rounded weights, the sums are bit-identical, and so are the ties.
        unpruned = collection.index.rerank(query, scores, model=model)
        assert (hits.ids, list(hits.scores)) == (unpruned.ids[:k], list(unpruned.scores[:k]))


def test_the_collection_has_several_segments_and_deletions(collection):
    assert collection.index.info().segments > 1
    assert collection.index.info().deleted > 3000


def test_any_k_returns_every_match(collection):
    scores = collection.compute_scores([0, 1, 300], BM25(), 100)
    assert_is_top_k(collection.index.search("w0 w1 w300", 10**12, model="bm25"), scores, None, scores)


def test_postings_cache_overflow_does_not_change_hits(collection):
    queries = [f"w{word % 7} w{word} w{VOCABULARY_SIZE - word}" for word in range(1, VOCABULARY_SIZE)]
    low_memory_index = Index(collection.index._store, memory=0.5, timeout=1)
    assert low_memory_index.search_many(queries, threads=2) == collection.index.search_many(queries)


def test_a_query_of_ten_thousand_words(collection):
    words = list(range(VOCABULARY_SIZE)) * 25
    hits = collection.index.search(" ".join(f"w{word}" for word in words) + " unknown" * 10, model="bm25")
    scores = {key: 25 * score for key, score in collection.compute_scores(words[:VOCABULARY_SIZE], BM25(), 100).items()}
    assert_is_top_k(hits, scores, 10, scores)
