"""Splits a query into weighted clauses, and replaces them without changing the query's conditions."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from deciban.analysis.analyzer import STOP_PREFIX
from deciban.core import limits
from deciban.query.beliefs import (
    And,
    Combine,
    Filtered,
    Link,
    Need,
    Not,
    Passages,
    Require,
    Scope,
    Sum,
    Weight,
    WeightedSum,
)
from deciban.query.matches import Context, Match, Stem, Term, Where
from deciban.query.nodes import AllOf, AnyOf, Node, NoneOf, Text
from deciban.query.priors import DocumentPrior, Given
from deciban.search import plan
from deciban.search.models import Boolean, Model, Scale
from deciban.search.numeric_ranges import check_nested_weights
from deciban.search.plan import EMPTY_LEAF, Leaf
from deciban.search.postings_cache import PostingsCache
from deciban.search.searcher import Searcher

_BOOLEAN_OPERATORS = (AllOf, AnyOf, NoneOf)
_SUM_OPERATORS = (Combine, Weight, Sum, WeightedSum, Need)


class WeightedClause(NamedTuple):
    """One operand of a query that has been flattened to a weighted sum."""

    weight: float
    node: Node
    leaf: Leaf | None
    """None if `node` is not a single leaf."""


def reweight_query(
    searcher: Searcher,
    cache: PostingsCache,
    query: Node,
    reweight: Callable[[list[WeightedClause]], list[tuple[float, Node]]],
) -> Node:
    """Return `query` with its scoring clauses replaced by `reweight(clauses)`, keeping its conditions and prior.

    Returns `query` unchanged if no new weight is nonzero, and rescales the weights if one exceeds `limits.MAX_WEIGHT`.
    """
    if isinstance(query, Filtered | Given):
        condition, inner = query.operands
        return query.with_operands([condition, reweight_query(searcher, cache, inner, reweight)])
    check_nested_weights(query)
    is_constraint = is_condition(query, cache.model) and _has_boolean_hits(query, cache.model)
    operands = reweight(_merge_duplicates(_iter_clauses(searcher, cache, query, 1.0, False, is_constraint)))
    max_weight = max((abs(weight) for weight, _ in operands), default=0.0)
    if not max_weight:
        return query
    if max_weight > limits.MAX_WEIGHT:  # Nested weights were multiplied. A common factor doesn't change the ranking.
        operands = [(weight / max_weight, node) for weight, node in operands]
    scoring_query = Weight(*operands)
    if not is_constraint:
        return scoring_query
    if cache.model.scale is not Scale.BELIEF:
        selection = searcher.plan_query(cache, AnyOf(query))
        scored_leaves = set(plan.iter_positive_leaves(searcher.plan_query(cache, scoring_query)))
        if scored_leaves == {EMPTY_LEAF}:
            return query
        if selection.children and not _requires_any_leaf(selection.children[0], scored_leaves):
            # `a OR NOT b` matches documents with no scored leaf. A double negation keeps them, and adds no score.
            return AnyOf(Require(query, scoring_query), NoneOf(NoneOf(query)))
    return Require(query, scoring_query)


def _requires_any_leaf(condition: plan.PlanNode, leaves: set[Leaf]) -> bool:
    """Return True only if every document that satisfies `condition` matches at least one of `leaves`."""
    if condition.kind == plan.LEAF:
        return condition.leaf in leaves
    results = (_requires_any_leaf(child, leaves) for child in condition.children)
    return any(results) if condition.kind == plan.ALL else condition.kind == plan.ANY and all(results)


def create_term_node(searcher: Searcher, term: str) -> Node | None:
    """Return a node that matches exactly `term`, or None if `term` is a stem with the same text as a stop word."""
    text = term.removeprefix(STOP_PREFIX)
    return Stem(text) if term[0] == STOP_PREFIX or not searcher.analyzer.is_stop_word(text) else None


def _iter_clauses(
    searcher: Searcher, cache: PostingsCache, node: Node, weight: float, is_filtered: bool, flatten_boolean: bool
) -> Iterator[WeightedClause]:
    """Flatten `node` to the clauses of a weighted sum, with their weights multiplied by `weight`.

    Args:
        is_filtered: Whether a Boolean ancestor already selects the documents, so that conditions can be dropped.
        flatten_boolean: Whether to flatten Boolean operators too. The caller must then apply the query as a condition.
    """
    scale = cache.model.scale
    if type(node) is Text:
        terms = searcher.analyzer.analyze_query(node.text)
        weights = cache.postings.entries["query_weight"][cache.load_slots(terms)].tolist()
        total = 1.0 if scale is Scale.SCORE else sum(weights) or 1.0
        for term, term_weight in zip(terms, weights, strict=True):
            if term_node := create_term_node(searcher, term) or _find_surface_form(searcher, node.text, term):
                yield WeightedClause(weight * term_weight / total, term_node, term)
    elif isinstance(node, _BOOLEAN_OPERATORS) and flatten_boolean and scale is not Scale.BELIEF:
        for operand in () if type(node) is NoneOf else node.operands:
            yield from _iter_clauses(searcher, cache, operand, weight, True, flatten_boolean)
    elif isinstance(node, Filtered) and is_filtered:
        yield from _iter_clauses(searcher, cache, node.operands[1], weight, True, flatten_boolean)
    elif isinstance(node, _SUM_OPERATORS) and (scale is Scale.SCORE or type(node) in (Combine, Weight)):
        weights = getattr(node, "weights", None) or [1.0] * len(node.operands)
        pairs = [
            (operand_weight, operand)
            for operand_weight, operand in zip(weights, node.operands, strict=True)
            if not searcher.is_stop_word(operand)
        ]
        if not pairs:  # All operands are stop words. Convert them to stems, which the expanded query won't drop.
            stems = (
                create_term_node(searcher, str(searcher.plan_query(cache, word).leaf)) or word for word in node.operands
            )
            pairs = list(zip(weights, node.operands if is_filtered else stems, strict=True))
        total = 1.0 if scale is Scale.SCORE else sum(abs(operand_weight) for operand_weight, _ in pairs) or 1.0
        for operand_weight, operand in pairs:
            scaled_weight = weight * operand_weight / total
            yield from _iter_clauses(searcher, cache, operand, scaled_weight, is_filtered, flatten_boolean)
    elif not (is_filtered and type(node) is Where):
        plan_node = searcher.plan_query(cache, node)
        yield WeightedClause(weight, node, plan_node.leaf if plan_node.kind == plan.LEAF else None)


def _merge_duplicates(clauses: Iterator[WeightedClause]) -> list[WeightedClause]:
    """Sum the weights of clauses that have the same leaf or node, keeping the order of first occurrence."""
    merged: dict[Leaf | Node, WeightedClause] = {}
    for clause in clauses:
        key = clause.node if clause.leaf is None else clause.leaf
        previous = merged.get(key)
        merged[key] = previous._replace(weight=previous.weight + clause.weight) if previous else clause
    return list(merged.values())


def _find_surface_form(searcher: Searcher, text: str, term: str) -> Node | None:
    """Return a `Term` for the first token of `text` that has the stem `term` and is not a stop word."""
    return next(
        (Term(token.text) for token in searcher.analyzer.analyze_text(text) if token.term == term and not token.stop),
        None,
    )


def _has_boolean_hits(node: Node, model: Model) -> bool:
    """Return whether the hits of `node` are the documents that it matches as the condition of a `Require`."""
    if isinstance(model, Boolean):  # A partial belief and its negation are both above 0.
        if isinstance(node, Link | Passages) or (type(node) is Not and not isinstance(node.operands[0], Match)):
            return False
    elif isinstance(node, _BOOLEAN_OPERATORS):
        return is_condition(node, model)
    elif isinstance(node, And | Not | Link):
        return False
    return all(_has_boolean_hits(operand, model) for operand in node.operands[isinstance(node, Filtered) :])


def is_condition(node: Node, model: Model) -> bool:
    """Return whether `node` restricts the matching documents, as a Boolean operator or a phrase does."""
    if isinstance(node, _BOOLEAN_OPERATORS):
        return model.scale is not Scale.BELIEF or isinstance(model, Boolean)
    if isinstance(node, Match | Context | Scope | Filtered):
        return not isinstance(node, Term)
    operands = [operand for operand in node.operands if not isinstance(operand, DocumentPrior)]
    return (
        isinstance(node, _SUM_OPERATORS)
        and bool(operands)
        and all(is_condition(operand, model) for operand in operands)
    )
