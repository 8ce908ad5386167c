"""The query plan: a tree whose words are analyzed into terms, and whose operators are resolved for one model."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from deciban.analysis.analyzer import STOP_PREFIX
from deciban.query.priors import DocumentPrior

# The kinds of `CompoundLeaf`. The values are the names of the Indri operators.
ORDERED = "od"
UNORDERED = "uw"
SYNONYMS = "syn"
IN_FIELDS = "field"
WHOLE_FIELD = "any"
FILTER = "where"
CONTEXT = "context"


class CompoundLeaf(NamedTuple):
    """A leaf other than a single term. Only the attributes that apply to its `kind` are set."""

    kind: str
    operands: tuple[Leaf, ...] = ()
    width: int | None = None
    """Of a window. None is unlimited."""
    weights: tuple[float, ...] = ()
    """Of synonyms. If empty, every occurrence counts as 1."""
    fields: tuple[str, ...] = ()
    filter_text: str = ""


Leaf = str | CompoundLeaf
"""A term or a compound match, which is the cache key of its postings. A `CONTEXT` is never an operand."""

EMPTY_LEAF = CompoundLeaf(SYNONYMS)
"""A leaf that matches no document."""


def iter_terms(leaf: Leaf) -> Iterator[str]:
    if isinstance(leaf, str):
        yield leaf
    else:
        for operand in leaf.operands:
            yield from iter_terms(operand)


def get_context(leaf: Leaf) -> tuple[str, ...] | None:
    """Return the fields that `leaf` is scored in, or None for the whole document."""
    return leaf.fields if type(leaf) is CompoundLeaf and leaf.kind == CONTEXT else None


def format_leaf(leaf: Leaf) -> str:
    """Format `leaf` in Indri's notation, for explanations and error messages."""
    if isinstance(leaf, str):
        return leaf.removeprefix(STOP_PREFIX)
    kind, operands = leaf.kind, " ".join(map(format_leaf, leaf.operands))
    if kind in (IN_FIELDS, CONTEXT):
        return f"{operands}.({','.join(leaf.fields)})" if kind == CONTEXT else f"{operands}.{leaf.fields[0]}"
    if kind == SYNONYMS:
        return f"{{{operands}}}"
    if kind in (ORDERED, UNORDERED):
        return f"#1({operands})" if (kind, leaf.width) == (ORDERED, 1) else f"#{kind}{leaf.width or ''}({operands})"
    return f"#{kind}({leaf.filter_text if kind == FILTER else leaf.fields[0]})"


# The kinds of `PlanNode`. The values are labels in explanations.
LEAF = "leaf"
PRIOR = "prior"
ADD = "add"  # A weighted sum of scores or log beliefs.
MEAN = "combine"  # A weighted mean of log beliefs.
MIXTURE = "sum"  # A weighted mean of beliefs.
AND, OR, NOT, MAX, INDEPENDENT = "and", "or", "not", "max", "independent"
LINK = "link"
PASSAGES = "passages"
GIVEN = "given"  # The children are a prior and a query.
REQUIRE = "require"  # The children are a condition and a query. Matches the documents that match both.
SELECT = "select"  # The same children. Matches the documents that match the condition; the query only scores.
ALL, ANY, NONE = "all of", "any of", "none of"  # A condition is a tree of these and `LEAF`.

_SIGNS = {NOT: -1, NONE: -1, LINK: 0}


class PlanNode(msgspec.Struct, frozen=True):
    """A node of the plan. Only the attributes that apply to its `kind` are set."""

    kind: str
    children: tuple[PlanNode, ...] = ()
    leaf: Leaf = EMPTY_LEAF
    weights: tuple[float, ...] = ()
    """One per child of a weighted sum or mean."""
    prior: DocumentPrior | None = None
    link_matrix: tuple[float, ...] = ()
    """In row-major order."""
    passage_width: int = 0
    passage_step: int = 0


def iter_leaves(node: PlanNode) -> Iterator[Leaf]:
    if node.kind == LEAF:
        yield node.leaf
    for child in node.children:
        yield from iter_leaves(child)


def iter_positive_leaves(node: PlanNode, sign: int = 1) -> Iterator[Leaf]:
    """Yield the leaves that can raise a score: those under an even number of negations, or under any link matrix.

    `sign` is the polarity of `node` in the recursion: 1, -1 if negated, or 0 under a link matrix.
    """
    if node.kind == LEAF and sign >= 0:
        yield node.leaf
    for child in node.children:
        yield from iter_positive_leaves(child, sign * _SIGNS.get(node.kind, 1))


def matches_without_terms(condition: PlanNode) -> bool:
    """Return whether `condition` is true for a document that matches none of its leaves."""
    results = map(matches_without_terms, condition.children)
    return all(results) if condition.kind == ALL else any(results) != (condition.kind == NONE)
