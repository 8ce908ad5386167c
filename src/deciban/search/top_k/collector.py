"""A histogram-based top-k collector.

Scores are counted into bins as they arrive, which gives a lower bound on the k-th highest score at any time: the min
competitive score. At the end the counts drive a bucket sort, so only documents in the same bin are compared.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from deciban.core.arrays import Float64Array, RecordArray, UInt32Array
from deciban.core.jit import helper, inlined, to_signed

_MAX_BIN_COUNT = 8192
_COLLECTOR_STATE = np.dtype(
    [
        ("k", np.int64),
        ("doc_count", np.int64),  # The number of collected documents.
        ("last_bin", np.int64),
        ("cutoff_bin", np.int64),  # The bin of the k-th highest score.
        ("count_above_cutoff", np.int64),  # The number of documents in higher bins.
        ("min_score", np.float64),  # The range of the histogram.
        ("max_score", np.float64),
        ("bins_per_score", np.float64),
        ("min_competitive_score", np.float64),
    ]
)
_MAX_CUTOFF_BIN_EXCESS = 32
_MIN_RELATIVE_INCREMENT = 2.0**-50
_RELATIVE_MARGIN = 1e-6
"""The min competitive score is lowered by this fraction, so that rounding never prunes a tied document."""


class Collector(NamedTuple):
    """`state` has one record. The caller appends to the parallel arrays `doc_ids` and `scores`; `order` is scratch."""

    state: Annotated[RecordArray, _COLLECTOR_STATE]
    histogram: UInt32Array
    doc_ids: UInt32Array
    scores: Float64Array
    order: UInt32Array


def make_collector(max_doc: int) -> Collector:
    """Allocate a collector for up to `max_doc` documents. The arrays' pages are touched only when used."""
    capacity = max_doc + 1
    return Collector(
        np.zeros(1, _COLLECTOR_STATE),
        np.empty(_MAX_BIN_COUNT, np.uint32),
        np.empty(capacity, np.uint32),
        np.empty(capacity),
        np.empty(capacity, np.uint32),
    )


@helper
def reset_collector(collector: Collector, k: int, min_score: float, max_score: float) -> float:
    """Start a query whose top k scores are from `min_score` to `max_score`. Returns the min competitive score."""
    state = collector.state[0]
    margin = _RELATIVE_MARGIN * max(abs(min_score), abs(max_score)) + 1e-30
    state["k"], state["doc_count"], state["cutoff_bin"], state["count_above_cutoff"] = k, 0, 0, 0
    state["last_bin"] = min(_MAX_BIN_COUNT, 128 + 8 * k) - 1
    state["min_score"] = min_score - margin
    state["min_competitive_score"] = min_score - margin
    state["max_score"] = max_score
    state["bins_per_score"] = state["last_bin"] / (max_score - min_score + 2 * margin)
    for i in range(state["last_bin"] + 1):
        collector.histogram[i] = 0
    return min_score - margin


@inlined
def update_histogram(collector: Collector, doc_count: int) -> float:
    """Count the documents appended since the last call, up to `doc_count`. Returns the min competitive score."""
    state, histogram = collector.state[0], collector.histogram
    cutoff_bin, count_above_cutoff = state["cutoff_bin"], state["count_above_cutoff"]
    for i in range(state["doc_count"], doc_count):
        bin_index = _get_bin_index(state, collector.scores[i])
        histogram[bin_index] += 1
        count_above_cutoff += bin_index > cutoff_bin
    while count_above_cutoff >= state["k"]:
        cutoff_bin += 1
        count_above_cutoff -= to_signed(histogram[cutoff_bin])
    if cutoff_bin > state["cutoff_bin"]:
        state["min_competitive_score"] = max(
            state["min_competitive_score"], state["min_score"] + (cutoff_bin - 0.01) / state["bins_per_score"]
        )
    state["doc_count"], state["cutoff_bin"], state["count_above_cutoff"] = doc_count, cutoff_bin, count_above_cutoff
    return np.float64(state["min_competitive_score"])


@inlined
def prune_ties(collector: Collector, min_competitive_score: float, doc_ids: UInt32Array, scores: Float64Array) -> float:
    """If the cutoff bin is overfull, keep only the top k, and require later documents to exceed the k-th score.

    `doc_ids` and `scores` are scratch, of length at least k. Returns the min competitive score.
    """
    state = collector.state[0]
    k, max_score = state["k"], state["max_score"]
    if collector.histogram[state["cutoff_bin"]] < k + _MAX_CUTOFF_BIN_EXCESS:
        return min_competitive_score
    write_top_k(collector, doc_ids, scores)
    for i in range(k):
        collector.doc_ids[i], collector.scores[i] = doc_ids[i], scores[i]
    reset_collector(collector, k, scores[k - 1], max_score)
    update_histogram(collector, k)
    state["min_competitive_score"] = (
        scores[k - 1] + _MIN_RELATIVE_INCREMENT * max(abs(scores[k - 1]), abs(max_score)) + 1e-300
    )
    return np.float64(state["min_competitive_score"])


@helper
def write_top_k(collector: Collector, doc_ids: UInt32Array, scores: Float64Array) -> int:
    """Write the top k to `doc_ids` and `scores`, by descending score and then ascending id. Returns their count.

    It overwrites the histogram, so call `reset_collector` before collecting again.
    """
    state, histogram, order = collector.state[0], collector.histogram, collector.order
    cutoff_bin, total, max_bin_size = state["cutoff_bin"], 0, 0
    for i in range(state["last_bin"], cutoff_bin - 1, -1):
        bin_size = to_signed(histogram[i])
        histogram[i] = total
        total += bin_size
        max_bin_size = max(max_bin_size, bin_size)
    for i in range(state["doc_count"]):
        bin_index = _get_bin_index(state, collector.scores[i])
        if bin_index >= cutoff_bin:
            order[histogram[bin_index]] = i
            histogram[bin_index] += 1
    _sort_hits(order[:total], collector.doc_ids, collector.scores, max_bin_size)
    hit_count = min(total, state["k"])
    for i in range(hit_count):
        doc_ids[i], scores[i] = collector.doc_ids[order[i]], collector.scores[order[i]]
    return hit_count


@inlined
def _get_bin_index(state: Any, score: float) -> int:
    return min(max(to_signed((score - state["min_score"]) * state["bins_per_score"]), 0), to_signed(state["last_bin"]))


@helper
def _sort_hits(order: UInt32Array, doc_ids: UInt32Array, scores: Float64Array, max_displacement: int) -> None:
    """Shellsort the indices in `order` by descending score and then ascending id.

    `max_displacement` bounds how far an index must move. If it is at most 64, this is an insertion sort.
    """
    gap = 1
    while gap * 64 < max_displacement:
        gap = gap * 3 + 1
    while gap:
        for i in range(gap, len(order)):
            current, index = order[i], i
            score = scores[current]
            while index >= gap:
                other = order[index - gap]
                if (scores[other] > score) | ((scores[other] == score) & (doc_ids[other] < doc_ids[current])):
                    break
                order[index] = other
                index -= gap
            order[index] = current
        gap //= 3
