"""The content of a stored document apart from its position, and the hashes by which contents are compared.

The hashes are stored in fingerprints, so their definitions are part of the judgment store's format.
"""

import re
import zlib
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import xxhash

from deciban.core.arrays import UInt32Array
from deciban.formats.batches import LOCATION_FIELD, Document
from deciban.formats.serialization import create_packer
from deciban.storage.segment import Segment
from deciban.storage.snapshot import Snapshot

_UNSPACED_SCRIPTS = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED_SCRIPTS}]+|[{_UNSPACED_SCRIPTS}]")
_PASSAGE_ID = re.compile(r"(?s)(.*)#([1-9][0-9]{0,17})")


class StoredDocument(NamedTuple):
    """A stored document with its external id, and the name of the field that supplied the id."""

    id: str
    fields: Document
    id_field: str | None

    @classmethod
    def read(cls, segment: Segment, doc: int) -> Self:
        return cls(segment.get_external_id(doc), segment.read_document(doc), segment.get_source_info(doc).id_field)

    @property
    def parent(self) -> str | None:
        """The id of the file or record that it was read from, if it has a location."""
        return self._get_location("parent")

    @property
    def is_from_text_file(self) -> bool:
        """Whether it is a whole file, or a passage of one, as opposed to a record."""
        return self.parent is not None and self.parent == self._get_location("path") and bool(self.get_text("text"))

    @property
    def is_passage(self) -> bool:
        match = _PASSAGE_ID.fullmatch(self.id)
        return match is not None and match[1] == self.parent

    def get_text(self, field: str | None) -> str:
        """Return the value of a top-level `field`, or an empty string if it is missing or not a string."""
        return value if isinstance(value := self.fields.get(field or ""), str) else ""

    def compute_scope(self, text_field: str) -> str:
        """Return `Fingerprint.scope`. A record without an id is identified by its fields other than `text_field`."""
        if self.is_from_text_file:
            return ""
        return _hash_value(self.parent if self.id_field else self._get_items(text_field))

    def compute_digest(self, text_field: str | None) -> str:
        """Return `Fingerprint.digest`. It ignores the id, the location, and a title that a passage inherits."""
        if text_field is None:
            return _hash_value(self._get_items(None))
        return _hash_value([self.compute_scope(text_field), " ".join(self.get_text(text_field).split())])

    def _get_items(self, excluded_field: str | None) -> list[tuple[str, object]]:
        """Return the sorted (field, value) pairs, without the location, the id field and `excluded_field`."""
        return sorted(
            item for item in self.fields.items() if item[0] not in (LOCATION_FIELD, self.id_field, excluded_field)
        )

    def _get_location(self, key: str) -> str | None:
        location = self.fields.get(LOCATION_FIELD)
        return value if isinstance(location, dict) and isinstance(value := location.get(key), str) else None


def has_positional_id(segment: Segment, doc: int) -> bool:
    """Whether deciban made the id, or the `#n` at its end, from the document's position."""
    if segment.get_source_info(doc).id_field is None:
        return True
    return (
        LOCATION_FIELD in segment.keys
        and "#" in segment.get_external_id(doc)
        and StoredDocument.read(segment, doc).is_passage
    )


def find_neighbors(snapshot: Snapshot, passage_id: str, offsets: Iterable[int]) -> list[int]:
    """Return the live passages of the same parent whose numbers differ from `passage_id`'s by `offsets`."""
    parent, _, number = passage_id.rpartition("#")
    docs = snapshot.find_doc_ids([f"{parent}#{int(number) + offset}" for offset in offsets])
    return [doc for doc in docs.tolist() if doc >= 0]


def read_neighbors(snapshot: Snapshot, passage_id: str, offsets: Iterable[int]) -> list[StoredDocument]:
    return [StoredDocument.read(*snapshot.locate_doc(doc)) for doc in find_neighbors(snapshot, passage_id, offsets)]


def hash_strings(strings: Iterable[str]) -> list[int]:
    return [zlib.crc32(string.encode("utf-8", "surrogatepass")) for string in strings]


def hash_bigrams(text: str) -> set[int]:
    """Return the hashes of the word bigrams in `text`, or of its only word."""
    words = _WORD.findall(text.casefold())
    return set(hash_strings(set(map(" ".join, pairwise(words))) or words))


def pack_hashes(hashes: Iterable[int]) -> bytes:
    return np.fromiter(hashes, "<u4").tobytes()


def unpack_hashes(data: bytes) -> UInt32Array:
    return np.frombuffer(data, "<u4")


def remove_whitespace(text: str) -> bytes:
    """Return `text` as UTF-8 bytes without any whitespace."""
    return "".join(text.split()).encode("utf-8", "surrogatepass")


def hash_bytes(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def _hash_value(value: object) -> str:
    return hash_bytes(create_packer()(value))
