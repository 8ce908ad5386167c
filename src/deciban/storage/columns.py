"""Dictionary-encoded values of one field in one segment, for filters and facets."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deciban.core.arrays import BoolArray, Int64Array, IntArray, UInt32Array
from deciban.query.values import Interval, ValueType


class _SortedValues(NamedTuple):
    """A column's values converted to one type, in ascending order."""

    keys: list[Any]
    offsets: Int64Array
    """The documents with `keys[i]` are `doc_ids[offsets[i]:offsets[i + 1]]`."""
    doc_ids: UInt32Array


class Column:
    """Parallel arrays of (doc id, value ordinal), with one entry per value of a multi-valued field."""

    def __init__(self, doc_ids: list[int], field_values: list[Any]) -> None:
        """`doc_ids` is ascending, and has the document of each of `field_values`."""
        # True == 1 and both have the same hash, but they are distinct values.
        values = [(type(value) is bool, value) for value in field_values]
        self._ordinals_by_value = {value: ordinal for ordinal, value in enumerate(dict.fromkeys(values))}
        self.distinct_values = [value for _, value in self._ordinals_by_value]
        self.ordinals = np.fromiter(map(self._ordinals_by_value.__getitem__, values), np.uint32, len(values))
        """The index of each value in `distinct_values`."""
        self.doc_ids = np.array(doc_ids, np.uint32)
        """The doc id of each value, ascending."""
        self._sorted_values: dict[ValueType, _SortedValues] = {}
        self._unparsable_indices: dict[frozenset[ValueType], Int64Array] = {}

    def find_docs_in_interval(self, interval: Interval) -> UInt32Array:
        """Return the doc ids with a value in `interval`, unordered and possibly repeated."""
        keys, offsets, doc_ids = self._get_sorted_values(interval.value_type)
        start, end = 0, len(keys)
        if interval.low is not None:
            start = (bisect_left if interval.includes_low else bisect_right)(keys, interval.low)
        if interval.high is not None:
            end = (bisect_right if interval.includes_high else bisect_left)(keys, interval.high)
        return doc_ids[offsets[start] : offsets[end]]

    def find_unparsable_values(self, domains: frozenset[ValueType]) -> IntArray:
        """Return the indices of the values that contain a digit but that none of `domains` can convert."""
        if any(len(self._get_sorted_values(domain).keys) == len(self.distinct_values) for domain in domains):
            return self.ordinals[:0]
        if domains not in self._unparsable_indices:
            is_unparsable = [
                all(domain(value) is None for domain in domains) and any(map(str.isdigit, str(value)))
                for value in self.distinct_values
            ]
            self._unparsable_indices[domains] = np.flatnonzero(np.array(is_unparsable, np.bool_)[self.ordinals])
        return self._unparsable_indices[domains]

    def find_docs_with_strings(self, texts: Iterable[str]) -> UInt32Array:
        """Return the doc ids with a value equal to one of `texts`."""
        ordinals = [self._ordinals_by_value[key] for text in texts if (key := (False, text)) in self._ordinals_by_value]
        return self.doc_ids[np.isin(self.ordinals, ordinals)] if ordinals else self.doc_ids[:0]

    def get_values(self, doc: int) -> tuple[Any, ...]:
        start, end = self.doc_ids.searchsorted(np.array([doc, doc + 1], np.uint32))
        return tuple(self.distinct_values[ordinal] for ordinal in self.ordinals[start:end].tolist())

    def count_documents(self, doc_mask: BoolArray, ordinal_map: NDArray[Any] | None = None) -> IntArray:
        """Return the number of documents in `doc_mask` per ordinal, after mapping ordinals through `ordinal_map`.

        `ordinal_map` merges values: a document counts once for each distinct mapped ordinal.
        """
        value_mask = doc_mask[self.doc_ids]
        doc_ids, ordinals = self.doc_ids[value_mask], self.ordinals[value_mask]
        if ordinal_map is not None:
            ordinals = ordinal_map[ordinals]
        if np.any(doc_ids[1:] == doc_ids[:-1]):  # A list may hold a value twice.
            ordinals = np.unique(doc_ids.astype(np.int64) << 32 | ordinals).astype(np.uint32)
        return np.bincount(ordinals, minlength=len(self.distinct_values))

    def _get_sorted_values(self, domain: ValueType) -> _SortedValues:
        """Return the values converted by `domain` and sorted, omitting those it can't convert. The result is cached."""
        if domain not in self._sorted_values:
            keys = list(map(domain, self.distinct_values))
            order = sorted((ordinal for ordinal, key in enumerate(keys) if key is not None), key=keys.__getitem__)
            ranks = np.full(len(keys), len(order), np.uint32)
            ranks[order] = np.arange(len(order))
            value_ranks = ranks[self.ordinals]
            by_rank = np.argsort(value_ranks, kind="stable")
            offsets = np.searchsorted(value_ranks[by_rank], np.arange(len(order) + 1))
            self._sorted_values[domain] = _SortedValues(
                [keys[ordinal] for ordinal in order], offsets, self.doc_ids[by_rank]
            )
        return self._sorted_values[domain]
