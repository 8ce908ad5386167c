"""The base class of query nodes, plain text, the Boolean operators, and helpers to validate and format arguments."""

import json
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from numbers import Integral, Real
from operator import attrgetter
from typing import Any, ClassVar, Self

from deciban.core import limits
from deciban.core.errors import QueryError

_UNQUOTED_FIELD_NAME = re.compile(r"\w+")


class Node:
    """A node of a query tree.

    Nodes are immutable, compare by value, and print as text that `parse` reads back. `a & b`, `a | b` and `~a` build
    `AllOf`, `AnyOf` and `NoneOf`.

    Attributes:
        operands: The child nodes.
        depth: The height of the tree; 0 for a leaf.

    Raises:
        QueryError: If the tree is nested more than 64 levels deep.
    """

    __slots__ = ("depth", "operands")
    operator: ClassVar[str]
    _parameter_names: ClassVar[tuple[str, ...]] = ()
    _get_state: ClassVar[Callable[[Node], object]] = attrgetter("operands")

    def __init_subclass__(cls) -> None:
        """Register the subclass's `__slots__` as its parameters, which are compared, hashed, copied and pickled."""
        cls._parameter_names += tuple(vars(cls).get("__slots__", ()))
        cls._get_state = attrgetter("operands", *cls._parameter_names)

    def __init__(self, operands: tuple[Node, ...] = ()) -> None:
        self.operands = operands
        depth = 0
        for operand in operands:
            if operand.depth >= depth:
                depth = operand.depth + 1
        if depth > limits.MAX_NESTING:
            raise QueryError(f"the query is nested more deeply than the limit of {limits.MAX_NESTING}")
        self.depth: int = depth

    def with_operands(self, operands: Iterable[Node]) -> Self:
        """Return a copy of this node with its operands replaced by the same number of `operands`."""
        return _restore_node(type(self), tuple(operands), self._get_parameters())

    def _get_parameters(self) -> tuple[object, ...]:
        return tuple([getattr(self, name) for name in self._parameter_names])

    def __str__(self) -> str:
        return f"#{self.operator}({' '.join(map(str, self.operands))})"

    def __repr__(self) -> str:
        return f"parse({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        node_type = type(self)
        return type(other) is node_type and node_type._get_state(self) == node_type._get_state(other)

    def __hash__(self) -> int:
        return hash((type(self), type(self)._get_state(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_node, (type(self), self.operands, self._get_parameters())

    def __and__(self, other: Query) -> Node:
        return AllOf(*(self.operands if type(self) is AllOf else (self,)), other)

    def __or__(self, other: Query) -> Node:
        return AnyOf(*(self.operands if type(self) is AnyOf else (self,)), other)

    def __rand__(self, other: str) -> Node:
        return AllOf(other, self)

    def __ror__(self, other: str) -> Node:
        return AnyOf(other, self)

    def __invert__(self) -> Node:
        return NoneOf(self)


Query = str | Node


class Text(Node):
    """Plain text, analyzed into terms with stop words removed. A `str` passed as a query is equivalent.

    Args:
        text: The query text. Punctuation is never syntax.

    Raises:
        QueryError: If `text` is not a string.
    """

    __slots__ = ("text",)
    operator = "text"

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise QueryError(f"a query must be a string or a query node, not {type(text).__name__}")
        self.operands, self.depth, self.text = (), 0, text

    def __str__(self) -> str:
        return f"#text({quote_string(self.text)})"


class Operator(Node):
    """Base class of operators whose only arguments are their operands.

    Args:
        *operands: One or more nodes or strings.

    Raises:
        QueryError: If there is no operand.
    """

    __slots__ = ()

    def __init__(self, *operands: Query) -> None:
        super().__init__(to_operands(self, operands))


class AllOf(Operator):
    """Boolean AND of one or more queries.

    Like `AnyOf` and `NoneOf`, it selects documents, which the terms that are not negated then rank. Under a model
    whose scores are beliefs, it is the corresponding inference network operator.
    """

    __slots__ = ()
    operator = "allof"


class AnyOf(Operator):
    """Boolean OR of one or more queries. See `AllOf` for scoring."""

    __slots__ = ()
    operator = "anyof"


class NoneOf(Operator):
    """Boolean NOT: the documents that match none of the operands. See `AllOf` for scoring."""

    __slots__ = ()
    operator = "noneof"


def to_node(query: Query) -> Node:
    """Return a node unchanged, or wrap a string in `Text` without parsing it. Other types raise `QueryError`."""
    return query if isinstance(query, Node) else Text(query)


def to_operands(parent: Node, queries: Iterable[Query]) -> tuple[Node, ...]:
    """Convert `queries` to nodes, raising QueryError if there are none."""
    operands = tuple(map(to_node, queries))
    if not operands:
        raise QueryError(f"{type(parent).__name__} needs at least one operand")
    return operands


def split_weights(pairs: tuple[Any, ...]) -> tuple[list[float], list[Any]]:
    """Return the weights and the operands of `(weight, operand)` pairs, or of one `{operand: weight}` mapping."""
    if len(pairs) == 1 and isinstance(pairs[0], Mapping):
        pairs = tuple((weight, operand) for operand, weight in pairs[0].items())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise QueryError("expected (weight, query) pairs, or one dict that maps queries to weights")
    return [weight for weight, _ in pairs], [operand for _, operand in pairs]


def validate_weights(weights: Iterable[float], operand_count: int, *, signed: bool = False) -> tuple[float, ...]:
    """Return one float per operand, not all 0, or raise QueryError. Only `signed` weights may be negative."""
    values = tuple([validate_real(weight, "a weight", -limits.MAX_WEIGHT if signed else 0) for weight in weights])
    if len(values) != operand_count or not any(values):
        raise QueryError(f"expected one weight for each of the {operand_count} operands, not all 0")
    return values


def validate_real(value: Any, description: str, low: float, high: float = limits.MAX_WEIGHT) -> float:
    """Return `value` as a float, or raise QueryError naming `description` unless `low <= value <= high`."""
    is_number: bool = type(value) is float or isinstance(value, Real)
    if not is_number or not low <= value <= high:
        raise QueryError(f"{description} must be a number from {low:g} to {high:g}, not {reprlib.repr(value)}")
    return float(value)


def validate_count(value: Any, description: str) -> int:
    """Return `value` as an int, or raise QueryError naming `description` unless `1 <= value < 2**30`."""
    is_integer: bool = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not is_integer or not 1 <= value < 1 << 30:
        raise QueryError(f"{description} must be a whole number, 1 or more, not {value!r}")
    return int(value)


def validate_field_names(fields: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct names in `fields` (one string or several) in order, or raise QueryError."""
    names = (fields,) if isinstance(fields, str) else tuple(fields)
    if not names or not all(isinstance(name, str) for name in names):
        raise QueryError(f"expected the names of one or more fields, not {fields!r}")
    return tuple(dict.fromkeys(names))


def quote_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def format_fields(fields: Iterable[str]) -> str:
    """Join field names with commas for the Indri syntax, quoting any that has a non-word character."""
    return ",".join(name if _UNQUOTED_FIELD_NAME.fullmatch(name) else quote_string(name) for name in fields)


def format_number(number: float) -> str:
    """Format `number` exactly and without an exponent, which the Indri grammar does not accept."""
    return format(Decimal(repr(number)), "f").removesuffix(".0")


def format_weighted(operator: str, weights: Iterable[float], operands: Iterable[Node]) -> str:
    pairs = (f"{format_number(weight)} {operand}" for weight, operand in zip(weights, operands, strict=True))
    return f"#{operator}({' '.join(pairs)})"


def _restore_node[NodeType: Node](
    node_type: type[NodeType], operands: tuple[Node, ...], parameters: tuple[object, ...]
) -> NodeType:
    """Build a node from operands and parameters that are already validated."""
    node = node_type.__new__(node_type)
    Node.__init__(node, operands)
    for name, value in zip(node_type._parameter_names, parameters, strict=True):
        setattr(node, name, value)
    return node
