"""Bayes' rule, odds, estimates from counts and term weights.

Every function accepts scalars and returns a float, or accepts arrays that broadcast and returns an array. Logarithms
are natural. Limits such as `log_odds(0)` are returned without warnings, and invalid arguments raise `InputError`.
"""

from deciban.probability.estimates import LAPLACE, MAXIMUM_LIKELIHOOD, credible_interval, estimate, update
from deciban.probability.rules import bayes, conditional, decision_threshold, joint, posterior, total_probability
from deciban.probability.scales import decibans, from_decibans, from_log_odds, from_odds, log_odds, odds
from deciban.probability.table import CountTable
from deciban.probability.weights import absence_ratio, presence_ratio, rsj_weight, term_weight

__all__ = [
    "LAPLACE",
    "MAXIMUM_LIKELIHOOD",
    "CountTable",
    "absence_ratio",
    "bayes",
    "conditional",
    "credible_interval",
    "decibans",
    "decision_threshold",
    "estimate",
    "from_decibans",
    "from_log_odds",
    "from_odds",
    "joint",
    "log_odds",
    "odds",
    "posterior",
    "presence_ratio",
    "rsj_weight",
    "term_weight",
    "total_probability",
    "update",
]
