"""Normalization of words: case, Unicode compatibility forms, confusable characters, elisions and accents."""

import unicodedata
from collections.abc import Callable

import regex

from deciban.core.arrays import UInt8Array
from deciban.core.jit import helper

_CONFUSABLES = {
    **dict.fromkeys("’‘ʼ´", "'"),
    **dict.fromkeys("‐‑‒–−", "-"),
    "♯": "#",
    "·": "",  # Catalan's col·lecció.
    "ـ": "",  # The Arabic tatweel is purely typographic.
    "ی": "ي",  # Persian and Arabic keyboards type these two letters differently.
    "ک": "ك",
}
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Emoji_Modifier}]+")
_NON_ASCII_DIGIT = regex.compile(r"(?V1)[\p{Nd}--[0-9]]")
_ELISION_OR_POSSESSIVE = regex.compile(r"^(?:[cdjlmnst]|(?:jus|lors|puis)?qu|un|(?:a|da|de|ne|que|su)ll)'(?=..)|'s$")
_GROUPED_NUMBER = regex.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")

# In other scripts a combining mark is a vowel or forms a distinct letter: Cyrillic й is not и, though ё is е.
_ACCENTS = regex.compile(
    r"\p{Mn}(?:(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}е].)\p{Mn}*|(?<=\p{Cyrillic}[\u0300\u0301]))"
)
_NON_DECOMPOSABLE_LETTERS = {
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ð": "d",
    "ħ": "h",
    "ŧ": "t",
    "ı": "i",
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
}


def fold_words(words: list[str]) -> list[str]:
    """Fold case and compatibility forms, and remove elisions, possessives and thousands separators.

    Accents are kept, because stemmers need them. No word may contain U+0000, the internal separator.
    """
    text = "\0".join(words)
    folded = text.lower().split("\0") if words else []
    if not text.isascii():
        _transform_words(
            [index for index, word in enumerate(words) if not word.isascii()], words, folded, _fold_unicode
        )
        text = "\0".join(folded)
    if "'" in text:
        folded = [_ELISION_OR_POSSESSIVE.sub("", word) if "'" in word else word for word in folded]
    if "," in text:
        folded = [word.replace(",", "") if "," in word and _GROUPED_NUMBER.fullmatch(word) else word for word in folded]
    return folded


def strip_accents(words: list[str]) -> list[str]:
    """Remove the accents from `words`, a result of `fold_words`. Returns the same list object if all are ASCII."""
    if "".join(words).isascii():
        return words
    unaccented = words.copy()
    _transform_words(
        [index for index, word in enumerate(words) if not word.isascii()], words, unaccented, _strip_unicode_accents
    )
    return unaccented


@helper
def needs_normalization(word_bytes: UInt8Array) -> bool:
    """Return whether `fold_words` or `strip_accents` might change a lowercased word, passed as UTF-8."""
    found = False
    for byte in word_bytes:
        found |= (byte >= 0x80) | (byte == 0x27) | (byte == 0x2C)  # An apostrophe or a comma.
    return found


def _transform_words(indices: list[int], words: list[str], results: list[str], transform: Callable[[str], str]) -> None:
    """Set `results[i] = transform(words[i])` for each of `indices`, in one call to amortize the call overhead."""
    for index, word in zip(indices, transform("\0".join([words[index] for index in indices])).split("\0"), strict=True):
        results[index] = word


def _fold_unicode(text: str) -> str:
    """Apply NFKC and case folding, remove invisible characters, and normalize confusable characters and digits."""
    text = unicodedata.normalize("NFKC", _replace_characters(_INVISIBLE.sub("", text), _CONFUSABLES))
    text = text.casefold().replace("i\u0307", "i")  # Folding İ leaves its dot behind as a mark.
    text = _replace_characters(unicodedata.normalize("NFKC", text), _CONFUSABLES)
    return str(_NON_ASCII_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), text))


def _strip_unicode_accents(text: str) -> str:
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFD", text))
    return _replace_characters(unicodedata.normalize("NFC", unaccented), _NON_DECOMPOSABLE_LETTERS)


def _replace_characters(text: str, replacements: dict[str, str]) -> str:
    """Apply `replacements` to `text`. This is several times faster than `str.translate` for non-ASCII text."""
    for old, new in replacements.items():
        if old in text:
            text = text.replace(old, new)
    return text
