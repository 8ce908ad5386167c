"""Memory addresses of a snapshot's segments, so that one kernel call can read all of them."""

from typing import Annotated, Any

import numpy as np

from deciban.core.arrays import RecordArray
from deciban.core.jit import inlined, view_array_at
from deciban.storage.container import PAGE_BITS
from deciban.storage.snapshot import SegmentReader, Snapshot

_POINTER_FIELDS = ("file", "verified", "offsets", "live")
SEGMENT_ADDRESS = np.dtype(
    [(name, np.int64) for name in (*_POINTER_FIELDS, "file_length", "postings_start", "base", "size")]
)
"""Pointers to a segment's file, verified-page flags, postings offsets and live docs (0 if none is deleted); then its
body length, the offset of its postings section, its doc base and its `max_doc`.
"""

type SegmentAddressArray = Annotated[RecordArray, SEGMENT_ADDRESS]

# Status codes of the kernels that read segment files.
DONE, BUFFER_FULL, UNVERIFIED, MALFORMED = range(4)


def get_segment_addresses(snapshot: Snapshot) -> SegmentAddressArray:
    """Return one record per segment. The pointers are valid for as long as `snapshot` is alive."""
    return np.array(
        [_get_segment_address(reader, doc_range.start) for reader, doc_range in snapshot.iter_reader_ranges()],
        SEGMENT_ADDRESS,
    )


def _get_segment_address(reader: SegmentReader, doc_base: int) -> tuple[int, ...]:
    container = reader.segment.container
    return (
        np.frombuffer(container.body, np.uint8).ctypes.data,
        np.frombuffer(container.verified_pages, np.uint8).ctypes.data,
        container.read_array("postings.offsets", np.uint32).ctypes.data,
        reader.live_docs.ctypes.data if reader.entry.deleted_count else 0,
        len(container.body),
        container.extents["postings"][0],
        doc_base,
        reader.segment.max_doc,
    )


@inlined
def check_range(segment: Any, start: int, end: int) -> int:
    """Return DONE if bytes `start:end` of the segment's file are verified, or UNVERIFIED if a page is not yet.

    Returns MALFORMED if the range is empty or reaches the end of the body. No checksum is computed here.
    """
    if not start < end < segment["file_length"]:
        return MALFORMED
    verified = view_array_at(segment["verified"], ((segment["file_length"] - 1) >> PAGE_BITS) + 1, np.uint8)
    for page in range(start >> PAGE_BITS, ((end - 1) >> PAGE_BITS) + 1):
        if not verified[page]:
            return UNVERIFIED
    return DONE
