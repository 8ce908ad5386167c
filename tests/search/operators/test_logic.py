"""The Boolean syntax, compared with set operations."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from search.operators.support import DOCUMENTS, SCORE_MODELS, WORDS, build_index, get_words, search_scores

import deciban as d

ALL_IDS = frozenset(document["id"] for document in DOCUMENTS)
SELECTING_MODELS = [*SCORE_MODELS, "dirichlet", "jm", "boolean"]


def select_ids(predicate):
    return frozenset(document["id"] for document in DOCUMENTS if predicate(document))


IDS_BY_WORD = {word: select_ids(lambda document, word=word: word in get_words(document)) for word in WORDS}
CLAUSES = [
    *IDS_BY_WORD.items(),
    ("yak", frozenset()),
    ("do*", IDS_BY_WORD["doe"]),
    ("bee^3", IDS_BY_WORD["bee"]),
    ("title:ant", select_ids(lambda document: "ant" in document["title"])),
    ("year:1962", select_ids(lambda document: document["year"] == 1962)),
    ("year:{1961 TO 1964]", select_ids(lambda document: 1961 < document["year"] <= 1964)),
    ("year:*", ALL_IDS),
]
TEMPLATES = {
    "({} AND {})": lambda a, b: a & b,
    "({} OR {})": lambda a, b: a | b,
    "({} NOT {})": lambda a, b: a - b,
    "({} OR NOT {})": lambda a, b: a | (ALL_IDS - b),
    "(NOT {} AND NOT {})": lambda a, b: ALL_IDS - a - b,
    "({} {})": lambda a, b: a | b,
    "({} -{})": lambda a, b: a - b,
    "(+{} {})": lambda a, b: a,
    "(+{} +{})": lambda a, b: a & b,
}


def join_clauses(template, a, b):
    return template.format(a[0], b[0]), TEMPLATES[template](a[1], b[1])


@pytest.mark.parametrize("model", SELECTING_MODELS)
@given(
    st.recursive(st.sampled_from(CLAUSES), lambda c: st.builds(join_clauses, st.sampled_from(list(TEMPLATES)), c, c))
)
@example(("NOT bee", ALL_IDS - IDS_BY_WORD["bee"]))
@example(("NOT (ant bee)", ALL_IDS - IDS_BY_WORD["ant"] - IDS_BY_WORD["bee"]))
@example(("NOT ((NOT ant) -bee)", IDS_BY_WORD["ant"] | IDS_BY_WORD["bee"]))
def test_boolean_query_matches_the_set_expression(index, model, case):
    text, expected = case
    query = d.parse(text, "boolean")
    assert set(search_scores(index, query, model=model)) == expected
    assert index.count(query, model=model) == len(expected)


@pytest.mark.parametrize("model", SELECTING_MODELS[:-1])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ant AND bee", "ant bee"),
        ("(ant OR elk) AND NOT cod", "ant elk"),
        ("+ant bee -doe", "ant bee"),
        ("ant (doe AND elk)", "ant doe elk"),
        ("ant AND year:1962", "ant"),
        ("ant AND year:>1962", "ant"),
        ("ant^2 OR bee", "ant ant bee"),
    ],
)
def test_positive_terms_determine_the_score(index, model, text, words):
    actual, plain = (
        search_scores(index, d.parse(text, "boolean"), model=model),
        search_scores(index, words, model=model),
    )
    assert actual
    assert actual == pytest.approx({key: plain[key] for key in actual}, rel=1e-5)


@pytest.mark.parametrize("model", ["inquery", "vector"])
def test_boolean_operators_are_network_operators_under_beliefs(index, model):
    query = d.parse("(ant OR bee) AND NOT cod", "boolean")
    expected = search_scores(index, d.And(d.Or("ant", "bee"), d.Not("cod")), model=model)
    assert expected
    assert search_scores(index, query, model=model) == expected


def test_need_sums_scores_over_the_union_of_its_formulations(index):
    strict = d.parse("ant AND bee", "boolean")
    first, second = search_scores(index, "elk"), search_scores(index, strict)
    expected = {key: 2 * first.get(key, 0) + second.get(key, 0) for key in first | second}
    assert search_scores(index, d.Need("elk", strict, weights=[2, 1])) == pytest.approx(expected)


def test_required_groups_do_not_double_the_query(index):
    query = d.parse("+(" * 18 + "ant" + " bee)" * 18, "boolean")
    assert len(str(query)) < 2000
    assert set(search_scores(index, query)) == IDS_BY_WORD["ant"] | IDS_BY_WORD["bee"]


def test_a_range_ignores_the_weights_of_fields():
    index = build_index([{"id": "a", "title": "x", "text": "otter", "year": 1962}, {"id": "b", "year": 1963}])
    assert set(search_scores(index, d.Where("year > 1960"), model=d.BM25F({"title": 0}))) == {"a", "b"}
