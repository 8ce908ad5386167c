"""Exhaustive evaluation of any plan, used where MaxScore does not apply and to score specified documents."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from deciban.core.arrays import BoolArray, Float64Array, IntArray
from deciban.core.deadline import check_deadline
from deciban.core.errors import QueryError
from deciban.search import log_beliefs, plan
from deciban.search.exact_inference import NETWORK_KINDS, InferenceNetwork
from deciban.search.models import Boolean, Scale
from deciban.search.passage_scorer import PassageScorer
from deciban.search.plan import Leaf, PlanNode, get_context, iter_positive_leaves, matches_without_terms
from deciban.search.postings_cache import PostingsCache

_MAX_CHUNK_VALUES = 1 << 22
_MAX_MASK_BYTES = 64 << 20
_MAX_ABS_LOG_PRIOR = 500
"""Log priors that multiply beliefs are clipped to this, since a product that underflowed to 0 would drop a hit."""
_CONDITION_KINDS = (plan.ALL, plan.ANY, plan.NONE)

LeafSummer = Callable[[Sequence[Leaf], Sequence[float], IntArray], Float64Array]
"""Returns the weighted sum of some leaves' values in each document or passage."""


class Evaluator:
    """Evaluates plans without pruning. It caches networks and masks, so use one instance per query."""

    def __init__(self, cache: PostingsCache) -> None:
        self._cache = cache
        self._model, self._snapshot = cache.model, cache.snapshot
        self._has_beliefs = cache.model.scale is Scale.BELIEF
        self._linear_kinds = (plan.MIXTURE,) if self._has_beliefs else (plan.ADD, plan.MEAN)
        self._networks: dict[PlanNode, InferenceNetwork] = {}
        self._network_size = 0
        self._masks: dict[PlanNode, BoolArray] = {}

    def score_matches(self, root: PlanNode, accept_docs: BoolArray | None) -> tuple[IntArray, Float64Array]:
        """Return the ascending ids of all matching documents in `accept_docs`, and their scores."""
        mask = self._compute_belief_candidate_mask(root) if self._has_beliefs else self._compute_candidate_mask(root)
        doc_ids = np.flatnonzero(mask if accept_docs is None else mask & accept_docs)
        scores = self.score_documents(root, doc_ids)
        is_hit = scores > 0 if self._has_beliefs else ~np.isnan(scores)
        return doc_ids[is_hit], scores[is_hit]

    def compute_match_mask(self, root: PlanNode, accept_docs: BoolArray) -> BoolArray:
        """Return the mask of matching documents. Scores only if a belief or a mean's total weight can be 0."""
        if not self._has_beliefs and not _has_zero_weight(root):
            return np.asarray(self._compute_candidate_mask(root) & accept_docs)
        mask = np.zeros(self._snapshot.max_doc, np.bool_)
        mask[self.score_matches(root, accept_docs)[0]] = True
        return mask

    def score_documents(self, root: PlanNode, doc_ids: IntArray) -> Float64Array:
        """Return the scores of the ascending `doc_ids`, with NaN for a document that has no score."""
        try:
            with np.errstate(over="raise"):
                return self._compute_in_chunks(
                    len(doc_ids), lambda span: self._evaluate_node(root, doc_ids[span], self._sum_leaves)
                )
        except FloatingPointError:
            raise QueryError(f"a score under {self._model!r} overflows; use fewer or weaker priors") from None

    def evaluate_condition(self, condition: PlanNode) -> BoolArray:
        """Return the mask of the documents for which `condition` is true."""
        check_deadline()
        kind, children = condition.kind, condition.children
        if kind == plan.ALL:
            return functools.reduce(np.logical_and, map(self.evaluate_condition, children))
        mask = self._compute_union_mask([node.leaf for node in (condition, *children) if node.kind == plan.LEAF])
        for child in children:
            if child.kind != plan.LEAF:
                mask |= self.evaluate_condition(child)
        return ~mask & self._snapshot.live_docs if kind == plan.NONE else mask

    def _compute_union_mask(self, leaves: list[Leaf]) -> BoolArray:
        """Return the mask of the documents that match any of `leaves`."""
        mask = np.zeros(self._snapshot.max_doc, np.bool_)
        self._cache.load_slots(leaves)  # Reads the uncached lists in one batch.
        for leaf in set(leaves):
            check_deadline()
            mask[self._cache.get_doc_ids(leaf)] = True
        return mask

    def _compute_candidate_mask(self, node: PlanNode) -> BoolArray:
        """Return the mask of the documents to score. As in Indri, leaves add candidates; NOT and priors do not."""
        kind, children = node.kind, node.children
        if kind == plan.SELECT:
            return self.evaluate_condition(children[0])
        if kind == plan.REQUIRE:
            return np.asarray(self.evaluate_condition(children[0]) & self._compute_candidate_mask(children[1]))
        mask = self._compute_union_mask(
            [operand.leaf for operand in (node, *children) if operand.kind == plan.LEAF and kind != plan.NOT]
        )
        for child in () if kind == plan.NOT else children:
            if child.kind != plan.LEAF:
                mask |= self._compute_candidate_mask(child)
        return mask

    def _compute_belief_candidate_mask(self, root: PlanNode) -> BoolArray:
        """Return the mask of documents with a positive leaf, or of all live ones if `root` can match without a leaf."""
        root = _remove_conditions(root)
        if _compute_default_belief(root) > 1e-12:
            return self._snapshot.live_docs
        return self._compute_union_mask(list(iter_positive_leaves(root)))

    def _evaluate_node(self, node: PlanNode, doc_ids: IntArray, sum_leaves: LeafSummer) -> NDArray[Any]:
        """Return `node`'s value in each row of `doc_ids`: a score or belief, or a bool if `node` is a condition."""
        check_deadline()
        kind, children = node.kind, node.children
        if kind == plan.LEAF:
            return sum_leaves((node.leaf,), (1.0,), doc_ids)
        if kind in self._linear_kinds and all(child.kind == plan.LEAF for child in children):
            divisor = 1.0 if kind == plan.ADD else sum(map(abs, node.weights))
            return sum_leaves(
                [child.leaf for child in children], [weight / divisor for weight in node.weights], doc_ids
            )
        if kind in _CONDITION_KINDS:
            return np.asarray(self._get_mask(node)[doc_ids]) if len(doc_ids) else np.zeros(0, np.bool_)
        if node.prior is not None:
            log_priors = self._cache.norms.get_log_priors(node.prior)[doc_ids]
            return np.exp(log_priors.clip(-_MAX_ABS_LOG_PRIOR, _MAX_ABS_LOG_PRIOR)) if self._has_beliefs else log_priors
        if kind == plan.PASSAGES:
            if sum_leaves != self._sum_leaves:
                raise QueryError("a Passages operator cannot be nested inside passages")
            return self._score_best_passages(
                children[0], PassageScorer(self._cache, doc_ids, node.passage_width, node.passage_step)
            )

        def evaluate_child(child: PlanNode) -> NDArray[Any]:
            return self._evaluate_node(child, doc_ids, sum_leaves)

        if self._has_beliefs and kind in NETWORK_KINDS:
            if node not in self._networks:
                # Boolean leaves are 0 or 1, so treating them as independent is exact.
                self._networks[node] = InferenceNetwork(node, independent=isinstance(self._model, Boolean))
                self._network_size += len(self._networks[node])
            return self._networks[node].compute_beliefs(evaluate_child, len(doc_ids))
        if kind == plan.GIVEN:
            return np.asarray((np.multiply if self._has_beliefs else np.add)(*map(evaluate_child, children)))
        if kind in (plan.REQUIRE, plan.SELECT):
            return np.where(evaluate_child(PlanNode(plan.ALL, children[:1])), evaluate_child(children[1]), np.nan)
        return log_beliefs.apply_operator(node, map(evaluate_child, children), len(doc_ids))

    def _compute_in_chunks(self, row_count: int, compute: Callable[[slice], Float64Array]) -> Float64Array:
        """Concatenate the results of `compute` over slices small enough to bound the networks' memory."""
        empty = compute(slice(0))  # Builds the networks, whose size sets how many rows fit at once.
        chunk_size = max(64, min(1 << 15, _MAX_CHUNK_VALUES // (1 + self._network_size)))
        return np.concatenate(
            [empty, *(compute(slice(start, start + chunk_size)) for start in range(0, row_count, chunk_size))]
        )

    def _score_best_passages(self, query: PlanNode, passages: PassageScorer) -> Float64Array:
        """Return each document's maximum score for `query` over its passages."""

        def score_span(span: slice) -> Float64Array:
            selected = passages.select_passages(span)
            return self._evaluate_node(query, selected.doc_ids, selected.sum_leaves)

        return passages.reduce_max(self._compute_in_chunks(len(passages.doc_ids), score_span))

    def _get_mask(self, condition: PlanNode) -> BoolArray:
        """Evaluate `condition`, caching its mask until the cached masks reach `_MAX_MASK_BYTES`."""
        mask = self._masks.get(condition)
        if mask is None:
            mask = self.evaluate_condition(condition)
            if len(self._masks) * mask.nbytes < _MAX_MASK_BYTES:
                self._masks[condition] = mask
        return mask

    def _sum_leaves(self, leaves: Sequence[Leaf], weights: Sequence[float], doc_ids: IntArray) -> Float64Array:
        """Return the weighted sum of the leaves' values, with `absent` and length scores, in ascending `doc_ids`."""
        cache, norms, total = self._cache, self._cache.norms, np.zeros(len(doc_ids))
        cache.load_slots(leaves)  # Reads the uncached lists in one batch.
        for leaf, weight in zip(leaves, weights, strict=True):
            check_deadline()
            values = cache.get_scores(leaf, doc_ids).astype(np.float64) + float(cache.get_entry(leaf)["absent"])
            if norms.has_length_scores:
                values += norms.score_lengths(norms.get_collection_statistics(get_context(leaf)).lengths[doc_ids])
            total += weight * values
        return total


def _has_zero_weight(node: PlanNode) -> bool:
    """Return whether `node` or a descendant is a mean or a mixture that has a weight of 0."""
    is_mean = node.kind == plan.MEAN or node.kind == plan.MIXTURE
    return (is_mean and not all(node.weights)) or any(map(_has_zero_weight, node.children))


def _remove_conditions(node: PlanNode) -> PlanNode:
    """Remove `REQUIRE` conditions, which produce no candidates, except under a negation or a link matrix."""
    if node.kind == plan.NOT or node.kind == plan.LINK:
        return node
    if node.kind == plan.REQUIRE:
        return _remove_conditions(node.children[1])
    return replace(node, children=tuple(map(_remove_conditions, node.children)))


def _compute_default_belief(node: PlanNode) -> float:
    """Return `node`'s belief, with Boolean leaves, in a document that matches no leaf."""
    if node.kind == plan.GIVEN:
        return _compute_default_belief(node.children[1])
    if node.kind == plan.REQUIRE:
        return matches_without_terms(node.children[0]) * _compute_default_belief(node.children[1])
    if node.kind not in NETWORK_KINDS:
        return max(map(_compute_default_belief, node.children), default=0.0)
    beliefs = [_compute_default_belief(child) for child in node.children]
    placeholders = tuple(PlanNode(plan.LEAF, (), str(index)) for index in range(len(beliefs)))
    by_placeholder = dict(zip(placeholders, np.array(beliefs, np.float64)[:, np.newaxis], strict=True))
    network = InferenceNetwork(replace(node, children=placeholders), independent=True)
    return float(network.compute_beliefs(by_placeholder.__getitem__, 1)[0])
