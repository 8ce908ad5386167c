"""Fits the estimate's constants, so that the true number remaining is as likely as it can be."""

import random
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from deciban.review.estimator import (
    MIN_ANSWER_COUNT,
    Hyperparameters,
    SufficientStatistics,
    compute_log_posterior,
    compute_statistics,
)

_START = Hyperparameters(3, 1.5, 0, 0, 0.4, 2, 0, 1, 0.5)
_POSITIVE = {"center_std", "log_spread_std", "mean_increment", "likelihood_exponent"}


class ReviewState(NamedTuple):
    answers: list[bool]
    pool: int
    remaining: int


def sample_states(review_runs, count):
    """Sample review states log-uniformly, from the first estimate to the end of the collection."""
    generator, states = random.Random(0), []
    while len(states) < count:
        pool, ranks, _ = generator.choice(review_runs)
        read = int(MIN_ANSWER_COUNT * (pool / MIN_ANSWER_COUNT) ** generator.random())
        answers = np.isin(np.arange(1, read + 1), ranks).tolist()
        if any(answers):
            states.append(ReviewState(answers, pool, len(ranks) - sum(answers)))
    return states


def fit(states):
    trails = SufficientStatistics(
        *map(np.stack, zip(*(compute_statistics(answers, pool) for answers, pool, _ in states), strict=True))
    )
    truths = np.array([state.remaining for state in states])
    best = minimize(
        lambda values: -compute_log_posterior(truths, trails, Hyperparameters(*values)).mean(),
        _START,
        bounds=[(0.1 if name in _POSITIVE else None, None) for name in Hyperparameters._fields],
        tol=1e-4,
    )
    return Hyperparameters(*best.x.round(2).tolist())
