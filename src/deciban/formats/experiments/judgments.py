"""The reader for relevance judgments (qrels)."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from deciban.core.errors import InputError
from deciban.formats.experiments.grades import is_order_ambiguous, map_grade, parse_grade_mapping
from deciban.formats.experiments.ids import strip_leading_zeros
from deciban.formats.experiments.rows import (
    DELIMITERS,
    WHITESPACE_DELIMITER,
    Records,
    Rows,
    find_first_name,
    is_content,
    locate_errors,
    normalize_field_name,
    parse_json_mapping,
    parse_named_records,
    split_rows,
    strip_file_markers,
)
from deciban.formats.experiments.topics import resolve_beir_path
from deciban.formats.ids import to_id
from deciban.formats.streams import open_text

Judgments = dict[str, dict[str, int]]
"""`{query id: {document id: grade}}`."""

_QUERY_ID_COLUMNS = ("queryid", "qid", "topicid", "topic", "query")
DOCUMENT_ID_COLUMNS = ("corpusid", "docid", "docno", "documentid", "passageid", "pid", "did", "document", "doc")
GRADE_COLUMNS = ("relevance", "rel", "grade", "label", "judgment", "judgement", "relevant", "rating", "score")
_ZERO = re.compile(r"0(\.0*)?")


class _RawJudgment(NamedTuple):
    line: int
    query: object
    document: object
    grade: object = 1


def read_judgments(
    path: str | PathLike[str],
    *,
    split: str | None = None,
    grades: str | Mapping[Any, int] | None = None,
    encoding: str | None = None,
) -> Judgments:
    """Read relevance judgments from TREC or SMART qrels, a delimited table, JSON or a BEIR directory.

    Args:
        path: A file, optionally gzip-compressed, a BEIR directory, or `-` for standard input.
        split: The split of a BEIR directory. The default is `test`.
        grades: Converts the file's grades to integers for which higher is better: a mapping, a string such as
            `"yes=1,no=0"`, `"cranfield"` or `"as-is"`. Required only if the grades are words or their order is
            ambiguous.
        encoding: The text encoding. The default is UTF-8.

    Returns:
        `{query id: {document id: grade}}`.

    Raises:
        InputError: If the file is unreadable, malformed or empty, has conflicting grades, or requires `grades`.
    """
    grade_mapping = parse_grade_mapping(grades or {})
    if split is not None and not Path(path).is_dir():
        raise InputError(f"{path} is not a BEIR directory, so it has no splits")
    with open_text(resolve_beir_path(path, f"qrels/{split or 'test'}.tsv"), encoding) as source:
        name, lines = source.name, strip_file_markers(source)
    records = _parse_nested_json(lines, name) or parse_named_records(
        lines, name, _QUERY_ID_COLUMNS, DOCUMENT_ID_COLUMNS
    )
    rows = _split_headerless_rows(lines, name) if records is None else []
    judgments: Judgments = {}
    for line, query, document, raw_grade in (
        _extract_by_position(rows, name) if records is None else _extract_by_column_name(records, name)
    ):
        with locate_errors(name, line):
            query, document, grade = to_id(query).strip(), to_id(document).strip(), map_grade(raw_grade, grade_mapping)
            previous = judgments.setdefault(query, {}).setdefault(document, grade)
            if previous != grade:
                raise InputError(
                    f"document {document} has conflicting grades for query {query}: {previous} and {grade}"
                )
    if not judgments:
        raise InputError(f"{name}: the file has no judgments")
    distinct_grades = {grade for query_grades in judgments.values() for grade in query_grades.values()}
    if grades is None and rows and len(rows[0][1]) == 3 and is_order_ambiguous(distinct_grades):
        raise InputError(
            f"{name}: the grades are {', '.join(map(str, sorted(distinct_grades)))}, whose order is ambiguous; "
            "use --grades cranfield if 1 is the best, or --grades as-is if higher is better"
        )
    return judgments


def _parse_nested_json(lines: list[str], name: str) -> Records:
    """Return the records of pytrec_eval's `{query id: {document id: grade}}`, or `[]` if the file has another form."""
    nested = parse_json_mapping(lines, name, dict) or {}
    return [
        (1, {"qid": query, "docid": document, "grade": grade})
        for query, grades in nested.items()
        for document, grade in grades.items()
    ]


def _extract_by_column_name(records: Records, name: str) -> list[_RawJudgment]:
    """Return the judgments in `records`. If there are only query and document columns, every grade is 1."""
    if not records:
        return []
    first_line, columns = records[0]
    selected_columns = [
        find_first_name(names, columns) for names in (_QUERY_ID_COLUMNS, DOCUMENT_ID_COLUMNS, GRADE_COLUMNS)
    ]
    if selected_columns[2] is None and len(columns.keys() - {""}) == 2:
        selected_columns.pop()
    if None in selected_columns:
        raise _create_header_error(name, first_line, columns)
    return [
        _RawJudgment(line, *(record.get(str(column), "") for column in selected_columns)) for line, record in records
    ]


def _create_header_error(name: str, line: int, columns: Iterable[str]) -> InputError:
    return InputError(f"{name}, line {line}: expected query-id, doc-id and grade, not {', '.join(columns)}")


def _split_headerless_rows(lines: list[str], name: str) -> Rows:
    """Split rows at the delimiter that follows the first query id, so that document ids may contain the others."""
    first_line = next(filter(is_content, lines), "").strip()
    match = re.match(rf"[^\s{DELIMITERS}]* *([{DELIMITERS}])", first_line)
    # Some TREC files mix tabs with spaces.
    delimiter = match[1] if match and (match[1] != "\t" or first_line.count("\t") > 1) else WHITESPACE_DELIMITER
    rows = split_rows(lines, name, delimiter)
    if delimiter == "\t" and len({len(cells) for _, cells in rows}) > 1:
        rows = split_rows(lines, name, WHITESPACE_DELIMITER)
    return [(line, [cell.strip() for cell in cells]) for line, cells in rows]


def _extract_by_position(rows: Rows, name: str) -> list[_RawJudgment]:
    """Parse TREC rows (`query iteration document grade`) or SMART rows (`query document [grade | 0 0]`)."""
    width = len(rows[0][1]) if rows else 0
    if rows and normalize_field_name(rows[0][1][0]) in (*_QUERY_ID_COLUMNS, *DOCUMENT_ID_COLUMNS):
        raise _create_header_error(name, *rows[0])
    for line, cells in rows:
        if not 2 <= len(cells) <= 4:
            raise InputError(f"{name}, line {line}: expected a query, a document and a grade, as in '1 0 doc7 1'")
        if len(cells) != width:
            raise InputError(f"{name}, line {line}: {len(cells)} columns, where line {rows[0][0]} has {width}")
    if width < 4:
        return [_RawJudgment(line, *cells) for line, cells in rows]
    if all(_ZERO.fullmatch(cells[2]) and _ZERO.fullmatch(cells[3]) for _, cells in rows):
        return [_RawJudgment(line, *map(strip_leading_zeros, cells[:2])) for line, cells in rows]
    return [_RawJudgment(line, query, document, grade) for line, (query, _, document, grade) in rows]
