"""Nodes that match extents (ranges of positions) in a document. Under a belief operator, each is one leaf."""

import json
import re
from collections.abc import Iterable, Mapping, ValuesView
from collections.abc import Set as AbstractSet
from typing import Any

from deciban.core.errors import QueryError
from deciban.query.filter_syntax import to_condition
from deciban.query.nodes import (
    Node,
    format_fields,
    format_weighted,
    quote_string,
    validate_count,
    validate_field_names,
    validate_weights,
)

WORD_PATTERN = r"""[^\s()\[\]{}<>"#.*,-](?:[^\s()\[\]{}<>".*,#-]|\#(?!\w)|(?<=\d)[.,](?=\d))*"""
"""A word that needs no quotes in the Indri syntax."""
_WORD = re.compile(WORD_PATTERN)


class Match(Node):
    """Base class of nodes that match extents, and so can be operands of windows and synonyms."""

    __slots__ = ()


class Term(Match):
    """A word, analyzed like the indexed text. A word of several tokens, such as `covid-19`, matches as a phrase.

    Args:
        word: The text of the word.

    Raises:
        QueryError: If `word` is not a string.
    """

    __slots__ = ("word",)
    operator = "term"

    def __init__(self, word: str) -> None:
        if not isinstance(word, str):
            raise QueryError(f"expected a word or a node that matches text, not {word!r}")
        self.operands, self.word, self.depth = (), word, 0

    def __str__(self) -> str:
        return self.word if _WORD.fullmatch(self.word) else f"#term({quote_string(self.word)})"


class Stem(Term):
    """An index term, which is not stemmed again.

    Args:
        word: The term, as the index stores it.
    """

    __slots__ = ()

    def __str__(self) -> str:
        return f"#stem({quote_string(self.word)})" if len(self.word.split()) > 1 else quote_string(self.word)


class Wildcard(Match):
    """Matches any word that starts with a prefix.

    Args:
        prefix: The start of a word.
        limit: The maximum number of distinct terms. A search raises QueryError if more match.

    Raises:
        QueryError: If `prefix` is blank, or `limit` is not a positive integer.
    """

    __slots__ = ("prefix", "limit")  # noqa: RUF023
    operator = "wildcard"
    LIMIT = 100

    def __init__(self, prefix: str, limit: int = LIMIT) -> None:
        if not isinstance(prefix, str) or not prefix.strip():
            raise QueryError(f"a wildcard's prefix must be a non-blank string, not {prefix!r}")
        super().__init__()
        self.prefix, self.limit = prefix, validate_count(limit, "a wildcard's limit")

    def __str__(self) -> str:
        prefix, limit = self.prefix, self.limit
        if _WORD.fullmatch(prefix) and limit == self.LIMIT:
            return f"{prefix}*"
        return f"#wildcard[{limit}]({prefix if _WORD.fullmatch(prefix) else quote_string(prefix)})"


class Window(Match):
    """Base class of proximity operators."""

    __slots__ = ("width",)

    def __init__(self, width: int | None, *operands: Match | str) -> None:
        super().__init__(_to_matches(self, operands))
        self.width = None if width is None else validate_count(width, "a window's width")

    def __str__(self) -> str:
        operator = "1" if (self.operator, self.width) == ("od", 1) else f"{self.operator}{self.width or ''}"
        return f"#{operator}({' '.join(map(str, self.operands))})"


class Ordered(Window):
    """Matches the operands in order, with fewer than `width` words between consecutive ones.

    Args:
        width: 1 for adjacent operands, or None for any distance.
        *operands: One or more words or matches.

    Raises:
        QueryError: If there is no operand, or `width` is neither None nor a positive integer.
    """

    __slots__ = ()
    operator = "od"


class Unordered(Window):
    """Matches the operands in any order within a window of `width` words.

    Args:
        width: The size of the window, or None for the whole document.
        *operands: One or more words or matches.

    Raises:
        QueryError: If there is no operand, or `width` is neither None nor a positive integer.
    """

    __slots__ = ()
    operator = "uw"


def Phrase(*words: Match | str) -> Ordered:
    """Match adjacent words in order, including stop words: `Phrase("bag of flour")`.

    Args:
        *words: Matches, or strings, which are split on whitespace.

    Returns:
        An `Ordered` window of width 1.

    Raises:
        QueryError: If there is no word.
    """
    return Ordered(1, *(operand for word in words for operand in (word.split() if isinstance(word, str) else (word,))))


class Synonyms(Match):
    """Counts the occurrences of several matches as those of one term.

    Args:
        *operands: One or more words or matches.
        weights: One non-negative weight per operand. An occurrence then counts as `weight / sum(weights)`.

    Raises:
        QueryError: If there is no operand, or `weights` is invalid.
    """

    __slots__ = ("weights",)
    operator = "syn"

    def __init__(self, *operands: Match | str, weights: Iterable[float] | None = None) -> None:
        super().__init__(_to_matches(self, operands))
        self.weights = None if weights is None else validate_weights(weights, len(operands))

    def __str__(self) -> str:
        return super().__str__() if self.weights is None else format_weighted("wsyn", self.weights, self.operands)


class Field(Match):
    """Restricts a match to one field, and scores it with the length of the whole document.

    Args:
        field: The field name.
        match: A word or match.
    """

    __slots__ = ("fields",)

    def __init__(self, field: str, match: Match | str) -> None:
        super().__init__(_to_matches(self, (match,)))
        self.fields = validate_field_names([field])

    def __str__(self) -> str:
        return _format_with_suffix(self.operands[0], format_fields(self.fields))


class AnyField(Match):
    """Matches the whole extent of each instance of a field.

    Args:
        field: The field name.
    """

    __slots__ = ("fields",)

    def __init__(self, field: str) -> None:
        super().__init__()
        self.fields = validate_field_names([field])

    def __str__(self) -> str:
        return f"#any({format_fields(self.fields)})"


class Context(Node):
    """Scores a match as if some fields were the whole document. It cannot be an operand of another match.

    Args:
        fields: One or more field names.
        match: A word or match.
    """

    __slots__ = ("fields",)

    def __init__(self, fields: str | Iterable[str], match: Match | str) -> None:
        super().__init__(_to_matches(self, (match,)))
        self.fields = validate_field_names(fields)

    def __str__(self) -> str:
        return _format_with_suffix(self.operands[0], f"({format_fields(self.fields)})")


class Where(Match):
    """Matches once, with no position, in each document that satisfies a filter.

    Args:
        where: The filter, as text or a mapping.

    Raises:
        QueryError: If `where` is not a valid filter.
    """

    __slots__ = ("filter_text",)

    def __init__(self, where: str | Mapping[str, Any]) -> None:
        if not isinstance(where, str | Mapping):
            raise QueryError(f"Where needs one filter, as text or a mapping, not {where!r}")
        to_condition(where)
        super().__init__()
        self.filter_text = where if isinstance(where, str) else json.dumps(_to_json_value(where), default=str)

    def __str__(self) -> str:
        return f"#where({quote_string(self.filter_text)})"


def _to_matches(parent: Node, operands: Iterable[Any]) -> tuple[Node, ...]:
    """Wrap each string in `Term`. Raises `QueryError` if `operands` is empty or has a node that is not a `Match`."""
    matches = tuple([operand if isinstance(operand, Match) else Term(operand) for operand in operands])
    if not matches:
        raise QueryError(f"{type(parent).__name__} needs at least one operand")
    return matches


def _format_with_suffix(match: Node, suffix: str) -> str:
    """Format `match.suffix`, quoting the word if digits on both sides of the dot would parse as one number."""
    text = str(match)
    if type(match) is Term and text[-1].isdigit() and suffix[0].isdigit():
        text = f"#term({quote_string(match.word)})"
    return f"{text}.{suffix}"


def _to_json_value(value: Any) -> Any:
    """Convert a filter's collections and NumPy values to JSON types. A `range` with step 1 becomes a pair of bounds."""
    if isinstance(value, range) and value.step == 1:
        return {">=": value.start, "<": value.stop}
    if isinstance(value, Mapping):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | AbstractSet | ValuesView | range):
        return list(map(_to_json_value, value))
    return value.tolist() if hasattr(value, "tolist") else value
