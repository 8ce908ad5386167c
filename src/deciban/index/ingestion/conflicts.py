"""Resolves two kinds of duplicate id.

A *conflict* is an id that two files in the added directories share. The file with the later path takes precedence.
Reading only the modified files would let one of them overwrite a later file's document, so conflicting files are read
again in order. The source's record lists them, and they are all read whenever the directory changes, so that an
overwritten document can be restored.

A *collision* is an explicit id that equals a generated one. Both documents are kept: the explicit one has the id, and
the other gets an unused number.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from enum import IntEnum

import numpy as np

from deciban.core.arrays import Int64Array
from deciban.core.errors import InputError
from deciban.formats import SkippedInput, to_id
from deciban.index.ingestion.inputs import Input
from deciban.index.ingestion.source_updates import DirectoryUpdate, SourceUpdate
from deciban.storage.passages import get_parent_mask
from deciban.storage.snapshot import Snapshot
from deciban.storage.sources import group_by_source_info
from deciban.storage.transaction import Transaction

_OTHER_SOURCE = -1


class IdConflictTracker:
    """Tracks ids shared between files, after the first pass of one `add`. Files are identified by their index."""

    def __init__(self, updates: Sequence[SourceUpdate], failed_files: Collection[str]) -> None:
        directories = [update for update in updates if isinstance(update, DirectoryUpdate)]
        self._inputs = [input_ for update in directories for input_ in update.inputs]
        self._updates = [update for update in directories for _ in update.inputs]
        self._indices = {(input_.origin.label, input_.origin.file): index for index, input_ in enumerate(self._inputs)}
        self._failed = {index for index, input_ in enumerate(self._inputs) if input_.name in failed_files}
        self._conflicts: defaultdict[tuple[int, int], dict[str, int]] = defaultdict(dict)
        """Maps (overwritten file, overwriting file) to `{external id: overwritten doc id}`."""
        for index, (input_, update) in enumerate(zip(self._inputs, self._updates, strict=True)):
            if index not in self._failed and not update.are_conflicts_current:
                update.conflicting_files.discard(str(input_.origin.file))

    def record_conflicts(self, transaction: Transaction, overwritten: Int64Array, *, replace: bool = False) -> None:
        """Record which file overwrote each of the `overwritten` doc ids, and update the sources' `conflicting_files`.

        If `replace`, first discard the recorded conflicts of every file that was readable. It may flush `transaction`.
        """
        if replace:
            self._conflicts = defaultdict(
                dict, {pair: ids for pair, ids in self._conflicts.items() if pair[0] in self._failed}
            )
        if not (self._inputs and len(overwritten)):
            return
        snapshot = transaction.flush_buffer()

        def get_file_index(doc: int) -> int:
            segment, local_doc = snapshot.locate_doc(doc)
            origin = segment.get_source_info(local_doc)
            return self._indices.get((origin.label, origin.file), _OTHER_SOURCE)

        ids = snapshot.get_external_ids(overwritten)
        for external_id, doc, winning_doc in zip(
            ids, overwritten.tolist(), snapshot.find_doc_ids(ids).tolist(), strict=True
        ):
            loser = get_file_index(doc)
            if loser != _OTHER_SOURCE and winning_doc >= 0 and loser != (winner := get_file_index(winning_doc)):
                self._conflicts[loser, winner][external_id] = doc
        for pair in self._list_pairs():
            for index in pair:
                self._updates[index].conflicting_files.add(str(self._inputs[index].origin.file))

    def plan_second_pass(self, *, can_repeat: bool) -> list[Input]:
        """Return the conflicting files in order if any was overwritten by an earlier file, and otherwise none.

        If there are conflicts, raise `InputError` if `can_repeat` is False or another source overwrote such a file.
        """
        pairs = self._list_pairs()
        if not pairs:
            return []
        indices = [
            index
            for index, (input_, update) in enumerate(zip(self._inputs, self._updates, strict=True))
            if input_.origin.file in update.conflicting_files and index not in self._failed
        ]
        # Reading them again would undo what a later source has replaced.
        if not can_repeat or any((index, _OTHER_SOURCE) in self._conflicts for index in indices):
            name, cause = self.list_skipped()[0]
            raise InputError(f"{name}: {cause}; make the ids unique, or add the files instead of their directory")
        is_out_of_order = any(loser > winner and loser not in self._failed for loser, winner in pairs)
        return [self._inputs[index] for index in indices] if is_out_of_order else []

    def restore_failed_files(self, transaction: Transaction) -> None:
        """Restore the documents of unreadable files that were overwritten by earlier files."""
        for loser, winner in self._list_pairs():
            if loser in self._failed and loser > winner:
                lost = self._conflicts[winner, loser] = self._conflicts.pop((loser, winner))
                transaction.copy_documents(list(lost.values()), renumber=False)

    def list_skipped(self) -> list[SkippedInput]:
        """Return a report entry for each pair of conflicting files."""
        skipped = []
        for loser, winner in self._list_pairs():
            ids, winner_name = self._conflicts[loser, winner], self._inputs[winner].name
            cause = f"{len(ids):,} of its ids, such as {min(ids)!r}, were replaced by {winner_name}"
            skipped.append(SkippedInput(self._inputs[loser].name, cause))
        return skipped

    def _list_pairs(self) -> list[tuple[int, int]]:
        """Return the sorted (overwritten, overwriting) file indices, excluding overwrites by another source."""
        return sorted(pair for pair in self._conflicts if pair[1] != _OTHER_SOURCE)


class IdKind(IntEnum):
    """The origin of an id, in increasing order of precedence. A document replaces only one of the same kind."""

    AUTOMATIC = 0
    PASSAGE = 1
    """An explicit id followed by a passage number."""
    EXPLICIT = 2


def get_id_kind(id_field: str | None, *, has_parent: bool) -> IdKind:
    """Return the probable kind. A document that was exported with its location has a parent, but is no passage."""
    return IdKind.AUTOMATIC if id_field is None else IdKind.PASSAGE if has_parent else IdKind.EXPLICIT


def resolve_id_collisions(transaction: Transaction, overwritten: Int64Array, added_kinds: set[IdKind]) -> Int64Array:
    """Restore the `overwritten` documents that were replaced by another `IdKind`, and return their old doc ids.

    The highest kind keeps the id, and the other documents get new ids. `added_kinds` are the probable kinds of the
    documents that were added.
    """
    if not len(overwritten) or len(added_kinds | _list_probable_kinds(transaction.flushed_snapshot, overwritten)) < 2:
        return overwritten[:0]
    snapshot = transaction.flush_buffer()
    losers = np.array(snapshot.sort_by_insertion(overwritten.tolist()))
    ids = snapshot.get_external_ids(losers)
    winners = dict(zip(ids, snapshot.find_doc_ids(ids).tolist(), strict=True))
    latest_by_id: defaultdict[str, dict[IdKind, int]] = defaultdict(dict)
    for external_id, doc in [*zip(ids, losers.tolist(), strict=True), *winners.items()]:
        latest_by_id[external_id][_read_id_kind(snapshot, doc, external_id)] = doc
    to_renumber: list[int] = []
    to_restore: list[int] = []
    for external_id, latest_by_kind in latest_by_id.items():
        winning_doc = latest_by_kind.pop(max(latest_by_kind))
        to_renumber += latest_by_kind.values()
        if winning_doc != winners[external_id]:
            to_restore.append(winning_doc)
    transaction.copy_documents(snapshot.sort_by_insertion(to_renumber), renumber=True)
    transaction.copy_documents(snapshot.sort_by_insertion(to_restore), renumber=False)
    return np.intersect1d(np.array(to_renumber + to_restore, np.int64), overwritten)


def _list_probable_kinds(snapshot: Snapshot, docs: Int64Array) -> set[IdKind]:
    return {
        get_id_kind(origin.id_field, has_parent=has_parent)
        for origin, origin_docs in group_by_source_info(snapshot, docs)
        for has_parent in set(get_parent_mask(snapshot, origin_docs).tolist())
    }


def _read_id_kind(snapshot: Snapshot, doc: int, external_id: str) -> IdKind:
    """Return the exact kind of a document's id, which may require reading the stored document."""
    segment, local_doc = snapshot.locate_doc(doc)
    id_field = segment.get_source_info(local_doc).id_field
    if id_field is None:
        return IdKind.AUTOMATIC
    is_passage = (
        get_parent_mask(snapshot, np.array([doc]))[0]
        and to_id(segment.read_document(local_doc)[id_field]) != external_id
    )
    return IdKind.PASSAGE if is_passage else IdKind.EXPLICIT
