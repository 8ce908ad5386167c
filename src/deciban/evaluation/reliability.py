"""Calibration measures, which compare predicted probabilities of relevance with observed frequencies."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deciban.core.arrays import Float64Array
from deciban.core.errors import InputError

_BIN_COUNT = 10


class Bin(NamedTuple):
    """One bin of a reliability diagram.

    Attributes:
        hits: The number of hits whose probabilities are in the bin.
        probability: The mean probability of those hits.
        relevant: The fraction of those hits that are relevant.
    """

    hits: int
    probability: float
    relevant: float


def compute_bins(probabilities: ArrayLike, truths: ArrayLike) -> tuple[Bin, ...]:
    """Group hits by probability into the bins [0, 0.1), [0.1, 0.2), ..., [0.9, 1].

    Args:
        probabilities: Each hit's predicted probability of relevance.
        truths: Each hit's label or grade. A value above 0 is relevant.

    Returns:
        The non-empty bins, in increasing order of probability.

    Raises:
        InputError: The inputs are empty or differ in length, or a probability is outside [0, 1].
    """
    predicted, labels = _validate_inputs(probabilities, truths)
    bin_indices = np.minimum((predicted * _BIN_COUNT).astype(int), _BIN_COUNT - 1)
    masks = (bin_indices == bin_index for bin_index in np.unique(bin_indices))
    return tuple(Bin(int(mask.sum()), float(predicted[mask].mean()), float(labels[mask].mean())) for mask in masks)


def calibration_error(probabilities: ArrayLike, truths: ArrayLike) -> float:
    """Compute the expected calibration error (ECE) over ten bins of equal width.

    Args:
        probabilities: Each hit's predicted probability of relevance.
        truths: Each hit's label or grade. A value above 0 is relevant.

    Returns:
        The mean of `abs(bin.probability - bin.relevant)`, weighted by `bin.hits`. 0 is best.

    Raises:
        InputError: The inputs are empty or differ in length, or a probability is outside [0, 1].
    """
    bins = compute_bins(probabilities, truths)
    return sum(bin.hits * abs(bin.probability - bin.relevant) for bin in bins) / sum(bin.hits for bin in bins)


def brier_skill(probabilities: ArrayLike, truths: ArrayLike) -> float:
    """Compute the Brier skill score, relative to always predicting the fraction of hits that are relevant.

    Args:
        probabilities: Each hit's predicted probability of relevance.
        truths: Each hit's label or grade. A value above 0 is relevant.

    Returns:
        `1 - Brier score / reference Brier score`. 1 is best. NaN if all hits are relevant, or none is.

    Raises:
        InputError: The inputs are empty or differ in length, or a probability is outside [0, 1].
    """
    predicted, labels = _validate_inputs(probabilities, truths)
    return float(1 - np.mean((predicted - labels) ** 2) / labels.var()) if labels.var() else float("nan")


def _validate_inputs(probabilities: ArrayLike, truths: ArrayLike) -> tuple[Float64Array, Float64Array]:
    """Return the probabilities and 0/1 labels as flat float arrays, or raise `InputError` if they are invalid."""
    predicted, labels = np.ravel(probabilities).astype(np.float64), (np.ravel(truths) > 0).astype(np.float64)
    if not len(predicted) or len(predicted) != len(labels) or not np.all((predicted >= 0) & (predicted <= 1)):
        raise InputError("probabilities must be non-empty, from 0 to 1, and of the same length as truths")
    return predicted, labels
