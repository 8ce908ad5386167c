import asyncio
import os
import sys

import pytest
from mcp import Client, StdioServerParameters

from deciban import Index
from deciban.integrations.mcp import MAX_RESPONSE_LENGTH, create_server


def call_tool(index, tool, judging=False, **arguments):
    async def run_client():
        async with Client(create_server(index, judging=judging)) as client:
            return await client.call_tool(tool, arguments)

    return asyncio.run(run_client())


def test_a_client_starts_the_command_and_sees_new_commits(papers):
    arguments = ["-m", "deciban", "mcp", str(papers.path), "--about", "aeronautics"]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))

    async def run_client():
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            papers.add([{"id": "e", "text": "A zebra"}])
            return tools, await client.call_tool("search", {"query": "zebra"})

    tools, result = asyncio.run(run_client())
    assert [tool.name for tool in tools] == ["search", "get_document", "explain"]
    assert all(tool.annotations.read_only_hint for tool in tools)
    assert "aeronautics. Fields to filter on: id, title, text, year, tags, score" in tools[0].description
    assert [(hit["id"], hit["snippet"]) for hit in result.structured_content["hits"]] == [("e", "A zebra")]


def test_search_pages_filters_and_parses(papers):
    def search_ids(**arguments):
        results = call_tool(papers, "search", **arguments).structured_content
        return [hit["id"] for hit in results["hits"]], results["next_offset"]

    ranking = papers.search("flutter").ids
    assert [search_ids(query="flutter", k=2, offset=n) for n in (0, 2)] == [(ranking[:2], 2), (ranking[2:], None)]
    assert search_ids(query="flutter NOT wing", syntax="boolean", where="year < 1970") == (["a"], None)
    assert search_ids(query="null", where="") == ([], None)


def test_search_returns_probabilities_and_applies_min_probability(papers):
    first, second, _ = papers.search("panel flutter").probabilities
    hits = call_tool(papers, "search", query="panel flutter", min_probability=(first + second) / 2).structured_content[
        "hits"
    ]
    assert [(hit["id"], hit["probability"]) for hit in hits] == [("a", pytest.approx(first, abs=0.001))]


def test_explain_returns_the_table(papers):
    assert call_tool(papers, "explain", query="flutter", id="a").content[0].text == repr(
        papers.explain("flutter", "a", 50)
    )


def test_responses_are_limited_in_length():
    text = "".join(f"oak{n} é\ud800 " for n in range(5000))
    documents = [{"id": f"{n}{'x' * 4000}", "title": "oak " * 999} for n in range(20)]
    index = Index.build(None, [{"id": 7, "text": text, "tags": ["a"], "dense": [0.5] * 99}, *documents])[0]
    pages = [call_tool(index, "get_document", id=7).structured_content]
    while pages[-1]["next_offset"]:
        pages.append(call_tool(index, "get_document", id="7", offset=pages[-1]["next_offset"]).structured_content)
    assert "".join(page["text"] for page in pages) == f'id: 7\ntext: {text}\ntags: ["a"]'.replace("\ud800", "?")
    assert max(len(page["text"]) for page in pages) == MAX_RESPONSE_LENGTH
    search_response = call_tool(index, "search", query="oak", k=20)
    assert search_response.structured_content["next_offset"] == len(search_response.structured_content["hits"]) > 1
    explained = call_tool(index, "explain", query=" ".join(f"oak{n}" for n in range(1000)), id="7")
    for response in (search_response, explained, call_tool(index, "search", query="oak4999")):
        assert not response.is_error
        assert len(response.content[0].text) < MAX_RESPONSE_LENGTH + 100


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("get_document", {"id": "z"}, "no document has the id 'z'"),
        ("search", {"query": "a", "where": "year >"}, "column 7 of the filter"),
        ("search", {"query": "(a", "syntax": "boolean"}, "of the query"),
        ("search", {"query": "a", "k": 51}, "less than or equal to 50"),
        ("search", {"query": "a " * 9999}, "at most 10000 characters"),
        ("judge", {"query": "a", "relevant": ["a"]}, "Unknown tool"),
    ],
)
def test_invalid_arguments_return_an_error_message(papers, tool, arguments, message):
    result = call_tool(papers, tool, **arguments)
    assert result.is_error
    assert message in result.content[0].text


def test_judge_stores_judgments_when_enabled(papers):
    assert call_tool(papers, "judge", True, query="heat", relevant=["a"], not_relevant=["a"]).is_error
    assert not call_tool(papers, "judge", True, query="flutter", relevant=["b"], not_relevant=["a"]).is_error
    stored = Index.open(papers.path).judgments()
    assert [(judgment.query, judgment.id, judgment.grade) for judgment in stored] == [
        ("flutter", "b", 1),
        ("flutter", "a", 0),
    ]


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("search", {"query": "flutter", "filter": "year > 1960"}, "unknown argument 'filter'; search takes query, k,"),
        ("get_document", {"id": "a", "page": 2}, "unknown argument 'page'"),
        ("search", {"query": "flutter", "where": "Year > 1960"}, "did you mean 'year'?"),
    ],
)
def test_an_unknown_argument_or_misspelled_field_is_an_error(papers, tool, arguments, message):
    result = call_tool(papers, tool, **arguments)
    assert result.is_error
    assert message in result.content[0].text


def test_another_unknown_field_is_a_note(papers):
    arguments = {"query": "flutter", "where": "colour != red"}
    (note,) = call_tool(papers, "search", **arguments).structured_content["notes"]
    assert note.startswith("no document has the field 'colour'")
    assert call_tool(papers, "explain", id="a", **arguments).content[0].text.startswith(f"Note: {note}")


def test_a_timeout_is_a_tool_error(papers):
    async def call_search():
        async with Client(create_server(papers, timeout=0)) as client:
            return await client.call_tool("search", {"query": "flutter"})

    assert "exceeded its timeout of 0 seconds" in asyncio.run(call_search()).content[0].text
