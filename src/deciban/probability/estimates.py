"""Beta-Binomial estimates of the probability of a term that occurs in `s` of `total` documents."""

import numpy as np
from numpy.typing import ArrayLike

from deciban.core import extras
from deciban.core.arrays import Float64Array
from deciban.probability.arguments import Result, check_all, elementwise, validate_count, validate_probability

MAXIMUM_LIKELIHOOD = 0.0
"""The `alpha` of the maximum likelihood estimate, s / total."""
LAPLACE = 1.0
"""The `alpha` of a uniform prior."""


@elementwise
def estimate(s: ArrayLike, total: ArrayLike, alpha: ArrayLike = 0.5) -> Result:
    """Estimate a term's probability as the posterior mean under a Beta(α, α) prior.

    Args:
        s: The number of documents that contain the term.
        total: The number of documents in the sample.
        alpha: The parameter α of the symmetric Beta prior.

    Returns:
        (s + α) / (total + 2α).

    Raises:
        InputError: If a count is negative or not finite, if `s` exceeds `total`, or if `total` and `alpha` are both 0.
    """
    present, absent = compute_beta_parameters(s, total, alpha)
    return present / (present + absent)


@elementwise
def update(prior: ArrayLike, strength: ArrayLike, s: ArrayLike, total: ArrayLike) -> Result:
    """Update an estimate of a term's probability with a new sample of documents.

    Args:
        prior: The previous estimate.
        strength: The equivalent sample size of `prior`.
        s: The number of new documents that contain the term.
        total: The number of new documents.

    Returns:
        The posterior mean, (s + strength · prior) / (total + strength), whose strength is `strength + total`.

    Raises:
        InputError: If an argument is out of range, if `s` exceeds `total`, or if `total` and `strength` are both 0.
    """
    prior, strength = validate_probability("the prior", prior), validate_count("strength", strength)
    s, total = _validate_sample(s, total)
    check_all(total + strength > 0, "there is no estimate when total and strength are both 0")
    return (s + strength * prior) / (total + strength)


def credible_interval(
    s: ArrayLike, total: ArrayLike, alpha: ArrayLike = 0.5, mass: ArrayLike = 0.95
) -> tuple[Result, Result]:
    """Compute an equal-tailed credible interval of the Beta posterior. Requires SciPy, from the `plot` extra.

    Args:
        s: The number of documents that contain the term.
        total: The number of documents in the sample.
        alpha: The parameter α of the symmetric Beta prior.
        mass: The posterior probability that the interval contains.

    Returns:
        The lower and upper bounds.

    Raises:
        InputError: If `mass` is not from 0 to 1, or if `estimate` would reject the other arguments.
    """
    tail = (1 - validate_probability("mass", mass)) / 2
    return _compute_quantile(tail, s, total, alpha), _compute_quantile(1 - tail, s, total, alpha)


def compute_beta_parameters(s: ArrayLike, total: ArrayLike, alpha: ArrayLike) -> tuple[Float64Array, Float64Array]:
    """Validate the arguments as `estimate` does, and return the Beta posterior's parameters (s + α, total − s + α)."""
    (s, total), alpha = _validate_sample(s, total), validate_count("alpha", alpha)
    check_all(total + alpha > 0, "there is no estimate when total and alpha are both 0")
    return s + alpha, total - s + alpha


@elementwise
def _compute_quantile(level: Float64Array, s: ArrayLike, total: ArrayLike, alpha: ArrayLike) -> Result:
    """Return the quantile of the Beta posterior at the cumulative probability `level`. Requires SciPy."""
    present, absent = compute_beta_parameters(s, total, alpha)
    quantile = extras.import_extra("scipy.special", "plot").betaincinv(present, absent, level)
    # A parameter of 0 gives a point mass at 0 or 1, for which SciPy returns NaN.
    return np.where(present == 0, 0.0, np.where(absent == 0, 1.0, quantile))


def _validate_sample(s: ArrayLike, total: ArrayLike) -> tuple[Float64Array, Float64Array]:
    """Return both counts as float64 arrays, or raise `InputError` if one is invalid or `s` exceeds `total`."""
    s, total = validate_count("s", s), validate_count("total", total)
    check_all(s <= total, "s can't be more than total")
    return s, total
