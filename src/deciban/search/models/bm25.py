"""Okapi BM25, and the only implementation of its idf, length normalization and term frequency saturation.

The formula is the variant that Lucene and bm25s use. It differs from Robertson's in two ways: 1 is added inside the
logarithm of the idf, so that the idf is always positive, and the constant factor k1 + 1 is omitted.
"""

from typing import Any

import numpy as np

from deciban.core.jit import callable_from_kernels
from deciban.search.models.base import Model, Statistics


@callable_from_kernels
def compute_idf(doc_count: float, doc_freq: Any) -> Any:
    """Return log(1 + (N − df + ½) / (df + ½)), for a scalar or an array `doc_freq`."""
    return np.log(1 + (doc_count - doc_freq + 0.5) / (doc_freq + 0.5))


@callable_from_kernels
def add_length_norm(term_freq: float, length: Any, mean_length: Any, k1: float, b: Any) -> Any:
    """Return tf + k1·(1 − b + b·dl/avgdl), for scalars or arrays."""
    return term_freq + k1 * (1 - b) + k1 * b / mean_length * length


@callable_from_kernels
def saturate_term_freq(term_freq: float, length: float, mean_length: float, k1: float, b: float) -> float:
    """Return tf / (tf + k1·(1 − b + b·dl/avgdl)), which is from 0 to 1."""
    return float(term_freq / add_length_norm(term_freq, length, mean_length, k1, b))


class BM25(Model):
    """Okapi BM25: idf · tf / (tf + k1·(1 − b + b·dl/avgdl)), with idf = log(1 + (N − df + ½) / (df + ½)).

    Args:
        k1: The term frequency saturation, from 0 to 10⁶. At 0, only the first occurrence of a term counts.
        b: The strength of length normalization, from 0 (none) to 1 (proportional to the length).

    Raises:
        QueryError: If a parameter is out of range.
    """

    name = "bm25"

    k1: float = 1.2
    b: float = 0.75

    def __post_init__(self) -> None:
        self.validate_parameter("k1", 0, 1e6)
        self.validate_parameter("b", 0, 1)

    @staticmethod
    def score(count: float, length: float, term: Statistics, k1: float, b: float) -> float:
        weight = float(compute_idf(term.documents, term.document_frequency))
        return weight * saturate_term_freq(count, length, term.mean_length, k1, b)
