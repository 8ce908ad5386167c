"""The judgment store's entries, one per judged query and one per saved query, and immutable views of them."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

import msgspec

from deciban.core import limits
from deciban.core.errors import QueryError
from deciban.core.memoization import cached_attribute
from deciban.query.nodes import Node, Query, Text, to_node
from deciban.query.parsers import parse
from deciban.storage.judgments.fingerprints import (
    DocumentReference,
    Fingerprint,
    get_document_key,
    get_stored_fingerprints,
)


class _Entry(msgspec.Struct, frozen=True, eq=False, array_like=True, dict=True, weakref=True):
    """The fields common to all entries. The field order is the stored format."""

    revision: int
    """The time of the last change, in microseconds since 1970. It increases even if the system clock goes back."""
    key: str
    text: str
    is_plain: bool

    @cached_attribute
    def query(self) -> Query:
        return self.text if self.is_plain else parse(self.text)

    @property
    def modified_at(self) -> int:
        """The revision of the user's last change."""
        return self.revision


class JudgedQuery(_Entry, frozen=True, tag=0):
    """A query's judgments. It is immutable, so derived values may be cached by its identity."""

    grades: dict[str, int]
    """In the order that they were made, by document key: a user-given id, or else `Fingerprint.key`."""
    times: tuple[int, ...]
    """When each grade was made, in microseconds since 1970."""
    complete: bool
    """Whether the documents with no grade are known not to be relevant."""
    external_scores: dict[str, dict[str, float]]
    """Other systems' scores for this query, by system and document key."""
    fingerprints: dict[str, Fingerprint | None] = {}
    """By document key; None for a user-given id. A key that is absent is an id stored in format 1, of either kind."""
    user_revision: int = 0
    """The revision of the user's last change, if fingerprints have been updated since."""

    @property
    def modified_at(self) -> int:
        return self.user_revision or self.revision

    @cached_attribute
    def document_keys(self) -> list[str]:
        return list(dict.fromkeys([*self.grades, *(key for scores in self.external_scores.values() for key in scores)]))


class JudgmentDelta(JudgedQuery, frozen=True, tag=2):
    """A row whose grades and external scores are added to those of its query's earlier rows."""


class SavedQuery(_Entry, frozen=True, tag=1):
    """A query saved under a name."""

    name: str


Entry = JudgedQuery | SavedQuery


def merge_rows(rows: Sequence[JudgedQuery]) -> JudgedQuery:
    """Merge one query's `rows`, oldest first, into a single entry."""
    last = rows[-1]
    if len(rows) == 1 and not isinstance(last, JudgmentDelta):
        return last
    judgments: dict[str, tuple[int, int]] = {}
    external_scores: dict[str, dict[str, float]] = {}
    fingerprints: dict[str, Fingerprint | None] = {}
    for row in rows:
        for (key, grade), time in zip(row.grades.items(), row.times, strict=True):
            judgments.pop(key, None)  # So that it moves to the end.
            judgments[key] = grade, time
        external_scores |= row.external_scores
        fingerprints |= row.fingerprints
    grades, times = {key: grade for key, (grade, _) in judgments.items()}, tuple(t for _, t in judgments.values())
    referenced_keys = set(grades).union(*external_scores.values())
    fingerprints = {key: value for key, value in fingerprints.items() if key in referenced_keys}
    return JudgedQuery(
        last.revision, last.key, last.text, last.is_plain, grades, times, last.complete, external_scores, fingerprints
    )


def rename_documents(entry: JudgedQuery, new_keys: Mapping[str, str]) -> JudgedQuery:
    """Return `entry` with its document keys mapped through `new_keys`. If two keys collide, the later grade wins."""
    times = {new_keys.get(key, key): time for key, time in zip(entry.grades, entry.times, strict=True)}
    return msgspec.structs.replace(
        entry,
        grades={new_keys.get(key, key): grade for key, grade in entry.grades.items()},
        times=tuple(times.values()),
        external_scores={
            system: {new_keys.get(key, key): score for key, score in scores.items()}
            for system, scores in entry.external_scores.items()
        },
    )


def replace_fingerprints(entry: JudgedQuery, updates: Mapping[str, DocumentReference]) -> JudgedQuery:
    """Return `entry` with a new reference, and so a new key, for each of its document keys in `updates`."""
    new_keys = {key: get_document_key(updates[key]) for key in entry.document_keys if key in updates}
    fingerprints = {key: value for key, value in entry.fingerprints.items() if key not in new_keys}
    fingerprints |= get_stored_fingerprints(updates[key] for key in reversed(new_keys))  # Graded keys win collisions.
    return msgspec.structs.replace(rename_documents(entry, new_keys), fingerprints=fingerprints)


def get_query_key(query: Query) -> str:
    """Return the key of `query`, which is equal for plain queries that differ only in case, spacing or Unicode form."""
    if not isinstance(query, str):
        node = to_node(query)
        if type(node) is not Text:
            return f" {node}"  # No plain query's key starts with a space.
        query = str(node.text)
    folded = query.lower() if query.isascii() else normalize("NFKC", normalize("NFKC", query).casefold())
    return " ".join(folded.split())


def serialize_query(query: Query) -> tuple[str, str, bool]:
    """Return an entry's `key`, `text` and `is_plain`. Raises QueryError if `query` could not be read back."""
    node: Node = to_node(query)
    is_plain = type(node) is Text
    text = str.__str__(node.text) if type(node) is Text else str(node)
    if not text.strip():
        raise QueryError("an empty query can't be stored")
    if len(text) > limits.MAX_QUERY_CHARACTERS:
        raise QueryError(f"the query is longer than the limit of {limits.MAX_QUERY_CHARACTERS:,} characters")
    try:
        text.encode()
        if not is_plain:
            parse(text)
    except (UnicodeEncodeError, QueryError) as error:
        raise QueryError(f"the query {reprlib.repr(text)} can't be stored: {error}") from None
    return get_query_key(node), text, is_plain


@dataclass(frozen=True, eq=False)
class StoreContents:
    """An immutable view of the store. A change creates a new view, which shares the unchanged entries."""

    queries: dict[str, JudgedQuery] = field(default_factory=dict)
    """By query key, least recently changed first."""
    saved_entries: dict[str, SavedQuery] = field(default_factory=dict)
    """By name."""

    @cached_attribute
    def saved_queries(self) -> dict[str, Node]:
        return {name: to_node(entry.query) for name, entry in self.saved_entries.items()}

    def get_saved_query(self, name: str) -> Node:
        """Return the query saved as `name`, or raise QueryError."""
        if not isinstance(name, str) or name not in self.saved_queries:
            raise QueryError(f"no query is saved with the name {reprlib.repr(name)}")
        return self.saved_queries[name]

    @property
    def entries(self) -> list[Entry]:
        return [*self.queries.values(), *self.saved_entries.values()]
