"""Executors, which run planned queries: they collect statistics, search each segment and merge the top k."""

import functools
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from deciban.core.arrays import BoolArray, Float32Array, Float64Array, FloatArray, Int32Array, IntArray
from deciban.core.deadline import check_deadline
from deciban.core.memoization import cached_method
from deciban.core.pools import ScratchPool
from deciban.query.filters import Condition
from deciban.search.document_norms import DocumentNorms
from deciban.search.evaluator import Evaluator
from deciban.search.filters import evaluate_filter
from deciban.search.models import Model, Scale
from deciban.search.plan import PlanNode
from deciban.search.postings_cache import CollectionStatistics, PostingsCache, PostingsCacheManager
from deciban.search.term_cache import QueryTermCache
from deciban.search.top_k.max_score import QueryBatch, make_workspace, search_top_k
from deciban.search.weighted_sums import WeightedLeafSum, to_weighted_sum
from deciban.storage.snapshot import Snapshot

_ACCEPT_ALL = np.zeros(0, np.bool_)
_DEFAULT_WEIGHTS = np.zeros(0, np.float32)
_ALL_OPTIONAL = np.zeros(0, np.int8)
_UINT32, _SCORE = np.dtype(np.uint32), Scale.SCORE

type TopDocs = tuple[IntArray, FloatArray]
"""Document ids and their scores, best first."""


class WeightedTerms(NamedTuple):
    """A weighted sum of terms that are already analyzed."""

    terms: list[str]
    weights: FloatArray


type QueryPlan = str | WeightedTerms | PlanNode
"""What an executor runs. Plain text needs no planning."""


class Executor(Protocol):
    """The operations that read every segment. `LocalExecutor` runs them in this process, and the cluster on shards."""

    def search(self, plans: Sequence[QueryPlan], k: int, model: Model, where: Condition | None) -> list[TopDocs]:
        """Return each plan's top `k` documents among those that pass `where`."""

    def find_nearest(self, vector: Float32Array, k: int, where: Condition | None) -> TopDocs:
        """Return the `k` documents that pass `where` and have the highest cosine similarity to `vector`."""

    def score_docs(self, plan: PlanNode, docs: IntArray, model: Model) -> Float64Array:
        """Return the scores of the distinct `docs`, matching or not. NaN means that a document fails a condition."""

    def match_docs(self, plan: PlanNode, model: Model, where: Condition | None) -> BoolArray:
        """Return a mask over document ids of those that match `plan` and pass `where`."""

    def get_frequencies(self, terms: Sequence[str], model: Model) -> list[Sequence[float]]:
        """Return each term's document frequency and collection frequency."""


class FilterCache:
    """The document masks of one snapshot's recently used filters."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    @cached_method
    def get_mask(self, condition: Condition) -> BoolArray:
        """Return the cached mask of the live documents that pass `condition`. The caller must not modify it."""
        return evaluate_filter(self._snapshot, condition)


class _Scratch:
    """One thread's reusable arguments for the top-k kernel. Creating them is a large part of a short query's time."""

    def __init__(self, max_doc: int, leaf_capacity: int) -> None:
        self.leaf_capacity, self.workspace = leaf_capacity, make_workspace(max_doc, leaf_capacity + 1)
        self.slots, self.single_query_offsets = np.empty(leaf_capacity, np.int32), np.empty(2, np.int64)
        self.offsets_view = self.single_query_offsets.data  # Assigning to a memoryview is faster than to an array.
        self.text_batch: Any = None
        """The plain-text batch over `slots`. It is valid for `norms` and `accept_docs`."""
        self.norms: DocumentNorms | None = None
        self.accept_docs: BoolArray | None = None


class LocalExecutor:
    """An `Executor` for a snapshot in this process. If that is one shard, pass `statistics` for all shards."""

    def __init__(self, snapshot: Snapshot, caches: PostingsCacheManager, term_cache: QueryTermCache) -> None:
        self.snapshot, self.caches, self.filters = snapshot, caches, FilterCache(snapshot)
        self._term_cache = term_cache
        self._scratch_pool = ScratchPool(lambda: _Scratch(snapshot.max_doc, 1024))

    def search(
        self,
        plans: Sequence[QueryPlan],
        k: int,
        model: Model,
        where: Condition | None,
        statistics: CollectionStatistics | None = None,
    ) -> list[TopDocs]:
        accept_docs = None if where is None else self.filters.get_mask(where)
        if k > self.snapshot.live_doc_count:
            k = self.snapshot.live_doc_count
        search: Callable[..., list[TopDocs]] = self._search_texts
        for plan in plans:
            if not isinstance(plan, str):
                search = self._search_plans
        return self.caches.run_with_cache(model, search, plans, k, accept_docs, statistics=statistics)

    def find_nearest(self, vector: Float32Array, k: int, where: Condition | None) -> TopDocs:
        assert self.snapshot.vectors is not None
        return self.snapshot.vectors.find_nearest(vector, k, None if where is None else self.filters.get_mask(where))

    def score_docs(
        self, plan: PlanNode, docs: IntArray, model: Model, statistics: CollectionStatistics | None = None
    ) -> Float64Array:
        order, scores = np.argsort(docs), np.empty(len(docs))
        scores[order] = self.caches.run_with_cache(
            model, lambda cache: Evaluator(cache).score_documents(plan, docs[order]), statistics=statistics
        )
        return scores

    def match_docs(
        self, plan: PlanNode, model: Model, where: Condition | None, statistics: CollectionStatistics | None = None
    ) -> BoolArray:
        accept_docs = self.snapshot.live_docs if where is None else self.filters.get_mask(where)
        return self.caches.run_with_cache(
            model, lambda cache: Evaluator(cache).compute_match_mask(plan, accept_docs), statistics=statistics
        )

    def get_frequencies(self, terms: Sequence[str], model: Model) -> list[Sequence[float]]:
        return self.caches.run_with_cache(model, PostingsCache.get_frequencies, terms)

    def _search_texts(
        self, cache: PostingsCache, texts: Sequence[Any], k: int, accept_docs: BoolArray | None
    ) -> list[TopDocs]:
        """Search for plain-text queries in one kernel call."""
        terms, offsets = self._term_cache.analyze_batch(texts)
        slots = cache.load_slots(terms)
        if cache.is_custom_model and cache.model.scale is not _SCORE:
            slots, offsets = _clear_zero_weight_queries(cache, slots, offsets)
        scratch, leaf_count = self._scratch_pool.acquire(), len(slots)
        if scratch.leaf_capacity < leaf_count:
            scratch = _Scratch(self.snapshot.max_doc, 2 * leaf_count)
        if scratch.norms is not cache.norms or scratch.accept_docs is not accept_docs:
            scratch.text_batch = _create_plain_batch(cache, scratch.slots, _DEFAULT_WEIGHTS, accept_docs)
            scratch.norms, scratch.accept_docs = cache.norms, accept_docs
        scratch.slots[:leaf_count] = slots
        return self._run_max_score(cache, scratch.text_batch, offsets, k, scratch)

    def _search_plans(
        self, cache: PostingsCache, plans: Sequence[QueryPlan], k: int, accept_docs: BoolArray | None
    ) -> list[TopDocs]:
        """Search for plans of any kind. Weighted sums that differ only in their leaves share a kernel call."""
        results: dict[int, TopDocs] = {}
        texts: dict[int, str] = {}
        groups: dict[tuple[Any, ...], dict[int, WeightedLeafSum]] = {}
        for index, plan in enumerate(plans):
            check_deadline()
            if isinstance(plan, str):
                texts[index] = plan
            elif isinstance(plan, WeightedTerms):
                slots = np.array(cache.load_slots(plan.terms), np.int32)
                batch = _create_plain_batch(cache, slots, plan.weights.astype(np.float32), accept_docs)
                (results[index],) = self._run_max_score(cache, batch, [0, len(slots)], k)
            elif linear := to_weighted_sum(plan, cache.model.scale):
                contexts = linear.get_context_weights() if cache.norms.has_length_scores else ()
                groups.setdefault((contexts, tuple(linear.priors), *linear.conditions), {})[index] = linear
            else:
                results[index] = _select_top_k(*Evaluator(cache).score_matches(plan, accept_docs), k)
        if texts:
            results.update(zip(texts, self._search_texts(cache, list(texts.values()), k, accept_docs), strict=True))
        for (contexts, priors, *conditions), group in groups.items():
            check_deadline()
            masks = [
                *map(Evaluator(cache).evaluate_condition, conditions),
                *([] if accept_docs is None else [accept_docs]),
            ]
            batch = QueryBatch(
                np.array(cache.load_slots([leaf for linear in group.values() for leaf in linear.leaves]), np.int32),
                np.array([weight for linear in group.values() for weight in linear.weights], np.float32),
                np.array([role for linear in group.values() for role in linear.roles], np.int8),
                functools.reduce(np.logical_and, masks) if masks else _ACCEPT_ALL,
                *cache.norms.get_static_scores(contexts, priors),
                False,
            )
            offsets = [0, *accumulate([len(linear.leaves) for linear in group.values()])]
            results.update(zip(group, self._run_max_score(cache, batch, offsets, k), strict=True))
        return [results[index] for index in range(len(plans))]

    def _run_max_score(
        self, cache: PostingsCache, batch: QueryBatch, leaf_offsets: list[int], k: int, scratch: _Scratch | None = None
    ) -> list[TopDocs]:
        """Return the top `k` of each query, and release `scratch` to the pool.

        Query i has the leaves of `batch` from `leaf_offsets[i]` to `leaf_offsets[i + 1]`.
        """
        query_count, leaf_count, max_doc = len(leaf_offsets) - 1, leaf_offsets[-1], self.snapshot.max_doc
        scratch = scratch or self._scratch_pool.acquire()
        if scratch.leaf_capacity < leaf_count:
            scratch = _Scratch(max_doc, 2 * leaf_count)
        if query_count == 1:
            offsets, view = scratch.single_query_offsets, scratch.offsets_view
            view[0], view[1] = leaf_offsets
        else:
            offsets = np.array(leaf_offsets, np.int64)
        docs, scores = np.empty(k * query_count, _UINT32), np.empty(k * query_count)
        # The kernel overwrites `offsets` with those of each query's hits.
        hit_count = search_top_k(cache.postings, batch, offsets, k, max_doc, scratch.workspace, docs, scores)
        self._scratch_pool.release(scratch)
        if query_count == 1:
            return [(docs, scores) if hit_count == k else (docs[:hit_count], scores[:hit_count])]
        return [(docs[start:end], scores[start:end]) for start, end in pairwise(offsets.tolist())]


def _create_plain_batch(
    cache: PostingsCache, slots: Int32Array, weights: Float32Array, accept_docs: BoolArray | None
) -> QueryBatch:
    """Return a batch in which every leaf is optional. Empty `weights` stand for the model's query weights."""
    mask, is_mean = _ACCEPT_ALL if accept_docs is None else accept_docs, cache.model.scale is not _SCORE
    return QueryBatch(slots, weights, _ALL_OPTIONAL, mask, *cache.norms.plain_static_scores, is_mean)


def _clear_zero_weight_queries(
    cache: PostingsCache, slots: list[int], offsets: list[int]
) -> tuple[list[int], list[int]]:
    """Remove the slots of each query whose weights are all 0. Its mean is undefined, so it has no hits."""
    weights = cache.postings.entries["query_weight"][slots]
    queries = [slots[start:end] if weights[start:end].any() else [] for start, end in pairwise(offsets)]
    return [slot for query in queries for slot in query], [0, *accumulate(map(len, queries))]


def _select_top_k(docs: IntArray, scores: FloatArray, k: int) -> TopDocs:
    """Return the `k` best of `docs` and their scores. `docs` must be ascending, so that ties go to the lower id."""
    if 0 < k < len(docs):
        is_competitive = scores >= np.partition(scores, -k)[-k]
        docs, scores = docs[is_competitive], scores[is_competitive]
    order = np.argsort(-scores, kind="stable")[:k]
    return docs[order], scores[order]
