"""Reads the rows of a damaged store page by page, since SQLite stops at the first damaged header or interior page.

The layout is that of https://www.sqlite.org/fileformat2.html. `secure_delete` zeroes deleted rows, so none returns.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import xor
from sqlite3 import DatabaseError
from typing import Self

from deciban.storage.judgments.database import PAGE_BYTES
from deciban.storage.judgments.entries import Entry, StoreContents
from deciban.storage.judgments.replica import decode_row

_TABLE_LEAF_PAGE = 0x0D
_MAX_LOCAL_PAYLOAD = PAGE_BYTES - 35
_MIN_LOCAL_PAYLOAD = (PAGE_BYTES - 12) * 32 // 255 - 23
_INTEGER_WIDTHS = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0}


@dataclass(frozen=True)
class SalvageCounts:
    """The counts of what was written to the salvaged store."""

    judgments: int
    judged_queries: int
    saved_queries: int
    is_lossless: bool
    """Whether the recovered rows match the store's checksum of all rows."""

    @classmethod
    def from_contents(cls, contents: StoreContents, *, is_lossless: bool) -> Self:
        judgment_count = sum(len(entry.grades) for entry in contents.queries.values())
        return cls(judgment_count, len(contents.queries), len(contents.saved_entries), is_lossless)


def recover_rows(data: bytes) -> tuple[list[Entry], bool]:
    """Return the rows in the file contents `data` that pass their checksums, and whether they are all of its rows."""
    rows: dict[int, tuple[Entry, int]] = {}
    head_digests = set()
    for cell_offset in _find_cells(data):
        with contextlib.suppress(LookupError, DatabaseError):
            row_id, payload = _read_cell(data, cell_offset)
            header_size, body = payload[0], payload[payload[0] :]
            width = _INTEGER_WIDTHS[payload[1 if header_size == 2 else 2]]
            checksum = int.from_bytes(body[:width])
            if header_size == 2:  # The one column of the table `head`.
                head_digests.add(checksum)
            else:
                rows[row_id] = decode_row((row_id, checksum, body[width:]))
    digest = reduce(xor, (checksum for _, checksum in rows.values()), 0)
    return [rows[row_id][0] for row_id in sorted(rows)], digest in head_digests


def _find_cells(data: bytes) -> Iterator[int]:
    for start in range(PAGE_BYTES, len(data), PAGE_BYTES):  # The first page holds only the schema.
        if data[start] == _TABLE_LEAF_PAGE:
            cell_count = min(int.from_bytes(data[start + 3 : start + 5]), PAGE_BYTES // 2)
            for pointer in range(start + 8, start + 8 + 2 * cell_count, 2):
                yield start + int.from_bytes(data[pointer : pointer + 2])


def _read_cell(data: bytes, offset: int) -> tuple[int, bytes]:
    """Return the row id and the payload, including its overflow pages."""
    size, offset = _read_varint(data, offset)
    row_id, offset = _read_varint(data, offset)
    if size <= _MAX_LOCAL_PAYLOAD:
        return row_id, data[offset : offset + size]
    if size > len(data):
        raise IndexError(f"the payload size {size} exceeds the file size")
    local_size = _MIN_LOCAL_PAYLOAD + (size - _MIN_LOCAL_PAYLOAD) % (PAGE_BYTES - 4)
    local_size = local_size if local_size <= _MAX_LOCAL_PAYLOAD else _MIN_LOCAL_PAYLOAD
    chunks, pointer = [data[offset : offset + local_size]], offset + local_size
    for _ in range(local_size, size, PAGE_BYTES - 4):
        pointer = (int.from_bytes(data[pointer : pointer + 4]) - 1) * PAGE_BYTES
        chunks.append(data[pointer + 4 : pointer + PAGE_BYTES])
    return row_id, b"".join(chunks)[:size]


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the value and the offset after it."""
    value = 0
    for index in range(offset, offset + 8):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    return value << 8 | data[offset + 8], offset + 9
