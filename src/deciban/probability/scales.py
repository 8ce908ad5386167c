"""Conversions between probability, odds, log odds and decibans."""

import math

import numpy as np
from numpy.typing import ArrayLike

from deciban.probability.arguments import Result, elementwise, validate_logarithm, validate_probability, validate_ratio

DECIBANS_PER_NAT = 10 / math.log(10)


@elementwise
def odds(p: ArrayLike) -> Result:
    """Convert a probability to odds.

    Args:
        p: A probability.

    Returns:
        p / (1 − p), which is infinite at 1.

    Raises:
        InputError: If `p` is not from 0 to 1.
    """
    p = validate_probability("p", p)
    return p / (1 - p)


@elementwise
def from_odds(odds: ArrayLike) -> Result:
    """Convert odds to a probability.

    Args:
        odds: The odds, which may be infinite.

    Returns:
        odds / (1 + odds).

    Raises:
        InputError: If `odds` is negative or NaN.
    """
    odds = validate_ratio("odds", odds)
    return np.where(np.isinf(odds), 1.0, odds / (1 + odds))


@elementwise
def log_odds(p: ArrayLike) -> Result:
    """Convert a probability to log odds, the scale on which independent evidence is additive.

    Args:
        p: A probability.

    Returns:
        log(p / (1 − p)).

    Raises:
        InputError: If `p` is not from 0 to 1.
    """
    return np.log(odds(p))


@elementwise
def from_log_odds(log_odds: ArrayLike) -> Result:
    """Convert log odds to a probability, with the logistic function.

    Args:
        log_odds: The log odds, which may be infinite.

    Returns:
        1 / (1 + exp(−log_odds)).

    Raises:
        InputError: If `log_odds` is NaN.
    """
    return 1 / (1 + np.exp(-validate_logarithm("log odds", log_odds)))


@elementwise
def decibans(ratio: ArrayLike) -> Result:
    """Convert a likelihood ratio or odds to decibans.

    Args:
        ratio: A likelihood ratio or odds.

    Returns:
        10 · log₁₀(ratio).

    Raises:
        InputError: If `ratio` is negative or NaN.
    """
    return 10 * np.log10(validate_ratio("a ratio", ratio))


@elementwise
def from_decibans(decibans: ArrayLike) -> Result:
    """Convert decibans to a likelihood ratio or odds.

    Args:
        decibans: A weight of evidence in decibans.

    Returns:
        10^(decibans / 10).

    Raises:
        InputError: If `decibans` is NaN.
    """
    return np.power(10.0, validate_logarithm("decibans", decibans) / 10)
