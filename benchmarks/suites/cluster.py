"""Two shards on a private Ray, against one index. Linux only."""

import os
import tempfile
from pathlib import Path

from benchmarks.engines import Deciban, Task
from benchmarks.engines.common import STOPWORDS
from benchmarks.measurement import measure_disk_size, measure_rate, run_in_subprocess, time_call
from benchmarks.report import Row

_SETTINGS = {"stopwords": STOPWORDS, "fields": ["text"]}
_WARM_UP_RECORDS = [{"_id": f"few-{number}", "text": "a few words"} for number in range(50)]
_BATCHES = {"BM25, k = 10": Task(), "BM25, k = 1000": Task(1000), "default ranking, k = 10": Task(model=None)}


def run(bench):
    # The targets are for the large corpus: on the small one, a search takes less time than a message.
    for_indexing, for_searching = (1.6, 0.7) if bench.copies == 10 else (None, None)
    with tempfile.TemporaryDirectory(dir=bench.temp_directory) as temporary:
        single, sharded = Path(temporary, "single"), Path(temporary, "sharded")
        one_start, one = run_in_subprocess(_build_on_one_core, bench.corpus, single)
        two_start, two = run_in_subprocess(_build_index, bench.corpus, sharded, 2)
        yield Row("Indexing in two shards, against one core", "s", {"deciban": two}, for_indexing, one)
        yield Row("The same, with starting Ray", "s", {"deciban": two_start + two}, against=one_start + one)
        millions = bench.documents / 1e6
        yield Row("A million passages, in two shards", "s", {"deciban": two / millions})
        yield Row("A million passages, on disk", "MiB", {"deciban": measure_disk_size(sharded) / millions})

        deciban_result, peer_result = (
            run_in_subprocess(_measure_rates, directory, bench.make_workload()) for directory in (sharded, single)
        )
        for work in _BATCHES:
            name = f"`search_many` in two shards, against two threads, {work}"
            yield Row(name, "queries/s", {"deciban": deciban_result[work]}, for_searching, peer_result[work])


def _build_on_one_core(corpus, directory):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    return _build_index(corpus, directory, None)


def _build_index(corpus, directory, shards):
    """Return the seconds to add a few documents, which start the workers, and then to add the corpus."""
    from deciban import Index

    index = Index.create(directory, shards=shards, **_SETTINGS)
    return time_call(index.add, _WARM_UP_RECORDS), time_call(index.add, corpus)


def _measure_rates(directory, workload):
    engine = Deciban(directory)

    def reset_caches(task):
        """A commit empties the caches as opening anew would, but keeps the workers."""
        engine.index.add(_WARM_UP_RECORDS)
        return engine.get_runners(task._replace(threads=2))[0]

    def measure(task):
        reset_caches(task)(list(workload.warm_up))  # The workers load their compiled code.
        return measure_rate(lambda: reset_caches(task), workload.warm_up, workload.queries, time_budget=30)

    return {work: measure(task) for work, task in _BATCHES.items()}
