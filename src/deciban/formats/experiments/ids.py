"""Escaping and normalization of ids in experiment files."""

import re
from urllib.parse import quote, unquote

_LEADING_ZEROS = re.compile(r"^0+(?=\d+$)")
_PERCENT_ESCAPE = re.compile(r"%[0-7][0-9A-F]|%[C-F][0-9A-F](?:%[89AB][0-9A-F])+")


def escape_id(raw_id: str) -> str:
    """Percent-encode what would break a TREC line: whitespace, unprintable characters and a leading `#`.

    `%` is not encoded, so ordinary ids, including URLs, are unchanged and the function is idempotent.
    """
    if raw_id.isprintable() and " " not in raw_id and not raw_id.startswith("#"):
        return raw_id
    escaped = "".join(
        character if character.isprintable() and character != " " else quote(character, errors="surrogatepass")
        for character in raw_id
    )
    return re.sub("^#", "%23", escaped)


def unescape_id(escaped_id: str) -> str:
    """Decode only the characters that `escape_id` encodes, so that a literal `%41` in an id is preserved."""

    def decode_escape(escape: re.Match[str]) -> str:
        character = unquote(escape[0])
        is_escapable = not character.isprintable() or character == " " or (character == "#" and escape.start() == 0)
        return character if is_escapable else escape[0]

    return _PERCENT_ESCAPE.sub(decode_escape, escaped_id)


def escape_ids(ids: list[str]) -> list[str]:
    """Apply `escape_id` to each id. As a fast path, returns the same list object if no id needs escaping."""
    joined = "".join(ids)
    return ids if "#" not in joined and escape_id(joined) == joined else list(map(escape_id, ids))


def strip_leading_zeros(raw_id: str) -> str:
    """Remove the zero padding of a numeric id, which SMART and early TREC files use inconsistently."""
    return _LEADING_ZEROS.sub("", raw_id)
