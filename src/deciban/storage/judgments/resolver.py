"""Maps a judged query's document keys to the ids of one snapshot.

The mapping is derived on reading, from fingerprints and stored documents, so no commit has to update the store.
"""

from collections.abc import Collection, Mapping, Sequence
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from deciban.analysis.analyzer import Analyzer
from deciban.formats.batches import LOCATION_FIELD
from deciban.storage.judgments.content_hashes import has_positional_id
from deciban.storage.judgments.entries import JudgedQuery, rename_documents
from deciban.storage.judgments.fingerprint_builder import create_references, inherit_judged_text
from deciban.storage.judgments.fingerprints import DocumentReference, Fingerprint
from deciban.storage.judgments.matcher import Match, find_matches
from deciban.storage.snapshot import Snapshot


class _SnapshotCache:
    """Cached results for one snapshot. It must not refer to the snapshot, which is its weak key."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.matches: dict[Fingerprint, list[Match]] = {}
        self.ids: WeakKeyDictionary[JudgedQuery, dict[str, str]] = WeakKeyDictionary()
        self.has_positional_ids = any(
            LOCATION_FIELD in reader.segment.keys
            or any(source_info.id_field is None for source_info in reader.segment.source_infos[0])
            for reader in snapshot.readers
        )


_caches: WeakKeyDictionary[Snapshot, _SnapshotCache] = WeakKeyDictionary()
_resolved_entries: WeakKeyDictionary[JudgedQuery, tuple[dict[str, str], JudgedQuery]] = WeakKeyDictionary()


def resolve_ids(snapshot: Snapshot, entry: JudgedQuery) -> dict[str, str]:
    """Map document keys of `entry` to their ids in `snapshot`. A key that is omitted is listed as its own id.

    A judgment whose document is missing is listed under an id that no document has.
    """
    cache = _get_cache(snapshot)
    if (ids := cache.ids.get(entry)) is None:
        user_ids = [key for key, fingerprint in entry.fingerprints.items() if fingerprint is None]
        ids = {key: f"{key}@deleted" for key in _select_positional_ids(snapshot, user_ids)}
        for keys in ([key for key in entry.document_keys if key not in entry.grades], entry.grades):
            ids |= _assign_documents(snapshot, keys, entry.fingerprints, entry.grades, ids)
        cache.ids[entry] = ids
    return ids


def resolve_entry(snapshot: Snapshot, entry: JudgedQuery) -> JudgedQuery:
    """Return `entry` with ids as its document keys: the same object for as long as they don't change.

    `complete` is cleared if a fingerprinted relevant document is missing from `snapshot`.
    """
    ids = resolve_ids(snapshot, entry)
    if not ids and not any(entry.fingerprints.values()):
        return entry
    cached = _resolved_entries.get(entry)
    if cached is None or cached[0] != ids:
        # An edited version of a missing relevant document may be among the unjudged, so they aren't known to be misses.
        missing_grades = [
            grade for key, grade in entry.grades.items() if entry.fingerprints.get(key) and key not in ids
        ]
        complete = entry.complete and not any(grade > 0 for grade in missing_grades)
        cached = _resolved_entries[entry] = (
            ids,
            replace(rename_documents(entry, ids), complete=complete, fingerprints={}),
        )
    return cached[1]


def compute_reference_updates(
    snapshot: Snapshot, analyzer: Analyzer, entry: JudgedQuery
) -> dict[str, DocumentReference]:
    """Return a current reference for each document key whose document has moved or changed, or has no fingerprint."""
    ids = resolve_ids(snapshot, entry)
    outdated = {key: key for key in find_unfingerprinted_ids(snapshot, entry)}
    for key, fingerprint in entry.fingerprints.items():
        if fingerprint and key in ids:
            match = next(match for match in _get_matches(snapshot, fingerprint) if match.id == ids[key])
            if match.id != fingerprint.id or not match.quality.is_exact:
                outdated[key] = match.id
    references = create_references(snapshot, analyzer, outdated.values()) if outdated else {}
    return {key: inherit_judged_text(references[id_], entry.fingerprints.get(key)) for key, id_ in outdated.items()}


def resolve_fingerprints(
    snapshot: Snapshot, analyzer: Analyzer, fingerprints: Mapping[str, Fingerprint], grades: Mapping[str, int]
) -> dict[str, DocumentReference]:
    """Return a current reference for each of one query's imported `fingerprints` whose content is in `snapshot`."""
    ids = _assign_documents(snapshot, grades, fingerprints, grades, ())
    references = create_references(snapshot, analyzer, ids.values())
    return {key: inherit_judged_text(references[id_], fingerprints[key]) for key, id_ in ids.items()}


def find_unfingerprinted_ids(snapshot: Snapshot, entry: JudgedQuery) -> list[str]:
    """Return the positional ids that format 1 stored without a fingerprint."""
    return _select_positional_ids(snapshot, [key for key in entry.document_keys if key not in entry.fingerprints])


def find_document_keys(snapshot: Snapshot, entry: JudgedQuery, ids: Collection[str]) -> list[str]:
    """Return the keys of the judgments listed under `ids`, and of any that would apply to them in their absence."""
    listed_ids = resolve_ids(snapshot, entry)

    def is_selected(key: str) -> bool:
        if key in listed_ids:
            return listed_ids[key] in ids
        fingerprint = entry.fingerprints.get(key)
        return key in ids or bool(fingerprint and any(match.id in ids for match in _get_matches(snapshot, fingerprint)))

    return list(filter(is_selected, entry.grades))


def _get_cache(snapshot: Snapshot) -> _SnapshotCache:
    return _caches.get(snapshot) or _caches.setdefault(snapshot, _SnapshotCache(snapshot))


def _get_matches(snapshot: Snapshot, fingerprint: Fingerprint) -> list[Match]:
    matches = _get_cache(snapshot).matches
    if fingerprint not in matches:
        matches[fingerprint] = find_matches(snapshot, fingerprint)
    return matches[fingerprint]


def _select_positional_ids(snapshot: Snapshot, ids: Sequence[str]) -> list[str]:
    if not ids or not _get_cache(snapshot).has_positional_ids:
        return []
    docs = snapshot.find_doc_ids(ids).tolist()
    return [
        id_ for id_, doc in zip(ids, docs, strict=True) if doc >= 0 and has_positional_id(*snapshot.locate_doc(doc))
    ]


def _assign_documents(
    snapshot: Snapshot,
    keys: Collection[str],
    fingerprints: Mapping[str, Fingerprint | None],
    grades: Mapping[str, int],
    deleted_ids: Collection[str],
) -> dict[str, str]:
    """Return a one-to-one map from fingerprinted `keys` to ids, assigned by match quality and then by grade.

    A key without a fingerprint reserves the document with that id, unless it is in `deleted_ids`.
    """
    pairs = [
        ((match.quality, match.quality.is_exact and match.id == fingerprint.id, grades.get(key, 0)), key, match.id)
        for key in keys
        if (fingerprint := fingerprints.get(key))
        for match in _get_matches(snapshot, fingerprint)
    ]
    assigned_ids = {key for key in keys if not fingerprints.get(key) and key not in deleted_ids} if pairs else set()
    assigned: dict[str, str] = {}
    for _, key, id_ in sorted(pairs, key=lambda pair: pair[0], reverse=True):
        if key not in assigned and id_ not in assigned_ids:
            assigned[key] = id_
            assigned_ids.add(id_)
    return assigned
