"""From a JSON Lines file to a durable index, on both cores."""

import statistics
import tempfile
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpus import read_corpus, write_corpus
from benchmarks.engines import ENGINES, Deciban, Tantivy
from benchmarks.measurement import measure_disk_size, run_and_measure_heap, time_call
from benchmarks.report import FAILED, Row, call_or_report


class Cost(NamedTuple):
    seconds: float = FAILED
    size: float = FAILED
    heap: float = FAILED


def run(bench):
    costs = {
        e.name: measure_build_cost(bench, e, bench.corpus, rounds=3 if e in (Deciban, Tantivy) else 1) for e in ENGINES
    }
    times, sizes, heaps = (dict(zip(costs, figures, strict=True)) for figures in zip(*costs.values(), strict=True))
    # Only tantivy also keeps positions and text.
    yield Row("Indexing, against tantivy", "s", times, 1.5, against=times["tantivy"])
    yield Row("Size on disk, against tantivy", "MiB", sizes, 0.8, against=sizes["tantivy"])
    yield Row("Heap while indexing", "MiB", heaps)


def measure_build_cost(bench, engine, corpus, *options, rounds=1) -> Cost:
    """Return the median time, size and heap of `rounds` builds."""

    def build():
        with tempfile.TemporaryDirectory(dir=bench.temp_directory) as directory:
            elapsed, heap = run_and_measure_heap(_build_index, engine, corpus, Path(directory), *options)
            size, rank = measure_disk_size(Path(directory, "all")), bench.get_index_path(engine, corpus)
            if engine is not Tantivy and not rank.exists():  # To be searched. tantivy searches another kind.
                Path(directory, "all").rename(rank)
            return Cost(elapsed, size, heap)

    def get_medians():
        return Cost(*map(statistics.median, zip(*(build() for _ in range(rounds)), strict=True)))

    return call_or_report(engine.name, get_medians, default=Cost())


def _build_index(engine, corpus, directory, *options):
    # A few documents first, so that imports and loading compiled code are not counted.
    engine.build(write_corpus(directory / "few.jsonl", islice(read_corpus(corpus), 50)), directory / "few", *options)
    return time_call(engine.build, corpus, directory / "all", *options)
