import math
import pickle
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import deciban
from deciban import BM25, Index
from deciban.core import limits

FILLER = "Nothing much happens in this sentence at all. "


def build_index(*documents, **settings):
    index = Index.create(**settings)
    index.add(documents)
    return index


def test_bm25_score_equals_the_formula():
    index = build_index("panel flutter of the panel", "wing", "tail fin")
    idf = math.log(1 + 2.5 / 1.5)
    assert index.search("panel", model="bm25")[0].score == pytest.approx(idf * 2 / (2 + 1.2 * (0.25 + 0.75 * 3 / 2)))
    assert index.search("panel", model=BM25(2, 0))[0].score == pytest.approx(idf * 2 / 4)
    assert index.search("panel", model="BM25(k1=2, b=0)") == index.search("panel", model=BM25(2, 0))


def test_stored_document_round_trips():
    document = {
        "id": "x",
        "when": [date(2020, 1, 2), datetime(2020, 1, 2, 3, tzinfo=UTC)],
        "exact": [Decimal("1.10"), 10**30, b"\0", None, True],
        "nested": {1: {"text": "half a pair \ud83d and a zero \0"}},
        "text": "half \ud83d zero\0byte",
    }
    index = build_index(document)
    assert index["x"] == index.search("byte")[0].document == document
    with pytest.raises(KeyError, match="no document has the id 'y'"):
        index["y"]


def test_fields_setting_selects_the_searched_fields():
    document = {"id": "oak", "title": "elm", "tags": ["ash"], "year": 1962, "by": {"name": "yew"}}

    def get_matching_words(**settings):
        index = build_index(document, **settings)
        return [word for word in ("oak", "elm", "ash", "1962", "yew") if index.search(word)]

    assert get_matching_words() == ["elm", "ash"]
    assert get_matching_words(fields=["id", "year", "by.name"]) == ["oak", "1962", "yew"]


def test_pages_concatenate_to_the_full_ranking():
    index = build_index(*("tea " * (n % 7 + 1) + "cup" for n in range(25)))
    pages = [index.search("tea", 10, offset=offset) for offset in (0, 10, 20, 30)]
    assert list(map(len, pages)) == [10, 10, 5, 0]
    assert [(hit.rank, hit.id) for page in pages for hit in page] == list(enumerate(index.search("tea", 99).ids, 1))


def test_rerank_scores_exactly_the_requested_ids():
    index = build_index("tea", "coffee", "tea tea", "tea cup")
    hits = index.rerank("tea", [1, "3", "2"], model="bm25")
    scores = {hit.id: hit.score for hit in index.search("tea", model="bm25")}
    assert [(hit.id, hit.score) for hit in hits] == [("2", scores["2"]), ("3", scores["3"]), ("1", 0)]
    with pytest.raises(deciban.UnknownDocumentError, match="9"):
        index.rerank("tea", [1, 9])


def test_collapse_keeps_the_best_of_each_group():
    documents = (
        [{"text": "tea tea", "shop": 1}] * 30 + [{"text": "tea cup", "shop": 2}] + [{"text": "tea in a pot lid"}] * 2
    )
    assert build_index(*documents).search("tea", 4, collapse="shop").ids == ["0", "30", "31", "32"]


def test_hit_has_its_source_location(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/birds.md").write_text(f"# Birds\n\n{FILLER * 5}heron\n\n## Waders\n\nTall.\nA heron, a heron.\n")
    index = Index.create()
    index.add(tmp_path / "notes", passages=30)
    assert len(index.search("heron")) == 2
    (hit,) = index.search("heron", collapse=True)
    assert (hit.location["path"], hit.location["line"]) == ("notes/birds.md", 8)
    assert hit.location["heading"].endswith("Waders")


def test_snippet_is_the_passage_with_the_best_query_coverage():
    text = f"Panels, panels, panels. {FILLER * 20}Thin panels\n\tflutter <b>fast</b>. {FILLER * 20}"
    snippet = build_index({"title": "Panels", "text": text}).search("panel flutter")[0].snippet
    assert snippet.html().startswith("… Thin <mark>panels</mark> <mark>flutter</mark> &lt;b&gt;fast")
    assert snippet.endswith(" …")
    assert (snippet.field, snippet.marked) == ("text", ["panels", "flutter"])


def test_overlapping_matches_are_one_highlight():
    hit = build_index("去动物园看 covid-19 informações", language="pt").search("动物园 COVID-19 informacoes")[0]
    assert hit.snippet.marked == ["动物园", "covid-19", "informações"]


@given(st.lists(st.text(max_size=200), max_size=3), st.text(max_size=300))
def test_match_is_highlighted_in_any_context(other_texts, context):
    text = f"{context} Herons {context}"
    snippet = build_index({"other": other_texts, "text": text}, language="english").search("heron")[0].snippet
    assert snippet.marked == [text[start:end] for start, end in snippet.source_highlights] == ["Herons"]
    assert not any(character < " " or "\x7f" <= character <= "\x9f" for character in snippet)


def test_to_pandas():
    frame = (
        build_index({"id": 1, "text": "tea cup", "score": "high"}, {"id": 2, "text": "tea"}).search("tea").to_pandas()
    )
    assert list(frame.columns[:3]) == ["rank", "id", "score"]
    assert frame[["rank", "id", "snippet", "text"]].to_numpy().tolist() == [
        [1, "2", "tea", "tea"],
        [2, "1", "tea cup", "tea cup"],
    ]
    assert frame["score_field"][1] == "high"
    assert Index.create().search("tea").to_pandas().empty


def test_hits_pickle_without_their_index():
    hits = build_index("green tea", "tea", "coffee " * 100_000).search("the tea", offset=1)
    data = pickle.dumps(hits)
    copy = pickle.loads(data)
    assert len(data) < 2000
    assert copy == hits
    assert (copy[0].rank, copy[0].document, copy[0].snippet.marked) == (2, {"text": "green tea"}, ["tea"])
    assert copy.dropped == ["the"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.search("tea", -1), "k must be"),
        (lambda index: index.search("tea", 2.5), "k must be"),
        (lambda index: index.search(None), "must be a string"),
        (lambda index: index.search("x" * (limits.MAX_QUERY_CHARACTERS + 1)), "limit"),
        (lambda index: index.search_many("tea"), "list of queries"),
        (lambda index: index.search_many(["tea"], threads=0), "threads"),
        (lambda index: index.search("tea", model="bm26"), "unknown model"),
        (lambda index: index.search("tea", model="bm25(k3=1)"), "parameters"),
        (lambda index: index.search("tea", model="bm25(b=2)"), "from 0 to 1"),
        (lambda index: index.add("some plain words"), "put it in a list"),
        (lambda index: index.add([{"id": "a\0b"}]), "null character"),
        (lambda index: index.delete(), "either ids or a filter"),
        (lambda index: Index.create(language="klingon"), "unknown language"),
        (lambda index: Index.create(stopwords="english"), "list of words"),
    ],
)
def test_invalid_arguments_raise_specific_errors(call, message):
    with pytest.raises(deciban.DecibanError, match=message):
        call(build_index("tea"))
