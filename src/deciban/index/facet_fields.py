"""Selection of the fields that suit faceting, from a sample of the documents."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from itertools import islice

from deciban.formats import LOCATION_FIELD, Document
from deciban.storage.fields import get_path_values

_SAMPLE_SIZE = 500
_MAX_VALUE_LENGTH = 80
_MAX_DISTINCT_RATIO = 0.7


def suggest_facet_fields(documents: Iterable[Document]) -> list[str]:
    """Return the fields whose values are short and repeat, by increasing ratio of distinct values to values.

    Only the first `_SAMPLE_SIZE` documents are read, and `title` is never suggested.
    """
    values_by_field: defaultdict[str, list[object]] = defaultdict(list)
    for document in islice(documents, _SAMPLE_SIZE):
        for field in (*document, f"{LOCATION_FIELD}.path"):
            values_by_field[field] += get_path_values(document, field)
    ratios = {
        field: len(set(values)) / len(values)
        for field, values in values_by_field.items()
        if values and field != "title" and all(map(_is_categorical, values))
    }
    return sorted((field for field in ratios if ratios[field] <= _MAX_DISTINCT_RATIO), key=ratios.__getitem__)


def _is_categorical(value: object) -> bool:
    return isinstance(value, int | date) or (isinstance(value, str) and len(value) <= _MAX_VALUE_LENGTH)
