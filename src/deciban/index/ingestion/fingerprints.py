"""File fingerprints, which detect whether reading a file would give the same documents, and document digests."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xxhash

from deciban.core.arrays import Int64Array, UInt64Array
from deciban.formats import LOCATION_FIELD, Document, ReadOptions
from deciban.formats.serialization import create_packer
from deciban.storage.snapshot import Snapshot

_DIGEST_LENGTH = 32


def compute_fingerprint(path: Path, options: ReadOptions) -> str | OSError:
    """Return the fingerprint of a file's bytes and of `options`, or the error that prevented reading it."""
    try:
        return finish_fingerprint(hash_file(path), options)
    except OSError as error:
        return error


def hash_file(path: Path) -> xxhash.xxh3_128:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128)


def finish_fingerprint(file_hash: xxhash.xxh3_128, options: ReadOptions) -> str:
    """Combine `file_hash` with `options`. This is a stored format: a change makes every file count as modified."""
    digest = file_hash.copy()
    digest.update(repr((options.id_field, options.format, options.encoding, options.passage_words)).encode())
    return digest.hexdigest() + (options.vector_field or "")


def split_fingerprint(fingerprint: str) -> tuple[str, str | None]:
    """Return the digest and the vector field. Earlier versions appended id conflicts after a NUL character."""
    return fingerprint[:_DIGEST_LENGTH], fingerprint[_DIGEST_LENGTH:].partition("\0")[0] or None


def digest_documents(documents: Iterable[Document]) -> UInt64Array:
    """Return a 64-bit digest of each document, excluding its location field."""
    pack = create_packer()
    contents = ({key: value for key, value in document.items() if key != LOCATION_FIELD} for document in documents)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, map(pack, contents)), np.uint64)


def digest_stored_documents(snapshot: Snapshot, docs: Int64Array) -> UInt64Array:
    return digest_documents(segment.read_document(doc) for segment, doc in map(snapshot.locate_doc, docs.tolist()))
