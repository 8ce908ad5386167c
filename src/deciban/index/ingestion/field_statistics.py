"""Statistics on the fields of the documents in one `add`, for its report."""

from collections.abc import Sequence
from itertools import chain

from deciban.formats import LOCATION_FIELD, Batch
from deciban.formats.ids import find_id_field
from deciban.index.ingestion.conflicts import IdKind, get_id_kind
from deciban.storage.fields import extract_field_instances


class FieldStats:
    """Records which fields occur, which are searched, and which supply ids."""

    def __init__(self, configured_fields: Sequence[str] | None) -> None:
        self._configured_fields = configured_fields
        self._keys: dict[str, None] = {}
        self.id_fields: list[str] = []
        self._searched: dict[str, None] = {}
        self.id_kinds: set[IdKind] = set()
        self.overriding_id_fields: set[str] = set()
        """The id fields that were used although the documents have a default id field."""

    def record_batch(self, batch: Batch) -> None:
        if batch.id_field and batch.id_field not in self.id_fields:
            self.id_fields.append(batch.id_field)
        keys = dict.fromkeys(chain.from_iterable(batch.documents))
        self._keys |= keys
        self.id_kinds.add(get_id_kind(batch.id_field, has_parent=LOCATION_FIELD in keys))
        if batch.id_field and find_id_field(keys):
            self.overriding_id_fields.add(batch.id_field)
        names = self._configured_fields or [key for key in keys if key != batch.id_field]
        if new_names := [name for name in names if name not in self._searched]:
            text_fields = set(
                extract_field_instances(batch.documents, new_names if self._configured_fields else None, None)[0]
            )
            self._searched |= dict.fromkeys(name for name in new_names if name in text_fields)

    def merge_stats(self, other: FieldStats) -> None:
        """Add the statistics of `other`, whose documents come after those already recorded."""
        self._keys |= other._keys
        self.id_kinds |= other.id_kinds
        self.overriding_id_fields |= other.overriding_id_fields
        self.id_fields = list(dict.fromkeys(self.id_fields + other.id_fields))
        self._searched |= other._searched

    def has_field(self, key: str) -> bool:
        return key in self._keys

    @property
    def searched_fields(self) -> list[str]:
        return list(self._searched)

    @property
    def unsearched_fields(self) -> list[str]:
        """The top-level fields that are not searched, even in part, excluding id fields and the location field."""
        used = {
            *self.searched_fields,
            *(name.partition(".")[0] for name in self.searched_fields),
            *self.id_fields,
            LOCATION_FIELD,
        }
        return [key for key in self._keys if key not in used]
