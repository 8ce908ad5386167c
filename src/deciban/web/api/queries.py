"""Conversion between request parameters and queries, and the limits on a query's complexity."""

from collections.abc import Iterable, Iterator

from deciban.core.errors import QueryError, QuerySyntaxError
from deciban.core.limits import MAX_WILDCARD_TERMS
from deciban.query.beliefs import Need, Passages
from deciban.query.boolean_formatter import format_boolean_query
from deciban.query.matches import Wildcard, Window
from deciban.query.nodes import Node, Query, Text
from deciban.query.parsers import parse
from deciban.web import limits
from deciban.web.api.requests import Asking
from deciban.web.api.responses import StoredQuery


class ParameterSyntaxError(QueryError):
    """A query syntax error, with the name of the request parameter that contains it."""

    def __init__(self, parameter: str, error: QuerySyntaxError) -> None:
        super().__init__(str(error))
        self.parameter, self.column = parameter, error.column


def build_query(request: Asking) -> Query:
    """Combine `q` and `boolean` into one query. A single plain formulation is returned as a string, possibly empty.

    Raises `ParameterSyntaxError` for a syntax error, and `QueryError` if the query exceeds a limit.
    """
    if request.syntax == "plain" and not request.boolean:
        return request.q
    inputs = ("q", request.q, request.syntax), ("boolean", request.boolean, "boolean")
    formulations = [parse_parameter(*arguments) for arguments in inputs if arguments[1].strip()]
    query = Need(*formulations) if len(formulations) > 1 else formulations[0] if formulations else ""
    check_query_limits([query])
    return query


def build_required_query(request: Asking) -> Query:
    """Like `build_query`, but raise `QueryError` if the query is empty."""
    query = build_query(request)
    if isinstance(query, str) and not query.strip():
        raise QueryError("a query is required: pass q or boolean")
    return query


def parse_parameter(parameter: str, text: str, syntax: str) -> Query:
    """Parse `text`, attributing any syntax error to `parameter`. Plain text is returned unchanged."""
    try:
        return text if syntax == "plain" else parse(text, syntax)
    except QuerySyntaxError as error:
        raise ParameterSyntaxError(parameter, error) from None


def check_query_limits(queries: Iterable[Query]) -> None:
    """Raise `QueryError` if `queries` exceed a limit in `limits`.

    Wildcards, windows and passages are counted over all the queries. The other limits apply to each query.
    """
    nodes: list[Node] = []
    for query in queries:
        if isinstance(query, Node):
            query_nodes = list(_walk_nodes(query))
            _check_limit(limits.MAX_QUERY_NODES, len(query_nodes), "terms and operators")
            _check_limit(limits.MAX_QUERY_DEPTH, query.depth, "levels of nesting")
            formulation_count = sum(len(node.operands) for node in query_nodes if isinstance(node, Need))
            _check_limit(limits.MAX_FORMULATIONS, formulation_count, "formulations")
            nodes += query_nodes
    wildcards = [(node.prefix, node.limit) for node in nodes if isinstance(node, Wildcard)]
    passages = [(node.width, node.step) for node in nodes if isinstance(node, Passages)]
    _check_limit(limits.MAX_WILDCARDS, len(wildcards), "wildcards")
    _check_limit(limits.MAX_WINDOWS, sum(isinstance(node, Window) for node in nodes), "phrases and windows")
    _check_limit(limits.MAX_PASSAGE_OVERLAP, sum(width // step for width, step in passages), "passages over each word")
    for prefix, max_terms in wildcards:
        _check_limit(MAX_WILDCARD_TERMS, max_terms, "words for a wildcard")
        if len(prefix.strip()) < limits.MIN_WILDCARD_PREFIX_LENGTH:
            raise QueryError(
                f"the wildcard {prefix}* needs a prefix of at least {limits.MIN_WILDCARD_PREFIX_LENGTH} characters"
            )


def to_query_parameters(query: Query) -> StoredQuery:
    """Invert `build_query`, using plain text and the Boolean syntax where possible, and the Indri syntax otherwise."""
    if isinstance(query, str) or type(query) is Text:
        return StoredQuery(query if isinstance(query, str) else query.text)
    plain_text, boolean_part = "", query
    if type(query) is Need and not query.weights and len(query.operands) == 2 and type(query.operands[0]) is Text:
        plain_text, boolean_part = query.operands[0].text, query.operands[1]
    if (boolean := format_boolean_query(boolean_part)) is not None:
        return StoredQuery(plain_text, boolean=boolean)
    return StoredQuery(str(query), "indri")


def _walk_nodes(node: Node) -> Iterator[Node]:
    yield node
    for operand in node.operands:
        yield from _walk_nodes(operand)


def _check_limit(limit: int, count: int, description: str) -> None:
    """Raise `QueryError` if `count` exceeds `limit`. `description` names what was counted, in the plural."""
    if count > limit:
        raise QueryError(f"the query has {count:,} {description}; this server's limit is {limit:,}")
