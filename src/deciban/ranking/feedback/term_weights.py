"""The term-scoring formulas of explicit feedback: Robertson–Spärck Jones for BIM, RM3 for language models, and Rocchio
for all other models."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from deciban import probability
from deciban.core.arrays import Float64Array, Float64Matrix, Int64Array
from deciban.query.nodes import Node
from deciban.ranking.feedback.query_rewriter import WeightedClause, create_term_node
from deciban.ranking.feedback.sample import FeedbackSample, JudgedDocs
from deciban.search.models import BIM, BM25, BM25F, Scale, bim, bm25
from deciban.search.plan import Leaf
from deciban.search.postings_cache import PostingsCache
from deciban.search.searcher import Searcher
from deciban.storage.term_statistics import NOT_RELEVANT, RELEVANT

# docs/concepts/feedback.md describes how these were tuned.
_MAX_PRIOR_STRENGTH = 1000
_NOT_RELEVANT_WEIGHT = 0.25
_IDF_EXPONENT = 1.5

_SIGNIFICANT_DIGITS = 7
"""Weights are rounded to the precision of float32, so that the expanded query is readable."""


class TermEstimate(NamedTuple):
    """The judged documents that contain one leaf, and its probabilities in relevant (p) and other (u) documents."""

    relevant_count: float
    not_relevant_count: float
    p: float
    u: float
    query_weight: float
    """The factor by which the Binary Independence Model multiplies the leaf's log odds ratio."""


def estimate_term_probabilities(
    doc_counts: Float64Matrix, doc_freqs: Float64Array, judged: JudgedDocs, doc_count: int
) -> tuple[Float64Array, Float64Array]:
    """Return each term's p and u, from its `doc_counts` of shape (2, terms) in the judged documents.

    If no document is judged not relevant, their log odds ratio is the Robertson–Spärck Jones weight.
    """
    relevant_count = len(judged.relevant)
    counts = np.array([doc_counts[RELEVANT], doc_freqs - doc_counts[RELEVANT]])
    p, u = np.asarray(probability.estimate(counts, [[relevant_count], [doc_count - relevant_count]]))
    if judged.not_relevant:
        prior_strength = min(_MAX_PRIOR_STRENGTH, doc_count)
        u = probability.update(u, prior_strength, doc_counts[NOT_RELEVANT], len(judged.not_relevant))
    return p, u


@dataclass
class FeedbackWeighter:
    """Computes the weights of a query's terms and of its expansion terms.

    Each `_apply_*` method appends the expansion terms to its `clauses`, and returns a weight for every clause.
    """

    searcher: Searcher
    cache: PostingsCache
    judged: JudgedDocs
    relevant_doc_weights: list[float]
    is_pseudo_feedback: bool
    """Whether the relevant documents are only top hits, which contain the query terms regardless of their quality."""
    max_terms: int
    feedback_weight: float
    """The weight of the feedback terms relative to the original query."""
    term_estimates: dict[Leaf, TermEstimate] = field(default_factory=dict)

    def reweight_clauses(self, clauses: list[WeightedClause]) -> list[tuple[float, Node]]:
        """Return the expanded query's weighted operands. A clause that is not a single leaf keeps its weight.

        Also sets `term_estimates` if the model uses relevance weights.
        """
        leaf_clauses = [clause for clause in clauses if clause.leaf is not None]
        is_language_model = self.cache.model.scale is Scale.LOG_BELIEF
        leaves = [clause.leaf for clause in clauses if clause.leaf is not None]
        sample = self._collect_sample(leaves, 1 if is_language_model else 0.5)
        if isinstance(self.cache.model, BIM):
            weights = self._apply_rsj(sample, leaf_clauses, bool(clauses))
        elif is_language_model:
            weights = self._apply_rm3(sample, leaf_clauses, sum(abs(clause.weight) for clause in clauses))
        else:
            weights = self._apply_rocchio(sample, leaf_clauses)
        return [(clause.weight, clause.node) for clause in clauses if clause.leaf is None] + [
            (float(f"{weight:.{_SIGNIFICANT_DIGITS}g}"), clause.node)
            for weight, clause in zip(weights.tolist(), leaf_clauses, strict=True)
        ]

    def _apply_rsj(self, sample: FeedbackSample, clauses: list[WeightedClause], has_query: bool) -> Float64Array:
        """Weight terms by their log odds ratios, and select new terms by the offer weight (Robertson, 1990).

        Weights are relative to BIM's unjudged weight. New terms are scaled by `feedback_weight` only if `has_query`.
        """
        doc_count, doc_freqs = self.searcher.snapshot.live_doc_count, sample.doc_freqs
        p, u = estimate_term_probabilities(sample.doc_counts, doc_freqs, self.judged, doc_count)
        offer_weights = sample.doc_counts[RELEVANT] * probability.term_weight(p, u)
        indices = self._add_new_terms(sample, offer_weights, clauses, self.feedback_weight if has_query else 1)
        unjudged_weights = bim.compute_unjudged_weight(doc_count, doc_freqs[indices])
        return np.asarray(self._compute_relevance_weights(sample, clauses, indices) / unjudged_weights)

    def _apply_rm3(self, sample: FeedbackSample, clauses: list[WeightedClause], query_weight: float) -> Float64Array:
        """Interpolate the query with the most probable terms of the relevance model (Lavrenko and Croft, 2001).

        `query_weight` is the sum of the absolute weights of all the original clauses.
        """
        likelihoods = _compute_net_freqs(sample)
        feedback_vector = likelihoods[self._add_new_terms(sample, likelihoods, clauses, 0, exclusive_last=False)]
        feedback_vector *= self.feedback_weight * (query_weight or 1) / (feedback_vector.sum() or 1)
        return np.asarray(np.array([clause.weight for clause in clauses]) + feedback_vector)

    def _apply_rocchio(self, sample: FeedbackSample, clauses: list[WeightedClause]) -> Float64Array:
        """Add the relevant documents' centroid to the query vector, in which relevance weights replace BM25's idf."""
        idfs = bm25.compute_idf(self.searcher.snapshot.live_doc_count, sample.doc_freqs)
        term_scores = _compute_net_freqs(sample) * idfs**_IDF_EXPONENT
        indices = self._add_new_terms(sample, term_scores, clauses, 0)
        idfs, centroid = idfs[indices], term_scores[indices]
        if isinstance(self.cache.model, BM25 | BM25F) and not self.is_pseudo_feedback:
            query_vector = self._compute_relevance_weights(sample, clauses, indices)
        else:
            query_vector = np.array([clause.weight for clause in clauses]) * idfs
        # Normalize by the terms that occur outside the relevant documents, because only they retrieve new documents.
        nonexclusive = centroid[(sample.doc_freqs > sample.doc_counts[RELEVANT])[indices]]
        centroid_norm = np.sqrt(nonexclusive @ nonexclusive or centroid @ centroid or 1)
        centroid *= self.feedback_weight * (np.sqrt(query_vector @ query_vector) or 1) / centroid_norm
        return np.asarray((query_vector + centroid) / idfs)  # The model multiplies each weight by its own idf.

    def _compute_relevance_weights(
        self, sample: FeedbackSample, clauses: list[WeightedClause], indices: Int64Array
    ) -> Float64Array:
        """Return each clause's weight times its log odds ratio, and record the estimates in `term_estimates`."""
        doc_counts, query_weights = sample.doc_counts[:, indices], [clause.weight for clause in clauses]
        doc_count = self.searcher.snapshot.live_doc_count
        p, u = estimate_term_probabilities(doc_counts, sample.doc_freqs[indices], self.judged, doc_count)
        rows = zip(clauses, *doc_counts.tolist(), p.tolist(), u.tolist(), query_weights, strict=True)
        self.term_estimates = {row[0].leaf: TermEstimate(*row[1:]) for row in rows}
        return np.asarray(probability.term_weight(p, u) * np.array(query_weights))

    def _collect_sample(self, leaves: list[Leaf], length_exponent: float) -> FeedbackSample:
        """Collect term statistics, dividing each document's term frequencies by `length ** length_exponent`."""
        relevant, not_relevant = self.judged
        lengths = self.cache.norms.get_collection_statistics(None).lengths[relevant + not_relevant]
        total_weight = sum(self.relevant_doc_weights)
        weights = [weight / total_weight for weight in self.relevant_doc_weights]
        weights += [1 / len(not_relevant) for _ in not_relevant]
        doc_weights = weights / np.maximum(lengths, 1.0) ** length_exponent
        return FeedbackSample(self.searcher.forward_index, self.cache, leaves, self.judged, doc_weights)

    def _add_new_terms(
        self,
        sample: FeedbackSample,
        term_scores: Float64Array,
        clauses: list[WeightedClause],
        weight: float,
        *,
        exclusive_last: bool = True,
    ) -> Int64Array:
        """Append the best expansion terms to `clauses` with `weight`, and return every clause's index in `sample`."""
        indices, max_terms = list(range(len(clauses))), self.max_terms if self.feedback_weight else 0
        for index, term in sample.select_new_terms(term_scores, max_terms, exclusive_last).items():
            if term and (node := create_term_node(self.searcher, term)):
                clauses.append(WeightedClause(weight, node, term))
                indices.append(index)
        return np.array(indices, np.int64)


def _compute_net_freqs(sample: FeedbackSample) -> Float64Array:
    """Return each term's weighted frequency in the relevant documents, minus a fraction of that in the others."""
    freqs = sample.weighted_freqs
    return np.asarray(np.maximum(freqs[RELEVANT] - _NOT_RELEVANT_WEIGHT * freqs[NOT_RELEVANT], 0))
