"""Hash tables that map strings to ordinals in insertion order, for a segment's external ids, terms and words."""

import secrets
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from deciban.analysis.tokenizer import decode_utf8, encode_utf8
from deciban.core.arrays import Int32Matrix, RecordArray, UInt8Array, UInt32Array
from deciban.core.jit import PADDING, Feature, inlined, kernel, load_word, to_signed, to_unsigned, view_array_at


class StringTable(NamedTuple):
    """The string with ordinal `i` is `text[offsets[i]:offsets[i + 1] - 1]`."""

    text: UInt8Array
    """UTF-8, with a zero byte after each string."""
    offsets: UInt32Array
    slots: UInt32Array
    """Ordinal + 1, or 0 if empty, with linear probing. The last slot is a random seed against hash flooding."""


TABLE_ADDRESS = np.dtype([(f"{name}{suffix}", np.int64) for name in StringTable._fields for suffix in ("", "_length")])
"""The address and length of each array of a table."""
type TableAddressArray = Annotated[RecordArray, TABLE_ADDRESS]


_SEED = secrets.randbits(32)


def allocate_table(capacity: int, text_bytes: int) -> StringTable:
    """Return an empty table for up to `capacity` strings that total `text_bytes`."""
    slots = np.zeros(capacity + capacity // 2 + 2, np.uint32)
    slots[-1] = _SEED
    return StringTable(np.zeros(text_bytes + capacity + PADDING, np.uint8), np.zeros(capacity + 1, np.uint32), slots)


def build_table(strings: Sequence[str]) -> StringTable:
    """Return a table in which `strings[i]` has ordinal `i`. Looking up a duplicate finds the last."""
    table = allocate_table(len(strings), 0)._replace(text=pack_strings(strings))
    _fill_slots(table)
    return table


def trim_table(table: StringTable, count: int) -> StringTable:
    """Return a view of `table` without the capacity beyond its first `count` strings."""
    return StringTable(table.text[: table.offsets[count] + PADDING], table.offsets[: count + 1], table.slots)


def pack_strings(strings: Sequence[str]) -> UInt8Array:
    """Return `strings` as padded, zero-terminated UTF-8, for kernels. No string may contain a zero byte."""
    return np.frombuffer(encode_utf8("\0".join(strings)) + bytes(1 + PADDING), np.uint8)


def list_strings(table: StringTable) -> list[str]:
    return decode_utf8(table.text[: table.offsets[-1]].tobytes()).split("\0")[:-1]


def get_table_address(table: StringTable) -> tuple[int, ...]:
    """Return the `TABLE_ADDRESS` record of `table`, as a tuple.

    The addresses are valid only while the arrays of `table` are alive.
    """
    return tuple(value for array in table for value in (array.ctypes.data, len(array)))


@inlined
def view_table(address: Any) -> StringTable:
    """Return the table that a `TABLE_ADDRESS` record points to."""
    return StringTable(
        view_array_at(address["text"], address["text_length"], np.uint8),
        view_array_at(address["offsets"], address["offsets_length"], np.uint32),
        view_array_at(address["slots"], address["slots_length"], np.uint32),
    )


@inlined
def find_string_end(data: UInt8Array, start: int) -> int:
    """Return the offset of the first zero byte at or after `start`."""
    while data[start]:
        start += 1
    return start


@inlined
def find_ordinal(table: StringTable, data: UInt8Array, start: int, end: int) -> int:
    """Return the ordinal of `data[start:end]`, or -1."""
    return to_signed(table.slots[_find_slot(table, data, start, end)]) - 1


@inlined
def intern_string(table: StringTable, count: int, data: UInt8Array, start: int, end: int) -> int:
    """Return the ordinal of `data[start:end]`, adding it as ordinal `count` if absent. `table` must have capacity."""
    slot = _find_slot(table, data, start, end)
    if table.slots[slot]:
        return to_signed(table.slots[slot]) - 1
    offset = to_signed(table.offsets[count])
    for i in range(end - start):
        table.text[offset + i] = data[start + i]
    table.offsets[count + 1] = offset + end - start + 1
    table.slots[slot] = count + 1
    return count


@kernel(Feature.INDEXING)
def _fill_slots(table: StringTable) -> None:
    """Compute `table.offsets` and `table.slots` from `table.text`."""
    start = 0
    for ordinal in range(len(table.offsets) - 1):
        end = find_string_end(table.text, start)
        table.offsets[ordinal + 1] = end + 1
        table.slots[_find_slot(table, table.text, start, end)] = ordinal + 1
        start = end + 1


@kernel(Feature.SNIPPETS)
def find_ordinals(tables: TableAddressArray, data: UInt8Array, ordinals: Int32Matrix) -> None:
    """Set `ordinals[t, s]` to the ordinal in table `t` of zero-terminated string `s` of `data`, or -1."""
    for table_index in range(len(tables)):
        table, start = view_table(tables[table_index]), 0
        for string_index in range(ordinals.shape[1]):
            end = find_string_end(data, start)
            ordinals[table_index, string_index] = find_ordinal(table, data, start, end)
            start = end + 1


@inlined
def compute_home_slot(table: StringTable, data: UInt8Array, start: int, end: int) -> Any:
    """Return the slot at which probing for `data[start:end]` begins. This hash function is part of the index format."""
    slot_count = np.uint64(len(table.slots) - 1)
    hash_value = np.uint64(table.slots[slot_count])
    for offset in range(start, end, 8):
        hash_value = (hash_value ^ _load_prefix(data, offset, end - offset)) * np.uint64(0x9E3779B97F4A7C15)
        hash_value ^= hash_value >> np.uint64(29)
    return ((hash_value * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32)) * slot_count) >> np.uint64(32)


@inlined
def _find_slot(table: StringTable, data: UInt8Array, start: int, end: int) -> int:
    """Return the slot that holds `data[start:end]`, or the empty slot where it would be inserted."""
    slot_count, length = np.uint64(len(table.slots) - 1), end - start
    slot = compute_home_slot(table, data, start, end)
    while table.slots[slot]:
        stored_start = to_signed(table.offsets[table.slots[slot] - 1])
        if to_signed(table.offsets[table.slots[slot]]) - stored_start == length + 1:
            offset = 0
            while offset < length and _load_prefix(table.text, stored_start + offset, length - offset) == _load_prefix(
                data, start + offset, length - offset
            ):
                offset += 8
            if offset >= length:
                break
        slot = slot + np.uint64(1) if slot + np.uint64(1) < slot_count else np.uint64(0)
    return to_unsigned(slot)


@inlined
def _load_prefix(data: UInt8Array, offset: int, byte_count: int) -> Any:
    """Return the first `min(byte_count, 8)` bytes of `data[offset:]` in the high bytes of a uint64."""
    return load_word(data, offset) << np.uint64(64 - 8 * min(byte_count, 8))
