"""The other models, and queries with operators. Parsing is timed too."""

import re
from itertools import pairwise

from benchmarks.engines import STOPWORDS, Bm25s, Deciban, Task
from benchmarks.query_samples import sample_phrases
from benchmarks.report import Row

_MODELS = ("bm25f", "dirichlet", "jm", "vector", "inquery", "boolean")
_FORMS = {
    "phrases": lambda words: f'"{" ".join(words)}"',
    "conjunctions": lambda words: " ".join(f"+{word}" for word in words),
    "exclusions": lambda words: " ".join([*(f"+{word}" for word in words[:-1]), f"-{words[-1]}"]),
}
_PHRASE_COUNT = 2000
_WITH_OPERATORS = Task(syntax="boolean")


def run(bench):
    rates = {
        model: bench.measure_rate(Deciban, Task(model=model), bench.make_workload()) for model in ("bm25", *_MODELS)
    }
    for model in _MODELS:
        yield Row(f"`{model}`, against `bm25`", "queries/s", {"deciban": rates[model]}, 0.5, against=rates["bm25"])
    yield Row("`inquery`, against `vector`", "queries/s", {"deciban": rates["inquery"]}, 1 / 1.5, rates["vector"])

    phrases = [run.split() for run in sample_phrases(bench.corpus, (2, 3), 2 * _PHRASE_COUNT)]
    for work, form in _FORMS.items():
        workload = bench.make_workload(list(map(form, phrases[1::2])), list(map(form, phrases[::2])))
        yield Row(f"BM25, {work}", "queries/s", bench.measure_rates(_WITH_OPERATORS, workload), 1.5)
    workload = bench.make_workload(bench.aol, [form(words) for words in phrases[::2] for form in _FORMS.values()])
    yield Row(
        "BM25, the whole AOL log with its operators", "queries/s", bench.measure_rates(_WITH_OPERATORS, workload), 0.5
    )

    workload = bench.make_workload(
        *(list(filter(None, map(make_dependence_query, log))) for log in (bench.questions, bench.warm_up))
    )
    rates = bench.measure_rates(Task(model="dirichlet", syntax="indri"), workload) | bench.measure_rates(
        Task(), bench.make_workload(), [Bm25s]
    )
    yield Row("Sequential dependence, against plain words", "queries/s", rates, 0.25)


def make_dependence_query(question):
    words = [word for word in re.findall("[a-z0-9]+", question.lower()) if word not in STOPWORDS]
    if len(words) < 2:
        return " ".join(words)
    pairs = (" ".join(f"#{window}({a} {b})" for a, b in pairwise(words)) for window in ("1", "uw8"))
    return "#weight(0.85 #combine({}) 0.1 #combine({}) 0.05 #combine({}))".format(" ".join(words), *pairs)
