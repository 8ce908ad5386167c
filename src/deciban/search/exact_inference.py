"""Exact inference in a belief network whose leaves repeat.

The closed forms of AND, OR and NOT (Turtle and Croft, 1991) hold only for independent parents. Conditioned on the
leaves, however, the root's probability is a polynomial in them. Its expectation is rewritten until every product has
independent factors: by splitting a product into groups that share no leaf, by distributing it over a sum of leaves,
and otherwise by conditioning on a leaf (Shannon expansion). The result is an arithmetic circuit, built once per query
and evaluated by NumPy for many documents at once. If no leaf repeats, it equals the closed forms.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from deciban.core import limits
from deciban.core.arrays import Float64Array
from deciban.core.deadline import check_deadline
from deciban.core.errors import QueryError
from deciban.search import plan
from deciban.search.plan import PlanNode

NETWORK_KINDS = frozenset({plan.MIXTURE, plan.AND, plan.OR, plan.NOT, plan.LINK, plan.REQUIRE, plan.INDEPENDENT})
"""The kinds of plan node that have a link matrix. Any other node, including `MAX`, is one variable of the network."""


class InferenceNetwork:
    """The arithmetic circuit of a plan. With `independent`, each occurrence of a leaf is a separate variable."""

    def __init__(self, root: PlanNode, *, independent: bool) -> None:
        self._polynomials = Polynomials()
        self._occurrence_ids = count(1)
        polynomial = self._build_polynomial(root, independent)
        self._evaluation_order = self._polynomials.sort_dependencies(self._polynomials.build_expectation(polynomial))

    def __len__(self) -> int:
        """Return the number of arrays that are held during evaluation."""
        return len(self._evaluation_order)

    def compute_beliefs(self, get_variable_beliefs: Callable[[PlanNode], Float64Array], length: int) -> Float64Array:
        """Return the root's belief in each of `length` rows, from those of the plan nodes that are its variables."""
        return self._polynomials.evaluate_expressions(
            self._evaluation_order, lambda name: get_variable_beliefs(name[0]), length
        ).clip(0, None)

    def _build_polynomial(self, node: PlanNode, independent: bool) -> int:
        """Return the expression id of `node`'s probability as a polynomial in the network's variables."""
        polynomials, kind, children = self._polynomials, node.kind, node.children
        if kind not in NETWORK_KINDS:
            return polynomials.build_variable((node, independent and next(self._occurrence_ids)))
        if kind == plan.REQUIRE:  # A condition is 0 or 1, so treating it as independent is exact.
            condition = polynomials.build_variable((PlanNode(plan.ALL, children[:1]), next(self._occurrence_ids)))
            return polynomials.build_product([condition, self._build_polynomial(children[1], independent)])
        parents = [self._build_polynomial(child, independent or kind == plan.INDEPENDENT) for child in children]
        if kind == plan.MIXTURE:
            total = sum(node.weights)
            return polynomials.build_sum(
                0, [(weight / total, parent) for weight, parent in zip(node.weights, parents, strict=True)]
            )
        if kind == plan.OR:
            return polynomials.build_negation(polynomials.build_product(map(polynomials.build_negation, parents)))
        if kind == plan.LINK:
            return self._build_link_polynomial(node.link_matrix, parents)
        return polynomials.build_negation(parents[0]) if kind == plan.NOT else polynomials.build_product(parents)

    def _build_link_polynomial(self, matrix: Sequence[float], parents: Sequence[int]) -> int:
        """Expand a link matrix by conditioning on each parent in turn."""
        polynomials, half = self._polynomials, len(matrix) // 2
        if not parents:
            return polynomials.build_sum(matrix[0], ())
        if_false = polynomials.build_product(
            [polynomials.build_negation(parents[0]), self._build_link_polynomial(matrix[:half], parents[1:])]
        )
        if_true = polynomials.build_product([parents[0], self._build_link_polynomial(matrix[half:], parents[1:])])
        return polynomials.build_sum(0, [(1, if_false), (1, if_true)])


_VARIABLE, _SUM, _PRODUCT = range(3)
_NEGATION = (1, (-1,))
_CANCELLATION_TOLERANCE = 1e-14
"""A sum that cancels to this relative size is 0. Otherwise the residue of 1 - 1/3 - 1/3 - 1/3 would produce a hit."""
_MAX_VARIABLES = 50_000
"""Each expression has one bit per variable, so memory is quadratic in this."""


class _Expression(NamedTuple):
    kind: int
    operands: tuple[int, ...]
    constant: float
    weights: tuple[float, ...]
    """A sum is `constant` plus the dot product of `weights` and `operands`."""
    name: Hashable
    """Of a variable."""
    variable_mask: int
    """One bit for each variable that the expression contains."""
    is_decomposable: bool
    """Whether no product has factors that share a variable, so that substituting beliefs gives the expectation."""


class Polynomials:
    """A table of hash-consed polynomials in binary variables. Methods take and return expression ids."""

    def __init__(self) -> None:
        self._expressions: list[_Expression] = []
        self._expression_ids: dict[Hashable, int] = {}
        self._variable_ids: list[int] = []
        self._substitution_cache: dict[tuple[int, int, int], int] = {}
        self._expectation_cache: dict[int, int] = {}
        self._remaining_steps: float = np.inf

    def build_variable(self, name: Hashable) -> int:
        """Return the variable called `name`, creating it if it is new. Raises QueryError above `_MAX_VARIABLES`."""
        expression_id = self._intern_expression(_VARIABLE, (), name=name)
        if expression_id == len(self._expressions) - 1 and expression_id not in self._variable_ids[-1:]:
            self._variable_ids.append(expression_id)
            if len(self._variable_ids) > _MAX_VARIABLES:
                raise QueryError(f"the query's network has more leaves than the limit of {_MAX_VARIABLES:,}")
        return expression_id

    def build_sum(self, constant: float, terms: Iterable[tuple[float, int]]) -> int:
        """Return `constant` plus the `(weight, expression_id)` terms, flattening nested sums."""
        weights: dict[int, float] = {}
        for weight, expression_id in terms:
            term = self._expressions[expression_id]
            if term.kind == _SUM:
                constant = _add_with_tolerance(constant, weight * term.constant)
                for inner_weight, inner in zip(term.weights, term.operands, strict=True):
                    weights[inner] = weights.get(inner, 0) + weight * inner_weight
            else:
                weights[expression_id] = weights.get(expression_id, 0) + weight
        operands = tuple(sorted(expression_id for expression_id, weight in weights.items() if weight))
        if constant == 0 and len(operands) == 1 and weights[operands[0]] == 1:
            return operands[0]
        return self._intern_expression(
            _SUM, operands, constant, tuple(weights[expression_id] for expression_id in operands)
        )

    def build_product(self, factors: Iterable[int]) -> int:
        """Return the product of `factors`, flattening nested products and folding constants."""
        scale = 1.0
        operands: list[int] = []
        for expression_id in factors:
            factor = self._expressions[expression_id]
            if not factor.variable_mask:
                scale *= factor.constant
            else:
                operands += factor.operands if factor.kind == _PRODUCT else [expression_id]
        if not operands or not scale:
            return self.build_sum(scale, ())
        product_id = operands[0] if len(operands) == 1 else self._intern_expression(_PRODUCT, tuple(sorted(operands)))
        return product_id if scale == 1 else self.build_sum(0, [(scale, product_id)])

    def build_negation(self, expression_id: int) -> int:
        """Return 1 minus the expression, which is its logical complement."""
        return self.build_sum(1, [(-1, expression_id)])

    def build_expectation(self, expression_id: int) -> int:
        """Return a decomposable expression with the same expectation, or raise QueryError at the step limit."""
        self._remaining_steps = limits.MAX_EXACT_INFERENCE_STEPS
        try:
            return self._decompose_expression(expression_id)
        except RecursionError:
            raise _make_step_limit_error() from None

    def sort_dependencies(self, root: int) -> list[int]:
        """Return `root` and the expressions that it depends on, in topological order."""
        reachable = {root}
        for expression_id in range(root, -1, -1):
            if expression_id in reachable:
                reachable.update(self._expressions[expression_id].operands)
        return sorted(reachable)

    def evaluate_expressions(
        self, evaluation_order: Sequence[int], get_beliefs: Callable[[Any], Float64Array], length: int
    ) -> Float64Array:
        """Return the value of the last expression in `evaluation_order`. `get_beliefs` takes a variable's name."""
        values: dict[int, Float64Array] = {}
        for expression_id in evaluation_order:
            check_deadline()
            kind, operands, constant, weights, name, _, _ = self._expressions[expression_id]
            if kind == _VARIABLE:
                value = get_beliefs(name)
            elif (constant, weights) == _NEGATION and self._expressions[operands[0]].kind == _PRODUCT:
                value = np.zeros(length)  # An OR. Computing 1 - (1 - a)(1 - b) would lose beliefs below 1e-16.
                for factor in self._expressions[operands[0]].operands:
                    value += (1 - value) * self._evaluate_complement(factor, values, length)
            elif kind == _SUM:
                value = _compute_weighted_sum(constant, weights, map(values.__getitem__, operands), length)
            else:
                value = values[operands[0]].astype(np.float64)
                for operand in operands[1:]:
                    value *= values[operand]
            values[expression_id] = value
        return values[evaluation_order[-1]]

    def _evaluate_complement(self, expression_id: int, values: dict[int, Float64Array], length: int) -> Float64Array:
        """Return 1 minus the expression's value, avoiding cancellation if it is a sum."""
        kind, operands, constant, weights, *_ = self._expressions[expression_id]
        if kind != _SUM:
            return 1 - values[expression_id]
        return -_compute_weighted_sum(
            _add_with_tolerance(constant, -1), weights, map(values.__getitem__, operands), length
        )

    def _intern_expression(
        self,
        kind: int,
        operands: tuple[int, ...],
        constant: float = 0,
        weights: tuple[float, ...] = (),
        name: Hashable = None,
    ) -> int:
        """Return the expression's id, adding it if it is new. Consumes steps, and raises QueryError at the limit."""
        check_deadline()
        self._remaining_steps -= 1 + len(operands)
        if self._remaining_steps < 0:
            raise _make_step_limit_error()
        expression_id = self._expression_ids.setdefault(
            (kind, operands, constant, weights, name), len(self._expressions)
        )
        if expression_id == len(self._expressions):
            variable_mask, is_decomposable = 1 << len(self._variable_ids) if kind == _VARIABLE else 0, True
            for operand in map(self._expressions.__getitem__, operands):
                is_decomposable &= operand.is_decomposable and not (
                    kind == _PRODUCT and variable_mask & operand.variable_mask
                )
                variable_mask |= operand.variable_mask
            self._expressions.append(
                _Expression(kind, operands, constant, weights, name, variable_mask, is_decomposable)
            )
        return expression_id

    def _decompose_expression(self, expression_id: int) -> int:
        """Return an expression with the same expectation, in which no product has factors that share a variable."""
        expression = self._expressions[expression_id]
        if expression.is_decomposable:
            return expression_id
        if expression_id not in self._expectation_cache:
            if expression.kind == _SUM:
                terms = zip(expression.weights, map(self._decompose_expression, expression.operands), strict=True)
                result = self.build_sum(expression.constant, terms)
            elif len(groups := self._group_dependent_factors(expression.operands)) > 1:
                result = self.build_product([self._decompose_expression(self.build_product(group)) for group in groups])
            else:
                result = self._decompose_connected_product(expression_id)
            self._expectation_cache[expression_id] = result
        return self._expectation_cache[expression_id]

    def _decompose_connected_product(self, expression_id: int) -> int:
        """Decompose a product with no independent groups, by distributing it over a sum or conditioning on a
        variable.
        """
        factors = self._expressions[expression_id].operands
        masks = [self._expressions[factor].variable_mask for factor in factors]
        bit = next((mask for mask in masks if mask.bit_count() == 1), None)
        if bit is None:
            for index, factor in enumerate(map(self._expressions.__getitem__, factors)):
                if factor.kind == _SUM and all(self._expressions[term].kind == _VARIABLE for term in factor.operands):
                    other_factors = self.build_product(factors[:index] + factors[index + 1 :])
                    expectations = [
                        self._decompose_expression(self.build_product([term, other_factors]))
                        for term in factor.operands
                    ]
                    return self.build_sum(
                        0,
                        [
                            (factor.constant, self._decompose_expression(other_factors)),
                            *zip(factor.weights, expectations, strict=True),
                        ],
                    )
            bit = Counter(bit for mask in masks for bit in _iter_set_bits(mask)).most_common(1)[0][0]
        variable = self._variable_ids[bit.bit_length() - 1]
        if_false, if_true = (
            self._decompose_expression(self._substitute_variable(expression_id, bit, value)) for value in (0, 1)
        )
        branches = (
            self.build_product([variable, if_true]),
            self.build_product([self.build_negation(variable), if_false]),
        )
        return self.build_sum(0, [(1, branch) for branch in branches])

    def _substitute_variable(self, expression_id: int, bit: int, value: int) -> int:
        """Return the expression with the variable whose mask is `bit` set to `value`."""
        kind, operands, constant, weights, _, variable_mask, _ = self._expressions[expression_id]
        if not variable_mask & bit:
            return expression_id
        if kind == _VARIABLE:
            return self.build_sum(value, ())
        if (expression_id, bit, value) not in self._substitution_cache:
            operands = tuple(self._substitute_variable(operand, bit, value) for operand in operands)
            result = (
                self.build_product(operands)
                if kind == _PRODUCT
                else self.build_sum(constant, zip(weights, operands, strict=True))
            )
            self._substitution_cache[expression_id, bit, value] = result
        return self._substitution_cache[expression_id, bit, value]

    def _group_dependent_factors(self, factors: Sequence[int]) -> list[list[int]]:
        """Partition `factors` into groups such that no two groups share a variable."""
        groups: dict[int, list[int]] = {}
        seen = 0
        for factor in factors:
            mask, members = self._expressions[factor].variable_mask, [factor]
            for other in [other for other in groups if other & mask] if seen & mask else ():
                mask, members = mask | other, groups.pop(other) + members
            groups[mask], seen = members, seen | mask
        return list(groups.values())


def _add_with_tolerance(a: float, b: float) -> float:
    """Return `a + b`, or 0 if the sum cancels to within `_CANCELLATION_TOLERANCE` relative to `a`."""
    return a + b if abs(a + b) > _CANCELLATION_TOLERANCE * abs(a) else 0


def _compute_weighted_sum(
    constant: float, weights: Iterable[float], terms: Iterable[Float64Array], length: int
) -> Float64Array:
    """Return `constant` plus the weighted `terms`, with 0 where the sum cancels to within the tolerance."""
    total = np.full(length, float(constant))
    for weight, term in zip(weights, terms, strict=True):
        total += weight * term
    if constant:
        total[np.abs(total) < _CANCELLATION_TOLERANCE * abs(constant)] = 0
    return total


def _iter_set_bits(mask: int) -> Iterable[int]:
    """Yield each set bit of `mask` as a power of two, lowest first."""
    while mask:
        yield mask & -mask
        mask &= mask - 1


def _make_step_limit_error() -> QueryError:
    return QueryError(
        f"the query's clauses share too many terms for exact inference within the limit of "
        f"{limits.MAX_EXACT_INFERENCE_STEPS:,} steps; Independent(query), or #independent(...), "
        "approximates it in linear time"
    )
