"""Type coercion of stored values for filters.

A value is compared as each type that it can be converted to. A string is text, and also a number, datetime or bool
if it parses as one, so `year > 1960` matches both 1962 from JSON and "1962" from a CSV file.
"""

import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

_NUMBER = re.compile(
    r"\s*[-+]?(?:(?:0|[1-9][0-9]{0,99})(?P<point>\.[0-9]*)?|(?P<bare>\.[0-9]+))(?P<power>[eE][-+]?[0-9]+)?\s*"
)
_MAX_INTEGER_DIGITS = 4300
"""Converting a decimal such as 1e999999999 to an int would take hours."""
_ISO_DATE = re.compile(r"[0-9]{4}[-/][0-9]{2}(?P<day>[-/][0-9]{2})?(?(day)|$)")


def to_text(value: Any) -> str | None:
    """Return `value` as NFC text, so that canonically equivalent strings are equal; None for numbers, dates and
    bytes.
    """
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return None if isinstance(value, int | float | Decimal | date | bytes) else to_text(str(value))


def to_number(value: Any) -> int | float | None:
    """Return `value` as a number, or None. Text with a leading zero, such as a postal code, is not a number."""
    if isinstance(value, str):
        match = _NUMBER.fullmatch(value)
        return match and (float(value) if match.lastgroup else int(value))
    if isinstance(value, Decimal):
        is_convertible = value.is_finite() and value.adjusted() < _MAX_INTEGER_DIGITS
        return int(value) if is_convertible and value == value.to_integral_value() else float(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def to_datetime(value: Any) -> datetime | None:
    """Return `value` as an aware datetime, or None. A date becomes its midnight, and the default time zone is UTC."""
    if isinstance(value, str) and (match := _ISO_DATE.match(value)):
        try:
            value = datetime.fromisoformat(value.strip().replace("/", "-") + ("" if match["day"] else "-01"))
        except ValueError:
            return None
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    return datetime.combine(value, time(), UTC) if isinstance(value, date) else None


def to_bool(value: Any) -> bool | None:
    """Return a bool unchanged, convert "true" or "false" in any case, and return None for any other value."""
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower())
    return value if isinstance(value, bool) else None


def to_native_number(value: Any) -> int | float | None:
    """Convert only non-strings, so that the text "1.10" can match the number 1.1 without matching the text "1.1"."""
    return None if isinstance(value, str) else to_number(value)


def to_native_bool(value: Any) -> bool | None:
    """Return `value` if it is a bool, and None otherwise, even for the text "true"."""
    return value if isinstance(value, bool) else None


ValueType = Callable[[Any], Any]
"""One of this module's converters, which returns None for a value that is not of its type."""


class Interval(NamedTuple):
    """A range of values of one type. A bound of None is unbounded."""

    value_type: ValueType
    low: Any
    high: Any
    includes_low: bool = True
    includes_high: bool = True
