"""BM25F (Robertson, Zaragoza and Taylor, 2004)."""

from collections.abc import Mapping

import numpy as np

from deciban.core.arrays import Float32Array
from deciban.core.errors import QueryError
from deciban.query.nodes import validate_real
from deciban.search.models.base import Model, Statistics
from deciban.search.models.bm25 import BM25, add_length_norm, compute_idf, saturate_term_freq
from deciban.storage.snapshot import Snapshot

_MIN_INSTANCE_WEIGHT = 1e-30
"""Prevents a positive weight from underflowing to 0 in float32, which would exclude its field from the search."""


class BM25F(Model):
    """BM25 over fields: term frequencies are weighted and length-normalized per field, summed, and saturated once.

    Args:
        weights: The weight of each field, from 0 to 10⁶. The default is 1. A field with weight 0 is not searched.
        k1: The term frequency saturation, from 0 to 10⁶.
        b: The strength of length normalization, from 0 to 1: one number, or a mapping from field names to numbers.

    Raises:
        QueryError: If a parameter is out of range. A search raises it if `weights` or `b` names an unindexed field.
    """

    name = "bm25f"

    weights: Mapping[str, float] | None = None
    k1: float = 1.2
    b: float | Mapping[str, float] = 0.75

    def __post_init__(self) -> None:
        self.validate_parameter("k1", 0, 1e6)
        if not isinstance(self.weights, Mapping | None):
            raise QueryError(f"BM25F's weights must map fields to numbers, not be {self.weights!r}")
        for field, weight in (self.weights or {}).items():
            validate_real(weight, f"the weight of {field}", 0, 1e6)
        for b in self.b.values() if isinstance(self.b, Mapping) else [self.b]:
            validate_real(b, "BM25F's b", 0, 1)
        # Copy the mappings, because a model must not change while its scored postings are cached.
        object.__setattr__(self, "weights", dict(self.weights or {}))
        object.__setattr__(self, "b", dict(self.b) if isinstance(self.b, Mapping) else self.b)

    def __hash__(self) -> int:
        return hash((frozenset(self.weights or ()), self.k1))

    @staticmethod
    def score(count: float, length: float, term: Statistics, k1: float) -> float:
        # `count` is already length-normalized per field, so b is 0.
        return float(compute_idf(term.documents, term.document_frequency)) * saturate_term_freq(
            count, 1.0, 1.0, k1, 0.0
        )

    def get_parameters(self) -> tuple[float, ...]:
        """Return only `k1`, since `compute_instance_weights` applies `weights` and `b`."""
        return (float(self.k1),)

    def compute_instance_weights(self, snapshot: Snapshot) -> Float32Array:
        """Return each field instance's weight divided by its field's length norm.

        Raises QueryError if `weights` or `b` names a field that is not indexed.
        """
        layout, weights = snapshot.field_layout, self.weights or {}
        named_fields = {*weights, *(self.b if isinstance(self.b, Mapping) else ())}
        unknown_fields = named_fields - {*layout.field_names, *(snapshot.settings.fields or ())}
        if snapshot.live_doc_count and unknown_fields:
            field_list = ", ".join(layout.field_names)
            raise QueryError(f"BM25F names the field {min(unknown_fields)!r}, but the indexed fields are {field_list}")
        b = np.array(
            [self.b.get(name, BM25.b) if isinstance(self.b, Mapping) else self.b for name in layout.field_names]
        )
        # The length of a multi-valued field is the sum of the lengths of its instances.
        _, doc_field_ids = np.unique(
            layout.doc_ids * len(layout.field_names) + layout.instance_field_ids, return_inverse=True
        )
        lengths = np.bincount(doc_field_ids, layout.lengths)[doc_field_ids]
        total_lengths = np.bincount(
            layout.instance_field_ids, layout.lengths * snapshot.live_docs[layout.doc_ids], len(layout.field_names)
        )
        mean_lengths = np.maximum(total_lengths, 1) / max(snapshot.live_doc_count, 1)
        norms = add_length_norm(0, lengths, mean_lengths[layout.instance_field_ids], 1, b[layout.instance_field_ids])
        field_weights = np.array([weights.get(name, 1) for name in layout.field_names], np.float64)
        normalized = field_weights[layout.instance_field_ids] / np.maximum(norms, 1e-3)
        return np.where(normalized > 0, np.maximum(normalized, _MIN_INSTANCE_WEIGHT), 0).astype(np.float32)
