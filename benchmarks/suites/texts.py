"""Other kinds of text than short English passages, and searches that show ten snippets."""

from benchmarks import variants
from benchmarks.engines import STOPWORDS, Deciban, Tantivy, Task
from benchmarks.report import Row, call_or_report
from benchmarks.suites.ingestion import measure_build_cost

_BOTH = (Deciban, Tantivy)
_SNIPPETS = Task(batch=False, snippets=True)


def run(bench):
    yield Row("BM25, `search` with ten snippets", "queries/s", bench.measure_rates(_SNIPPETS, bench.make_workload()))

    join_into_long_documents = bench.make_workload(corpus=bench.get_corpus_variant(variants.join_into_long_documents))
    yield _measure_indexing("Indexing documents of 5,000 words", bench, join_into_long_documents.corpus)
    yield Row("BM25, `search_many` in them", "queries/s", bench.measure_rates(Task(), join_into_long_documents))
    yield Row(
        "BM25, `search` with ten snippets of them",
        "queries/s",
        bench.measure_rates(_SNIPPETS, join_into_long_documents),
    )

    logs = ([_convert_query_to_cyrillic(query) for query in log] for log in (bench.questions, bench.warm_up))
    convert_to_cyrillic = bench.make_workload(*logs, bench.get_corpus_variant(variants.convert_to_cyrillic))
    yield _measure_indexing("Indexing in Cyrillic letters", bench, convert_to_cyrillic.corpus, "russian")
    for engine in _BOTH:
        call_or_report(engine.name, bench.get_index, engine, convert_to_cyrillic.corpus, "russian")
    yield Row(
        "BM25, `search_many` in Cyrillic letters", "queries/s", bench.measure_rates(Task(), convert_to_cyrillic, _BOTH)
    )

    # tantivy's tokenizers can't find words in such text, so there is nothing to compare.
    unspaced = measure_build_cost(bench, Deciban, bench.get_corpus_variant(variants.convert_to_ideographs))
    yield Row("Indexing in ideographs, without spaces", "s", {"deciban": unspaced.seconds})


def _measure_indexing(work, bench, corpus, *options):
    return Row(
        work, "s", {engine.name: measure_build_cost(bench, engine, corpus, *options).seconds for engine in _BOTH}
    )


def _convert_query_to_cyrillic(query):
    return " ".join(word for word in query.lower().split() if word not in STOPWORDS).translate(variants.TO_CYRILLIC)
