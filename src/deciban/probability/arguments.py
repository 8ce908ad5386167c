"""Validation of the formulas' arguments, and conversion of their results."""

import functools
import math
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deciban.core.arrays import Float64Array
from deciban.core.errors import InputError

type Result = Any
"""A float if every argument is a scalar, and otherwise an array."""

_MAX_FLOAT = np.finfo(np.float64).max


def elementwise[**Arguments](formula: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate `formula` to suppress NumPy's warnings, such as for log 0, and to return a float for scalars.

    A broadcasting error is raised as `InputError`.
    """

    @functools.wraps(formula)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            with np.errstate(all="ignore"):
                result = formula(*args, **kwargs)
        except ValueError as error:
            if "broadcast" not in str(error):
                raise
            raise InputError(f"{formula.__name__} received arrays whose shapes cannot be broadcast together") from error
        return result if result.ndim else float(result)

    return wrapper


def check_all(condition: Any, message: str) -> None:
    """Raise `InputError(message)` unless every element of `condition` is true."""
    if not condition.all():
        raise InputError(message)


def check_not_nan(result: Float64Array, message: str) -> Float64Array:
    """Return `result`, or raise `InputError(message)` if it contains NaN."""
    check_all(~np.isnan(result), message)
    return result


def validate_probability(name: str, value: ArrayLike) -> Float64Array:
    """Return `value` as a float64 array, or raise `InputError`, naming `name`, unless it is from 0 to 1."""
    return _validate_range(name, value, 0, 1, "a probability, from 0 to 1")


def validate_ratio(name: str, value: ArrayLike) -> Float64Array:
    """Return `value` as a float64 array, or raise `InputError` if it is negative or NaN. Infinity is valid."""
    return _validate_range(name, value, 0, math.inf, "0 or more")


def validate_count(name: str, value: ArrayLike) -> Float64Array:
    """Return `value` as a float64 array, or raise `InputError` unless it is finite and non-negative.

    It may be fractional, because judgments can be weighted.
    """
    return _validate_range(name, value, 0, _MAX_FLOAT, "a finite number, 0 or more")


def validate_logarithm(name: str, value: ArrayLike) -> Float64Array:
    """Return `value` as a float64 array, or raise `InputError` if it is NaN or not numeric. Infinities are valid."""
    return _validate_range(name, value, -math.inf, math.inf, "a number")


def _validate_range(name: str, value: ArrayLike, low: float, high: float, expected: str) -> Float64Array:
    """Return `value` as float64, or raise `InputError` if it is not numeric or is outside [`low`, `high`]."""
    try:
        array = np.asarray(value)
    except ValueError:  # Ragged lists.
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a number or an array of numbers, not {reprlib.repr(value)}")
    is_in_range = (array >= low) & (array <= high)
    if not is_in_range.all():
        raise InputError(f"{name} must be {expected}, not {array[~is_in_range].flat[0]}")
    return np.asarray(np.add(array, 0.0, dtype=np.float64))  # Adding 0 turns -0 into 0, so that 1/x is never -inf.
