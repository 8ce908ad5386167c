import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deciban.review.estimator import (
    DEFAULT_HYPERPARAMETERS,
    compute_log_posterior,
    compute_statistics,
    estimate_remaining,
)

DECAYING_ANSWERS = [n in (0, 1, 2, 4, 5, 8, 12, 13, 19, 30) for n in range(1000)]


def test_no_estimate_without_enough_answers():
    assert estimate_remaining([True] * 19, 1000) is None
    assert estimate_remaining([False] * 500, 1000) is None
    assert estimate_remaining([True], 1) == (0, 0, 0)


def test_non_relevant_answers_lower_the_estimate_and_relevant_ones_raise_it():
    highs = [estimate_remaining(DECAYING_ANSWERS[:read_count], 2000).high for read_count in (31, 100, 300, 1000)]
    assert highs == sorted(set(highs), reverse=True)
    assert highs[-1] <= 2
    assert estimate_remaining([True, False] * 100, 2000).low > 20


def test_estimate_is_insensitive_to_pool_size():
    small_pool, large_pool = (estimate_remaining(DECAYING_ANSWERS[:100], pool_size) for pool_size in (2000, 10**7))
    assert 0 < small_pool.high / 2 <= large_pool.high <= 2 * small_pool.high


@settings(max_examples=25)
@given(st.lists(st.tuples(st.booleans(), st.integers(1, 60)), max_size=6), st.integers(1, 3000))
def test_binned_quantiles_match_the_exact_posterior(runs, unread):
    answers = [answer for answer, length in [*runs, (True, 1), (False, 19)] for _ in range(length)]
    pool_size = len(answers) + unread
    cumulative = np.cumsum(
        np.exp(
            compute_log_posterior(
                np.arange(unread + 1), compute_statistics(answers, pool_size), DEFAULT_HYPERPARAMETERS
            )
        )
    )
    interval = estimate_remaining(answers, pool_size)
    assert 0 <= interval.low <= interval.median <= interval.high <= unread
    assert interval == pytest.approx(np.searchsorted(cumulative / cumulative[-1], [0.05, 0.5, 0.95]), rel=0.02)


@pytest.mark.parametrize("answers", [[True] * 3000, [True] + [False] * 30_000, [False] * 30_000 + [True]])
def test_extreme_reviews_have_an_estimate(answers):
    with np.errstate(all="raise", under="ignore"):
        low, median, high = estimate_remaining(answers, 10**7)
    assert 0 <= low <= median <= high < 10**6
    assert (low > 100) == answers[1]


def test_interval_coverage_on_reviews_sampled_from_the_prior():
    rng, pool_size, is_uncovered = np.random.default_rng(0), 5000, []
    while len(is_uncovered) < 300:
        center = rng.normal(DEFAULT_HYPERPARAMETERS.center_mean, DEFAULT_HYPERPARAMETERS.center_std)
        spread = rng.lognormal(
            DEFAULT_HYPERPARAMETERS.log_spread_intercept + DEFAULT_HYPERPARAMETERS.log_spread_slope * center,
            DEFAULT_HYPERPARAMETERS.log_spread_std,
        )
        relevant_count = (
            rng.geometric(
                1
                / (
                    1
                    + np.exp(
                        DEFAULT_HYPERPARAMETERS.log_relevant_intercept
                        + DEFAULT_HYPERPARAMETERS.log_relevant_slope * center
                    )
                )
            )
            - 1
        )
        odds = np.sort(np.exp(rng.logistic(center, spread, relevant_count))) / pool_size
        positions = (pool_size * odds / (1 + odds)).astype(int) + np.arange(relevant_count)
        answers = np.isin(np.arange(60), positions).tolist()
        if interval := estimate_remaining(answers, pool_size + relevant_count):
            is_uncovered.append(not interval.low <= relevant_count - sum(answers) <= interval.high)
    assert 0.01 < np.mean(is_uncovered) < 0.11
