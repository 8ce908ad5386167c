"""Merges the shards' top-k lists: by score, and then by insertion order."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from deciban.cluster.search_tasks import ShardTopDocs
from deciban.core.arrays import Float64Array, Int64Array, Int64Matrix
from deciban.core.jit import kernel
from deciban.search.executor import TopDocs


def merge_top_docs(
    shard_results: Sequence[ShardTopDocs], k: int, depth: int, sequence_numbers: Int64Array
) -> list[TopDocs | None]:
    """Return each query's top `k`, or None if a shard that returned only its top `depth` may have more of them."""
    docs, scores, counts = (np.concatenate(arrays) for arrays in zip(*shard_results, strict=True))
    totals = np.cumsum(counts)
    cursors, ends = (array.reshape(len(shard_results), -1).T.copy() for array in (totals - counts, totals))
    is_truncated = (ends - cursors == depth) & (depth < k)
    offsets = np.concatenate([[0], np.cumsum(np.minimum((ends - cursors).sum(axis=1), k))])
    selected_indices = np.empty(offsets[-1], np.int64)
    _merge_hits(docs.astype(np.int64, copy=False), scores, sequence_numbers, cursors, ends, offsets, selected_indices)
    incomplete_flags = (is_truncated & (cursors == ends)).any(axis=1).tolist()
    docs, scores = docs[selected_indices], scores[selected_indices]
    return [
        None if is_incomplete else (docs[start:end], scores[start:end])
        for is_incomplete, (start, end) in zip(incomplete_flags, pairwise(offsets.tolist()), strict=True)
    ]


@kernel()
def _merge_hits(
    docs: Int64Array,
    scores: Float64Array,
    sequence_numbers: Int64Array,
    cursors: Int64Matrix,
    ends: Int64Matrix,
    offsets: Int64Array,
    selected_indices: Int64Array,
) -> None:
    """Run a k-way merge for each query.

    Args:
        docs: Shape (hits,). The concatenated hits of all shards and queries.
        scores: Shape (hits,).
        sequence_numbers: Shape (max_doc,). The lower one wins a tie.
        cursors: Shape (queries, shards). The index in `docs` of each list's next hit. Advanced in place.
        ends: Shape (queries, shards). The end of each list in `docs`.
        offsets: Shape (queries + 1,). Each query's range in `selected_indices`.
        selected_indices: Shape (offsets[-1],). Receives the indices in `docs` of the merged hits.
    """
    for query in range(len(cursors)):
        for rank in range(offsets[query], offsets[query + 1]):
            best = best_shard = -1
            for shard in range(cursors.shape[1]):
                index = cursors[query, shard]
                if index < ends[query, shard] and (
                    best < 0
                    or scores[index] > scores[best]
                    or (scores[index] == scores[best] and sequence_numbers[docs[index]] < sequence_numbers[docs[best]])
                ):
                    best, best_shard = index, shard
            selected_indices[rank] = best
            cursors[query, best_shard] += 1
