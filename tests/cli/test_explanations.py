from pathlib import Path

import pytest

import deciban


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--model dirichlet --syntax indri",
        "--model bim --relevant a --not-relevant c --feedback-terms 1",
        "--feedback-top 1 --discount",
        "--model inquery --also heat --also-boolean wing",
        "--prior popularity(year)",
    ],
)
def test_explain_matches_the_rank_and_score_of_search(run_cli, papers, options):
    hit = run_cli("search", papers, "panel flutter", "--json", *options.split()).records[1]
    (explanation,) = run_cli("explain", papers, "panel flutter", hit["id"], "--json", *options.split()).records
    assert (explanation["rank"], explanation["score"]) == (2, hit["score"])


def test_explain_prints_the_same_table_as_the_python_api(run_cli, papers):
    table = deciban.Index.open(papers).explain("panel flutter", "b", model="bim")
    assert run_cli("explain", papers, "panel flutter", "b", "--model", "bim") == (0, f"{table}\n", "")


def test_explain_reports_why_a_document_is_not_a_hit(run_cli, papers):
    assert "year" in run_cli("explain", papers, "flutter", "b", "--where", "year > 1960", "--json").records[0]["reason"]
    assert not run_cli("explain", papers, "flutter", "b", "-k", "1", "--json").records[0]["returned"]


def test_explain_writes_plots_and_prints_json(run_cli, papers):
    result = run_cli(
        "explain", papers, "panel flutter", "b", "--model", "bm25", "--json", "--plot", "a.svg", "--network", "n.svg"
    )
    assert result.records[0]["id"] == "b"
    assert ">panel absent<" in Path("a.svg").read_text(encoding="utf-8")
    assert ">document<" in Path("n.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("network_path", "message"), [("papers.svg", "--force"), ("n.gif", ".png"), ("./a.svg", "different output file")]
)
def test_no_plot_is_written_if_either_path_is_invalid(run_cli, papers, network_path, message):
    Path("papers.svg").write_text("mine")
    result = run_cli("explain", papers, "flutter", "a", "--plot", "a.svg", "--network", network_path)
    assert (result.exit_code, result.out, message in result.err) == (1, "", True)
    assert not Path("a.svg").exists()


@pytest.mark.parametrize("json", [[], ["--json"]])
@pytest.mark.parametrize(
    "command", [["explain", "panel\x1b[2J\x9b\u202e", "a"], ["dependence", "panel\x1b\x9b", "a\u202e"]]
)
def test_control_characters_are_replaced(run_cli, papers, command, json):
    result = run_cli(command[0], papers, *command[1:], *json)
    assert "panel" in result.out
    assert not set(result.out) & set("\x1b\x9b\u202e")


def test_dependence_of_two_words_reports_counts_per_relevance_class(run_cli, papers):
    (pair,) = run_cli("dependence", papers, "panels", "flutter", "--relevant", "a", "--json").records
    assert (pair["first"], pair["second"], pair["both"], pair["expected"]) == (1, 2, 1, pytest.approx(2 / 3))
    assert (pair["relevant"]["both"], pair["not_relevant"]["both"]) == (1, 0)


@pytest.mark.parametrize("query", [["hong", "kong", "ferry"], ["hong kong"], ["hong AND kong", "--syntax", "boolean"]])
def test_dependence_of_a_query_lists_dependent_pairs(run_cli, query):
    deciban.Index.create("city.idx").add(["hong kong ferry", "hong kong", "ferry", "tram"] * 10)
    assert [pair["terms"] for pair in run_cli("dependence", "city.idx", *query, "--json").records] == [["hong", "kong"]]


def test_no_dependent_pairs_is_a_note(run_cli, papers):
    result = run_cli("dependence", papers, "panel flutter heat")
    assert (result.exit_code, result.out, result.err[:5]) == (0, "", "note:")


@pytest.mark.parametrize("command", ["explain papers.idx flutter z9", "dependence papers.idx a b --relevant z9"])
def test_an_unknown_id_is_an_error(run_cli, papers, command):
    assert run_cli(*command.split()) == (1, "", "error: no document has the id 'z9'\n")
