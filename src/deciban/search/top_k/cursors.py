"""Cursors over a query's scored postings, in the order that MaxScore processes them."""

from typing import Annotated, NamedTuple

import numpy as np

from deciban.core.arrays import Float32Array, Int8Array, Int32Array, RecordArray, UInt32Array
from deciban.core.jit import helper, inlined
from deciban.search.top_k.scored_postings import BOUND_RANKS, ScoredPostings, get_kth_score_bound

OPTIONAL, REQUIRED, EXCLUDED = 0, 1, 2
"""A leaf's role in a query. They are bit flags, since a repeated leaf can have several."""

CURSOR = np.dtype(
    [
        ("slot", np.int64),
        ("role", np.int64),
        ("start", np.int64),  # The list's range in the postings arrays.
        ("end", np.int64),
        ("bitmap_offset", np.int64),
        ("window_base", np.int64),  # The first document id of the window that the next two fields refer to.
        ("window_start", np.int64),  # The range of the postings in that window, for a list without a bitmap.
        ("window_end", np.int64),
        ("sort_key", np.float64),
        ("max_score", np.float64),  # The maximum weighted score.
        ("remaining_max_score", np.float64),  # The sum of `max_score` over the later cursors.
        ("weight", np.float32),
        ("mean_block_max", np.float32),
    ],
    align=True,
)
type CursorArray = Annotated[RecordArray, CURSOR]


class CursorSummary(NamedTuple):
    cursor_count: int
    """0 if no document can match."""
    absent_score: float
    """The weighted sum for a document in no list."""
    total_weight: float


@helper
def open_cursors(
    postings: ScoredPostings, slots: Int32Array, weights: Float32Array, roles: Int8Array, cursors: CursorArray
) -> CursorSummary:
    """Write one cursor per distinct slot to `cursors`, which needs `len(slots) + 1` records.

    Required lists come first, shortest first; then optional lists, by descending max score; then excluded lists.
    `weights` and `roles` are parallel to `slots`, or empty for the model's query weights and `OPTIONAL`.
    """
    absent_score = total_weight = 0.0
    for i in range(len(slots)):
        entry, cursor = postings.entries[slots[i]], cursors[i]
        cursor["slot"], cursor["sort_key"], cursor["role"] = slots[i], slots[i], roles[i] if len(roles) else OPTIONAL
        cursor["weight"] = weights[i] if len(weights) else entry["query_weight"]
        absent_score, total_weight = absent_score + cursor["weight"] * entry["absent"], total_weight + cursor["weight"]
    _sort_cursors(cursors, len(slots))
    cursor_count = 0
    for i in range(len(slots)):
        entry = postings.entries[cursors[i]["slot"]]
        if cursor_count and cursors[cursor_count - 1]["slot"] == cursors[i]["slot"]:
            cursors[cursor_count - 1]["weight"] += cursors[i]["weight"]
            cursors[cursor_count - 1]["role"] |= cursors[i]["role"]
        elif entry["start"] < entry["end"] or cursors[i]["role"] == REQUIRED:
            cursors[cursor_count] = cursors[i]
            cursor_count += 1
    for cursor in cursors[:cursor_count]:
        entry, weight, role = postings.entries[cursor["slot"]], cursor["weight"], cursor["role"]
        if role == REQUIRED | EXCLUDED or entry["start"] == entry["end"]:
            return CursorSummary(0, absent_score, total_weight)
        cursor["start"], cursor["end"], cursor["bitmap_offset"] = entry["start"], entry["end"], entry["bitmap_offset"]
        cursor["window_base"], cursor["window_end"] = -1, entry["start"]
        cursor["mean_block_max"] = weight * entry["mean_block_max"] if weight > 0 else np.inf
        cursor["max_score"] = (
            0.0 if role == EXCLUDED else max(0.0, weight * entry["max_score"], weight * entry["min_score"])
        )
        inverse_length = 1e300 / (entry["end"] - entry["start"])
        cursor["sort_key"] = cursor["max_score"] if role == OPTIONAL else inverse_length if role == REQUIRED else -1.0
    _sort_cursors(cursors, cursor_count)
    return CursorSummary(cursor_count, absent_score, total_weight)


@helper
def compute_score_bounds(
    postings: ScoredPostings, cursors: CursorArray, k: int, is_filtered: bool, histogram: UInt32Array
) -> tuple[float, float]:
    """Return a lower bound on the k-th highest sum and an upper bound on every sum, and set `remaining_max_score`.

    The lower bound is the best k-th score of any one list, plus the most negative contribution of every list.
    If `is_filtered`, or a list is not optional, the k-th score is taken as 0. `histogram` is overwritten.
    """
    rank_index = 0
    while rank_index < len(BOUND_RANKS) - 1 and BOUND_RANKS[rank_index] < k:
        rank_index += 1
    max_score = min_score = kth_score_bound = 0.0
    for i in range(len(cursors) - 1, -1, -1):
        cursor, entry = cursors[i], postings.entries[cursors[i]["slot"]]
        cursor["remaining_max_score"] = max_score
        max_score += cursor["max_score"]
        min_score += min(0.0, cursor["weight"] * entry["max_score"], cursor["weight"] * entry["min_score"])
        is_filtered |= cursor["role"] != OPTIONAL
    for cursor in cursors[: 0 if is_filtered else len(cursors)]:
        is_long_enough = k <= BOUND_RANKS[rank_index] <= cursor["end"] - cursor["start"]
        if is_long_enough and cursor["weight"] > 0 and cursor["max_score"] > kth_score_bound:
            kth_score_bound = max(
                kth_score_bound,
                cursor["weight"]
                * get_kth_score_bound(postings, postings.entries[cursor["slot"]], rank_index, histogram),
            )
    return kth_score_bound + min_score, max_score


@inlined
def _sort_cursors(cursors: CursorArray, cursor_count: int) -> None:
    """Shellsort the first `cursor_count` cursors by descending `sort_key`. The last record of `cursors` is scratch."""
    scratch_index, gap = len(cursors) - 1, 1
    while gap * 9 < cursor_count:
        gap = gap * 3 + 1
    while gap:
        for i in range(gap, cursor_count):
            cursors[scratch_index], index = cursors[i], i
            while index >= gap and cursors[index - gap]["sort_key"] < cursors[scratch_index]["sort_key"]:
                cursors[index] = cursors[index - gap]
                index -= gap
            cursors[index] = cursors[scratch_index]
        gap //= 3
