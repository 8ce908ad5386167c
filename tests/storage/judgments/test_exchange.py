"""Import and export of judgment tables."""

import csv

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from deciban import Index, InputError, QueryError, Term, parse
from deciban.storage.judgments import get_query_key

SPECIAL_TEXT = st.text("=+-@'\",;|# \t\n/a1é", min_size=1, max_size=7).filter(str.strip)


def summarize_judgments(index):
    return [
        (get_query_key(judgment.query), judgment.id, judgment.grade, judgment.complete)
        for judgment in index.judgments()
    ]


@settings(max_examples=60)
@given(SPECIAL_TEXT, SPECIAL_TEXT)
@example('say "a" , "b"', "'=1")
@example("query", "id")
@example("1962", " a")
def test_export_round_trips_and_escapes_formulas(tmp_path_factory, text, id_):
    index = Index.build(None, [{"id": id_, "text": "a"}])[0]
    index.judge(text, {id_: -1}, complete=True)
    index.judge(Term("a") & text, {id_: 2})
    expected, output_directory = summarize_judgments(index), tmp_path_factory.mktemp("export")
    for name in ("a.csv", "a.jsonl.gz"):
        index.export_judgments(output_directory / name)
        for earlier in index.earlier_queries():
            index.withdraw(earlier.query)
        assert index.judgments() == []
        index.import_judgments(output_directory / name)
        assert summarize_judgments(index) == expected
    with (output_directory / "a.csv").open(newline="", encoding="utf-8") as file:
        texts = [
            cell for row in csv.reader(file, quoting=csv.QUOTE_NONNUMERIC) for cell in row if isinstance(cell, str)
        ]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in texts)


def test_a_click_log_is_partial_and_its_rows_are_relevant(disk_index, tmp_path):
    log = tmp_path / "clicks.csv"
    log.write_text("Time;Query;Doc ID\n1;Flutter;1\n2;flutter ;2\n3;flutter;1\n4;wing;gone\n")
    report = disk_index.import_judgments(log)
    assert summarize_judgments(disk_index) == [("flutter", "1", 1, False), ("flutter", "2", 1, False)]
    assert report.skipped == (("wing", "gone"),)


def test_options_override_the_table(disk_index, tmp_path):
    table = tmp_path / "table.tsv"
    table.write_text("query\tid\tgrade\tcomplete\na AND b\t1\tyes\tfalse\n")
    disk_index.import_judgments(table, complete=True, syntax="boolean", grades="yes=3")
    assert summarize_judgments(disk_index) == [(get_query_key(parse("a AND b", "boolean")), "1", 3, True)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 0 7 1\n", "--topics"),
        ("query-id\tcorpus-id\tscore\nq1\t7\t1\n", "--topics"),
        ("query,doc,grade\n1,7,1\n", "--topics"),
        ("query,id,verdict\nwing,7,0\n", "verdict"),
        ("query,id,grade\n", "no judgments"),
        ("query,id,grade\nwing,7,1\nwing,8\n", "line 3"),
        ("query,id,grade\nwing,7,1\n,8,1\n", "line 3"),
        ("query,id,grade,complete\nwing,7,1,perhaps\n", "line 2"),
        ('query,id,grade,syntax\nwing,7,1,plain\n"#1(",7,1,indri\n', "line 3"),
        ("query,id\nwing,x\n", "not in the index"),
    ],
)
def test_invalid_table_is_rejected_atomically(disk_index, tmp_path, text, message):
    (tmp_path / "table").write_text(text)
    with pytest.raises((InputError, QueryError), match=message):
        disk_index.import_judgments(tmp_path / "table")
    assert disk_index.judgments() == []
