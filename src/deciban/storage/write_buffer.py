"""Buffers the documents of small additions, so that they are flushed as one segment."""

from collections.abc import Sequence

from deciban.formats.batches import LOCATION_FIELD
from deciban.storage.document_batch import DocumentBatch


class WriteBuffer:
    """Unflushed batches, with a log of operations for rolling back to a savepoint."""

    def __init__(self) -> None:
        self._reset()

    def put_batch(self, batch: DocumentBatch) -> None:
        self._log.append(batch)
        self.batches.append(batch)
        self.sequence_numbers.update(zip(batch.ids, batch.sequence_numbers, strict=True))
        self._batches_by_id |= dict.fromkeys(batch.ids, batch)
        self.estimated_byte_count += batch.estimated_byte_count
        self.labels.add(batch.source_info.label)
        locations = batch.columns.get(LOCATION_FIELD) or ()
        parents = (location.get("parent") for location in locations if isinstance(location, dict))
        self.parents.update(parent for parent in parents if isinstance(parent, str))

    def delete_ids(self, ids: Sequence[str]) -> int:
        """Delete the buffered documents with `ids`, and return the number deleted."""
        deleted_ids = [external_id for external_id in ids if self.sequence_numbers.pop(external_id, None) is not None]
        if deleted_ids:
            self._log.append(deleted_ids)
        return len(deleted_ids)

    def overwrites_other_source(self, batches: Sequence[DocumentBatch]) -> bool:
        """Return whether `batches` would replace a document, buffered or among them, with a different provenance."""
        new_batches: dict[str, DocumentBatch] = {}
        for batch in batches:
            ids = batch.ids
            earlier_batches = [new_batches[external_id] for external_id in ids if external_id in new_batches]
            earlier_batches += [
                self._batches_by_id[external_id] for external_id in ids if external_id in self.sequence_numbers
            ]
            if any(_get_provenance(earlier) != _get_provenance(batch) for earlier in earlier_batches):
                return True
            new_batches |= dict.fromkeys(ids, batch)
        return False

    @property
    def operation_count(self) -> int:
        return len(self._log)

    def roll_back(self, operation_count: int) -> None:
        """Undo every operation after the first `operation_count`."""
        if operation_count < len(self._log):
            operations = self._log[:operation_count]
            self._reset()
            for operation in operations:
                if isinstance(operation, DocumentBatch):
                    self.put_batch(operation)
                else:
                    self.delete_ids(operation)

    def _reset(self) -> None:
        self._log: list[DocumentBatch | list[str]] = []
        self._batches_by_id: dict[str, DocumentBatch] = {}
        self.batches: list[DocumentBatch] = []
        self.sequence_numbers: dict[str, int] = {}
        """By id, without those that were replaced or deleted."""
        self.estimated_byte_count = 0.0
        self.labels: set[str | None] = set()
        self.parents: set[str] = set()
        """Both sets also cover documents that were replaced or deleted."""


def _get_provenance(batch: DocumentBatch) -> tuple[object, ...]:
    """Return the source info of `batch`, and whether its documents have locations."""
    return batch.source_info, LOCATION_FIELD in batch.columns
