"""The numeric ranges that keep every product and sum in a search finite.

The evaluator computes in float64, and `check_nested_weights` keeps a query within its range. The pruning kernel
multiplies in float32, whose largest value is 3.4e38, so it gets only the queries that pass `fits_float32`. Its other
factors are at most `limits.MAX_MODEL_SCORE` (`check_model_output`) or 1e30 (stored priors).
"""

from collections.abc import Iterable

import numpy as np
import numpy.typing as npt

from deciban.core import limits
from deciban.core.errors import QueryError
from deciban.query.beliefs import Need, Weighted
from deciban.query.nodes import Node
from deciban.search.models.base import Model

_MIN_KERNEL_WEIGHT = 1e-20
_MAX_KERNEL_TOTAL_WEIGHT = 1e8
_WEIGHTED_NODES = (Weighted, Need)


def check_nested_weights(node: Node) -> float:
    """Return the largest product of absolute weights on a path from `node` to a leaf.

    Raises QueryError if that product, for `node` or any descendant, is outside 1/`limits.MAX_NESTED_WEIGHT` to
    `limits.MAX_NESTED_WEIGHT`. Smaller products may underflow, since the largest one makes them negligible.
    """
    products = [check_nested_weights(operand) if operand.operands else 1.0 for operand in node.operands]
    if isinstance(node, _WEIGHTED_NODES) and node.weights:
        products = [abs(weight) * product for weight, product in zip(node.weights, products, strict=True)]
    largest = max(products, default=1.0)
    if not 1 / limits.MAX_NESTED_WEIGHT <= largest <= limits.MAX_NESTED_WEIGHT:
        raise QueryError(
            f"the query's nested weights multiply to {largest:g}; the limit is from {1 / limits.MAX_NESTED_WEIGHT:g} "
            f"to {limits.MAX_NESTED_WEIGHT:g}"
        )
    return largest


def fits_float32(weights: Iterable[float]) -> bool:
    """Return whether a sum with these weights can be computed in float32 without overflow or underflow."""
    magnitudes = list(map(abs, filter(None, weights)))
    return sum(magnitudes) <= _MAX_KERNEL_TOTAL_WEIGHT and min(magnitudes, default=1.0) >= _MIN_KERNEL_WEIGHT


def check_model_output(
    model: Model,
    name: str,
    values: npt.ArrayLike,
    low: float = -limits.MAX_MODEL_SCORE,
    high: float = limits.MAX_MODEL_SCORE,
) -> None:
    """Raise QueryError unless all the `values` that the method `name` of `model` returned are from `low` to `high`."""
    array = np.asarray(values)
    if not (is_valid := (low <= array) & (array <= high)).all():
        raise QueryError(
            f"{name} of {model!r} must return a finite number from {low:g} to {high:g}, not {array[~is_valid][0]:g}"
        )
