"""Boundary values and argument validation."""

from math import inf, nan

import numpy as np
import pytest

from deciban import probability as pr
from deciban.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (pr.odds, [1], inf),
        (pr.from_odds, [inf], 1),
        (pr.log_odds, [0], -inf),
        (pr.from_log_odds, [-1e4], 0),
        (pr.from_log_odds, [inf], 1),
        (pr.decibans, [0], -inf),
        (pr.from_decibans, [-inf], 0),
        (pr.posterior, [0, 16], 0),
        (pr.posterior, [1, 0.1], 1),
        (pr.posterior, [0.5, inf], 1),
        (pr.posterior, [0.5, 1e300, 1e300, 1e-300, 1e-300], 0.5),
        (pr.bayes, [0.3, 0.1, 0], 1),
        (pr.presence_ratio, [0.5, -0.0], inf),
        (pr.presence_ratio, [0, 0], 1),
        (pr.absence_ratio, [1, 1], 1),
        (pr.term_weight, [1, 1], 0),
        (pr.term_weight, [1, 0], inf),
        (pr.term_weight, [0, 0.5], -inf),
        (pr.estimate, [0, 0], 0.5),
        (pr.update, [0.2, 3, 0, 0], 0.2),
        (pr.rsj_weight, [0, 0, 0, 0], 0),
    ],
)
def test_boundary_values_are_returned_for_scalars_and_arrays(function, arguments, expected):
    result = function(*arguments)
    assert type(result) is float
    assert result == pytest.approx(expected)
    assert function(np.full((2, 1), arguments[0]), *arguments[1:]).tolist() == [[result], [result]]


def test_credible_interval_is_a_point_for_a_degenerate_posterior():
    assert pr.credible_interval(0, 4, alpha=0) == (0, 0)
    assert pr.credible_interval(4, 4, alpha=0) == (1, 1)


def test_narrow_dtypes_are_converted_to_float64():
    counts = (np.array([count], np.uint8) for count in (10, 200, 60, 255))
    assert pr.rsj_weight(*counts).tolist() == [pr.rsj_weight(10, 200, 60, 255)]
    assert pr.estimate(np.float32(1), 4) == 0.3


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (pr.odds, [[0.5, 1.5]], "from 0 to 1, not 1.5"),
        (pr.log_odds, [nan], "not nan"),
        (pr.odds, ["0.5"], "must be a number"),
        (pr.odds, [[[0.5], []]], "must be a number"),
        (pr.posterior, [None], "the prior must be a number"),
        (pr.posterior, [0.5, -1], "ratio must be 0 or more"),
        (pr.posterior, [0, inf], "odds of 0 by infinity"),
        (pr.posterior, [[0.1, 0.2], [1, 2, 3]], "shapes"),
        (pr.conditional, [0.5, 0.2], "can't be more"),
        (pr.bayes, [0.5, 0, 0], "probability is 0"),
        (pr.estimate, [5, 4], "more than total"),
        (pr.estimate, [1, inf], "finite"),
        (pr.estimate, [0, 0, 0], "no estimate"),
        (pr.update, [0.5, 0, 0, 0], "no estimate"),
        (pr.credible_interval, [1, 4, 0.5, 95], "mass"),
        (pr.rsj_weight, [3, 5, 2, 100], "more than relevant or df"),
        (pr.rsj_weight, [0, 5, 98, 100], "more than documents"),
        (pr.CountTable, [1, 2, -3, 4], "other_with"),
    ],
)
def test_invalid_arguments_raise_input_error(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(*arguments)
