"""The position ranges of the field instances in each document."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deciban.core.arrays import BoolArray, Float32Array, FloatArray, Int64Array, IntArray, UInt32Array
from deciban.core.memoization import cached_attribute
from deciban.storage.segment import Segment


class FieldExtents(NamedTuple):
    """The position range `begins[i]:ends[i]` of each field instance, with `field_gap` positions between instances."""

    doc_offsets: Int64Array
    """The instances of document `d` are `doc_offsets[d]:doc_offsets[d + 1]`."""
    begins: Int64Array
    ends: Int64Array


class FieldLayout:
    """Arrays with one entry per field instance, across all the segments of a snapshot."""

    def __init__(self, segments: Sequence[Segment], gap: int) -> None:
        self.field_names = list(dict.fromkeys(name for segment in segments for name in segment.fields))
        self.field_ids = {name: field_id for field_id, name in enumerate(self.field_names)}
        field_id_maps = (np.array([self.field_ids[name] for name in segment.fields], np.uint32) for segment in segments)
        self.instance_field_ids = _concatenate_arrays(
            [id_map[s.field_instances.field_ids] for id_map, s in zip(field_id_maps, segments, strict=True)]
        )
        """The index in `field_names` of each instance's field."""
        self.widths = _concatenate_arrays([segment.field_instances.widths for segment in segments])
        """The number of positions in each instance."""
        self.lengths = _concatenate_arrays([segment.field_instances.lengths for segment in segments])
        """The number of terms in each instance, excluding stop words."""
        counts = _concatenate_arrays([segment.field_instances.counts for segment in segments])
        self.doc_ids = np.repeat(np.arange(len(counts)), counts)
        doc_offsets = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        cumulative_positions = np.concatenate([[0], np.cumsum(self.widths.astype(np.int64) + gap)])
        begins = cumulative_positions[:-1] - cumulative_positions[doc_offsets[self.doc_ids]]
        self.extents = FieldExtents(doc_offsets, begins, begins + self.widths)
        self.gap = gap if counts.max(initial=0) > 1 else 0

    @cached_attribute
    def cumulative_widths(self) -> Int64Array:
        """The total width of all earlier instances, for each instance and for one past the last."""
        return np.concatenate([[0], np.cumsum(self.widths, dtype=np.int64)])

    def get_field_mask(self, fields: Sequence[str]) -> BoolArray:
        """Return a mask of the instances that belong to one of `fields`."""
        return np.isin(self.instance_field_ids, [self.field_ids[name] for name in fields if name in self.field_ids])

    def sum_by_document(self, instance_values: IntArray | FloatArray, fields: Sequence[str] | None) -> Float32Array:
        """Return the sum of `instance_values` per document, over `fields` or, if None, over all fields."""
        weights = instance_values if fields is None else instance_values * self.get_field_mask(fields)
        return np.bincount(self.doc_ids, weights, len(self.extents.doc_offsets) - 1).astype(np.float32)


def _concatenate_arrays(arrays: list[UInt32Array]) -> UInt32Array:
    return np.concatenate([np.zeros(0, np.uint32), *arrays])
