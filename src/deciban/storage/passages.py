"""Finds passages by their parent: the record or file that they were split from."""

from collections.abc import Iterator, Sequence

import numpy as np

from deciban.core.arrays import BoolArray, Int64Array, IntArray
from deciban.formats.batches import LOCATION_FIELD
from deciban.storage.columns import Column
from deciban.storage.snapshot import Snapshot

_PARENT_PATH = f"{LOCATION_FIELD}.parent"


def get_parent_ids(passage_ids: Sequence[str]) -> list[str]:
    """Return the distinct parent ids of `passage_ids`, which have the form `parent#n`."""
    return list(dict.fromkeys(passage_id.rpartition("#")[0] for passage_id in passage_ids))


def find_passages(snapshot: Snapshot, parent_ids: Sequence[str]) -> Int64Array:
    """Return the doc ids of the live passages of `parent_ids`."""
    segment_docs = [
        column.find_docs_with_strings(parent_ids).astype(np.int64) + doc_base
        for column, doc_base in _iter_parent_columns(snapshot)
    ]
    docs = snapshot.concatenate(segment_docs, np.int64)
    return docs[snapshot.live_docs[docs]] if len(docs) else docs


def find_stale_passages(snapshot: Snapshot, first_sequence_number: int) -> Int64Array:
    """Return the passages added since `first_sequence_number` that precede their parent's passage #1.

    They are the tail of an earlier, longer version of the parent.
    """
    segment_docs = []
    for column, doc_base in _iter_parent_columns(snapshot, first_sequence_number):
        docs = column.doc_ids.astype(np.int64) + doc_base
        first_passages = snapshot.find_doc_ids([f"{parent}#1" for parent in column.distinct_values])
        segment_docs.append(docs[docs < first_passages[column.ordinals]])
    docs = snapshot.concatenate(segment_docs, np.int64)
    return docs[snapshot.sequence_numbers[docs] >= first_sequence_number]


def get_parent_mask(snapshot: Snapshot, docs: IntArray) -> BoolArray:
    """Return a mask of the `docs` whose location names a parent. `docs` must be non-empty and in one segment."""
    segment, first_doc = snapshot.locate_doc(int(docs[0]))
    if LOCATION_FIELD not in segment.keys:
        return np.zeros(len(docs), np.bool_)
    column_docs = segment.get_column(_PARENT_PATH).doc_ids
    local_docs = (docs - docs[0] + first_doc).astype(column_docs.dtype)
    return np.asarray(column_docs.searchsorted(local_docs, "right") > column_docs.searchsorted(local_docs))


def _iter_parent_columns(snapshot: Snapshot, first_sequence_number: int = 0) -> Iterator[tuple[Column, int]]:
    """Yield the parent column and doc base of each segment with documents from `first_sequence_number` onwards."""
    for reader, doc_base in zip(snapshot.readers, snapshot.doc_bases, strict=False):
        segment = reader.segment
        if LOCATION_FIELD in segment.keys and (
            not first_sequence_number or segment.sequence_numbers.max() >= first_sequence_number
        ):
            yield segment.get_column(_PARENT_PATH), doc_base
