import csv
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

import deciban
from deciban import Index


def get_ids(response):
    assert response.status_code == 200, response.text
    return [hit["id"] for hit in response.json()["hits"]]


@pytest.mark.parametrize(
    "query_string", ["q=panel+flutter", "&%71=panel%20flutter&&boolean&", "q=panel+flutter&boolean="]
)
def test_query_strings_are_decoded(client, index, query_string):
    assert get_ids(client.get(f"/api/search?{query_string}")) == index.search("panel flutter").ids != []


def test_search_matches_the_python_api(client, index):
    (actual, *_), hit = client.get("/api/search?q=panel+flutter").json()["hits"], index.search("panel flutter")[0]
    assert actual == {
        "id": "a",
        "rank": 1,
        "score": hit.score,
        "probability": hit.probability,
        "matched": True,
        "title": "Panel flutter",
        "snippet": hit.snippet,
        "highlights": [list(span) for span in hit.snippet.highlights],
        "location": {},
    }
    assert 0 < actual["probability"] < 1


@pytest.mark.parametrize(
    ("parameters", "options"),
    [
        ({"k": 2, "offset": 1}, {"k": 2, "offset": 1}),
        ({"where": ["year < 1960", '{"id": ["b", "a"]}']}, {"where": {"id": "b"}}),
        ({"model": "dirichlet(mu=5)"}, {"model": deciban.Dirichlet(5)}),
        ({"relevant": ["d"], "not_relevant": ["a"]}, {"relevant": ["d"], "not_relevant": ["a"]}),
        ({"min_probability": 0.99}, {"min_probability": 0.99}),
    ],
)
def test_search_options_match_the_python_api(client, index, parameters, options):
    expected, query_parameters = index.search("panel flutter", **options), {"q": "panel flutter"} | parameters
    for response in (
        client.get("/api/search", params=query_parameters),
        client.post("/api/search", json=query_parameters),
    ):
        assert [(hit["id"], hit["score"]) for hit in response.json()["hits"]] == [
            (expected_hit.id, expected_hit.score) for expected_hit in expected
        ]
    assert expected.scores.tolist() != index.search("panel flutter").scores.tolist()


def test_post_search_accepts_a_vector_and_external_scores(serve):
    documents = [{"id": "a", "text": "heron", "vector": [1, 0]}, {"id": "b", "text": "egret", "vector": [0, 1]}]
    client = serve(index := Index.build(None, documents, embeddings=2)[0])
    for options in ({"vector": [0, 1]}, {"outside": {"other": {"b": 2.0}}}):
        hits = client.post("/api/search", json={"q": "heron"} | options).json()["hits"]
        assert {hit["id"]: hit["matched"] for hit in hits} == {"a": True, "b": False}
        assert [hit["score"] for hit in hits] == index.search("heron", **options).scores.tolist()
    assert "dimensions" in client.post("/api/search", json={"q": "heron", "vector": [1]}).json()["error"]


def test_batch_results_equal_individual_searches(client):
    queries = ["flutter", "", "thin skins"]
    results = client.post("/api/batch", json={"queries": queries, "k": 2, "documents": True}).json()["results"]
    assert results == [client.get("/api/search", params={"q": q, "k": 2, "documents": True}).json() for q in queries]
    assert results[2]["hits"][0]["document"]["year"] == 1962


def test_facets_count_all_matches(client):
    assert client.get("/api/facets?q=flutter&field=year").json() == {
        "matches": 3,
        "facets": {"year": [{"value": 1958, "count": 2}, {"value": 1962, "count": 1}]},
    }
    assert sorted(client.get("/api/info").json()["facets"]) == ["tag", "year"]


def test_explanation_posterior_equals_the_hit_probability(client):
    (hit,) = client.get("/api/search?q=flutter&k=1").json()["hits"]
    explanation = client.get("/api/explain", params={"q": "flutter", "id": hit["id"]}).json()
    assert explanation["odds"]["posterior"] == pytest.approx(hit["probability"], rel=1e-4)


def test_judgments_are_stored_applied_and_withdrawn(client, index):
    before = get_ids(client.get("/api/search?q=flutter"))
    client.post("/api/judge", json={"q": "flutter", "grades": {before[0]: 0, before[2]: 1}})
    assert [(judgment.id, judgment.grade) for judgment in Index.open(index.path).judgments()] == [
        (before[0], 0),
        (before[2], 1),
    ]
    after = client.get("/api/search?q=flutter&learned=true")
    assert get_ids(after)[0] == before[2]
    assert after.json()["learned"] == index.search("flutter").learned != {}
    assert get_ids(client.get("/api/search?q=flutter&held_out=true")) == before
    remaining = client.post("/api/judge", json={"q": "flutter", "grades": dict.fromkeys(before)}).json()
    assert (remaining, get_ids(client.get("/api/search?q=flutter"))) == ({"judgments": []}, before)


def test_complete_is_stored_without_new_grades(client, index):
    client.post("/api/judge", json={"q": "flutter", "grades": {"a": 1}})
    client.post("/api/judge", json={"q": "flutter", "grades": {}, "complete": True})
    assert [judgment.complete for judgment in Index.open(index.path).judgments()] == [True]


@pytest.mark.parametrize(
    "query_parameters",
    [
        {"q": "thin panels"},
        {"q": "thin panels", "boolean": '("thin skins"~2 OR pane*) AND title:flutter AND NOT wing'},
        {"q": "", "boolean": '"panel flutter" OR rudder'},
        {"q": "#weight(2 panel 1 flutter)", "syntax": "indri"},
    ],
)
def test_a_stored_query_round_trips_to_its_parameters(client, query_parameters):
    client.post("/api/judge", json=query_parameters | {"grades": {"a": 1}})
    saved = client.put("/api/saved", json=query_parameters | {"name": "mine"}).json()["queries"]
    (earlier,) = client.get("/api/queries").json()["queries"]
    assert saved[0] | query_parameters == saved[0]
    assert earlier == saved[0] | {"relevant": 1}
    within = get_ids(client.get("/api/search?q=rivets+panel&within=mine"))
    assert ("a" in within, "n1" in within) == (True, False)
    assert client.delete("/api/saved?name=mine").json() == {"queries": []}


def test_review_matches_the_python_api(client, index):
    first = client.get("/api/review?q=flutter").json()["next"]["id"]
    assert first == deciban.Review(index, "flutter").next().id
    second = client.post("/api/review/answer", json={"q": "flutter", "id": first, "relevant": True}).json()
    assert (second["next"]["id"], second["progress"]["curve"]) == (deciban.Review(index, "flutter").next().id, [1])
    assert client.post("/api/review/undo", json={"q": "flutter"}).json()["next"]["id"] == first


def test_export_escapes_formulas_and_selects_relevant_documents(client):
    exported = client.get("/api/export?q=gliders&k=1")
    (row,) = csv.DictReader(io.StringIO(exported.content.decode("utf-8-sig")))
    assert (row["_rank"], row["title"]) == ("1", "'=cmd()")
    client.post("/api/judge", json={"q": "flutter", "grades": {"a": 0, "d": 2}})
    references = client.get("/api/export?q=flutter&of=relevant&format=ris").text.splitlines()
    assert [line for line in references if line.startswith("TI")] == ["TI  - Tail flutter"]


def test_any_id_and_any_value_can_be_fetched(client):
    external_id = "e/../f g?#%"
    assert client.get(f"/api/documents/{quote(external_id, safe='')}").json()["id"] == external_id
    assert client.get("/api/documents", params={"id": external_id}).json()["documents"][0]["id"] == external_id
    hit = json.loads(client.get("/api/search?q=oddity&documents=true").text, parse_constant=pytest.fail)["hits"][0]
    assert hit["document"]["odd"] == [None, "/w==", "1962-03-01", 10**30, {"null": 1}]
    assert hit["snippet"] == "oddity \ud83d"


def test_documents_change_only_on_a_writable_server(serve, client, index):
    request_body = {"documents": [{"id": "x/1", "text": "zeppelin"}]}
    assert (
        client.post("/api/documents", json=request_body).status_code
        == client.delete("/api/documents/a").status_code
        == 403
    )
    writer = serve(Index.open(index.path), writable=True)
    assert writer.post("/api/documents", json=request_body).json() == {"added": 1, "replaced": 0}
    # Another server's commit is visible without a restart.
    assert get_ids(client.get("/api/search?q=zeppelin")) == ["x/1"]
    assert writer.delete("/api/documents/x/1").json() == {"deleted": 1}
    assert client.get("/api/documents/x/1").status_code == 404


def test_strings_in_documents_are_not_read_as_file_paths(serve, index, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("zeppelin")
    writer = serve(index, writable=True)
    for documents in (str(secret), [str(secret)], [[str(secret)]]):
        assert writer.post("/api/documents", json={"documents": documents}).status_code == 400
    assert not index.search("zeppelin")


def test_a_slow_request_does_not_block_others(client, index, monkeypatch):
    started, released, count = threading.Event(), threading.Event(), index.count

    def count_after_release(*arguments, **options):
        started.set()
        assert released.wait(300)
        return count(*arguments, **options)

    monkeypatch.setattr(index, "count", count_after_release)
    with ThreadPoolExecutor(9) as pool:
        slow_response = pool.submit(client.get, "/api/facets?q=flutter")
        assert started.wait(300)
        hit_ids = list(pool.map(lambda n: get_ids(client.get(f"/api/search?q={n}&model=bm25")), range(25)))
        assert not slow_response.done()
        released.set()
    assert (hit_ids, slow_response.result().json()["matches"]) == ([[f"n{n}"] for n in range(25)], 3)
