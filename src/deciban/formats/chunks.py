"""The output of a record reader: chunks of records that are serialized but not yet validated."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from deciban.formats.batches import BATCH_BYTES
from deciban.formats.serialization import PACKING_ERRORS, create_packer

# Limits the number of tiny records in a chunk, which take far more memory than their serialized size.
_RECORD_OVERHEAD_BYTES = 32

NumberedRecords = Iterator[tuple[int, Any]]
"""Pairs of a line or row number and a record."""


@dataclass(frozen=True)
class UnreadableRecord:
    """A placeholder for a record that could not be parsed, which lets reading continue after it."""

    reason: str


class Chunk(NamedTuple):
    """About `BATCH_BYTES` of records, with the line or row number and the serialized form of each."""

    numbers: Sequence[int]
    records: list[Any]
    packed: list[bytes]
    unit: str = "line"
    """What `numbers` count, for error messages."""
    columns: Sequence[str] = ()
    """The column names if the source is a table, whose records omit their empty cells."""


def create_chunks(
    numbered_records: Iterable[tuple[int, Any]], unit: str = "line", columns: Sequence[str] = ()
) -> Iterator[Chunk]:
    """Serialize records and group them into chunks. One that can't be serialized becomes an `UnreadableRecord`.

    `numbered_records` has pairs of a line or row number and a record. `unit` and `columns` are copied to each `Chunk`.
    """
    pack = create_packer()
    numbers: list[int] = []
    records: list[Any] = []
    packed: list[bytes] = []
    byte_count = 0
    for number, record in numbered_records:
        try:
            data = pack(record)
        except PACKING_ERRORS as error:
            data, record = b"", record if isinstance(record, UnreadableRecord) else UnreadableRecord(str(error))
        numbers.append(number)
        records.append(record)
        packed.append(data)
        byte_count += len(data) + _RECORD_OVERHEAD_BYTES
        if byte_count >= BATCH_BYTES:
            yield Chunk(numbers, records, packed, unit, columns)
            numbers, records, packed, byte_count = [], [], [], 0
    if records:
        yield Chunk(numbers, records, packed, unit, columns)
