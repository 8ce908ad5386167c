"""The cache of scored postings: for each query leaf, the documents that it matches and its score in each.

An index stores counts, which a model converts to scores when a query first uses the leaf. The result is cached until
the next commit, or until the cache is full. Query results are never cached.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from deciban.core import limits
from deciban.core.arrays import Float32Array, Float64Matrix, Int64Array, IntArray, RecordArray, UInt32Array
from deciban.core.deadline import check_deadline
from deciban.core.errors import QueryError
from deciban.core.memoization import cached_attribute
from deciban.search.document_norms import UNIFORM_WEIGHTS, DocumentNorms, Fields
from deciban.search.extent_cache import ExtentCache
from deciban.search.models import MODELS
from deciban.search.models.base import Model, Scale, Statistics
from deciban.search.models.fusion import FIRST_STAGE_MODEL
from deciban.search.numeric_ranges import check_model_output
from deciban.search.plan import FILTER, IN_FIELDS, CompoundLeaf, Leaf, format_leaf, get_context
from deciban.search.top_k.scored_postings import (
    BLOCK_MAX_SIZE,
    POSTINGS_ENTRY,
    ScoredPostings,
    compute_bounds,
    compute_frequencies,
    get_scoring_kernel,
    look_up_scores,
)
from deciban.search.windows import ExtentArena, count_matches
from deciban.storage.postings import BufferFullError, PostingsReader
from deciban.storage.snapshot import Snapshot

type CollectionStatistics = Mapping[Leaf, Sequence[float]]
"""Each leaf's document frequency and collection frequency, over all shards."""

_BYTES_PER_POSTING = 11
"""A document id, a score, and a share of the block-max scores and bitmaps."""
_MAX_CACHED_MODELS = 4
_USE_LOCAL_FREQUENCIES = np.zeros((0, 2))
_BUILT_IN_MODELS = frozenset({*MODELS.values(), type(FIRST_STAGE_MODEL)})


class PostingsCacheManager:
    """Holds a `PostingsCache` for each recently used model, and replaces a cache when it is full."""

    def __init__(
        self, snapshot: Snapshot, memory_bytes: int, create_norms: Callable[[Model], DocumentNorms] | None = None
    ) -> None:
        """A shard passes `create_norms`, so that its length statistics are those of the whole collection."""
        self._snapshot, self._reader = snapshot, PostingsReader(snapshot)
        self._create_norms = create_norms or (lambda model: DocumentNorms(snapshot, model))
        self._capacity = max(1024, min(4 * snapshot.posting_count + (1 << 16), memory_bytes // _BYTES_PER_POSTING))
        self._caches: dict[Model, PostingsCache] = {}
        self._last_cache: PostingsCache | None = None

    def run_with_cache[Result](
        self,
        model: Model,
        function: Callable[..., Result],
        *arguments: Any,
        statistics: CollectionStatistics | None = None,
    ) -> Result:
        """Return `function(cache, *arguments)` for the cache of `model`, retrying with an empty cache if it fills.

        On a shard, `statistics` must cover every leaf that `function` scores.
        """
        cache, capacity = self._last_cache, self._capacity
        if cache is None or cache.model is not model:
            cache = self._last_cache = self._caches.get(model)
        while True:
            check_deadline()
            if cache is None:
                norms = self._create_norms(model)
                cache = self._last_cache = PostingsCache(self._snapshot, self._reader, norms, capacity)
                self._caches = dict(list(self._caches.items())[1 - _MAX_CACHED_MODELS :]) | {model: cache}
                capacity *= 2  # For the next attempt, in case this call alone exceeds the capacity.
            try:
                if statistics:
                    cache.add_collection_statistics(statistics)
                return function(cache, *arguments)
            except BufferFullError:
                cache = None


class PostingsCache:
    """One model's scored postings in one snapshot, up to `capacity` postings.

    Nothing is evicted, so a slot stays valid. Methods raise `BufferFullError` when the cache is full.
    """

    def __init__(self, snapshot: Snapshot, reader: PostingsReader, norms: DocumentNorms, capacity: int) -> None:
        self.snapshot, self.norms, self.model = snapshot, norms, norms.model
        self._reader, self._capacity = reader, capacity
        self.postings = ScoredPostings(
            np.empty(capacity // 64 + 1024, POSTINGS_ENTRY),
            np.empty(capacity, np.uint32),
            np.empty(capacity, np.float32),
            np.empty(capacity // BLOCK_MAX_SIZE + 1, np.float32),
            np.empty(capacity // 4, np.uint64),
        )
        model_class: type = type(self.model)
        self._parameters = self.model.get_parameters()
        self._scoring_kernel = get_scoring_kernel(model_class, len(self._parameters))
        self.is_custom_model = model_class not in _BUILT_IN_MODELS
        self._slots: dict[Leaf, int] = {}
        self._collection_statistics: dict[Leaf, Sequence[float]] = {}
        self._posting_count = self._bitmap_word_count = 0
        self._scratch = np.empty(1024, np.float32)
        self._lock = threading.Lock()

    def add_collection_statistics(self, statistics: CollectionStatistics) -> None:
        """Set the frequencies to score these leaves with, where the snapshot is one shard of a collection.

        Leaves that are already cached are not rescored.
        """
        if len(self._collection_statistics) > 2 * len(self.postings.entries):
            raise BufferFullError
        self._collection_statistics.update(statistics)

    def load_slots(self, leaves: Sequence[Leaf]) -> list[int]:
        """Return each leaf's index in the cache's entries, loading the uncached leaves together."""
        slots = self._slots
        try:
            return [slots[leaf] for leaf in leaves]
        except KeyError:
            pass
        with self._lock:
            for group, offsets, context in self._read_term_freqs(list(set(leaves).difference(slots))):
                self._score_postings(group, offsets, context)
        return [slots[leaf] for leaf in leaves]

    def get_query_weights(self, leaves: Sequence[Leaf]) -> list[float]:
        """Return each leaf's weight in a plain query. Postings are loaded only if the model defines `query_weight`."""
        if type(self.model).query_weight is Model.query_weight:
            return [1.0] * len(leaves)
        weights: list[float] = self.postings.entries["query_weight"][self.load_slots(leaves)].tolist()
        return weights

    def get_frequencies(self, leaves: Sequence[Leaf]) -> list[Sequence[float]]:
        """Return each leaf's document frequency and collection frequency, loading its postings."""
        entries = self.postings.entries[self.load_slots(leaves)]
        return list(zip(entries["doc_freq"].tolist(), entries["total_term_freq"].tolist(), strict=True))

    def count_frequencies(self, leaves: Sequence[Leaf]) -> Float64Matrix:
        """Return a row (document frequency, collection frequency) per leaf in this snapshot, without scoring.

        `leaves` must be distinct. Their postings are not cached.
        """
        rows, frequencies = {leaf: row for row, leaf in enumerate(leaves)}, np.empty((len(leaves), 2))
        with self._lock:
            for group, offsets, _ in self._read_term_freqs(leaves):
                compute_frequencies(self.postings.scores, offsets, group_frequencies := np.empty((len(group), 2)))
                frequencies[list(map(rows.__getitem__, group))] = group_frequencies
        return frequencies

    def get_doc_ids(self, leaf: Leaf) -> UInt32Array:
        """Return the ascending ids of the documents that match `leaf`, as a view that the caller must not modify."""
        entry = self.get_entry(leaf)
        return self.postings.doc_ids[entry["start"] : entry["end"]]

    def get_scores(self, leaf: Leaf, docs: IntArray) -> Float32Array:
        """Return the score that matching `leaf` adds to each of the ascending `docs`."""
        scores = np.empty(len(docs), np.float32)
        look_up_scores(self.postings, self.load_slots((leaf,))[0], docs.astype(np.uint32), scores)
        return scores

    def get_entry(self, leaf: Leaf) -> np.void:
        """Return the `POSTINGS_ENTRY` record of `leaf`, loading its postings if they are not cached."""
        entry: np.void = self.postings.entries[self.load_slots((leaf,))[0]]
        return entry

    def get_statistics(self, leaf: Leaf) -> Statistics:
        """Return the statistics that `leaf` is scored with."""
        entry, (_, doc_count, mean_length) = (
            self.get_entry(leaf),
            self.norms.get_collection_statistics(get_context(leaf)),
        )
        return Statistics(doc_count, mean_length, float(entry["doc_freq"]), float(entry["total_term_freq"]))

    def load_extents(self, leaves: Sequence[Leaf]) -> tuple[ExtentArena, list[int]]:
        """Return the arena of extents, and each leaf's slot in it. A leaf's context restricts it to those fields."""
        matches = [
            leaf._replace(kind=IN_FIELDS) if isinstance(leaf, CompoundLeaf) and get_context(leaf) else leaf
            for leaf in leaves
        ]
        with self._lock:
            return self._extents.arena, self._extents.load_slots(matches)

    @cached_attribute
    def _extents(self) -> ExtentCache:
        return ExtentCache(self.snapshot, self._reader, self._capacity * 2 // 3)  # An extent is larger than a posting.

    def _read_term_freqs(self, leaves: Sequence[Leaf]) -> Iterator[tuple[Sequence[Leaf], Int64Array, Fields]]:
        """Write term frequencies into the unused capacity, yielding (leaves, offsets, context) for each group."""
        terms = [leaf for leaf in leaves if type(leaf) is str] if not self.norms.has_field_weights else []
        if terms:
            offsets = self._allocate_offsets(terms)
            self._reader.read_term_freqs(terms, self.postings.doc_ids, self.postings.scores, offsets)
            yield terms, offsets, None
        if len(terms) < len(leaves):
            groups: dict[tuple[Fields, bool], list[Leaf]] = {}
            for leaf in leaves:
                if not terms or type(leaf) is not str:
                    is_filter = isinstance(leaf, CompoundLeaf) and leaf.kind == FILTER
                    groups.setdefault((get_context(leaf), is_filter), []).append(leaf)
            for (context, is_filter), group in groups.items():
                check_deadline()
                # A filter's match is in no field, so field weights don't apply to it.
                weights = UNIFORM_WEIGHTS if is_filter else self.norms.get_instance_weights(context)
                yield group, self._count_extents(group, context, weights), context

    def _count_extents(self, leaves: list[Leaf], context: Fields, field_weights: Float32Array) -> Int64Array:
        """Write each leaf's weighted number of extents per document, and return the offsets of its postings."""
        matches = [leaf.operands[0] if context and isinstance(leaf, CompoundLeaf) else leaf for leaf in leaves]
        slots, offsets = np.array(self._extents.load_slots(matches), np.int64), self._allocate_offsets(leaves)
        fields = self.snapshot.field_layout.extents, field_weights
        if not count_matches(self._extents.arena, slots, *fields, self.postings.doc_ids, self.postings.scores, offsets):
            raise BufferFullError
        if self.model.scale is Scale.BELIEF:
            self._remove_zero_counts(offsets)
        return offsets

    def _remove_zero_counts(self, offsets: Int64Array) -> None:
        """Compact the postings within `offsets` in place. A synonym of weight 0 would give hits whose belief is 0."""
        start, end = offsets[0], offsets[-1]
        if not (is_positive := self.postings.scores[start:end] > 0).all():
            offsets[:] = start + np.concatenate([[0], np.cumsum(is_positive)])[offsets - start]
            for column in (self.postings.doc_ids, self.postings.scores):
                column[start : offsets[-1]] = column[start:end][is_positive]

    def _allocate_offsets(self, leaves: Sequence[Leaf]) -> Int64Array:
        """Return an offsets array for `leaves`, in which only the first element is set."""
        if len(self._slots) + len(leaves) > len(self.postings.entries):
            raise BufferFullError
        offsets = np.empty(len(leaves) + 1, np.int64)
        offsets[0] = self._posting_count
        return offsets

    def _score_postings(self, leaves: Sequence[Leaf], offsets: Int64Array, context: Fields) -> None:
        """Convert the term frequencies within `offsets` to scores, and assign slots to `leaves`."""
        first_slot, end_slot = len(self._slots), len(self._slots) + len(leaves)
        frequencies, collection = _USE_LOCAL_FREQUENCIES, self.norms.get_collection_statistics(context)
        if self._collection_statistics:
            frequencies = np.array([self._collection_statistics[leaf] for leaf in leaves], np.float64)
        try:
            self._scoring_kernel(
                self.postings, first_slot, offsets, frequencies, collection, self._parameters, self._scratch
            )
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise QueryError(f"Numba can't compile the formulas of {self.model!r}; use only math on numbers") from error
        end, word_count = compute_bounds(
            self.postings, first_slot, end_slot, self.snapshot.max_doc, self._bitmap_word_count
        )
        if end < 0:  # The second value is then the slot that has the invalid score.
            leaf = format_leaf(leaves[word_count - first_slot])
            raise QueryError(f"{self.model!r} gives {leaf} a score that is not a finite number")
        if self.is_custom_model:
            self._check_ranges(self.postings.entries[first_slot:end_slot], self.postings.scores[offsets[0] : end])
        self._posting_count, self._bitmap_word_count = end, word_count
        self._slots.update(zip(leaves, range(first_slot, end_slot), strict=True))

    def _check_ranges(self, entries: RecordArray, scores: Float32Array) -> None:
        """Validate a custom model's output. The limits on a built-in model's parameters already bound its output."""
        min_query_weight = -limits.MAX_WEIGHT if self.model.scale is Scale.SCORE else 0
        check_model_output(self.model, "score", scores)
        check_model_output(self.model, "absent", entries["absent"])
        check_model_output(self.model, "query_weight", entries["query_weight"], min_query_weight, limits.MAX_WEIGHT)
