"""The filter syntax tree, and its construction from mappings and comparisons."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from deciban.core import limits
from deciban.core.errors import QueryError
from deciban.query.values import Interval, to_bool, to_datetime, to_native_bool, to_native_number, to_number, to_text


@dataclass(frozen=True, slots=True)
class InIntervals:
    """True if any value of `field` is in any of `intervals`."""

    field: str
    intervals: tuple[Interval, ...]


@dataclass(frozen=True, slots=True)
class Exists:
    """True if `field` has a value."""

    field: str


@dataclass(frozen=True, slots=True)
class Conjunction:
    conditions: tuple[Condition, ...]


@dataclass(frozen=True, slots=True)
class Disjunction:
    conditions: tuple[Condition, ...]


@dataclass(frozen=True, slots=True)
class Negation:
    condition: Condition


Condition = InIntervals | Exists | Conjunction | Disjunction | Negation

_OPERATOR_ALIASES = {
    "eq": "=",
    "==": "=",
    "ne": "!=",
    "<>": "!=",
    "gt": ">",
    "gte": ">=",
    "lt": "<",
    "lte": "<=",
    "nin": "not in",
}
_RANGE_OPERATORS = (">", ">=", "<", "<=")


def from_mapping(where: Mapping[str, Any], depth: int = 0) -> Condition:
    """Convert `{"year": {">=": 1960}, "tag": ["a", "b"], "$not": {...}}` to the conjunction of its entries.

    `depth` is the current nesting level. Raises `QueryError` if the filter is invalid or nested too deeply.
    """
    if depth > limits.MAX_NESTING:
        raise QueryError(f"the filter is nested more deeply than the limit of {limits.MAX_NESTING}")
    if not isinstance(where, Mapping) or not all(isinstance(field, str) for field in where):
        raise QueryError(f"a filter must map the names of fields to values, not be {where!r}")
    conditions: list[Condition] = []
    for field, value in where.items():
        operator = field.removeprefix("$")
        if operator in ("and", "or") and isinstance(value, list | tuple):
            conditions.append(
                (Conjunction if operator == "and" else Disjunction)(
                    tuple(from_mapping(item, depth + 1) for item in value)
                )
            )
        elif operator == "not" and isinstance(value, Mapping):
            conditions.append(Negation(from_mapping(value, depth + 1)))
        elif field.startswith("$"):
            raise QueryError(f"{field!r} in a filter must be $and or $or with a list of filters, or $not with one")
        elif isinstance(value, Mapping):
            conditions.append(_build_comparisons(field, value))
        elif isinstance(value, range) and value.step == 1:
            conditions.append(build_range(field, {">=": value.start, "<": value.stop}))
        else:
            conditions.append(build_comparison(field, "in" if _is_collection(value) else "=", value))
    return conditions[0] if len(conditions) == 1 else Conjunction(tuple(conditions))


def build_comparison(field: str, operator: str, value: Any) -> Condition:
    """Return the condition `field operator value`, or raise QueryError if the operator or value is invalid."""
    operator = _OPERATOR_ALIASES.get(operator, operator)
    if operator in _RANGE_OPERATORS:
        return build_range(field, {operator: value})
    if operator in ("!=", "not in"):
        return Negation(build_comparison(field, "=" if operator == "!=" else "in", value))
    if operator == "exists":
        if not isinstance(value, int | np.bool_):
            raise QueryError(f"`exists` on the field {field!r} needs True or False, not {value!r}")
        return Exists(field) if value else Negation(Exists(field))
    if operator == "=":
        return _build_membership(field, [value])
    if operator == "in" and (_is_collection(value) or isinstance(value, Mapping)):
        return _build_membership(field, list(value))
    if operator == "in":
        raise QueryError(f"`in` on the field {field!r} needs a list, not {value!r}")
    raise QueryError(
        f"unknown comparison {operator!r} on the field {field!r}; use =, !=, <, <=, >, >=, in, not in or exists"
    )


def build_range(field: str, bounds: Mapping[str, Any]) -> Condition:
    """Return the condition that one value of `field`, even if it has several, meets all `{operator: bound}` pairs.

    Raises `QueryError` unless the bounds share an ordered type, with at most one on each side.
    """
    bound_intervals = {operator: _to_ordered_intervals(field, value) for operator, value in bounds.items()}
    value_types = [
        value_type
        for value_type in (to_datetime, to_number, to_text)
        if all(value_type in by_type for by_type in bound_intervals.values())
    ]
    lower_operators, upper_operators = ([operator for operator in bounds if operator[0] == side] for side in "><")
    if not value_types or len(lower_operators) > 1 or len(upper_operators) > 1:
        raise QueryError(f"the bounds on the field {field!r} must be of one type, with at most one on each side")
    intervals = []
    for value_type in value_types:
        interval = Interval(value_type, None, None)
        for operator, by_type in bound_intervals.items():
            _, first, last, _, includes_last = by_type[value_type]
            if operator == ">=":
                interval = interval._replace(low=first)
            elif operator == ">":
                interval = interval._replace(low=last, includes_low=not includes_last)
            elif operator == "<=":
                interval = interval._replace(high=last, includes_high=includes_last)
            else:
                interval = interval._replace(high=first, includes_high=False)
        intervals.append(interval)
    return InIntervals(field, tuple(intervals))


def get_filter_fields(condition: Condition) -> set[str]:
    return {comparison.field for comparison, _ in iter_comparisons(condition)}


def iter_comparisons(condition: Condition, is_negated: bool = False) -> Iterator[tuple[InIntervals | Exists, bool]]:
    """Yield each leaf of a condition, with whether it is under an odd number of negations."""
    if isinstance(condition, InIntervals | Exists):
        yield condition, is_negated
    elif isinstance(condition, Negation):
        yield from iter_comparisons(condition.condition, not is_negated)
    else:
        for child in condition.conditions:
            yield from iter_comparisons(child, is_negated)


def _is_collection(value: object) -> bool:
    """Whether `value` is an iterable other than a string, bytes, a mapping or a 0-dimensional array."""
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray | Mapping)


def _is_missing(value: Any) -> bool:
    """Whether it is None, or any kind of NaN."""
    try:
        return value is None or bool(value != value)
    except TypeError, ArithmeticError:  # Raised by pandas.NA, and by a signaling decimal NaN.
        return True


def _build_comparisons(field: str, comparisons: Mapping[str, Any]) -> Condition:
    """Return the conjunction of `{operator: value}` pairs, with the bounds merged into one range."""
    values_by_operator = {
        _OPERATOR_ALIASES.get(name := str(key).removeprefix("$"), name): value for key, value in comparisons.items()
    }
    bounds = {operator: value for operator, value in values_by_operator.items() if operator in _RANGE_OPERATORS}
    conditions = [
        build_comparison(field, operator, value)
        for operator, value in values_by_operator.items()
        if operator not in bounds
    ]
    if not values_by_operator:
        raise QueryError(f"the filter on the field {field!r} has no comparison")
    return Conjunction((*conditions, build_range(field, bounds)) if bounds else tuple(conditions))


def _build_membership(field: str, values: list[Any]) -> Condition:
    """Return the condition that `field` equals any of `values`, in which None matches a missing field."""
    membership = InIntervals(
        field, tuple(interval for item in values if item is not None for interval in _to_intervals(field, item))
    )
    return Disjunction((membership, Negation(Exists(field)))) if any(value is None for value in values) else membership


def _to_intervals(field: str, value: Any) -> list[Interval]:
    """Return an interval for each type that `value` converts to: a single point, or a whole day, month or year.

    Raises `QueryError`, naming `field`, if `value` is a collection, None or NaN.
    """
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, bool):
        return [Interval(to_bool, value, value)]
    if (isinstance(value, Iterable) and not isinstance(value, str)) or _is_missing(value):
        raise QueryError(f"can't compare the field {field!r} with {value!r}")
    intervals = [Interval(to_text, text, text)] if (text := to_text(value)) is not None else []
    if (number := to_number(value)) is not None:
        intervals.append(Interval(to_native_number if isinstance(value, str) else to_number, number, number))
    if (boolean := to_bool(value)) is not None:
        intervals.append(Interval(to_native_bool, boolean, boolean))
    start = to_datetime(f"{value}-01" if type(value) is int and 1000 <= value < 9999 else value)
    if start and (isinstance(value, datetime) or (isinstance(value, str) and len(value) > len("2000-01-01"))):
        intervals.append(Interval(to_datetime, start, start))
    elif start:
        intervals.append(Interval(to_datetime, start, _get_period_end(value, start), includes_high=False))
    return intervals


def _get_period_end(value: int | str | date, start: datetime) -> datetime | None:
    """Return the exclusive end of the year, month or day that `value` names, or None if it overflows."""
    try:
        if isinstance(value, int):
            return start.replace(year=value + 1)
        if isinstance(value, str) and len(value) == len("2000-01"):
            return (start + timedelta(days=31)).replace(day=1)
        return start + timedelta(days=1)
    except OverflowError:
        return None


def _to_ordered_intervals(field: str, value: Any) -> dict[Any, Interval]:
    """Return `value`'s intervals by type. Numeric and date strings are not ordered as text, where "10" < "9"."""
    number = to_number(value) if isinstance(value, str) else None
    intervals = {
        interval.value_type: interval for interval in _to_intervals(field, value if number is None else number)
    }
    if to_datetime in intervals:
        intervals.pop(to_text, None)
    return intervals
