"""Query-independent values of each document under a model: lengths, field weights, priors and static scores."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deciban.core.arrays import Float32Array, Float64Array
from deciban.core.deadline import check_deadline
from deciban.core.errors import QueryError
from deciban.core.memoization import cached_method
from deciban.query.priors import DocumentPrior, Popularity, Prior, Recency
from deciban.query.values import to_datetime, to_number
from deciban.search.models.base import Model
from deciban.search.numeric_ranges import check_model_output
from deciban.search.top_k.scored_postings import CollectionStatistics
from deciban.storage.snapshot import Snapshot

_SECONDS_PER_DAY = 86_400


def _compute_log_priors(snapshot: Snapshot, prior: DocumentPrior) -> Float64Array:
    """Return each document's log prior: as stored for `Prior`, and otherwise relative to the uniform prior."""
    field = prior.field
    if isinstance(prior, Prior):
        values = _read_max_values(snapshot, field, to_number, "a number")
        return _fill_missing_values(values, snapshot)
    if isinstance(prior, Popularity):
        counts = _read_max_values(snapshot, field, to_number, "a number")
        log_values = prior.strength * np.log1p(np.fmax(counts, 0))
    else:
        assert isinstance(prior, Recency)
        log_values = _fill_missing_values(_read_max_values(snapshot, field, _to_epoch_days, "a date"), snapshot) * (
            math.log(2) / prior.half_life
        )
    # Sorted, so that rounding does not depend on the order of documents.
    live_logs = np.sort(log_values[snapshot.live_docs])
    max_log = live_logs.max(initial=-np.inf)
    return (
        np.asarray(log_values - max_log - np.log(np.mean(np.exp(live_logs - max_log))))
        if len(live_logs)
        else log_values
    )


def _read_max_values(
    snapshot: Snapshot, field: str, convert: Callable[[Any], float | None], type_description: str
) -> Float64Array:
    """Return the maximum of each document's converted values of `field`, or NaN if it has none.

    Raises QueryError, naming `type_description`, if there are live documents and none has such a value.
    """
    values = np.full(snapshot.max_doc, np.nan)
    for reader, span in snapshot.iter_reader_ranges():
        column = reader.segment.get_column(field)
        distinct = np.array([_to_finite_or_nan(convert(value)) for value in column.distinct_values], np.float64)
        np.fmax.at(values[span], column.doc_ids, distinct[column.ordinals])
    if snapshot.live_doc_count and np.isnan(values[snapshot.live_docs]).all():
        raise QueryError(f"no document has {type_description} in the field {field!r}, so it can't be a prior")
    return values


def _fill_missing_values(values: Float64Array, snapshot: Snapshot) -> Float64Array:
    """Give deleted documents, and those with NaN, the minimum value of the live documents."""
    minimum = np.fmin.reduce(values[snapshot.live_docs]) if snapshot.live_doc_count else 0
    return np.where(np.isnan(values) | ~snapshot.live_docs, minimum, values)


def _to_finite_or_nan(number: float | None) -> float:
    """Return `number`, or NaN if it is None or its magnitude is not below 1e30."""
    return number if number is not None and abs(number) < 1e30 else math.nan


def _to_epoch_days(value: Any) -> float | None:
    """Return a date or a year as days since the Unix epoch, or None if `value` is neither."""
    year = to_number(value)
    if year is not None and not 0 < year < 10_000:
        return None
    timestamp = to_datetime(value if year is None else f"{year:04.0f}-07")  # A bare year is treated as 1 July.
    return timestamp.timestamp() / _SECONDS_PER_DAY if timestamp else None


Fields = tuple[str, ...] | None
"""A leaf's context: field names, or None for the whole document."""
StaticScores = tuple[Float32Array, float, float]
"""Each document's query-independent score, with the minimum and maximum. The array is empty if all are 0."""

UNIFORM_WEIGHTS = np.zeros(0, np.float32)


class DocumentNorms:
    """Values for the documents in `span`, by default all. Means and normalization always use the whole snapshot."""

    def __init__(self, snapshot: Snapshot, model: Model, span: slice | None = None) -> None:
        self._snapshot, self._span, self.model = snapshot, span or slice(0, snapshot.max_doc), model
        self._value_weights = model.compute_instance_weights(snapshot)
        self.has_field_weights = self._value_weights is not None
        self.has_length_scores = model.length_scores(UNIFORM_WEIGHTS) is not None
        self.plain_static_scores = self.get_static_scores(((None, 1.0),) if self.has_length_scores else (), ())

    @cached_method
    def get_collection_statistics(self, context: Fields) -> CollectionStatistics:
        """Return the document lengths, live document count and mean length in `context`. A mean of 0 becomes 1."""
        snapshot = self._snapshot
        lengths = np.require(self.model.compute_doc_lengths(snapshot, context), np.float32, ["C", "W"])
        total = float(
            lengths.sum(dtype=np.float64, where=snapshot.live_doc_count == snapshot.max_doc or snapshot.live_docs)
        )
        return CollectionStatistics(
            lengths[self._span], float(snapshot.live_doc_count), total / snapshot.live_doc_count if total else 1.0
        )

    @cached_method
    def get_instance_weights(self, context: Fields) -> Float32Array:
        """Return the weight of an occurrence in each field instance, or an empty array if all are 1.

        Instances outside `context` have weight 0.
        """
        weights = self._value_weights
        if context is not None:
            weights = self._snapshot.field_layout.get_field_mask(context) * (1 if weights is None else weights)
        if weights is None:
            return UNIFORM_WEIGHTS
        instance_offsets = self._snapshot.field_layout.extents.doc_offsets
        return np.require(
            weights[instance_offsets[self._span.start] : instance_offsets[self._span.stop]], np.float32, ["C", "W"]
        )

    def score_lengths(self, lengths: NDArray[Any]) -> Float64Array:
        """Return the model's validated `length_scores`, or zeros if it has none."""
        if not self.has_length_scores:
            return np.zeros(len(lengths))
        scores = np.asarray(self.model.length_scores(lengths), np.float64)
        if scores.shape != lengths.shape:
            raise QueryError(f"length_scores of {self.model!r} must return shape {lengths.shape}, not {scores.shape}")
        check_model_output(self.model, "length_scores", scores)
        return scores

    @cached_method
    def get_log_priors(self, prior: DocumentPrior) -> Float64Array:
        """Return each document's log prior. Raises QueryError if no live document has a usable value in its field."""
        return _compute_log_priors(self._snapshot, prior)[self._span]

    @cached_method
    def get_static_scores(
        self, contexts: tuple[tuple[Fields, float], ...], priors: tuple[tuple[DocumentPrior, float], ...]
    ) -> StaticScores:
        """Return each document's weighted sum of length scores and log priors, and its range over live documents.

        `contexts` and `priors` pair each item with its weight. If both are empty, so is the returned array.
        """
        if not (priors or contexts) or not self._snapshot.live_doc_count:
            return UNIFORM_WEIGHTS, 0.0, 0.0
        total = np.zeros(self._span.stop - self._span.start)
        for prior, weight in priors:
            check_deadline()
            total += weight * self.get_log_priors(prior)
        for context, weight in contexts:
            check_deadline()
            total += weight * self.score_lengths(self.get_collection_statistics(context).lengths)
        total = total.astype(np.float32)
        live_scores = total[self._snapshot.live_docs[self._span]]
        return total, float(live_scores.min()), float(live_scores.max())
