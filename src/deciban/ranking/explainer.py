"""Builds the `Explanation` of one document's score, including the reason if the document was not returned."""

import math
from collections.abc import Iterator
from itertools import compress

import numpy as np

from deciban import probability
from deciban.core.arrays import IntArray
from deciban.query.filters import Condition, Conjunction, get_filter_fields
from deciban.ranking.explanation import Explanation, ExplanationNode, Odds, OddsStep
from deciban.ranking.feedback.expansion import ExpandedQuery
from deciban.ranking.feedback.sample import JudgedDocs
from deciban.ranking.feedback.term_weights import estimate_term_probabilities
from deciban.search import plan
from deciban.search.evaluator import Evaluator
from deciban.search.models import BIM, Model, Scale
from deciban.search.plan import Leaf, PlanNode, format_leaf, get_context
from deciban.search.postings_cache import PostingsCache
from deciban.search.searcher import Searcher
from deciban.search.windows import UNLIMITED_WIDTH, count_in_passages

_CONDITION_KINDS = (plan.REQUIRE, plan.SELECT)
_LABELS = {
    plan.ADD: "sum",
    plan.MIXTURE: "mean",
    plan.REQUIRE: "filter",
    plan.SELECT: "logic",
    plan.GIVEN: "with prior",
}
_DOC_START, _DOC_END = np.zeros(1, np.int64), np.full(1, UNLIMITED_WIDTH, np.int64)


def explain_score(
    searcher: Searcher, expansion: ExpandedQuery, doc_id: int, k: int, model: Model, where: Condition | None
) -> Explanation:
    """Search for the top `k` with a model that does not rerank, and explain the score and rank of `doc_id`."""
    doc_ids, scores = searcher.search_query(expansion.query, k, model, where)
    rank = find_rank(doc_id, doc_ids)
    root, reason, odds = evaluate_query_tree(searcher, expansion, doc_id, rank, model, where)
    score = float(scores[rank - 1]) if rank else None if math.isnan(root.value) else root.value
    reason = None if rank else reason or describe_rank_cutoff(root.value, scores.tolist(), k)
    (external_id,) = searcher.snapshot.get_external_ids(np.array([doc_id]))
    return Explanation(external_id, str(expansion.query), repr(model), score, rank, reason, root, odds)


def find_rank(doc_id: int, ranked_doc_ids: IntArray) -> int | None:
    """Return the rank of `doc_id`, counted from 1, or None if it is not in `ranked_doc_ids`."""
    return ranked_doc_ids.tolist().index(doc_id) + 1 if doc_id in ranked_doc_ids else None


def evaluate_query_tree(
    searcher: Searcher, expansion: ExpandedQuery, doc_id: int, rank: int | None, model: Model, where: Condition | None
) -> tuple[ExplanationNode, str | None, Odds | None]:
    """Return the query tree evaluated in `doc_id`, the reason if it is not a hit at any k, and its odds under BIM.

    `rank` is the document's rank, or None if it was not returned; only then is a reason computed.
    """

    def evaluate_query(cache: PostingsCache) -> tuple[ExplanationNode, str | None, Odds | None]:
        query_plan, explainer = searcher.plan_query(cache, expansion.query), _Explainer(cache, doc_id, expansion)
        root, reason = explainer.explain_node(query_plan, None, 1.0), None
        if not rank:
            reason = _describe_failed_filter(searcher, where, doc_id) or explainer.describe_mismatch(query_plan, root)
        has_odds = isinstance(model, BIM) and not math.isnan(root.value)
        return root, reason, explainer.compute_odds() if has_odds else None

    return searcher.run_with_cache(model, evaluate_query)


class _Explainer:
    """Evaluates the nodes of a query plan in one document."""

    def __init__(self, cache: PostingsCache, doc_id: int, expansion: ExpandedQuery) -> None:
        self._cache, self._evaluator, self._expansion = cache, Evaluator(cache), expansion
        self._doc_id, self._doc_ids = doc_id, np.array([doc_id], np.int64)
        self._summands: list[tuple[PlanNode, ExplanationNode, float]] = []
        """The nodes whose contributions sum to the score, each with the coefficient of its value."""

    def explain_node(self, plan_node: PlanNode, weight: float | None, coefficient: float | None) -> ExplanationNode:
        """Evaluate a subtree, and record its summands for `compute_odds`. `weight` is only displayed.

        `coefficient` multiplies the subtree's value in the score, or is None unless all its ancestors are sums.
        """
        kind, children = plan_node.kind, plan_node.children
        value = self._compute_value(plan_node)
        if kind == plan.LEAF:
            node = self._explain_leaf(plan_node.leaf)
            node.value = value
        elif kind == plan.PRIOR:
            node = ExplanationNode(str(plan_node.prior), value)
        elif kind == plan.PASSAGES:  # It has no children, because their values would be those of the whole document.
            node = ExplanationNode(f"best passage of {plan_node.passage_width} words", value)
        else:
            node = ExplanationNode(_LABELS.get(kind, kind), value)
        node.weight = weight
        if coefficient is not None and not math.isnan(value):
            node.contribution = coefficient * value
        coefficients = self._compute_child_coefficients(plan_node, None if node.contribution is None else coefficient)
        if kind in _CONDITION_KINDS:
            node.children = [
                self._explain_condition(children[0]),
                self.explain_node(children[1], None, coefficients[1] if coefficients else None),
            ]
        elif kind != plan.PASSAGES:
            is_weighted = kind in (plan.ADD, plan.MEAN, plan.MIXTURE) and set(plan_node.weights) != {1}
            node.children = [
                self.explain_node(
                    child, plan_node.weights[i] if is_weighted else None, coefficients[i] if coefficients else None
                )
                for i, child in enumerate(children)
            ]
        if coefficient is not None and node.contribution is not None and not coefficients:
            self._summands.append((plan_node, node, coefficient))
        return node

    def describe_mismatch(self, plan_node: PlanNode, node: ExplanationNode) -> str | None:
        """Return why the document does not match `plan_node`, which evaluated to `node`, or None if it matches."""
        doc_mask = np.zeros(self._cache.snapshot.max_doc, np.bool_)
        doc_mask[self._doc_id] = True
        if self._evaluator.compute_match_mask(plan_node, doc_mask)[self._doc_id]:
            return None
        while plan_node.kind in (*_CONDITION_KINDS, plan.GIVEN):
            if plan_node.kind != plan.GIVEN and not node.children[0].value:
                failures = dict.fromkeys(_describe_failed_leaves(node.children[0], True))
                return f"it fails the query's condition: it {' and '.join(failures)}"
            plan_node, node = plan_node.children[1], node.children[1]
        if not any(descendant.count for _, descendant in node.walk()):
            return "it has none of the query's terms"
        return "its belief is 0" if node.value == 0 else "it matches no query clause that retrieves documents"

    def compute_odds(self) -> Odds:
        """Express the summands that `explain_node` found as likelihood ratios, for absent terms too."""
        judged, doc_count = self._expansion.judged, self._cache.snapshot.live_doc_count
        steps = []
        for plan_node, node, coefficient in self._summands:
            if not node.is_leaf:
                steps.append(OddsStep(node.label, coefficient * node.value))
                continue
            if estimate := self._expansion.term_estimates.get(plan_node.leaf):
                p, u, coefficient = estimate.p, estimate.u, estimate.query_weight
            else:
                doc_freqs = np.array([node.document_frequency])
                unjudged = estimate_term_probabilities(np.zeros((2, 1)), doc_freqs, JudgedDocs([], []), doc_count)
                p, u = (probabilities.item() for probabilities in unjudged)
            ratio = (probability.presence_ratio if node.count else probability.absence_ratio)(p, u)
            label = f"{node.label} {'present' if node.count else 'absent'}"
            steps.append(OddsStep(label, coefficient * math.log(ratio)))
        # The number of relevant documents is unknown, so the prior uses the number judged relevant, or 1.
        return Odds(probability.estimate(max(len(judged.relevant), 1), doc_count), steps)

    def _compute_value(self, plan_node: PlanNode) -> float:
        return float(self._evaluator.score_documents(plan_node, self._doc_ids)[0])

    def _compute_child_coefficients(self, plan_node: PlanNode, coefficient: float | None) -> list[float] | None:
        """Return the coefficient of each child's value in the score, or None if `plan_node` is not a weighted sum."""
        kind, children, weights = plan_node.kind, plan_node.children, plan_node.weights
        has_beliefs = self._cache.model.scale is Scale.BELIEF
        if coefficient is None or not children:
            return None
        if kind == plan.ADD:
            return [coefficient * weight for weight in weights]
        if kind == plan.MEAN or (kind == plan.MIXTURE and has_beliefs):
            has_score = (child.kind == plan.LEAF or not math.isnan(self._compute_value(child)) for child in children)
            total_weight = sum(map(abs, compress(weights, has_score)))
            return [coefficient * weight / total_weight for weight in weights]
        if kind in _CONDITION_KINDS:
            return [coefficient * self._compute_value(PlanNode(plan.ALL, children[:1]))] * 2
        if kind in (plan.INDEPENDENT, plan.AND, plan.GIVEN) and not has_beliefs:
            return [coefficient] * len(children)
        return None

    def _explain_condition(self, condition: PlanNode) -> ExplanationNode:
        """Evaluate a Boolean subtree, with the values 1 and 0 for true and false."""
        if condition.kind == plan.LEAF:
            node = self._explain_leaf(condition.leaf)
            node.value = float(node.count > 0)
            return node
        children = list(map(self._explain_condition, condition.children))
        values = [child.value for child in children]
        is_true = all(values) if condition.kind == plan.ALL else any(values) != (condition.kind == plan.NONE)
        return ExplanationNode(condition.kind, float(is_true), children=children)

    def _explain_leaf(self, leaf: Leaf) -> ExplanationNode:
        """Return a node with the statistics of `leaf`. The caller sets its value."""
        cache, term_freqs = self._cache, np.empty(1)
        arena, (slot,) = cache.load_extents([leaf])
        count_in_passages(arena, slot, self._doc_ids, _DOC_START, _DOC_END, term_freqs)
        statistics, estimate = cache.get_statistics(leaf), self._expansion.term_estimates.get(leaf)
        has_not_relevant = bool(self._expansion.judged.not_relevant)
        return ExplanationNode(
            format_leaf(leaf),
            math.nan,
            is_leaf=True,
            count=float(term_freqs[0]),
            length=float(cache.norms.get_collection_statistics(get_context(leaf)).lengths[self._doc_id]),
            document_frequency=int(statistics.document_frequency),
            collection_frequency=statistics.collection_frequency,
            in_relevant=int(estimate.relevant_count) if estimate else None,
            in_not_relevant=int(estimate.not_relevant_count) if estimate and has_not_relevant else None,
        )


def _describe_failed_leaves(condition: ExplanationNode, expected: bool) -> Iterator[str]:
    """Yield a phrase for each leaf that prevents `condition` from having the `expected` truth value."""
    if condition.is_leaf:
        yield f"{'lacks' if expected else 'has'} {condition.label}"
    expected ^= condition.label == plan.NONE and not condition.is_leaf
    for child in condition.children:
        if bool(child.value) != expected:
            yield from _describe_failed_leaves(child, expected)


def _describe_failed_filter(searcher: Searcher, where: Condition | None, doc_id: int) -> str | None:
    """Return a reason that names the fields of the conjuncts of `where` that `doc_id` fails, or None if it passes."""
    if where is None or searcher.get_filter_mask(where)[doc_id]:
        return None
    conjuncts = where.conditions if isinstance(where, Conjunction) else (where,)
    fields = {
        name
        for conjunct in conjuncts
        if not searcher.get_filter_mask(conjunct)[doc_id]
        for name in get_filter_fields(conjunct)
    }
    return f"it fails the filter on {', '.join(sorted(fields))}"


def describe_rank_cutoff(score: float, top_scores: list[float], k: int) -> str:
    """Return why a matching document with `score` is not among the top `k`, whose scores are `top_scores`."""
    if not top_scores:
        return f"k is {k}"
    if math.isclose(score, top_scores[-1], rel_tol=1e-6):
        return f"it ties with hit {k}, which was added earlier"
    return f"it matches, but hit {k} scores {top_scores[-1]:.4f}"
