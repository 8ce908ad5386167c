"""Parsing shared by the experiment file readers: delimited rows and JSON objects, each with its line number.

The parameter `name` is always the file name for error messages.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

from deciban.core.errors import InputError
from deciban.formats.chunks import UnreadableRecord
from deciban.formats.readers.delimited import parse_delimited_rows

Record = dict[str, Any]
Records = list[tuple[int, Record]]
Rows = list[tuple[int, list[str]]]

DELIMITERS = "\t,;|"
WHITESPACE_DELIMITER = " "
"""The delimiter value that means any run of whitespace."""

_JSON_START = re.compile(r'\s*(\{\s*["}\']|\[\s*["{\]])')

# `#7` is an id if a delimiter follows, and `#combine(` opens a query.
_COMMENT = re.compile(r"\s*(#(?!\d+[\t,;|]|\w+[(\[]|(combine|weight|wsum|filreq|filrej) +\(|any:)|//|```)")
_JSON_VALUE_START = re.compile(r"[^\s,\[\]]")
_MAX_HEADER_LINE = 12


class Header(NamedTuple):
    """A table's header line number (0 if it has none), delimiter and normalized column names."""

    line: int
    delimiter: str
    columns: list[str]


@contextmanager
def locate_errors(name: str, line: int) -> Iterator[None]:
    """Prefix the file name and line number to the message of an `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}, line {line}: {error}") from None


def normalize_field_name(name: str) -> str:
    """Remove case and punctuation, so that `Query ID`, `query-id` and `query_id` are equal."""
    return re.sub(r"[\W_]", "", name.casefold())


def find_first_name(names: Iterable[str], available: Iterable[str]) -> str | None:
    """Return the first of `names` that is in `available`, or None."""
    present = set(available)
    return next((name for name in names if name in present), None)


def strip_file_markers(lines: Iterable[str]) -> list[str]:
    """Return `lines` without the byte-order marks of concatenated files and the DOS end-of-file character."""
    return [line.strip("\ufeff\x1a") for line in lines]


def is_content(line: str) -> bool:
    """Return whether `line` is neither blank nor a comment."""
    return bool(line.strip()) and not _COMMENT.match(line)


def find_header(lines: list[str], is_header: Callable[[Header], bool]) -> Header | None:
    """Return the first of the leading `_MAX_HEADER_LINE` rows for which `is_header` is true, or None."""
    for line_number, line in enumerate(lines[:_MAX_HEADER_LINE], 1):
        for delimiter in DELIMITERS + WHITESPACE_DELIMITER:
            columns = [
                normalize_field_name(cell)
                for cell in line.lstrip("# ").split(None if delimiter == WHITESPACE_DELIMITER else delimiter)
            ]
            if len(columns) > 1 and is_header(header := Header(line_number, delimiter, columns)):
                return header
    return None


def split_rows(lines: list[str], name: str, delimiter: str, header_line: int = 0, *, keep_quotes: bool = False) -> Rows:
    """Return the rows after `header_line`, without trailing empty cells, empty rows or comments.

    If `keep_quotes` is true, quotation marks in tab-delimited rows are literal text. Malformed quoting raises
    `InputError`.
    """
    if delimiter == WHITESPACE_DELIMITER or (keep_quotes and delimiter == "\t"):
        separator = None if delimiter == WHITESPACE_DELIMITER else delimiter
        rows = [(number, line.split(separator)) for number, line in enumerate(lines[header_line:], header_line + 1)]
    else:
        rows = _parse_quoted_rows(lines, name, delimiter, header_line)
    for _, cells in rows:
        while cells and not cells[-1].strip():
            cells.pop()
    return [(line_number, cells) for line_number, cells in rows if cells and is_content(lines[line_number - 1])]


def parse_table_records(lines: list[str], name: str, header: Header, *, keep_quotes: bool = False) -> Records:
    """Return the rows after `header` as records, skipping repeats of the header.

    In a two-column table that is not tab-delimited, extra cells join the second one; otherwise they raise `InputError`.
    `keep_quotes` is passed to `split_rows`.
    """
    records = []
    for line_number, cells in split_rows(lines, name, header.delimiter, header.line, keep_quotes=keep_quotes):
        if len(header.columns) == 2 and len(cells) > 2 and header.delimiter != "\t":
            cells = [cells[0], header.delimiter.join(cells[1:])]  # Hand-written text has unquoted commas.
        if len(cells) > len(header.columns):
            raise InputError(
                f"{name}, line {line_number}: {len(cells)} columns, where {len(header.columns)} were expected"
            )
        if not all(
            normalize_field_name(cell) == column for cell, column in zip(cells, header.columns, strict=False) if column
        ):
            records.append(
                (line_number, {column: cell.strip() for column, cell in zip(header.columns, cells, strict=False)})
            )
    return records


def is_json(lines: list[str]) -> bool:
    """Return whether `lines` start like a JSON object or array, ignoring comments. The content is not validated."""
    return bool(_JSON_START.match("".join(islice(filter(is_content, lines), 2))))


def parse_json_records(lines: list[str], name: str) -> Records:
    """Return the JSON objects in `lines`, with keys normalized by `normalize_field_name`."""
    return [
        (line, {normalize_field_name(key): item for key, item in value.items()})
        for line, value in _parse_json_objects(lines, name)
    ]


def parse_json_mapping(lines: list[str], name: str, value_type: type) -> Record | None:
    """Return the file's content if it is a single JSON object whose values are all of `value_type`, otherwise None.

    Raises `InputError` if `lines` start like JSON but the first two values are malformed or are not objects.
    """
    objects = [value for _, value in islice(_parse_json_objects(lines, name), 2)] if is_json(lines) else []
    return (
        objects[0] if len(objects) == 1 and all(isinstance(item, value_type) for item in objects[0].values()) else None
    )


def _parse_json_objects(lines: list[str], name: str) -> Iterator[tuple[int, Record]]:
    """Yield the line number and value of each object in a JSON array or a sequence of JSON objects."""
    text = "".join(line if is_content(line) else "\n" for line in lines)
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, 0
    while match := _JSON_VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, match.start()), match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name}, line {line}: not valid JSON: {getattr(error, 'msg', 'too large')}") from None
        if not isinstance(value, dict):
            raise InputError(f"{name}, line {line}: expected a JSON object")
        yield line, value


def parse_named_records(lines: list[str], name: str, *required_columns: Iterable[str]) -> Records | None:
    """Return the records of JSON, or of a table with one name from each of `required_columns`, otherwise None."""
    if is_json(lines):
        return parse_json_records(lines, name)
    header = find_header(lines, lambda row: all(find_first_name(names, row.columns) for names in required_columns))
    if header is None:
        return None
    # A short row gets an empty grade, not the default grade.
    return [
        (line, dict.fromkeys(header.columns, "") | record) for line, record in parse_table_records(lines, name, header)
    ]


def _parse_quoted_rows(lines: list[str], name: str, delimiter: str, header_line: int) -> Rows:
    """Parse the rows after `header_line` with CSV quoting. Raises `InputError` if the quoting is malformed."""
    # Spaces around a quoted cell are harmless, but the strict parser, needed to detect unclosed quotes, rejects them.
    # A whole cell is matched first, so that the spaces inside it are preserved.
    start, end = f"(?<=[{delimiter}])", f"(?=[{delimiter}]|$)"
    padded = re.compile(rf'(?:^|{start} *)("(?:[^"]|"")*+") *{end}|{start} +"(?!")|" +{end}')
    unpadded = (
        "\n" if index < header_line else padded.sub(lambda cell: cell[1] or '"', line)
        for index, line in enumerate(lines)
    )
    rows = []
    for line_number, cells in parse_delimited_rows(unpadded, delimiter, trim=False):
        if isinstance(cells, UnreadableRecord):
            raise InputError(f"{name}, line {line_number}: {cells.reason}")
        rows.append((line_number, cells))
    return rows
