import csv
import io
from pathlib import Path

import deciban


def test_info_prints_size_and_settings(run_cli, papers):
    assert {"documents       3", "language        english"} <= set(run_cli("info", papers).out.splitlines())


def test_analyze_prints_terms(run_cli, papers):
    assert run_cli("analyze", "The Panels").out == "0\tThe\tthe\tstop\n1\tPanels\tpanel\n"
    assert run_cli("analyze", "Panels", "--language", "none", "--json").records[0]["term"] == "panels"
    assert run_cli("analyze", "Panels", "--index", papers, "--json").records[0]["term"] == "panel"


def test_export_round_trips_the_documents(run_cli, papers):
    assert run_cli("export", papers).out == Path("papers.jsonl").read_text()
    assert [paper["id"] for paper in run_cli("export", papers, "--where", "year = 1962").records] == ["a", "c"]


def test_export_overwrites_only_with_force_and_on_success(run_cli, papers):
    existing_file = Path("kept.csv")
    existing_file.write_text("mine")
    assert "--force" in run_cli("export", papers, "-o", "kept.csv").err
    assert run_cli("export", papers, "-o", "kept.csv", "--force", "--where", "year >").exit_code == 1
    assert existing_file.read_text() == "mine"
    assert run_cli("export", papers, "-o", "kept.csv", "--force").exit_code == 0
    assert existing_file.read_text().startswith('"id","title","text","year"\n')


def test_csv_export_escapes_formulas_and_includes_all_fields(run_cli):
    deciban.Index.create("i").add([{"key": "-a", "=sum": " @x", "n": -1}, {"key": "b", "tags": ["=1"]}], id_field="key")
    assert list(csv.reader(io.StringIO(run_cli("export", "i", "--format", "csv").out))) == [
        ["id", "key", "'=sum", "n", "tags"],
        ["'-a", "'-a", "' @x", "-1", ""],
        ["b", "b", "", "", '["=1"]'],
    ]


def test_ris_export_round_trips_and_neutralizes_embedded_tags(run_cli):
    paper = {"title": "Flutter", "authors": ["Ash, A.", "Elm, E."], "year": 1962, "journal": "Wings", "doi": "10.1/x"}
    deciban.Index.create("i").add([paper | {"id": "a"}, {"id": "b", "Text": "one\r\nER  - \u2028TY  - BOOK\x1b"}])
    assert run_cli("export", "i", "-o", "out.ris").exit_code == 0
    index, _ = deciban.Index.build(None, "out.ris")
    assert [document for _, document in index.documents()] == [
        paper | {"type_of_reference": "JOUR", "reference_id": "a", "year": "1962"},
        {"type_of_reference": "GEN", "reference_id": "b", "abstract": "one ER - TY - BOOK"},
    ]
