import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

import deciban
from deciban import Phrase, QueryError, parse
from deciban.ranking.cooccurrence import compute_fisher_p_values, count_pairs
from deciban.ranking.feedback.discounts import find_chow_liu_edges

RELEVANT_TO_185 = [15, 285, 766, 856, 857, 858, 859, 894, 1008]
MODELS = ["bm25", "bim", "dirichlet", "inquery", "vector", "boolean"]


@pytest.fixture(scope="module")
def cranfield(shared):
    return deciban.Index.build(None, shared / "collections/cranfield/corpus.jsonl", fields=["title", "text"])[0]


@pytest.fixture(scope="module")
def index():
    """`hong` and `kong` always co-occur, and `port` is independent of them."""
    texts = ["hong kong port"] * 5 + ["hong kong city"] * 5 + ["port fees"] * 20 + ["city walls"] * 20
    return deciban.Index.build(None, [{"id": number, "text": text} for number, text in enumerate(texts)])[0]


def get_counts(result):
    return result.documents, result.first, result.second, result.both, round(result.expected, 1)


def test_panel_and_flutter_are_dependent_in_cranfield(cranfield):
    result = cranfield.dependence("panel", "flutter", relevant=RELEVANT_TO_185)
    assert get_counts(result) == (1400, 45, 56, 20, 1.8)
    assert get_counts(result.relevant) == (9, 9, 9, 9, 9)
    assert get_counts(result.not_relevant) == (1391, 36, 47, 11, 1.2)
    assert cranfield.dependent_pairs("experimental studies discount panel flutter")[0].terms == ("panel", "flutter")


def test_dependence_formats_as_a_table_and_as_json(index):
    result = index.dependence("Hong", "ports", relevant=[0, 10], not_relevant=[5, 30, 31])
    assert str(result).splitlines() == [
        "among         documents  Hong  ports  both  expected  ratio  p",
        "all                  50    10     25     5       5.0   1.00  1",
        "relevant              2     1      2     1       1.0   1.00  1",
        "not relevant          3     1      0     0       0.0      -  1",
    ]
    record = json.loads(result.to_json())
    assert (record["terms"], record["expected"], record["not_relevant"]["ratio"]) == (["Hong", "ports"], 5, None)


def test_dependence_handles_query_nodes_unknown_terms_and_deletions(index):
    assert get_counts(index.dependence(Phrase("hong kong"), parse("port AND NOT fees", "boolean"))) == (50, 10, 5, 5, 1)
    assert get_counts(index.dependence("hong", "zebra")) == (50, 10, 0, 0, 0)
    with pytest.raises(QueryError, match="no word in '&'"):
        index.dependence("hong", "&")
    small_index = deciban.Index.build(None, [{"id": doc_id, "text": "oak elm"} for doc_id in "ab"])[0]
    small_index.delete("a")
    assert get_counts(small_index.dependence("oak", "elm")) == (1, 1, 1, 1, 1)
    small_index.delete("b")
    assert get_counts(small_index.dependence("oak", "elm")) == (0, 0, 0, 0, 0)


@given(st.tuples(*[st.integers(0, 6) | st.integers(0, 3000)] * 4))
def test_fisher_p_values_match_scipy(cells):
    both, first_only, second_only, neither = cells
    table = [[both, first_only], [second_only, neither]]
    tail = min(fisher_exact(table, alternative=side).pvalue for side in ("less", "greater"))
    result = compute_fisher_p_values(sum(cells), *np.array([[both + first_only], [both + second_only], [both]]))
    assert result[0] == pytest.approx(min(1, 2 * tail), rel=1e-6, abs=1e-250)


@given(st.lists(st.sets(st.integers(0, 20)), max_size=6))
def test_pair_counts_equal_set_intersection_sizes(sets):
    result = count_pairs([np.array(sorted(doc_ids), np.uint32) for doc_ids in sets])
    assert result.tolist() == [[len(first & second) for second in sets] for first in sets]


def test_dependent_pairs_excludes_independent_and_unscored_terms(index):
    assert [pair.terms for pair in index.dependent_pairs("hong kong port fees")] == [("hong", "kong"), ("port", "fee")]
    assert index.dependent_pairs("port city") == index.dependent_pairs("") == []
    assert index.dependent_pairs(parse("#filreq(hong #combine(kong port))")) == []
    assert index.dependent_pairs("hong kong", relevant=range(10)) == []


def test_too_many_paired_terms_raise_query_error(index):
    words = [f"w{number}" for number in range(1001)]
    assert index.dependent_pairs(" ".join(words[:1000])) == []
    with pytest.raises(QueryError, match=r"1,001 terms.*limit is 1,000"):
        index.dependent_pairs(" ".join(words))


def test_chow_liu_tree_is_the_maximum_spanning_forest():
    information = np.array([[9, 1, 3, 0], [1, 9, 2, 0], [3, 2, 9, 0], [0, 0, 0, 9]])
    assert list(find_chow_liu_edges(information)) == [(0, 2), (2, 1)]


def test_discount_reduces_the_weights_of_dependent_terms(index):
    assert str(index.expand("hong kong port", discount=True)) == '#weight(0.75 "hong" 0.75 "kong" 1 "port")'


@pytest.mark.parametrize("model", MODELS)
def test_discount_preserves_the_scores_of_independent_terms(index, model):
    plain, discounted = (index.search("hong port", 50, model=model, discount=discount) for discount in (False, True))
    assert discounted.ids == plain.ids != []
    assert discounted.scores == pytest.approx(plain.scores, rel=1e-5)


def test_discount_preserves_the_matching_documents(index):
    boolean_queries = [
        "hong OR NOT port",
        "+hong kong -city",
        '"hong kong" port',
        "hong AND kong",
        "NOT hong",
        "text:hong kong",
    ]
    queries = ["hong kong fees", "", "the", parse("#filrej(city #combine(hong kong fees))")]
    for query, model in itertools.product(queries + [parse(text, "boolean") for text in boolean_queries], MODELS):
        plain, discounted = (index.search(query, 50, model=model, discount=discount) for discount in (False, True))
        assert set(discounted.ids) == set(plain.ids), (query, model)
