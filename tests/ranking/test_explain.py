import json
import math

import pytest

from deciban import Feedback, Index, Need, Popularity, parse, probability
from deciban.search.models import MODELS, Scale

DOCUMENTS = [
    {"id": "a", "title": "panel flutter", "text": "flutter of a thin panel", "cited": 9, "year": 1958},
    {"id": "b", "title": "wings", "text": "wing flutter", "cited": 0, "year": 1962},
    {"id": "c", "title": "heat", "text": "a heated panel", "cited": 3, "year": 1962},
    {"id": "d", "title": "drag", "text": "drag of cones", "cited": 1, "year": 1962},
    {"id": "<e>\x1b[2J", "title": "drag", "text": "drag of cones", "cited": 1, "year": 1962},
]
GENERAL_QUERIES = [
    "panel flutter flutter xylograph",
    parse("#weight(2 #1(panel flutter) 1 #combine(wing panel.(title)) 1 #max(heat thin))"),
    parse("#combine(panel #filreq(flutter thin) {wing cone})"),
    parse("(panel OR wing) AND NOT heat", "boolean"),
    parse("+flutter panel^2 -cones", "boolean"),
    Need("panel flutter", parse("panel AND thin", "boolean")),
]
BELIEF_QUERIES = [
    parse("#or(#and(panel flutter) #not(wing) #wsum(1 panel 2 heat))"),
    parse("#link[0 0.2 0.5 1](panel wing)"),
]


@pytest.fixture(scope="module")
def index():
    index = Index.create()
    index.add(DOCUMENTS)
    return index


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("options", [{}, {"prior": Popularity("cited")}, {"relevant": ["a"], "not_relevant": ["b"]}])
def test_contributions_sum_to_the_score(index, model, options):
    for query in GENERAL_QUERIES + BELIEF_QUERIES * (MODELS[model].scale is not Scale.SCORE):
        hits = index.search(query, model=model, **options)
        assert hits
        for hit in hits:
            explanation = index.explain(query, hit.id, model=model, **options)
            assert (explanation.score, explanation.rank, explanation.reason) == (hit.score, hit.rank, None)
            assert sum(part.contribution for part in explanation.parts) == pytest.approx(hit.score, abs=1e-5)
        for doc_id in set(index) - set(hits.ids):
            assert index.explain(query, doc_id, model=model, **options).reason


@pytest.mark.parametrize("model", MODELS)
def test_each_term_of_a_plain_query_is_a_part(index, model):
    """Without this, `parts == [root]` would satisfy `test_contributions_sum_to_the_score`."""
    parts = index.explain("panel flutter", "a", model=model).parts
    assert [part.label for part in parts if part.is_leaf] == ["panel", "flutter"]


def test_leaves_report_statistics_for_present_and_absent_terms(index):
    parts = index.explain("panel wing", "a", model="dirichlet").parts
    counts = [
        (part.label, part.count, part.length, part.document_frequency, part.collection_frequency) for part in parts
    ]
    assert counts == [("panel", 2, 7, 2, 3), ("wing", 0, 7, 1, 2)]
    assert parts[1].contribution == pytest.approx(math.log((2500 * 2 / 22) / (7 + 2500)) / 2)


def test_passage_operator_is_a_single_part(index):
    query = parse("#combine[passage3:1](thin panel)")
    (part,) = index.explain(query, "a", model="dirichlet").parts
    assert part.contribution == index.search(query, model="dirichlet")[0].score


@pytest.mark.parametrize(
    ("query", "doc_id", "options", "reason"),
    [
        ("panel", "d", {}, "it has none of the query's terms"),
        ("panel", "a", {"where": {"year": 1962, "cited": 9}}, "it fails the filter on year"),
        ("panel", "c", {"k": 1}, "it matches, but hit 1 scores"),
        ("drag", DOCUMENTS[-1]["id"], {"k": 1}, "it ties with hit 1, which was added earlier"),
        (parse("flutter AND thin AND NOT wing", "boolean"), "b", {}, "it lacks thin and has wing"),
        (parse("flutter AND thin", "boolean"), "b", {"model": "boolean"}, "its belief is 0"),
    ],
)
def test_reason_explains_why_a_document_was_not_returned(index, query, doc_id, options, reason):
    explanation = index.explain(query, doc_id, **options)
    assert not explanation.returned
    assert reason in explanation.reason


def test_odds_steps_lead_from_the_prior_to_the_posterior(index):
    options = {"model": "bim", "relevant": ["a"], "feedback": Feedback(weight=0)}
    odds = index.explain("panel flutter", "c", **options).odds
    p, u = probability.estimate(1, 1), probability.estimate(1, 4)
    assert odds.prior == probability.estimate(1, 5)
    assert dict(odds.steps) == pytest.approx(
        {"panel present": math.log(p / u), "flutter absent": math.log((1 - p) / (1 - u))}
    )
    assert odds.posterior == pytest.approx(probability.posterior(odds.prior, p / u, (1 - p) / (1 - u)))
    assert index.explain("panel", "c", model="bm25").odds is None


def test_posterior_log_odds_differ_from_the_score_by_a_constant(index):
    options = {"model": "bim", "relevant": ["a"], "not_relevant": ["d"], "prior": Popularity("cited")}
    explanations = [index.explain("panel flutter heat", doc_id, **options) for doc_id in index]
    differences = [probability.log_odds(explanation.odds.posterior) - explanation.score for explanation in explanations]
    assert differences == pytest.approx([differences[0]] * len(differences), abs=1e-5)


def test_explanation_formats_as_a_table(index):
    assert str(index.explain("panel wing", "c", model="bm25(1, 0)")).splitlines() == [
        "Document c under BM25(k1=1, b=0): score 0.4377",
        "Rank 3",
        "",
        "evidence  count  length  df   value  contribution",
        "sum                          0.4377        0.4377",
        "  panel       1       3   2  0.4377        0.4377",
        "  wing        0       3   1  0.0000        0.0000",
    ]


def test_output_is_strict_json_and_escapes_control_characters_and_html(index):
    explanation = index.explain(parse("drag AND panel", "boolean"), DOCUMENTS[-1]["id"], model="bim")
    record = json.loads(explanation.to_json(), parse_constant=pytest.fail)
    assert (record["score"], record["returned"], record["root"]["value"]) == (None, False, None)
    assert "\x1b" not in str(explanation)
    assert "&lt;e&gt;" in explanation._repr_html_()
    assert "<e>" not in explanation._repr_html_()
