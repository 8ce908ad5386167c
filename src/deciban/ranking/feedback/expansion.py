"""The entry point of relevance feedback, which rewrites a query and its judgments as an ordinary weighted query."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deciban.core.arrays import FloatArray
from deciban.core.errors import QueryError
from deciban.query.filters import Condition
from deciban.query.nodes import Query, to_node, validate_real
from deciban.ranking.feedback.query_rewriter import reweight_query
from deciban.ranking.feedback.sample import JudgedDocs
from deciban.ranking.feedback.term_weights import FeedbackWeighter, TermEstimate
from deciban.search.models import BIM, Model, Scale
from deciban.search.plan import Leaf
from deciban.search.postings_cache import PostingsCache
from deciban.search.searcher import Searcher

_DOC_WEIGHT_DECAY = 5
"""The rate at which a top hit's weight decays exponentially with its relative score difference from the first hit."""


@dataclass(frozen=True)
class Feedback:
    """The options of relevance feedback.

    Args:
        terms: The maximum number of expansion terms, from 0 to 10,000.
        top: The number of top hits to treat as relevant unless they are judged not relevant (pseudo-relevance
            feedback), from 0 to 10,000.
        weight: The weight of the feedback terms relative to the original query, from 0 to 100. At 0, the query's terms
            are reweighted and none is added. The default is 0.25 under BIM. Under other models it is 2 if a document
            is judged relevant, and 1 otherwise.

    Raises:
        QueryError: If an argument is out of range.
    """

    terms: int = 50
    top: int = 0
    weight: float | None = None

    def __post_init__(self) -> None:
        for name in ("terms", "top"):
            if type(value := getattr(self, name)) is not int or not 0 <= value <= 10_000:
                raise QueryError(f"Feedback's {name} must be an integer from 0 to 10,000, not {value!r}")
        if self.weight is not None:
            validate_real(self.weight, "Feedback's weight", 0, 100)


class ExpandedQuery(NamedTuple):
    """A query after feedback, with the feedback documents and the probability estimates that `explain` shows."""

    query: Query
    judged: JudgedDocs
    term_estimates: Mapping[Leaf, TermEstimate] = {}


def expand_query(
    searcher: Searcher, query: Query, judged: JudgedDocs, feedback: Feedback, model: Model, where: Condition | None
) -> ExpandedQuery:
    """Reweight and expand `query` from the `judged` documents and from its top `feedback.top` hits under `where`.

    The result's `judged.relevant` includes those hits. Without feedback documents, `query` is unchanged.
    """
    weight = _get_default_weight(model, judged) if feedback.weight is None else feedback.weight
    doc_weights = dict.fromkeys(judged.relevant, 1.0)
    if feedback.top:
        doc_ids, scores = searcher.search_query(query, feedback.top, model, where)
        top_hits = zip(doc_ids.tolist(), _compute_hit_weights(scores, model).tolist(), strict=True)
        hit_weights = {doc_id: hit_weight for doc_id, hit_weight in top_hits if doc_id not in judged.not_relevant}
        doc_weights = hit_weights | doc_weights
        doc_weights = {doc_id: doc_weights[doc_id] for doc_id in searcher.snapshot.sort_by_insertion(doc_weights)}
    is_pseudo_feedback = bool(doc_weights) and not judged.relevant
    judged = JudgedDocs(list(doc_weights), judged.not_relevant)
    if not any(judged):
        return ExpandedQuery(query, judged)

    def rewrite_query(cache: PostingsCache) -> ExpandedQuery:
        weighter = FeedbackWeighter(
            searcher, cache, judged, list(doc_weights.values()), is_pseudo_feedback, feedback.terms, weight
        )
        expanded_query = reweight_query(searcher, cache, to_node(query), weighter.reweight_clauses)
        return ExpandedQuery(expanded_query, judged, weighter.term_estimates)

    return searcher.run_with_cache(model, rewrite_query)


def _compute_hit_weights(scores: FloatArray, model: Model) -> FloatArray:
    """Return the weight of each top hit, relative to 1 for the first. A language model's score is a log likelihood."""
    with np.errstate(all="ignore"):
        log_weights = scores - scores[:1]
        if model.scale is not Scale.LOG_BELIEF:
            log_weights = _DOC_WEIGHT_DECAY * log_weights / np.abs(scores[:1])
    return np.asarray(np.exp(np.nan_to_num(log_weights)))


def _get_default_weight(model: Model, judged: JudgedDocs) -> float:
    if isinstance(model, BIM):
        return 0.25
    return 2 if judged.relevant else 1
