from pathlib import Path
from types import SimpleNamespace

import pytest

from deciban import Index, parse
from deciban.cli.index_loader import open_or_build_index, prepare_judgment_store


def read_stored_judgments(path="papers.idx"):
    return [
        (judgment.query, judgment.id, judgment.grade, judgment.complete) for judgment in Index.open(path).judgments()
    ]


def test_judge_list_and_withdraw(run_cli, papers):
    assert run_cli("judge", papers, "flutter", "a=2", "--not-relevant", "c").out == (
        "Stored 2 judgments; the query now has 2.\n"
    )
    run_cli("judge", papers, "heat AND slabs", "--syntax", "boolean", "--relevant", "c", "--complete")
    boolean_query = parse("heat AND slabs", "boolean")
    assert read_stored_judgments() == [
        ("flutter", "c", 0, False),
        ("flutter", "a", 2, False),
        (boolean_query, "c", 1, True),
    ]
    lines = run_cli("judgments", papers, "Flutter").out.splitlines()
    assert [line.split("\t")[1:] for line in lines] == [["c", "0", "flutter"], ["a", "2", "flutter"]]
    assert [record["syntax"] for record in run_cli("judgments", papers, "--json").records] == [
        "plain",
        "plain",
        "indri",
    ]
    assert run_cli("withdraw", papers, "flutter", "a", "b")[1:] == (
        "Withdrew 1 judgment.\n",
        "note: not judged for this query: b\n",
    )
    run_cli("withdraw", papers, str(boolean_query), "--syntax", "indri", "--all")
    assert read_stored_judgments() == [("flutter", "c", 0, False)]
    assert run_cli("info", papers, "--json").records[0]["judgments"] == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("judge papers.idx", "pass a QUERY"),
        ("judge papers.idx panel flutter a=1", "needs quotes"),
        ("judge papers.idx flutter a=1 z=1", "no document has the id 'z'"),
        ("judge papers.idx flutter a=high", "not a whole number"),
        ("judge papers.idx flutter a=1 --not-relevant a", "two grades"),
        ("judge papers.idx flutter --qrels papers.jsonl", "not both"),
        ("judge papers.idx --topics papers.jsonl", "needs --qrels"),
        ("judge papers.idx --topics papers.jsonl --qrels papers.jsonl --split train", "no splits"),
        ("withdraw papers.idx flutter", "--all"),
        ("judgments papers.idx --format trec", "--topics"),
        ("judgments papers.idx -o x --topics x", "separate JSON Lines file"),
        ("judgments papers.idx -o x --topics papers.jsonl", "--force"),
        ("judgments papers.idx -o x.ris", "cannot write the format '.ris'"),
        ("judgments papers.idx -o x.xlsx.gz", "cannot write the format '.xlsx'"),
        ("queries papers.idx --save name", "needs a QUERY"),
        ("queries papers.idx --forget name", "no query is saved"),
    ],
)
def test_invalid_arguments_change_nothing(run_cli, papers, command, message):
    result = run_cli(*command.split())
    assert (result.exit_code, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert not read_stored_judgments()
    assert not list(Path().glob("x*"))


def test_judge_reads_a_split_of_a_beir_directory(run_cli, papers):
    Path("beir/qrels").mkdir(parents=True)
    Path("beir/queries.jsonl").write_text('{"_id": "1", "text": "flutter"}\n{"_id": "2", "text": "heat"}\n')
    Path("beir/qrels/train.tsv").write_text("query-id\tcorpus-id\tscore\n2\tc\t1\n2\tz\t0\n")
    assert "skipped: 1 " in run_cli("judge", papers, "--topics", "beir", "--split", "train").out
    assert read_stored_judgments() == [("heat", "c", 1, True)]
    run_cli("judge", papers, "--topics", "beir", "--qrels", "beir/qrels/train.tsv", "--partial")
    assert read_stored_judgments() == [("heat", "c", 1, False)]
    assert run_cli("evaluate", papers, "beir", "--split", "train", "-m", "RR", "--json").records[0]["value"] == 1


@pytest.mark.parametrize(
    ("export_options", "import_options"),
    [
        ("-o out.csv", "--qrels out.csv"),
        ("-o out.jsonl", "--qrels out.jsonl"),
        ("-o out.tsv", "--qrels out.tsv"),
        ("-o qrels.txt --topics topics.jsonl", "--qrels qrels.txt --topics topics.jsonl --syntax indri --partial"),
    ],
)
def test_judge_imports_each_export_format(run_cli, papers, export_options, import_options):
    index = Index.open(papers)
    index.add([{"id": "my notes=1", "text": "flutter"}])
    run_cli("judge", papers, '=2+2 "flutter"', "my notes=1=1", "b=0")
    index.judge(parse("#1(panel flutter)"), {"a": 3})
    Index.build("copy.idx", [document for _, document in index.documents()])
    assert ("--syntax indri --partial" in run_cli("judgments", papers, *export_options.split()).err) == (
        "--topics" in export_options
    )
    assert run_cli("judge", "copy.idx", *import_options.split()).exit_code == 0
    assert read_stored_judgments("copy.idx") == read_stored_judgments()


def test_queries_are_saved_searched_and_forgotten(run_cli, papers):
    assert run_cli("queries", papers) == (0, "", "no earlier queries\n")
    run_cli("judge", papers, "heat in slabs", "c=1", "a=0")
    run_cli("queries", papers, "wing", "--save", "panels")
    assert "in place of" in run_cli("queries", papers, '"panel flutter"', "--syntax", "boolean", "--save", "panels").out
    assert [record["name"] for record in run_cli("queries", papers, "--json").records] == ["panels", None]
    assert run_cli("queries", papers, "slab").out.split("\t")[1:] == ["", "1", "1", "heat in slabs\n"]
    run_cli("queries", papers, "--forget", "panels")
    assert Index.open(papers).saved_queries() == {}


def test_control_characters_in_stored_queries_are_replaced(run_cli, papers, emulate_terminal):
    run_cli("judge", papers, "flutter\x1b]0;title\x07", "a=1")
    emulate_terminal()
    for command in ("judgments", "queries"):
        assert "flutter\ufffd]0;title\ufffd" in run_cli(command, papers).out


def test_run_holds_out_each_topics_judgments_by_default(run_cli, papers):
    Path("topics.tsv").write_text("1\tflutter\n")
    before = run_cli("run", papers, "topics.tsv").out
    run_cli("judge", papers, "flutter", "a=0", "b=1")
    assert run_cli("run", papers, "topics.tsv").out == before
    assert [run.split()[2] for run in (before, run_cli("run", papers, "topics.tsv", "--own-judgments").out)] == [
        "a",
        "b",
    ]


def test_evaluate_reports_and_plots_reliability(run_cli, papers):
    Path("topics.tsv").write_text("1\tflutter\n")
    Path("qrels.txt").write_text("1 0 a 1\n")
    result = run_cli("evaluate", papers, "topics.tsv", "qrels.txt", "-m", "RR", "--json", "--reliability", "r.svg")
    assert [record["measure"] for record in result.records] == ["RR", "ECE", "Brier skill"]
    assert f"ECE {result.records[1]['value']:.3f}" in Path("r.svg").read_text("utf-8")


def test_a_missing_document_is_reported_by_the_listing_and_exports(run_cli):
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("a heron stands in the marsh")
    run_cli("index", "notes.idx", "notes")
    run_cli("judge", "notes.idx", "heron", "notes/a.txt=1")
    Path("notes/a.txt").write_text("plum jam needs sugar")
    run_cli("index", "notes.idx", "notes")
    listing = run_cli("judgments", "notes.idx")
    missing_id = listing.out.split("\t")[1]
    assert missing_id.startswith("notes/a.txt@")
    assert f"1 judgment kept but not applied, since the index lacks the document: {missing_id}" in listing.err
    assert run_cli("judgments", "notes.idx", "--json").records[0]["missing"] is True
    assert "not applied" in run_cli("judgments", "notes.idx", "-o", "qrels.txt", "--topics", "topics.jsonl").err
    assert Path("qrels.txt").read_text() == f"1 0 {missing_id} 1\n"
    assert run_cli("withdraw", "notes.idx", "heron", missing_id).out == "Withdrew 1 judgment.\n"


def test_in_memory_indexes_of_one_source_share_a_judgment_store(run_cli, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path / "data")
    assert run_cli("search", "papers.jsonl", "flutter", "--json").records[0]["id"] == "a"
    prepare_judgment_store(index := open_or_build_index("papers.jsonl", {}), "papers.jsonl")
    assert not Path("data").exists()
    index.judge("flutter", {"a": 0, "b": 1})
    (store_path,) = tmp_path.glob("data/judgments/*/deciban.ledger")
    assert f"Judgments are kept in {store_path.parent}" in capsys.readouterr().err
    assert run_cli("search", str(tmp_path / "papers.jsonl"), "flutter", "--json").records[0]["id"] == "b"


def test_mcp_persists_the_judgments_of_an_in_memory_index(run_cli, tmp_path, monkeypatch):
    def create_server(index, **_):
        return SimpleNamespace(run=lambda: index.judge("flutter", {"b": 1}))

    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path / "data")
    monkeypatch.setattr("deciban.integrations.mcp.create_server", create_server)
    assert f"Judgments are kept in {tmp_path / 'data'}" in run_cli("mcp", "papers.jsonl", "--judge").err
    assert [judgment.id for judgment in open_or_build_index("papers.jsonl", {}).judgments()] == ["b"]
