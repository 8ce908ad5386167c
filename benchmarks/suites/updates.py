"""Small commits, and searching an index that has had many."""

import random
import shutil
import statistics
import tempfile
from itertools import islice
from pathlib import Path

from benchmarks.corpus import read_corpus
from benchmarks.engines import Deciban, Tantivy, Task
from benchmarks.measurement import run_in_subprocess, time_call
from benchmarks.report import Row, call_or_report


def run(bench):
    records = [record | {"_id": f"new-{record['_id']}"} for record in islice(read_corpus(bench.corpus), 5000)]
    with tempfile.TemporaryDirectory(dir=bench.temp_directory) as copies:

        def time_commits(engine, commit_each):
            return run_in_subprocess(
                commit_each, shutil.copytree(bench.get_index(engine), Path(copies, engine.name)), records[:200]
            )

        times = {"deciban": time_commits(Deciban, _commit_each)}
        times["tantivy"] = call_or_report("tantivy", time_commits, Tantivy, _commit_each_in_tantivy)
        yield Row("Committing one document, mean of 200", "ms", times, 1)

        changed = Path(copies, Deciban.name)
        bench.call(Deciban, _apply_many_commits, changed, records)
        fresh, aged = (
            bench.measure_rate(Deciban, Task(), bench.make_workload(), directory=directory)
            for directory in (None, changed)
        )
        yield Row("BM25 after 1,000 commits and 10% deleted, against fresh", "queries/s", {"deciban": aged}, 0.7, fresh)
        first = bench.call(Deciban, _search_after_commit, changed, records, bench.questions[:200])
        yield Row("The first BM25 search after a commit", "ms", {"deciban": first})


def _commit_each(directory, records):
    index = Deciban(directory).index
    index.add(records[-1:])
    return 1000 * statistics.mean(time_call(index.add, [record]) for record in records)


def _commit_each_in_tantivy(directory, records):
    """Its writer is kept open, and its merges are left to run in the background."""
    import tantivy

    writer = Tantivy(directory).index.writer(50_000_000, 1)

    def commit(record):
        writer.delete_documents_by_term("_id", record["_id"])
        writer.add_document(tantivy.Document(**record))
        writer.commit()

    commit(records[-1])
    return 1000 * statistics.mean(time_call(commit, record) for record in records)


def _apply_many_commits(directory, records):
    index = Deciban(directory).index
    deleted_ids = random.Random(0).sample(list(index), len(index) // 10)
    for commit in range(1000):
        with index.transaction():
            index.add(records[commit::1000])
            index.delete(deleted_ids[commit::1000])


def _search_after_commit(directory, records, queries):
    engine, times = Deciban(directory), []
    for record, query in zip(records, queries, strict=False):
        engine.index.add([record])
        times.append(time_call(engine.search, query, 10))
    return 1000 * statistics.median(times)
