"""The character classes that the tokenizer assigns to Unicode code points."""

import functools
import unicodedata

import numpy as np
import regex

from deciban.core.arrays import UInt8Array

SEPARATOR, LETTER, DIGIT, MARK, UNSPACED, SYMBOL = range(6)
APOSTROPHE, DOT, COMMA, DASH, SLASH, CONNECTOR, AT_SIGN, PLUS, SHARP, PERCENT, CURRENCY = range(6, 17)

_UNSPACED_SCRIPTS = "".join(
    rf"\p{{{script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Bopomofo", "Hangul", "Yi", "Thai", "Lao", "Khmer", "Myanmar")
)

# Each class with the contents of a regex character set. A later entry overrides an earlier one.
_CLASS_PATTERNS = (
    (SYMBOL, r"\p{No}\p{Extended_Pictographic}[\p{So}&&\p{NFKC_QC=N}]--[©®™]"),
    (LETTER, r"\p{L}\p{Nl}\p{Regional_Indicator}"),
    (UNSPACED, rf"[[\p{{L}}\p{{Nl}}]&&[{_UNSPACED_SCRIPTS}]]ーｰ"),
    (DIGIT, r"\p{Nd}₀-₉"),
    (MARK, r"\p{Word_Break=Extend}\p{Word_Break=Format}\u200d\p{Hangul_Syllable_Type=V}\p{Hangul_Syllable_Type=T}"),
    (APOSTROPHE, "'’‘ʼ＇´·"),
    (DOT, ".．"),
    (COMMA, ","),
    (DASH, r"\-‐‑‒–−－"),
    (SLASH, "/／"),
    (CONNECTOR, "_&:＿＆"),
    (AT_SIGN, "@＠"),
    (PLUS, "+＋⁺"),
    (SHARP, "#＃♯♭"),
    (PERCENT, "%％"),
    (CURRENCY, r"\p{Sc}"),
)

UNICODE_VERSION = f"Unicode {unicodedata.unidata_version}"


@functools.cache
def get_character_classes(ascii_only: bool) -> UInt8Array:
    """Return the class of each code point, indexed by code point.

    If `ascii_only` is true, only the ASCII entries are valid, and the table is much faster to build.
    """
    classes = np.zeros(0x110000, np.uint8)
    # Above the first two planes there are only ideographs, and invisible tags and variation selectors.
    classes[0x20000:0x40000] = UNSPACED
    classes[0xE0000:0xE1000] = MARK
    code_points = np.arange(0x80 if ascii_only else 0x20000, dtype="<u4")
    characters = code_points.tobytes().decode("utf-32-le", "surrogatepass")
    for character_class, members in _CLASS_PATTERNS:
        for match in regex.finditer(f"(?V1)[{members}]+", characters):
            classes[match.start() : match.end()] = character_class
    return classes
