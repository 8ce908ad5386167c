"""The exact top k of a weighted sum of scored postings, by MaxScore over windows of document ids.

Lists are processed in descending order of max score. A list is essential if a document that first appears in it can
still reach the min competitive score, given the max scores of the later lists. Only essential lists add candidates to
the window. Non-essential lists only add to the scores of existing candidates.

Each addend is a float32 and the accumulators are float64, so sums are exact and independent of the order of lists.

Reference: Turtle and Flood, "Query evaluation: strategies and optimizations", 1995. The names follow Lucene's
`MaxScoreBulkScorer`.
"""

from typing import Any, NamedTuple

import numpy as np

from deciban.core.arrays import BoolArray, Float32Array, Float64Array, Int8Array, Int32Array, Int64Array, UInt32Array
from deciban.core.jit import Feature, helper, inlined, kernel, select_float, to_signed, to_unsigned
from deciban.search.top_k.bitmaps import advance_to_doc, get_bitmap_rank, intersect_postings
from deciban.search.top_k.collector import (
    Collector,
    make_collector,
    prune_ties,
    reset_collector,
    update_histogram,
    write_top_k,
)
from deciban.search.top_k.cursors import CURSOR, EXCLUDED, REQUIRED, CursorArray, compute_score_bounds, open_cursors
from deciban.search.top_k.scored_postings import BLOCK_MAX_SIZE, ScoredPostings

WINDOW_SIZE = 16_384
_NOT_CANDIDATE = -np.inf
"""The accumulator of a document that is not a candidate. Adding a score leaves it unchanged."""


class QueryBatch(NamedTuple):
    """The concatenated leaves of several queries, and the options that they share. An empty array means the default."""

    slots: Int32Array
    weights: Float32Array
    """Parallel to `slots`. The default is the model's query weights."""
    roles: Int8Array
    """Parallel to `slots`. The default is `OPTIONAL`."""
    accept_docs: BoolArray
    """The mask of documents that may be hits. The default is all."""
    static_scores: Float32Array
    """Each document's query-independent score, from its length or a prior. The default is 0."""
    min_static_score: float
    max_static_score: float
    is_mean: bool
    """Whether to divide the leaves' sum by the sum of their weights."""


class Workspace(NamedTuple):
    """One thread's scratch arrays."""

    cursors: CursorArray
    accumulators: Float64Array
    """The partial score of each document in the window."""
    candidates: UInt32Array
    """The candidates' offsets in the window."""
    collector: Collector


def make_workspace(max_doc: int, max_leaf_count: int) -> Workspace:
    window = min(WINDOW_SIZE, max_doc)
    accumulators, candidates = np.full(window, _NOT_CANDIDATE), np.empty(window + 1, np.uint32)
    return Workspace(np.empty(max_leaf_count + 1, CURSOR), accumulators, candidates, make_collector(max_doc))


@kernel(Feature.SEARCH, is_hot=True)
def search_top_k(
    postings: ScoredPostings,
    queries: QueryBatch,
    offsets: Int64Array,
    k: int,
    max_doc: int,
    workspace: Workspace,
    doc_ids: UInt32Array,
    scores: Float64Array,
) -> int:
    """Write the top k of each query, concatenated, to `doc_ids` and `scores`. Returns the total number of hits.

    On entry, `offsets[i]` to `offsets[i + 1]` is the range of query i's leaves in `queries`. On return, it is the
    range of its hits. `doc_ids` and `scores` need k entries per query.
    """
    start = total_hit_count = 0
    for query in range(len(offsets) - 1):
        end = offsets[query + 1]
        leaf_range = slice(start, end)
        summary = open_cursors(
            postings,
            queries.slots[leaf_range],
            queries.weights[leaf_range],
            queries.roles[leaf_range],
            workspace.cursors,
        )
        if summary.cursor_count and k:
            divisor = summary.total_weight if queries.is_mean else 1.0
            query_doc_ids, query_scores = doc_ids[total_hit_count:], scores[total_hit_count:]
            hit_count = _search_query(
                postings,
                queries,
                workspace.cursors[: summary.cursor_count],
                divisor,
                k,
                max_doc,
                workspace,
                query_doc_ids,
                query_scores,
            )
            for i in range(hit_count):
                query_scores[i] = (query_scores[i] + summary.absent_score) / divisor
            total_hit_count += hit_count
        start, offsets[query + 1] = end, total_hit_count
    return total_hit_count


@helper
def _search_query(
    postings: ScoredPostings,
    queries: QueryBatch,
    cursors: CursorArray,
    scale: float,
    k: int,
    max_doc: int,
    workspace: Workspace,
    doc_ids: UInt32Array,
    scores: Float64Array,
) -> int:
    """Write one query's top k to `doc_ids` and `scores`, and return their count. `scale` multiplies static scores."""
    collector, static_weight = workspace.collector, np.float32(scale)
    min_static_score = np.float64(static_weight * np.float32(queries.min_static_score))
    max_static_score = np.float64(static_weight * np.float32(queries.max_static_score))
    kth_score_bound, max_score = compute_score_bounds(
        postings, cursors, k, len(queries.accept_docs) > 0, collector.histogram
    )
    min_competitive_score = reset_collector(
        collector, k, kth_score_bound + min_static_score, max_score + max_static_score
    )
    for window_base in range(0, max_doc, WINDOW_SIZE):
        candidate_count = _score_window(
            postings,
            cursors,
            window_base,
            min(window_base + WINDOW_SIZE, max_doc),
            min_competitive_score - max_static_score,
            queries.accept_docs,
            workspace,
        )
        if candidate_count:
            collected_count = _collect_window(
                window_base, min_competitive_score, queries.static_scores, static_weight, workspace, candidate_count
            )
            min_competitive_score = prune_ties(collector, update_histogram(collector, collected_count), doc_ids, scores)
    return write_top_k(collector, doc_ids, scores)


@inlined
def _score_window(
    postings: ScoredPostings,
    cursors: CursorArray,
    window_base: int,
    window_limit: int,
    min_competitive_score: float,
    accept_docs: BoolArray,
    workspace: Workspace,
) -> int:
    """Accumulate the scores of the window's documents that may be competitive, and return the candidate count."""
    accumulators, candidates, candidate_count = workspace.accumulators, workspace.candidates, 0
    has_required = cursors[0]["role"] == REQUIRED
    if has_required:
        candidate_count = _intersect_required_lists(
            postings, cursors, window_base, window_limit, accept_docs, workspace
        )
    for i in range(len(cursors)):
        cursor = cursors[i]
        min_list_score = min_competitive_score - cursor["remaining_max_score"]
        is_essential = min_list_score <= cursor["max_score"] and not has_required and cursor["role"] != EXCLUDED
        if not is_essential:
            candidate_count = _prune_candidates(
                min_list_score - cursor["max_score"], accumulators, candidates, candidate_count
            )
            if candidate_count == 0:
                break
        elif min_list_score <= 0:
            # A later list could add a document that this one skipped, which would lose its negative score.
            min_list_score = -np.inf
        start, end = _get_window_range(postings, cursor, window_base, window_limit)
        can_look_up = cursor["bitmap_offset"] >= 0 and 3 * candidate_count < end - start
        weight = cursor["weight"]
        if is_essential and can_look_up and min_list_score > cursor["mean_block_max"]:
            _add_scores_by_lookup(postings, cursor, window_base, accumulators, candidates[:candidate_count])
            candidate_count = _add_candidates_by_block_max(
                postings, start, end, weight, min_list_score, window_base, accept_docs, workspace, candidate_count
            )
        elif is_essential:
            doc_ids, scores = postings.doc_ids[start:end], postings.scores[start:end]
            candidate_count = _score_essential_list(
                doc_ids, scores, weight, min_list_score, window_base, accept_docs, workspace, candidate_count
            )
        elif cursor["role"] == EXCLUDED:
            _exclude_candidates(postings, cursor, start, end, window_base, accumulators, candidates[:candidate_count])
        elif can_look_up:
            _add_scores_by_lookup(postings, cursor, window_base, accumulators, candidates[:candidate_count])
        else:
            _add_scores_by_scan(
                postings.doc_ids[start:end], postings.scores[start:end], weight, window_base, accumulators
            )
    return candidate_count


@inlined
def _get_window_range(postings: ScoredPostings, cursor: Any, window_base: int, window_limit: int) -> tuple[int, int]:
    """Return the range of the cursor's postings whose document ids are from `window_base` to `window_limit`."""
    if cursor["bitmap_offset"] >= 0:
        start = cursor["start"] + get_bitmap_rank(postings.bitmaps, cursor["bitmap_offset"], window_base)[0]
        return start, cursor["start"] + get_bitmap_rank(postings.bitmaps, cursor["bitmap_offset"], window_limit)[0]
    if cursor["window_base"] != window_base:
        cursor["window_base"] = window_base
        cursor["window_start"] = advance_to_doc(postings.doc_ids, cursor["window_end"], cursor["end"], window_base)
        cursor["window_end"] = advance_to_doc(postings.doc_ids, cursor["window_start"], cursor["end"], window_limit)
    return cursor["window_start"], cursor["window_end"]


@helper
def _intersect_required_lists(
    postings: ScoredPostings,
    cursors: CursorArray,
    window_base: int,
    window_limit: int,
    accept_docs: BoolArray,
    workspace: Workspace,
) -> int:
    """Make the documents that are in every required list candidates, with score 0. Returns their count."""
    start, end = _get_window_range(postings, cursors[0], window_base, window_limit)
    common_docs = workspace.candidates[: end - start]
    for i in range(len(common_docs)):
        common_docs[i] = postings.doc_ids[start + i]
    for cursor in cursors[1:]:
        if cursor["role"] == REQUIRED and len(common_docs):
            start, end = _get_window_range(postings, cursor, window_base, window_limit)
            common_docs = common_docs[
                : intersect_postings(
                    common_docs, postings.doc_ids, postings.bitmaps, cursor["bitmap_offset"], start, end
                )
            ]
    for i in range(len(common_docs)):
        window_offset = to_unsigned(common_docs[i] - window_base)
        workspace.accumulators[window_offset] = (
            0.0 if len(accept_docs) == 0 or accept_docs[common_docs[i]] else _NOT_CANDIDATE
        )
        common_docs[i] = window_offset
    return len(common_docs)


@inlined
def _score_essential_list(
    doc_ids: UInt32Array,
    scores: Float32Array,
    weight: float,
    min_list_score: float,
    window_base: int,
    accept_docs: BoolArray,
    workspace: Workspace,
    candidate_count: int,
) -> int:
    """Add the list's scores to existing candidates, and add each new document that reaches `min_list_score`.

    Returns the new candidate count.
    """
    accumulators, candidates, is_filtered = workspace.accumulators, workspace.candidates, len(accept_docs) > 0
    for i in range(len(doc_ids)):
        window_offset, score = to_unsigned(doc_ids[i] - window_base), np.float64(weight * scores[i])
        accumulated = accumulators[window_offset]
        is_new_candidate = (accumulated == _NOT_CANDIDATE) & (score >= min_list_score)
        if is_filtered:
            is_new_candidate &= accept_docs[doc_ids[i]]
        accumulators[window_offset] = select_float(is_new_candidate, score, accumulated + score)
        candidates[candidate_count] = window_offset
        candidate_count += is_new_candidate
    return candidate_count


@inlined
def _add_candidates_by_block_max(
    postings: ScoredPostings,
    start: int,
    end: int,
    weight: float,
    min_list_score: float,
    window_base: int,
    accept_docs: BoolArray,
    workspace: Workspace,
    candidate_count: int,
) -> int:
    """Add the new candidates of an essential list, skipping blocks whose block max is below `min_list_score`.

    Returns the new candidate count. The scores of existing candidates are not updated.
    """
    for block in range(start // BLOCK_MAX_SIZE, (end - 1) // BLOCK_MAX_SIZE + 1):
        if weight * postings.block_max_scores[block] >= min_list_score:
            for i in range(max(start, block * BLOCK_MAX_SIZE), min(end, (block + 1) * BLOCK_MAX_SIZE)):
                score = np.float64(weight * postings.scores[i])
                if score >= min_list_score:
                    doc_id = postings.doc_ids[i]
                    window_offset = to_unsigned(doc_id - window_base)
                    if workspace.accumulators[window_offset] == _NOT_CANDIDATE and (
                        len(accept_docs) == 0 or accept_docs[doc_id]
                    ):
                        workspace.accumulators[window_offset] = score
                        workspace.candidates[candidate_count] = window_offset
                        candidate_count += 1
    return candidate_count


@inlined
def _add_scores_by_scan(
    doc_ids: UInt32Array, scores: Float32Array, weight: float, window_base: int, accumulators: Float64Array
) -> None:
    for i in range(len(doc_ids)):
        accumulators[doc_ids[i] - window_base] += weight * scores[i]


@inlined
def _add_scores_by_lookup(
    postings: ScoredPostings, cursor: Any, window_base: int, accumulators: Float64Array, candidates: UInt32Array
) -> None:
    bitmap_offset, start, weight = cursor["bitmap_offset"], cursor["start"], cursor["weight"]
    for i in range(len(candidates)):
        rank, is_present = get_bitmap_rank(postings.bitmaps, bitmap_offset, window_base + to_signed(candidates[i]))
        if is_present:
            accumulators[candidates[i]] += weight * postings.scores[start + rank]


@helper
def _exclude_candidates(
    postings: ScoredPostings,
    cursor: Any,
    start: int,
    end: int,
    window_base: int,
    accumulators: Float64Array,
    candidates: UInt32Array,
) -> None:
    """Set the accumulators of the cursor's documents to `_NOT_CANDIDATE`, without compacting `candidates`."""
    if cursor["bitmap_offset"] < 0:
        for i in range(start, end):
            accumulators[postings.doc_ids[i] - window_base] = _NOT_CANDIDATE
        return
    for window_offset in candidates:
        if get_bitmap_rank(postings.bitmaps, cursor["bitmap_offset"], window_base + to_signed(window_offset))[1]:
            accumulators[window_offset] = _NOT_CANDIDATE


@inlined
def _prune_candidates(
    min_score: float, accumulators: Float64Array, candidates: UInt32Array, candidate_count: int
) -> int:
    """Remove the candidates whose accumulator is below `min_score`, and return the remaining count."""
    remaining_count = 0
    for i in range(candidate_count):
        window_offset = candidates[i]
        is_competitive = accumulators[window_offset] >= min_score
        accumulators[window_offset] = select_float(is_competitive, accumulators[window_offset], _NOT_CANDIDATE)
        candidates[remaining_count] = window_offset
        remaining_count += is_competitive
    return remaining_count


@inlined
def _collect_window(
    window_base: int,
    min_competitive_score: float,
    static_scores: Float32Array,
    static_weight: np.float32,
    workspace: Workspace,
    candidate_count: int,
) -> int:
    """Append the competitive candidates to the collector and reset the accumulators. Returns the collector's size."""
    collector, collected_count = workspace.collector, to_signed(workspace.collector.state[0]["doc_count"])
    for i in range(candidate_count):
        window_offset = workspace.candidates[i]
        score = workspace.accumulators[window_offset]
        if len(static_scores):
            score += static_weight * static_scores[window_base + window_offset]
        collector.doc_ids[collected_count], collector.scores[collected_count] = window_base + window_offset, score
        collected_count += score >= min_competitive_score
        workspace.accumulators[window_offset] = _NOT_CANDIDATE
    return collected_count
