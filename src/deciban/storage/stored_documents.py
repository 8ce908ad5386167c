"""A segment's stored documents, compressed in blocks small enough to decompress one per hit.

This uses `zstandard`, since `compression.zstd` can neither compress many blocks in one call nor reuse a decompressor.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from deciban.core.arrays import Int64Array
from deciban.core.pools import ScratchPool
from deciban.storage.container import Container

_BLOCK_BYTES = 8192
_DICTIONARY_BYTES = 64 << 10


def encode_documents(chunks: Sequence[bytes], lengths: Int64Array) -> dict[str, bytes | NDArray[Any]]:
    """Return the `documents*` sections. `chunks` concatenate to the packed documents, which have the byte `lengths`."""
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    # Group by end offset, so that reading a small document never decompresses a large one that follows it.
    block_first_docs = np.concatenate([[0], np.flatnonzero(np.diff(offsets[1:] // _BLOCK_BYTES)) + 1, [len(lengths)]])
    data = np.concatenate([np.frombuffer(chunk, np.uint8) for chunk in chunks]).data
    dictionary = _train_dictionary(data)
    # One call for all blocks releases the GIL once. A call per block would wait to reacquire it thousands of times.
    blocks = zstandard.ZstdCompressor(3, _load_dictionary(dictionary), write_dict_id=False).multi_compress_to_buffer(
        [data[start:end] for start, end in pairwise(offsets[block_first_docs].tolist())]
    )
    compressed = [blocks[i].tobytes() for i in range(len(blocks))]
    return {
        "documents": b"".join(compressed),
        "documents.dictionary": dictionary,
        "documents.offsets": offsets.astype(np.uint32),
        "documents.block_firsts": block_first_docs.astype(np.uint32),
        "documents.block_offsets": np.cumsum([0, *map(len, compressed)]).astype(np.uint32),
    }


def _train_dictionary(data: memoryview) -> bytes:
    """Return a zstd dictionary for `data`, or no bytes if `data` is too small or training fails."""
    if len(data) < 32 * _DICTIONARY_BYTES:
        return b""
    samples: list[Any] = [bytes(data[offset : offset + 4096]) for offset in range(0, len(data), len(data) // 256)]
    try:
        return zstandard.train_dictionary(_DICTIONARY_BYTES, samples, k=200, d=6, f=16, steps=1, level=1).as_bytes()
    except zstandard.ZstdError:  # The samples have too little in common.
        return b""


def _load_dictionary(dictionary: bytes) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(dictionary) if dictionary else None


class StoredDocuments:
    """The packed documents of a segment, indexed by doc id. Thread-safe."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._decompressors = ScratchPool(
            lambda: zstandard.ZstdDecompressor(_load_dictionary(bytes(container.read_bytes("documents.dictionary"))))
        )
        self._offsets, self._block_first_docs, self._block_offsets = (
            container.read_bytes(f"documents.{name}").cast("I") for name in ("offsets", "block_firsts", "block_offsets")
        )

    def __getitem__(self, doc: int) -> bytes:
        block = bisect_right(self._block_first_docs, doc) - 1
        return self._slice_document(block, self._decompress_block(block), doc)

    def __iter__(self) -> Iterator[bytes]:
        for block, (first_doc, end_doc) in enumerate(pairwise(self._block_first_docs)):
            data = self._decompress_block(block)
            for doc in range(first_doc, end_doc):
                yield self._slice_document(block, data, doc)

    def _slice_document(self, block: int, data: bytes, doc: int) -> bytes:
        """Return `doc`'s bytes from `data`, the decompressed contents of `block`."""
        block_offset = self._offsets[self._block_first_docs[block]]
        return data[self._offsets[doc] - block_offset : self._offsets[doc + 1] - block_offset]

    def _decompress_block(self, block: int) -> bytes:
        compressed = self._container.read_bytes("documents", self._block_offsets[block], self._block_offsets[block + 1])
        decompressor = self._decompressors.acquire()
        data = decompressor.decompress(compressed)
        self._decompressors.release(decompressor)
        return data
