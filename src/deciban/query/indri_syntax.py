"""The parser for the Indri query language, extended with InQuery's operators and a syntax for every other node."""

import json
import re
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from deciban.core.errors import QueryError, QuerySyntaxError
from deciban.query import beliefs, matches, priors
from deciban.query.matches import WORD_PATTERN, Context, Field, Match, Ordered, Stem, Synonyms, Term, Where, Wildcard
from deciban.query.nodes import AllOf, AnyOf, Node, NoneOf, Text, quote_string
from deciban.query.scanner import Scanner

_STRING = r'"(?:[^"\\]|\\.)*"'
_NAME = rf"\w+|{_STRING}"
_OPERAND_START = re.compile(
    rf"(?P<word>{WORD_PATTERN}(?:-{WORD_PATTERN})*)(?P<star>\*)?|\#(?P<operator>[a-z:]*?)(?P<width>[0-9]*)(?=\s*[(\[])"
    rf"|\#any:(?P<field>{_NAME})|(?P<string>{_STRING})|(?P<bracket>[{{<])"
)
_SUFFIX = re.compile(rf"\.(?P<context>\(\s*)?(?P<fields>(?:{_NAME})(?:\s*,\s*(?:{_NAME}))*)(?(context)\s*\))")
_OPTION = re.compile(rf'\[((?:{_STRING}|[^\]"])*)\]')
_PASSAGE = re.compile(r"passage([0-9]{1,9}):([0-9]{1,9})")
_FIELDS = re.compile(rf"(?:{_NAME})(?:\s*,\s*(?:{_NAME}))*")
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?![\w.])")
_DATE = re.compile(r"[0-9]{1,2}\s+[A-Za-z]+\s+[0-9]{4}|[0-9][^\s()]*")
_NAME_TOKEN, _STRING_TOKEN, _PREFIX = re.compile(_NAME), re.compile(_STRING), re.compile(f"{WORD_PATTERN}|{_STRING}")
_OPEN = re.compile(r"\(")
_CLOSERS = {"(": re.compile(r"\)"), "{": re.compile("}"), "<": re.compile(">")}

_VARIADIC_OPERATORS: dict[str, Callable[..., Node]] = {
    node.operator: node
    for node in (beliefs.Combine, beliefs.Sum, beliefs.And, beliefs.Or, beliefs.Max, beliefs.Need, AllOf, AnyOf, NoneOf)
}
_FIXED_ARITY_OPERATORS: dict[str, tuple[int, Callable[..., Node]]] = {
    "not": (1, beliefs.Not),
    "independent": (1, beliefs.Independent),
    "scope": (1, lambda query: query),
    "given": (2, priors.Given),
    **dict.fromkeys(("filreq", "scoreif"), (2, beliefs.Require)),
    **dict.fromkeys(("filrej", "scoreifnot"), (2, beliefs.Reject)),
}
_WEIGHTED_OPERATORS: dict[str, Callable[..., Node]] = {
    "weight": beliefs.Weight,
    "wand": beliefs.Weight,
    "wsum": beliefs.WeightedSum,
    "wneed": lambda *pairs: beliefs.Need(*(query for _, query in pairs), weights=[weight for weight, _ in pairs]),
    "wsyn": lambda *pairs: Synonyms(*(match for _, match in pairs), weights=[weight for weight, _ in pairs]),
}
_STRING_OPERATORS: dict[str, Callable[[str], Node]] = {"text": Text, "term": Term, "stem": Stem, "where": Where}
_WINDOWS = {"": Ordered, "od": Ordered, "uw": matches.Unordered, "band": matches.Unordered}
_PRIORS: dict[str, Callable[..., Node]] = {
    node.operator: node for node in (priors.Prior, priors.Popularity, priors.Recency)
}
_COMPARISONS = {"less": ["<"], "greater": [">"], "equals": ["="], "between": [">=", "<="]}
_DATE_COMPARISONS = {"before": ["<"], "after": [">"], "equals": ["="], "between": [">=", "<="]}
_DATE_FORMATS = ("%Y-%m-%d", "%m/%d/%Y", "%d-%b-%Y", "%d %B %Y", "%d %b %Y")


def parse_indri(text: str) -> Node:
    """Parse `text`, joining several top-level operands with `Combine`. Raises `QuerySyntaxError` if it is malformed."""
    scanner = Scanner(text)
    operands = [_parse_operand(scanner)]
    while not scanner.is_at_end():
        operands.append(_parse_operand(scanner))
    return operands[0] if len(operands) == 1 else beliefs.Combine(*operands)


def _parse_operand(scanner: Scanner) -> Node:
    """Parse a word or operator, with any `.field` and `.(context)` suffixes."""
    offset = scanner.offset
    match = scanner.expect(_OPERAND_START, "a word or an operator")
    try:
        node = _parse_primary(scanner, match)
        while scanner.text.startswith(".", scanner.offset) and not scanner.text[scanner.offset - 1].isspace():
            if not isinstance(node, Match):
                raise scanner.make_error("only a match can be limited to a field; write #combine[field](...)")
            suffix = scanner.expect(_SUFFIX, "a field after the dot")
            fields = _split_field_names(suffix["fields"])
            if suffix["context"]:
                node = Context(fields, node)
            for field in () if suffix["context"] else fields:
                node = Field(field, node)  # type: ignore[arg-type]
    except QuerySyntaxError:
        raise
    except QueryError as error:
        raise scanner.make_error(str(error), offset) from None
    return node


def _parse_primary(scanner: Scanner, match: re.Match[str]) -> Node:
    """Build the operand that `match` starts, without its suffixes. A hyphenated word becomes a phrase."""
    if word := match["word"]:
        if "-" not in word:
            return Wildcard(word) if match["star"] else Term(word)
        *parts, last = word.split("-")
        return Ordered(1, *parts, Wildcard(last) if match["star"] else last)
    if match["string"]:
        if len((stem := _unquote(match["string"])).split()) > 1:
            raise QueryError("quotes only turn stemming off; write a phrase as #1(two words)")
        return Stem(stem)
    if match["field"]:
        return matches.AnyField(_unquote(match["field"]))
    if match["bracket"]:
        return Synonyms(*_parse_list(scanner, _parse_match, match["bracket"]))
    return _parse_operator(scanner, match)


def _parse_operator(scanner: Scanner, match: re.Match[str]) -> Node:
    """Parse the `[option](arguments)` that follow the operator name in `match`."""
    name, width = match["operator"].replace(":", ""), match["width"]
    option = option_match[1].strip() if (option_match := scanner.accept(_OPTION)) else None
    scanner.expect(_OPEN, "`(`")
    if name in _WINDOWS and (name or width):
        if option is not None:
            raise QueryError("a window takes its field after it, as in #1(two words).title")
        return _WINDOWS[name](int(width[:12]) if width else None, *_parse_list(scanner, _parse_match))
    if width:
        raise QueryError(f"unknown operator #{name}{width}")
    if name == "link":
        entries = (option or "").split()
        if not all(map(_NUMBER.fullmatch, entries)):
            raise QueryError("#link needs its probabilities in brackets, as in #link[0 0.5 0.5 1](a b)")
        return beliefs.Link(list(map(float, entries)), *_parse_list(scanner, _parse_operand))
    if name == "wildcard":
        prefix = _unquote(scanner.expect(_PREFIX, "the start of a word")[0])
        if option is not None and not option.isdecimal():
            raise QueryError(f"expected a wildcard's limit in the brackets, not {option!r}")
        return _expect_close(scanner, Wildcard(prefix, int(option[:12]) if option else Wildcard.LIMIT))
    node = _parse_node_arguments(scanner, name) or _expect_close(scanner, _parse_literal_arguments(scanner, name))
    if option is None:
        return node
    if passage := _PASSAGE.fullmatch(option):
        return beliefs.Passages(node, int(passage[1]), int(passage[2]))
    if not _FIELDS.fullmatch(option):
        raise QueryError(f"expected fields or passageWIDTH:STEP in the brackets, not {option!r}")
    return beliefs.Scope(_split_field_names(option), node)


def _parse_node_arguments(scanner: Scanner, name: str) -> Node | None:
    """Parse an operator whose arguments are nodes, including its `)`. Returns None if `name` is not one."""
    if name in _VARIADIC_OPERATORS:
        return _VARIADIC_OPERATORS[name](*_parse_list(scanner, _parse_operand))
    if name == "syn":
        return Synonyms(*_parse_list(scanner, _parse_match))
    if name in _WEIGHTED_OPERATORS:
        parse_item = _parse_match if name == "wsyn" else _parse_operand
        return _WEIGHTED_OPERATORS[name](
            *_parse_list(scanner, lambda _: (_parse_number(scanner, "a weight"), parse_item(scanner)))
        )
    if name in _FIXED_ARITY_OPERATORS:
        arity, constructor = _FIXED_ARITY_OPERATORS[name]
        if len(operands := _parse_list(scanner, _parse_operand)) != arity:
            raise QueryError(f"#{name} takes {'one operand' if arity == 1 else 'two operands'}, not {len(operands)}")
        return constructor(*operands)
    return None


def _parse_literal_arguments(scanner: Scanner, name: str) -> Node:
    """Parse an operator whose arguments are strings, fields, numbers or dates, excluding its `)`."""
    if name in _STRING_OPERATORS:
        text = _unquote(scanner.expect(_STRING_TOKEN, "text in quotes")[0])
        try:
            return _STRING_OPERATORS[name](text)
        except QuerySyntaxError as error:
            raise QueryError(f"in #where, {error}") from None
    if name.startswith("date") and (operators := _DATE_COMPARISONS.get(name.removeprefix("date"))):
        field = "date" if scanner.peek(_DATE) else _parse_field(scanner)
        return _build_where(field, {operator: _parse_date(scanner).isoformat() for operator in operators})
    if name in _COMPARISONS:
        field = _parse_field(scanner)
        return _build_where(
            field, {operator: scanner.expect(_NUMBER, "a number")[0] for operator in _COMPARISONS[name]}
        )
    if name in _PRIORS:
        field = _parse_field(scanner)
        return _PRIORS[name](
            field, *([_parse_number(scanner, "a number")] if name != "prior" and scanner.peek(_NUMBER) else [])
        )
    if name == "any":
        return matches.AnyField(_parse_field(scanner))
    raise QueryError(f"unknown operator #{name}")


def _parse_list(scanner: Scanner, parse_item: Callable[[Scanner], Any], opener: str = "(") -> list[Any]:
    """Parse one or more items, and the bracket that closes `opener`."""
    scanner.enter_group()
    closer, items = _CLOSERS[opener], [parse_item(scanner)]
    while not scanner.accept(closer):
        if scanner.is_at_end():
            raise scanner.make_error(f"a `{opener}` was never closed")
        items.append(parse_item(scanner))
    scanner.exit_group()
    return items


def _expect_close(scanner: Scanner, node: Node) -> Node:
    """Consume `)` and return `node`."""
    scanner.expect(_CLOSERS["("], "`)`")
    return node


def _parse_match(scanner: Scanner) -> Match:
    """Parse an operand, raising `QuerySyntaxError` unless it is a `Match` node."""
    offset, node = scanner.offset, _parse_operand(scanner)
    if not isinstance(node, Match):
        raise scanner.make_error(
            "only words, windows, synonyms and fields can stand inside a window or a synonym", offset
        )
    return node


def _build_where(field: str, bounds: dict[str, str]) -> Where:
    if len(bounds) > 1:  # As one range, so that a single value of a list must meet both bounds.
        return Where({field: bounds})
    ((operator, value),) = bounds.items()
    return Where(f"{field if field.isalnum() else quote_string(field)} {operator} {value}")


def _parse_number(scanner: Scanner, description: str) -> float:
    """Consume a number, or raise a syntax error that says `description` was expected."""
    return float(scanner.expect(_NUMBER, description)[0])


def _parse_date(scanner: Scanner) -> date:
    match = scanner.expect(_DATE, "a date")
    for date_format in _DATE_FORMATS:
        try:
            return datetime.strptime(match[0], date_format).date()
        except ValueError:
            continue
    raise scanner.make_error("expected a date such as 2004-11-27, 11/27/2004 or 27-NOV-2004", match.start())


def _parse_field(scanner: Scanner) -> str:
    return _unquote(scanner.expect(_NAME_TOKEN, "the name of a field")[0])


def _split_field_names(text: str) -> list[str]:
    return list(map(_unquote, _NAME_TOKEN.findall(text)))


def _unquote(text: str) -> str:
    """Decode `text` as a JSON string if it is quoted, or return it unchanged. An invalid escape raises `QueryError`."""
    try:
        return str(json.loads(text, strict=False)) if text.startswith('"') else text
    except json.JSONDecodeError:
        raise QueryError(f"a backslash in {text} escapes nothing") from None
