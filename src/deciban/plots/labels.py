"""Formats text and numbers for figures."""

import re
import unicodedata
from itertools import accumulate

from deciban.core.display import CONTROL_CHARACTERS

_NOT_XML = re.compile("[\ufffe\uffff]")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def format_label(text: object, limit: int = 36) -> str:
    """Return `text` as one line without control characters, elided in the middle to `limit` columns."""
    line = _NOT_XML.sub("\ufffd", CONTROL_CHARACTERS.sub("\ufffd", " ".join(str(text).split())))
    if measure_text_width(line) <= limit:
        return line
    tail = _truncate_to_width(line[::-1], limit // 3)[::-1]
    return f"{_truncate_to_width(line, limit - 1 - measure_text_width(tail))}…{tail}"


def measure_text_width(text: str) -> int:
    """Return the width in columns. A wide East Asian character takes two."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def format_number(value: float, spec: str = ".3g") -> str:
    """Format `value` with the format specification `spec`, using the Unicode minus sign (U+2212) instead of `-`."""
    return format(value, spec).replace("-", "−")


def format_power_of_ten(exponent: int) -> str:
    """Format 10 ** `exponent` as a decimal (`0.001`) if `exponent` is -3 to 3, or else with a superscript (`10⁻⁴`)."""
    return f"{10.0**exponent:g}" if -3 <= exponent <= 3 else "10" + str(exponent).translate(_SUPERSCRIPTS)


def _truncate_to_width(text: str, limit: int) -> str:
    return text[: sum(width <= limit for width in accumulate(map(measure_text_width, text[:limit])))]
