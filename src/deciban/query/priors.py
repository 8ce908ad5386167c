"""Query-independent document priors."""

from deciban.core.errors import QueryError
from deciban.query.nodes import Node, Query, format_fields, format_number, to_node, validate_field_names, validate_real


class DocumentPrior(Node):
    """Base class of priors that are computed from one stored field."""

    __slots__ = ("field",)

    def __init__(self, field: str) -> None:
        super().__init__()
        (self.field,) = validate_field_names([field])

    def __str__(self) -> str:
        numbers = [getattr(self, name) for name in self._parameter_names[1:]]
        return f"#{self.operator}({' '.join([format_fields([self.field]), *map(format_number, numbers)])})"


class Prior(DocumentPrior):
    """A prior whose log P(d) is stored in a numeric field.

    Args:
        field: The field name. A document without a value gets the minimum over the other documents.
    """

    __slots__ = ()
    operator = "prior"


class Popularity(DocumentPrior):
    """A prior with P(d) proportional to `(1 + count) ** strength`.

    Args:
        field: A field that holds a count, such as citations or clicks. A missing count is 0.
        strength: The exponent.

    Raises:
        QueryError: If `strength` is not from 0 to 100.
    """

    __slots__ = ("strength",)
    operator = "popularity"

    def __init__(self, field: str, strength: float = 1) -> None:
        super().__init__(field)
        self.strength = validate_real(strength, "a prior's strength", 0, 100)


class Recency(DocumentPrior):
    """A prior with P(d) that decays exponentially with the document's age.

    Args:
        field: A field of dates or years. A document without one gets the oldest date.
        half_life: The age, in days, that halves P(d).

    Raises:
        QueryError: If `half_life` is not from 1e-6 to 1e9.
    """

    __slots__ = ("half_life",)
    operator = "recency"

    def __init__(self, field: str, half_life: float = 365) -> None:
        super().__init__(field)
        self.half_life = validate_real(half_life, "a half-life in days", 1e-6)


class Given(Node):
    """Scores a query with a non-uniform prior. `search(query, prior=...)` builds this node.

    Args:
        prior: A `Prior`, `Popularity` or `Recency`.
        query: The query.

    Raises:
        QueryError: If `prior` is of another type.
    """

    __slots__ = ()
    operator = "given"

    def __init__(self, prior: DocumentPrior, query: Query) -> None:
        if not isinstance(prior, DocumentPrior):
            raise QueryError(f"a prior must be Prior, Popularity or Recency of a field, not {prior!r}")
        super().__init__((prior, to_node(query)))
