"""A waterfall chart of a document's evidence."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from deciban.core.errors import InputError
from deciban.plots import style
from deciban.plots.canvas import create_plot
from deciban.plots.labels import format_label, format_number, format_power_of_ten, measure_text_width
from deciban.plots.style import BLUE, FAINT, FONT_SIZE, GREY, INK, RED, PathLike
from deciban.probability import scales

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_STEPS = 80
_MINOR_PROBABILITY_TICKS = 0.02, 0.05, 0.25, 0.75, 0.95, 0.98
_DECADE = math.log(10)


def evidence_arrows(
    steps: Sequence[tuple[str, float]], *, start: float, log_odds: bool, title: str, path: PathLike | None = None
) -> Figure:
    """Draw an arrow for each step, end to end from `start` to the total.

    Args:
        steps: Pairs of a label and the value that it adds. Beyond 80, the smallest are merged into one.
        start: The value before the first step.
        log_odds: Whether the values are log odds, which adds axes for probability and decibans.
        title: The figure's title.
        path: A `.png` or `.svg` file to write.

    Returns:
        The figure.

    Raises:
        InputError: A value is not finite.
    """
    for name, value in [("the start", start), *steps]:
        if not math.isfinite(value):
            raise InputError(f"only finite evidence can be drawn, and {format_label(name)} is {value}")
    steps = _merge_smallest_steps(steps)
    totals = list(accumulate((value for _, value in steps), initial=start))
    first, last = ("prior", "posterior") if log_odds else ("start", "score")
    names = [first, *(format_label(name) for name, _ in steps), last]
    amounts = [
        _format_total(start, log_odds),
        *(_format_contribution(value, log_odds) for _, value in steps),
        _format_total(totals[-1], log_odds),
    ]

    width = 6 + 0.07 * max(map(measure_text_width, names))
    plot = create_plot(width, (1.9 if log_odds else 1.0) + 0.24 * len(names))
    plot.suptitle(format_label(title, int(10 * width)), size=FONT_SIZE + 1)
    axes = plot.add_subplot()
    style.style_axes(axes, "Log odds" if log_odds else "Score", "")
    _draw_path(axes, totals)
    _label_rows(axes, names, amounts)
    low, high = min(totals), max(totals)
    if log_odds:
        margin = max(0.06 * (high - low), (2.2 * _DECADE - (high - low)) / 2)  # Wide enough for two ticks.
        axes.set_xlim(low - margin, high + margin)
        _add_probability_axes(axes)
    else:
        margin = 0.06 * (high - low) or 1
        axes.set_xlim(low - margin, high + margin)
        axes.grid(axis="x", color=FAINT)
    return plot.finish(path)


def _merge_smallest_steps(steps: Sequence[tuple[str, float]]) -> Sequence[tuple[str, float]]:
    """Return at most `_MAX_STEPS` steps, summing those of the smallest magnitude into a final `N others` step."""
    if len(steps) <= _MAX_STEPS:
        return steps
    by_size = sorted(range(len(steps)), key=lambda index: -abs(steps[index][1]))
    kept, merged = by_size[: _MAX_STEPS - 1], by_size[_MAX_STEPS - 1 :]
    return [
        *(steps[index] for index in sorted(kept)),
        (f"{len(merged):,} others", sum(steps[index][1] for index in merged)),
    ]


def _draw_path(axes: Axes, totals: list[float]) -> None:
    """Draw the start in row 0, an arrow between consecutive `totals` in each row below, and the total in the last."""
    rows = range(len(totals))
    axes.vlines(totals, rows, [row + 1 for row in rows], color=GREY, linewidth=0.7, linestyle=":")
    axes.plot(totals[0], 0, "o", color=INK, mfc="white")
    axes.plot(totals[-1], len(totals), "o", color=INK)
    for row, (before, after) in enumerate(pairwise(totals), 1):
        colour = BLUE if after > before else RED if after < before else GREY
        share = abs(after - before) / (max(totals) - min(totals) or 1)
        if share < 0.004:  # Too short to have a direction.
            axes.plot(after, row, "|", color=colour, mew=1.5)
            continue
        head = min(11, 500 * share)  # No longer than the arrow.
        arrow = {"arrowstyle": "-|>", "color": colour, "lw": 1.6, "shrinkA": 0, "shrinkB": 0, "mutation_scale": head}
        axes.annotate("", (after, row), (before, row), arrowprops=arrow)


def _label_rows(axes: Axes, names: list[str], amounts: list[str]) -> None:
    """Label the rows from top to bottom, with `names` on the left and `amounts` on the right."""
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    beside = axes.get_yaxis_transform()
    for row, (name, amount) in enumerate(zip(axes.get_yticklabels(), amounts, strict=True)):
        weight = "bold" if row in (0, len(names) - 1) else "normal"
        name.set_fontweight(weight)
        axes.text(1.02, row, amount, transform=beside, va="center_baseline", size=FONT_SIZE, weight=weight)


def _add_probability_axes(axes: Axes) -> None:
    """Add a probability axis above the log odds, and a deciban axis below."""
    low, high = axes.get_xlim()
    stride = math.ceil((high - low) / _DECADE / 6.5)
    decades = [stride * n for n in range(math.floor(low / _DECADE / stride), math.ceil(high / _DECADE / stride) + 1)]
    candidates = list(map(_get_decade_tick, decades))
    if high - low < 3 * _DECADE:
        candidates += [(scales.log_odds(p), str(p)) for p in _MINOR_PROBABILITY_TICKS]
    ticks = {position: name for position, name in sorted(candidates) if low <= position <= high}
    above = axes.secondary_xaxis("top")
    above.set_xticks(list(ticks), list(ticks.values()))
    for position in ticks:
        axes.axvline(position, color=FAINT if position else GREY, linewidth=0.8, zorder=0)
    factor: Any = scales.DECIBANS_PER_NAT
    below = axes.secondary_xaxis("bottom", (lambda x: x * factor, lambda x: x / factor))
    below.spines["bottom"].set_position(("outward", 34))
    below.locator_params(axis="x", nbins=8, steps=[1, 2, 5, 10])
    for scale, name in (above, "Probability of relevance"), (below, "Decibans"):
        scale.set_xlabel(name, size=FONT_SIZE)
        scale.tick_params(labelsize=FONT_SIZE)


def _get_decade_tick(decade: int) -> tuple[float, str]:
    """Return the log odds and label of the round probability whose odds are nearest to 10 ** `decade`."""
    if not decade:
        return 0.0, "0.5"
    digits = abs(decade)
    position = digits * _DECADE + math.log1p(-(10.0**-digits))  # 1 − 10⁻²⁰ is not a float, so `log_odds` won't do.
    if decade < 0:
        return -position, format_power_of_ten(decade)
    return position, "0." + "9" * digits if digits <= 4 else f"1 − {format_power_of_ten(-digits)}"


def _format_total(value: float, log_odds: bool) -> str:
    """Format a running total. If `log_odds` is true, its probability is appended."""
    if not log_odds:
        return format_number(value, ".4g")
    p = scales.from_log_odds(value)
    return f"{format_number(value, '.2f')}  (P {'> 0.999' if p > 0.999 else '= ' + format_number(p)})"


def _format_contribution(value: float, log_odds: bool) -> str:
    """Format a step's value with its sign. If `log_odds` is true, the value in decibans is appended."""
    if not log_odds:
        return format_number(value, "+.4g")
    return f"{format_number(value, '+.2f')}  ({format_number(value * scales.DECIBANS_PER_NAT, '+.1f')} db)"
