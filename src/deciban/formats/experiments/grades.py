"""Relevance grades: integers for which higher is better, and 0 or less means not relevant."""

import re
import reprlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from deciban.core.errors import InputError

GradeMapping = dict[int | str, int]
"""Maps the grades of a file to relevance grades."""

_NAMED_MAPPINGS: dict[str, Mapping[Any, int]] = {"as-is": {}, "cranfield": {1: 4, 2: 3, 3: 2, 4: 1, 5: 0, -1: 0}}
# trec_eval keeps a counter for every grade up to the highest.
_MAX_GRADE = 10_000


def to_grade(value: object) -> int:
    """Convert `value` to a grade. Raises `InputError` unless it is a whole number within `_MAX_GRADE`."""
    grade = _normalize_grade(value)
    if isinstance(grade, str):
        raise InputError(
            f"the grade {reprlib.repr(value)} is not a whole number; to map words, use --grades yes=1,no=0"
        )
    if abs(grade) > _MAX_GRADE:
        raise InputError(f"the grade {reprlib.repr(value)} exceeds the limit of {_MAX_GRADE:,}")
    return grade


def parse_grade_mapping(grades: str | Mapping[Any, int]) -> GradeMapping:
    """Return the mapping for `grades`: a mapping, the name of a predefined one, or a string such as `1=4,2=3`."""
    pairs: Any = _NAMED_MAPPINGS.get(grades.lower(), grades) if isinstance(grades, str) else grades
    if isinstance(pairs, str):
        if not re.fullmatch(r"([^,=]+=\s*-?\d+\s*(,|$))+", pairs):
            raise InputError(f"the grades must be {', '.join(_NAMED_MAPPINGS)}, or pairs like 1=2,2=1, not {pairs!r}")
        pairs = dict(pair.split("=") for pair in pairs.split(",") if pair)
    return {_normalize_grade(raw_grade): to_grade(grade) for raw_grade, grade in pairs.items()}


def map_grade(raw_grade: object, grade_mapping: GradeMapping) -> int:
    """Return the grade that `grade_mapping` assigns to `raw_grade`, or else `raw_grade` itself as a grade.

    Raises `InputError` if an unmapped `raw_grade` is not a valid grade.
    """
    grade = grade_mapping.get(_normalize_grade(raw_grade)) if grade_mapping else None
    return to_grade(raw_grade) if grade is None else grade


def is_order_ambiguous(grades: Collection[int]) -> bool:
    """Return whether `grades` could be Cranfield's: 1 (best) to 4, then 5 or -1 for not relevant, and no 0."""
    codes = set(grades)
    return codes <= {-1, 1, 2, 3, 4, 5} and len(codes - {-1}) > 1 and not codes <= {1, 2, 3}


def _normalize_grade(raw_grade: object) -> int | str:
    """Return `raw_grade` as an integer if it is a whole number in any notation, or else as case-folded text."""
    is_boolean = type(raw_grade).__name__ == "bool"  # Also matches `numpy.bool`.
    text = str(int(bool(raw_grade)) if is_boolean else raw_grade).strip().casefold()
    with suppress(ValueError):
        number = float(text.replace("−", "-").replace(",", "."))
        if number.is_integer():
            return int(number)
    return text
