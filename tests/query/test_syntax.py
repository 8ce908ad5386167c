"""Parsing and formatting of queries."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from search.operators.support import DOCUMENTS, build_updated_index
from search.operators.trees import (
    generate_links,
    generate_operators,
    generate_weighted,
    generate_windows,
    make_weighted_need,
    make_weighted_synonyms,
)

import deciban as d

TEXT = st.text('ab1.,#-*"\\[]( \né熊', max_size=4)
NUMBERS = st.floats(1e-6, 100)
ATOMS = st.one_of(
    *(st.builds(node, TEXT) for node in (d.Term, d.Stem, d.AnyField)),
    st.builds(d.Wildcard, TEXT.filter(str.strip), st.sampled_from([5, 100])),
    st.builds(lambda field, value: d.Where({field: value}), TEXT, TEXT | NUMBERS),
)
MATCHES = st.recursive(
    ATOMS,
    lambda m: (
        generate_windows(m)
        | generate_operators(d.Synonyms, m)
        | generate_weighted(make_weighted_synonyms, m, NUMBERS)
        | st.builds(d.Field, TEXT, m)
    ),
    max_leaves=3,
)
PRIORS = st.builds(d.Prior, TEXT) | st.builds(d.Popularity, TEXT, NUMBERS) | st.builds(d.Recency, TEXT, NUMBERS)
NAMES = st.lists(TEXT, min_size=1, max_size=2)


def extend_tree(nodes):
    return st.one_of(
        *(
            generate_operators(node, nodes)
            for node in (d.Combine, d.Sum, d.And, d.Or, d.Max, d.Need, d.AllOf, d.AnyOf, d.NoneOf)
        ),
        *(generate_weighted(node, nodes, NUMBERS) for node in (d.WeightedSum, make_weighted_need)),
        *(st.builds(node, nodes) for node in (d.Not, d.Independent)),
        *(st.builds(node, nodes, nodes) for node in (d.Require, d.Reject)),
        generate_weighted(d.Weight, nodes, st.floats(-1e9, 1e9)),
        st.builds(d.Scope, NAMES, nodes),
        st.builds(d.Given, PRIORS, nodes),
        st.builds(d.Passages, nodes, st.just(9), st.just(4)),
        generate_links(nodes),
    )


@settings(max_examples=3 * settings.default.max_examples)
@given(
    st.recursive(MATCHES | PRIORS | TEXT.map(d.Text) | st.builds(d.Context, NAMES, MATCHES), extend_tree, max_leaves=4)
)
def test_a_node_prints_as_text_that_parses_back(node):
    assert d.parse(str(node)) == node == pickle.loads(pickle.dumps(node))


def test_the_deepest_node_parses_back():
    node = d.Text("a")
    for _ in range(64):
        node = d.Not(node)
    assert d.parse(str(node)) == node


TOKENS = {
    "boolean": 'ant 1 AND OR NOT && + - ! ( ) " “ * ~ ^ title: year: [ ] { } TO > \\ 熊',
    "indri": "ant 1 0.5 #combine( #weight( #1( #uw #not( #less( #dateafter( #where( #link[ #any: #or[ "
    '( ) ] { } . , " * -',
}


@pytest.mark.parametrize("syntax", TOKENS)
def test_any_text_parses_or_is_a_syntax_error(syntax):
    index = build_updated_index(DOCUMENTS)

    @settings(max_examples=5 * settings.default.max_examples)
    @given(st.lists(st.sampled_from([*TOKENS[syntax].split(), " ", "\n"]), max_size=9).map("".join) | st.text())
    def check_text(text):
        try:
            node = d.parse(text, syntax)
        except d.QuerySyntaxError as error:
            column = error.column
        else:
            column = 1
            assert d.parse(str(node)) == node
            index.search(node, model="dirichlet")
        assert 1 <= column <= len(text) + 1

    check_text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a OR b AND c", "#anyof(a #allof(b c))"),
        ("a || b && !c", "#anyof(a #allof(b #noneof(c)))"),
        ("a NOT b", "#allof(a #noneof(b))"),
        ("a AND NOT(b)", "#allof(a #noneof(b))"),
        ("a and b", "#combine(a and b)"),
        ("ANDROID NOTE", "#combine(ANDROID NOTE)"),
        ("+a b -c", "#filrej(c #filreq(a #combine(a b)))"),
        ("“a b” c^2.5", "#weight(1 #1(a b) 2.5 c)"),
        ('title: "a b"~3', "#scope[title](#uw5(a b))"),
        ("http://a.b 10:30 std::map", '#combine(#term("http://a.b") 10:30 std::map)'),
        (r"a\:b \(c", '#combine(a:b #term("(c"))'),
        ("{a} - b[0]", '#combine(#term("{a}") #term("-") #term("b[0]"))'),
    ],
)
def test_boolean_syntax_equals_its_indri_form(text, expected):
    assert d.parse(text, "boolean") == d.parse(expected)


@pytest.mark.parametrize(
    ("syntax", "marked_text", "message"),
    [
        ("boolean", "a AND|", "found the end"),
        ("boolean", "|OR a", "expected a word"),
        ("boolean", "a NOT|", "after NOT"),
        ("boolean", "NOT |-a", "only one of"),
        ("boolean", "a |(b c", "never closed"),
        ("boolean", "a|) b", "never opened"),
        ("boolean", "(a OR |)", "expected a word"),
        ("boolean", '(|"a b)', "quote was never closed"),
        ("boolean", "|*ing", "must end a word"),
        ("boolean", "wom|*n", "must end a word"),
        ("boolean", "a|~2", "only a phrase"),
        ("boolean", "a|^0", "above 0"),
        ("boolean", "a |year:[1 2]", "write a range"),
        ("indri", "#combine(a b|", "never closed"),
        ("indri", "a |#near(b)", "unknown operator #near"),
        ("indri", "#weight(1 a |b)", "a weight"),
        ("indri", "#1(a |#or(b))", "inside a window"),
        ("indri", "|#1[title](a b)", "field after it"),
        ("indri", "|#wildcard[x](a)", "limit"),
        ("indri", '|"a b"', "write a phrase"),
    ],
)
def test_syntax_error_reports_its_column(syntax, marked_text, message):
    with pytest.raises(d.QuerySyntaxError, match=message) as raised:
        d.parse(marked_text.replace("|", ""), syntax)
    assert raised.value.column == marked_text.index("|") + 1


@pytest.mark.parametrize(
    ("syntax", "opener", "closer"),
    [("boolean", "(", ")"), ("boolean", "a OR b AND f:(", ")"), ("indri", "#or(", ")"), ("indri", "", ".f")],
)
@pytest.mark.parametrize("depth", [65, 20_000])
def test_deep_nesting_is_rejected(syntax, opener, closer, depth):
    with pytest.raises(d.QuerySyntaxError, match="limit of 64"):
        d.parse(opener * depth + "a" + closer * depth, syntax)


@pytest.mark.parametrize("syntax", TOKENS)
def test_long_runs_do_not_make_a_pattern_backtrack(syntax):
    """At this length, a quadratic pattern would never finish."""
    for start in ("", "#or[", "#", "a.(", "f:[", "f:[a TO ", "NOT", '"', '#where("a in ', "#dateafter(1"):
        for run in (" ", "a", "1", "\\", "["):
            with pytest.raises(d.QuerySyntaxError):
                d.parse(start + run * 100_000 + " (", syntax)
    with pytest.raises(d.QueryError, match="the limit is 1,000,000"):
        d.parse("a " * 500_001, syntax)
