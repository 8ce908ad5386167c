"""The public views of the judgment store: individual judgments, and earlier queries."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import chain
from operator import attrgetter
from weakref import WeakKeyDictionary

from deciban.analysis.analyzer import Token
from deciban.query.matches import Stem, Term
from deciban.query.nodes import Node, Query, Text, to_node
from deciban.storage.judgments.entries import Entry, JudgedQuery, SavedQuery, StoreContents
from deciban.storage.judgments.resolver import resolve_entry, resolve_ids
from deciban.storage.snapshot import Snapshot

_EPOCH = datetime.fromtimestamp(0, UTC)

_terms_by_entry: WeakKeyDictionary[Entry, frozenset[str]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Judgment:
    """One relevance judgment of one document for one query."""

    query: Query
    """The query, as plain text or as a query node."""
    id: str
    """The current id of the judged document."""
    grade: int
    """The relevance grade. Above 0 is relevant."""
    time: datetime
    """When the judgment was made, in UTC."""
    complete: bool
    """Whether the query's unjudged documents are known not to be relevant."""
    missing: bool = False
    """Whether the index lacks the judged document. The judgment is then kept, but not applied."""
    fingerprint: str | None = field(default=None, repr=False, compare=False)
    """In an export, what identifies the content of a document whose id is positional."""


@dataclass(frozen=True, slots=True)
class EarlierQuery:
    """A query that was judged, saved or both."""

    query: Query
    """The query, as plain text or as a query node."""
    name: str | None
    """The name that it is saved under, or None."""
    relevant: tuple[str, ...]
    """The ids of the documents with a grade above 0."""
    not_relevant: tuple[str, ...]
    """The ids of the documents with a grade of 0 or below."""
    complete: bool
    """Whether the unjudged documents are known not to be relevant."""
    time: datetime
    """When it was last judged or saved."""


def list_judgments(snapshot: Snapshot, entries: Iterable[JudgedQuery], *, with_fingerprints: bool) -> list[Judgment]:
    """Return the judgments of `entries`, oldest first, under their documents' ids in `snapshot`.

    `with_fingerprints` fills in `Judgment.fingerprint`, for an export.
    """
    judgments = []
    for entry in entries:
        resolved_ids = resolve_ids(snapshot, entry)
        ids = [resolved_ids.get(key, key) for key in entry.grades]
        rows = zip(entry.grades.items(), ids, entry.times, snapshot.find_doc_ids(ids).tolist(), strict=True)
        for (key, grade), id_, microseconds, doc in rows:
            fingerprint = entry.fingerprints.get(key) if with_fingerprints else None
            encoded = fingerprint.encode() if fingerprint else None
            judgments.append(
                Judgment(entry.query, id_, grade, _to_datetime(microseconds), entry.complete, doc < 0, encoded)
            )
    return sorted(judgments, key=attrgetter("time"))


def list_earlier_queries(
    snapshot: Snapshot,
    contents: StoreContents,
    text: Query | None,
    k: int | None,
    analyze: Callable[[str], list[Token]],
) -> list[EarlierQuery]:
    """Return up to `k` queries: the newest first or, given `text`, those that share a term, most similar first."""
    saved_keys = {entry.key for entry in contents.saved_entries.values()}
    entries = [entry for entry in contents.entries if isinstance(entry, SavedQuery) or entry.key not in saved_keys]
    entries.sort(key=lambda entry: -_get_modification_time(contents, entry))
    if text is not None:
        entries = _rank_by_similarity(_extract_terms(_iter_query_texts(to_node(text)), analyze), entries, analyze)
    return [_make_earlier_query(snapshot, contents, entry) for entry in entries[:k]]


def _rank_by_similarity(
    query_terms: frozenset[str], entries: list[Entry], analyze: Callable[[str], list[Token]]
) -> list[Entry]:
    """Rank the `entries` that share a term with `query_terms` by the cosine of their idf-weighted term sets."""
    for entry in entries:
        if entry not in _terms_by_entry:
            name = [entry.name] if isinstance(entry, SavedQuery) else []
            _terms_by_entry[entry] = _extract_terms(chain(name, _iter_query_texts(to_node(entry.query))), analyze)
    terms = {entry: _terms_by_entry[entry] for entry in entries}
    query_freqs = Counter(chain.from_iterable(terms.values()))

    def compute_squared_norm(term_set: frozenset[str]) -> float:
        return math.fsum(math.log1p(len(entries) / query_freqs[term]) ** 2 for term in term_set)

    similarities = {
        entry: compute_squared_norm(entry_terms & query_terms) / math.sqrt(compute_squared_norm(entry_terms))
        for entry, entry_terms in terms.items()
        if entry_terms & query_terms
    }
    return sorted(similarities, key=lambda entry: -similarities[entry])


def _extract_terms(texts: Iterable[str], analyze: Callable[[str], list[Token]]) -> frozenset[str]:
    """Return the terms of `texts`, excluding stop words unless there are no others."""
    tokens = analyze("\n".join(texts))
    return frozenset([token.term for token in tokens if not token.stop] or [token.term for token in tokens])


def _iter_query_texts(node: Node) -> Iterator[str]:
    if isinstance(node, Text | Term | Stem):
        yield node.text if isinstance(node, Text) else node.word
    for operand in node.operands:
        yield from _iter_query_texts(operand)


def _make_earlier_query(snapshot: Snapshot, contents: StoreContents, entry: Entry) -> EarlierQuery:
    judged = resolve_entry(snapshot, stored) if (stored := contents.queries.get(entry.key)) else None
    grades = judged.grades if judged else {}
    return EarlierQuery(
        query=entry.query,
        name=entry.name if isinstance(entry, SavedQuery) else None,
        relevant=tuple(id_ for id_, grade in grades.items() if grade > 0),
        not_relevant=tuple(id_ for id_, grade in grades.items() if grade <= 0),
        complete=bool(judged and judged.complete),
        time=_to_datetime(_get_modification_time(contents, entry)),
    )


def _get_modification_time(contents: StoreContents, entry: Entry) -> int:
    return max(entry.modified_at, contents.queries.get(entry.key, entry).modified_at)


def to_microseconds(time: datetime) -> int:
    """Return the microseconds since the Unix epoch of a timezone-aware `time`."""
    return (time - _EPOCH) // timedelta(microseconds=1)


def _to_datetime(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)
