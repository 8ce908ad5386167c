"""The colours, line styles and legends that the plots share."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deciban.core.errors import InputError
from deciban.plots.labels import format_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend
    from matplotlib.lines import Line2D

PathLike = str | os.PathLike[str]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREEN, PINK, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
INK, GREY, FAINT = "#222222", "#777777", "#e4e4e4"
FONT_SIZE = 9
LEGEND_BESIDE: dict[str, Any] = {
    "loc": "upper left",
    "bbox_to_anchor": (1.02, 1),
    "borderaxespad": 0,
    "handlelength": 2.6,
}
"""For a legend."""


def format_of(path: Path) -> str:
    """Return `png` or `svg` according to the suffix of `path`. Raises `InputError` for any other suffix."""
    if path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"{path}: a plot's name must end in .png or .svg")
    return path.suffix[1:].lower()


def style_axes(axes: Axes, x_label: str, y_label: str) -> None:
    """Set the axis labels and font sizes, hide the top and right spines, and draw the grid below the data."""
    axes.set_xlabel(x_label, size=FONT_SIZE)
    axes.set_ylabel(y_label, size=FONT_SIZE)
    axes.tick_params(labelsize=FONT_SIZE)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)


def get_line_style(index: int) -> dict[str, Any]:
    """Return the style of the line at `index`. Lines differ in dashes as well as colour, for greyscale printing."""
    colours = BLUE, RED, GREEN, PINK, ORANGE, SKY, INK
    return {"color": colours[index % len(colours)], "linestyle": ("-", "--", "-.", ":")[index % 4], "linewidth": 1.6}


def get_marker(index: int) -> str:
    """Return the Matplotlib marker of the line at `index`, cycling through five shapes."""
    return "os^Dv"[index % 5]


def add_legend(axes: Axes, lines: Sequence[Line2D], names: Sequence[str], **options: Any) -> Legend:
    """Add and return a legend of `lines`, with `names` shortened by `format_label`. `options` go to `Axes.legend`."""
    settings: dict[str, Any] = {
        "frameon": False,
        "fontsize": FONT_SIZE,
        "title_fontsize": FONT_SIZE,
        "alignment": "left",
    }
    legend = axes.legend(lines, [""] * len(lines), **settings, **options)
    # Named afterwards, since Matplotlib leaves out a name that starts with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(format_label(name))
    return legend
