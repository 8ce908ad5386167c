"""The parser for the Lucene-style Boolean syntax.

or       = and ("OR" and)*
and      = clauses ("AND" clauses)*
clauses  = (("+" | "-" | "NOT")? clause)+
clause   = (field ":")? (word | word "*" | '"' words '"' ("~" slop)? | "(" or ")" | range) ("^" weight)?
range    = ("[" | "{") low "TO" high ("]" | "}") | ("<" | "<=" | ">" | ">=") value | "*"
"""

import re

from deciban.core import limits
from deciban.core.errors import QueryError, QuerySyntaxError
from deciban.query.beliefs import Combine, Reject, Require, Scope, Weight
from deciban.query.matches import Ordered, Term, Unordered, Where, Wildcard
from deciban.query.nodes import AllOf, AnyOf, Node, NoneOf
from deciban.query.scanner import Scanner

_KEYWORD_END = r"""(?![^\s()"“”])"""
_AND, _OR = re.compile(rf"AND{_KEYWORD_END}|&&"), re.compile(rf"OR{_KEYWORD_END}|\|\|")
_CLAUSE = re.compile(
    rf"""(?P<sign>[-+!](?=\S)|NOT{_KEYWORD_END}\s*)?(?!(?:AND|OR){_KEYWORD_END}|&&|\|\|)(?:(?P<field>[^\W\d][\w.]*):(?![:/])\s*)?"""
    r"""(?:(?P<range>(?(field)(?:[\[{][^\]}]*[\]}]?|\*(?![^\s)]))|\[))"""
    r"""|(?P<word>(?:[^\s()"“”^~*\[\\]|\\.)(?:[^\s()"“”^~*\\]|\\.)*)(?P<star>\*)?"""
    r"""|["“”](?P<phrase>[^"“”]*)["“”](?:~(?P<slop>[0-9]{1,8}))?|(?P<open>\())"""
)
_BOOST = re.compile(r"\^([0-9]+(?:\.[0-9]*)?|\.[0-9]+)")
_CLOSE = re.compile(r"\)")
_RANGE = re.compile(r"([\[{])\s*(\S+)\s+(?i:TO)\s+([^\s\]}]+)\s*([\]}])")
_BRACKET_OPERATORS = {"[": ">=", "{": ">", "]": "<=", "}": "<"}
_BOUND = re.compile(r"([<>]=?)(.+)")
_ESCAPE = re.compile(r"\\(.)")
_MISPLACED_CHARACTER_MESSAGES = {
    '"': "a quote was never closed",
    "“": "a quote was never closed",
    "”": "a quote was never opened",
    "*": "a wildcard must end a word, as in comput*",
    "~": 'only a phrase takes ~, with a distance, as in "near words"~5',
    "^": "^ must come between a clause and a number, as in word^2",
    ")": "a `)` was never opened",
}


def parse_boolean(text: str) -> Node:
    """Parse Lucene-style `text`, raising `QuerySyntaxError` if it is malformed and `QueryError` if it is too long."""
    scanner = Scanner(text)
    try:
        node = _parse_disjunction(scanner)
    except QuerySyntaxError:
        raise
    except QueryError as error:  # One parenthesis can add several levels of nodes, which exceed the limit first.
        raise scanner.make_error(str(error)) from None
    if not scanner.is_at_end():
        raise _make_syntax_error(scanner)
    return node


def _parse_disjunction(scanner: Scanner) -> Node:
    operands = [_parse_conjunction(scanner)]
    while scanner.accept(_OR):
        operands.append(_parse_conjunction(scanner))
    return operands[0] if len(operands) == 1 else AnyOf(*operands)


def _parse_conjunction(scanner: Scanner) -> Node:
    operands = _parse_clauses(scanner)
    while scanner.accept(_AND):
        operands += _parse_clauses(scanner)
    return operands[0] if len(operands) == 1 else AllOf(*operands)


def _parse_clauses(scanner: Scanner) -> list[Node]:
    """Parse adjacent clauses into conjuncts: one node that combines them, and a `NoneOf` if any follow NOT."""
    scoring: list[Node] = []
    required: list[Node] = []
    excluded: list[Node] = []
    negated: list[Node] = []
    has_group = False
    while match := scanner.accept(_CLAUSE):
        sign, node = match["sign"], _parse_clause(scanner, match)
        if sign is None or sign == "+":
            scoring.append(node)
            if match["open"]:
                has_group = True
            if sign:
                required.append(_remove_optional_clauses(node) if match["open"] else node)
        else:
            (excluded if sign == "-" else negated).append(node)
    if not scoring:
        if not excluded and not negated:
            raise _make_syntax_error(scanner)
        return [NoneOf(*excluded, *negated)]
    node = scoring[0] if len(scoring) == 1 else _combine_clauses(scoring)
    if has_group and len(scoring) > 1:
        node = AnyOf(node)  # All its terms then rank. A mean would omit a group that a document fails.
    if required and len(scoring) > 1:
        node = Require(required[0] if len(required) == 1 else AllOf(*required), node)
    if excluded:
        node = Reject(excluded[0] if len(excluded) == 1 else AnyOf(*excluded), node)
    return [node, NoneOf(*negated)] if negated else [node]


def _remove_optional_clauses(node: Node) -> Node:
    """Return `node` as a pure condition. Keeping optional clauses would double the query at each nesting level."""
    return (
        node.operands[0] if type(node) is Require else node.with_operands(map(_remove_optional_clauses, node.operands))
    )


def _parse_clause(scanner: Scanner, match: re.Match[str]) -> Node:
    """Build the clause that `match` starts, consuming the rest of a parenthesized group and any `^boost`."""
    field = match["field"]
    if match["open"]:
        scanner.enter_group()
        node = _parse_disjunction(scanner)
        if not scanner.accept(_CLOSE):
            raise (
                scanner.make_error("a `(` was never closed", match.start("open"))
                if scanner.is_at_end()
                else _make_syntax_error(scanner)
            )
        scanner.exit_group()
    else:
        node = _parse_leaf(scanner, match)
    if field and not isinstance(node, Where):
        node = Scope(field, node)
    if scanner.text.startswith("^", scanner.offset) and (boost := scanner.accept(_BOOST)):
        if not 0 < float(boost[1]) <= limits.MAX_WEIGHT:
            raise scanner.make_error(f"a boost must be above 0 and at most {limits.MAX_WEIGHT:g}", boost.start())
        return Weight((float(boost[1]), node))
    return node


def _parse_leaf(scanner: Scanner, match: re.Match[str]) -> Node:
    field, word = match["field"], match["word"]
    if match["phrase"] is not None:
        words = match["phrase"].split()
        if not words:
            raise scanner.make_error("the phrase is empty", match.start("phrase") - 1)
        matches = [
            Wildcard(token[:-1], limits.MAX_WILDCARD_TERMS) if token[1:].endswith("*") else Term(token)
            for token in words
        ]
        slop = int(match["slop"] or 0)
        return Unordered(len(words) + slop, *matches) if slop else Ordered(1, *matches)
    if match["range"] or (field and word[0] in "<>"):
        return _parse_range(scanner, match)
    if word == "NOT" and not match["star"]:
        raise scanner.make_error("expected a word after NOT", match.end())
    if match["sign"] and word[0] in "+-!" and not word[1:2].isdigit():
        raise scanner.make_error("a clause takes only one of +, - and NOT", match.start("word"))
    if match["star"] and match.end() == scanner.offset and scanner.text[scanner.offset : scanner.offset + 1].isalnum():
        raise scanner.make_error(_MISPLACED_CHARACTER_MESSAGES["*"], match.start("star"))
    if "\\" in word:
        word = _ESCAPE.sub(r"\1", word)
    return Wildcard(word, limits.MAX_WILDCARD_TERMS) if match["star"] and word.strip() else Term(word)


def _parse_range(scanner: Scanner, match: re.Match[str]) -> Node:
    """Convert a range, a bound or `field:*` to a `Where`. With no bound, it tests that the field exists."""
    range_match, bound = _RANGE.fullmatch(match["range"] or ""), _BOUND.fullmatch(match["word"] or "")
    bounds = (
        {_BRACKET_OPERATORS[range_match[1]]: range_match[2], _BRACKET_OPERATORS[range_match[4]]: range_match[3]}
        if range_match
        else {}
    )
    if bound:
        bounds = {bound[1]: bound[2]}
    if not bounds and match["range"] != "*":
        raise scanner.make_error("write a range as year:[1960 TO 1970] or year:>1960", match.start())
    try:
        return Where(
            {match["field"]: {key: value for key, value in bounds.items() if value != "*"} or {"exists": True}}
        )
    except QueryError as error:
        raise scanner.make_error(str(error), match.start()) from None


def _combine_clauses(nodes: list[Node]) -> Node:
    """Join `nodes`, moving their boosts to the parent, since a weight has an effect only relative to its siblings."""
    boosts = [node.weights[0] if type(node) is Weight and len(node.operands) == 1 else None for node in nodes]
    if not any(boosts):
        return Combine(*nodes)
    return Weight(
        *((boost, node.operands[0]) if boost else (1, node) for boost, node in zip(boosts, nodes, strict=True))
    )


def _make_syntax_error(scanner: Scanner) -> QueryError:
    """Return the error for the unexpected character at the scanner's offset."""
    character, preceding_text = scanner.text[scanner.offset : scanner.offset + 1], scanner.text[: scanner.offset]
    closes_group = character == ")" and preceding_text.count("(") > preceding_text.count(")")
    return (
        scanner.make_error(_MISPLACED_CHARACTER_MESSAGES[character])
        if character in _MISPLACED_CHARACTER_MESSAGES and not closes_group
        else scanner.make_unexpected_error("a word")
    )
