"""The worker's side of a search: it scores one shard with the statistics of the whole collection."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from deciban.cluster.shard import Shard
from deciban.core.arrays import Float32Array, Float64Array, Float64Matrix, Int64Array, IntArray, UInt8Array, UInt32Array
from deciban.core.deadline import Deadline
from deciban.query.filters import Condition
from deciban.search.document_norms import DocumentNorms
from deciban.search.executor import LocalExecutor, QueryPlan, TopDocs
from deciban.search.models import Model
from deciban.search.plan import Leaf, PlanNode
from deciban.search.postings_cache import CollectionStatistics, PostingsCache, PostingsCacheManager
from deciban.search.term_cache import QueryTermCache
from deciban.storage.manifest import SegmentEntry
from deciban.storage.snapshot import Snapshot
from deciban.storage.transaction import require_same_analysis

_MAX_CACHED_COMMITS = 2


class ShardTopDocs(NamedTuple):
    """One shard's hits for several queries, concatenated, with collection-wide document ids."""

    docs: UInt32Array
    scores: Float64Array
    counts: Int64Array
    """The number of hits of each query."""


class ShardRequest(NamedTuple):
    """A call to a worker's `ShardSearcher`. It is one object, since Ray has a high overhead for each argument."""

    commit_id: str
    entries: Sequence[SegmentEntry] | None
    """The commit's segments. They are sent only after a worker has reported that it lacks the commit."""
    call: Callable[[ShardSearcher], Any]
    timeout: float | None
    """The seconds that remained until the driver's deadline when it sent this."""


class ShardSearcher:
    """Runs a `LocalExecutor` on one shard. Its arguments and results have collection-wide document ids."""

    def __init__(self, collection: Snapshot, shard_id: int, term_cache: QueryTermCache, memory_bytes: int) -> None:
        pairs = [
            (reader, doc_range)
            for reader, doc_range in collection.iter_reader_ranges()
            if reader.entry.shard == shard_id
        ]
        readers, doc_ranges = zip(*pairs, strict=True)
        doc_range = self._doc_range = slice(doc_ranges[0].start, doc_ranges[-1].stop)
        snapshot = Snapshot(readers, collection.settings)
        require_same_analysis(snapshot, term_cache.analyzer)
        caches = PostingsCacheManager(snapshot, memory_bytes, lambda model: DocumentNorms(collection, model, doc_range))
        self._executor = LocalExecutor(snapshot, caches, term_cache)

    def count_frequencies(self, leaves: Sequence[Leaf], model: Model) -> Float64Matrix:
        """Return a row (document frequency, collection frequency) for each leaf, within this shard."""
        return self._executor.caches.run_with_cache(model, PostingsCache.count_frequencies, leaves)

    def search(
        self,
        plans: Sequence[QueryPlan],
        k: int,
        model: Model,
        where: Condition | None,
        statistics: CollectionStatistics,
    ) -> ShardTopDocs:
        return self._pack_results(self._executor.search(plans, k, model, where, statistics))

    def find_nearest(self, vectors: Sequence[Float32Array], k: int, where: Condition | None) -> ShardTopDocs:
        return self._pack_results([self._executor.find_nearest(vector, k, where) for vector in vectors])

    def score_docs(
        self, plan: PlanNode, docs: IntArray, model: Model, statistics: CollectionStatistics
    ) -> Float64Array:
        """Return the scores of `docs`, with NaN for those in other shards."""
        start, scores = self._doc_range.start, np.full(len(docs), np.nan)
        is_local = (start <= docs) & (docs < self._doc_range.stop)
        scores[is_local] = self._executor.score_docs(plan, docs[is_local] - start, model, statistics)
        return scores

    def match_docs(
        self, plan: PlanNode, model: Model, where: Condition | None, statistics: CollectionStatistics
    ) -> tuple[UInt8Array, int]:
        """Return this shard's match mask as packed bits, and the number of bits."""
        return np.packbits(self._executor.match_docs(plan, model, where, statistics)), self._executor.snapshot.max_doc

    def _pack_results(self, results: Sequence[TopDocs]) -> ShardTopDocs:
        docs, scores = zip(*results, strict=True)
        global_docs = np.concatenate(docs, dtype=np.uint32, casting="unsafe") + self._doc_range.start
        return ShardTopDocs(global_docs, np.concatenate(scores, dtype=np.float64), np.array(list(map(len, docs))))


def handle_request(shard: Shard, request: ShardRequest) -> Any:
    """Return the result of `request.call`, or None if this worker lacks the commit and can't open it."""
    commit_id, entries, call, timeout = request
    searcher = shard.searchers.get(commit_id)
    if searcher is None:
        if entries is None:
            return None
        try:
            collection = shard.open_snapshot(entries)
        except FileNotFoundError:
            return None
        searcher = ShardSearcher(collection, shard.shard_id, shard.term_cache, shard.memory_bytes)
        shard.open_readers = {reader.entry.segment_id: reader for reader in collection.readers}
        shard.searchers = dict(list(shard.searchers.items())[1 - _MAX_CACHED_COMMITS :]) | {commit_id: searcher}
    with Deadline(timeout):
        return call(searcher)
