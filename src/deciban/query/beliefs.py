"""Operators that combine the scores or beliefs of other nodes. The manual defines each under each model."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from deciban.core import limits
from deciban.core.errors import QueryError
from deciban.query.nodes import (
    Node,
    Operator,
    Query,
    format_fields,
    format_number,
    format_weighted,
    split_weights,
    to_node,
    to_operands,
    validate_count,
    validate_field_names,
    validate_real,
    validate_weights,
)


class Combine(Operator):
    """Combines one or more queries in the way that the model combines the terms of a plain query."""

    __slots__ = ()
    operator = "combine"


class Sum(Operator):
    """The mean of the beliefs of one or more queries or, under a model such as BM25, the sum of their scores."""

    __slots__ = ()
    operator = "sum"


class And(Operator):
    """The probability that all of one or more queries are true. Requires a model whose scores are probabilities."""

    __slots__ = ()
    operator = "and"


class Or(Operator):
    """The probability that any of one or more queries is true. Requires a model whose scores are probabilities."""

    __slots__ = ()
    operator = "or"


class Max(Operator):
    """The maximum of the scores of one or more queries."""

    __slots__ = ()
    operator = "max"


class Not(Node):
    """The probability that a query is false. Requires a model whose scores are probabilities.

    Args:
        query: The query to negate.
    """

    __slots__ = ()
    operator = "not"

    def __init__(self, query: Query) -> None:
        super().__init__((to_node(query),))


class Independent(Node):
    """Approximates inference in linear time by treating each occurrence of a repeated leaf as independent.

    Args:
        query: The network to approximate.
    """

    __slots__ = ()
    operator = "independent"

    def __init__(self, query: Query) -> None:
        super().__init__((to_node(query),))


class Weighted(Node):
    """Base class of operators that have one weight per operand."""

    __slots__ = ("weights",)

    def __init__(self, *pairs: tuple[float, Query] | Mapping[Any, float]) -> None:
        weights, operands = split_weights(pairs)
        super().__init__(to_operands(self, operands))
        self.weights = validate_weights(weights, len(operands), signed=type(self) is Weight)

    def __str__(self) -> str:
        return format_weighted(self.operator, self.weights, self.operands)


class Weight(Weighted):
    """`Combine` with weights: `Weight((0.8, a), (0.2, b))` or `Weight({a: 0.8, b: 0.2})`.

    Args:
        *pairs: `(weight, query)` pairs, or one mapping of queries to weights. A weight may be negative, unless the
            model's scores are beliefs.

    Raises:
        QueryError: If a weight is out of range, or all are 0.
    """

    __slots__ = ()
    operator = "weight"


class WeightedSum(Weighted):
    """`Sum` with weights.

    Args:
        *pairs: `(weight, query)` pairs, or one mapping of queries to weights.

    Raises:
        QueryError: If a weight is negative or too large, or all are 0.
    """

    __slots__ = ()
    operator = "wsum"


class Link(Node):
    """An inference network node with a custom link matrix.

    Args:
        matrix: P(true) for each state of the operands, nested or flat. `matrix[a][b]` applies when the first operand
            is `a` (0 or 1) and the second is `b`.
        *operands: From 1 to 12 queries.

    Raises:
        QueryError: If there are too many operands, or `matrix` does not hold `2 ** len(operands)` probabilities.
    """

    __slots__ = ("matrix",)

    def __init__(self, matrix: Any, *operands: Query) -> None:
        if len(operands) > limits.MAX_LINK_OPERANDS:
            raise QueryError(f"a link matrix has {len(operands)} operands; the limit is {limits.MAX_LINK_OPERANDS}")
        entries = tuple(
            validate_real(entry, "a link's probability", 0, 1) for entry in np.array(matrix, object).ravel()
        )
        if len(entries) != 1 << len(operands):
            raise QueryError(
                f"a link of {len(operands)} operands needs {1 << len(operands)} probabilities, not {len(entries)}"
            )
        super().__init__(to_operands(self, operands))
        self.matrix = entries

    def __str__(self) -> str:
        return f"#link[{' '.join(map(format_number, self.matrix))}]({' '.join(map(str, self.operands))})"


class Need(Node):
    """An information need with several formulations: their OR or, with `weights`, their weighted sum.

    Args:
        *formulations: One or more queries.
        weights: One non-negative weight per formulation.

    Raises:
        QueryError: If there is no formulation, or `weights` is invalid.
    """

    __slots__ = ("weights",)
    operator = "need"

    def __init__(self, *formulations: Query, weights: Iterable[float] | None = None) -> None:
        super().__init__(to_operands(self, formulations))
        self.weights = None if weights is None else validate_weights(weights, len(formulations))

    def __str__(self) -> str:
        return super().__str__() if self.weights is None else format_weighted("wneed", self.weights, self.operands)


class Filtered(Node):
    """Base class of operators whose operands are a Boolean condition and a scored query."""

    __slots__ = ()

    def __init__(self, test: Query, query: Query) -> None:
        super().__init__((to_node(test), to_node(query)))


class Require(Filtered):
    """Restricts a query to the documents that match a condition.

    Args:
        test: The condition, which adds nothing to the score.
        query: The query that scores documents.
    """

    __slots__ = ()
    operator = "filreq"


class Reject(Filtered):
    """Restricts a query to the documents that do not match a condition.

    Args:
        test: The condition, which adds nothing to the score.
        query: The query that scores documents.
    """

    __slots__ = ()
    operator = "filrej"


class Scope(Node):
    """Scores a query as if some fields were the whole document.

    Args:
        fields: One or more field names.
        query: The query, every leaf of which is restricted to `fields`.

    Raises:
        QueryError: If `fields` is empty or contains a non-string.
    """

    __slots__ = ("fields",)

    def __init__(self, fields: str | Iterable[str], query: Query) -> None:
        super().__init__((to_node(query),))
        self.fields = validate_field_names(fields)

    def __str__(self) -> str:
        return f"#scope[{format_fields(self.fields)}]({self.operands[0]})"


class Passages(Node):
    """Scores each document by its highest-scoring passage.

    Args:
        query: The query to score in each passage.
        width: The length of a passage, in words.
        step: The distance between the starts of consecutive passages, in words.

    Raises:
        QueryError: Unless `width` and `step` are integers with `1 <= step <= width`.
    """

    __slots__ = ("width", "step")  # noqa: RUF023

    def __init__(self, query: Query, width: int, step: int) -> None:
        if validate_count(step, "a passage's step") > validate_count(width, "a passage's width"):
            raise QueryError(
                f"a passage's step ({step}) must not exceed its width ({width}), or words would be skipped"
            )
        super().__init__((to_node(query),))
        self.width, self.step = width, step

    def __str__(self) -> str:
        return f"#scope[passage{self.width}:{self.step}]({self.operands[0]})"
