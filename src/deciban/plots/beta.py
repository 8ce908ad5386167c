"""A term's Beta posterior as judgments arrive."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from deciban.core.arrays import Float64Array
from deciban.core.errors import InputError
from deciban.core.extras import import_extra
from deciban.plots import style
from deciban.plots.canvas import create_plot
from deciban.plots.labels import format_label
from deciban.plots.style import BLUE, FONT_SIZE, GREY, PathLike
from deciban.probability import credible_interval, estimate
from deciban.probability.arguments import validate_count
from deciban.probability.estimates import compute_beta_parameters

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_DENSITIES = 5
_MAX_MARKERS = 60
_LEGEND_ABOVE: dict[str, Any] = {
    "loc": "lower center",
    "bbox_to_anchor": (0.5, 1),
    "columnspacing": 1,
    "handlelength": 1.4,
}


def beta_posteriors(
    observations: Sequence[bool], *, alpha: float = 0.5, term: str | None = None, path: PathLike | None = None
) -> Figure:
    """Draw a term's Beta posterior at up to five stages, and its estimate and 95% interval at every stage.

    Args:
        observations: For each judged document in turn, whether it has the term.
        alpha: The prior is Beta(α, α).
        term: The term's name, for the axis labels.
        path: A `.png` or `.svg` file to write.

    Returns:
        The figure.

    Raises:
        InputError: An observation is not a boolean, or `alpha` is not positive.
    """
    if any(observation not in (0, 1) for observation in observations):
        raise InputError("each observation must be true or false: whether a document has the term")
    if not validate_count("alpha", alpha) > 0:
        raise InputError("alpha must be more than 0, or the prior has no density to draw")
    present = np.cumsum([0, *observations], dtype=np.float64)
    quantity = "Probability of " + ("the term" if term is None else f"“{format_label(term, 20)}”")
    plot = create_plot(7.4, 3.3)
    left, right = plot.add_subplot(121), plot.add_subplot(122)
    style.style_axes(left, quantity, "Density")
    style.style_axes(right, "Documents judged", quantity)
    _draw_densities(left, present, alpha)
    _draw_estimates(right, present, alpha)
    return plot.finish(path)


def _draw_densities(axes: Axes, present: Float64Array, alpha: float) -> None:
    """Draw the Beta density at up to `_MAX_DENSITIES` evenly spaced judgment counts, starting with the prior.

    `present[n]` is the number of the first n documents that have the term, and the prior is Beta(`alpha`, `alpha`).
    """
    density = import_extra("scipy.stats", "plot").beta.pdf
    shades = import_extra("matplotlib", "plot").colormaps["Blues"]
    stages = np.unique(np.linspace(0, len(present) - 1, _MAX_DENSITIES).round().astype(int))
    p = np.linspace(0, 1, 1001)[1:-1]
    curves = [density(p, *compute_beta_parameters(present[judged], judged, alpha)) for judged in stages]
    axes.plot(p, curves[0], color=GREY, linestyle="--", linewidth=1.2)
    for judged, curve in zip(stages[1:], curves[1:], strict=True):
        axes.plot(p, curve, color=shades(0.25 + 0.75 * judged / stages[-1]), linewidth=1.6)
    axes.fill_between(p, curves[-1], color=BLUE, alpha=0.1, linewidth=0)
    # A density may rise without limit at 0 or 1. The scale then goes by its height at its mean.
    means = estimate(present[stages], stages, alpha)
    heights = [
        curve.max() if 0 < curve.argmax() < len(p) - 1 else 1.5 * np.interp(mean, p, curve)
        for mean, curve in zip(means, curves, strict=True)
    ]
    axes.set(xlim=(0, 1), ylim=(0, 1.1 * max(1, *heights)))
    names = ["prior", *(f"{present[judged]:,.0f} of {judged:,}" for judged in stages[1:])]
    style.add_legend(axes, axes.get_lines(), names, ncols=3, **_LEGEND_ABOVE)


def _draw_estimates(axes: Axes, present: Float64Array, alpha: float) -> None:
    """Draw the posterior mean and 95% interval after each judgment. The arguments are as in `_draw_densities`."""
    judged = np.arange(len(present))
    means, has_term = estimate(present, judged, alpha), np.diff(present) > 0
    band = axes.fill_between(judged, *credible_interval(present, judged, alpha), color=BLUE, alpha=0.15, linewidth=0)
    band.set_label("95% interval")
    axes.plot(judged, means, color=BLUE, linewidth=1.4, label="estimate")
    if 0 < len(has_term) <= _MAX_MARKERS:
        for name, mask, fill in ("term present", has_term, BLUE), ("term absent", ~has_term, "white"):
            axes.plot(judged[1:][mask], means[1:][mask], "o", color=BLUE, mfc=fill, ms=4.5, label=name)
    axes.set(xlim=(0, 1.02 * max(judged[-1], 1)), ylim=(0, 1))
    axes.locator_params(axis="x", integer=True, nbins=6)
    axes.legend(ncols=2, frameon=False, fontsize=FONT_SIZE, **_LEGEND_ABOVE)
