"""The result types of `evaluate`, and their table, JSON and plot output."""

import json
from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from deciban.core import extras
from deciban.core.display import format_text_table
from deciban.core.errors import InputError
from deciban.evaluation.reliability import Bin

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ECE, BRIER_SKILL = "ECE", "Brier skill"
NO_PROBABILITIES_MESSAGE = "no system has hits with probabilities; the default model gives them, and run files don't"


@dataclass(frozen=True)
class Score:
    """One system's result under one measure. The last four attributes are None if it has no baseline.

    Attributes:
        system: The system's label.
        measure: The measure's name.
        value: The mean over judged queries, or the sum for a measure that is a count.
        per_query: The value for each query id. Empty for the calibration measures.
        difference: `value` minus the baseline's value.
        won: The number of queries that score higher than under the baseline.
        lost: The number of queries that score lower than under the baseline.
        p_value: The p-value of a two-sided paired t-test, Holm-corrected over the systems compared under this measure.
    """

    system: str
    measure: str
    value: float
    per_query: dict[str, float] = field(repr=False)
    difference: float | None = None
    won: int | None = None
    lost: int | None = None
    p_value: float | None = None


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The result of `evaluate`, which prints as a table.

    `evaluation["nDCG@10"]` is the baseline's `Score`, and `evaluation[system, "nDCG@10"]` is any system's.

    Attributes:
        scores: A score for each measure and system.
        baseline: The baseline's label.
        queries: The ids of the judged queries that were evaluated.
        notes: Warnings that affect how the scores should be interpreted.
        curves: Each system's interpolated precision at recall 0, 0.1, ..., 1.
        simulation: A description of the simulated feedback, if any. Each system's baseline is then itself without
            feedback.
        reliability: For each system that has probabilities, the bins of its top 10 hits.
    """

    scores: tuple[Score, ...]
    baseline: str
    queries: tuple[str, ...]
    notes: tuple[str, ...]
    curves: dict[str, tuple[float, ...]]
    simulation: str | None = None
    reliability: dict[str, tuple[Bin, ...]] = field(default_factory=dict)

    @property
    def systems(self) -> list[str]:
        """The systems' labels, in order."""
        return list(dict.fromkeys(score.system for score in self.scores))

    def __getitem__(self, key: str | tuple[str, str]) -> Score:
        full_key = (self.baseline, key) if isinstance(key, str) else key
        return {(score.system, score.measure): score for score in self.scores}[full_key]

    def to_records(self, *, per_query: bool = False) -> list[dict[str, Any]]:
        """Convert the scores to a list of dicts.

        Args:
            per_query: Whether to return a record for each system, measure and query.

        Returns:
            By default, a record for each system and measure.
        """
        if per_query:
            return [
                {"system": score.system, "measure": score.measure, "query": query, "value": value}
                for score in self.scores
                for query, value in score.per_query.items()
            ]
        return [
            {name: value for name, value in vars(score).items() if name != "per_query"} | {"queries": len(self.queries)}
            for score in self.scores
        ]

    def to_pandas(self, *, per_query: bool = False) -> Any:
        """Convert the scores to a pandas `DataFrame`.

        Args:
            per_query: Whether to return a row for each system, measure and query.

        Returns:
            A row for each record of `to_records`.

        Raises:
            MissingExtraError: pandas is not installed.
        """
        return extras.import_extra("pandas", "pandas").DataFrame(self.to_records(per_query=per_query))

    def to_json(self) -> str:
        """Return all attributes as a JSON object."""
        bins = {system: [bin._asdict() for bin in system_bins] for system, system_bins in self.reliability.items()}
        return json.dumps(asdict(self) | {"reliability": bins}, allow_nan=False)

    def plot(self, path: str | PathLike[str] | None = None) -> Figure:
        """Plot each system's interpolated precision against recall.

        Args:
            path: A `.png` or `.svg` file to save the figure to.

        Returns:
            The Matplotlib figure.

        Raises:
            MissingExtraError: The `plot` extra is not installed.
        """
        from deciban.plots import precision_recall

        return precision_recall(self.curves, path=path)

    def plot_reliability(self, path: str | PathLike[str] | None = None) -> Figure:
        """Plot a reliability diagram: the fraction of top 10 hits that are relevant, against their probability.

        Args:
            path: A `.png` or `.svg` file to save the figure to.

        Returns:
            The Matplotlib figure.

        Raises:
            InputError: No system has probabilities.
            MissingExtraError: The `plot` extra is not installed.
        """
        from deciban.plots import reliability_diagram

        if not self.reliability:
            raise InputError(NO_PROBABILITIES_MESSAGE)
        pooled = [score for score in self.scores if score.measure in (ECE, BRIER_SKILL)]
        captions = {
            system: ", ".join(f"{s.measure} {s.value:.3f}".replace("-", "−") for s in pooled if s.system == system)
            for system in self.reliability
        }
        return reliability_diagram(self.reliability, captions=captions, path=path)

    def table(self) -> str:
        """Return the scores as a text table with a caption, without the notes."""
        has_comparison = len(self.systems) > 1
        header = ["measure", "system", "value", *(["change", "won", "lost", "p"] if has_comparison else [])]
        caption = f"Over {len(self.queries):,} judged {'query' if len(self.queries) == 1 else 'queries'}."
        if self.simulation:
            caption += f" Unseen documents only, with each system's {self.simulation}.\nBaseline: the row above."
        elif has_comparison:
            caption += f" Baseline: {self.baseline}."
        if has_comparison:
            caption += "\np: paired t-test, Holm-corrected; * marks p < 0.05."
        if self.reliability:
            caption += f"\n{ECE} (0 is best) and {BRIER_SKILL} (1 is best) judge the top 10 hits' probabilities."
        return "\n".join([format_text_table([header, *map(_format_row, self.scores)], labels=2), "", caption])

    def __repr__(self) -> str:
        return "\n".join([self.table(), *(f"note: {note}" for note in self.notes)])


def _format_row(score: Score) -> list[str]:
    cells = [score.measure, score.system, f"{score.value:.4f}"]
    if score.p_value is not None:
        significance_mark = "*" if score.p_value < 0.05 else ""
        cells += [
            f"{score.difference:+.4f}",
            str(score.won),
            str(score.lost),
            f"{significance_mark}{score.p_value:.4f}",
        ]
    return cells
