"""Indri's operators over log beliefs, which treat every occurrence of a leaf as independent.

NaN means "no score", which a filter assigns to a document that fails it. A parent omits such an operand.
"""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from deciban.core.arrays import Float64Array
from deciban.search import plan

_MAX_LINK_TABLE_SIZE = 1 << 20


def apply_operator(node: plan.PlanNode, operands: Iterable[Float64Array], length: int) -> Float64Array:
    """Apply `node`'s operator to its children's values, each of `length`. Sums and maxima also apply to scores."""
    kind = node.kind
    with np.errstate(divide="ignore", invalid="ignore"):
        if kind == plan.MAX:
            return functools.reduce(np.fmax, operands)
        if kind == plan.NOT:
            return _compute_log_complement(next(iter(operands)))
        if kind == plan.LINK:
            chunk_count = 1 + length * len(node.link_matrix) // _MAX_LINK_TABLE_SIZE
            chunks = np.array_split(np.array(list(operands)), chunk_count, axis=1)
            return np.concatenate([_apply_link_matrix(node.link_matrix, chunk) for chunk in chunks])
        if kind == plan.OR:
            return _compute_log_complement(
                _compute_weighted_sum(plan.ADD, None, map(_compute_log_complement, operands), length)
            )
        return _compute_weighted_sum(
            kind, node.weights if node.weights or not node.children else None, operands, length
        )


def _compute_weighted_sum(
    kind: str, weights: Sequence[float] | None, operands: Iterable[Float64Array], length: int
) -> Float64Array:
    """Return the sum, mean or mixture of `operands`, as `kind` selects. If `weights` is None, each has weight 1.

    NaN operands are omitted. A mixture takes and returns log beliefs.
    """
    total, total_weight = np.full(length, -np.inf if kind == plan.MIXTURE else 0.0), np.zeros(length)
    has_score = np.full(length, weights == ())
    for index, values in enumerate(operands):
        weight, is_scored = 1.0 if weights is None else weights[index], ~np.isnan(values)
        has_score |= is_scored
        total_weight += abs(weight) * is_scored
        if weight and kind == plan.MIXTURE:
            np.logaddexp(total, values + np.log(weight), out=total, where=is_scored)
        elif weight:
            np.add(total, weight * values, out=total, where=is_scored)
    if kind == plan.MIXTURE:
        return np.asarray(total - np.log(total_weight))
    return np.asarray(total / total_weight) if kind == plan.MEAN else np.where(has_score, total, np.nan)


def _compute_log_complement(log_beliefs: Float64Array) -> Float64Array:
    """Return log(1 - p) from log(p), accurately for p near 0 and near 1."""
    log_beliefs = np.minimum(log_beliefs, 0)
    return np.where(log_beliefs < -0.7, np.log1p(-np.exp(log_beliefs)), np.log(-np.expm1(log_beliefs)))


def _apply_link_matrix(matrix: Sequence[float], operands: Iterable[Float64Array]) -> Float64Array:
    """Return the log belief under the link `matrix`, given the log beliefs of independent parents in `operands`."""
    table = np.array(matrix)[:, np.newaxis]
    for log_beliefs in operands:  # Marginalize one parent at a time. A parent with no score is false.
        belief, half = np.exp(np.minimum(np.nan_to_num(log_beliefs, nan=-np.inf), 0)), len(table) // 2
        table = table[:half] * (1 - belief) + table[half:] * belief
    return np.asarray(np.log(table[0]))
