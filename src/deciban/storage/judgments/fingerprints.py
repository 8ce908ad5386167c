"""Fingerprints, which identify a judged document by its content when its id is positional."""

import base64
from collections.abc import Iterable
from typing import Annotated, Self

import msgspec

from deciban.core.errors import InputError

type Hashes = Annotated[bytes, msgspec.Meta(max_length=1024)]
"""Little-endian 32-bit hashes."""


class Fingerprint(msgspec.Struct, frozen=True, array_like=True, cache_hash=True):
    """Hashes of a document. It holds no text, so deleted text doesn't survive. The field order is the stored format."""

    id: str
    """The document's id when the fingerprint was taken."""
    digest: str
    """The hash of `scope` and the content."""
    term_hashes: Hashes
    """The hashes of the content's rarest terms, whose postings give the candidate documents."""
    field: str | None = None
    """The field that holds the text of a file or a passage. None for a whole record, which must match exactly."""
    is_passage: bool = False
    parent: str | None = None
    """The path or user-given id of the file or record that holds the text."""
    scope: str = ""
    """Identifies the record that a passage was split from. It is empty for a file, whose text may move anywhere."""
    sketch: Hashes = b""
    """The smallest hashes of the text's word bigrams: a sample that estimates how much of it another text contains."""
    text_digest: str = ""
    text_length: int = 0
    """The digest and byte length of a passage's text without white space, to find it across new passage boundaries."""

    @property
    def key(self) -> str:
        """The key of its judgment in the store, and the id that is listed while no document has the content."""
        return f"{self.id}@{self.digest[:8]}"

    def encode(self) -> str:
        """Return the fingerprint as URL-safe base64 of MessagePack, for an export."""
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode()

    @classmethod
    def decode(cls, text: str) -> Self:
        """Parse the output of `encode`, or raise InputError."""
        try:
            fingerprint = msgspec.msgpack.decode(base64.urlsafe_b64decode(text), type=cls)
        except ValueError, msgspec.DecodeError:
            fingerprint = None
        if fingerprint is None or len(fingerprint.term_hashes) % 4 or len(fingerprint.sketch) % 4:
            raise InputError("the fingerprint is not one that deciban exported; clear the cell to match by id")
        return fingerprint


type DocumentReference = Fingerprint | str
"""A fingerprint, or an id that the user supplied."""


def get_document_key(reference: DocumentReference) -> str:
    return reference if isinstance(reference, str) else reference.key


def get_stored_fingerprints(references: Iterable[DocumentReference]) -> dict[str, Fingerprint | None]:
    """Return the value of `JudgedQuery.fingerprints` for `references`."""
    return {get_document_key(reference): None if isinstance(reference, str) else reference for reference in references}
