"""Converts chunks to batches: validates each record, determines its id, and reports the location of invalid ones."""

import reprlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

from deciban.core import limits
from deciban.core.errors import InputError
from deciban.formats.batches import Batch, ReadOptions, ReadReport, SkippedInput
from deciban.formats.chunks import Chunk, UnreadableRecord
from deciban.formats.ids import choose_id_field, find_id_field, to_ids
from deciban.formats.streams import format_size_error

NESTING_ERROR_MESSAGE = f"the record is nested more than {limits.MAX_NESTING} levels deep"
_CONTAINER_TYPES = (dict, list, tuple)


class BadRecordError(InputError):
    """One record is invalid. The rest of its source may be valid."""


class RecordValidator:
    """Validates the records of one source. `name` is the file name, or None for records passed from Python."""

    def __init__(self, name: str | None, options: ReadOptions, report: ReadReport) -> None:
        self._name = name
        self._skip_bad = options.skip_bad
        self._report = report
        self._id_field = options.id_field
        self._preferred_id_fields = options.preferred_id_fields
        self._record_count = 0
        self._has_valid_record = False

    def restore_state(self, records_before: int, id_field: str | None) -> None:
        """Continue from the state after `records_before` records, for reading a slice of a file."""
        self._record_count, self._id_field, self._has_valid_record = records_before, id_field, True

    def validate_chunks(self, chunks: Iterable[Chunk]) -> Iterator[Batch]:
        """Yield a batch of the valid records of each chunk that has any.

        An invalid record raises `BadRecordError`, or is added to the report if `options.skip_bad` is set.
        """
        for chunk in chunks:
            self._id_field = self._id_field or choose_id_field(chunk.columns, self._preferred_id_fields)
            batch = None
            with suppress(InputError):
                batch = self._validate_records(chunk.records, chunk.packed, self._record_count)
            batch = batch or self._validate_individually(chunk)
            self._record_count += len(chunk.records)
            if batch.documents:
                yield batch

    def _validate_individually(self, chunk: Chunk) -> Batch:
        """Validate one record at a time. An invalid one raises `BadRecordError`, or with `skip_bad` is reported."""
        valid_batches = []
        for records_before, (number, record, data) in enumerate(zip(*chunk[:3], strict=True), self._record_count):
            try:
                valid_batches.append(self._validate_records([record], [data], records_before))
            except InputError as error:
                location = f"{self._name}, {chunk.unit} {number}" if self._name else f"{chunk.unit} {number}"
                if not self._skip_bad:
                    raise BadRecordError(f"{location}: {error}") from None
                self._report.skipped.append(SkippedInput(location, str(error)))
                if self._name:
                    self._report.incomplete_files.add(self._name)
        ids = [batch.ids[0] for batch in valid_batches if batch.ids]
        return Batch(
            ids or None,
            [batch.documents[0] for batch in valid_batches],
            [batch.packed[0] for batch in valid_batches],
            self._id_field,
        )

    def _validate_records(self, records: list[Any], packed: list[bytes], records_before: int) -> Batch:
        """Validate `records` together. The message of the `InputError` is accurate only if there is a single record.

        The first successful call sets the source's id field. `records_before` is the offset for positional ids.
        """
        if set(map(type, records)) != {dict}:
            raise InputError(_describe_non_document(records[0]))
        fields = set().union(*records)
        for field in fields:
            if not isinstance(field, str):
                raise InputError(f"a field's name must be a string, not {reprlib.repr(field)}")
        if max(map(len, packed)) > limits.MAX_DOCUMENT_BYTES:
            raise InputError(format_size_error("the record"))
        if _exceeds_max_nesting(records):
            raise InputError(NESTING_ERROR_MESSAGE)
        id_field = self._id_field
        if not self._has_valid_record:
            id_field = id_field or choose_id_field(records[0], self._preferred_id_fields)
        ids = (
            _extract_ids(records, id_field)
            if id_field
            else self._create_positional_ids(fields, records_before, len(records))
        )
        self._id_field, self._has_valid_record = id_field, True
        return Batch(ids, records, packed, id_field)

    def _create_positional_ids(
        self, fields: Collection[str], records_before: int, record_count: int
    ) -> list[str] | None:
        """Return ids of the form `name:number` for records without an id field, or None if the source has no name."""
        if field := find_id_field(fields):
            raise InputError(
                f"the record has the id field {field!r}, but the first had none; all records or none must have an id"
            )
        if self._name is None:
            return None
        return to_ids(
            [f"{self._name}:{number}" for number in range(records_before + 1, records_before + record_count + 1)]
        )


def _extract_ids(records: list[dict[str, Any]], field: str) -> list[str]:
    try:
        return to_ids(list(map(itemgetter(field), records)))
    except KeyError:
        raise InputError(
            f"the record has no id in {field!r}; its fields are {reprlib.repr(list(records[0]))}"
        ) from None


def _describe_non_document(record: object) -> str:
    if isinstance(record, UnreadableRecord):
        return record.reason
    return f"a record must have named fields, but this is {reprlib.repr(record)}"


def _exceeds_max_nesting(records: list[dict[str, Any]]) -> bool:
    values = list(chain.from_iterable(map(dict.values, records)))
    for _ in range(limits.MAX_NESTING):
        if not any(issubclass(value_type, _CONTAINER_TYPES) for value_type in set(map(type, values))):
            return False
        nested = (value for value in values if isinstance(value, _CONTAINER_TYPES))
        values = list(chain.from_iterable(value.values() if isinstance(value, dict) else value for value in nested))
    return True
