"""Serialization of a query tree to the Boolean syntax."""

from contextlib import suppress

from deciban.core.errors import QueryError
from deciban.query.beliefs import Combine, Scope
from deciban.query.matches import Ordered, Term, Unordered, Wildcard
from deciban.query.nodes import AllOf, AnyOf, Node, NoneOf
from deciban.query.parsers import parse

_SEPARATORS: dict[type[Node], str] = {AllOf: " AND ", AnyOf: " OR ", Combine: " "}


def format_boolean_query(query: Node) -> str | None:
    """Return text in the Boolean syntax that parses to `query`, or None if none is found."""
    with suppress(QueryError):
        if parse(text := _format_node(query), "boolean") == query:
            return text
    return None


def _format_node(node: Node, *, is_nested: bool = False) -> str:
    """Format `node`. The result is wrong for operators that the syntax lacks, so the caller must verify it."""
    parts = [_format_node(operand, is_nested=True) for operand in node.operands]
    match node:
        case Term():
            return node.word
        case Wildcard():
            return f"{node.prefix}*"
        case Ordered():
            return f'"{" ".join(parts)}"'
        case Unordered():
            return f'"{" ".join(parts)}"~{(node.width or 0) - len(parts)}'
        case Scope():
            return f"{node.fields[0]}:{parts[0]}"
        case NoneOf():
            return " ".join(f"NOT {part}" for part in parts)
    joined = _SEPARATORS.get(type(node), " ").join(parts)
    return f"({joined})" if is_nested else joined
