"""BM25 searches in a Python loop that are filtered on a number from 0 to 99, given to each document at random."""

from benchmarks.engines import Task
from benchmarks.report import Row
from benchmarks.variants import add_buckets

_CASES = {
    "passing 1%": ((7, 7),),
    "passing 1%, another for each query": tuple((bucket, bucket) for bucket in range(100)),
    "passing 50%": ((0, 49),),
}


def run(bench):
    workload = bench.make_workload(corpus=bench.get_corpus_variant(add_buckets))
    for work, bucket_ranges in _CASES.items():
        rates = bench.measure_rates(Task(batch=False, bucket_ranges=bucket_ranges), workload)
        yield Row(f"BM25, a filter {work}, against tantivy", "queries/s", rates, 2, against=rates["tantivy"])
