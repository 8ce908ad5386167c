"""Whole processes, and the first search after installing."""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.engines import Deciban
from benchmarks.measurement import DECIBAN, ROUNDS, time_call, time_command
from benchmarks.report import Row


def run(bench):
    directory = bench.get_index(Deciban)
    numba, search = (
        _time_command_median(sys.executable, "-c", "import numba"),
        _time_command_median(DECIBAN, "search", directory, bench.questions[0]),
    )
    yield Row("`deciban search`, against `import numba`", "s", {"deciban": search}, 0.25, against=numba)
    yield Row("`deciban --help`", "s", {"deciban": _time_command_median(DECIBAN, "--help")})
    per_second = measure_run_command(bench, directory, bench.questions, "--model", "bm25")
    yield Row("`deciban run`, BM25, k = 1000", "queries/s", {"deciban": per_second})

    with tempfile.TemporaryDirectory() as empty:
        docs = Path(__file__).parents[2] / "docs"
        first = time_command(DECIBAN, "search", docs, "ties", environment=os.environ | {"NUMBA_CACHE_DIR": empty})
    yield Row("First search of a directory, compiling, against 8 s", "s", {"deciban": first}, 1, against=8)
    opening, searching = measure_open_times(bench, bench.corpus)
    yield Row("`Index.open`", "ms", {"deciban": opening})
    yield Row("`Index.open` and one BM25 search", "ms", {"deciban": searching})


def measure_run_command(bench, directory, queries, *options):
    """Return the queries per second of one `deciban run` process, including its startup."""
    topics = bench.temp_directory / "topics.tsv"
    topics.write_text("".join(f"{n}\t{query}\n" for n, query in enumerate(queries)), encoding="utf-8")
    return len(queries) / time_command(DECIBAN, "run", directory, topics, *options)


def measure_open_times(bench, corpus):
    """Milliseconds to open an index, and to open it and search."""
    return bench.call(Deciban, _open_and_search, bench.get_index(Deciban, corpus), bench.questions[:21])


def _open_and_search(directory, queries):
    opening = [time_call(Deciban, directory) for _ in range(101)]
    searching = [time_call(lambda query: Deciban(directory).search(query, 10), query) for query in queries]
    return 1000 * statistics.median(opening), 1000 * statistics.median(searching)


def _time_command_median(*command):
    return statistics.median(time_command(*command) for _ in range(ROUNDS))
