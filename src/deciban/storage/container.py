"""The segment file container: named sections, checksummed per page, followed by a footer that lists them.

The manifest stores the footer's checksum and the footer stores the page checksums, so every byte is covered. A page is
verified when it is first read, never on opening.
"""

import mmap
from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import xxhash
import zstandard
from numpy.typing import NDArray

from deciban.core.arrays import UInt64Array
from deciban.core.errors import DamagedIndexError
from deciban.core.jit import PADDING
from deciban.formats.serialization import create_packer, unpack

PAGE_BITS = 16
_ALIGNMENT = 16
_LENGTH_BYTES = 8

Buffer = bytes | mmap.mmap


def encode_container(
    sections: Mapping[str, bytes | NDArray[Any]], metadata: Mapping[str, Any]
) -> tuple[memoryview, int]:
    """Return the contents of a segment file, and the checksum of its footer."""
    arrays = [np.frombuffer(section, np.uint8) for section in sections.values()]
    extents, body_size = {}, 0
    for name, array in zip(sections, arrays, strict=True):
        extents[name] = body_size, len(array)
        body_size = compute_next_section_start(body_size, len(array))

    def encode_footer(checksums: UInt64Array) -> bytes:
        packed = create_packer()({"sections": extents, "pages": checksums.tobytes(), "facts": metadata})
        return packed + len(packed).to_bytes(_LENGTH_BYTES, "little")

    checksums = np.zeros(_count_pages(body_size), "<u8")
    file = np.zeros(body_size + len(encode_footer(checksums)), np.uint8)
    for (start, length), array in zip(extents.values(), arrays, strict=True):
        file[start : start + length] = array
    checksums[:] = [compute_page_checksum(file.data[:body_size], page) for page in range(len(checksums))]
    file.data[body_size:] = encode_footer(checksums)
    return file.data, xxhash.xxh3_64_intdigest(file.data[body_size:])


def compute_next_section_start(start: int, length: int) -> int:
    """Return the aligned offset after a section of `length` bytes at `start` and its padding."""
    return start + -(-(length + PADDING) // _ALIGNMENT) * _ALIGNMENT


def split_file(data: Buffer) -> tuple[memoryview, memoryview]:
    """Return the body and the packed footer, whose length is in the last 8 bytes of `data`."""
    view = memoryview(data)
    body_size = max(0, len(view) - _LENGTH_BYTES - int.from_bytes(view[-_LENGTH_BYTES:], "little"))
    return view[:body_size], view[body_size:-_LENGTH_BYTES]


def compress_value(value: object) -> bytes:
    """Return `value` as zstd-compressed MessagePack, for a section that is read whole and rarely."""
    return zstandard.compress(create_packer()(value), 1)


class Container:
    """An open segment file. `label` names it in errors; `size` and `checksum` come from the manifest."""

    def __init__(self, data: Buffer, label: str, size: int, checksum: int) -> None:
        self.label = label
        if len(data) != size:
            raise self.make_damage_error(f"its size is {len(data):,} bytes, expected {size:,}")
        self.data, (self.body, packed_footer) = memoryview(data), split_file(data)
        if xxhash.xxh3_64_intdigest(self.data[len(self.body) :]) != checksum:
            raise self.make_damage_error("its footer fails its checksum")
        footer = unpack(packed_footer)
        self.metadata: dict[str, Any] = footer["facts"]
        self.extents: dict[str, list[int]] = footer["sections"]
        """The [offset, length] of each section."""
        self._checksums = np.frombuffer(footer["pages"], "<u8")
        self.verified_pages = bytearray(_count_pages(len(self.body)))

    def read_bytes(self, name: str, start: int = 0, end: int | None = None) -> memoryview:
        """Verify and return bytes `start:end` of a section."""
        offset, length = self.extents[name]
        start, end = offset + start, offset + (length if end is None else end)
        self.verify_range(start, end)
        return self.body[start:end]

    def read_array(self, name: str, dtype: npt.DTypeLike) -> NDArray[Any]:
        """Verify a whole section, and return it as an array that shares the file's memory."""
        return np.frombuffer(self.read_bytes(name), dtype)

    def read_value(self, name: str) -> Any:
        """Verify and decode a section that `compress_value` encoded."""
        return unpack(zstandard.decompress(self.read_bytes(name)))

    def verify_range(self, start: int, end: int) -> None:
        """Raise DamagedIndexError if a page that overlaps bytes `start:end` of the file fails its checksum."""
        end_page = _count_pages(end)
        page = self.verified_pages.find(0, start >> PAGE_BITS, end_page)
        while page >= 0:
            if compute_page_checksum(self.body, page) != self._checksums[page]:
                raise self.make_damage_error(f"the page at byte {page << PAGE_BITS:,} fails its checksum")
            self.verified_pages[page] = 1
            page = self.verified_pages.find(0, page, end_page)

    def make_damage_error(self, message: str) -> DamagedIndexError:
        return DamagedIndexError(f"{self.label} is damaged: {message}")


def _count_pages(byte_count: int) -> int:
    return -(-byte_count >> PAGE_BITS)


def compute_page_checksum(body: memoryview, page: int) -> int:
    return xxhash.xxh3_64_intdigest(body[page << PAGE_BITS : (page + 1) << PAGE_BITS])
