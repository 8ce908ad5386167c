"""The product rule, the sum rule and Bayes' rule, for a hypothesis H and evidence E."""

import numpy as np
from numpy.typing import ArrayLike

from deciban.probability.arguments import (
    Result,
    check_all,
    check_not_nan,
    elementwise,
    validate_count,
    validate_probability,
    validate_ratio,
)
from deciban.probability.scales import from_log_odds, log_odds


@elementwise
def joint(prior: ArrayLike, *likelihoods: ArrayLike) -> Result:
    """Compute a joint probability by the product rule.

    Args:
        prior: P(H).
        *likelihoods: P(E | H) for each observation. The observations are assumed to be independent given H.

    Returns:
        P(H and E) = P(H) · P(E | H).

    Raises:
        InputError: If an argument is not from 0 to 1.
    """
    product = validate_probability("the prior", prior)
    for likelihood in likelihoods:
        product = product * validate_probability("a likelihood", likelihood)
    return product


@elementwise
def conditional(both: ArrayLike, given: ArrayLike) -> Result:
    """Compute a conditional probability.

    Args:
        both: P(H and E).
        given: P(E).

    Returns:
        P(H | E) = P(H and E) / P(E).

    Raises:
        InputError: If an argument is not from 0 to 1, if `given` is 0, or if `both` exceeds `given`.
    """
    both, given = (
        validate_probability("the joint probability", both),
        validate_probability("the condition's probability", given),
    )
    check_all(given > 0, "cannot condition on an event whose probability is 0")
    quotient = both / given
    # The tolerance allows for rounding error.
    check_all(quotient <= 1 + 1e-12, "the joint probability can't be more than the condition's")
    return np.minimum(quotient, 1.0)


@elementwise
def total_probability(prior: ArrayLike, if_true: ArrayLike, if_false: ArrayLike) -> Result:
    """Compute the marginal probability of the evidence by the law of total probability.

    Args:
        prior: P(H).
        if_true: P(E | H).
        if_false: P(E | not H).

    Returns:
        P(E) = P(H) · P(E | H) + P(not H) · P(E | not H).

    Raises:
        InputError: If an argument is not from 0 to 1.
    """
    prior = validate_probability("the prior", prior)
    return np.add(joint(prior, if_true), joint(1 - prior, if_false))


def bayes(prior: ArrayLike, if_true: ArrayLike, if_false: ArrayLike) -> Result:
    """Compute a posterior probability by Bayes' rule.

    Args:
        prior: P(H).
        if_true: P(E | H).
        if_false: P(E | not H).

    Returns:
        P(H | E).

    Raises:
        InputError: If an argument is not from 0 to 1, or if P(E) is 0.
    """
    return conditional(joint(prior, if_true), total_probability(prior, if_true, if_false))


@elementwise
def posterior(prior: ArrayLike, *likelihood_ratios: ArrayLike) -> Result:
    """Compute a posterior probability by the odds form of Bayes' rule.

    Args:
        prior: P(H).
        *likelihood_ratios: P(E | H) / P(E | not H) for each observation. The observations are assumed to be
            independent given H and given not H.

    Returns:
        The probability of H given all the observations.

    Raises:
        InputError: If `prior` is not from 0 to 1, if a ratio is negative, or if the odds are 0 times infinity.
    """
    total_log_odds = log_odds(validate_probability("the prior", prior))
    for ratio in likelihood_ratios:  # Sum logarithms, because a product of many ratios would overflow.
        total_log_odds = total_log_odds + np.log(validate_ratio("a likelihood ratio", ratio))
    check_not_nan(total_log_odds, "the posterior is undefined: the prior and ratios multiply odds of 0 by infinity")
    return np.asarray(from_log_odds(total_log_odds))


@elementwise
def decision_threshold(miss: ArrayLike, false_alarm: ArrayLike) -> Result:
    """Compute the P(H) above which acting on H has a lower expected cost than not acting.

    Args:
        miss: The cost of not acting when H is true.
        false_alarm: The cost of acting when H is false.

    Returns:
        false_alarm / (miss + false_alarm), which can be passed as `min_probability`.

    Raises:
        InputError: If a cost is negative or not finite, or if both are 0.
    """
    miss, false_alarm = (
        validate_count("the cost of a miss", miss),
        validate_count("the cost of a false alarm", false_alarm),
    )
    return check_not_nan(false_alarm / (miss + false_alarm), "miss and false_alarm cannot both be 0")
