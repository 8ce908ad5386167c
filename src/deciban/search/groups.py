"""Groups documents by a field's values, for facets and collapsing. Values that a filter equates form one group."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from datetime import date, datetime
from itertools import chain
from typing import Any

import numpy as np

from deciban.core.arrays import BoolArray, IntArray
from deciban.core.deadline import check_deadline
from deciban.query.values import to_bool, to_datetime, to_number, to_text
from deciban.storage.snapshot import Snapshot

TaggedValue = tuple[bool, Any]
"""`(is_bool, value)`, which keeps True and 1 distinct although they are equal and have the same hash."""


def count_values(snapshot: Snapshot, field: str, doc_mask: BoolArray) -> list[tuple[Any, int]]:
    """Return each value of `field` with the number of documents in `doc_mask` that have it, most frequent first.

    Equivalent values, such as 1962 and "1962", are counted as one. If a bool and an equal number both occur, the bool
    is returned as "true" or "false".
    """
    segments = []
    for reader, span in snapshot.iter_reader_ranges():
        check_deadline()
        column = reader.segment.get_column(field)
        doc_counts = column.count_documents(doc_mask[span])
        ordinals = np.flatnonzero(doc_counts).tolist()
        segments.append(
            (column, span, doc_counts, {ordinal: _tag_value(column.distinct_values[ordinal]) for ordinal in ordinals})
        )
    representatives = _choose_representatives(chain.from_iterable(values.values() for *_, values in segments))
    totals: Counter[TaggedValue] = Counter()
    for column, span, doc_counts, values in segments:
        check_deadline()
        group_ordinals = {representatives[value]: ordinal for ordinal, value in values.items()}
        group_counts = doc_counts
        if len(group_ordinals) < len(values):  # A document may have two forms of one value, and must count once.
            ordinal_map = np.zeros(len(column.distinct_values), np.uint32)
            ordinal_map[list(values)] = [group_ordinals[representatives[value]] for value in values.values()]
            group_counts = column.count_documents(doc_mask[span], ordinal_map)
        totals.update(dict(zip(group_ordinals, group_counts[list(group_ordinals.values())].tolist(), strict=True)))
    # A dict cannot have both True and 1 as keys, so the bool then becomes its text, which a filter also matches.
    counts = [
        (str(value).lower() if is_bool and (False, value) in totals else value, count)
        for (is_bool, value), count in totals.items()
    ]
    return sorted(counts, key=lambda pair: (-pair[1], str(pair[0])))


def find_group_leaders(snapshot: Snapshot, doc_ids: IntArray, field: str, *, is_exact: bool) -> list[int]:
    """Return the index in `doc_ids` of the first document of each group: the documents with equal `field` values.

    A document with no value is its own group. Equivalent values, such as 1962 and "1962", are equal unless `is_exact`.
    """
    groups = []
    for segment, doc_id in map(snapshot.locate_doc, doc_ids.tolist()):
        check_deadline()
        groups.append(tuple(map(_tag_value, segment.get_column(field).get_values(doc_id))))
    if not is_exact:
        representatives = _choose_representatives(chain.from_iterable(groups))
        groups = [tuple(map(representatives.__getitem__, group)) for group in groups]
    leaders: dict[Hashable, int] = {}
    for index, group in enumerate(groups):
        leaders.setdefault(group or index, index)
    return list(leaders.values())


def _choose_representatives(tagged_values: Iterable[TaggedValue]) -> dict[TaggedValue, TaggedValue]:
    """Map each value to one member of its group.

    Text joins the number, date or bool that it parses as only if that is among the values. So "1962" joins 1962, but
    the versions "1.1" and "1.10" stay apart.
    """
    values = set(tagged_values)
    types = {type(value) for _, value in values}
    if types == {int} or (types == {str} and all(value.isascii() for _, value in values)):
        return dict(zip(values, values, strict=True))  # No two can be forms of one value.
    keys = {tagged: _get_typed_key(tagged[1]) for tagged in values if to_text(tagged[1]) is None}
    typed_keys = set(keys.values())
    for tagged in values.difference(keys):
        key = _get_typed_key(tagged[1]) if typed_keys else None
        keys[tagged] = key if key in typed_keys else to_text(tagged[1])
    members: dict[Hashable, TaggedValue] = {}
    for tagged, key in keys.items():
        if members.setdefault(key, tagged) is not tagged:
            members[key] = min(members[key], tagged, key=_get_representative_sort_key)
    return {tagged: members[key] for tagged, key in keys.items()}


def _get_typed_key(value: Any) -> Hashable:
    """Return a key that is equal for all forms of one bool, number, date or datetime."""
    if (boolean := to_bool(value)) is not None:
        return bool, boolean
    if (number := to_number(value)) is not None:
        return float, number
    if (timestamp := to_datetime(value)) is not None:
        # A day and its midnight are different values. Text that names a month is neither.
        if isinstance(value, str):
            return len(value) == len("2000-01-01"), timestamp if len(value) >= len("2000-01-01") else value
        return isinstance(value, date) and not isinstance(value, datetime), timestamp
    return object, value


def _get_representative_sort_key(tagged: TaggedValue) -> tuple[bool, bool, str]:
    """Order typed values first and then NFC text, independently of the order of segments."""
    value = tagged[1]
    is_text = isinstance(value, str)
    return is_text, is_text and not unicodedata.is_normalized("NFC", value), repr(value)


def _tag_value(value: Any) -> TaggedValue:
    return type(value) is bool, value
