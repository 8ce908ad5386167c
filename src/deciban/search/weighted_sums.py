"""Recognizes the plans that MaxScore can prune: one weighted sum of leaves, under Boolean conditions."""

from typing import NamedTuple

from deciban.query.priors import DocumentPrior
from deciban.search import plan
from deciban.search.document_norms import Fields
from deciban.search.models import Scale
from deciban.search.numeric_ranges import fits_float32
from deciban.search.plan import LEAF, Leaf, PlanNode, get_context, iter_positive_leaves, matches_without_terms
from deciban.search.top_k.cursors import EXCLUDED, OPTIONAL, REQUIRED

_WRAPPERS = frozenset({plan.GIVEN, plan.REQUIRE, plan.SELECT})


class WeightedLeafSum(NamedTuple):
    """A flattened plan. `leaves`, `weights` and `roles` are parallel lists."""

    leaves: list[Leaf]
    weights: list[float]
    roles: list[int]
    priors: list[tuple[DocumentPrior, float]]
    """Each prior with its weight."""
    conditions: list[PlanNode]
    """The conditions that cannot be expressed as required or excluded leaves."""

    def add_leaf(self, leaf: Leaf, weight: float, role: int = OPTIONAL) -> None:
        self.leaves.append(leaf)
        self.weights.append(weight)
        self.roles.append(role)

    def get_context_weights(self) -> tuple[tuple[Fields, float], ...]:
        """Return the total weight of the leaves in each context, which multiplies that context's length score."""
        totals: dict[Fields, float] = {}
        for leaf, weight in zip(self.leaves, self.weights, strict=True):
            context = get_context(leaf)
            totals[context] = totals.get(context, 0) + weight
        return tuple([(context, round(total, 9)) for context, total in totals.items()])


def to_weighted_sum(root: PlanNode, scale: Scale) -> WeightedLeafSum | None:
    """Flatten `root`, or return None if MaxScore can't evaluate it.

    That is so if it is not a weighted sum, has weights outside the kernel's range, has a prior under `Scale.BELIEF`, or
    selects documents that match no leaf.
    """
    weighted_sum, conditions, selection = WeightedLeafSum([], [], [], [], []), [], None
    while selection is None and (kind := root.kind) in _WRAPPERS:
        first, root = root.children
        if first.prior is not None:
            weighted_sum.priors.append((first.prior, 1.0))
        else:
            conditions.append(first)
            selection = first if kind == plan.SELECT else None
    if not _flatten_sum(root, 1.0, scale, weighted_sum) or (weighted_sum.priors and scale is Scale.BELIEF):
        return None
    if not fits_float32(weighted_sum.weights + [weight for _, weight in weighted_sum.priors]):
        return None
    if selection:  # Its leaves produce candidates, even those that add no score.
        if matches_without_terms(selection):
            return None
        for leaf in set(iter_positive_leaves(selection)).difference(weighted_sum.leaves):
            weighted_sum.add_leaf(leaf, 0)
    if conditions:
        _apply_conditions(conditions, weighted_sum)
    if len(weighted_sum.conditions) > 1:  # One conjunction is evaluated without holding a mask per condition.
        weighted_sum.conditions[:] = [PlanNode(plan.ALL, tuple(weighted_sum.conditions))]
    return weighted_sum


def _flatten_sum(node: PlanNode, weight: float, scale: Scale, weighted_sum: WeightedLeafSum) -> bool:
    """Append the leaves and priors of `node`, scaled by `weight`, to `weighted_sum`.

    Returns False if `node` is not linear, in which case `weighted_sum` is incomplete.
    """
    kind, weights = node.kind, node.weights
    if kind == LEAF:
        weighted_sum.add_leaf(node.leaf, weight)
    elif node.prior is not None:
        weighted_sum.priors.append((node.prior, weight))
    elif kind == plan.ADD or kind == plan.MEAN or kind == (plan.MIXTURE if scale is Scale.BELIEF else plan.AND):
        if kind == plan.MEAN or kind == plan.MIXTURE:
            weight /= sum(map(abs, weights))
        for index, child in enumerate(node.children):
            if not _flatten_sum(child, weight * weights[index] if weights else weight, scale, weighted_sum):
                return False
    else:
        return False
    return True


def _apply_conditions(conditions: list[PlanNode], weighted_sum: WeightedLeafSum) -> None:
    """Express `conditions` as required and excluded leaves where possible, and store the rest in `weighted_sum`.

    It also appends the nested conditions to `conditions`.
    """
    leaf_indices = {leaf: index for index, leaf in enumerate(weighted_sum.leaves)}
    required, has_required_term = [], False
    for condition in conditions:  # The list grows as conjunctions are flattened.
        kind, children = condition.kind, condition.children
        if kind == plan.ALL:
            conditions += children
        elif kind == LEAF:
            required.append(condition)
            has_required_term |= condition.leaf in leaf_indices
        elif kind == plan.NONE:
            for child in children:
                if child.kind == LEAF:
                    weighted_sum.add_leaf(child.leaf, 0, EXCLUDED)
                elif child.kind == plan.ANY:
                    conditions.append(PlanNode(plan.NONE, child.children))
                else:
                    weighted_sum.conditions.append(PlanNode(plan.NONE, (child,)))
        elif not leaf_indices.keys() <= {child.leaf for child in children if child.kind == LEAF}:
            weighted_sum.conditions.append(condition)
    # The kernel takes candidates only from required leaves, so one of them must be in the sum.
    for condition in required:
        if not has_required_term:
            weighted_sum.conditions.append(condition)
        elif condition.leaf in leaf_indices:
            weighted_sum.roles[leaf_indices[condition.leaf]] = REQUIRED
        else:
            weighted_sum.add_leaf(condition.leaf, 0, REQUIRED)
