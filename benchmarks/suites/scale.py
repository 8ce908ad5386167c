"""A large corpus against its own first tenth. `search` has the rates and the heap to go with it."""

from itertools import islice

from benchmarks.bench import create_once
from benchmarks.engines import Deciban, Tantivy
from benchmarks.report import Row
from benchmarks.suites.ingestion import measure_build_cost
from benchmarks.suites.search import HEAP_LIMIT
from benchmarks.suites.startup import measure_open_times


def run(bench):
    small = write_first_tenth(bench)
    deciban_result, peer_result = (measure_build_cost(bench, engine, bench.corpus) for engine in (Deciban, Tantivy))
    base = measure_build_cost(bench, Deciban, small, rounds=3)
    yield Row("Indexing it all", "s", {"deciban": deciban_result.seconds, "tantivy": peer_result.seconds}, 1.5)
    yield Row(
        "Indexing it all, against 12 times a tenth", "s", {"deciban": deciban_result.seconds}, 1, 12 * base.seconds
    )
    yield Row(
        "Heap meanwhile, against 1 GiB",
        "MiB",
        {"deciban": deciban_result.heap, "tantivy": peer_result.heap},
        1,
        HEAP_LIMIT,
    )
    yield Row("Size of it all on disk", "MiB", {"deciban": deciban_result.size, "tantivy": peer_result.size}, 0.8)
    full_times, tenth_times = (measure_open_times(bench, corpus) for corpus in (bench.corpus, small))
    yield Row("`Index.open`, against a tenth's", "ms", {"deciban": full_times[0]}, 0.5, against=tenth_times[0])
    yield Row(
        "`Index.open` and one BM25 search, against a tenth's", "ms", {"deciban": full_times[1]}, against=tenth_times[1]
    )


def write_first_tenth(bench):
    def write(path):
        with bench.corpus.open("rb") as lines:
            path.write_bytes(b"".join(islice(lines, bench.documents // 10)))

    return create_once(bench.cache_directory / f"{bench.corpus.stem}-tenth.jsonl", write)
