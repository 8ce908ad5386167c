"""Co-occurrence counts of term pairs, their mutual information, and Fisher's exact test of their independence.

For each pair, `first` and `second` are the terms' document frequencies, and `both` counts the documents with both.
"""

import math
from collections.abc import Sequence

import numpy as np

from deciban.core.arrays import Float64Array, Int64Array, Int64Matrix, IntArray
from deciban.core.deadline import check_deadline
from deciban.core.jit import kernel

_RELATIVE_TOLERANCE = 1e-16


def count_pairs(postings: Sequence[IntArray]) -> Int64Matrix:
    """Return the symmetric matrix of the number of document ids in both `postings[i]` and `postings[j]`."""
    counts = np.zeros((len(postings), len(postings)), np.int64)
    if postings:
        packed_postings = np.concatenate([doc_ids.astype(np.int64) << 32 | i for i, doc_ids in enumerate(postings)])
        packed_postings.sort()
        _count_pairs_within_documents(packed_postings, counts)
    return np.maximum(counts, counts.T)


@kernel()
def _count_pairs_within_documents(packed_postings: Int64Array, counts: Int64Matrix) -> None:
    """Write the lower triangle of `counts` from sorted `doc_id << 32 | term_index`, in one step per co-occurrence."""
    doc_start = 0
    for i in range(len(packed_postings)):
        if packed_postings[i] >> 32 != packed_postings[doc_start] >> 32:
            doc_start = i
        for j in range(doc_start, i + 1):
            counts[packed_postings[i] & 0xFFFFFFFF, packed_postings[j] & 0xFFFFFFFF] += 1


def compute_mutual_information(doc_count: int, first: IntArray, second: IntArray, both: IntArray) -> Float64Array:
    """Return the mutual information, in nats, between the presence of the two terms of each pair."""
    total = np.zeros(np.shape(both))
    for cell, row_total, column_total in (
        (both, first, second),
        (first - both, first, doc_count - second),
        (second - both, doc_count - first, second),
        (doc_count - first - second + both, doc_count - first, doc_count - second),
    ):
        total += cell * np.log(np.maximum(cell * float(doc_count), 1) / np.maximum(row_total * column_total, 1))
    return total / max(doc_count, 1)


def compute_fisher_p_values(doc_count: int, first: IntArray, second: IntArray, both: IntArray) -> Float64Array:
    """Return the two-sided p-value of Fisher's exact test for each pair, as twice the smaller hypergeometric tail."""
    # A lower tail is the upper tail of the table in which the second term is negated.
    is_upper_tail = both * doc_count >= first * second
    second = np.where(is_upper_tail, second, doc_count - second)
    both = np.where(is_upper_tail, both, first - both)
    log_pmf = _compute_log_binomial(first, both) + _compute_log_binomial(doc_count - first, second - both)
    log_pmf -= _compute_log_binomial(doc_count, second)
    # Sum each tail relative to its first summand. The summands decrease, so a sum stops when they become negligible.
    tail, summand, overlap = np.ones(len(both)), np.ones(len(both)), both.astype(np.float64)
    active = np.arange(len(both))
    while len(active):
        check_deadline()
        a, b, k = first[active], second[active], overlap[active]
        summand[active] *= (a - k) * (b - k) / ((k + 1) * (doc_count - a - b + k + 1))
        tail[active] += summand[active]
        overlap[active] += 1
        active = active[summand[active] > _RELATIVE_TOLERANCE * tail[active]]
    return np.asarray(np.minimum(1, 2 * np.exp(log_pmf) * tail))


def _compute_log_binomial(n: IntArray | int, k: IntArray) -> Float64Array:
    log_gamma = np.vectorize(math.lgamma, [np.float64])
    return np.asarray(log_gamma(n + 1) - log_gamma(k + 1) - log_gamma(n - k + 1))
