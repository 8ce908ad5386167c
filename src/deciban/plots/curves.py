"""Line charts: precision against recall, posterior against prior, and a review's progress."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from deciban.core.errors import InputError
from deciban.plots import style
from deciban.plots.canvas import create_plot
from deciban.plots.labels import format_label, format_number, format_power_of_ten, measure_text_width
from deciban.plots.style import BLUE, FONT_SIZE, RED, PathLike
from deciban.probability import decibans, posterior
from deciban.probability.arguments import validate_probability, validate_ratio

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from deciban.plots.figure import Plot

_MAX_MARKERS = 21


def precision_recall(curves: Mapping[str, Sequence[float]], *, path: PathLike | None = None) -> Figure:
    """Draw precision against recall for each system.

    Args:
        curves: By system name, the interpolated precision at evenly spaced recall levels from 0 to 1.
        path: A `.png` or `.svg` file to write.

    Returns:
        The figure.

    Raises:
        InputError: There is no curve, or one has fewer than two points or a value outside 0 to 1.
    """
    precisions = [validate_probability("precision", curve) for curve in curves.values()]
    if not precisions or any(curve.ndim != 1 or len(curve) < 2 for curve in precisions):
        raise InputError("the plot needs at least one system, with a precision at two or more levels of recall")
    plot, axes = _create_plot_sized_for_legend(list(curves), "Recall", "Interpolated precision")
    for index, curve in enumerate(precisions):
        marker = style.get_marker(index) if len(curve) <= _MAX_MARKERS else None
        axes.plot(
            np.linspace(0, 1, len(curve)), curve, marker=marker, ms=4, clip_on=False, **style.get_line_style(index)
        )
    axes.set(xlim=(0, 1), ylim=(0, math.ceil(10 * max(0.1, *map(np.max, precisions))) / 10))
    style.add_legend(axes, axes.get_lines(), list(curves), **style.LEGEND_BESIDE)
    return plot.finish(path)


def posterior_curves(ratios: Iterable[float], *, path: PathLike | None = None) -> Figure:
    """Draw the posterior against the prior, which is on a log scale.

    Args:
        ratios: The likelihood ratios, each of which gets a curve.
        path: A `.png` or `.svg` file to write.

    Returns:
        The figure.

    Raises:
        InputError: There is no ratio, or one is outside 1e-100 to 1e100.
    """
    ratio_array = validate_ratio(
        "a likelihood ratio", list(ratios) if isinstance(ratios, Iterable) else [ratios]
    ).ravel()
    if not len(ratio_array) or not np.all((ratio_array >= 1e-100) & (ratio_array <= 1e100)):
        raise InputError("the plot needs one or more likelihood ratios, each from 1e-100 to 1e100")
    descending_ratios = np.unique(ratio_array)[::-1]  # So that the legend is in the order of the curves.
    names = [
        f"{format_number(ratio, '.4g')} ({format_number(decibans(ratio), '+.1f')} db)" for ratio in descending_ratios
    ]
    plot, axes = _create_plot_sized_for_legend(names, "Prior probability", "Posterior probability")
    # Far enough for the strongest curve to start near 0.
    lowest = min(-4, -math.ceil(math.log10(descending_ratios[0])) - 2)
    priors = np.logspace(lowest, 0, 1001)
    for index, ratio in enumerate(descending_ratios):
        axes.plot(priors, posterior(priors, ratio), **style.get_line_style(index))
    axes.set(xscale="log", xlim=(priors[0], 1), ylim=(0, 1.01))
    exponents = range(0, lowest - 1, lowest // 8)
    axes.set_xticks([10.0**exponent for exponent in exponents], list(map(format_power_of_ten, exponents)))
    style.add_legend(axes, axes.get_lines(), names, title="Likelihood ratio", **style.LEGEND_BESIDE)
    return plot.finish(path)


def _create_plot_sized_for_legend(names: Sequence[str], x_label: str, y_label: str) -> tuple[Plot, Axes]:
    widest = max(measure_text_width(format_label(name)) for name in names)
    plot = create_plot(5 + 0.075 * widest, max(3.4, 1 + 0.21 * len(names)))
    axes = plot.add_subplot()
    style.style_axes(axes, x_label, y_label)
    axes.grid(color=style.FAINT)
    return plot, axes


def gain_curve(
    answers: Sequence[bool], remaining: Mapping[int, tuple[int, int, int]], *, path: PathLike | None = None
) -> Figure:
    """Draw the relevant documents found against those read, with the estimated total.

    Args:
        answers: For each document read in turn, whether it is relevant.
        remaining: By the number read, the low, median and high estimates of the relevant documents left.
        path: A `.png` or `.svg` file to write.

    Returns:
        The figure.

    Raises:
        InputError: `path` has another suffix, or can't be written.
    """
    found = np.cumsum([0, *answers])
    plot = create_plot(6.4, 3.6)
    axes = plot.add_subplot()
    style.style_axes(axes, "Documents read", "Relevant documents")
    axes.grid(color=style.FAINT)
    axes.plot(found, drawstyle="steps-post", color=BLUE, linewidth=1.8, label="found", zorder=3, clip_on=False)
    top = max(found[-1], 1)
    if stages := sorted(remaining):
        low, middle, high = np.transpose([remaining[read] for read in stages]) + found[stages]
        axes.plot(stages, middle, "--", color=RED, linewidth=1.2, label="estimated in all")
        axes.fill_between(stages, low, high, color=RED, alpha=0.13, linewidth=0, label="interval")
        axes.plot([stages[-1]] * 2, [low[-1], high[-1]], "_-", color=RED, linewidth=1.2, clip_on=False)
        top = max(top, high[-1], min(high.max(), 2 * high[-1]))  # Early intervals would dominate the scale.
    axes.set(xlim=(0, max(len(answers), 1)), ylim=(0, 1.05 * top))
    axes.locator_params(integer=True)
    axes.legend(ncols=3, frameon=False, fontsize=FONT_SIZE, loc="lower center", bbox_to_anchor=(0.5, 1))
    return plot.finish(path)
