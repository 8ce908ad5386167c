"""The Markdown table of results."""

import math
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass

ENGINES = ("deciban", "bm25s", "tantivy", "PISA")
HEADER = f"| Work | {' | '.join(ENGINES)} | Ratio | Target |\n| --- |{' --: |' * (len(ENGINES) + 2)}"
UNFINISHED = f"| The rest of this suite | failed |{' |' * (len(ENGINES) + 1)}"
FAILED = math.nan
FAILURES: list[str] = []


@dataclass
class Row:
    work: str
    unit: str
    figures: dict[str, float]
    target: float | None = None
    """The minimum ratio. A higher ratio is always better for deciban."""
    against: float | None = None
    """The baseline, if it isn't the best peer."""

    @property
    def ratio(self) -> float | None:
        peers = [figure for name, figure in self.figures.items() if name != "deciban"]
        others = [figure for figure in (peers if self.against is None else [self.against]) if not math.isnan(figure)]
        deciban_result = self.figures.get("deciban", FAILED)
        if not others or math.isnan(deciban_result):
            return None
        return deciban_result / max(others) if self.unit.endswith("/s") else min(others) / deciban_result

    def __str__(self) -> str:
        figures = [_format_figure(self.figures[name]) if name in self.figures else "" for name in ENGINES]
        ratio, target = "" if self.ratio is None else f"{self.ratio:.2f}", ""
        if self.target is not None:
            verdict = " untested" if self.ratio is None else " missed" if self.ratio < self.target else ""
            target = f"{self.target:.2g}{verdict}"
        return f"| {self.work} ({self.unit}) | {' | '.join(figures)} | {ratio} | {target} |"


def format_heading(title: str) -> str:
    return f"| **{title}** |{' |' * (len(ENGINES) + 2)}"


def call_or_report(name: str, job: Callable, *arguments, default=FAILED):
    """Return `job(*arguments)`. If it raises, print the error and return `default`, so that the run continues."""
    try:
        return job(*arguments)
    except Exception:
        FAILURES.append(name)
        print(f"{name} failed: {traceback.format_exc(-2)}", file=sys.stderr)
        return default


def _format_figure(figure: float) -> str:
    if math.isnan(figure):
        return "failed"
    return f"{float(f'{figure:.3g}'):,.0f}" if figure >= 100 else f"{figure:.3g}"
