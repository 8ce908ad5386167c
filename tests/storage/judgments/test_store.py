"""Judging, withdrawing, and saving queries."""

import pickle
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deciban
from deciban import Index, InputError, QueryError, UnknownDocumentError, parse
from deciban.formats.experiments.ids import escape_id, unescape_id
from deciban.storage.judgments import get_query_key


def list_judgments(index, query=None):
    return [(judgment.query, judgment.id, judgment.grade) for judgment in index.judgments(query)]


def test_judgments_are_listed_in_the_order_made_and_a_second_grade_replaces_the_first(index):
    index.judge("flutter", {"15": 1, 9: 0})
    index.judge("wings", {"1": np.True_, "2": False})
    index.judge("flutter", {"15": 2})
    assert list_judgments(index) == [("flutter", "9", 0), ("wings", "1", 1), ("wings", "2", 0), ("flutter", "15", 2)]
    assert list_judgments(index, "flutter") == [("flutter", "9", 0), ("flutter", "15", 2)]
    assert list_judgments(index, "other") == []
    assert abs(index.judgments()[0].time - datetime.now(UTC)) < timedelta(minutes=5)
    assert (index.info().judgments, index.info().judged_queries) == (4, 2)


def test_order_holds_when_the_clock_goes_back(index, monkeypatch):
    index.judge("first", {"1": 1})
    monkeypatch.setattr(time, "time_ns", lambda: 0)
    index.judge("second", {"1": 1})
    assert [judgment.query for judgment in index.judgments()] == ["first", "second"]


def test_case_spacing_and_unicode_form_do_not_make_another_query(index):
    for number, query in enumerate(["Café ﬂutter", " CAFE\u0301\tflutter\n", deciban.Text("café  flutter")]):
        index.judge(query, {number: 1})
    assert [judgment.query for judgment in index.judgments("café flutter")] == ["Café ﬂutter"] * 3
    assert get_query_key("cafe") != get_query_key("café")


def test_plain_text_stays_plain_and_a_node_stays_a_node(index):
    text = "#combine(#1(panel flutter) wing.title)"
    index.judge(text, {"1": 1})
    index.judge(parse(text), {"2": 1})
    index.judge(parse("flutter"), {"3": 1})
    assert list_judgments(pickle.loads(pickle.dumps(index))) == [
        (text, "1", 1),
        (parse(text), "2", 1),
        (parse("flutter"), "3", 1),
    ]
    assert list_judgments(index, "flutter") == list_judgments(index, " flutter") == []


@pytest.mark.parametrize(
    ("query", "grades", "options", "error"),
    [
        ("q", {"1": 1, "none": 1}, {}, UnknownDocumentError),
        ("q", {"1": 0.5}, {}, InputError),
        ("q", {"1": None}, {}, InputError),
        ("q", ["1"], {}, InputError),
        ("q", {"1": 1}, {"outside": {"other": {"1": float("nan")}}}, InputError),
        ("q", {"1": 1}, {"outside": {"other": {"1": float("inf")}}}, InputError),
        ("q", {"1": 1}, {"outside": {"1": 2.0}}, InputError),
        ("q", {"1": 1}, {"outside": [1]}, InputError),
        (" ", {"1": 1}, {}, QueryError),
        (None, {"1": 1}, {}, QueryError),
        ("\ud800", {"1": 1}, {}, QueryError),
        pytest.param("q" * 1_000_001, {"1": 1}, {}, QueryError, id="long"),
    ],
)
def test_invalid_call_stores_nothing(disk_index, query, grades, options, error):
    with pytest.raises(error):
        disk_index.judge(query, grades, **options)
    assert not list(disk_index.path.glob("*ledger*"))


def test_completeness_lasts_until_a_relevant_judgment_is_withdrawn(index):
    def is_complete():
        return index.earlier_queries()[0].complete

    index.judge("q", {"1": 1, "2": 1, "3": 0})
    assert not is_complete()
    index.judge("q", {}, complete=True)
    index.judge("q", {"4": 1})
    index.withdraw("q", "3")
    assert is_complete()
    index.withdraw("q", "1")
    assert not is_complete()


def test_outside_scores_are_kept_by_system(index):
    index.judge("q", {"1": 1}, outside={"a": {1: 2}, "b": {"2": 0.5}})
    index.judge("q", {"2": 0}, outside={"b": {"3": np.float32(1.5)}})
    assert index._judgment_store.get_contents().queries["q"].external_scores == {"a": {"1": 2.0}, "b": {"3": 1.5}}


def test_withdrawing_counts_what_it_removed(index):
    index.judge("q", {"1": 1, "2": 0, "3": 1})
    assert [index.withdraw("Q", [1, 1, "none"]), index.withdraw("q", []), index.withdraw("other")] == [1, 0, 0]
    assert index.withdraw("q") == 2
    assert index.earlier_queries() == []


def test_judgments_follow_an_id_through_merges_replacement_and_deletion(index):
    index.judge("q", {"1": 1, "2": 1})
    index.add([{"id": "1", "text": "rewritten"}])
    index.delete(["2"])
    index.merge()
    assert list_judgments(index) == [("q", "1", 1), ("q", "2", 1)]
    assert index.withdraw("q", "2") == 1


def test_saved_queries(index):
    index.save_query("strict", parse("#1(panel flutter)"))
    index.save_query("loose", "old")
    index.save_query("loose", "#1(panel")
    assert index.saved_queries() == {"strict": parse("#1(panel flutter)"), "loose": deciban.Text("#1(panel")}
    assert index.search(index.saved("strict") & "7", model="bm25").ids == ["7"]
    index.forget_query("strict")
    assert index.info().saved_queries == 1
    for method in (index.saved, index.forget_query):
        with pytest.raises(QueryError, match="'strict'"):
            method("strict")
    with pytest.raises(InputError, match="name"):
        index.save_query("", "q")


def test_earlier_queries_are_ordered_by_time_or_similarity(index):
    index.judge("flutter of heated panels", {"1": 1, "2": 0})
    index.judge("wing flutter", {"3": 1})
    index.judge(parse("#1(boundary layer)"), {"4": 1})
    index.save_query("thesis", "Wing flutter")

    def find_queries(*arguments):
        return [(str(earlier.query), earlier.name) for earlier in index.earlier_queries(*arguments)]

    heated, wing, layer = ("flutter of heated panels", None), ("Wing flutter", "thesis"), ("#1(boundary layer)", None)
    assert find_queries() == [wing, layer, heated]
    assert find_queries("the fluttering panel") == [heated, wing]
    assert (find_queries("layers"), find_queries("thesis"), find_queries("of"), find_queries(None, 1)) == (
        [layer],
        [wing],
        [],
        [wing],
    )
    assert [(entry.relevant, entry.not_relevant) for entry in index.earlier_queries("heat panel wing")] == [
        (("1",), ("2",)),
        (("3",), ()),
    ]


def test_bulk_judging_reports_what_it_skipped(index):
    index.add([{"id": "a b", "text": "spaced"}])
    judgments = {"1": {"1": 2, "a%20b": 1, "gone": 0}, "2": {"2": 1}, "3": {"3": 1}}
    report = index.judge_many({"01": "first", 2: parse("second"), 3: " "}, judgments)
    assert (report.queries, report.judgments, report.skipped) == (2, 3, (("1", "gone"), ("3", "3")))
    assert list_judgments(index) == [("first", "1", 2), ("first", "a b", 1), (parse("second"), "2", 1)]
    assert all(judgment.complete for judgment in index.judgments())


@pytest.mark.parametrize("judgments", [{"1": {"x": 1, "y": 1, "1": 1}}, {"7": {"1": 1}}])
def test_bulk_judging_refuses_ids_that_largely_differ(index, judgments):
    with pytest.raises(InputError, match=r"not in the index|don't match"):
        index.judge_many({"1": "q"}, judgments)
    assert index.judgments() == []


@given(st.text("#% a41é\t\xa0\u2028\u200b", max_size=6))
def test_id_escaping_round_trips(id_):
    assert unescape_id(escape_id(id_)) == id_


def test_a_pickled_index_in_memory_is_a_copy():
    index = Index.build(None, [{"id": "1", "text": "a"}])[0]
    index.judge("q", {"1": 1})
    copy = pickle.loads(pickle.dumps(index))
    assert copy.judgments() == index.judgments()
    copy.withdraw("q")
    assert list_judgments(index) == [("q", "1", 1)]


def test_only_a_change_creates_the_file(disk_index):
    disk_index.search("flutter")
    assert disk_index.judgments() == disk_index.earlier_queries() == []
    disk_index.withdraw("q")
    disk_index.judge("q", {})
    assert "deciban.ledger" not in disk_index.check()
    disk_index.judge("q", {"1": 1})
    assert "deciban.ledger" in disk_index.check()


def test_contents_are_one_object_until_a_change_and_keep_the_entries_that_did_not_change(disk_index):
    disk_index.judge_many({n: f"q{n}" for n in range(3)}, {n: {"1": 1} for n in range(3)})
    reader = Index.open(disk_index.path)._judgment_store
    before = reader.get_contents()
    assert reader.get_contents() is before
    disk_index.judge("q0", {"2": 1})
    assert list(reader.get_contents().queries) == ["q1", "q2", "q0"]
    disk_index.withdraw("q2")
    assert reader.get_contents().queries["q1"] is before.queries["q1"]
    assert (list(before.queries), before.queries["q0"].grades) == (["q0", "q1", "q2"], {"1": 1})


STEPS = st.tuples(st.integers(0, 1), st.sampled_from("abc"), st.sampled_from("123"), st.sampled_from([None, 0, 1]))


@settings(max_examples=15)
@given(st.lists(STEPS, max_size=12))
def test_two_handles_match_a_dict_model(tmp_path_factory, steps):
    first = Index.build(tmp_path_factory.mktemp("index"), [{"id": id_, "text": "a"} for id_ in "123"])[0]
    handles, expected = [first, Index.open(first.path)], {}
    for handle, query, id_, grade in steps:
        expected.pop((query, id_), None)
        if grade is None:
            handles[handle].withdraw(query, id_)
        else:
            handles[handle].judge(query, {id_: grade})
            expected[query, id_] = grade
        assert list_judgments(handles[handle]) == [(*pair, grade) for pair, grade in expected.items()]
    assert first.judgments() == handles[1].judgments() == Index.open(first.path).judgments()
