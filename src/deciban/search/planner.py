"""Translates a query tree into a plan for one scoring model."""

from collections.abc import Iterator, Sequence
from itertools import compress

from msgspec.structs import replace

from deciban.analysis.analyzer import Analyzer
from deciban.core.deadline import check_deadline
from deciban.core.errors import QueryError
from deciban.query.beliefs import (
    And,
    Combine,
    Filtered,
    Independent,
    Link,
    Max,
    Need,
    Not,
    Or,
    Passages,
    Reject,
    Require,
    Scope,
    Sum,
    Weight,
    Weighted,
    WeightedSum,
)
from deciban.query.filter_syntax import parse_literal
from deciban.query.matches import Context, Match, Ordered, Term, Where
from deciban.query.nodes import AllOf, AnyOf, Node, NoneOf, Text
from deciban.query.priors import DocumentPrior, Given
from deciban.search import plan
from deciban.search.document_norms import Fields
from deciban.search.models import Boolean, Scale, Vector
from deciban.search.numeric_ranges import check_nested_weights
from deciban.search.plan import EMPTY_LEAF, LEAF, CompoundLeaf, Leaf, PlanNode, iter_positive_leaves
from deciban.search.postings_cache import PostingsCache
from deciban.search.term_matcher import TermMatcher

_COMBINE_KINDS = {Scale.SCORE: plan.ADD, Scale.LOG_BELIEF: plan.MEAN, Scale.BELIEF: plan.MIXTURE}
"""The kind of plan node that combines the terms of a plain query, for each scale of scores."""
_NETWORK_KINDS = {And: plan.AND, Or: plan.OR, Need: plan.OR, Not: plan.NOT, Link: plan.LINK}
_BOOLEAN_KINDS: dict[type, str] = {AllOf: plan.AND, AnyOf: plan.OR, NoneOf: plan.OR}
_SCALE_FREE_KINDS: dict[type, str] = {Max: plan.MAX, Independent: plan.INDEPENDENT}
_WEIGHTED_NODES = (Weighted, Need)
_LEAF_NODES = (Match, Context)
_NO_MATCH = PlanNode(LEAF, (), EMPTY_LEAF)

WeightedClause = tuple[float, Node]


class Planner:
    """Builds plans. The private methods return None for a node that has no token, which its parent omits."""

    def __init__(self, cache: PostingsCache, matcher: TermMatcher, analyzer: Analyzer) -> None:
        self._cache, self._matcher, self._analyzer = cache, matcher, analyzer
        self._model, self._scale = cache.model, cache.model.scale

    def build_plan(self, node: Node) -> PlanNode:
        """Return the plan of `node`, which matches nothing if `node` has no token.

        Raises QueryError if an operator is undefined under the model, or a weight, wildcard or field name is invalid.
        """
        check_nested_weights(node)
        return self._plan_node(node, None) or _NO_MATCH

    def _plan_node(self, node: Node, scope: Fields) -> PlanNode | None:
        if type(node) is Term and scope is None:
            return self._matcher.analyze_word(node.word).plan_node
        check_deadline()
        node_type = type(node)
        if isinstance(node, _LEAF_NODES):
            return self._plan_leaf(node, scope)
        if type(node) is Text:
            return self._plan_text(node.text, scope)
        if node_type is Combine or node_type is Weight:
            return self._plan_weighted_sum(_COMBINE_KINDS[self._scale], _get_weighted_operands(node), scope)
        if (
            node_type is Sum
            or node_type is WeightedSum
            or (type(node) is Need and (node.weights or self._scale is Scale.SCORE))
        ):
            return self._plan_weighted_sum(
                plan.ADD if self._scale is Scale.SCORE else plan.MIXTURE, _get_weighted_operands(node), scope
            )
        if node_type in _BOOLEAN_KINDS:
            return self._plan_boolean(node, scope)
        if isinstance(node, Filtered):
            condition, query = self._plan_condition(node.operands[0], scope), self._plan_node(node.operands[1], scope)
            if condition is None or query is None:
                return query
            return PlanNode(
                plan.REQUIRE, (PlanNode(plan.NONE, (condition,)) if node_type is Reject else condition, query)
            )
        if type(node) is Scope:
            return self._plan_node(node.operands[0], node.fields)
        if isinstance(node, DocumentPrior):
            return PlanNode(plan.PRIOR, prior=node)
        return self._plan_operator(node, scope)

    def _plan_operator(self, node: Node, scope: Fields) -> PlanNode | None:
        """Plan a network operator, `Given`, `Max`, `Independent` or `Passages`."""
        node_type = type(node)
        if node_type in _NETWORK_KINDS and self._scale is Scale.SCORE:
            raise QueryError(
                f"{node_type.__name__} combines probabilities, and the scores of {self._model!r} are not. Use a "
                "model such as inquery or dirichlet; or AND, OR and NOT in the Boolean syntax (&, | and ~ in Python)"
            )
        children = [self._plan_node(operand, scope) for operand in node.operands]
        if type(node) is Link:
            return PlanNode(plan.LINK, tuple(child or _NO_MATCH for child in children), link_matrix=node.matrix)
        if node_type is Given:
            return PlanNode(plan.GIVEN, tuple(child or _NO_MATCH for child in children))
        if not (nonempty := tuple(filter(None, children))):
            return None
        if type(node) is not Passages:
            return PlanNode(_NETWORK_KINDS.get(node_type) or _SCALE_FREE_KINDS[node_type], nonempty)
        if isinstance(self._model, Vector) or self._cache.norms.has_field_weights:
            raise QueryError(f"{self._model!r} has no meaning for passages, as its lengths are of whole documents")
        return PlanNode(plan.PASSAGES, nonempty, passage_width=node.width, passage_step=node.step)

    def _plan_leaf(self, node: Node, scope: Fields) -> PlanNode | None:
        """Plan a match or `Context` in the fields of `scope`. A word in a stored, unindexed field becomes a filter."""
        if type(node) is Context:
            scope, node = node.fields, node.operands[0]
        if scope:
            self._matcher.validator.validate_fields(scope)
        if scope and (field_filter := self._to_equality_filter(node, scope)):
            node, scope = field_filter, None
        leaf = self._matcher.build_leaf(node)
        return (
            None if leaf is None else PlanNode(LEAF, (), _apply_scope(leaf, scope if type(node) is not Where else None))
        )

    def _to_equality_filter(self, node: Node, scope: Sequence[str]) -> Where | None:
        """Return the filter that `year:1962` means if the field is stored but not indexed, and otherwise None."""
        words = node.operands if type(node) is Ordered and node.width == 1 else (node,)
        if len(scope) > 1 or scope[0] in self._cache.snapshot.field_layout.field_ids:
            return None
        segments = [reader.segment for reader in self._cache.snapshot.readers]
        if not all(type(word) is Term for word in words) or not any(
            segment.has_field(scope[0]) for segment in segments
        ):
            return None
        text = " ".join(word.word for word in words if type(word) is Term)
        return Where({scope[0]: [text, text if (literal := parse_literal(text)) is None else literal]})

    def _plan_text(self, text: str, scope: Fields) -> PlanNode | None:
        """Plan plain text as a combination of its terms with the model's query weights, omitting those of weight 0."""
        if scope:
            self._matcher.validator.validate_fields(scope)
        terms = [_apply_scope(term, scope) for term in self._analyzer.analyze_query(text)]
        weights = self._cache.get_query_weights(terms)
        children = tuple([PlanNode(LEAF, (), term) for term in compress(terms, weights)])
        return (
            PlanNode(_COMBINE_KINDS[self._scale], children, weights=tuple(filter(None, weights))) if children else None
        )

    def _plan_weighted_sum(self, kind: str, operands: list[WeightedClause], scope: Fields) -> PlanNode | None:
        """Plan a `kind` node over `operands`, after `_remove_stop_words`. Returns None if no nonzero weight remains.

        Raises QueryError for a negative weight in a mixture.
        """
        if kind == plan.MIXTURE and any(weight < 0 for weight, _ in operands):
            raise QueryError(f"a negative weight has no meaning under {self._model!r}, whose scores are probabilities")
        weights, children = [], []
        for weight, operand in self._remove_stop_words(operands):
            # A belief of weight 0 would only add hits whose belief is 0.
            if (weight or self._scale is not Scale.BELIEF) and (child := self._plan_node(operand, scope)):
                weights.append(weight)
                children.append(child)
        return PlanNode(kind, tuple(children), weights=tuple(weights)) if any(weights) else None

    def _plan_boolean(self, node: Node, scope: Fields) -> PlanNode | None:
        """Plan `AllOf`, `AnyOf` or `NoneOf`: as a network under beliefs, and otherwise as a condition and a sum."""
        if self._scale is Scale.BELIEF:
            children = tuple(filter(None, [self._plan_node(operand, scope) for operand in node.operands]))
            plan_node = (
                PlanNode(_BOOLEAN_KINDS[type(node)], children)
                if len(children) > 1
                else children[0]
                if children
                else None
            )
            if plan_node and type(node) is NoneOf:
                return PlanNode(
                    plan.NOT, (_replace_mixtures_with_or(plan_node) if isinstance(self._model, Boolean) else plan_node,)
                )
            return plan_node
        condition = self._plan_condition(node, scope)
        scoring = self._plan_weighted_sum(
            _COMBINE_KINDS[self._scale], list(self._iter_scoring_clauses(node, 1.0)), scope
        )
        return condition and PlanNode(plan.SELECT, (condition, scoring or PlanNode(plan.ADD)))

    def _iter_scoring_clauses(self, node: Node, weight: float) -> Iterator[WeightedClause]:
        """Yield the clauses of a Boolean query that contribute to its score, each with the product of its boosts."""
        node_type = type(node)
        if node_type in (AllOf, AnyOf, Combine, Weight):
            for boost, operand in _get_weighted_operands(node):
                yield from self._iter_scoring_clauses(operand, weight * boost)
        elif isinstance(node, Filtered):
            yield from self._iter_scoring_clauses(node.operands[1], weight)
        elif type(node) is Scope:
            for clause_weight, clause in self._iter_scoring_clauses(node.operands[0], weight):
                if not self._to_equality_filter(clause, node.fields):
                    yield clause_weight, node.with_operands([clause])
        elif node_type is not NoneOf and node_type is not Where:
            yield weight, node

    def _plan_condition(self, node: Node, scope: Fields) -> PlanNode | None:
        """Plan `node` as a Boolean condition, which selects documents without scoring them."""
        node_type = type(node)
        if isinstance(node, _LEAF_NODES):
            return self._plan_node(node, scope)
        if type(node) is Text:
            text = self._plan_text(node.text, scope)
            return PlanNode(
                plan.ANY, tuple(PlanNode(LEAF, (), leaf) for leaf in iter_positive_leaves(text or _NO_MATCH))
            )
        if node_type is Link or isinstance(node, DocumentPrior):
            raise QueryError(f"{node_type.__name__} is never simply true or false, so it can't select documents")
        operands = node.operands[1:] if node_type is Given else node.operands
        if node_type is Combine or node_type is Weight:
            operands = tuple(operand for _, operand in self._remove_stop_words(_get_weighted_operands(node)))
            operands = tuple(operand for operand in operands if not isinstance(operand, DocumentPrior)) or operands
        conditions = [
            self._plan_condition(operand, node.fields if type(node) is Scope else scope) for operand in operands
        ]
        if node_type is Reject and conditions[0]:
            conditions[0] = PlanNode(plan.NONE, (conditions[0],))
        if not (nonempty := tuple(filter(None, conditions))):
            return None
        if node_type is NoneOf or node_type is Not:
            return PlanNode(plan.NONE, nonempty)
        if len(nonempty) == 1:
            return nonempty[0]
        return PlanNode(plan.ALL if node_type in (AllOf, And, Require, Reject) else plan.ANY, nonempty)

    def _remove_stop_words(self, operands: list[WeightedClause]) -> list[WeightedClause]:
        """Remove stop words from `operands`, unless all are stop words, as in a plain query."""
        content_operands = [
            (weight, node)
            for weight, node in operands
            if type(node) is not Term or not self._matcher.analyze_word(node.word).is_stop_word
        ]
        return content_operands or operands


def _get_weighted_operands(node: Node) -> list[WeightedClause]:
    """Return `(weight, operand)` for each operand of `node`, with weight 1 if `node` has no weights."""
    weights = node.weights if isinstance(node, _WEIGHTED_NODES) else None
    return list(zip(weights or [1.0] * len(node.operands), node.operands, strict=True))


def _apply_scope(leaf: Leaf, scope: Fields) -> Leaf:
    return CompoundLeaf(plan.CONTEXT, (leaf,), fields=scope) if scope else leaf


def _replace_mixtures_with_or(plan_node: PlanNode) -> PlanNode:
    """Replace each mixture with OR, so that `NOT (a b)` gives belief 0 to every document that `a b` matches."""
    children = tuple(map(_replace_mixtures_with_or, plan_node.children))
    return PlanNode(plan.OR, children) if plan_node.kind == plan.MIXTURE else replace(plan_node, children=children)
