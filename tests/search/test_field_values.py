"""Equivalent forms of a value, unusual stored values, and arguments of the wrong type."""

from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest

from deciban import DecibanError, Index

NFC, NFD = "M\u00e1laga", "Ma\u0301laga"


def build_index(values, *, is_one_segment=True):
    documents = [{"id": number, "text": "tea", "x": value} for number, value in enumerate(values)]
    index = Index.create()
    for batch in [documents] if is_one_segment else [[document] for document in documents]:
        index.add(batch)
    return index


def test_the_ids_of_hits_match_integer_ids():
    index = build_index("abc")
    hits = index.search("tea", 2)
    assert index.search("tea", where={"id": hits.ids}).ids == hits.ids == ["0", "1"]


@pytest.mark.parametrize("is_one_segment", [True, False])
@pytest.mark.parametrize(
    ("value", "other_form"),
    [
        (1962, "1962"),
        (19.9, "19.90"),
        (0.1, Decimal("0.1")),
        (NFC, NFD),
        (True, "true"),
        (date(2020, 1, 31), "2020-01-31"),
        (datetime(2020, 1, 31, 12, tzinfo=UTC), "2020-01-31T13:00:00+01:00"),
        (str(UUID(int=7)), UUID(int=7)),
    ],
)
def test_forms_of_one_value_match_and_form_one_group(value, other_form, is_one_segment):
    index = build_index([other_form, value, "other", [value, other_form]], is_one_segment=is_one_segment)
    assert [index.count(where={"x": form}) for form in (value, other_form)] == [3, 3]
    assert list(index.facets("tea", "x").values()) == [3, 1]
    assert index.search("tea", model="boolean", where="id < 3", collapse="x").ids == ["0", "2"]


def test_a_facet_shows_the_typed_or_composed_form():
    assert build_index(["1962", 1962, NFD, NFC]).facets(None, "x") == {1962: 2, NFC: 2}


def test_different_texts_stay_different():
    values = ["1.1", "1.10", "1", "1.0", "01", "1e0", "true", "True"]
    index = build_index(values)
    assert [index.count(where={"x": value}) for value in values] == [1] * len(values)
    assert index.facets(None, "x") == dict.fromkeys(values, 1)


def test_a_facet_counts_true_and_one_separately():
    assert build_index([True, 1, 1]).facets(None, "x") == {1: 2, "true": 1}


def test_facets_takes_a_list_of_fields():
    assert build_index("aab").facets("tea", ["x", "text"], k=1) == {"x": {"a": 2}, "text": {"tea": 3}}


@pytest.mark.filterwarnings("ignore::deciban.FilterWarning")
@pytest.mark.parametrize(
    "value",
    [Decimal("sNaN"), Decimal("1e999999999"), 10**400, "\ud83d", b"\xff", {None: 1}],
    ids=lambda v: ascii(v)[:24],
)
def test_an_unusual_value_does_not_break_its_field(value):
    index = build_index([value, 5, 5])
    assert index.count(where="x = 5") == index.count(where="x < 6") == index.facets("tea", "x")[5] == 2
    assert len(index.search("tea", collapse="x")) == 2
    frame = index.search("tea", model="boolean").to_pandas()
    assert frame["x"].tolist()[1:] == [5, 5]
    assert "tea" in repr(frame)


def test_to_pandas_keeps_every_value():
    document = {"sku": "a", "id": 7, "text": "tea \ud83d", "\ud83d": 1, "score": 2, "score_field": 3, "big": 2**53 + 1}
    index = Index.build(None, [document, {"sku": "b", "text": "tea"}], id_field="sku")[0]
    row = index.search("tea", model="boolean").to_pandas().iloc[0].to_dict()
    expected = {"id": "a", "id_field": 7, "text": "tea \ud83d", "\ud83d": 1, "big": 2**53 + 1}
    assert row.items() >= (expected | {"score_field_field": 2, "score_field": 3}).items()


@pytest.mark.parametrize("model", [None, "bm25"])
@pytest.mark.parametrize(
    "options",
    [
        {"collapse": ["x"]},
        {"offset": "1"},
        {"offset": []},
        {"timeout": "1"},
        {"timeout": -1},
        {"timeout": float("nan")},
        {"within": 0},
        {"prior": 0},
        {"feedback": np.array([1, 2])},
        {"discount": "false"},
        {"held_out": "false"},
        {"relevant": b"\x01"},
    ],
    ids=repr,
)
def test_search_rejects_an_argument_of_the_wrong_type(model, options):
    with pytest.raises(DecibanError, match="must be"):
        build_index("ab").search("tea", model=model, **options)


@pytest.mark.parametrize("field", [None, 1, ["x", 1], b"x"])
def test_facets_rejects_a_field_that_is_not_a_name(field):
    with pytest.raises(DecibanError, match="field must be the name of a field"):
        build_index("ab").facets("tea", field)
