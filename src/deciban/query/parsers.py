"""The registry of query syntaxes, and `parse`."""

from collections.abc import Callable

from deciban.core.errors import QueryError
from deciban.query.boolean_syntax import parse_boolean
from deciban.query.indri_syntax import parse_indri
from deciban.query.nodes import Node, Text

SYNTAXES: dict[str, Callable[[str], Node]] = {"indri": parse_indri, "boolean": parse_boolean, "plain": Text}


def parse(text: str, syntax: str = "indri") -> Node:
    """Parse query text into a tree of nodes.

    Args:
        text: The query.
        syntax: `"indri"` for the Indri query language, `"boolean"` for Lucene-style syntax, or `"plain"` for words
            without operators.

    Returns:
        The root node.

    Raises:
        QuerySyntaxError: If `text` is malformed. The error gives the column.
        QueryError: If `syntax` is unknown, or `text` is not a string or is too long.
    """
    if syntax not in SYNTAXES:
        raise QueryError(f"unknown syntax {syntax!r}; choose one of {', '.join(SYNTAXES)}")
    if not isinstance(text, str):
        raise QueryError(f"parse needs a string, not {type(text).__name__}")
    return SYNTAXES[syntax](text)
