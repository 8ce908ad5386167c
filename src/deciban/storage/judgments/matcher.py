"""Decides which documents of a snapshot hold a fingerprint's content, and how well each matches."""

from typing import NamedTuple

from deciban.storage.judgments.candidates import estimate_containment, find_candidates, is_exact_match
from deciban.storage.judgments.content_hashes import (
    StoredDocument,
    find_neighbors,
    hash_bytes,
    read_neighbors,
    remove_whitespace,
)
from deciban.storage.judgments.fingerprints import Fingerprint
from deciban.storage.snapshot import Snapshot

_MIN_FILE_CONTAINMENT = 0.5
_MIN_PASSAGE_CONTAINMENT = 0.7
"""The fraction of the judged text that an edited file, or an edited passage with its two neighbors, must retain."""


class MatchQuality(NamedTuple):
    """A sort key for matches. Higher is better."""

    containment: float
    has_same_parent: bool
    is_exact: bool


class Match(NamedTuple):
    id: str
    quality: MatchQuality


def find_matches(snapshot: Snapshot, fingerprint: Fingerprint) -> list[Match]:
    """Return the live documents that hold the fingerprint's content, exactly or edited, in insertion order.

    If the document with `fingerprint.id` matches exactly, it is the only match returned.
    """
    (doc_with_id,) = snapshot.find_doc_ids([fingerprint.id]).tolist()
    if doc_with_id >= 0 and is_exact_match(*snapshot.locate_doc(doc_with_id), fingerprint):
        return [Match(fingerprint.id, MatchQuality(1.0, True, True))]
    matches: dict[int, Match | None] = {}
    if doc_with_id >= 0 and fingerprint.field is not None and not fingerprint.is_passage:
        matches[doc_with_id] = _match_edited_file(StoredDocument.read(*snapshot.locate_doc(doc_with_id)), fingerprint)
    docs = set()
    for reader, doc_range in snapshot.iter_reader_ranges():
        for doc in find_candidates(reader, snapshot.settings, fingerprint):
            if reader.live_docs[doc]:
                docs.add(doc_range.start + doc)
                if not is_exact_match(reader.segment, doc, fingerprint):  # Most of the text may be in a neighbor.
                    docs.update(find_neighbors(snapshot, reader.segment.get_external_id(doc), (-1, 1)))
    for doc, (segment, segment_doc) in zip(docs, map(snapshot.locate_doc, docs), strict=True):
        if is_exact_match(segment, segment_doc, fingerprint):
            id_ = segment.get_external_id(segment_doc)
            matches[doc] = Match(id_, MatchQuality(1.0, _has_same_parent(id_, fingerprint), True))
        else:
            matches[doc] = _match_passage(snapshot, StoredDocument.read(segment, segment_doc), fingerprint)
    return [match for doc in snapshot.sort_by_insertion(matches) if (match := matches[doc])]


def _has_same_parent(id_: str, fingerprint: Fingerprint) -> bool:
    """Return whether `id_` names the same file or record as the fingerprint's parent, comparing ids only."""
    if fingerprint.field is None:
        return id_.rpartition(":")[0] == fingerprint.id.rpartition(":")[0]
    return (id_.rpartition("#")[0] if fingerprint.is_passage else id_) == fingerprint.parent


def _match_edited_file(document: StoredDocument, fingerprint: Fingerprint) -> Match | None:
    containment = estimate_containment(fingerprint, document.get_text(fingerprint.field))
    return Match(document.id, MatchQuality(containment, True, False)) if containment >= _MIN_FILE_CONTAINMENT else None


def _match_passage(snapshot: Snapshot, passage: StoredDocument, fingerprint: Fingerprint) -> Match | None:
    """Match intact text in any parent, but edited text only in the same one, since templated texts are similar."""
    before, after = (
        "".join(neighbor.get_text(fingerprint.field) for neighbor in read_neighbors(snapshot, passage.id, [offset]))
        for offset in (-1, 1)
    )
    text, has_same_parent = passage.get_text(fingerprint.field), _has_same_parent(passage.id, fingerprint)
    containment = estimate_containment(fingerprint, f"{before} {text} {after}")
    if containment < _MIN_PASSAGE_CONTAINMENT:
        return None
    window = [remove_whitespace(chunk) for chunk in (before, text, after)]
    if (start := _find_judged_text(b"".join(window), fingerprint)) is not None:
        has_midpoint = 0 <= start + fingerprint.text_length // 2 - len(window[0]) < len(window[1])
        return Match(passage.id, MatchQuality(1.0, has_same_parent, False)) if has_midpoint else None
    containments = [estimate_containment(fingerprint, chunk) for chunk in (before, text, after)]
    if has_same_parent and containments[1] == max(containments):
        return Match(passage.id, MatchQuality(min(containment, 0.99), True, False))  # Below any intact text.
    return None


def _find_judged_text(data: bytes, fingerprint: Fingerprint) -> int | None:
    """Return the offset in `data` of the text that the fingerprint's `text_digest` describes."""
    view, length = memoryview(data), fingerprint.text_length
    starts = range(len(data) - length + 1)
    return next(
        (start for start in starts if hash_bytes(view[start : start + length]) == fingerprint.text_digest), None
    )
