"""The driver's side of a search: an executor that collects statistics from all shards, scatters and merges."""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from operator import methodcaller
from typing import Any

import numpy as np

from deciban.cluster.search_tasks import ShardRequest, ShardSearcher, handle_request
from deciban.cluster.top_k_merge import merge_top_docs
from deciban.cluster.workers import SEARCH_GROUP, Workers
from deciban.core.arrays import BoolArray, Float32Array, Float64Array, IntArray
from deciban.core.deadline import check_deadline, get_remaining_seconds
from deciban.core.errors import SearchTimeoutError
from deciban.core.memoization import cached_method
from deciban.query.filters import Condition
from deciban.search.executor import QueryPlan, TopDocs, WeightedTerms
from deciban.search.models import Model
from deciban.search.plan import Leaf, PlanNode, iter_leaves
from deciban.search.postings_cache import CollectionStatistics
from deciban.search.term_cache import QueryTermCache
from deciban.storage.manifest import SegmentEntry
from deciban.storage.snapshot import Snapshot

_MAX_CACHED_LEAVES = 200_000
_DEPTH_MARGIN = 4
"""In standard deviations of the binomial number of top-k hits in one shard."""

type ShardCall = Callable[[ShardSearcher], Any]


class ShardedExecutor:
    """An `Executor` that runs on the workers. `snapshot` spans all shards, and must have a live document."""

    def __init__(self, snapshot: Snapshot, term_cache: QueryTermCache, memory_bytes: int, workers: Workers) -> None:
        self._snapshot, self._term_cache = snapshot, term_cache
        self._workers, self._memory_bytes = workers, memory_bytes
        self._commit_id = secrets.token_hex(8)
        self._shard_doc_counts: Counter[Any] = Counter()
        for reader in snapshot.readers:
            self._shard_doc_counts[reader.entry.shard] += reader.live_doc_count
        self._local_searchers: dict[int, ShardSearcher] = {}

    def search(self, plans: Sequence[QueryPlan], k: int, model: Model, where: Condition | None) -> list[TopDocs]:
        if not plans:
            return []
        leaves: list[Leaf] = [*self._term_cache.analyze_batch([plan for plan in plans if isinstance(plan, str)])[0]]
        for plan in plans:
            if not isinstance(plan, str):
                leaves += plan.terms if isinstance(plan, WeightedTerms) else iter_leaves(plan)
        statistics = self._collect_statistics(leaves, model, len(plans))
        return self._scatter_top_k("search", plans, k, model, where, statistics)

    def find_nearest(self, vector: Float32Array, k: int, where: Condition | None) -> TopDocs:
        ((docs, cosines),) = self._scatter_top_k("find_nearest", [vector], k, where)
        return docs.astype(np.int64), cosines.astype(np.float32)

    def score_docs(self, plan: PlanNode, docs: IntArray, model: Model) -> Float64Array:
        statistics = self._collect_statistics(iter_leaves(plan), model)
        return np.asarray(np.fmax.reduce(self._call_shards(methodcaller("score_docs", plan, docs, model, statistics))))

    def match_docs(self, plan: PlanNode, model: Model, where: Condition | None) -> BoolArray:
        statistics = self._collect_statistics(iter_leaves(plan), model)
        responses = self._call_shards(methodcaller("match_docs", plan, model, where, statistics))
        return np.concatenate([np.unpackbits(bits, count=count) for bits, count in responses]).view(np.bool_)

    def get_frequencies(self, terms: Sequence[str], model: Model) -> list[Sequence[float]]:
        """Return each term's (document frequency, collection frequency), summed over all shards."""
        statistics = self._collect_statistics(terms, model)
        return [statistics[term] for term in terms]

    def _collect_statistics(self, leaves: Iterable[Leaf], model: Model, query_count: int = 1) -> CollectionStatistics:
        """Return the leaves' frequencies over all shards. Uncached leaves are counted in one round trip.

        `query_count` is the size of the query batch, as in `_call_shards`.
        """
        cache = self._get_statistics_cache(model)
        statistics: dict[Leaf, Any] = {leaf: cache.get(leaf) for leaf in leaves}
        if new_leaves := [leaf for leaf, frequencies in statistics.items() if frequencies is None]:
            sums = np.sum(self._call_shards(methodcaller("count_frequencies", new_leaves, model), query_count), axis=0)
            new_statistics = dict(zip(new_leaves, map(tuple, sums.tolist()), strict=True))
            if len(cache) > _MAX_CACHED_LEAVES:
                cache.clear()
            cache |= new_statistics
            statistics |= new_statistics
        return statistics

    @cached_method
    def _get_statistics_cache(self, model: Model) -> dict[Leaf, Any]:
        """Return the mutable cache of leaf frequencies for `model`, which is initially empty."""
        return {}

    def _scatter_top_k(self, method: str, queries: Sequence[Any], k: int, *arguments: Any) -> list[TopDocs]:
        """Call `method(queries, depth, *arguments)` on each shard, and merge the results into each query's top `k`.

        Hash routing spreads the top k evenly, so `depth` is little more than a shard's expected share. A query for
        which that proves too small is repeated with a depth of `k`.
        """
        doc_count = self._snapshot.live_doc_count
        k, share = min(k, doc_count), max(self._shard_doc_counts.values()) / doc_count

        def search_to_depth(batch: Sequence[Any], depth: int) -> list[Any]:
            responses = self._call_shards(methodcaller(method, batch, depth, *arguments), len(queries))
            return merge_top_docs(responses, k, depth, self._snapshot.sequence_numbers)

        initial_depth = 2 + math.ceil(k * share + _DEPTH_MARGIN * math.sqrt(k * share * (1 - share)))
        results = search_to_depth(queries, min(k, initial_depth))
        incomplete = [query for query, result in zip(queries, results, strict=True) if result is None]
        retried_results = iter(search_to_depth(incomplete, k) if incomplete else ())
        return [result or next(retried_results) for result in results]

    def _call_shards(self, call: ShardCall, query_count: int = 1) -> list[Any]:
        """Return the result of `call` on every shard that has documents, in shard order.

        `query_count`, the size of the query batch, determines whether it runs on the workers or in this process.
        """
        responses = dict.fromkeys(self._shard_doc_counts)
        if self._workers.should_distribute(query_count):
            self._call_workers(call, None, responses)
            if any(response is None for response in responses.values()):
                self._call_workers(call, [reader.entry for reader in self._snapshot.readers], responses)
        # This also covers a segment that a later commit removed before a worker opened it: the driver has it mapped.
        return [
            call(self._get_local_searcher(shard_id)) if response is None else response
            for shard_id, response in responses.items()
        ]

    def _call_workers(self, call: ShardCall, entries: Sequence[SegmentEntry] | None, responses: dict[int, Any]) -> None:
        """Run `call` on each shard whose value in `responses` is None, and store the result there.

        A value stays None if its worker lacks this commit and can't open it from `entries`, the commit's segments.
        """
        check_deadline()
        request = ShardRequest(self._commit_id, entries, call, get_remaining_seconds())
        shard_ids = [shard_id for shard_id, response in responses.items() if response is None]
        futures = [
            self._workers.submit_task(shard_id, handle_request, request, concurrency_group=SEARCH_GROUP)
            for shard_id in shard_ids
        ]
        try:
            responses.update(zip(shard_ids, map(self._workers.get_result, futures), strict=True))
        except SearchTimeoutError:
            check_deadline()  # Its message has the caller's timeout, and the worker's only the remainder.
            raise

    def _get_local_searcher(self, shard_id: int) -> ShardSearcher:
        if shard_id not in self._local_searchers:
            searcher = ShardSearcher(self._snapshot, shard_id, self._term_cache, self._memory_bytes)
            self._local_searchers[shard_id] = searcher
        return self._local_searchers[shard_id]
