"""Small inputs that have broken other search libraries."""

import math
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import deciban
from deciban import Index
from deciban.search.models import MODELS


def build_index(*texts, **settings):
    index = Index.create(**settings)
    index.add([{"id": chr(ord("a") + n), "text": text} for n, text in enumerate(texts)])
    return index


@pytest.mark.parametrize("texts", [("plum jam", "rye loaf"), ("plum jam",)])
def test_a_match_always_has_a_positive_score(texts):
    hits = build_index(*texts).search("plum")
    assert hits.ids == ["a"]
    assert hits[0].score > 0


def test_k_above_the_match_count_returns_only_matches():
    assert build_index("red kite", "red barn").search("red", k=50).ids == ["a", "b"]


@pytest.mark.parametrize("model", MODELS)
def test_empty_documents_and_an_empty_index(model):
    assert Index.create().search("otter", model=model).ids == []
    index = build_index("", "   ", "?!")
    assert index.search("otter", model=model).ids == []
    index.add([{"id": "d", "text": "otter"}])
    hits = index.search("otter", model=model)
    assert hits.ids == ["d"]
    assert math.isfinite(hits[0].score)


def test_unknown_words_stop_words_and_no_words():
    index = build_index("the tin whistle", "brass horn")
    assert index.search("xylograph").ids == index.search("").ids == []
    assert index.search("of the").ids == ["a"]
    assert index.search("of the").dropped == []
    assert index.search("the horn").dropped == ["the"]
    assert index.search("horn xylograph").ids == ["b"]


@pytest.mark.parametrize("query", ["what's the pump pressure (inlet/outlet)?", 'pump: "inlet', "+pump -#AND( [*"])
def test_punctuation_is_never_syntax(query):
    assert build_index("pump pressure: inlet/outlet", "garden chairs").search(query).ids == ["a"]


@pytest.mark.parametrize(
    ("matching_text", "other_text", "query"),
    [
        ("我们明天去动物园看熊猫", "他在厨房做饭", "熊猫"),
        ("我的猫很可爱", "他在厨房做饭", "猫"),
        ("東京タワーに行きました", "京都のお寺", "東京"),
        ("新しいコンピューターを買った", "古いタクシー", "ｺﾝﾋﾟｭｰﾀｰ"),
        ("서울에서 김치를 먹었다", "부산에 갔다", "김치"),
        ("ฉันชอบแมวสีดำ", "เขามีหมาสองตัว", "แมว"),
        ("新款iPhone手机", "新款电脑", "iphone"),
    ],
)
def test_words_are_found_in_text_without_spaces(matching_text, other_text, query):
    assert build_index(matching_text, other_text).search(query).ids == ["a"]


@pytest.mark.parametrize("query", ["pi\u00f1on", "pin\u0303on", "pinon", "PIÑON"])
def test_equivalent_unicode_forms_match_equally(query):
    hits = build_index("pi\u00f1on nuts", "pin\u0303on nuts", "pi on toast").search(query)
    assert hits.ids == ["a", "b"]
    assert hits[0].score == hits[1].score


@pytest.mark.parametrize(
    "names",
    [
        ["C#", "C++", "C", "F#", "g++"],
        ["net", ".NET"],
        ["CD4", "CD4+"],
        ["3.14", "3 14", "14.3", "314"],
        ["IL-2", "IL-6", "2 IL"],
        ["R&D", "D&R"],
        ["node.js", "js node"],
        ["max_size", "size_max"],
        ["$5", "5%", "-5"],
        ["ann@example.org", "example@ann.org"],
        ["vitamin D", "vitamin A", "vitamin B12", "vitamin B6"],
        ["🙂", "🙁"],
    ],
)
def test_compound_tokens_are_searchable_and_distinct(names):
    index = build_index(*(f"{name} handbook" for name in names))
    assert [index.search(name)[0].document["text"] for name in names] == [f"{name} handbook" for name in names]


@pytest.mark.parametrize("language", ["english", None])
@pytest.mark.parametrize("query", ["miller", "miller's", "miller’s"])
def test_apostrophes(query, language):
    index = build_index("the miller's cart", "the miller’s horse", "the smith's anvil", language=language)
    assert index.search(query).ids == ["a", "b"]


def test_analysis_settings_are_stored_with_the_index(tmp_path):
    build_index("alte Brücken", path=tmp_path, language="german", stopwords=["alte"])
    program = (
        "import sys, deciban; index = deciban.Index.open(sys.argv[1]);"
        "index.add([{'id': 'b', 'text': 'neue Brücken'}]); hits = index.search('alte Brücke');"
        "print(hits.ids, hits.dropped)"
    )
    process = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=True)
    assert process.stdout == "['a', 'b'] ['alte']\n"


def test_a_missing_stemmer_is_an_error(tmp_path, monkeypatch):
    Index.create(tmp_path, language="german")
    monkeypatch.setattr("Stemmer.algorithms", lambda: ["english"])
    with pytest.raises(deciban.IncompatibleIndexError, match="german"):
        Index.open(tmp_path)


def test_a_deleted_document_does_not_affect_scores(tmp_path):
    index = build_index("fig tart", "fig fig quince", "fig pear tart", path=tmp_path)
    rebuilt = Index.create()
    rebuilt.add([index["a"], index["c"]])
    index.delete(["b"])
    assert index.search("quince fig") == rebuilt.search("quince fig")
    index.merge()
    assert index.search("quince fig") == Index.open(tmp_path).search("quince fig") == rebuilt.search("quince fig")


@pytest.mark.parametrize("is_one_batch", [True, False])
def test_a_repeated_id_replaces_the_earlier_document(is_one_batch):
    old, new = {"id": "x", "text": "old lantern"}, {"id": "x", "text": "new candle"}
    index = Index.create()
    reports = [index.add(batch) for batch in ([[old, new]] if is_one_batch else [[old], [new]])]
    assert [hit.document for hit in index.search("lantern candle")] == [new]
    assert (reports[-1].repeated, reports[-1].replaced) == ((1, 0) if is_one_batch else (0, 1))


def test_integer_ids(tmp_path):
    Index.create(tmp_path).add([{"id": 0, "text": "oak"}, {"id": 7, "text": "elm"}])
    index = Index.open(tmp_path)
    assert index.search("oak").ids == ["0"]
    assert index[0] == index["0"] == {"id": 0, "text": "oak"}
    assert index.delete([7]) == 1
    assert list(index) == ["0"]


def test_an_oversized_token_does_not_affect_other_tokens():
    checksum = "0123456789abcdef" * 4
    index = build_index(f"checksum {checksum}", "x" * 100_000 + " heron", "я" * 1000)
    assert [index.search(query).ids for query in (checksum, "heron", "я" * 1000)] == [["a"], ["b"], ["c"]]


def test_highlights_mark_the_original_characters():
    text = "Größe 🙂 İ большой маяк"
    snippet = build_index(text).search("маяк")[0].snippet
    assert snippet.highlighted() == "Größe 🙂 İ большой **маяк**"
    assert [text[start:end] for start, end in snippet.source_highlights] == ["маяк"]


@pytest.mark.parametrize("k", [1, 5])
def test_a_filter_is_applied_before_top_k_selection(k):
    index = Index.create()
    index.add([{"text": "tea tea", "category": "top"}] * 20 + [{"text": "tea with lemon and honey", "category": "low"}])
    assert index.search("tea", k, where={"category": "low"}).ids == ["20"]


def test_ties_go_to_the_earlier_document(tmp_path):
    keys = [f"{n * 7 % 30}" for n in range(30)]
    index = Index.create(tmp_path)
    for key in keys:
        index.add([{"id": key, "text": "grey pebble"}])
    for _ in range(2):
        assert [Index.open(tmp_path).search("pebble", k).ids for k in (5, 10)] == [keys[:5], keys[:10]]
        index.merge()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "workers", ["threads", *sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})]
)
def test_concurrent_searches(workers):
    index, queries = build_index("running rivers", "painted fences"), ["river", "painting"] * 20
    pool = ThreadPoolExecutor(8) if workers == "threads" else multiprocessing.get_context(workers).Pool(2)
    with pool:
        results = list(pool.map(index.search, queries))
    assert [[(hit.id, hit.snippet) for hit in hits] for hits in results] == [
        [("a", "running rivers")],
        [("b", "painted fences")],
    ] * 20
