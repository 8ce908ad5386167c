"""Query likelihood with Dirichlet or Jelinek-Mercer smoothing (Zhai and Lafferty, 2001), as scored by Indri.

Each formula is split into the value for an absent term and the increment for a present one, which allows pruning.
"""

import math
from collections.abc import Sequence

import numpy as np

from deciban.core.arrays import Float32Array, FloatArray
from deciban.core.jit import callable_from_kernels
from deciban.search.models.base import Model, Scale, Statistics
from deciban.storage.snapshot import Snapshot


@callable_from_kernels
def _estimate_background(term: Statistics) -> float:
    """Return the term's probability in the collection model. A collection frequency of 0 is replaced by ½."""
    return (term.collection_frequency or 0.5) / (max(term.documents, 1) * term.mean_length)


class LanguageModel(Model):
    """The base class of the query likelihood models."""

    scale = Scale.LOG_BELIEF

    def compute_doc_lengths(self, snapshot: Snapshot, fields: Sequence[str] | None) -> Float32Array:
        """Return lengths in positions, including stop words, so that no term probability exceeds 1."""
        return snapshot.field_layout.sum_by_document(snapshot.field_layout.widths, fields)


class Dirichlet(LanguageModel):
    """Query likelihood with Dirichlet smoothing: log((tf + mu·p) / (dl + mu)), where p is the collection probability.

    Args:
        mu: The weight of the collection model, in tokens, from 10⁻⁶ to 10⁹.

    Raises:
        QueryError: If `mu` is out of range.
    """

    name = "dirichlet"

    mu: float = 2500

    def __post_init__(self) -> None:
        self.validate_parameter("mu", 1e-6, 1e9)

    @staticmethod
    def absent(term: Statistics, mu: float) -> float:
        return math.log(_estimate_background(term))

    @staticmethod
    def score(count: float, length: float, term: Statistics, mu: float) -> float:
        return math.log(1 + count / (mu * _estimate_background(term)))

    def length_scores(self, lengths: FloatArray) -> FloatArray:
        return np.asarray(-np.log1p(lengths.astype(np.float64) / self.mu))


class JelinekMercer(LanguageModel):
    """Query likelihood with Jelinek-Mercer smoothing: log((1 − smoothing)·tf/dl + smoothing·p).

    Args:
        smoothing: The weight of the collection probability p, from 10⁻⁹ to 1. Indri calls it lambda.

    Raises:
        QueryError: If `smoothing` is out of range.
    """

    name = "jm"

    smoothing: float = 0.4

    def __post_init__(self) -> None:
        self.validate_parameter("smoothing", 1e-9, 1)

    @staticmethod
    def absent(term: Statistics, smoothing: float) -> float:
        return math.log(smoothing * _estimate_background(term))

    @staticmethod
    def score(count: float, length: float, term: Statistics, smoothing: float) -> float:
        background = _estimate_background(term)
        return math.log(1 + (1 - smoothing) / (smoothing * background) * count / length) if length else 0.0
