"""A query's inference network, with each node's belief for one document."""

import math
from collections import defaultdict
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deciban.core.errors import InputError
from deciban.plots.canvas import create_plot
from deciban.plots.labels import format_label, format_number, measure_text_width
from deciban.plots.layout import LayoutNode, NetworkNode, compute_layout
from deciban.plots.style import BLUE, FONT_SIZE, GREY, INK, PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_LAYOUT_NODES = 600
# In inches, as are the axes' own units.
_ROW_HEIGHT, _BOX_HEIGHT, _COLUMN_GAP, _PADDING, _CHARACTER_WIDTH, _DOCUMENT_WIDTH = 0.36, 0.27, 1.05, 0.09, 0.078, 0.85

_PRESENT_STYLE = {"fc": "#d9eaf5", "ec": BLUE}
_ABSENT_STYLE = {"fc": "white", "ec": GREY, "ls": (0, (3, 2))}
_OPERATOR_STYLE = {"fc": "#f2f2f2", "ec": GREY}
_TERMINAL_STYLE = {"fc": "#fdf0d5", "ec": INK}
_ARC_STYLE: dict[str, Any] = {"color": GREY, "lw": 0.9, "snap": False}
_PRESENT_ARC_STYLE = _ARC_STYLE | {"color": BLUE}
_ABSENT_ARC_STYLE = _ARC_STYLE | {"color": "#aaaaaa", "ls": _ABSENT_STYLE["ls"]}

_Point = tuple[float, float]


class _Box(NamedTuple):
    left: float
    right: float
    y: float


class _Arc(NamedTuple):
    """An S-curve that bends between the fractions `bend_from` and `bend_to` of its length."""

    start: _Point
    end: _Point
    bend_from: float
    bend_to: float

    def get_point(self, fraction: Any) -> tuple[Any, Any]:
        """Return the (x, y) at `fraction`, a scalar or array from 0 to 1, of the arc's horizontal extent."""
        (x, y), (to_x, to_y) = self.start, self.end
        bent = np.clip((fraction - self.bend_from) / (self.bend_to - self.bend_from), 0, 1)
        return x + (to_x - x) * fraction, y + (to_y - y) * bent**2 * (3 - 2 * bent)


def network(root: NetworkNode, *, title: str, path: PathLike | None = None) -> Figure:
    """Draw a query's inference network: the document, the leaves, and the operators up to the root.

    An arc from the document shows the leaf's count, and is dashed if that is 0. Other arcs show their weights.

    Args:
        root: The root of the query's tree.
        title: The figure's title.
        path: A `.png` or `.svg` file to write.

    Returns:
        The figure.

    Raises:
        InputError: The network has more than about 600 nodes.
    """
    layout_nodes = compute_layout(root)
    if sum(map(len, layout_nodes)) > _MAX_LAYOUT_NODES:
        raise InputError(f"the network is too large to draw: the limit is about {_MAX_LAYOUT_NODES} nodes")
    widths = [max(map(_compute_box_width, column)) for column in layout_nodes]
    lefts = accumulate((width + _COLUMN_GAP for width in widths), initial=_DOCUMENT_WIDTH + _COLUMN_GAP)
    boxes = {
        layout_node: _Box(left, left + width, layout_node.row * _ROW_HEIGHT)
        for column, left, width in zip(layout_nodes, lefts, widths, strict=False)
        for layout_node in column
    }
    heights, right = [box.y for box in boxes.values()], boxes[layout_nodes[-1][0]].right
    plot = create_plot(right + 0.3, max(heights) - min(heights) + _ROW_HEIGHT + 0.5)
    plot.suptitle(format_label(title, int(10 * right)), size=FONT_SIZE + 1)
    axes = plot.add_subplot(
        xlim=(-0.1, right + 0.1), ylim=(max(heights) + _ROW_HEIGHT / 2, min(heights) - _ROW_HEIGHT / 2)
    )
    axes.set_axis_off()
    _draw_document(axes, {layout_node: boxes[layout_node] for layout_node in layout_nodes[0]})
    _draw_arcs(axes, boxes)
    for layout_node, box in boxes.items():
        if (node := layout_node.node) is not None:
            properties = (
                (_PRESENT_STYLE if node.count else _ABSENT_STYLE)
                if node.is_leaf
                else _TERMINAL_STYLE
                if node is root
                else _OPERATOR_STYLE
            )
            _draw_box(axes, box, format_label(node.label), _format_belief(node, *layout_node.repeats), properties)
    return plot.finish(path)


def _draw_document(axes: Axes, first_column: dict[LayoutNode, _Box]) -> None:
    """Draw the document's box, and an arc to each leaf in `first_column`, labeled with its count unless that is 0."""
    middle = (len(first_column) - 1) * _ROW_HEIGHT / 2
    _draw_box(axes, _Box(0, _DOCUMENT_WIDTH, middle), "document", "", _TERMINAL_STYLE)
    for layout_node, box in first_column.items():
        if (node := layout_node.node) is not None and node.is_leaf:
            arc = _Arc((_DOCUMENT_WIDTH, middle), (box.left, box.y), 0.04, 0.66)
            _draw_arc(axes, arc, _PRESENT_ARC_STYLE if node.count else _ABSENT_ARC_STYLE)
            if node.count:
                _draw_text(axes, arc.get_point(0.76), f"×{node.count:g}")


def _draw_arcs(axes: Axes, boxes: dict[LayoutNode, _Box]) -> None:
    targets: dict[LayoutNode, list[tuple[LayoutNode, float | None]]] = defaultdict(list)
    for layout_node in sorted(boxes, key=lambda layout_node: layout_node.row):
        for source, weight in layout_node.inputs:
            targets[source].append((layout_node, weight))
    for source, arcs in targets.items():
        box = boxes[source]
        if source.node is None:
            axes.plot([box.left, box.right], [box.y, box.y], **_ARC_STYLE)
        for index, (target, weight) in enumerate(arcs):
            start = box.right, box.y + _BOX_HEIGHT * ((index + 0.5) / len(arcs) - 0.5)
            arc = _Arc(start, (boxes[target].left, boxes[target].y), 0.04 if weight is None else 0.36, 0.9)
            _draw_arc(axes, arc, _ARC_STYLE, head=target.node is not None)
            if weight is not None:  # With many arcs, label them further along, where they have diverged.
                _draw_text(axes, arc.get_point(0.22 if len(arcs) <= 2 else 0.65), format_number(weight))


def _draw_arc(axes: Axes, arc: _Arc, properties: dict[str, Any], head: bool = True) -> None:
    """Draw `arc` with the Matplotlib line `properties`, and with an arrowhead if `head` is true."""
    axes.plot(*arc.get_point(np.linspace(0, 1, 60)), **properties)
    if head:
        axes.plot(arc.end[0] - 0.035, arc.end[1], marker=">", ms=4.5, mew=0, color=properties["color"])


def _draw_text(axes: Axes, point: _Point, text: str) -> None:
    backing = {"fc": "white", "ec": "none", "pad": 0.8}
    axes.text(*point, text, size=FONT_SIZE - 1.5, ha="center", va="center", color=INK, bbox=backing)


def _draw_box(axes: Axes, box: _Box, name: str, belief: str, properties: dict[str, Any]) -> None:
    from matplotlib.patches import FancyBboxPatch

    corner, shape = (box.left, box.y - _BOX_HEIGHT / 2), "round,pad=0,rounding_size=0.06"
    axes.add_patch(FancyBboxPatch(corner, box.right - box.left, _BOX_HEIGHT, shape, lw=0.9, zorder=2.5, **properties))
    axes.text(box.left + _PADDING, box.y, name, size=FONT_SIZE, va="center_baseline")
    axes.text(box.right - _PADDING, box.y, belief, size=FONT_SIZE, va="center_baseline", ha="right", weight="bold")


def _compute_box_width(layout_node: LayoutNode) -> float:
    """Return the width in inches that fits the node's label and belief, or 0 for a dummy node."""
    if layout_node.node is None:
        return 0
    return 2 * _PADDING + _CHARACTER_WIDTH * (
        measure_text_width(format_label(layout_node.node.label))
        + len(_format_belief(layout_node.node, *layout_node.repeats))
        + 2
    )


def _format_belief(*mentions: NetworkNode) -> str:
    """Format the distinct values of `mentions`, the occurrences of one node, joined by ` / `. NaN becomes a dash."""
    return " / ".join(dict.fromkeys("–" if math.isnan(node.value) else format_number(node.value) for node in mentions))
