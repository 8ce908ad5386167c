"""The textbook example: a prior of 0.01, a term A with p = 0.8 and u = 0.05, and a term B with 0.6 and 0.1."""

import math
from dataclasses import astuple
from itertools import permutations

import numba
import numpy as np
import pytest

from deciban import probability as pr
from deciban.probability.weights import compute_rsj_weight
from deciban.search.models.bm25 import compute_idf


def test_likelihood_ratios():
    assert pr.presence_ratio(0.8, 0.05) == pytest.approx(16)
    assert pr.presence_ratio(0.6, 0.1) == pytest.approx(6)
    assert pr.absence_ratio(0.8, 0.05) == pytest.approx(0.2105, abs=5e-5)


@pytest.mark.parametrize(
    ("ratios", "log_odds", "posterior", "digits"),
    [
        ([], -4.5951, 0.010, 3),
        ([16], -1.8225, 0.139, 3),
        ([0.2 / 0.95], -6.1533, 0.0021, 4),
        ([16, 6], -0.0308, 0.492, 3),
    ],
)
def test_log_likelihood_ratios_add_to_the_prior_log_odds(ratios, log_odds, posterior, digits):
    assert round(pr.posterior(0.01, *ratios), digits) == posterior
    assert round(pr.log_odds(pr.posterior(0.01, *ratios)), 4) == log_odds
    assert round(pr.log_odds(0.01) + sum(map(math.log, ratios)), 4) == log_odds
    assert round(pr.from_log_odds(log_odds), digits) == posterior
    assert round(pr.from_odds(pr.odds(0.01) * math.prod(ratios)), digits) == posterior


def test_odds_form_and_bayes_rule_agree():
    assert pr.posterior(0.1, 16) == pytest.approx(0.64)
    assert pr.bayes(0.1, 0.8, 0.05) == pytest.approx(0.64)


def test_decibans():
    assert pr.decibans([1, 10, 16, 0.01]) == pytest.approx([0, 10, 12.0412, -20], abs=5e-5)
    assert pr.from_decibans(pr.decibans(16) + pr.decibans(6)) == pytest.approx(96)


def test_count_table_cells_and_margins():
    table = pr.CountTable.expected(10_000, 0.01, 0.8, 0.05)
    assert astuple(table) == pytest.approx((80, 20, 495, 9_405))
    assert table.posterior() == pytest.approx(pr.posterior(0.01, 16))
    assert table.posterior(present=False) == pytest.approx(0.0021, abs=5e-5)
    assert table.weight(alpha=0) == pytest.approx(pr.term_weight(0.8, 0.05))
    assert [line.split() for line in str(table).splitlines()[1:]] == [
        ["relevant", "80", "20", "100"],
        ["others", "495", "9,405", "9,900"],
        ["all", "575", "9,425", "10,000"],
    ]


def test_conditionally_independent_terms_are_marginally_dependent():
    joint = pr.joint(0.01, 0.8, 0.6) + pr.joint(0.99, 0.05, 0.1)
    independent = pr.total_probability(0.01, 0.8, 0.05) * pr.total_probability(0.01, 0.6, 0.1)
    assert (round(joint, 5), round(independent, 5), round(joint / independent, 2)) == (0.00975, 0.00604, 1.61)
    assert round(pr.conditional(pr.joint(0.01, 0.8, 0.6), joint), 3) == 0.492


@pytest.mark.parametrize(
    ("alpha", "expected"),
    [
        (pr.MAXIMUM_LIKELIHOOD, [0, 0.25, 0.5, 0.75, 1]),
        (0.5, [0.1, 0.3, 0.5, 0.7, 0.9]),
        (pr.LAPLACE, [0.167, 0.333, 0.5, 0.667, 0.833]),
    ],
)
def test_estimates_from_four_documents(alpha, expected):
    assert pr.estimate(range(5), 4, alpha) == pytest.approx(expected, abs=5e-4)


def test_log_odds_of_the_default_estimates():
    assert pr.log_odds(pr.estimate(range(5), 4)) == pytest.approx([-2.197, -0.847, 0, 0.847, 2.197], abs=5e-4)


@pytest.mark.parametrize("rounds", list(permutations([(1, 4), (3, 3), (0, 2)])))
def test_updates_are_order_independent(rounds):
    p, strength = 0.5, 1
    for s, total in rounds:
        p, strength = pr.update(p, strength, s, total), strength + total
    assert p == pytest.approx(pr.estimate(4, 9))


def test_update_interpolates_the_prior_and_the_sample():
    assert pr.update(56 / 1400, 5, 2, 10) == pytest.approx((2 + 5 * 0.04) / 15)


def test_credible_intervals():
    # Beta(1, 5) has the distribution function 1 − (1 − x)⁵.
    assert pr.credible_interval(0, 4, pr.LAPLACE, mass=0.9) == pytest.approx((1 - 0.95**0.2, 1 - 0.05**0.2))
    low, high = pr.credible_interval([1, 100], [4, 400])
    assert low[0] < low[1] < 0.25 < high[1] < high[0]


def test_term_weight_is_the_log_of_presence_ratio_over_absence_ratio():
    assert pr.term_weight(0.8, 0.05) == pytest.approx(math.log(76))
    assert pr.term_weight(0.8, 0.05) == pytest.approx(
        math.log(pr.presence_ratio(0.8, 0.05) / pr.absence_ratio(0.8, 0.05))
    )


def test_rsj_weight_is_the_term_weight_of_the_add_half_estimates():
    weight = pr.rsj_weight(9, 9, 56, 1400)
    assert weight == pytest.approx(math.log(9.5 * 1344.5 / (0.5 * 47.5)))
    assert weight == pytest.approx(pr.term_weight(pr.estimate(9, 9), pr.estimate(47, 1391)))
    assert weight == pytest.approx(pr.CountTable(9, 0, 47, 1344).weight())
    assert weight == pytest.approx(numba.njit(compute_rsj_weight)(9.0, 9.0, 56.0, 1400.0))


def test_rsj_weight_is_negative_for_a_term_rarer_in_relevant_documents():
    assert pr.rsj_weight(1, 10, 700, 1400) < 0


def test_bm25_idf_is_the_softplus_of_the_unjudged_rsj_weight():
    df = np.array([1, 56, 1399])
    assert np.log1p(np.exp(pr.rsj_weight(0, 0, df, 1400))) == pytest.approx(compute_idf(1400, df))
