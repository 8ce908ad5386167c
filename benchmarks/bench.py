"""What the suites share: the corpus, the queries, each engine's index and process, and the rates already measured."""

import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpus import read_corpus, write_corpus
from benchmarks.engines import ENGINES, Deciban, Tantivy, Task
from benchmarks.measurement import create_process_pool, measure_rate, run_in_subprocess
from benchmarks.report import call_or_report

WARM_UP = 2000
_PEER_TIME_FRACTION = 0.25
"""Of deciban's time budget, whose rounds each open the index and fill its cache again."""


class Workload(NamedTuple):
    """Queries to time on a corpus, and others to warm up with."""

    corpus: Path
    warm_up: tuple[str, ...]
    queries: tuple[str, ...]


@dataclass
class Bench:
    corpus: Path
    logs: Path
    temp_directory: Path
    """Removed after the run."""
    cache_directory: Path
    max_queries: int
    copies: int
    _processes: dict = field(default_factory=dict)
    _rates: dict = field(default_factory=dict)
    _unbuildable: set = field(default_factory=set)

    @cached_property
    def documents(self) -> int:
        with self.corpus.open("rb") as lines:
            return sum(1 for _ in lines)

    @cached_property
    def warm_up(self) -> list[str]:
        return self._questions[:WARM_UP]

    @cached_property
    def questions(self) -> list[str]:
        """From the MS MARCO log."""
        return self._questions[WARM_UP : WARM_UP + self.max_queries]

    @cached_property
    def aol(self) -> list[str]:
        return self._read_log("aol-benchmark.txt")

    @cached_property
    def keywords(self) -> list[str]:
        """The plain queries of the AOL log."""
        return [query for query in self.aol if not re.search(r'[-+"]', query)]

    def make_workload(self, queries: Sequence | None = None, warm_up: Sequence | None = None, corpus=None) -> Workload:
        """Return a workload, by default of the questions on the whole corpus."""
        return Workload(corpus or self.corpus, tuple(warm_up or self.warm_up), tuple(queries or self.questions))

    def get_corpus_variant(self, change: Callable[[Iterable[dict]], Iterable[dict]]) -> Path:
        """Return the path of the corpus after one of the conversions in `variants.py`."""
        return create_once(
            self.cache_directory / f"{self.corpus.stem}-{change.__name__}.jsonl",
            write_corpus,
            change(read_corpus(self.corpus)),
        )

    def get_index_path(self, engine: type, corpus: Path) -> Path:
        """Return where an index goes. deciban's last only for the run, so they are always built by the current code."""
        return (self.temp_directory if engine is Deciban else self.cache_directory) / f"{corpus.stem}.{engine.name}"

    def get_index(self, engine: type, corpus: Path | None = None, *options) -> Path:
        corpus = corpus or self.corpus
        if (directory := self.get_index_path(engine, corpus)) in self._unbuildable:
            raise RuntimeError(f"{directory.name} could not be built")
        self._unbuildable.add(directory)
        create_once(
            directory, lambda temporary_path: run_in_subprocess(_build_index, engine, corpus, temporary_path, *options)
        )
        self._unbuildable.remove(directory)
        return directory

    def call(self, engine: type, job: Callable, *arguments):
        """Run `job` in the engine's process, which is reused, since a peer takes seconds to import and compile."""
        if engine not in self._processes:
            self._processes[engine] = create_process_pool()
        try:
            return self._processes[engine].submit(job, *arguments).result()
        except BrokenExecutor:
            del self._processes[engine]
            raise

    def measure_rate(
        self, engine: type, task: Task, workload: Workload, time_budget: float = 3, directory: Path | None = None
    ) -> float:
        """Return queries a second with the engine's fastest runner. `time_budget` grows with the corpus."""
        time_budget *= self.copies**0.5

        def measure():
            return self.call(
                engine,
                _measure_best_rate,
                engine,
                directory or self.get_index(engine, workload.corpus),
                task,
                workload,
                time_budget,
            )

        if (key := (engine, task, workload, directory)) not in self._rates:
            self._rates[key] = call_or_report(engine.name, measure)
        return self._rates[key]

    def measure_rates(
        self, task: Task, workload: Workload, engines: Iterable[type] = ENGINES, time_budget: float = 3
    ) -> dict[str, float]:
        """Return the rate of each engine that supports `task`."""
        return {
            e.name: self.measure_rate(e, engine_task, workload, time_budget)
            for e in engines
            if (engine_task := e.adapt_task(task))
        }

    def close(self) -> None:
        while self._processes:
            self._processes.popitem()[1].shutdown(cancel_futures=True)

    @cached_property
    def _questions(self) -> list[str]:
        return self._read_log("msmarco-dev.txt")

    def _read_log(self, name: str) -> list[str]:
        return list(dict.fromkeys((self.logs / name).read_text(encoding="utf-8").splitlines()))


def create_once(path: Path, make: Callable, *arguments) -> Path:
    """Return `path`, first creating it atomically with `make(path, *arguments)` if it doesn't exist."""
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
            make(Path(temporary_directory, path.name), *arguments)
            Path(temporary_directory, path.name).rename(path)
    return path


@cache
def open_engine(engine: type, directory: Path):
    return engine(directory)


def _measure_best_rate(engine: type, directory: Path, task: Task, workload: Workload, time_budget: float) -> float:
    if engine is Deciban:
        return measure_rate(
            lambda: engine(directory).get_runners(task)[0], workload.warm_up, workload.queries, time_budget=time_budget
        )
    # The peers keep nothing between queries, so they need no opening anew.
    job = {"warm_up": workload.warm_up, "timed": workload.queries, "time_budget": time_budget * _PEER_TIME_FRACTION}
    return max(
        measure_rate(lambda runner=runner: runner, **job) for runner in open_engine(engine, directory).get_runners(task)
    )


def _build_index(engine: type, corpus: Path, directory: Path, *options) -> None:
    engine.build(corpus, directory, *options, **({"to_search": True} if engine is Tantivy else {}))
