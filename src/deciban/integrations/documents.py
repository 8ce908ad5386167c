"""Conversion between stored documents and the (text, metadata) pairs that retrieval frameworks use."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any

from deciban.api import Index
from deciban.core.errors import InputError
from deciban.formats import LOCATION_FIELD, Document
from deciban.formats.ids import find_id_field
from deciban.search.models import Fusion, resolve_model
from deciban.storage.fields import extract_field_instances

_TEXT_FIELD = "text"
_ID_FIELD = "deciban_id"
"""Not `id`, which is a common metadata key."""
_RESERVED_METADATA_FIELD = "_metadata"
"""Holds the metadata entries whose keys collide with reserved field names."""
_DEFAULT_TEXT_FIELDS = (_TEXT_FIELD, "page_content", "contents", "content", "body", "abstract")
_MIN_VECTOR_LENGTH = 32


def create_text_index(
    path: str | os.PathLike[str] | None, settings: Mapping[str, Any] | None, embed: Callable[[str], Sized] | None
) -> AbstractContextManager[Index]:
    """Return a context manager for a new index, which is deleted if the block raises.

    Only the text field is searched, unless `settings` overrides `fields`. `embed` is called once to find the vector
    dimension, unless `settings` has `embeddings`.
    """
    options: dict[str, Any] = {"fields": [_TEXT_FIELD], **(settings or {})}
    if embed and "embeddings" not in options:
        options["embeddings"] = len(embed("a text"))
    return Index._create_with_rollback(path, **options)


def add_texts(
    index: Index,
    ids: Sequence[str],
    texts: Sequence[str],
    metadatas: Sequence[Mapping[str, Any]],
    vectors: Sequence[Any] | None,
) -> None:
    """Add one document per text, in one commit. Metadata keys become top-level fields, for filters and facets.

    Raises `InputError` if the lengths differ, and logs a warning if `index` does not search the text field.
    """
    if not len(ids) == len(texts) == len(metadatas):
        raise InputError(f"there are {len(texts):,} texts, but {len(ids):,} ids and {len(metadatas):,} metadata")
    report = index.add(map(_build_record, ids, texts, metadatas, strict=False), id_field=_ID_FIELD, vectors=vectors)
    if report.added and _TEXT_FIELD not in report.fields:
        logging.getLogger("deciban").warning("The index doesn't search the field %r, which has the texts.", _TEXT_FIELD)


def split_text_and_metadata(document: Document, text_fields: Sequence[str] | None) -> tuple[str, dict[str, Any]]:
    """Return the text and metadata of `document`.

    The text comes from `text_fields`, or else the first of `_DEFAULT_TEXT_FIELDS` present, or else all text fields.
    """
    default_fields = [name for name in _DEFAULT_TEXT_FIELDS if isinstance(document.get(name), str)]
    selected_fields = [text_fields] if isinstance(text_fields, str) else text_fields or default_fields[:1]
    _, values, _ = extract_field_instances([document], selected_fields or None, find_id_field(document))
    excluded_fields = {*selected_fields, _ID_FIELD, _RESERVED_METADATA_FIELD, LOCATION_FIELD}
    if _ID_FIELD not in document:  # Metadata added through a framework is returned unchanged.
        excluded_fields.update(name for name, value in document.items() if is_vector(value))
    metadata = {name: value for name, value in document.items() if name not in excluded_fields}
    location = _as_dict(document.get(LOCATION_FIELD))
    location_metadata = {"source" if name == "path" else name: value for name, value in location.items()}
    return "\n\n".join(values), location_metadata | metadata | _as_dict(document.get(_RESERVED_METADATA_FIELD))


def needs_query_vector(options: Mapping[str, Any]) -> bool:
    """Return whether `options` select a model that uses a query vector, but contain no vector."""
    return "vector" not in options and isinstance(resolve_model(options.get("model")), Fusion)


def is_vector(value: object) -> bool:
    """Return whether `value` looks like an embedding, which should be left out of a prompt."""
    return isinstance(value, list) and len(value) >= _MIN_VECTOR_LENGTH and set(map(type, value)) <= {float, int}


def _build_record(external_id: str, text: str, metadata: Mapping[str, Any]) -> Document:
    """Return the document to store. Metadata keys that are reserved field names are nested under `_metadata`."""
    reserved = {
        name: metadata[name]
        for name in (_ID_FIELD, _TEXT_FIELD, _RESERVED_METADATA_FIELD, LOCATION_FIELD)
        if name in metadata
    }
    unreserved = {name: value for name, value in metadata.items() if name not in reserved}
    return {
        _ID_FIELD: external_id,
        _TEXT_FIELD: text,
        **unreserved,
        **({_RESERVED_METADATA_FIELD: reserved} if reserved else {}),
    }


def _as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
