"""Likelihood ratios and weights of a term whose probability is p in relevant documents and u in other documents."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deciban.core.arrays import Float64Array
from deciban.probability.arguments import Result, check_all, elementwise, validate_count, validate_probability


def compute_rsj_weight(s: Any, relevant: Any, df: Any, documents: Any) -> Any:
    """Return the log odds ratio of the contingency table with ½ added to each cell, for scalars or arrays.

    It does not validate its arguments, and uses only NumPy functions that Numba compiles, so kernels can call it.
    """
    return np.log((s + 0.5) * (documents - df - relevant + s + 0.5) / ((relevant - s + 0.5) * (df - s + 0.5)))


@elementwise
def presence_ratio(p: ArrayLike, u: ArrayLike) -> Result:
    """Compute the likelihood ratio of a term's presence.

    Args:
        p: The probability of the term in a relevant document.
        u: The probability of the term in a non-relevant document.

    Returns:
        p / u, or 1 if p equals u.

    Raises:
        InputError: If an argument is not from 0 to 1.
    """
    return _divide_likelihoods(validate_probability("p", p), validate_probability("u", u))


@elementwise
def absence_ratio(p: ArrayLike, u: ArrayLike) -> Result:
    """Compute the likelihood ratio of a term's absence.

    Args:
        p: The probability of the term in a relevant document.
        u: The probability of the term in a non-relevant document.

    Returns:
        (1 − p) / (1 − u), or 1 if p equals u.

    Raises:
        InputError: If an argument is not from 0 to 1.
    """
    return _divide_likelihoods(1 - validate_probability("p", p), 1 - validate_probability("u", u))


@elementwise
def term_weight(p: ArrayLike, u: ArrayLike) -> Result:
    """Compute the difference in log odds of relevance between a document with a term and one without it.

    Args:
        p: The probability of the term in a relevant document.
        u: The probability of the term in a non-relevant document.

    Returns:
        log(p(1 − u) / (u(1 − p))), or 0 if p equals u.

    Raises:
        InputError: If an argument is not from 0 to 1.
    """
    p, u = validate_probability("p", p), validate_probability("u", u)
    return np.log(_divide_likelihoods(p * (1 - u), u * (1 - p)))


@elementwise
def rsj_weight(s: ArrayLike, relevant: ArrayLike, df: ArrayLike, documents: ArrayLike) -> Result:
    """Compute the relevance weight of Robertson and Spärck Jones (1976).

    Args:
        s: The number of relevant documents that contain the term.
        relevant: The number of documents known to be relevant. All others are assumed not to be relevant.
        df: The number of documents that contain the term.
        documents: The number of documents in the collection.

    Returns:
        `term_weight` of the estimates with α = ½. It can be negative.

    Raises:
        InputError: If a count is not finite, or if the counts give the contingency table a negative cell.
    """
    s, relevant = validate_count("s", s), validate_count("relevant", relevant)
    df, documents = validate_count("df", df), validate_count("documents", documents)
    check_all((s <= relevant) & (s <= df), "s can't be more than relevant or df")
    check_all(relevant + df - s <= documents, "relevant + df − s can't be more than documents")
    return compute_rsj_weight(s, relevant, df, documents)


def _divide_likelihoods(if_relevant: Float64Array, if_not_relevant: Float64Array) -> Float64Array:
    """Return the quotient, or 1 where the two likelihoods are equal, even if both are 0."""
    return np.where(if_relevant == if_not_relevant, 1.0, if_relevant / if_not_relevant)
