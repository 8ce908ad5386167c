"""The parser for files with one topic per row: a table with or without a header, or a list of queries."""

import re

from deciban.core.errors import InputError
from deciban.formats.experiments.rows import (
    DELIMITERS,
    WHITESPACE_DELIMITER,
    Header,
    Records,
    find_first_name,
    find_header,
    is_content,
    normalize_field_name,
    parse_table_records,
)

TOPIC_ID_FIELDS = ("qid", "queryid", "topicid", "id", "questionid", "num", "number", "topicnumber", "no", "nr", "topic")
TOPIC_TEXT_FIELDS = ("query", "querytext", "text", "title", "question", "queries")

_ID_PATTERN = r'\s*"?[\w#./-]{0,60}\d[\w./-]{0,60}"?\s*'
_NUMBERED_ITEM = re.compile(r"\s*(\w{0,10}?(\d{1,20}))[.):]?\s+(\S.*)", re.DOTALL)
_MIN_UNAMBIGUOUS_LIST_LENGTH = 5


def parse_topic_list(lines: list[str], name: str, *, is_structured: bool) -> Records:
    """Return one record per topic. `is_structured` is whether the queries are in a query language."""
    content_lines = [(line_number, line) for line_number, line in enumerate(lines, 1) if is_content(line)]
    if not content_lines:
        return []
    header = find_header(lines, _is_topic_header) or _infer_header(content_lines)
    if header:
        # Quotes are operators in a query language, unless doubled quotes show that a spreadsheet wrote the file.
        keep_quotes = is_structured and not any('""' in line for line in lines)
        return parse_table_records(lines, name, header, keep_quotes=keep_quotes)
    if normalize_field_name(content_lines[0][1]) in TOPIC_ID_FIELDS and all(
        re.fullmatch(_ID_PATTERN, line) for _, line in content_lines[1:]
    ):
        raise InputError(f"{name}, line {content_lines[0][0]}: there is a column of ids, but none of queries")
    if normalize_field_name(content_lines[0][1]) in TOPIC_TEXT_FIELDS:
        del content_lines[0]
    return _parse_numbered_list(content_lines) or [(line_number, {"text": line}) for line_number, line in content_lines]


def _is_topic_header(row: Header) -> bool:
    """Return whether `row` names an id column and a text column.

    A whitespace-delimited row must have no other word, because a query can contain both `number` and `question`.
    """
    if row.delimiter == WHITESPACE_DELIMITER and not set(row.columns) <= {*TOPIC_ID_FIELDS, *TOPIC_TEXT_FIELDS}:
        return False
    return bool(find_first_name(TOPIC_ID_FIELDS, row.columns) and find_first_name(TOPIC_TEXT_FIELDS, row.columns))


def _infer_header(content_lines: list[tuple[int, str]]) -> Header | None:
    """Infer the columns of a table whose header is missing, names only the text, or has unrecognized names."""
    first_line_number, first_line = content_lines[0]
    for delimiter in DELIMITERS:
        cells = first_line.split(delimiter)
        columns = [normalize_field_name(cell) for cell in cells]
        # The lookahead excludes queries such as `10,000 steps`.
        has_id = [bool(re.match(rf"{_ID_PATTERN}[{delimiter}](?!\d{{3}}\b)", line)) for _, line in content_lines]
        if len(columns) > 1 and find_first_name(TOPIC_TEXT_FIELDS, columns) and not has_id[0]:
            starts_with_id = columns[0] not in TOPIC_TEXT_FIELDS and any(has_id)
            return Header(first_line_number, delimiter, ["id", *columns[1:]] if starts_with_id else columns)
        if len(content_lines) > 1 and all(has_id[1:]) and [cell.strip().isalpha() for cell in cells] == [True, True]:
            return Header(first_line_number, delimiter, ["id", "text"])
        if delimiter == "\t":  # An id without a digit is recognized only before a tab.
            has_id = [found or "\t" in line.strip() for found, (_, line) in zip(has_id, content_lines, strict=True)]
        if sum(has_id) * 2 > len(content_lines):
            return Header(0, delimiter, ["id", "text"])
    return None


def _parse_numbered_list(content_lines: list[tuple[int, str]]) -> Records:
    """Parse lines such as `1. panel flutter`, or return `[]` unless every line is numbered.

    A short list must start at 1, since `2020 election` is a query.
    """
    items = [(line_number, item) for line_number, line in content_lines if (item := _NUMBERED_ITEM.match(line))]
    if (
        not items
        or len(items) < len(content_lines)
        or (len(items) < _MIN_UNAMBIGUOUS_LIST_LENGTH and int(items[0][1][2]) != 1)
    ):
        return []
    return [(line_number, {"id": item[1], "text": item[3]}) for line_number, item in items]
