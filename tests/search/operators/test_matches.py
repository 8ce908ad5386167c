"""Windows, synonyms, fields, contexts and passages, compared with a reference implementation of Indri's rules."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import count_extents, iter_ordered_windows, iter_unordered_windows
from search.operators.support import (
    DOCUMENTS,
    WORDS,
    build_index,
    build_updated_index,
    get_field_instances,
    score_all_documents,
    search_scores,
)
from search.operators.trees import FIELDS, generate_operators, generate_windows, make_weighted_synonyms

import deciban as d

MU = 10
TERMS = st.sampled_from(WORDS[:4]).map(d.Term)
# The order of extents with the same begin is unspecified, so the synonyms are single terms.
SYNONYMS = generate_operators(d.Synonyms, TERMS) | st.just(make_weighted_synonyms((1, "ant"), (3, "cod")))
MATCHES = st.recursive(TERMS | SYNONYMS, lambda m: generate_windows(m) | st.builds(d.Field, FIELDS, m), max_leaves=4)


def compute_layout(document, gap):
    """Return the word at each position, and each field instance's `(field, begin, end)`."""
    words, instances, position = {}, [], 0
    for field, value in get_field_instances(document):
        words |= dict(enumerate(value, position))
        instances.append((field, position, position + len(value)))
        position += len(value) + gap
    return words, instances


def find_extents(match, words, instances):
    """Return the `(begin, end, weight)` extents of `match` in one document."""
    if isinstance(match, d.Term):
        return [(position, position + 1, 1) for position, word in words.items() if word == match.word]
    operands = [find_extents(operand, words, instances) for operand in match.operands]
    if isinstance(match, d.Synonyms):
        weights = [weight / sum(match.weights) for weight in match.weights] if match.weights else [1] * len(operands)
        return sorted(
            (b, e, w * share)
            for operand_extents, share in zip(operands, weights, strict=True)
            for b, e, w in operand_extents
        )
    if isinstance(match, d.Field | d.Context):
        spans = [(begin, end) for field, begin, end in instances if field in match.fields]
        return [(b, e, w) for b, e, w in operands[0] if any(begin <= b and e <= end for begin, end in spans)]
    return list(
        (iter_ordered_windows if isinstance(match, d.Ordered) else iter_unordered_windows)(
            operands, match.width or math.inf
        )
    )


def compute_dirichlet_score(frequency, length, frequencies, lengths):
    return math.log((frequency + MU * (sum(frequencies) or 0.5) / sum(lengths)) / (length + MU))


@pytest.fixture(scope="module", params=[0, 2, 100])
def index_with_layouts(request):
    layouts = [compute_layout(document, request.param) for document in DOCUMENTS]
    return build_updated_index(DOCUMENTS, field_gap=request.param), layouts


@given(MATCHES | st.builds(d.Context, st.lists(FIELDS, min_size=1, max_size=2), MATCHES))
def test_match_frequencies_follow_the_indri_rules(index_with_layouts, match):
    index, layouts = index_with_layouts
    fields = match.fields if isinstance(match, d.Context) else ("title", "text")
    counts = [count_extents(find_extents(match, *layout)) for layout in layouts]
    lengths = [sum(end - begin for field, begin, end in instances if field in fields) for _, instances in layouts]
    expected = {
        str(n): compute_dirichlet_score(freq, lengths[n], counts, lengths) for n, freq in enumerate(counts) if freq
    }
    assert search_scores(index, match, model=d.Dirichlet(MU)) == pytest.approx(expected, abs=1e-5)


@given(TERMS | generate_windows(TERMS), st.sampled_from([(3, 1), (4, 2), (5, 5), (50, 10)]))
def test_a_document_scores_as_its_best_passage(index_with_layouts, match, size):
    (index, layouts), (width, step) = index_with_layouts, size
    counts, lengths = (
        [count_extents(find_extents(match, *layout)) for layout in layouts],
        [len(words) for words, _ in layouts],
    )

    def iter_passage_scores(words, instances):
        for start in range(0, max(len(words) - width, 0) + step, step):
            positions = list(words)[start : start + width]
            passage_extents = [
                (b, e, w) for b, e, w in find_extents(match, words, instances) if b in positions and e - 1 in positions
            ]
            yield compute_dirichlet_score(count_extents(passage_extents), len(positions), counts, lengths)

    expected = [max(iter_passage_scores(*layout)) for layout in layouts]
    assert score_all_documents(index, d.Passages(match, width, step), d.Dirichlet(MU)) == pytest.approx(
        expected, abs=1e-5
    )


TEXTS = {
    "of": "bag of flour",
    "without": "bag without flour",
    "values": ["paper bag", "flour mill"],
    "c++": "the C++ handbook",
    "c#": "the C# handbook",
    "c": "the C handbook",
    "covid": "new covid-19 vaccines",
    "19": "19 new covid cases",
    "panda": "我们明天去动物园看熊猫",
    "cat": "猫和熊",
    "composed": "pi\u00f1on nuts",
    "combining": "pin\u0303on nuts",
    "hamlet": "to be or not to be",
    "trial": "randomised trial",
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"bag of flour"', "of"),
        ('"bag flour"', ""),
        ('"flour bag"~1', "of without"),
        ('"to be or not"', "hamlet"),
        ('"C++ handbook"', "c++"),
        ("+C# +handbook", "c#"),
        ("handbook -C++ -C#", "c"),
        ("covid-19", "covid"),
        ('"new COVID-19 vaccine"', "covid"),
        ("熊猫", "panda"),
        ('"动物园"', "panda"),
        ("猫", "panda cat"),
        ('"pi\u00f1on nut"', "composed combining"),
        ("pinon", "composed combining"),
        ("PI\u00d1*", "composed combining"),
        ("randomis*", "trial"),
        ("bag\0*", ""),
        ("bag\udc80*", ""),
        ('"paper ba*"', "values"),
    ],
)
def test_queries_are_analyzed_like_documents(text, expected):
    index = build_index([{"id": key, "text": value} for key, value in TEXTS.items()], language="english")
    assert set(search_scores(index, d.parse(text, "boolean"))) == set(expected.split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#less(size 10)", "ac"),
        ("#greater(size 9.5)", "bc"),
        ("#between(size 5 10)", "ab"),
        ("#equals(size -1)", "c"),
        ("#datebefore(11/27/2004)", "a"),
        ("#dateafter(27-NOV-2004)", "c"),
        ("#dateequals(27 November 2004)", "b"),
        ("#datebetween(date 2004-01-01 2004-11-27)", "ab"),
        ("#band(otter #less(size 10))", "a"),
        ("#filrej(#less(size 10) otter)", "b"),
    ],
)
def test_numbers_and_dates(text, expected):
    index = build_index(
        [
            {"id": "a", "text": "otter", "size": 9, "date": "2004-01-01"},
            {"id": "b", "text": "otter", "size": 10, "date": "2004-11-27T15:00:00"},
            {"id": "c", "text": "heron", "size": [-1, 30], "date": "2005-02-03"},
        ]
    )
    assert set(search_scores(index, d.parse(text), model="dirichlet")) == set(expected)
