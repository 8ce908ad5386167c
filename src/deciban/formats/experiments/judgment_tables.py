"""Judgment tables that include the query text and so need no topic file, such as exports and click logs."""

import csv
import reprlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from os import PathLike
from typing import Any, NamedTuple, TextIO

from deciban.core.errors import InputError
from deciban.formats.experiments.grades import GradeMapping, map_grade, parse_grade_mapping
from deciban.formats.experiments.judgments import DOCUMENT_ID_COLUMNS, GRADE_COLUMNS
from deciban.formats.experiments.rows import (
    Record,
    find_first_name,
    is_json,
    locate_errors,
    parse_named_records,
    strip_file_markers,
)
from deciban.formats.export import FORMULA_PREFIX
from deciban.formats.ids import to_id
from deciban.formats.streams import open_text

COLUMNS = ("query", "id", "grade", "syntax", "complete", "time", "missing", "fingerprint")

_QUERY_TEXT_COLUMNS = ("querytext", "query", "question", "searchterm", "search")
_ID_COLUMNS = (*DOCUMENT_ID_COLUMNS, "id")
_GRADE_OR_CLICK_COLUMNS = (*GRADE_COLUMNS, "clicked", "click", "clicks")
# Any other column might contain the grades under an unrecognized name.
_NON_GRADE_COLUMNS = {"", *COLUMNS, "timestamp", "date", "user", "userid", "session", "rank", "position"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": None, "none": None}


class JudgmentRow(NamedTuple):
    """One judgment of a table. `location` is its file and line, for error messages."""

    location: str
    query: str
    id: str
    grade: int
    syntax: str | None
    complete: bool | None
    fingerprint: str
    time: datetime | None


def read_judgment_table(
    path: str | PathLike[str], *, grades: str | Mapping[Any, int] | None = None, encoding: str | None = None
) -> list[JudgmentRow]:
    """Read judgments from CSV, TSV or JSON Lines. If there is no grade column, every row has the grade 1.

    `grades` is passed to `parse_grade_mapping`. Raises `InputError` if the table is unreadable, malformed or empty.
    """
    grade_mapping = parse_grade_mapping(grades or {})
    with open_text(path, encoding) as source:
        name, lines = source.name, strip_file_markers(source)
    records = parse_named_records(lines, name, _QUERY_TEXT_COLUMNS, _ID_COLUMNS)
    if records == []:
        raise InputError(f"{name}: the file has no judgments")
    columns = {column: None for _, record in records or () for column in record}
    query_column, id_column, grade_column = (
        find_first_name(names, columns) for names in (_QUERY_TEXT_COLUMNS, _ID_COLUMNS, _GRADE_OR_CLICK_COLUMNS)
    )
    if (
        not records
        or not query_column
        or not id_column
        or (_is_numeric_column(records, query_column) and "syntax" not in columns)
    ):
        raise InputError(f"{name}: expected columns named query (its text), id and grade; otherwise, pass --topics")
    if grade_column is None and (unknown_columns := columns.keys() - _NON_GRADE_COLUMNS - {query_column, id_column}):
        raise InputError(f"{name}: no column is named grade; rename or remove {', '.join(sorted(unknown_columns))}")
    rows = []
    for line, record in records:
        with locate_errors(name, line):
            rows.append(
                _parse_row(f"{name}, line {line}", record, query_column, id_column, grade_column, grade_mapping)
            )
    if is_json(lines):
        return rows
    return [row._replace(query=_unescape_formula(row.query), id=_unescape_formula(row.id)) for row in rows]


def write_judgment_table(records: Iterable[Mapping[str, object]], output: TextIO, delimiter: str = ",") -> None:
    """Write CSV with formulas escaped. All text is quoted, so splitting at semicolons exposes no formula either.

    Each of `records` must have every key in `COLUMNS`; other keys are ignored.
    """
    writer = csv.writer(output, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    writer.writerows([_escape_formula(record[column]) for column in COLUMNS] for record in records)


def _is_numeric_column(records: Iterable[tuple[int, Record]], column: str) -> bool:
    """Return whether the value of `column` consists only of decimal digits in every record."""
    return all(str(record.get(column)).isdecimal() for _, record in records)


def _parse_row(
    location: str,
    record: Record,
    query_column: str,
    id_column: str,
    grade_column: str | None,
    grade_mapping: GradeMapping,
) -> JudgmentRow:
    text, complete = record.get(query_column), str(record.get("complete")).lower()
    if not isinstance(text, str) or not text.strip():
        raise InputError("the query's text is missing")
    if complete not in _BOOLEANS:
        raise InputError(f"complete must be true or false, not {reprlib.repr(complete)}")
    return JudgmentRow(
        location,
        text,
        to_id(record.get(id_column, "")),
        map_grade(record.get(grade_column, ""), {"true": 1, "false": 0} | grade_mapping) if grade_column else 1,
        str(record.get("syntax") or "").lower() or None,
        _BOOLEANS[complete],
        str(record.get("fingerprint") or ""),
        _parse_time(record.get("time")),
    )


def _parse_time(value: object) -> datetime | None:
    """Parse `value` as an ISO 8601 time with a time zone, as in an export. Returns None for any other value."""
    try:
        time = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return time if time.tzinfo else None


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to a formula, even an already escaped one, so that `_unescape_formula` is the inverse."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA_PREFIX.match(cell.lstrip("'")) else cell


def _unescape_formula(cell: str) -> str:
    return cell.removeprefix("'") if FORMULA_PREFIX.match(cell.lstrip("'")) else cell
