"""Estimates the number of unread relevant documents from the sequence of a review's answers.

The model is an operating characteristic, as in signal detection theory. A relevant document's *depth* is the number of
non-relevant documents presented before it. The log odds of depth, as a fraction of the pool, have a logistic
distribution with unknown center and spread, and the number of relevant documents has a geometric prior. Depths beyond
the review's current depth are unobserved. The posterior is summed over a grid of centers and spreads. The manual
reports its accuracy.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deciban.core.arrays import Float64Array, FloatArray, IntArray

CONFIDENCE = 0.9
MIN_ANSWER_COUNT = 20

# A center is approximately the log of the median depth.
_CENTERS, _SPREADS = (axis.ravel() for axis in np.meshgrid(np.arange(-1, 11, 0.4), np.geomspace(0.3, 2.7, 9)))
_COUNT_GRID_SIZE = 600
_log_gamma = np.vectorize(math.lgamma, otypes=[float])


class Hyperparameters(NamedTuple):
    """The parameters of the prior, which `python -m benchmarks.review` fits."""

    center_mean: float = 2.99
    center_std: float = 1.65
    log_spread_intercept: float = -0.35
    log_spread_slope: float = 0.07
    """Per unit of center, as is `log_relevant_slope`."""
    log_spread_std: float = 0.29
    log_relevant_intercept: float = 2.03
    log_relevant_slope: float = 0.23
    mean_increment: float = 1.01
    """Added to the prior mean per relevant document found, because a geometric tail is too light for a large topic."""
    likelihood_exponent: float = 0.5
    """Relevant documents cluster, so k depths count as `k ** likelihood_exponent` independent observations."""


DEFAULT_HYPERPARAMETERS = Hyperparameters()


class SufficientStatistics(NamedTuple):
    """A review's answers, summarized for each grid point. Several reviews may be stacked along a leading axis."""

    found_count: IntArray
    expected_recall: Float64Array
    """The probability that a relevant document has already been presented."""
    log_likelihood: Float64Array
    """The mean log likelihood of the observed depths, conditional on their having been observed."""


class Estimate(NamedTuple):
    """The posterior median of the unread relevant count, and its central `CONFIDENCE` interval."""

    low: int
    median: int
    high: int


def estimate_remaining(
    answers: Sequence[bool], pool_size: int, prior: Hyperparameters = DEFAULT_HYPERPARAMETERS
) -> Estimate | None:
    """Estimate the unread relevant count, or return None until there are enough answers and one is relevant.

    `pool_size` counts all documents under review, read or not. If none is unread, the estimate is always zero.
    """
    unread_count = pool_size - len(answers)
    if unread_count <= 0:
        return Estimate(0, 0, 0)
    if len(answers) < MIN_ANSWER_COUNT or not any(answers):
        return None
    # Geometric bins: each small count has a bin, and a wider bin is represented by its midpoint.
    edges = np.unique(np.geomspace(1, unread_count + 2, _COUNT_GRID_SIZE).round()) - 1
    log_values = compute_log_posterior((edges[:-1] + edges[1:] - 1) / 2, compute_statistics(answers, pool_size), prior)
    cumulative = np.cumsum(np.exp(log_values - log_values.max()) * np.diff(edges))
    tail = (1 - CONFIDENCE) / 2
    low, median, high = np.searchsorted(cumulative / cumulative[-1], [tail, 0.5, 1 - tail])
    return Estimate(int(edges[low]), int(edges[median]), int(edges[high + 1]) - 1)


def compute_statistics(answers: Sequence[bool], pool_size: int) -> SufficientStatistics:
    """Compute the statistics of `answers`, in review order, for a pool of `pool_size` documents.

    At least one answer must be True.
    """
    positions = np.flatnonzero(answers)
    depths, depth_counts = np.unique(positions - np.arange(len(positions)), return_counts=True)
    non_relevant_count = pool_size - len(positions) + 1
    current_depth = len(answers) - len(positions) + 0.5  # More relevant documents may lie at the present depth.

    def compute_depth_cdf(depth: IntArray | FloatArray) -> Float64Array:
        odds = (depth * non_relevant_count / (non_relevant_count - depth))[:, None] / np.exp(_CENTERS)
        return np.asarray(1 - 1 / (1 + odds ** (1 / _SPREADS)))

    epsilon = np.finfo(float).eps
    recall = compute_depth_cdf(np.array([current_depth]))[0].clip(epsilon, 1 - epsilon)
    probabilities = compute_depth_cdf(np.minimum(depths + 1, current_depth)) - compute_depth_cdf(depths)
    probabilities = probabilities.clip(epsilon * recall)
    return SufficientStatistics(
        np.array([len(positions)]), recall, depth_counts @ np.log(probabilities / recall) / len(positions)
    )


def compute_log_posterior(
    counts: IntArray | FloatArray, statistics: SufficientStatistics, prior: Hyperparameters
) -> Float64Array:
    """Return the log probability that each of `counts` remains: a mixture of negative binomials over the grid."""
    found_count, recall, log_likelihood = statistics
    log_spread = prior.log_spread_intercept + prior.log_spread_slope * _CENTERS
    prior_mean = np.exp(prior.log_relevant_intercept + prior.log_relevant_slope * _CENTERS)
    rate = 1 / (prior_mean + prior.mean_increment * found_count)
    log_weights = (
        -0.5 * ((_CENTERS - prior.center_mean) / prior.center_std) ** 2
        - 0.5 * ((np.log(_SPREADS) - log_spread) / prior.log_spread_std) ** 2
        + found_count**prior.likelihood_exponent * log_likelihood
        + found_count * np.log(recall / (rate + recall))
        + np.log(rate / (rate + recall))
    )
    miss_probability, counts = (1 - recall) / (1 + rate), counts[:, None]
    log_binomial = _log_gamma(found_count + counts + 1) - _log_gamma(found_count + 1) - _log_gamma(counts + 1)
    log_joint = (
        log_weights + log_binomial + counts * np.log(miss_probability) + (found_count + 1) * np.log1p(-miss_probability)
    )
    return np.asarray(_compute_log_sum_exp(log_joint) - _compute_log_sum_exp(log_weights))


def _compute_log_sum_exp(log_values: Float64Array) -> Float64Array:
    """Return `log(sum(exp(log_values)))` over the last axis, without overflow."""
    max_value = log_values.max(axis=-1)
    return np.asarray(max_value + np.log(np.exp(log_values - max_value[..., None]).sum(axis=-1)))
