"""Id normalization, shared by documents, lookups, deletions and judgments, and the choice of the id field."""

import reprlib
from collections.abc import Collection, Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from uuid import UUID

from deciban.core import limits
from deciban.core.errors import InputError

ID_FIELDS = ("id", "_id", "docid", "docno")


def to_id(value: object) -> str:
    """Convert a string, a UUID or a whole number (7 or 7.0) to an id. Raises `InputError` if it is not a valid one."""
    text = _format_id(value)
    if not text.strip():
        raise InputError("the id is empty")
    if len(text) > limits.MAX_ID_CHARACTERS:
        raise InputError(f"the id is longer than the limit of {limits.MAX_ID_CHARACTERS:,} characters")
    if "\0" in text:
        raise InputError(f"the id {reprlib.repr(text)} contains a null character")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"the id {reprlib.repr(text)} is not valid Unicode") from None
    return text


def to_ids(values: list[Any]) -> list[str]:
    """Apply `to_id` to each value, with a fast path for lists of only integers or only valid strings.

    For valid strings, the result may be the same list object as `values`.
    """
    value_types = set(map(type, values))
    if value_types == {int} and max(map(abs, values)) < 1 << 64:
        return list(map(str, values))
    are_valid_strings = value_types == {str} and "".join(values).isprintable() and all(map(str.strip, values))
    return (
        values if are_valid_strings and max(map(len, values)) <= limits.MAX_ID_CHARACTERS else list(map(to_id, values))
    )


def find_id_field(fields: Iterable[str]) -> str | None:
    """Return the field that comes first in `ID_FIELDS`, ignoring case but preferring lowercase names, or None."""
    candidates = [field for field in fields if field.lower() in ID_FIELDS]
    return min(candidates, key=lambda field: (not field.islower(), ID_FIELDS.index(field.lower())), default=None)


def choose_id_field(fields: Collection[str], preferred_fields: Iterable[tuple[str, bool]]) -> str | None:
    """Return the first of `preferred_fields` that applies to `fields`, or else the result of `find_id_field`.

    `preferred_fields` has pairs of a field name and whether it takes precedence over a default id field.
    """
    default = find_id_field(fields)
    usable = (name for name, overrides in preferred_fields if name in fields and (overrides or default is None))
    return next(usable, default)


def _format_id(value: Any) -> str:
    """Return a string, UUID or whole number as a plain `str`. Raises `InputError` for any other value."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise InputError(f"an id must be a string or a whole number, not {reprlib.repr(value)}")
    number: Any = value
    try:
        if isinstance(value, Integral) or number == int(number):
            return str(int(number))
    except ArithmeticError, ValueError:
        raise InputError("the id is a number that is not finite or has too many digits") from None
    raise InputError(f"an id must be a string or a whole number, not {value}")
