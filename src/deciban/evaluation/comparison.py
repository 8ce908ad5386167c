"""Scores systems' rankings and probabilities, and tests their differences from a baseline for significance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isnan, sqrt
from statistics import fmean, stdev
from typing import Any

import numpy as np

from deciban.core import extras
from deciban.evaluation.measures import aggregate_values, compute_query_values
from deciban.evaluation.reliability import Bin, brier_skill, calibration_error, compute_bins
from deciban.evaluation.table import BRIER_SKILL, ECE, Score
from deciban.formats.experiments import Judgments

_DECIMAL_PLACES = 12
"""Differences are rounded to this precision, so that floating-point error counts as a tie."""
_RECALL_TENTHS = np.arange(11)


def compute_paired_p_value(differences: Sequence[float]) -> float:
    """Return the two-sided p-value of a paired t-test on `differences`.

    It is 1 if there are fewer than two or all are zero, and 0 if all have the same non-zero value.
    """
    pair_count = len(differences)
    if pair_count < 2 or not any(differences):
        return 1.0
    standard_error = stdev(differences) / sqrt(pair_count)
    if standard_error == 0:
        return 0.0
    student_cdf = extras.import_extra("scipy.special", "evaluate").stdtr
    return float(2 * student_cdf(pair_count - 1, -abs(fmean(differences)) / standard_error))


def apply_holm_correction(p_values: Mapping[str, float]) -> dict[str, float]:
    """Return `p_values` adjusted to control the family-wise error rate, by the step-down method of Holm (1979)."""
    corrected = {}
    running_max = 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        running_max = corrected[name] = max(running_max, min(1.0, (len(p_values) - rank) * p_values[name]))
    return corrected


@dataclass(frozen=True)
class SystemRun:
    """One system's rankings, as `{query id: document ids, best first}`, and what they are evaluated against."""

    rankings: dict[str, list[str]]
    judgments: Judgments
    """The judgments to score against, which must be the same as the baseline's."""
    baseline: str | None = None
    """The label of the system that it is compared with."""
    probabilities: dict[str, list[float]] = field(default_factory=dict)
    """The probabilities of each ranking's top hits, if the model provides them."""


def compare_systems(measure: Any, systems: Mapping[str, SystemRun]) -> list[Score]:
    """Return each system's score under `measure`, with its difference from its baseline and a corrected p-value."""
    scores = {}
    for name, system in systems.items():
        values = compute_query_values(measure, system.judgments, system.rankings)
        scores[name] = Score(name, str(measure), aggregate_values(measure, values.values()), values)

    baseline_scores = {name: scores[system.baseline] for name, system in systems.items() if system.baseline is not None}
    gains = {
        name: [
            round(value - baseline_score.per_query[query], _DECIMAL_PLACES)
            for query, value in scores[name].per_query.items()
        ]
        for name, baseline_score in baseline_scores.items()
    }
    for name, p_value in apply_holm_correction({name: compute_paired_p_value(gains[name]) for name in gains}).items():
        scores[name] = replace(
            scores[name],
            difference=scores[name].value - baseline_scores[name].value,
            won=sum(gain > 0 for gain in gains[name]),
            lost=sum(gain < 0 for gain in gains[name]),
            p_value=p_value,
        )
    return list(scores.values())


def compute_interpolated_precision(system: SystemRun) -> tuple[float, ...]:
    """Return the mean over queries of the maximum precision at or beyond recall 0, 0.1, ..., 1."""
    total = np.zeros(len(_RECALL_TENTHS))
    for query, grades in system.judgments.items():
        relevant = {id_ for id_, grade in grades.items() if grade > 0}
        ranks = [rank for rank, id_ in enumerate(system.rankings.get(query, ()), 1) if id_ in relevant]
        precision = np.zeros(len(relevant) + 1)  # Indexed by the number of relevant documents retrieved.
        precision[1 : len(ranks) + 1] = np.arange(1, len(ranks) + 1) / ranks
        required_counts = -(-_RECALL_TENTHS * len(relevant) // 10)
        total += np.maximum.accumulate(precision[::-1])[::-1][required_counts]
    return tuple((total / len(system.judgments)).tolist())


def is_calibration_measure(name: object) -> bool:
    """Return whether `name` is ECE or Brier skill, which are reported whether or not they are requested."""
    return str(name).lower().replace("_", " ").removesuffix("@10") in (ECE.lower(), BRIER_SKILL.lower())


def score_calibration(systems: Mapping[str, SystemRun]) -> tuple[list[Score], dict[str, tuple[Bin, ...]]]:
    """Return the calibration scores and reliability bins of the systems that have probabilities.

    The hits of all queries are pooled, so the scores have no per-query values. An undefined Brier skill is omitted.
    """
    pooled = {label: _pool_hits(system) for label, system in systems.items() if any(system.probabilities.values())}
    scores = [
        Score(label, name, measure(*hits), {})
        for name, measure in ((ECE, calibration_error), (BRIER_SKILL, brier_skill))
        for label, hits in pooled.items()
    ]
    defined_scores = [score for score in scores if not isnan(score.value)]
    return defined_scores, {label: compute_bins(*hits) for label, hits in pooled.items()}


def _pool_hits(system: SystemRun) -> tuple[list[float], list[int]]:
    """Return the probabilities and the grades of the top hits of all queries."""
    probabilities, grades = list[float](), list[int]()
    for query, hit_probabilities in system.probabilities.items():
        probabilities += hit_probabilities
        grades += [system.judgments[query].get(id_, 0) for id_ in system.rankings[query][: len(hit_probabilities)]]
    return probabilities, grades
