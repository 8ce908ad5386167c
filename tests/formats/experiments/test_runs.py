import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deciban.core.errors import InputError
from deciban.formats.experiments import read_run, write_run
from deciban.formats.experiments.runs import rank_documents


def format_run(run):
    output = io.StringIO()
    write_run(run, output, tag="t")
    return output.getvalue().splitlines()


def test_hits_are_written_by_descending_score():
    assert format_run({7: {"a": 0.5, "b": 2.0}, 8: {}}) == ["7 Q0 b 1 2 t", "7 Q0 a 2 0.5 t"]


def test_ids_are_escaped():
    assert format_run({"#q 1": {"my notes\n%41é": 1.0}}) == ["%23q%201 Q0 my%20notes%0A%41é 1 1 t"]
    with pytest.raises(InputError, match="same id"):
        format_run({"q": {"a b": 1, "a%20b": 2}})


@given(st.lists(st.floats(allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0, -1.0])))
def test_written_scores_strictly_decrease_in_float32(scores):
    written = [np.float32(line.split()[4]) for line in format_run({"q": dict(enumerate(scores))})]
    assert written == sorted(set(written), reverse=True)
    assert len(written) == len(scores)


@pytest.mark.parametrize("name", ["run.txt", "run.gz"])
def test_tie_order_survives_a_round_trip(tmp_path, name):
    write_run({"q": {"b": 1.5, "c": 1.5, "a": 1.5}}, tmp_path / name)
    scores = read_run(tmp_path / name)["q"]
    assert rank_documents(scores) == ["b", "c", "a"]
    assert list(scores.values()) == pytest.approx([1.5] * 3)


def test_ties_in_other_runs_break_as_in_trec_eval(write_input):
    assert rank_documents(read_run(write_input("q Q0 a 1 1 t\nq Q0 b 2 1 t\nq Q0 c 3 2 t more\n"))["q"]) == [
        "c",
        "b",
        "a",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no hits"),
        ("q 0 a 1\n", "line 1: expected 'query Q0"),
        ("q Q0 my notes 1 2.5 t\n", "line 1: .*%20"),
        ("q Q0 chapter 7 1 2.5 t\n", "line 1: .*%20"),
        ("q Q0 a 1 nan t\n", "line 1: the score 'nan' is not a number"),
        ("q Q0 a 1 2 t\nq Q0 a 2 1 t\n", "line 2: document a is listed twice"),
    ],
)
def test_invalid_runs_report_line_and_cause(write_input, content, message):
    with pytest.raises(InputError, match=f"input.txt.*{message}"):
        read_run(write_input(content))
