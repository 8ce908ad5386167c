"""Plain queries under BM25, from raw strings to ids."""

from benchmarks.engines import ENGINES, STOPWORDS, Deciban, Task
from benchmarks.measurement import run_and_measure_heap
from benchmarks.report import Row, call_or_report

HEAP_LIMIT = 1024
_CASES = {  # With the targets for questions and for keywords.
    "`search_many`, k = 10": (Task(), 4, 2.5),
    "`search_many`, k = 1000": (Task(1000), 3, 2),
    "`search`, k = 10": (Task(batch=False), 3, 2),
}
_PEERS_QUERIES = 200
_TIME_BUDGET = 5


def run(bench):
    for work, (task, for_questions, for_keywords) in _CASES.items():
        yield Row(
            f"BM25, {work}, questions",
            "queries/s",
            bench.measure_rates(task, bench.make_workload(), time_budget=_TIME_BUDGET),
            for_questions,
        )
        yield Row(
            f"BM25, {work}, keywords",
            "queries/s",
            bench.measure_rates(task, bench.make_workload(bench.keywords)),
            for_keywords,
        )
    # For stop words alone the peers search nothing, and deciban reads the longest lists that there are.
    workload = bench.make_workload([query for query in bench.keywords if not set(query.split()).issubset(STOPWORDS)])
    for work, (task, *_) in _CASES.items():
        yield Row(
            f"BM25, {work}, keywords but those of stop words alone", "queries/s", bench.measure_rates(task, workload)
        )
    for k in (10, 1000):
        one, two = (
            bench.measure_rate(Deciban, Task(k, threads=threads), bench.make_workload(), _TIME_BUDGET)
            for threads in (1, 2)
        )
        yield Row(f"BM25, two threads against one, k = {k}", "queries/s", {"deciban": two}, 1.7, against=one)
    heaps = {engine.name: call_or_report(engine.name, measure_search_heap, bench, engine) for engine in ENGINES}
    yield Row("Heap while searching, against 1 GiB", "MiB", heaps, 1, against=HEAP_LIMIT)


def measure_search_heap(bench, engine, model="bm25"):
    """deciban's grows with the terms that it has met, up to its budget. The peers' doesn't."""
    queries = bench.warm_up + bench.questions if engine is Deciban else bench.questions[:_PEERS_QUERIES]
    return run_and_measure_heap(_search, engine, bench.get_index(engine), Task(model=model), queries)[1]


def _search(engine, directory, task, queries):
    engine(directory).get_runners(task)[0](queries)
