"""Pruned search equals exhaustive search, and an updated index equals a rebuilt one, for random query trees."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from search.operators.support import DOCUMENTS, MODELS, WORDS, build_index, search_scores
from search.operators.trees import PRIORS, generate_queries

import deciban as d
from deciban.query.filter_syntax import parse_filter
from deciban.search.evaluator import Evaluator
from deciban.search.models import resolve_model


@pytest.fixture(scope="module")
def rebuilt():
    return build_index(DOCUMENTS)


@pytest.fixture(scope="module")
def large_index():
    """An index of three windows. Frequent terms have bitmaps, rare terms do not, and many short documents tie."""
    random, index = np.random.default_rng(0), d.Index.create(language=None)
    words = random.choice([*WORDS, "fox"], (45_000, 8), p=[0.3, 0.15, 0.05, 0.01, 0.002, 0.488]).tolist()
    documents = [
        {
            "id": n,
            "title": row_words[0],
            "text": " ".join(row_words[1 : 2 + n % 7]),
            "year": 1960 + n % 11,
            "cited": n % 13,
        }
        for n, row_words in enumerate(words)
    ]
    index.add(documents[:40_000])
    index.add(documents[40_000:])
    index.delete(range(0, 45_000, 17))
    return index


def assert_pruned_is_exhaustive(index, query, model, k, where=None):
    searcher, resolved = index._get_searcher(), resolve_model(model)
    accept_docs = searcher.match_docs(None, resolved, where and parse_filter(where))
    doc_ids, expected = searcher.run_with_cache(
        resolved, lambda cache: Evaluator(cache).score_matches(searcher.plan_query(cache, query), accept_docs)
    )
    assert index.count(query, model=model, where=where) == len(doc_ids)
    hits = index.search(query, k, model=model, where=where)
    actual = {hit.id: hit.score for hit in hits}
    assert list(actual.values()) == pytest.approx(np.sort(expected)[::-1][:k], rel=1e-5, abs=2e-5)
    assert np.isin(searcher.snapshot.find_doc_ids(list(actual)), doc_ids).all()
    reranked = {hit.id: hit.score for hit in index.rerank(query, actual, model=model)}
    assert actual == pytest.approx(reranked, rel=1e-5, abs=2e-5)
    assert list(actual) == sorted(actual, key=lambda key: (-actual[key], int(key)))
    assert [hit.id for hit in index.search(query, k + 1, model=model, where=where)][:k] == list(actual)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("collection", ["index", "large_index"])
def test_random_trees(request, collection, model):
    index = request.getfixturevalue(collection)

    @settings(max_examples=settings.default.max_examples * 2 // 5)
    @given(
        generate_queries(model),
        st.sampled_from([1, 10, 200]),
        st.sampled_from([None, "year < 1963"]),
        st.none() | PRIORS,
    )
    def check_query(query, k, where, prior):
        assert_pruned_is_exhaustive(index, d.Given(prior, query) if prior else query, model, k, where)

    check_query()


@pytest.mark.parametrize("model", ["bm25", "bim", "dirichlet", "jm"])
@pytest.mark.parametrize(
    "text",
    [
        "#combine(fox ant bee)",
        "#weight(-5 bee -1 ant -0.2 cod)",
        "#weight(-0.2 bee -1 ant -5 cod)",
        "#weight(0 ant -1 bee 0 cod)",
        "#weight(1 elk -1 bee 0 ant)",
        "#weight(0 ant 1 #filreq(bee cod))",
        "#given(#popularity(cited) #weight(-1 ant 0 bee -2 cod))",
        "#allof(ant cod #noneof(bee elk))",
        "#filreq(elk #combine(ant elk doe))",
    ],
)
def test_weights_of_any_sign_and_conditions(large_index, model, text):
    for k in (3, 100):
        assert_pruned_is_exhaustive(large_index, d.parse(text), model, k)


@pytest.mark.parametrize("model", MODELS)
def test_updated_equals_rebuilt(index, rebuilt, model):
    @settings(max_examples=settings.default.max_examples // 3)
    @given(generate_queries(model))
    def check_query(query):
        assert search_scores(index, query, model=model) == pytest.approx(
            search_scores(rebuilt, query, model=model), abs=1e-6
        )

    check_query()
