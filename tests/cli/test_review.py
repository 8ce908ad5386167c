import io
import sys
from pathlib import Path

import pytest

from deciban import Index
from deciban.cli.commands.review import render_gain_curve


@pytest.fixture
def run_review(run_cli, papers, monkeypatch):
    def run_with_stdin(answers, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(answers)))
        return run_cli("review", papers, *arguments)

    return run_with_stdin


def read_stored_grades():
    return [(judgment.id, judgment.grade) for judgment in Index.open("papers.idx").judgments()]


def test_piped_answers_are_stored_and_the_review_resumes(run_review):
    first = run_review(b"\xef\xbb\xbfn\r\n\r\nundo\r\nY\r\nq\r\nn\r\n", "flutter", "--json")
    assert [(state["id"], state["read"]) for state in first.records] == [("a", 0), ("b", 1), ("a", 0), ("b", 1)]
    second = run_review(b"no\nno\n", "flutter", "--plot", "progress.svg")
    assert read_stored_grades() == [("a", 1), ("b", 0), ("c", 0)]
    assert "text: Heat in slabs" in second.out
    assert second.out.endswith("Found 1 in 3 read. None is left to read.\n")
    assert "Documents read" in Path("progress.svg").read_text("utf-8")


def test_review_accepts_the_query_and_filter_options_of_search(run_review):
    states = run_review(b"y\n" * 9, "NOT", "heat", "--syntax", "boolean", "--where", "year = 1962", "--json").records
    assert [state["id"] for state in states] == ["a", None]
    assert run_review(b"", "--also-boolean", "wing AND flutter", "--json").records[0]["id"] == "b"


def test_an_invalid_answer_ends_the_review_and_keeps_earlier_answers(run_review):
    result = run_review(b"y\nperhaps\xff\ny\n", "flutter")
    assert (result.exit_code, read_stored_grades()) == (1, [("a", 1)])
    assert result.err.startswith("error: line 2 of the answers")


def test_invalid_options_are_rejected_before_reading_answers(run_review):
    assert run_review(b"y\n", "flutter", "--plot", "progress.gif").exit_code == 1
    assert run_review(b"y\n").exit_code == 2
    assert read_stored_grades() == []


def test_a_terminal_reads_single_keys_and_highlights_matches(run_cli, papers, emulate_terminal, monkeypatch):
    Index.open(papers).add([{"id": "d", "text": "flutter \x1b[2J [red]" + "and so on " * 400 + "fluttering"}])
    emulate_terminal()
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.getchar", iter(["\x1b[A", "y", "x", "N", "n", "q"]).__next__)
    out = run_cli("review", papers, "flutter").out
    assert [grade for _, grade in read_stored_grades()] == [1, 0, 0]
    assert out.count("\x1b[1;33mflutter") >= 4
    assert "\x1b[2J" not in out
    assert "[red]" in out
    assert "more characters" in out


def test_gain_curve_rendering():
    assert ["".join(line) for line in render_gain_curve([0, 1, 1, 2, 3])] == [
        "3 found │    █",
        "        │   ▆█",
        "        │ ▃▃██",
        "        │ ████",
        "        └───── 5 read",
    ]
    assert {len(bars) for _, bars in render_gain_curve(range(1, 1000))} == {60, 0}
