"""Converts postings' term frequencies to scores with a model's formula, and computes the bounds for pruning."""

import functools
from collections.abc import Callable
from types import GenericAlias
from typing import Annotated, Any, NamedTuple

import numpy as np

from deciban.core.arrays import Float32Array, Float64Matrix, Int64Array, RecordArray, UInt32Array, UInt64Array
from deciban.core.errors import QueryError
from deciban.core.jit import Feature, callable_from_kernels, compute_range_of_16, helper, inlined, kernel, to_signed
from deciban.search.models import MODELS
from deciban.search.models.base import Statistics
from deciban.search.models.fusion import FIRST_STAGE_MODEL
from deciban.search.top_k.bitmaps import append_bitmap, seek_doc

BOUND_RANKS = (1, 3, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)
"""The values of k for which a list caches a lower bound on its k-th highest score."""
_BUILT_IN_MODELS: dict[Any, int] = {
    type(model): len(model.get_parameters())
    for model in (model_class().first_stage_model for model_class in MODELS.values())
}
BLOCK_MAX_SIZE = 16
"""The number of postings that share one block max."""

POSTINGS_ENTRY = np.dtype(
    [
        ("start", np.int64),  # The list's range in the postings arrays.
        ("end", np.int64),
        ("bitmap_offset", np.int64),  # The offset in `bitmaps`, or -1.
        ("absent", np.float64),  # The leaf's score in a document without it. The postings' scores are added to this.
        ("doc_freq", np.float64),  # Document and total term frequency in the whole collection, not just one shard.
        ("total_term_freq", np.float64),
        ("query_weight", np.float32),
        ("max_score", np.float32),
        ("min_score", np.float32),
        ("mean_block_max", np.float32),
        (
            "kth_score_bounds",
            np.float32,
            len(BOUND_RANKS),
        ),  # Lower bounds on the k-th highest score; NaN until computed.
    ],
    align=True,
)


class ScoredPostings(NamedTuple):
    """The concatenated postings of many leaves. A leaf's slot is its index in `entries`."""

    entries: Annotated[RecordArray, POSTINGS_ENTRY]
    doc_ids: UInt32Array
    scores: Float32Array
    block_max_scores: Float32Array
    """The maximum of each aligned block of `scores`. A block can span consecutive lists."""
    bitmaps: UInt64Array


class CollectionStatistics(NamedTuple):
    """Document lengths and their statistics under a model, for whole documents or for one context."""

    lengths: Float32Array
    doc_count: float
    mean_length: float


@functools.cache
def get_scoring_kernel(model: Any, parameter_count: int) -> Callable[..., None]:
    """Return the kernel that scores postings, with the formulas of the class `model` inlined.

    Raises QueryError if `model` has no `score` method.
    """
    if not hasattr(model, "score"):
        raise QueryError(f"{model.__name__} needs a static method score(count, length, term, *parameters)")
    score, absent, query_weight = map(callable_from_kernels, (model.score, model.absent, model.query_weight))

    def score_postings(
        postings: ScoredPostings,
        first_slot: int,
        offsets: Int64Array,
        global_freqs: Float64Matrix,
        collection: CollectionStatistics,
        parameters: Any,
        scratch: Float32Array,
    ) -> None:
        """Replace term frequencies with scores in `postings`, and initialize the entries from `first_slot`.

        List i is at `offsets[i]` to `offsets[i + 1]`. `global_freqs` has a row of document and total term frequency per
        list, or no rows if the lists cover the whole collection. `scratch` is overwritten.
        """
        for index in range(len(offsets) - 1):
            entry, start, end = postings.entries[first_slot + index], offsets[index], offsets[index + 1]
            entry["start"], entry["end"] = start, end
            entry["doc_freq"] = global_freqs[index, 0] if len(global_freqs) else end - start
            entry["total_term_freq"] = (
                global_freqs[index, 1] if len(global_freqs) else _sum_values(postings.scores[start:end])
            )
            term = Statistics(collection.doc_count, collection.mean_length, entry["doc_freq"], entry["total_term_freq"])
            entry["absent"], entry["query_weight"] = absent(term, *parameters), query_weight(term, *parameters)
            for block in range(start, end, len(scratch)):
                doc_ids, values = (
                    postings.doc_ids[block:end][: len(scratch)],
                    postings.scores[block:end][: len(scratch)],
                )
                for i in range(len(doc_ids)):  # A separate gather loop lets the next loop be vectorized.
                    scratch[i] = collection.lengths[doc_ids[i]]
                for i in range(len(values)):
                    values[i] = score(np.float64(values[i]), np.float64(scratch[i]), term, *parameters)

    score_postings.__qualname__ = f"score_{model.__module__}.{model.__name__}"
    score_postings.__annotations__["parameters"] = GenericAlias(tuple, (float,) * parameter_count)
    feature = Feature.RERANKING if model is type(FIRST_STAGE_MODEL) else None
    return kernel(feature, is_hot=True, is_cached=model in _BUILT_IN_MODELS)(score_postings)


for _model in _BUILT_IN_MODELS.items():  # Register them, so that they can be compiled before their first use.
    get_scoring_kernel(*_model)


@kernel()
def compute_frequencies(term_freqs: Float32Array, offsets: Int64Array, frequencies: Float64Matrix) -> None:
    """Write the document and total term frequency of the list at `offsets[i]` to `offsets[i + 1]` to row i."""
    for index in range(len(offsets) - 1):
        start, end = offsets[index], offsets[index + 1]
        frequencies[index, 0], frequencies[index, 1] = end - start, _sum_values(term_freqs[start:end])


@helper
def _sum_values(values: Float32Array) -> float:
    a = b = c = d = 0.0  # Four accumulators break the dependency chain.
    for i in range(len(values) >> 2):
        a, b, c, d = a + values[4 * i], b + values[4 * i + 1], c + values[4 * i + 2], d + values[4 * i + 3]
    for i in range(len(values) & ~3, len(values)):
        a += values[i]
    return a + b + c + d


@kernel(Feature.SEARCH, is_hot=True)
def compute_bounds(
    postings: ScoredPostings, first_slot: int, end_slot: int, max_doc: int, used_word_count: int
) -> tuple[int, int]:
    """Write the score bounds, block maxima and bitmaps of the lists in slots `first_slot` to `end_slot`.

    Returns the used posting count and bitmap word count, or `(-1, slot)` if a list has a score that is not finite.
    """
    end = 0
    for slot in range(first_slot, end_slot):
        entry = postings.entries[slot]
        start, end = entry["start"], entry["end"]
        if not np.isfinite(_sum_values(postings.scores[start:end]) + entry["absent"] + entry["query_weight"]):
            return -1, slot
        _compute_block_maxima(entry, postings.scores, postings.block_max_scores)
        for rank_index in range(len(BOUND_RANKS)):
            entry["kth_score_bounds"][rank_index] = np.nan
        entry["bitmap_offset"], used_word_count = append_bitmap(
            postings.doc_ids[start:end], max_doc, postings.bitmaps, used_word_count
        )
    return end, used_word_count


@inlined
def _compute_block_maxima(entry: Any, scores: Float32Array, block_max_scores: Float32Array) -> None:
    """Write the list's block maxima to `block_max_scores`, and its max, min and mean block max to `entry`."""
    index, end = entry["start"], entry["end"]
    max_score, min_score, total, block_count = np.float32(-np.inf), np.float32(np.inf), 0.0, 0
    while index < end:
        stop = min(end, (index // BLOCK_MAX_SIZE + 1) * BLOCK_MAX_SIZE)
        if stop - index == BLOCK_MAX_SIZE:
            block_min, block_max = compute_range_of_16(scores, index)
        else:
            block_min = block_max = scores[index]
            for i in range(index, stop):
                block_min, block_max = min(block_min, scores[i]), max(block_max, scores[i])
        block_max_scores[index // BLOCK_MAX_SIZE] = (
            max(block_max_scores[index // BLOCK_MAX_SIZE], block_max) if index % BLOCK_MAX_SIZE else block_max
        )
        max_score = max(max_score, block_max)
        min_score = min(min_score, block_min)
        total = total + block_max
        block_count = block_count + 1
        index = stop
    entry["max_score"], entry["min_score"], entry["mean_block_max"] = max_score, min_score, total / max(block_count, 1)


@helper
def get_kth_score_bound(postings: ScoredPostings, entry: Any, rank_index: int, histogram: UInt32Array) -> float:
    """Return a lower bound on the list's k-th highest score, for k = `BOUND_RANKS[rank_index]`.

    The result is cached in `entry`. `histogram` is overwritten.
    """
    if np.isnan(entry["kth_score_bounds"][rank_index]):
        rank, start, end = BOUND_RANKS[rank_index], entry["start"], entry["end"]
        # Each block max is a distinct document's score, and the highest scores rarely share a block.
        is_long = end - start >= 4 * BLOCK_MAX_SIZE * rank
        scores = (
            postings.block_max_scores[start // BLOCK_MAX_SIZE + 1 : end // BLOCK_MAX_SIZE]
            if is_long
            else postings.scores[start:end]
        )
        min_score, last_bin = np.float64(entry["min_score"]), min(256, 4 * len(scores)) - 1
        width = max((entry["max_score"] - min_score) / last_bin, 1e-300)
        bins_per_score = 1 / width
        for i in range(last_bin + 1):
            histogram[i] = 0
        for i in range(len(scores)):
            histogram[min(to_signed((scores[i] - min_score) * bins_per_score), last_bin)] += 1
        cumulative_count = 0
        while cumulative_count + histogram[last_bin] < rank:
            cumulative_count, last_bin = cumulative_count + to_signed(histogram[last_bin]), last_bin - 1
        entry["kth_score_bounds"][rank_index] = min_score + last_bin * width
    return np.float64(entry["kth_score_bounds"][rank_index])


@kernel(is_hot=True)
def look_up_scores(postings: ScoredPostings, slot: int, doc_ids: UInt32Array, scores: Float32Array) -> None:
    """Write the score of the list at `slot` for each of the ascending `doc_ids` to `scores`, or 0 if it is absent."""
    entry = postings.entries[slot]
    index = entry["start"]
    for i in range(len(doc_ids)):
        index, is_present = seek_doc(
            postings.doc_ids,
            postings.bitmaps,
            entry["bitmap_offset"],
            entry["start"],
            index,
            entry["end"],
            to_signed(doc_ids[i]),
        )
        scores[i] = postings.scores[index] if is_present else 0
