"""The formulas of the built-in models, document priors, and custom models."""

import math

import numpy as np
import pytest
from search.operators.support import (
    BELIEF_MODELS,
    DOCUMENTS,
    MODELS,
    build_index,
    compute_leaf_scores,
    get_words,
    score_all_documents,
    search_scores,
)
from sklearn.feature_extraction.text import TfidfVectorizer

import deciban


@pytest.mark.parametrize("model", ["bm25", "dirichlet", "jm", "inquery", "boolean"])
def test_plain_query_scores_match_the_reference_formulas(index, model):
    words = ["bee", "elk", "bee", "yak"]
    combined = (np.sum if model == "bm25" else np.mean)(
        [compute_leaf_scores(model, DOCUMENTS, word) for word in words], axis=0
    )
    expected = {str(i): score for i, score in enumerate(combined) if set(words) & set(get_words(DOCUMENTS[i]))}
    assert search_scores(index, " ".join(words), model=model) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("query", ["ant", "bee elk", "cod cod doe yak"])
def test_vector_scores_are_proportional_to_cosines(index, query):
    vectorizer = TfidfVectorizer()
    vectors = vectorizer.fit_transform(" ".join(get_words(document)) for document in DOCUMENTS)
    weights = vectorizer.transform([query]).toarray()[0]
    expected = {str(i): cosine / weights.sum() for i, cosine in enumerate(vectors @ weights) if cosine}
    assert search_scores(index, query, model="vector") == pytest.approx(expected, rel=1e-5)


def test_bm25f_saturates_the_sum_over_fields(index):
    weights, b, counts = {"title": 3, "text": 0.5}, {"title": 0.2, "text": 0.9}, 0
    for field in weights:
        texts = [get_words(document, [field]) for document in DOCUMENTS]
        lengths = np.array(list(map(len, texts)))
        norms = 1 - b[field] + b[field] * lengths / lengths.mean()
        counts += weights[field] * np.array([text.count("bee") for text in texts]) / norms
    df = np.count_nonzero(counts)
    expected = math.log(1 + (len(counts) - df + 0.5) / (df + 0.5)) * counts / (counts + 2)
    assert score_all_documents(index, "bee", deciban.BM25F(weights, 2, b)) == pytest.approx(expected, rel=1e-5)


CITED, YEARS = (np.array([document[field] for document in DOCUMENTS]) for field in ("cited", "year"))
DAYS = np.array([f"{year}-07-01" for year in YEARS], "datetime64[D]").astype(int)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("prior", "factors"),
    [
        (deciban.Prior("cited"), np.exp(CITED)),
        (deciban.Popularity("cited", 2), (1 + CITED) ** 2 / np.mean((1 + CITED) ** 2)),
        (deciban.Recency("year", 500), 2 ** (DAYS / 500) / np.mean(2 ** (DAYS / 500))),
    ],
)
def test_prior_multiplies_beliefs_and_adds_to_scores(index, model, prior, factors):
    expected = {
        doc_id: score * factors[int(doc_id)] if model in BELIEF_MODELS else score + math.log(factors[int(doc_id)])
        for doc_id, score in search_scores(index, "bee elk", model=model).items()
    }
    assert expected
    assert search_scores(index, "bee elk", model=model, prior=prior) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_extreme_prior_preserves_the_hits(index, model):
    assert set(search_scores(index, "bee", model=model, prior=deciban.Recency("year", 0.5))) == set(
        search_scores(index, "bee")
    )


def test_prior_on_a_missing_field_raises_query_error(index):
    with pytest.raises(deciban.QueryError, match="no document has a number in the field 'citd'"):
        index.search("bee", prior=deciban.Popularity("citd"))


@pytest.mark.parametrize(
    ("query", "model", "message"),
    [
        (deciban.And("ant", "bee"), "bm25", "combines probabilities"),
        (deciban.Weight((1, "ant"), (-1, "bee")), "inquery", "negative weight"),
        (deciban.Passages("ant", 4, 2), "vector", "no meaning for passages"),
        (deciban.Require(deciban.Prior("cited"), "ant"), "bm25", "can't select"),
    ],
)
def test_unsupported_operator_for_a_model_raises_query_error(index, query, model, message):
    with pytest.raises(deciban.QueryError, match=message):
        index.search(query, model=model)


class PowerModel(deciban.Model):
    power: float = 0.5

    @staticmethod
    def score(count, length, term, power):
        return math.nan if power < 0 else count**power


def test_custom_model_scores_terms_and_phrases():
    index = build_index([{"id": "a", "text": "x x x x"}, {"id": "b", "text": "x y"}])
    assert search_scores(index, "x", model=PowerModel()) == {"a": 2, "b": 1}
    assert search_scores(index, deciban.Phrase("x x"), model=PowerModel(2)) == {"a": 4}
    with pytest.raises(deciban.QueryError, match=r"PowerModel\(power=-1\) gives x a score that is not a finite number"):
        index.search("x", model=PowerModel(-1))


def test_model_without_score_raises_query_error(index):
    with pytest.raises(deciban.QueryError, match="Empty needs a static method score"):
        index.search("ant", model=type("Empty", (deciban.Model,), {})())


def score_with_import(count, length, term):
    import statistics

    return statistics.mean([count, length])


@pytest.mark.parametrize(
    "score", [score_with_import, lambda count, length, term: object(), lambda self, count, length, term: 1]
)
def test_model_that_cannot_be_compiled_raises_query_error(index, score):
    with pytest.raises(deciban.QueryError, match="can't compile"):
        index.search("ant", model=type("Uncompilable", (deciban.Model,), {"score": staticmethod(score)})())


@pytest.mark.parametrize("parameter", ["weights", "b"])
def test_bm25f_rejects_a_misspelled_field(index, parameter):
    with pytest.raises(deciban.QueryError, match="'titel', but the indexed fields are"):
        index.search("bee", model=deciban.BM25F(**{parameter: {"titel": 0.3}}))
