import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import deciban
from deciban import Feedback, Index, parse, probability
from deciban.search.models import MODELS

TEXTS = {
    "cat1": "jaguar stalks prey in the rainforest",
    "cat2": "a jaguar drags its prey through rainforest rivers",
    "cat3": "rainforest cats hunt prey at night",
    "car1": "jaguar engine",
    "car2": "jaguar dealer",
    "car3": "engine dealer service",
    "bread": "rye loaf",
    "jam": "plum jam",
    "tea": "green tea",
    "cake": "plum cake",
}
REWEIGHT_ONLY = Feedback(weight=0)


def build_index(texts):
    index = Index.create()
    index.add({"id": doc_id, "text": text, "category": int(doc_id[-1] == "3")} for doc_id, text in texts.items())
    return index


@pytest.fixture(scope="module")
def index():
    return build_index(TEXTS)


def get_scores(hits):
    return {hit.id: hit.score for hit in hits}


def test_bim_sums_the_weights_of_the_matching_terms(index):
    jaguar, prey = (probability.rsj_weight(0, 0, df, 10) for df in (4, 3))
    expected = {"cat1": jaguar + prey, "cat2": jaguar + prey, "cat3": prey, "car1": jaguar, "car2": jaguar}
    assert get_scores(index.search("jaguar prey", model="bim")) == pytest.approx(expected)


def test_term_with_a_negative_weight_still_matches():
    index = build_index({"a": "oak elm", "b": "oak", "c": "oak", "d": "elm", "e": "ash"})
    hits = index.search("oak elm", model="bim")
    assert hits.ids == ["d", "a", "b", "c"]
    assert hits[-1].score == pytest.approx(math.log(2.5 / 3.5))


def test_feedback_reweights_a_term_in_exactly_half_of_the_documents():
    index = build_index({"a": "oak", "b": "oak", "c": "elm", "d": "elm"})
    hits = index.search("oak", model="bim", relevant=["a"], feedback=REWEIGHT_ONLY)
    assert get_scores(hits) == pytest.approx(dict.fromkeys("ab", probability.rsj_weight(1, 1, 2, 4)))


@pytest.mark.parametrize("model", ["bim", "bm25"])
def test_relevance_weight_replaces_idf(index, model):
    before = index.search("engine", model=model)[0].score
    after = index.search("engine", model=model, relevant=["car1", "car2"], feedback=REWEIGHT_ONLY)[0].score
    idf = probability.rsj_weight(0, 0, 2, 10) if model == "bim" else math.log(1 + 8.5 / 2.5)
    assert after / before == pytest.approx(probability.rsj_weight(1, 2, 2, 10) / idf)


def test_non_relevant_documents_update_u(index):
    u = (1 + 10 * probability.estimate(2, 10)) / (2 + 10)
    hits = index.search("engine", model="bim", not_relevant=["car1", "jam"])
    assert hits[0].score == pytest.approx(probability.term_weight(0.5, u))


def test_rm3_interpolates_the_query_and_the_relevance_model(index):
    expanded = index.expand("jaguar", model="dirichlet", relevant=["car1", "car3"])
    weights = dict(zip(map(str, expanded.operands), expanded.weights, strict=True))
    assert weights == pytest.approx({'"jaguar"': 1 + 2 / 4, '"engin"': 10 / 12, '"dealer"': 2 / 6, '"servic"': 2 / 6})


@pytest.mark.parametrize("model", MODELS)
def test_feedback_retrieves_documents_similar_to_the_relevant_ones(model):
    # Equalize the lengths, because a language model would rank a two-token document with "jaguar" first.
    cars = {"car1": "the jaguar has a big engine and wide tyres", "car2": "a jaguar dealer in town sells used saloons"}
    index = build_index(TEXTS | cars)
    hits = index.search("jaguar", model=model, relevant=["cat1"], not_relevant=["car1"])
    assert hits.ids[:2] == ["cat1", "cat2"]
    assert "cat3" in hits.ids
    assert "rainforest" in hits[1].snippet.marked
    reparsed_hits = index.search(parse(str(hits.query)), model=model)
    if model == "fusion":
        assert sorted(reparsed_hits.ids) == sorted(hits.ids)
    else:
        assert reparsed_hits == hits


def test_feedback_works_without_a_query(index):
    assert sorted(index.search(relevant=["cat1", "cat3"]).ids[:3]) == ["cat1", "cat2", "cat3"]
    assert index.search(relevant="jam").ids == ["jam", "cake"]


@pytest.mark.parametrize("model", MODELS)
def test_feedback_works_in_a_three_document_collection(model):
    index = build_index({"a": "panel flutter flutter", "b": "wing flutter in wind tunnels", "c": "heated plates"})
    assert index.search("flutter", model=model, relevant=["b"], not_relevant=["a"]).ids == ["b", "a"]
    assert index.search(model=model, relevant=["b"]).ids[0] == "b"


def test_pseudo_feedback_expands_from_the_top_hits(index):
    assert index.search("stalks").ids == ["cat1"]
    assert sorted(index.search("stalks", feedback=Feedback(top=1)).ids[:3]) == ["cat1", "cat2", "cat3"]
    assert index.search("xylograph", feedback=Feedback(top=5)).ids == []
    assert index.search_many(["stalks"], feedback=Feedback(top=1)) == [index.search("stalks", feedback=Feedback(top=1))]


@pytest.mark.parametrize("model", ["bm25", "bim", "dirichlet", "boolean"])
@pytest.mark.parametrize(
    "text",
    [
        "jaguar AND prey",
        "+jaguar prey",
        "jaguar -rivers +prey",
        '"jaguar stalks"',
        "stalks OR drags",
        "jag* NOT engine",
        "jaguar OR NOT plum",
        "NOT plum",
        "& NOT plum",
        "stalks OR category:<1",
        "(stalks AND prey) OR (NOT plum AND NOT jaguar)",
    ],
)
def test_feedback_preserves_the_matches_of_a_boolean_query(index, text, model):
    query = parse(text, "boolean")
    before, after = (index.search(query, model=model, **judged) for judged in ({}, {"relevant": ["cat1", "cat3"]}))
    assert sorted(after.ids) == sorted(before.ids) != []


def test_feedback_ranks_the_documents_that_a_negation_matches(index):
    options = {"k": len(index), "model": "bm25", "relevant": ["cat1"]}
    expected = dict.fromkeys(TEXTS.keys() - {"jam", "cake"}, 0.0) | get_scores(index.search("jaguar", **options))
    assert get_scores(index.search(parse("jaguar OR NOT plum", "boolean"), **options)) == pytest.approx(expected)


@pytest.mark.parametrize("model", ["dirichlet", "inquery"])
@pytest.mark.parametrize(
    "text",
    [
        "#and[text](jaguar plum)",
        "#combine[text](jaguar #not(plum))",
        "#combine(#prior(category) #1(jaguar stalks))",
        "#combine(tea #allof(jaguar prey))",
        "#combine(jam #noneof(plum))",
    ],
)
def test_reweighting_preserves_the_hits_of_nested_operators(index, text, model):
    before = index.search(parse(text), model=model)
    after = index.search(parse(text), model=model, relevant=["cat1"], feedback=REWEIGHT_ONLY)
    assert sorted(after.ids) == sorted(before.ids) != []


def test_feedback_respects_the_filter(index):
    assert index.search("jaguar", relevant=["cat1"], where={"category": 1}).ids == ["cat3"]


def test_terms_option_limits_the_number_of_expansion_terms(index):
    for max_terms in range(3):
        assert len(index.expand("jaguar", relevant=["cat1"], feedback=Feedback(max_terms)).operands) == 1 + max_terms


def test_stem_with_the_text_of_a_stop_word_is_not_treated_as_one():
    index = build_index({"a": "tin cans", "b": "we can", "c": "cans of tin", "d": "oak"})
    assert sorted(index.search("cans", relevant=["a"]).ids) == ["a", "c"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relevant": ["missing"]}, "missing"),
        ({"relevant": ["jam"], "not_relevant": ["jam"]}, "both"),
        ({"feedback": 10}, "must be a Feedback"),
    ],
)
def test_invalid_feedback_arguments_raise_an_error(index, options, message):
    with pytest.raises(deciban.DecibanError, match=message):
        index.search("plum", **options)


TEXT_STRATEGY = st.lists(st.sampled_from(["oak", "elm", "ash", "yew", "fir", "the", "c++", "año"]), max_size=6).map(
    " ".join
)


@given(
    st.lists(TEXT_STRATEGY, min_size=4, max_size=10),
    st.lists(TEXT_STRATEGY, max_size=4),
    TEXT_STRATEGY,
    st.sampled_from(list(MODELS)),
)
def test_feedback_is_independent_of_segments_and_deletions(texts, deleted, query, model):
    live = {f"d{number}": text for number, text in enumerate(texts)}
    updated = Index.create()
    for number, (doc_id, text) in enumerate(live.items()):
        updated.add(
            [{"id": doc_id, "text": text}, *({"id": f"x{number}", "text": other} for other in deleted[number:][:1])]
        )
        updated.add([{"id": f"pad{number}{i}", "text": ""} for i in range(3)])
    updated.delete([f"x{number}" for number in range(4)])
    rebuilt = Index.create()
    rebuilt.add(document for _, document in updated.documents())
    judged = {"model": model, "relevant": ["d2", "d0"], "not_relevant": ["d1"]}
    assert updated.expand(query, **judged) == rebuilt.expand(query, **judged)
    assert updated.search(query, **judged) == rebuilt.search(query, **judged)


@given(st.lists(TEXT_STRATEGY, min_size=3, max_size=10))
def test_bim_expansion_terms_have_their_rsj_weights(texts):
    index = build_index({f"d{number}": text for number, text in enumerate(texts)})
    terms = [{token.term for token in index.analyze(text) if not token.stop} for text in texts]
    doc_freqs, relevant_counts = (
        Counter(term for doc_terms in terms for term in doc_terms),
        Counter(term for doc_terms in terms[:2] for term in doc_terms),
    )
    weights = {term: probability.rsj_weight(s, 2, doc_freqs[term], len(texts)) for term, s in relevant_counts.items()}
    weights = {term: weight for term, weight in weights.items() if weight > 1e-9}
    expected = {
        f"d{i}": sum(weights.get(term, 0) for term in doc_terms)
        for i, doc_terms in enumerate(terms)
        if doc_terms & weights.keys()
    }
    actual = get_scores(index.search(model="bim", relevant=["d0", "d1"]))
    assert {doc_id: score for doc_id, score in actual.items() if score > 1e-9} == pytest.approx(expected, rel=1e-5)
