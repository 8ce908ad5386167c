"""The result of `Index.explain`, and its text, HTML, JSON and plot representations."""

import dataclasses
import html
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from os import PathLike
from typing import Any, NamedTuple

from deciban import probability
from deciban.core.display import Table, format_html_table, format_text_table, replace_control_characters
from deciban.probability.scales import DECIBANS_PER_NAT

_COLUMN_ATTRIBUTES = {
    "count": "count",
    "length": "length",
    "df": "document_frequency",
    "relevant": "in_relevant",
    "not relevant": "in_not_relevant",
    "value": "value",
    "weight": "weight",
    "contribution": "contribution",
}


@dataclass
class ExplanationNode:
    """One node of the query tree, evaluated in one document. The attributes from `count` on apply only to leaves.

    Attributes:
        label: The term, or the name of the operator.
        value: The node's score or belief, NaN if it has no score, or 1 or 0 for a condition.
        weight: The node's weight in its parent's sum, if it has one.
        contribution: The node's additive part of the document's score, or None if an ancestor is not a sum.
        children: The node's operands.
        is_leaf: Whether the node is a leaf of the query, such as a term or a phrase.
        count: The term frequency in this document.
        length: The document length that the model uses.
        document_frequency: The number of documents that contain the term.
        collection_frequency: The number of occurrences of the term in the collection.
        in_relevant: The number of documents judged relevant that contain the term, if feedback counted them.
        in_not_relevant: The number of documents judged not relevant that contain the term, if feedback counted them.
    """

    label: str
    value: float
    weight: float | None = None
    contribution: float | None = None
    children: list[ExplanationNode] = field(default_factory=list)
    is_leaf: bool = False
    count: float = 0
    length: float | None = None
    document_frequency: int | None = None
    collection_frequency: float | None = None
    in_relevant: int | None = None
    in_not_relevant: int | None = None

    def walk(self, depth: int = 0) -> Iterator[tuple[int, ExplanationNode]]:
        """Yield `(depth, node)` for this node and its descendants in preorder, counting depths from `depth`."""
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)

    def parts(self) -> list[ExplanationNode]:
        """Return the deepest descendants whose contributions sum to this node's, or this node if there are none."""
        parts = [part for child in self.children if child.contribution is not None for part in child.parts()]
        return parts or [self]


class OddsStep(NamedTuple):
    """One update of a document's log odds.

    Attributes:
        label: The evidence that causes the update.
        log_odds: The log likelihood ratio of the evidence, multiplied by its weight in the query.
    """

    label: str
    log_odds: float


@dataclass
class Odds:
    """The updates from the prior to the posterior probability of relevance, under a model whose scores are log odds.

    Attributes:
        prior: The probability of relevance before any evidence.
        steps: The updates, in order.
    """

    prior: float
    steps: list[OddsStep]

    @property
    def posterior(self) -> float:
        """The probability of relevance after all steps."""
        return self.accumulate_probabilities()[-1]

    def accumulate_probabilities(self) -> list[float]:
        """Return the prior probability, followed by the probability after each step."""
        totals = accumulate((step.log_odds for step in self.steps), initial=probability.log_odds(self.prior))
        return [probability.from_log_odds(total) for total in totals]


@dataclass(repr=False)
class Explanation:
    """The breakdown of one document's score for one query. It prints as a table, and renders as HTML in a notebook.

    Attributes:
        id: The document's id.
        query: The query that was executed, after any feedback.
        model: The scoring model and its parameters.
        score: The document's score, or None if the document fails a condition in the query.
        rank: The document's rank, counted from 1, or None if it is not in the top `k`.
        reason: Why the document was not returned, or None if it was.
        root: The evaluated query tree.
        odds: The updates of the log odds, or None unless the model's scores are log odds.
    """

    id: str
    query: str
    model: str
    score: float | None
    rank: int | None
    reason: str | None
    root: ExplanationNode
    odds: Odds | None = None

    @property
    def returned(self) -> bool:
        """Whether the document is in the top `k`."""
        return self.rank is not None

    @property
    def parts(self) -> list[ExplanationNode]:
        """The deepest nodes whose contributions sum to the score."""
        return self.root.parts()

    def to_dict(self) -> dict[str, Any]:
        """Return the explanation as JSON-compatible values, with None for each number that is not finite."""
        fields = dataclasses.asdict(dataclasses.replace(self, odds=None)) | {"returned": self.returned}
        if self.odds:
            steps = [step._asdict() for step in self.odds.steps]
            fields["odds"] = {"prior": self.odds.prior, "steps": steps, "posterior": self.odds.posterior}
        json_values: dict[str, Any] = json.loads(json.dumps(fields), parse_constant=lambda _: None)
        return json_values

    def to_json(self) -> str:
        """Return `to_dict()` as a JSON string."""
        return json.dumps(self.to_dict())

    def plot(self, path: str | PathLike[str] | None = None) -> Any:
        """Plot each contribution as an arrow, along the log-odds axis if the model has one. Requires the `plot` extra.

        Args:
            path: A `.png` or `.svg` file in which to save the figure.

        Returns:
            A Matplotlib figure.
        """
        from deciban.plots import evidence_arrows

        if self.odds:
            start = probability.log_odds(self.odds.prior)
            return evidence_arrows(self.odds.steps, start=start, log_odds=True, title=self._title, path=path)
        steps = [(_format_label(part), part.contribution) for part in self.parts if part.contribution is not None]
        return evidence_arrows(steps, start=0, log_odds=False, title=self._title, path=path)

    def plot_network(self, path: str | PathLike[str] | None = None) -> Any:
        """Plot the query's inference network, with each node's value in this document. Requires the `plot` extra.

        Args:
            path: A `.png` or `.svg` file in which to save the figure.

        Returns:
            A Matplotlib figure.
        """
        from deciban.plots import network

        return network(self.root, title=self._title, path=path)

    def __repr__(self) -> str:
        return "\n\n".join([self._format_heading(), *map(format_text_table, self._build_tables())])

    def _repr_html_(self) -> str:
        heading = html.escape(self._format_heading()).replace("\n", "<br>")
        return f"<p>{heading}</p>" + "".join(map(format_html_table, self._build_tables()))

    @property
    def _title(self) -> str:
        return f"Document {self.id} under {self.model}"

    def _format_heading(self) -> str:
        score = "no score" if self.score is None else f"score {self.score:.4f}"
        status = f"Rank {self.rank}" if self.returned else f"Not returned: {self.reason}"
        return "\n".join(map(replace_control_characters, [f"{self._title}: {score}", status]))

    def _build_tables(self) -> list[Table]:
        return [_build_node_table(self.root), *([_build_odds_table(self.odds)] if self.odds else [])]


def _build_node_table(root: ExplanationNode) -> Table:
    """Return one row per node, omitting the columns that are empty in every row."""
    rows = [
        ["  " * depth + node.label, *(_format_cell(node, attribute) for attribute in _COLUMN_ATTRIBUTES.values())]
        for depth, node in root.walk()
    ]
    used_columns = [column for column, cells in enumerate(zip(*rows, strict=True)) if any(cells)]
    return [[row[column] for column in used_columns] for row in (["evidence", *_COLUMN_ATTRIBUTES], *rows)]


def _build_odds_table(odds: Odds) -> Table:
    def format_row(label: str, log_odds: float, cumulative: float, sign: str = "") -> list[str]:
        return [label, f"{log_odds:{sign}.3f}", f"{log_odds * DECIBANS_PER_NAT:{sign}.1f}", f"{cumulative:.3g}"]

    start, (_, *probabilities) = float(probability.log_odds(odds.prior)), odds.accumulate_probabilities()
    return [
        ["step", "log odds", "decibans", "probability"],
        format_row("prior", start, odds.prior),
        *(format_row(*step, cumulative, "+") for step, cumulative in zip(odds.steps, probabilities, strict=True)),
        format_row("posterior", start + sum(step.log_odds for step in odds.steps), odds.posterior),
    ]


def _format_label(node: ExplanationNode) -> str:
    """Return the node's label, followed by "absent" for a leaf that does not occur in the document."""
    return f"{node.label} absent" if node.is_leaf and not node.count else node.label


def _format_cell(node: ExplanationNode, attribute: str) -> str:
    value = getattr(node, attribute)
    if value is None or (attribute == "count" and not node.is_leaf):
        return ""
    if attribute in ("value", "contribution"):
        return "none" if math.isnan(value) else f"{value + 0:.4f}"
    return f"{value:,.0f}" if value == int(value) else f"{value:.4g}"
