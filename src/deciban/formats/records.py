"""Reads documents from Python objects: iterables of mappings or strings, and data frames."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from deciban.core.errors import InputError
from deciban.formats.batches import Batch, ReadOptions, ReadReport
from deciban.formats.chunks import create_chunks
from deciban.formats.passages import split_records
from deciban.formats.readers.frames import read_data_frame
from deciban.formats.serialization import PACKING_ERRORS, create_packer, unpack
from deciban.formats.validation import RecordValidator

_MUTABLE_TYPES = frozenset({dict, list, set, np.ndarray})


def read_records(records: Any, options: ReadOptions, report: ReadReport) -> Iterator[Batch]:
    """Yield validated batches of the documents in an iterable or data frame."""
    chunks = read_data_frame(records) or create_chunks(enumerate(_iterate_documents(records), 1), "record")
    batches = RecordValidator(None, options, report).validate_chunks(chunks)
    return split_records(batches, options.passage_words, None)


def _iterate_documents(records: object) -> Iterator[Any]:
    """Return an iterator of documents. Raises `InputError` if `records` is a single document or is not iterable."""
    if isinstance(records, str | bytes | Mapping) or not isinstance(records, Iterable):
        raise InputError(f"expected a list or other iterable of documents, not one {type(records).__name__}")
    if isinstance(records, list | tuple) and set(map(type, records)) == {dict}:
        return iter(records)
    return map(_copy_record, records)


def _copy_record(record: object) -> object:
    """Return `record` as a new dict, because a generator may mutate and yield the same object repeatedly.

    A string becomes `{"text": record}`. Any other non-mapping is returned unchanged, for the validator to reject.
    """
    if isinstance(record, str):
        return {"text": record}
    if type(record) is not dict and not isinstance(record, Mapping):
        return record
    document = dict(record)
    if not _MUTABLE_TYPES.isdisjoint(map(type, document.values())):
        # A serialization error is reported later, with the record's number.
        with suppress(*PACKING_ERRORS):
            return unpack(create_packer()(document))
    return document
