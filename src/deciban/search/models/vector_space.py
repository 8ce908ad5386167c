"""The vector space model, with the tf-idf weighting of scikit-learn's `TfidfVectorizer`."""

from collections.abc import Sequence

from deciban.core.arrays import Float32Array
from deciban.search.models.base import Model, Scale, Statistics
from deciban.storage.snapshot import Snapshot
from deciban.storage.vector_norms import compute_smoothed_idf, compute_tf_idf_norms


class Vector(Model):
    """The vector space model: a term's belief is its component in the document's L2-normalized tf-idf vector.

    The first search after each commit reads all postings to compute the norms.
    """

    name = "vector"
    scale = Scale.BELIEF

    @staticmethod
    def score(count: float, norm: float, term: Statistics) -> float:
        # A phrase or a stop word is not a component of the vector, so its weight can exceed the norm.
        weight = count * compute_smoothed_idf(term.documents, term.document_frequency)
        return weight / max(norm, weight)

    @staticmethod
    def query_weight(term: Statistics) -> float:
        return compute_smoothed_idf(term.documents, term.document_frequency) if term.document_frequency else 0.0

    def compute_doc_lengths(self, snapshot: Snapshot, fields: Sequence[str] | None) -> Float32Array:
        """Return the norm of each whole document, regardless of `fields`."""
        return compute_tf_idf_norms(snapshot)
