"""python -m benchmarks: time deciban and its peers in one run, and print the table."""

import argparse
import importlib
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.bench import Bench, create_once
from benchmarks.corpus import make_corpus
from benchmarks.report import FAILURES, HEADER, UNFINISHED, call_or_report, format_heading

SUITES = {  # For so many copies of the corpus.
    1: (
        "ingestion",
        "exactness",
        "search",
        "ranking",
        "startup",
        "updates",
        "judgments",
        "filters",
        "structured",
        "feedback",
        "vectors",
        "texts",
        "sources",
        "server",
        "sweep",
    ),
    10: ("scale", "search", "ranking", "sweep", "cluster"),
}


def main() -> int:
    options = _parse_options()
    print(HEADER)
    with tempfile.TemporaryDirectory(dir=options.keep) as temporary:
        temp_directory, cache_directory = Path(temporary).resolve(), (options.keep or Path(temporary)).resolve()
        for copies in options.copies:
            corpus = options.corpus or create_once(cache_directory / f"passages-{copies}.jsonl", make_corpus, copies)
            with closing(
                Bench(corpus.resolve(), options.logs, temp_directory, cache_directory, options.queries, copies)
            ) as bench:
                for suite in options.suites or SUITES[copies]:
                    _print_suite(suite, bench)
    return int(bool(FAILURES))


def _print_suite(suite: str, bench: Bench) -> None:
    """A suite that fails keeps the rows that it gave, and says that others are missing."""

    def show_rows() -> bool:
        for row in importlib.import_module(f"benchmarks.suites.{suite}").run(bench):
            print(row, flush=True)
        return True

    start = time.perf_counter()
    print(format_heading(f"{suite.capitalize()}, {bench.documents:,} passages"), flush=True)
    if not call_or_report(suite, show_rows, default=False):
        print(UNFINISHED, flush=True)
    print(f"{suite} took {time.perf_counter() - start:.0f} s", file=sys.stderr)


def _parse_options() -> argparse.Namespace:
    names = list(dict.fromkeys(name for suites in SUITES.values() for name in suites))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--copies", type=int, choices=SUITES, help="the corpus's size; by default each in turn")
    parser.add_argument("--corpus", type=Path, help="JSON Lines with _id and text; by default built with apt-get")
    parser.add_argument("--logs", type=Path, default=Path("../shared/querylogs"), help="the directory of query logs")
    parser.add_argument("--queries", type=int, default=5000, help="the most questions to time")
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the corpora and the peers' indexes")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(names):
        parser.error(f"there is no suite called {min(unknown)}")
    if not (options.logs / "msmarco-dev.txt").is_file():
        parser.error(f"{options.logs} must hold msmarco-dev.txt and aol-benchmark.txt, with one query a line")
    if options.corpus and not options.corpus.is_file():
        parser.error(f"there is no file {options.corpus}")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    options.copies = [options.copies or 1] if options.copies or options.corpus or options.suites else list(SUITES)
    return options


if __name__ == "__main__":
    sys.exit(main())
