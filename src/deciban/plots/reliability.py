"""The reliability diagram: how often hits are relevant, against the probability that they were given."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from deciban.core.arrays import Float64Array
from deciban.core.errors import InputError
from deciban.plots import style
from deciban.plots.canvas import create_plot
from deciban.plots.labels import format_label, measure_text_width
from deciban.plots.style import PathLike
from deciban.probability.arguments import validate_probability

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Z = 1.96
_BIN_WIDTH = 0.1


def reliability_diagram(
    systems: Mapping[str, Sequence[tuple[int, float, float]]],
    *,
    captions: Mapping[str, str] | None = None,
    path: PathLike | None = None,
) -> Figure:
    """Draw each system's observed relevance against its predicted probability, above a histogram.

    Args:
        systems: By name, for each non-empty tenth of the range: the hit count, mean probability and fraction relevant.
        captions: By name, a line to show under it in the legend.
        path: A `.png` or `.svg` file to write.

    Returns:
        The figure.

    Raises:
        InputError: There is no system, or a bin has no hits.
    """
    if not systems or not all(bins and all(hits > 0 for hits, _, _ in bins) for bins in systems.values()):
        raise InputError("the plot needs at least one system, and one or more hits in each of its bins")
    names = ["\n".join(filter(None, [format_label(name), (captions or {}).get(name)])) for name in systems]
    widest = max(measure_text_width(line) for name in [*names, "Perfect calibration"] for line in name.split("\n"))
    plot = create_plot(4.5 + 0.07 * widest, max(4.6, 1 + 0.4 * len(names)))
    curves, counts = plot.subplots(2, sharex=True, height_ratios=(4.5, 1))
    style.style_axes(curves, "", "Share that is relevant")
    style.style_axes(counts, "Probability of relevance", "Hits")
    (ideal,) = curves.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.8, linestyle=(0, (2, 2)))
    lines, width = [], 0.9 * _BIN_WIDTH / len(systems)
    for index, bins in enumerate(systems.values()):
        hits, *shares = np.array(bins, np.float64).T
        predicted, observed = (validate_probability("a bin's value", share) for share in shares)
        properties = style.get_line_style(index)
        curves.vlines(
            predicted, *_compute_wilson_interval(observed, hits), color=properties["color"], linewidth=0.9, alpha=0.6
        )
        lines += curves.plot(
            predicted, observed, marker=style.get_marker(index), ms=4, clip_on=False, zorder=3, **properties
        )
        edges = np.minimum(np.floor(predicted / _BIN_WIDTH + 1e-9), 1 / _BIN_WIDTH - 1) * _BIN_WIDTH
        counts.bar(edges + 0.05 * _BIN_WIDTH + index * width, hits, width, align="edge", color=properties["color"])
    curves.set(xlim=(0, 1), ylim=(0, 1))
    curves.grid(color=style.FAINT)
    counts.locator_params(axis="y", nbins=3, integer=True)
    legend = style.add_legend(
        curves, [*lines, ideal], [*systems, "Perfect calibration"], labelspacing=1, **style.LEGEND_BESIDE
    )
    for text, name in zip(legend.get_texts(), names, strict=False):
        text.set_text(name)
    plot.align_ylabels()
    return plot.finish(path)


def _compute_wilson_interval(share: Float64Array, count: Float64Array) -> tuple[Float64Array, ...]:
    """Return the lower and upper bounds of Wilson's (1927) 95% interval for the proportion `share` of `count` trials.

    The interval has a non-zero width even if `share` is 0 or 1.
    """
    centre = share * count + _Z**2 / 2
    spread = _Z * np.sqrt(count * share * (1 - share) + _Z**2 / 4)
    return (centre - spread) / (count + _Z**2), (centre + spread) / (count + _Z**2)
