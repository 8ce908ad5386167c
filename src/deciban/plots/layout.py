"""The layered layout of an inference network: leaves in the first column, and each operator right of its inputs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np


class NetworkNode(Protocol):
    """A node of a query's tree, as it stands for one document. Leaves with the same label are one variable."""

    @property
    def label(self) -> str: ...

    @property
    def value(self) -> float:
        """Its belief or score, or NaN if it has none."""

    @property
    def weight(self) -> float | None:
        """The weight of the arc to its parent, or None if the arc is unweighted."""

    @property
    def is_leaf(self) -> bool: ...

    @property
    def count(self) -> float:
        """A leaf's occurrences in the document."""

    @property
    def children(self) -> Sequence[NetworkNode]: ...


@dataclass(eq=False)
class LayoutNode:
    node: NetworkNode | None
    """None for a dummy node, which routes an arc through a column clear of the other nodes."""
    inputs: list[tuple[LayoutNode, float | None]] = field(default_factory=list)
    """Nodes of the previous column, with the weights of their arcs."""
    column: int = 0
    row: float = 0
    repeats: list[NetworkNode] = field(default_factory=list)
    """A leaf's later occurrences in the query."""


def compute_layout(root: NetworkNode) -> list[list[LayoutNode]]:
    """Return the nodes of each column, including dummy nodes, from the leaves to `root`.

    Leaves with the same label share one node. The `row` values within a column differ by at least 1.
    """
    columns: dict[int, list[LayoutNode]] = defaultdict(list)
    leaves: dict[str, LayoutNode] = {}

    def add_node(layout_node: LayoutNode) -> LayoutNode:
        columns[layout_node.column].append(layout_node)
        return layout_node

    def extend_to_column(layout_node: LayoutNode, column: int) -> LayoutNode:
        while layout_node.column < column:
            layout_node = add_node(LayoutNode(None, [(layout_node, None)], layout_node.column + 1))
        return layout_node

    def visit_node(node: NetworkNode) -> LayoutNode:
        if node.is_leaf:
            if node.label in leaves:
                leaves[node.label].repeats.append(node)
            else:
                leaves[node.label] = add_node(LayoutNode(node))
            return leaves[node.label]
        inputs = [(visit_node(child), child.weight) for child in node.children]
        if not inputs:
            return add_node(LayoutNode(node))
        before = max(layout_node.column for layout_node, _ in inputs)
        return add_node(
            LayoutNode(
                node, [(extend_to_column(layout_node, before), weight) for layout_node, weight in inputs], before + 1
            )
        )

    visit_node(root)
    for row, layout_node in enumerate(columns[0]):
        layout_node.row = row
    for column in range(1, len(columns)):
        _assign_rows(columns[column])
    return [columns[column] for column in range(len(columns))]


def _assign_rows(layout_nodes: list[LayoutNode]) -> None:
    """Set each node's `row` near the mean row of its inputs, at least 1 apart, and sort `layout_nodes` in place."""
    for layout_node in layout_nodes:
        layout_node.row = float(np.mean([source.row for source, _ in layout_node.inputs]))
    layout_nodes.sort(key=lambda layout_node: layout_node.row)
    ranks = np.arange(len(layout_nodes))
    # Rows are a unit apart if and only if `slack` is non-decreasing, as both envelopes and their mean are.
    slack = np.array([layout_node.row for layout_node in layout_nodes]) - ranks
    pushed_down, pushed_up = np.maximum.accumulate(slack), np.minimum.accumulate(slack[::-1])[::-1]
    for layout_node, row in zip(layout_nodes, ranks + (pushed_down + pushed_up) / 2, strict=True):
        layout_node.row = float(row)
