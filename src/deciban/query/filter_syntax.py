"""The parser for filter text: `year >= 1960 and (tag in (wing, "tail fin") or not reviewed = true)`."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from deciban.core import limits
from deciban.core.errors import QueryError
from deciban.query.filters import (
    Condition,
    Conjunction,
    Disjunction,
    Negation,
    build_comparison,
    build_range,
    from_mapping,
)
from deciban.query.scanner import Scanner
from deciban.query.values import to_number

FilterLike = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]

_AND, _OR, _NOT, _EXISTS = (re.compile(rf"(?i){word}(?![^\s()])") for word in ("and", "or", "not", "exists"))
_IN = re.compile(r"(?i)(not\s+)?in\s*[(\[]")
_OPEN, _CLOSE, _COMMA, _END_OF_LIST = map(re.compile, (r"\(", r"\)", ",", r"[)\]]"))
_OPERATOR = re.compile(r"==|!=|<>|<=|>=|[=<>]")
_QUOTED = r"""["“](?P<double>(?:[^"”\\]|\\.)*)["”]|'(?P<single>(?:[^'\\]|\\.)*)'"""
_FIELD = re.compile(_QUOTED + r"""|(?P<bare>[^\s()=!<>,"']+)""")
_VALUE = re.compile(_QUOTED + r"""|(?P<bare>[^\s()\[\],"'=<>][^\s()\[\],]*)""")
_KEYWORD_LITERALS = {"true": True, "false": False, "null": None}


def to_condition(where: FilterLike) -> Condition:
    """Convert a `where` argument: text, a mapping, or a list of those, which is a conjunction."""
    if isinstance(where, str):
        return parse_filter(where)
    if isinstance(where, list | tuple):
        return Conjunction(tuple(parse_filter(item) if isinstance(item, str) else from_mapping(item) for item in where))
    return from_mapping(where)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def parse_filter(text: str) -> Condition:
    """Parse filter text or a JSON object, raising QueryError if it is invalid."""
    scanner = Scanner(text, "filter")
    if text.lstrip().startswith("{"):
        return _parse_json(scanner)
    condition = _parse_disjunction(scanner)
    if not scanner.is_at_end():
        raise scanner.make_unexpected_error("`and`, `or` or the end (a value with spaces needs quotes)")
    return condition


def _parse_json(scanner: Scanner) -> Condition:
    try:
        where = json.loads(scanner.text)
    except json.JSONDecodeError as error:
        raise scanner.make_error(f"the filter is not valid JSON: {error.msg}", error.pos) from None
    except RecursionError:
        raise QueryError(f"the filter is nested more deeply than the limit of {limits.MAX_NESTING}") from None
    except ValueError:
        raise QueryError("a number in the filter has too many digits") from None
    return from_mapping(where)


def _parse_disjunction(scanner: Scanner) -> Condition:
    conditions = [_parse_conjunction(scanner)]
    while scanner.accept(_OR):
        conditions.append(_parse_conjunction(scanner))
    return Disjunction(tuple(conditions)) if len(conditions) > 1 else conditions[0]


def _parse_conjunction(scanner: Scanner) -> Condition:
    conditions = [_parse_unary(scanner)]
    while scanner.accept(_AND):
        conditions.append(_parse_unary(scanner))
    return Conjunction(tuple(conditions)) if len(conditions) > 1 else conditions[0]


def _parse_unary(scanner: Scanner) -> Condition:
    """Parse a negation, a parenthesized condition or a comparison."""
    scanner.enter_group()
    condition: Condition
    if scanner.accept(_NOT):
        condition = Negation(_parse_unary(scanner))
    elif scanner.accept(_OPEN):
        condition = _parse_disjunction(scanner)
        scanner.expect(_CLOSE, "`)`")
    else:
        condition = _parse_comparison(scanner, _unquote(scanner.expect(_FIELD, "the name of a field")))
    scanner.exit_group()
    return condition


def _parse_comparison(scanner: Scanner, field: str) -> Condition:
    if scanner.accept(_EXISTS):
        return build_comparison(field, "exists", True)
    if in_operator := scanner.accept(_IN):
        values = [_to_value(scanner.expect(_VALUE, "a value"))]
        while scanner.accept(_COMMA):
            values.append(_to_value(scanner.expect(_VALUE, "a value")))
        scanner.expect(_END_OF_LIST, "`,` or `)`")
        return build_comparison(field, "not in" if in_operator[1] else "in", values)
    operator = scanner.expect(_OPERATOR, "a comparison (=, !=, <, <=, >, >=, in, exists)")[0]
    value = scanner.expect(_VALUE, "a value")
    low, dots, high = (value["bare"] or "").partition("..")
    if operator == "=" and dots and low[:1].isdigit() and high[:1].isdigit():
        return build_range(field, {">=": low, "<=": high})
    return build_comparison(field, operator, _to_value(value))


def parse_literal(word: str) -> Any:
    """Convert an unquoted word to a number, bool or None if it denotes one, and otherwise return it unchanged."""
    number = to_number(word)
    return _KEYWORD_LITERALS.get(word.lower(), word) if number is None else number


def _to_value(match: re.Match[str]) -> Any:
    return parse_literal(match["bare"]) if match["bare"] else _unquote(match)


def _unquote(match: re.Match[str]) -> str:
    return match["bare"] or re.sub(r"""\\(["'\\])""", r"\1", match["double"] or match["single"] or "")
