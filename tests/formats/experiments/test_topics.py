import gzip

import pytest

from deciban.core.errors import InputError
from deciban.formats.experiments import read_topic_file, read_topics

TOPICS = {"1": "panel flutter", "2": "heat, niño & wings"}
SGML = """<top>
<num> Number: 001
<title> Topic: panel flutter
<desc> Description:
Why do panels shake?
</top>
<TOP><NUM>2</NUM><TITLE>heat, niño
& wings</TITLE><DESC>a < b</DESC></TOP>
"""


@pytest.mark.parametrize(
    "content",
    [
        '{"_id": "1", "text": "panel flutter"}\n\n{"_id": 2, "text": "heat, niño & wings", "metadata": {}}',
        '[\n {"qid": 1, "query": "panel flutter"},\n {"qid": 2, "query": "heat, niño & wings"}\n]',
        "1\tpanel flutter\n2\theat, niño & wings\n",
        "\ufeff1\tpanel flutter\t\r\n\t\t\r\n2\theat, niño & wings\t\r\n",
        "1\tpanel flutter\n2\theat, niño & wings\n".encode("utf-16"),
        gzip.compress("1\tpanel flutter\n2\theat, niño & wings\n".encode()),
        'id,text\n1,panel flutter\n2,"heat, niño\n& wings"\n',
        "qid query\n1 panel flutter\n2 heat, niño & wings\n",
        "1,panel flutter\n2,heat, niño & wings\n",
        "Our queries;;\n\nQuery;Notes;Query ID\npanel flutter;x;1\nheat, niño & wings;;2\n;;\n",
        "Nummer;Frage\n1;panel flutter\n2;heat, niño & wings\n",
        'query,asker\npanel flutter,x\n"heat, niño & wings",y\n',
        "# wind tunnel\npanel flutter\n\nheat, niño & wings",
        "1. panel flutter\n2. heat, niño & wings",
        ".I 001\n.T\npanel\n.W\nflutter\n.N\nasked in May\n.I 002\n.W\nheat, niño\n& wings\n.I 0\n",
        "```\n1\tpanel flutter\n2\theat, niño & wings\n```\n",
        '// May\n{"id": 1, "text": "panel flutter"}\n# June\n{"id": 2, "text": "heat, niño & wings"}',
        SGML,
        '<topics><!-- <topic number="9"> --><topic number="1"><query><![CDATA[panel]]> <b>flutter</b></query></topic>'
        "<topic number='2'><query>heat, ni&#241;o &amp; wings</query></topic></topics>",
    ],
)
def test_all_formats_yield_the_same_topics(write_input, content):
    assert read_topics(write_input(content)) == TOPICS


@pytest.mark.parametrize(
    "queries", [["2020 election", "2016 election"], ["10,000 steps", "1,000 words"], ["a, b", "text"]]
)
def test_leading_numbers_of_queries_are_not_parsed_as_ids(write_input, queries):
    assert list(read_topics(write_input("\n".join(queries))).values()) == queries


@pytest.mark.parametrize("prefix", ["", "{}\t", "{},", "{}. "])
@pytest.mark.parametrize("query", ["the number of words in a title", "no question about it", "find text by topic"])
def test_a_query_that_contains_column_names_is_not_a_header(write_input, prefix, query):
    expected = {"1": "panel flutter", "2": query, "3": "heat transfer"}
    content = "".join(f"{prefix.format(topic_id)}{text}\n" for topic_id, text in expected.items())
    assert read_topics(write_input(content)) == expected


def test_unbalanced_quote_does_not_merge_topics(write_input):
    assert read_topics(write_input('a\t"twelve\nb\tnail 3"\n')) == {"a": '"twelve', "b": 'nail 3"'}


def test_selected_fields_form_the_query(write_input):
    topics = read_topics(write_input(SGML), fields=["query", "description"])
    assert topics == {"1": "panel flutter Why do panels shake?", "2": "heat, niño & wings a < b"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "no topics"),
        ("1\ta\n1\tb\n", "line 2: an earlier topic also has the id 1"),
        ("1\ta\n2\tb\n3 c\n", "line 3: expected an id and then"),
        ("1\ta\tb\n", "line 1: 3 columns, where 2"),
        ('id,text\n1,"a\n2,b\n', "line 2: a quoted cell"),
        ('{"id": 1, "text": "a"}\n{"text": "b"}', "line 2: the topic has no id"),
        ('{"id": 1, "text": "a"}\n{"id": 2, "te', "line 2: not valid JSON"),
        ('{"id": 1, "text": null}', "line 1: the topic's text is not a string"),
        ("\n<top><num>1<title>a", "line 2: <top> is never closed"),
        ("<queries><q>a</q></queries>", "no <top> or <topic>"),
        ("1\tniño".encode("cp1252"), "line 1: .*--encoding"),
    ],
)
def test_invalid_topics_report_line_and_cause(write_input, content, message):
    with pytest.raises(InputError, match=f"input.txt.*{message}"):
        read_topics(write_input(content))


@pytest.mark.parametrize(
    ("name", "count", "topic_id", "query"),
    [
        ("topics.robust04.txt", 250, "700", "gasoline tax U.S."),
        ("topics.web.201-250.txt", 50, "201", "raspberry pi"),
        ("topics.covid-round1.xml", 30, "1", "coronavirus origin"),
    ],
)
def test_published_trec_topics(shared, name, count, topic_id, query):
    topics = read_topics(shared / "trec-formats" / name)
    assert (len(topics), topics[topic_id]) == (count, query)


@pytest.mark.parametrize(
    "original",
    [
        "cranfield/original/cran.qry",
        "cranfield/trec/cran.qry.xml",
        "cisi/original/CISI.QRY",
        "cacm/original/query.text",
    ],
)
def test_original_topics_equal_their_beir_form(shared, original):
    path = shared / "collections" / original
    assert read_topics(path, renumber="cran" in original) == read_topics(path.parents[1])


@pytest.mark.parametrize(
    ("content", "queries"),
    [
        ("# Trees\n#combine(oak elm)\n#1(ash tree)\n", ["#combine(oak elm)", "#1(ash tree)"]),
        ('1\t"oak tree"\n2\t"ash tree" OR elm\n', ['"oak tree"', '"ash tree" OR elm']),
        ('1\t"""oak tree"" OR elm"\n', ['"oak tree" OR elm']),
    ],
)
def test_operators_are_not_parsed_as_comments_or_quoting(write_input, content, queries):
    assert list(read_topic_file(write_input(content), syntax="boolean").topics.values()) == queries


def test_a_json_object_of_queries_by_id(write_input):
    assert read_topics(write_input('{"Q-1": "oak",\n"q_1": "elm"}')) == {"Q-1": "oak", "q_1": "elm"}
    assert read_topics(write_input('{"id": "7", "text": "oak"}')) == {"7": "oak"}


@pytest.mark.parametrize(("content", "message"), [("qid\n1\n2\n", "none of queries"), (b"PK\3\4\xff", "spreadsheet")])
def test_file_without_queries_is_rejected(write_input, content, message):
    with pytest.raises(InputError, match=message):
        read_topics(write_input(content))
