"""Simulates relevance feedback from the judgments, and evaluates it on the residual collection.

Documents that the simulated user has seen are removed from the rankings and the judgments. Otherwise feedback would
gain by promoting the documents that it was told are relevant.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from deciban.core.errors import InputError
from deciban.evaluation.comparison import SystemRun
from deciban.evaluation.runs import ProgressCallback, get_top_probabilities, search_topics
from deciban.formats.experiments import Judgments
from deciban.formats.experiments.ids import escape_id, escape_ids

if TYPE_CHECKING:
    from deciban.index import Index
    from deciban.query.nodes import Query


@dataclass(frozen=True)
class FeedbackSimulation:
    """Judges the top `judgments_per_round` unseen hits and searches again, `rounds` times."""

    judgments_per_round: int
    rounds: int

    def __post_init__(self) -> None:
        for name, value in (("feedback", self.judgments_per_round), ("rounds", self.rounds)):
            if type(value) is not int or value < 1:
                raise InputError(f"{name} must be a whole number of 1 or more, not {value!r}")

    def __str__(self) -> str:
        rounds = f" in each of {self.rounds} rounds" if self.rounds > 1 else ""
        return f"top {self.judgments_per_round} judged{rounds}"

    def run_system(
        self,
        index: Index,
        topics: Mapping[str, Query],
        judgments: Judgments,
        label: str,
        options: Mapping[str, Any],
        *,
        k: int,
        threads: int,
        progress: ProgressCallback | None,
    ) -> dict[str, SystemRun]:
        """Return one system's runs without and with feedback, under the keys `label` and `<label> + feedback`.

        Both have the top `k` unseen documents, and share the residual judgments. `options` are search options.
        """
        depth = k + self.judgments_per_round * self.rounds
        residual: Judgments = {}
        before, after = SystemRun({}, residual), SystemRun({}, residual, baseline=label)
        for done_count, (topic, initial_hits) in enumerate(
            search_topics(index, topics, depth, threads=threads, **options), 1
        ):
            grades, latest_hits, seen = judgments[topic], initial_hits, dict[str, bool]()
            for _ in range(self.rounds):
                seen |= {
                    id_: grades.get(escape_id(id_), 0) > 0
                    for id_ in _filter_unseen(latest_hits.ids, seen)[: self.judgments_per_round]
                }
                relevant = [id_ for id_, is_relevant in seen.items() if is_relevant]
                not_relevant = [id_ for id_, is_relevant in seen.items() if not is_relevant]
                latest_hits = index.search(
                    topics[topic], depth, relevant=relevant, not_relevant=not_relevant, held_out=True, **options
                )
            for system, hits in ((before, initial_hits), (after, latest_hits)):
                system.rankings[topic] = escape_ids(_filter_unseen(hits.ids, seen)[:k])
                system.probabilities[topic] = get_top_probabilities(hits, k, seen)
            residual[topic] = {id_: grades[id_] for id_ in _filter_unseen(grades, set(map(escape_id, seen)))}
            if progress:
                progress(done_count, len(topics))
        return {label: before, f"{label} + feedback": after}


def count_exhausted_queries(system: SystemRun, judgments: Judgments) -> int:
    """Count the queries that have relevant documents in `judgments`, but none in `system`'s residual judgments."""
    return sum(
        _has_relevant(judgments[query]) and not _has_relevant(residual_grades)
        for query, residual_grades in system.judgments.items()
    )


def _has_relevant(grades: Mapping[str, int]) -> bool:
    return any(grade > 0 for grade in grades.values())


def _filter_unseen(ids: Iterable[str], seen: Collection[str]) -> list[str]:
    return [id_ for id_ in ids if id_ not in seen]
