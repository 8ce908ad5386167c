"""Measure names parse to the objects that ir_measures' Python API builds."""

import pytest
from ir_measures import AP, RR, IPrec, Judged, P, SetF, nDCG

from deciban import InputError
from deciban.evaluation.measures import parse_measures


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("AP", AP),
        ("nDCG@10", nDCG @ 10),
        ("NDCG @ 10", nDCG @ 10),
        ("mrr@5", RR @ 5),
        ("judged@20", Judged @ 20),
        ("AP(rel=2)", AP(rel=2)),
        ("P(rel=2, judged_only=True)@5", P(rel=2, judged_only=True) @ 5),
        ("IPrec@0.5", IPrec @ 0.5),
        ("SetF(beta=0.5)", SetF(beta=0.5)),
        ("nDCG(dcg='exp-log2')@10", nDCG(dcg="exp-log2") @ 10),
        ("nDCG(gains={0: 0, 1: 3})@10", nDCG(gains={0: 0, 1: 3}) @ 10),
    ],
)
def test_expression_parses_to_equal_measure(name, expected):
    (measure,) = parse_measures([name])
    assert (type(measure), measure.params) == (type(expected), expected.params)


def test_measure_object_round_trips():
    measures = [nDCG(gains={0: 0, 1: 3}) @ 10, P(rel=2) @ 5]
    assert parse_measures(measures) == measures


@pytest.mark.parametrize(
    "name",
    [
        *["", "Unknown@10", "nDCG@", "nDCG@k", "nDCG@-1", "nDCG@'10'", "nDCG@5@10", "nDCG+10", "nDCG@10; AP", "AP\0"],
        *["AP(2)", "AP(unknown=2)", "AP(rel=1+1)", "AP(**{'rel': 2})", "AP()()", "AP.NAME", "nDCG(gains={**{}})"],
        "AP(rel=1, rel=2)",
        pytest.param("-" * 100_000 + "1", id="deep-nesting"),
        pytest.param("AP" + "@1" * 100_000, id="long-chain"),
    ],
)
def test_invalid_expression_raises_input_error(name):
    with pytest.raises(InputError, match="can't compute the measure"):
        parse_measures([name])
