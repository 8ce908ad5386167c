from datetime import date
from pathlib import Path

import pytest

import deciban

UNSAFE_TEXT = "[bold]x[/] \x1b]0;title\x07 \x9b2J \u202e"


def test_piped_output_has_one_line_per_hit(run_cli, papers):
    result = run_cli("search", papers, "wind", "tunnel")
    rank, score, external_id, location, snippet, probability = result.out.removesuffix("\n").split("\t")
    assert (rank, external_id, location, result.err) == ("1", "b", "", "")
    assert float(probability) == pytest.approx(deciban.probability.from_log_odds(float(score)), abs=1e-4)
    assert "wind tunnel" in snippet


@pytest.mark.parametrize("source", ["papers.idx", "papers.jsonl"])
@pytest.mark.parametrize(
    ("options", "ids"),
    [((), "ab"), (("-k", "1"), "a"), (("--offset", "1"), "b"), (("--where", "year < 1960", "--model", "bm25"), "b")],
)
def test_json_hits(run_cli, papers, source, options, ids):
    assert [hit["id"] for hit in run_cli("search", source, "flutter", "--json", *options).records] == list(ids)


def test_counts_and_facets(run_cli, papers):
    assert run_cli("search", papers, "flutter", "--count").out == "2\n"
    assert run_cli("search", papers, "flutter heat", "--facet", "year").out == "2\t1962\n1\t1958\n"


def test_a_passage_hit_includes_its_location(run_cli):
    Path("notes").mkdir()
    Path("notes/house.md").write_text("# Roof\n\n" + "slate " * 30 + "\n\n# Boiler\n\nThe warranty ends in May.\n")
    location = run_cli("search", "notes", "warranty", "--passages", "20").out.split("\t")[3]
    assert "house.md, § Boiler, line " in location


def test_stop_words_are_mentioned_only_without_hits(run_cli, papers):
    assert run_cli("search", papers, "the flutter").err == ""
    assert run_cli("search", papers, "the zebra") == (0, "", "note: no hits; these stop words were left out: the\n")


def test_json_output_encodes_dates_nan_and_bytes(run_cli):
    document = {"id": "a", "text": "otter\x9b", "day": date(2020, 1, 2), "size": float("nan"), "raw": b"\xff"}
    deciban.Index.create("odd").add([document])
    (hit,) = run_cli("search", "odd", "otter", "--json").records
    assert hit["document"] == document | {"day": "2020-01-02", "size": None, "raw": "/w=="}


def test_terminal_output_highlights_matches(run_cli, papers, emulate_terminal):
    emulate_terminal()
    assert "\x1b[1;33mtunnel\x1b[0m" in run_cli("search", papers, "tunnels").out


@pytest.mark.parametrize(
    "command",
    [
        ("search", "i", "otter"),
        ("search", "i", "otter", "--json"),
        ("export", "i", "--format", "csv"),
        ("info", UNSAFE_TEXT),
    ],
)
def test_control_characters_and_markup_are_not_interpreted(run_cli, emulate_terminal, command):
    deciban.Index.create("i").add([{"id": UNSAFE_TEXT, "title": UNSAFE_TEXT, "text": f"otter {UNSAFE_TEXT}"}])
    emulate_terminal()
    _, out, err = run_cli(*command)
    assert "[bold]x[/]" in out + err
    assert not any(control in out + err for control in ("\x1b]", "\x07", "\x9b", "\u202e"))


@pytest.mark.parametrize("option", [("--where", "Year > 1960"), ("--facet", "Year")])
def test_a_misspelled_field_is_an_error(run_cli, papers, option):
    expected = "error: no document has the field 'Year'; did you mean 'year'?\n"
    assert run_cli("search", papers, "flutter", *option) == (1, "", expected)


@pytest.mark.parametrize("command", ["search flutter", "search flutter --count", "explain flutter a"])
def test_a_timeout_is_an_error(run_cli, papers, command):
    name, *arguments = command.split()
    expected = "error: the search exceeded its timeout of 0 seconds\n"
    assert run_cli(name, papers, *arguments, "--timeout", "0") == (1, "", expected)
