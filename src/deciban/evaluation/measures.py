"""Parses measure names and computes per-query values. All use of ir_measures is in this module."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from subprocess import CalledProcessError
from typing import Any

from deciban.core import extras
from deciban.core.errors import InputError
from deciban.formats.experiments import Judgments

DEFAULT_MEASURES = ("nDCG@10", "AP", "RR", "R@100")

Rankings = Mapping[str, Sequence[str]]
"""For each query, document ids from best to worst."""

_JUDGMENT_COUNT_MEASURES = {"NumQ", "NumRel"}


def parse_measures(names: Iterable[object]) -> list[Any]:
    """Return the distinct measures with these ir_measures or trec_eval names. `P.5,10` names two."""
    measures = list(dict.fromkeys(measure for name in names for measure in _parse_measure_name(str(name).strip())))
    if not measures:
        raise InputError("measures must name at least one measure")
    return measures


def _parse_measure_name(name: str) -> list[Any]:
    """Return the measures that one trec_eval name or ir_measures expression denotes.

    Raises `InputError` if `name` is malformed, or names a measure that is unsupported or has invalid parameters.
    """
    ir_measures = extras.import_extra("ir_measures", "evaluate")
    try:
        measures = _parse_trec_name(name) or [_parse_measure_expression(name)]
        is_supported = all(
            ir_measures.DefaultPipeline.supports(measure) and _has_valid_parameters(measure) for measure in measures
        )
    # ir_measures checks parameters by assertion. Python's parser raises MemoryError or RecursionError on deep nesting.
    except AssertionError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError:
        is_supported = False
    if not is_supported:
        raise InputError(f"can't compute the measure {name!r}; try names like nDCG@10, AP, RR@10, R@100 or ndcg_cut_10")
    return measures


def _parse_trec_name(name: str) -> list[Any]:
    """Return the measures that a trec_eval name denotes, or an empty list if `name` is not one.

    The list is also empty for a measure set, such as `official`, and for a name with text after a number.
    """
    # Sets such as `official` hold measures that ir_measures would leave out, and it ignores what trails a number.
    if name in extras.import_extra("pytrec_eval", "evaluate").supported_nicknames or re.search(r"\d[^\d.,]", name):
        return []
    try:
        return list(extras.import_extra("ir_measures", "evaluate").parse_trec_measure(name))
    except ValueError:
        return []


def _parse_measure_expression(expression: str) -> Any:
    """Parse `Name(parameter=value, ...)@value`, matching `Name` case-insensitively.

    This replaces `ir_measures.parse_measure`, which in 0.4.3 uses `ast.Num`, removed in Python 3.14.
    """
    registry = extras.import_extra("ir_measures", "evaluate").measures.registry
    measures = {name.lower(): measure for name, measure in registry.items()}

    def build_measure(node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name) if name.lower() in measures:
                return measures[name.lower()]
            case ast.Call(func=ast.Name() as function, args=[], keywords=keywords):
                parameters = {keyword.arg: _parse_literal(keyword.value) for keyword in keywords if keyword.arg}
                if len(parameters) == len(keywords):  # No `**mapping`, and no repeated name.
                    return build_measure(function)(**parameters)
            case ast.BinOp(left=ast.Name() | ast.Call() as left, op=ast.MatMult(), right=right):
                return build_measure(left) @ _parse_literal(right)
        raise ValueError(f"{expression!r} does not have the form Name(parameter=value)@value")

    return build_measure(ast.parse(expression, mode="eval").body)


def _parse_literal(node: ast.expr | None) -> Any:
    """Return the value of a constant or a dict of constants, as ir_measures does, or raise `ValueError`.

    A negative number is not a constant.
    """
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(_parse_literal, keys), map(_parse_literal, values), strict=True))
    raise ValueError("a measure parameter must be a constant or a dict of constants")


def _has_valid_parameters(measure: Any) -> bool:
    """Return whether `cutoff` and `rel`, if set, are positive and fit in a C integer.

    trec_eval stores both as C integers, and aborts the process on a cutoff of zero.
    """
    return all(0 < measure.params.get(parameter, 1) < 2**31 for parameter in ("cutoff", "rel"))


def compute_query_values(measure: Any, judgments: Judgments, rankings: Rankings) -> dict[str, float]:
    """Return the value of `measure` for every query in `judgments`, or raise `InputError` if ir_measures fails.

    A query with no ranking scores zero, except under NumQ and NumRel, which ignore `rankings`.
    """
    if measure.NAME in _JUDGMENT_COUNT_MEASURES:
        rankings = {query: list(grades) for query, grades in judgments.items()}
    numeric_ids = {query: str(number) for number, query in enumerate(judgments, 1)}  # ERR's provider needs numbers.
    # trec_eval treats all negative grades alike, but crashes on a query that has only grades below -1.
    qrels = {
        numeric_ids[query]: {id_: max(grade, -1) for id_, grade in grades.items()}
        for query, grades in judgments.items()
        if grades
    }
    # Negated ranks replace the scores, because ir_measures' providers break ties in different ways.
    run = {
        numeric_ids[query]: {id_: float(-rank) for rank, id_ in enumerate(ranking)}
        for query, ranking in rankings.items()
        if ranking and judgments.get(query)
    }
    try:
        values = {metric.query_id: float(metric.value) for metric in measure.iter_calc(qrels, run)}
    except (ArithmeticError, CalledProcessError, TypeError) as error:
        raise InputError(f"ir_measures can't compute {measure} for these judgments: {error}") from error
    return {query: values.get(number, 0.0) for query, number in numeric_ids.items()}


def aggregate_values(measure: Any, values: Iterable[float]) -> float:
    """Return the mean of `values`, or their sum if `measure` is a count."""
    aggregator = measure.aggregator()
    for value in values:
        aggregator.add(value)
    return float(aggregator.result())
