"""Every feature through every interface, on unusual corpora and queries. Each measurement is short."""

from benchmarks import query_samples, variants
from benchmarks.engines import Deciban, Task
from benchmarks.measurement import DECIBAN, time_command
from benchmarks.report import Row, call_or_report
from benchmarks.suites.startup import measure_run_command

_FEATURES = {
    "BM25": Task(),
    "default model": Task(model=None),
    "phrase": Task(syntax="boolean"),
    "filter": Task(bucket_ranges=((0, 9),)),
    "snippets": Task(snippets=True),
}
_TIME_BUDGET = 0.6
_QUERIES = 1000
_SEED = 1


def run(bench):
    for scenario, corpus, plain, phrases in _list_scenarios(bench):
        for feature, task in _FEATURES.items():
            queries = plain if task.syntax == "plain" else [f'"{words}"' for words in phrases]
            # A filter needs every engine's index built again, which on the large corpus outlasts all the rest.
            if not queries or (task.bucket_ranges and bench.copies > 1):
                continue
            task_corpus = (
                bench.get_corpus_variant(variants.add_buckets)
                if task.bucket_ranges and corpus == bench.corpus
                else corpus
            )
            workload, work = (bench.make_workload(queries[1::2], queries[::2], task_corpus), f"{scenario}: {feature}")
            for method_name, batch in ("`search`", False), ("`search_many`", True):
                rates = bench.measure_rates(task._replace(batch=batch), workload, time_budget=_TIME_BUDGET)
                yield Row(f"{work}, {method_name}", "queries/s", rates)
            yield _measure_cli(bench, work, task, workload)


def _list_scenarios(bench):
    """Yield each scenario's name, corpus, plain queries and phrases."""
    full_corpus, count = bench.corpus, 2 * min(_QUERIES, bench.max_queries)
    corpora = {"Passages": full_corpus}
    if bench.copies == 1:
        corpora |= {
            "1,000 documents": bench.get_corpus_variant(variants.sample_thousand),
            "Long documents": bench.get_corpus_variant(variants.join_into_long_documents),
        }
    for name, corpus in corpora.items():
        yield (
            name,
            corpus,
            query_samples.sample_phrases(corpus, (2, 3, 4), count, _SEED),
            query_samples.sample_phrases(corpus, (2, 3), count, _SEED),
        )
    yield "One word", full_corpus, query_samples.sample_phrases(full_corpus, (1,), count, _SEED), []
    yield "50 words", full_corpus, *[query_samples.sample_passages(full_corpus, 50, count)] * 2
    yield (
        "Common words",
        full_corpus,
        query_samples.sample_common_words(full_corpus, 3, count),
        query_samples.sample_common_words(full_corpus, 2, count),
    )


def _measure_cli(bench, work, task, workload):
    options = ["-k", task.k, "--syntax", task.syntax, *(["--model", task.model] if task.model else [])]
    options += [f"--where=bucket >= {low} and bucket <= {high}" for low, high in task.bucket_ranges]
    directory = bench.get_index(Deciban, workload.corpus)
    if task.snippets:  # A run has none.
        elapsed = call_or_report("deciban", time_command, DECIBAN, "search", directory, workload.queries[0], *options)
        return Row(f"{work}, one `deciban search`", "s", {"deciban": elapsed})
    rate = call_or_report("deciban", measure_run_command, bench, directory, workload.queries, *options)
    return Row(f"{work}, `deciban run`", "queries/s", {"deciban": rate})
