import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deciban
from deciban import Popularity, QueryError, parse

from .support import BACKGROUND_WORDS, TOPIC_WORDS, build_index, generate_documents, has_topic, make_query

BROAD_QUERY = f"{make_query(3)} {BACKGROUND_WORDS[9]}"


@pytest.mark.parametrize(
    ("language", "texts", "query"),
    [
        ("english", ["the cat sat on the mat", "dogs chase cats and cars", "stock markets fell"], "cat mat"),
        ("spanish", ["el niño come manzanas", "el niño duerme mucho", "la bolsa cayó"], "nino manzana"),
        (None, ["熊猫吃竹子", "熊猫在睡觉", "股市下跌"], "熊猫竹子"),
        ("english", ["C++ templates", "templates for letters", "C# generics"], "C++ templates"),
    ],
)
def test_three_documents_are_ranked_in_any_language(language, texts, query):
    hits = build_index(dict(zip("abc", texts, strict=True)), language=language).search(query)
    assert hits.ids == ["a", "b"]
    assert 1 > hits[0].probability > 0.3
    assert hits[0].probability > hits[1].probability > 0


def test_title_and_phrase_matches_rank_higher():
    padding = "one two three four five six seven eight nine ten eleven"
    index = build_index(
        [
            {"id": "apart", "title": "notes memo", "text": f"panel {padding} flutter"},
            {"id": "together", "title": "notes memo", "text": f"panel flutter {padding}"},
            {"id": "titled", "title": "panel flutter", "text": f"notes memo {padding}"},
        ]
    )
    assert index.search("panel flutter", model="bm25").ids == ["apart", "together", "titled"]
    assert index.search("panel flutter").ids == ["titled", "together", "apart"]


@pytest.mark.parametrize("options", [{}, {"relevant": "43", "not_relevant": ["3", "83"]}, {"where": {"category": 1}}])
def test_scores_do_not_depend_on_k(index, options):
    all_hits = index.search(BROAD_QUERY, 2000, **options)
    assert len(all_hits) == len(set(all_hits.ids)) > 100
    assert np.all(np.diff(all_hits.probabilities) <= 0)
    for k in (0, 1, 10, 99, 100, 101, 130, len(all_hits) - 1):
        hits = index.search(BROAD_QUERY, k, **options)
        assert (hits.ids, hits.scores.tolist()) == (all_hits.ids[:k], all_hits.scores[:k].tolist())
    assert index.search(BROAD_QUERY, 5, offset=98, **options).ids == all_hits.ids[98:103]


@pytest.mark.parametrize("options", [{}, {"prior": Popularity("category")}, {"relevant": "43"}])
def test_scores_do_not_depend_on_the_filter(index, options):
    index.judge(make_query(3), {"123": 1, "163": 0}, complete=True)
    all_hits = index.search(BROAD_QUERY, 2000, **options)
    for key in (all_hits.ids[0], all_hits.ids[30], all_hits.ids[150]):
        expected = index.rerank(BROAD_QUERY, key, **options).scores
        assert index.search(BROAD_QUERY, where={"id": key}, **options).scores == pytest.approx(expected, abs=1e-5)
        assert index.search(BROAD_QUERY, within=deciban.Where({"id": key}), **options).scores == pytest.approx(
            expected, abs=1e-5
        )
    filtered_hits = [hit for hit in all_hits[:20] if hit.document["category"] == 1]
    assert filtered_hits
    assert index.search(BROAD_QUERY, len(filtered_hits), where={"category": 1}, **options).scores.tolist() == [
        hit.score for hit in filtered_hits
    ]


def test_expansion_words_omit_filtered_out_documents(index):
    top_hit = index.search(make_query(3))[0]
    hits = index.search(make_query(3), where={"id": top_hit.id})
    words = {word for field in ("title", "text") for word in top_hit.document[field].split()}
    assert set() < set(hits.learned) == words & set(index.search(make_query(3)).learned)


def test_ties_keep_insertion_order_under_a_filter():
    index = build_index({"id": number, "text": "plum jam", "category": number % 3} for number in range(600))
    assert index.search("plum", 150, where={"category": 0}).ids == [str(number) for number in range(0, 450, 3)]


@pytest.mark.parametrize("query", ["", "?", "absent", parse("absent unheard")], ids=repr)
def test_sole_non_matching_candidate_has_a_low_probability(index, query):
    assert index.rerank(query, ["1"])[0].probability < 0.05
    assert index.search(query, outside={"other": {"1": 1}})[0].probability < 0.05


def test_vector_only_query_returns_nearest_neighbors():
    index, vectors = deciban.Index.create(embeddings=8), np.random.default_rng(0).normal(size=(300, 8))
    index.add([{"id": number, "text": "jam"} for number in range(300)], vectors=vectors)
    hits = index.search(vector=vectors[7], k=200)
    cosines = vectors @ vectors[7] / np.linalg.norm(vectors, axis=1)
    assert hits.ids[:4] == [str(number) for number in np.argsort(-cosines)[:4]]
    assert hits[0].probability > 0.1 > 0.01 > hits[150].probability
    assert index.explain(None, hits[150].id, vector=vectors[7]).score == pytest.approx(hits[150].score, abs=1e-2)


def test_hits_below_the_rerank_depth_keep_first_stage_order(index):
    first, hits = (
        index.search(BROAD_QUERY, 2000, model=deciban.Fusion().first_stage_model),
        index.search(BROAD_QUERY, 2000),
    )
    assert hits.ids[100:] == first.ids[100:]
    assert hits.ids[:100] != first.ids[:100]


@settings(max_examples=15)
@given(deleted_ids=st.sets(st.integers(0, 299), max_size=80), topic=st.integers(0, 39))
def test_updated_equals_rebuilt(deleted_ids, topic):
    records, updated = list(generate_documents(300)), deciban.Index.create()
    for record in records[::7]:
        record["text"] += " covid-19"
    for start in range(0, 300, 70):
        updated.add(records[start : start + 70])
    updated.delete(list(deleted_ids))
    rebuilt = build_index(record for record in records if int(record["id"]) not in deleted_ids)
    live_ids = list(rebuilt)
    for index in (updated, rebuilt):
        index.judge(
            f"{make_query(topic)} covid-19", dict(zip(live_ids[:6], (1, 0, 1, 1, 0, 0), strict=True)), complete=True
        )
    for query in (
        make_query(topic),
        f"{make_query(topic)} covid-19",
        parse(f"#syn({BACKGROUND_WORDS[0]} {BACKGROUND_WORDS[1]})"),
    ):
        assert updated.search(query, 150) == rebuilt.search(query, 150)
        assert updated.search_many([query, BROAD_QUERY], threads=2)[0] == rebuilt.search(query)


def test_min_probability_truncates_the_ranking(index):
    all_hits = index.search(BROAD_QUERY, 2000)
    for min_probability in (0, all_hits[120].probability, all_hits[14].probability, 1):
        expected = [hit.id for hit in all_hits if hit.probability >= min_probability]
        assert index.search(BROAD_QUERY, min_probability=min_probability).ids == expected
        assert index.search_many([BROAD_QUERY], min_probability=min_probability)[0].ids == expected
        assert index.search(BROAD_QUERY, 3, min_probability=min_probability).ids == expected[:3]
    assert index.search(BROAD_QUERY, min_probability=1) == []


def test_cutoff_minimizes_expected_cost(index):
    hits = index.search(BROAD_QUERY, 60)
    probabilities = hits.probabilities
    assert hits.expected_relevant == pytest.approx(sum(hit.probability for hit in hits))
    for miss in (0.1, 1, 5, 50):
        costs = [(1 - probabilities[:count]).sum() + miss * probabilities[count:].sum() for count in range(61)]
        assert hits.cutoff(miss=miss, false_alarm=1) == np.argmin(costs)


def test_uncalibrated_models_have_no_probabilities(index):
    hits = index.search(BROAD_QUERY, model="bm25")
    assert (hits[0].probability, hits.probabilities, hits.expected_relevant, hits.cutoff()) == (None,) * 4
    with pytest.raises(QueryError, match="gives no probabilities"):
        index.search(BROAD_QUERY, model="bm25", min_probability=0.1)
    with pytest.raises(QueryError, match="only the default model"):
        index.search(BROAD_QUERY, model="bm25", outside={"other": {"1": 1}})


@pytest.mark.parametrize("min_probability", [-0.1, 30, math.nan, "0.3"])
def test_invalid_min_probability_is_rejected(index, min_probability):
    with pytest.raises(QueryError, match="min_probability must be a number from 0 to 1"):
        index.search(BROAD_QUERY, min_probability=min_probability)


def test_off_topic_query_has_low_probabilities(index):
    on_topic, off_topic = (
        index.search(make_query(3)),
        index.search(f"income tax rules for {BACKGROUND_WORDS[3]} pensioners"),
    )
    assert off_topic[0].probability < 0.1 < 0.5 < on_topic[0].probability


def test_feedback_candidates_are_unmatched_and_need_a_large_collection():
    rare = [{"id": key, "text": " ".join(["zyzzyva", *TOPIC_WORDS[5] * 2]), "category": 0} for key in ("5005", "5045")]
    index = build_index([*generate_documents(1200), *rare])
    hits = index.search("zyzzyva")
    assert [hit.matched for hit in hits] == [True] * 2 + [False] * 8
    assert all(has_topic(5, key) for key in hits.ids)
    assert pickle.loads(pickle.dumps(hits)).matched == hits.matched
    assert {hit.document["category"] for hit in index.search("zyzzyva", where={"category": 0})} == {0}
    assert index.search(parse(f"zyzzyva AND NOT {BACKGROUND_WORDS[0]}", "boolean")).ids == ["5005", "5045"]
    assert build_index([*generate_documents(400), *rare]).search("zyzzyva").ids == ["5005", "5045"]


@pytest.mark.parametrize(
    "query",
    [
        parse(f"{TOPIC_WORDS[3][0]} AND NOT {TOPIC_WORDS[3][1]}", "boolean"),
        parse(f'"{TOPIC_WORDS[3][0]} {TOPIC_WORDS[3][1]}" OR title:{BACKGROUND_WORDS[0]}', "boolean"),
        parse(f"NOT {BACKGROUND_WORDS[0]}", "boolean"),
        parse(f"#weight(0.001 {TOPIC_WORDS[3][0]} -0.002 {BACKGROUND_WORDS[0]})"),
        deciban.Need(make_query(3), parse("ba*", "boolean")),
        deciban.Where({"category": 1}),
    ],
    ids=str,
)
def test_structured_query_returns_exactly_its_matches(index, query):
    hits = index.search(query, 2000)
    assert set() < set(hits.ids) == set(index.search(query, 2000, model="bm25").ids)
    assert np.all((hits.probabilities > 0) & (hits.probabilities < 1))


def test_term_boosts_change_the_ranking():
    index = build_index({"a": "apple pie", "b": "pear pie", "c": "rye loaf"})
    assert index.search(parse("apple pear^3", "boolean")).ids == ["b", "a"]


def test_a_prior_multiplies_the_odds():
    index = build_index({"id": str(count), "text": "plum jam", "cited": count} for count in (0, 3))
    hits = index.search("plum", prior=Popularity("cited"))
    assert hits.ids == ["3", "0"]
    assert hits.scores[0] - hits.scores[1] == pytest.approx(math.log(4), abs=1e-5)


def test_very_low_prior_gives_a_near_zero_probability():
    index = build_index({"id": str(log), "text": "plum jam", "log": log} for log in (-1000, 0))
    hits = index.search("the plum", prior=deciban.Prior("log"))
    assert 0.99 > hits[0].probability > 1e-9 > hits[1].probability
    assert hits.dropped == ["the"]


def test_rerank_scores_equal_search_scores(index):
    hits = index.search(BROAD_QUERY)
    reranked = index.rerank(BROAD_QUERY, ["7", *reversed(hits.ids)])
    assert (reranked.ids, reranked.scores[:10].tolist()) == ([*hits.ids, "7"], hits.scores.tolist())


@pytest.mark.parametrize(
    "options",
    [{}, {"relevant": "43", "not_relevant": "3"}, {"prior": Popularity("category")}, {"outside": {"other": {"7": 2}}}],
)
def test_explanation_contributions_sum_to_the_score(index, options):
    index.judge(make_query(3), {"123": 1, "163": 0, "8": 1}, complete=True)
    hits = index.search(BROAD_QUERY, 2000, **options)
    for hit in (*hits[:3], hits[60], hits[140], hits[-1]):
        explanation = index.explain(BROAD_QUERY, hit.id, **options)
        assert explanation.rank == (hit.rank if hit.rank <= 10 else None)
        assert explanation.score == pytest.approx(hit.score, abs=1e-4)
        assert sum(node.contribution for node in explanation.parts) == pytest.approx(hit.score, abs=1e-4)
        assert explanation.odds.posterior == pytest.approx(hit.probability, rel=1e-3)


def test_explanation_gives_the_reason_for_a_non_hit(index):
    index.save_query("low", deciban.Where({"category": 1}))
    assert index.explain(TOPIC_WORDS[3][0], "4").reason == "it has none of the query's terms"
    assert index.explain(BROAD_QUERY, "3", where={"category": 1}).reason == "it fails the filter on category"
    assert "within" in index.explain(BROAD_QUERY, "3", within="low").reason
    assert index.explain(parse(f"{BACKGROUND_WORDS[0]} AND absent", "boolean"), "3").score is None
