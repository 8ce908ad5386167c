from pathlib import Path

import pytest


def test_index_reports_the_id_and_searched_fields(run_cli):
    assert run_cli("index", "i", "papers.jsonl", "--fields", "text").out.splitlines() == [
        "Added 3 documents; i now holds 3.",
        "  id field: id",
        "  searched: text",
        "  stored, not searched: title, year",
    ]


def test_duplicate_ids_and_invalid_records_are_reported(run_cli, papers):
    Path("more.jsonl").write_text('{"id": "x", "text": "old"}\n{broken\n{"id": "x", "text": "new"}\n')
    result = run_cli("index", papers, "more.jsonl", "--skip-bad")
    assert "now holds 4" in result.out
    assert "repeated: 1 id" in result.out
    assert result.err.startswith("skipped: more.jsonl, line 2: ")


def test_a_misspelled_field_is_reported(run_cli):
    assert run_cli("index", "i", "papers.jsonl", "--fields", "title,txet").err.endswith("no text to search in: txet\n")
    assert "did you mean 'year'" in run_cli("search", "i", "heat", "--facet", "yaer").err


def test_a_failed_first_run_leaves_no_index(run_cli):
    Path("bad.jsonl").write_text('{"id": 1, "text": "a"}\n{broken\n')
    assert run_cli("index", "i", "bad.jsonl").exit_code == 1
    assert run_cli("index", "i", "papers.jsonl", "--language", "none").exit_code == 0
    assert run_cli("info", "i", "--json").records[0]["language"] is None


@pytest.mark.parametrize("setting", [("--language", "de"), ("--fields", "title"), ("--stopwords", "stop.txt")])
def test_settings_may_be_repeated_but_not_changed(run_cli, papers, setting):
    Path("stop.txt").write_text("The\nwing\n")
    assert f"leave out {setting[0]}" in run_cli("index", papers, "papers.jsonl", *setting).err
    assert [run_cli("index", "other", "papers.jsonl", *setting).exit_code for _ in range(2)] == [0, 0]


def test_delete_merge_and_check(run_cli, papers):
    assert run_cli("delete", papers, "a", "z")[1:] == (
        "Deleted 1 document; papers.idx now holds 2.\n",
        "note: not in the index: z\n",
    )
    assert "now holds 1" in run_cli("delete", papers, "--where", "year < 1960").out
    assert run_cli("merge", papers).out == "papers.idx now holds 1 document in 1 segment.\n"
    assert run_cli("info", papers, "--json").records[0]["deleted"] == 0
    assert "is sound" in run_cli("check", papers).out


def test_source_options_persist_until_reset(run_cli):
    Path("a.txt").write_text("oak elm")
    assert "now holds 2" in run_cli("index", "i", "a.txt", "--passages", "1").out
    assert "now holds 2" in run_cli("index", "i", "a.txt").out
    assert "contradicts --passages" in run_cli("index", "i", "a.txt", "--passages", "1", "--reset", "passages").err
    assert "--reset takes id, format" in run_cli("index", "i", "a.txt", "--reset", "pasages").err
    assert "now holds 1" in run_cli("index", "i", "a.txt", "--reset", "id,format,encoding,passages,vectors").out


def test_an_empty_source_needs_allow_empty(run_cli):
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("oak")
    run_cli("index", "i", "notes")
    Path("notes/a.txt").unlink()
    result = run_cli("index", "i", "notes")
    assert (result.exit_code, "--allow-empty" in result.err) == (1, True)
    assert "now holds 0" in run_cli("index", "i", "notes", "--allow-empty").out
