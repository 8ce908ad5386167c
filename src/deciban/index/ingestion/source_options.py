"""Combines the options of one `add` with those stored in the index."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from deciban.formats import ReadOptions
from deciban.index.ingestion.field_statistics import FieldStats
from deciban.index.ingestion.option_recovery import recover_id_fields
from deciban.storage.transaction import Transaction

IdFields = tuple[tuple[str, bool], ...]
"""The type of `ReadOptions.preferred_id_fields`: each field's name, and whether it overrides the default id fields."""


@dataclass(frozen=True)
class OptionChanges:
    """The options that the caller passed. None keeps a stored value, and False resets it."""

    id_field: str | Literal[False] | None
    format: str | Literal[False] | None
    encoding: str | Literal[False] | None
    passage_words: int | Literal[False] | None
    vector_field: str | Literal[False] | None
    skip_bad: bool

    def __post_init__(self) -> None:
        self.apply_to(ReadOptions())  # Validates the values.

    def apply_to(self, stored_options: ReadOptions) -> ReadOptions:
        """Return `stored_options` with these changes applied."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        changes: dict[str, Any] = {
            name: None if value is False else value for name, value in values.items() if value is not None
        }
        if self.id_field is False:
            changes["preferred_id_fields"] = ()
        changes["skip_bad"] = bool(self.skip_bad)
        return replace(stored_options, **changes)


def get_id_fields(transaction: Transaction) -> IdFields:
    """Return the id fields that earlier calls named, the latest first. If the record is absent, infer them."""
    return recover_id_fields(transaction.flushed_snapshot) if transaction.id_fields is None else transaction.id_fields


def update_id_fields(id_fields: IdFields, options: OptionChanges, field_stats: FieldStats) -> IdFields:
    """Return the id fields to store after a call with `options`.

    A field takes precedence over `id` and the other defaults only if it was selected for documents that had one of
    them. Otherwise a table with both `id` and `sku` columns would replace the products that were added with
    `id_field="sku"`.
    """
    name = options.id_field
    if name is False:
        return ()
    if name is None or name not in field_stats.id_fields:
        return id_fields
    overrides_default = name in field_stats.overriding_id_fields or (name, True) in id_fields
    return (name, overrides_default), *(entry for entry in id_fields if entry[0] != name)
