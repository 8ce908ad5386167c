"""Evaluates filters on stored fields to document masks."""

import numpy as np

from deciban.core.arrays import BoolArray, IntArray
from deciban.core.deadline import check_deadline
from deciban.core.errors import QueryError
from deciban.query.filters import (
    Condition,
    Conjunction,
    Disjunction,
    Exists,
    Negation,
    get_filter_fields,
    iter_comparisons,
)
from deciban.search.field_validation import FieldValidator, has_field
from deciban.storage.snapshot import Snapshot


def evaluate_validated_filter(snapshot: Snapshot, condition: Condition) -> BoolArray:
    """Validate the filter's fields, then return `evaluate_filter(snapshot, condition)`."""
    FieldValidator(snapshot).validate_filter(condition)
    return evaluate_filter(snapshot, condition)


def select_for_deletion(snapshot: Snapshot, condition: Condition) -> IntArray:
    """Return the ids of the live documents that match `condition`, without deleting them.

    Raises QueryError if the filter names no field, or has matches and negates a field that no document has.
    """
    if not get_filter_fields(condition):
        raise QueryError("the filter names no field, so nothing was deleted")
    doc_ids = np.flatnonzero(evaluate_validated_filter(snapshot, condition))
    for comparison, is_negated in iter_comparisons(condition):
        if len(doc_ids) and is_negated and not has_field(snapshot, comparison.field):
            raise QueryError(f"no document has the negated field {comparison.field!r}, so nothing was deleted")
    return doc_ids


def evaluate_filter(snapshot: Snapshot, condition: Condition) -> BoolArray:
    """Return a boolean mask over document ids, which is false for deleted documents."""
    fields = get_filter_fields(condition)
    for reader in snapshot.readers:
        reader.segment.load_columns(fields)
    mask = _evaluate_condition(snapshot, condition)
    if snapshot.live_doc_count < snapshot.max_doc:
        mask &= snapshot.live_docs
    return mask


def _evaluate_condition(snapshot: Snapshot, condition: Condition) -> BoolArray:
    """Return the mask of `condition`, including deleted documents."""
    if isinstance(condition, Negation):
        return ~_evaluate_condition(snapshot, condition.condition)
    if isinstance(condition, Conjunction | Disjunction):
        combine = np.logical_and if isinstance(condition, Conjunction) else np.logical_or
        mask = np.full(snapshot.max_doc, isinstance(condition, Conjunction))
        for child in condition.conditions:
            combine(mask, _evaluate_condition(snapshot, child), out=mask)
        return mask
    mask = np.zeros(snapshot.max_doc, np.bool_)
    for reader, span in snapshot.iter_reader_ranges():
        check_deadline()
        column = reader.segment.get_column(condition.field)
        doc_id_arrays = (
            [column.doc_ids]
            if isinstance(condition, Exists)
            else map(column.find_docs_in_interval, condition.intervals)
        )
        for doc_ids in doc_id_arrays:
            mask[span][doc_ids] = True
    return mask
