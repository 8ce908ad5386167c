"""Access to a document's values by field path, and selection of the values that are searched."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from deciban.formats.batches import Document


def get_path_values(value: Any, path: str) -> list[Any]:
    """Return the scalars at a dotted `path`, such as `author.name`, flattening any lists along it.

    None and NaN are omitted.
    """
    if type(value) is list:
        return [scalar for item in value for scalar in get_path_values(item, path)]
    if type(value) is not dict:
        return [] if path or value is None or is_nan(value) else [value]
    if path in value:
        return get_path_values(value[path], "")
    head, dot, tail = path.partition(".")
    return get_path_values(value.get(head), tail) if dot else []


def is_nan(value: object) -> bool:
    """Return whether `value` is NaN. `value != value` would raise for a signaling decimal NaN."""
    return value.is_nan() if isinstance(value, Decimal) else isinstance(value, float) and value != value


def iter_nested_paths(value: Any, parent_path: str) -> Iterator[str]:
    """Yield the paths below `parent_path` that `get_path_values` can reach in `value`, with repeats."""
    if type(value) is list:
        for item in value:
            yield from iter_nested_paths(item, parent_path)
    elif type(value) is dict:
        for key, item in value.items():
            if type(key) is str:
                yield f"{parent_path}.{key}"
                if "." not in key:
                    yield from iter_nested_paths(item, f"{parent_path}.{key}")


def extract_field_instances(
    documents: Iterable[Document], fields: Sequence[str] | None, id_field: str | None
) -> tuple[list[str], list[str], list[int]]:
    """Return the field name and the text of each searched value, and the number of values per document.

    If `fields` is None, every top-level string and list of strings is searched, except `id_field`.
    """
    names: list[str] = []
    texts: list[str] = []
    counts = []
    for document in documents:
        first_instance = len(texts)
        for field in document if fields is None else fields:
            value = document.get(field)
            if type(value) is str:
                if fields is not None or field != id_field:
                    names.append(field)
                    texts.append(value)
                continue
            if fields is not None:
                texts += [str(item) for item in get_path_values(document, field) if type(item) is not bytes]
            elif type(value) is list:
                texts += [item for item in value if type(item) is str]
            names += [field] * (len(texts) - len(names))
        counts.append(len(texts) - first_instance)
    return names, texts, counts
