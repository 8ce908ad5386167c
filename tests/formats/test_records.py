import itertools
from datetime import datetime
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest

from deciban.core import limits
from deciban.core.errors import InputError
from deciban.formats import ReadOptions, ReadReport, read_records, to_id
from deciban.formats.serialization import unpack


def read_single_batch(records, report=None, **options):
    (batch,) = read_records(records, ReadOptions(**options), report or ReadReport())
    return batch


def create_nested_list(depth):
    return "core" if depth == 0 else [create_nested_list(depth - 1)]


@pytest.mark.parametrize(
    ("value", "expected"), [("007", "007"), (0, "0"), (7.0, "7"), (np.int64(-7), "-7"), (np.float32(7), "7")]
)
def test_values_are_converted_to_ids(value, expected):
    assert to_id(value) == expected
    assert read_single_batch([{"id": value}]).ids == [expected]


@pytest.mark.parametrize("value", [None, True, np.True_, "", " ", 1.5, np.nan, np.inf, "\ud800", "x" * 4097, [1]])
def test_invalid_ids_are_rejected(value):
    with pytest.raises(InputError, match=r"^record 1: .*\bid\b"):
        read_single_batch([{"id": value}])


def test_strings_and_mappings_have_no_ids():
    batch = read_single_batch(["oak", MappingProxyType({"text": "elm"})])
    assert (batch.ids, batch.documents) == (None, [{"text": "oak"}, {"text": "elm"}])


def test_id_field_precedence():
    record = {"docno": "c", "_id": "b", "ID": "a", "isbn": "d"}
    assert read_single_batch([record]).ids == ["b"]
    assert read_single_batch([record], id_field="isbn").ids == ["d"]
    assert read_single_batch([{"ID": "a"}]).id_field == "ID"


@pytest.mark.parametrize(
    ("invalid_record", "message"),
    [
        ({"text": "x"}, "no id in 'id'"),
        ({"id": 2, 3: "x"}, "name must be a string"),
        ({"id": 2, "value": object()}, "type object can't be stored"),
        ({"id": 2, "value": create_nested_list(limits.MAX_NESTING)}, "nested more than 64"),
        (None, "must have named fields"),
    ],
)
def test_invalid_record_raises_with_its_number_or_is_skipped(invalid_record, message, report):
    records = [{"id": 1, "value": create_nested_list(limits.MAX_NESTING - 1)}, invalid_record, {"id": 3}]
    with pytest.raises(InputError, match=f"^record 2: .*{message}"):
        read_single_batch(records)
    assert read_single_batch(records, report, skip_bad=True).ids == ["1", "3"]
    assert [skipped.location for skipped in report.skipped] == ["record 2"]


def test_id_is_rejected_if_the_first_record_has_none():
    with pytest.raises(InputError, match=r"record 2: .* the first had none"):
        read_single_batch([{"text": "oak"}, {"id": 1}])


def test_circular_record_is_rejected():
    record = {}
    record["left"] = record["right"] = record
    with pytest.raises(InputError, match="record 1"):
        read_single_batch([record])


def test_records_from_a_generator_are_copied():
    def generate_records():
        record = {"tags": []}
        for number in range(2):
            record["id"] = number
            record["tags"].append(number)
            yield record

    batch = read_single_batch(generate_records())
    assert batch.documents == list(map(unpack, batch.packed)) == [{"id": 0, "tags": [0]}, {"id": 1, "tags": [0, 1]}]


def test_infinite_iterator_is_read_lazily():
    batches = read_records(itertools.repeat("x" * (1 << 20)), ReadOptions(), ReadReport())
    assert len(next(batches).documents) == 2


def test_pandas_frame():
    columns = {"id": [1.0, 2.0], "text": ["oak", None], "n": pd.array([None, 3]), "at": pd.to_datetime(["2020", None])}
    batch = read_single_batch(pd.DataFrame(columns).set_index("id"))
    assert batch.ids == ["1", "2"]
    assert batch.documents == [{"id": 1, "text": "oak", "at": datetime(2020, 1, 1)}, {"id": 2, "n": 3}]
    assert type(batch.documents[0]["at"]) is datetime


def test_pandas_nat_is_stored_as_none():
    assert unpack(read_single_batch([{"at": pd.NaT}]).packed[0]) == {"at": None}


def test_polars_frame_whose_first_id_is_missing(report):
    frame = pl.DataFrame({"id": [None, 2], "text": ["oak", "elm"], "x": [1.0, float("nan")]})
    assert read_single_batch(frame, report, skip_bad=True).documents == [{"id": 2, "text": "elm"}]
    assert report.skipped[0].location == "row 1"
