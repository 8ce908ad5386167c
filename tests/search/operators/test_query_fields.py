"""A field that scopes part of a query is validated as a filter's field is."""

import pytest

from deciban import FilterWarning, Scope, UnknownFieldError, parse


@pytest.mark.parametrize(
    "query",
    [parse("ant NOT titel:bee", "boolean"), parse("ant.(text,titel)"), Scope("titel", "ant bee")],
    ids=["boolean", "context", "text"],
)
def test_a_mistyped_field_is_an_error(index, query):
    with pytest.raises(UnknownFieldError, match="did you mean 'title'"):
        index.search(query)


def test_any_other_unknown_field_matches_nothing_and_warns(index):
    with pytest.warns(FilterWarning, match="'publisher'"):
        assert index.count(parse("publisher:ant", "boolean")) == 0
