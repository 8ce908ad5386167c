import math
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _write_topics_and_qrels(papers):
    Path("topics.tsv").write_text("1\tflutter\n2\tzebra\n")
    Path("qrels").write_text("1 0 b 1\n2 0 c 1\n")


def test_run_writes_trec_lines(run_cli, papers):
    rows = [line.split() for line in run_cli("run", papers, "topics.tsv", "--tag", "mine").out.splitlines()]
    assert [row[:4] + row[5:] for row in rows] == [["1", "Q0", "a", "1", "mine"], ["1", "Q0", "b", "2", "mine"]]


def test_evaluate_scores_run_files_without_an_index(run_cli, papers):
    run_cli("run", papers, "topics.tsv", "-o", "deep")
    run_cli("run", papers, "topics.tsv", "-o", "shallow", "-k", "1")
    result = run_cli("evaluate", "qrels", "--run", "deep", "--run", "shallow", "-m", "recip_rank")
    assert result.out.splitlines()[1:3] == [
        "RR       deep     0.2500",
        "RR       shallow  0.0000  -0.2500    0     1  0.5000",
    ]
    assert "deep has no hits for 1 of 2" in result.err


def test_evaluate_prints_model_scores_as_json(run_cli, papers):
    command = (
        "evaluate",
        papers,
        "topics.tsv",
        "qrels",
        "--model",
        "bm25",
        "--model",
        "bm25(k1=2)",
        "-m",
        "RR",
        "--json",
    )
    assert [(row["value"], row["lost"]) for row in run_cli(*command).records] == [(0.25, None), (0.25, 0)]
    assert [row["value"] for row in run_cli(*command, "--per-query").records] == [0.5, 0, 0.5, 0]


def test_topics_can_be_renumbered(run_cli, papers):
    Path("topics.tsv").write_text("1\tflutter\n4\theat\n")
    assert "--renumber" in run_cli("evaluate", papers, "topics.tsv", "qrels").err
    assert "0.7500" in run_cli("evaluate", papers, "topics.tsv", "qrels", "--renumber", "-m", "RR").out


def test_a_syntax_error_names_the_topic_and_column(run_cli, papers):
    Path("topics.tsv").write_text("1\tflutter\n2\theat AND )\n")
    assert "column 10 of the query of topic 2" in run_cli("run", papers, "topics.tsv", "--syntax", "boolean").err


def test_an_indri_parameter_file_sets_the_defaults(run_cli, papers):
    Path("ql.param").write_text(
        "<parameters><count>1</count><runID>ql</runID><rule>method:jm,lambda:0.2</rule><fbDocs>5</fbDocs>"
        "<query><number>1</number><text>#combine(flutter)</text></query></parameters>"
    )
    result = run_cli("run", papers, "ql.param")
    ((*_, score, tag),) = map(str.split, result.out.splitlines())
    assert (float(score), tag) == (pytest.approx(math.log(0.8 * 2 / 7 + 0.2 * 3 / 21)), "ql")
    assert "<fbDocs> is ignored" in result.err
    rows = run_cli("run", papers, "ql.param", "-k", "5", "--tag", "mine", "--model", "bm25").out.splitlines()
    assert [(float(row.split()[4]) > 0, row.split()[5]) for row in rows] == [(True, "mine")] * 2
    (record,) = run_cli("evaluate", papers, "ql.param", "qrels", "-m", "RR", "--json").records
    assert (record["system"], record["value"]) == ("JelinekMercer(smoothing=0.2)", 0)


def test_evaluate_compares_and_plots_feedback_variants(run_cli, papers):
    command = "evaluate", papers, "topics.tsv", "qrels", "-m", "RR", "--json", "--model", "bm25"
    assert [row["value"] for row in run_cli(*command, "--feedback", "1", "--plot", "curves.svg").records] == [0.5, 0.5]
    assert "+ feedback" in Path("curves.svg").read_text()
    systems = [row["system"] for row in run_cli(*command, "--feedback-top", "1", "--discount").records]
    assert [system.removeprefix(systems[0]) for system in systems] == ["", " + Feedback(top=1)", " + discount"]
