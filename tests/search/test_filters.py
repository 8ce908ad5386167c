import operator
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deciban import FilterWarning, Index, QueryError, QuerySyntaxError

DOCUMENTS = [
    {"id": "a", "year": 1962, "tags": ["wing", "tail fin"], "day": date(2020, 1, 31), "seen": True, "zip": "01234"},
    {"id": "b", "year": "1958", "tags": ["wing", "wing"], "day": "2020-01-31T23:30:00", "seen": "FALSE", "zip": 1234},
    {"id": "c", "year": 1970.5, "tags": [], "day": datetime(2020, 2, 1, tzinfo=UTC), "seen": 1, "big": 2**63 + 1},
    {"id": "d", "year": None, "by": [{"name": "Ōe", "age": 3}, {"name": "Li", "age": 70}], "big": 2**63},
    {"id": "e", "year": float("nan"), "day": "2020-02-01T00:30:00+01:00", "note": "long " * 500},
]


@pytest.fixture(scope="module")
def index():
    index = Index.create()
    for document in DOCUMENTS:
        index.add([document | {"text": "tea"}])
    return index


@pytest.mark.parametrize(
    ("mapping", "text", "expected"),
    [
        ({"year": 1962}, "year=1962", "a"),
        ({"year": np.int64(1958)}, "year == 1958.0", "b"),
        ({"year": [1962, 1958]}, "year in (1962, 1958)", "ab"),
        ({"year": {">": 1958}}, "year > 1958", "ac"),
        ({"year": {"$gte": "1958", "$lt": 1970.5}}, "year >= 1958 AND year < 1970.5", "ab"),
        ({"year": range(1958, 1963)}, "year = 1958..1962", "ab"),
        ({"year": {"!=": 1962}}, "year != 1962", "bcde"),
        ({"year": None}, "year = null", "de"),
        ({"tags": {"exists": True}}, "tags exists", "ab"),
        ({"tags": "tail fin"}, 'tags = "tail fin"', "a"),
        ({"tags": {"not in": ["wing"]}}, "tags not in [wing]", "cde"),
        ({"day": date(2020, 1, 31)}, "day = 2020-01-31", "abe"),
        ({"day": {"<=": "2020-01-31"}}, "day <= 2020-01", "abe"),
        ({"day": {">": date(2020, 1, 31)}}, "day >= 2020-02-01T00:00Z", "c"),
        ({"day": {">=": 2020}}, "day < 2021", "abce"),
        ({"seen": True}, "seen = true", "a"),
        ({"seen": False}, "seen = False", "b"),
        ({"zip": "01234"}, "zip = 01234", "a"),
        ({"zip": 1234}, "zip = 1234", "b"),
        ({"big": 2**63 + 1}, f"big > {2**63}", "c"),
        ({"by.name": "Ōe"}, "by.name = 'Ōe'", "d"),
        ({"by.age": {">": 10, "<": 20}}, "by.age = 10..20", ""),
        ({"note": "long " * 500}, "note > k", "e"),
        ({"year": "1962"}, 'year = "1962"', "a"),
        ({"seen": "true"}, "seen = 'true'", "a"),
        ({"year": {1962: 0, 1958: 0}.keys()}, "year in ('1962', '1958')", "ab"),
        ({"by.name": "O\u0304e"}, "by.name = O\u0304e", "d"),
        ({"$or": [{"year": 1962}, {"$not": {"day": {"exists": True}}}]}, "year = 1962 or not(day exists)", "ad"),
        ([{"tags": "wing"}, "year < 1960"], '{"tags": "wing", "year": {"<": 1960}}', "b"),
    ],
)
def test_a_filter_as_a_mapping_and_as_text(index, mapping, text, expected):
    assert [sorted(index.search("tea", where=where).ids) for where in (mapping, text)] == [list(expected)] * 2


def test_true_and_one_are_different_filters(index):
    assert [index.search("tea", where={"seen": value}).ids for value in (True, 1)] == [["a"], ["c"]]


@pytest.mark.parametrize(
    ("text", "column"),
    [("year >", 7), ("year 1962", 6), ("(year = 1", 10), ("tags = tail fin", 13), ("", 1), ("{x", 2)],
)
def test_syntax_error_reports_its_column(index, text, column):
    with pytest.raises(QuerySyntaxError) as caught:
        index.count(where=text)
    assert caught.value.column == column


@pytest.mark.parametrize(
    "where",
    [
        {"year": {"exists": "false"}},
        {"year": Decimal("sNaN")},
        {"year": {"about": 1}},
        {"year": {">": None}},
        {"year": {}},
        {"$or": 1},
        {1: 2},
        7,
        "(" * 1000,
        "not " * 1000,
    ],
)
def test_an_invalid_filter_is_rejected(index, where):
    with pytest.raises(QueryError):
        index.count(where=where)


@pytest.mark.filterwarnings("ignore::deciban.FilterWarning")
@given(
    st.lists(st.sampled_from([*"()[]{},=<>!\"'\\. ", "year", "day", "not", "in", " and ", "1", "1e999", "9999-12-31"]))
)
def test_any_text_gives_a_count_or_a_query_error(index, tokens):
    try:
        assert 0 <= index.count(where="".join(tokens)) <= len(DOCUMENTS)
    except QueryError as error:
        assert "\n" not in str(error)  # noqa: PT017


def test_delete_rejects_a_mistyped_or_empty_filter(index):
    for where, message in [("not yaer = 1962", "did you mean 'year'"), ({}, "nothing was deleted")]:
        with pytest.raises(QueryError, match=message):
            index.delete(where=where)
    assert len(index) == len(DOCUMENTS)


def test_facets_count_each_document_once(index):
    assert index.facets("tea", "tags") == {"wing": 2, "tail fin": 1}
    assert index.facets(None, "tags", where="year < 1960") == {"wing": 1}
    assert index.facets("tea", "tags", k=1) == {"wing": 2}
    assert index.facets("coffee", "tags") == {}


COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
NUMBERS = st.integers(-3, 3) | st.sampled_from([0.5, -2.0])
CONDITIONS = st.recursive(
    st.tuples(st.sampled_from(list(COMPARISONS)), NUMBERS),
    lambda inner: st.tuples(st.just("not"), inner) | st.tuples(st.sampled_from(["and", "or"]), inner, inner),
)


def evaluate_condition(condition, values):
    operator_name, *operands = condition
    if operator_name in COMPARISONS:
        return any(COMPARISONS[operator_name](value, operands[0]) for value in values)
    results = [evaluate_condition(operand, values) for operand in operands]
    return not results[0] if operator_name == "not" else all(results) if operator_name == "and" else any(results)


def format_condition(condition):
    operator_name, *operands = condition
    if operator_name in COMPARISONS:
        return f"n {operator_name} {operands[0]}"
    return (
        f"not ({format_condition(operands[0])})"
        if operator_name == "not"
        else f"({format_condition(operands[0])}) {operator_name} ({format_condition(operands[1])})"
    )


@given(st.lists(st.lists(NUMBERS, max_size=3), max_size=12), CONDITIONS)
def test_filters_equal_the_reference_evaluation(lists, condition):
    index = Index.create()
    for half in (lists[:6], lists[6:]):
        index.add([{"n": values} for values in half])
    actual = [document["n"] for _, document in index.documents(format_condition(condition))]
    assert actual == [values for values in lists if evaluate_condition(condition, values)]


@pytest.mark.parametrize(
    ("value", "where"),
    [("1.234,5", "x > 9"), ("$12", "x = 12"), ("01/02/2024", "x >= 2024-01-01"), (45000, "x >= 2024-01-01")],
)
def test_a_number_or_date_that_a_filter_cannot_read_is_reported(recwarn, value, where):
    index = Index.build(None, [{"id": 0, "x": "n/a"}, {"id": 1, "x": value}, *({"id": n} for n in range(2, 9))])[0]
    assert (index.count(where="x = abc"), recwarn.list) == (0, [])
    for _ in range(2):
        with pytest.warns(FilterWarning, match=re.escape(f"cannot compare values such as {value!r}")):
            assert index.count(where=where) == 0
