"""Cost grows linearly with a query's operands and an index's fields. Operations and memory are counted, not time."""

import cProfile
import pstats
import re
import tracemalloc
from collections.abc import Callable

import numpy as np
import pytest
from search.operators.support import build_index, search_scores

import deciban as d
from deciban import parse
from deciban.core.deadline import Deadline
from deciban.core.errors import SearchCancelledError
from deciban.search import evaluator, passage_scorer
from deciban.storage.field_layout import FieldLayout
from deciban.storage.segment import FieldInstances, Segment

OPERATORS = ["combine", "sum", "and", "or", "max", "need", "allof", "anyof", "noneof", "syn", "od5", "uw8", "band"]
INDRI_TEMPLATES = [
    *((f"#{operator}({{}})", "{}") for operator in [*OPERATORS, "combine[text]", "max[passage10:5]"]),
    *((f"#{operator}({{}})", "2 {}") for operator in ["weight", "wsum", "wsyn"]),
    *(("#and({})", operand) for operand in ["#1({} water)", "{}.text", "#filreq({} water)", "#or({} water)"]),
]
BOOLEAN_CLAUSES = ["+{}", "water -{}", "{} OR water", "{} AND water", "({}^2 water)", "text:{}", "{}x*"]


def make_words(count: int) -> list[str]:
    return [f"w{number}" for number in range(count)]


def count_calls(action: Callable[[], object]) -> int:
    profile = cProfile.Profile()
    profile.runcall(action)
    return pstats.Stats(profile).total_calls


def measure_peak_bytes(action: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def large_index():
    return build_index({"text": f"water w{row % 500}"} for row in range(20_000))


@pytest.mark.parametrize("model", ["dirichlet", "inquery"])
@pytest.mark.parametrize(
    ("syntax", "outer", "operand"),
    [*(("indri", *template) for template in INDRI_TEMPLATES), *(("boolean", "{}", text) for text in BOOLEAN_CLAUSES)],
)
def test_calls_grow_linearly_with_the_operands(model, syntax, outer, operand):
    def count_search_calls(operand_count: int) -> int:
        re.purge()  # Each wildcard compiles a pattern.
        words = make_words(operand_count)
        index, text = build_index([{"text": " ".join(["water", *words])}]), " ".join(map(operand.format, words))
        return count_calls(lambda: index.search(parse(outer.format(text), syntax), model=model))

    count_search_calls(3)  # Loads the kernels.
    assert count_search_calls(200) < 13 * count_search_calls(20)


@pytest.mark.parametrize("model", ["bm25", "dirichlet", "inquery"])
@pytest.mark.parametrize("separator", [" ", "\n"], ids=["one document", "a document for each term"])
def test_a_term_is_counted_only_in_the_passages_that_contain_it(monkeypatch, model, separator):
    text, passage_counts, count_in_passages = separator.join(make_words(300)), [], passage_scorer.count_in_passages

    def record_passages(arena, slot, doc_ids, *arguments):
        passage_counts.append(len(doc_ids))
        count_in_passages(arena, slot, doc_ids, *arguments)

    monkeypatch.setattr(passage_scorer, "count_in_passages", record_passages)
    assert build_index({"text": line} for line in text.split("\n")).search(d.Passages(text, 10, 5), model=model)
    assert len(passage_counts) == 300
    assert max(passage_counts) <= 3


def test_scores_do_not_depend_on_the_chunk_size(monkeypatch):
    index = build_index({"text": " ".join(make_words(100 + row)[row:])} for row in range(5))
    query = parse("#or[passage3:1](w1 w70 #1(w70 w71) #filreq(w0 w99))")
    expected = search_scores(index, query, "inquery")
    assert len(expected) == 5
    monkeypatch.setattr(evaluator, "_MAX_CHUNK_VALUES", 1)
    monkeypatch.setattr(evaluator, "_MAX_MASK_BYTES", 0)
    assert search_scores(index, query, "inquery") == expected


@pytest.mark.parametrize(
    "make_query",
    [
        lambda words: d.Max(*words),
        lambda words: d.AllOf(*(d.AnyOf(d.Term(word), d.Term("water")) for word in words)),
        lambda words: d.Combine(*(d.Require(d.Term(word), d.Term("water")) for word in words)),
    ],
    ids=["max", "conditions", "filters"],
)
def test_memory_is_not_the_product_of_operands_and_documents(monkeypatch, large_index, make_query):
    monkeypatch.setattr(evaluator, "_MAX_MASK_BYTES", 1 << 20)
    query = make_query([*make_words(500), "water"])
    large_index.search(query, model="bm25")  # Fills the postings cache.
    assert measure_peak_bytes(lambda: large_index.search(query, model="bm25")) < 250 * len(large_index)


def test_memory_is_not_the_product_of_link_entries_and_documents(large_index):
    query = d.Link(np.linspace(0, 1, 1024), "water", *make_words(9))
    large_index.search(query, model="dirichlet")
    assert measure_peak_bytes(lambda: large_index.search(query, model="dirichlet")) < 1024 * len(large_index)


@pytest.mark.parametrize("value", [1, "text"])
def test_calls_grow_linearly_with_distinct_field_names(value):
    def count_indexing_calls(field_count: int) -> int:
        documents = [{"text": "water", name: value} for name in make_words(field_count)]
        return count_calls(lambda: build_index(documents).search("water", model="bm25f"))

    count_indexing_calls(3)  # Loads the kernels.
    assert count_indexing_calls(1000) < 13 * count_indexing_calls(100)


def test_field_names_are_compared_a_linear_number_of_times():
    comparisons = []

    class CountedName(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            comparisons.append(other)
            return str.__eq__(self, other)

    names, ones = list(map(CountedName, make_words(300))), np.ones(300, np.uint32)
    segment: Segment = Segment.__new__(Segment)
    segment.fields, segment.field_instances = names, FieldInstances(ones, np.arange(300), ones, ones)
    assert FieldLayout([segment], 0).get_field_mask(names).all()
    assert len(comparisons) <= 300


@pytest.mark.parametrize("model", ["dirichlet", "inquery"])
@pytest.mark.parametrize("text", ["#or(water w1)", "#combine[passage2:1](water w1)", "#filreq(#anyof(w1 w2) water)"])
def test_a_cancelled_search_stops_and_leaves_the_index_usable(large_index, model, text):
    with Deadline() as deadline:
        deadline.cancel()
        with pytest.raises(SearchCancelledError):
            large_index.search(parse(text), model=model)
    assert len(large_index.search(parse(text), model=model)) == 10
