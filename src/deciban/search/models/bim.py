"""The Binary Independence Model (Robertson and Spärck Jones, 1976)."""

from typing import Any

from deciban.core.jit import callable_from_kernels
from deciban.probability.weights import compute_rsj_weight
from deciban.search.models.base import Model, Statistics

_compute_rsj_weight = callable_from_kernels(compute_rsj_weight)
_EPSILON = 1e-6


@callable_from_kernels
def compute_unjudged_weight(doc_count: float, doc_freq: Any) -> Any:
    """Return the Robertson–Spärck Jones weight without judgments, for a scalar or an array `doc_freq`.

    A weight of 0 is replaced by `_EPSILON`, because feedback reweights a term by multiplying this weight.
    """
    return _compute_rsj_weight(0.0, 0.0, doc_freq, doc_count) + _EPSILON * (2 * doc_freq == doc_count)


class BIM(Model):
    """The Binary Independence Model: a document's score is the sum of the log odds ratios of its query terms.

    The evidence of a term's absence is the same for every document without the term, so it is omitted from the score
    and shown only by `explain`. A term in more than half of the documents has a negative weight, but still matches.
    """

    name = "bim"

    @staticmethod
    def score(count: float, length: float, term: Statistics) -> float:
        return float(compute_unjudged_weight(term.documents, term.document_frequency))
