"""Readers for JSON Lines and JSON.

A JSON file contains an array of records, one record, an object that wraps such an array, or records keyed by id.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from deciban.core import limits
from deciban.core.errors import InputError
from deciban.formats.chunks import Chunk, UnreadableRecord, create_chunks
from deciban.formats.ids import find_id_field
from deciban.formats.streams import InputStream
from deciban.formats.validation import NESTING_ERROR_MESSAGE

_DECODER = msgspec.json.Decoder()
_JSON_ERRORS = (ValueError, RecursionError)
_HINTS_BY_PREFIX = {
    ("```",): "remove the Markdown fence",
    ("//", "/*", "#"): "remove the comment",
    ("'",): "use double quotes",
}
_WRAPPER_KEYS = {"articles", "data", "docs", "documents", "entries", "items", "records", "results", "rows"}
_NON_WHITESPACE = re.compile(r"\S")


def read_json_lines(source: InputStream) -> Iterator[Chunk]:
    """Read one record per non-blank line."""
    for line_numbers, block in source.read_line_blocks():
        if chunk := _parse_block(line_numbers, block):
            yield chunk
        else:
            lines = (line.removeprefix("\ufeff") for line in block.split("\n"))
            yield from create_chunks(
                (number, _parse_line(line)) for number, line in enumerate(lines, line_numbers.start) if line.strip()
            )


def _parse_block(line_numbers: range, block: str) -> Chunk | None:
    """Parse a block of lines with msgspec. Returns None unless every line is one strict JSON value."""
    try:
        records = _DECODER.decode_lines(block)
        # For JSON types this produces the same bytes as `create_packer`, in half the time.
        packed = list(map(msgspec.msgpack.Encoder().encode, records))
    except (*_JSON_ERRORS, msgspec.MsgspecError, OverflowError):
        return None
    return Chunk(line_numbers, records, packed) if len(records) == len(line_numbers) else None


def _parse_line(line: str) -> Any:
    """Parse a line with `json`, which is slower but accepts NaN and lone surrogates and has better error messages.

    Returns an `UnreadableRecord` if `line` is not valid JSON.
    """
    try:
        return json.loads(line)
    except _JSON_ERRORS as error:
        return UnreadableRecord(_describe_json_error(error))


def _describe_json_error(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON at column {error.colno}: {_get_json_error_hint(error) or error.msg.removesuffix(' at')}"
    return NESTING_ERROR_MESSAGE if isinstance(error, RecursionError) else "a number has too many digits"


def _get_json_error_hint(error: json.JSONDecodeError) -> str | None:
    """Return a hint if `error` is a common mistake in hand-edited JSON, otherwise None."""
    if error.doc.startswith(("]", "}"), error.pos) and error.doc[: error.pos].rstrip().endswith(","):
        return "remove the comma before this bracket"
    return next(
        (hint for prefixes, hint in _HINTS_BY_PREFIX.items() if error.doc.startswith(prefixes, error.pos)), None
    )


def read_json(source: InputStream) -> Iterator[Chunk]:
    """Read the records of a JSON file. A string record becomes a document with a `text` field."""
    records = [record for value in _parse_values(source) for record in _extract_records(value, source.name)]
    if records and not any(isinstance(record, dict | str) for record in records):
        raise InputError(f"{source.name}: the JSON contains no objects or strings to read as documents")
    documents = ({"text": record} if isinstance(record, str) else record for record in records)
    return create_chunks(enumerate(documents, 1), "record")


def _parse_values(source: InputStream) -> Iterator[Any]:
    """Yield the top-level values. There is usually one, but `jq` writes several in sequence."""
    text, position, decoder = source.read_text(limits.MAX_WHOLE_FILE_BYTES), 0, json.JSONDecoder()
    while start := _NON_WHITESPACE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except _JSON_ERRORS as error:
            line = text.count("\n", 0, getattr(error, "pos", start.start())) + 1
            raise InputError(f"{source.name}, line {line}: {_describe_json_error(error)}") from None
        yield value


def _extract_records(value: Any, name: str) -> list[Any]:
    """Return the records in a top-level JSON `value` of the file `name`."""
    if isinstance(value, list):
        return value
    if not isinstance(value, dict) or not value:
        return [value]
    if all(isinstance(member, dict) for member in value.values()):
        if all(member and all(map(str.isdigit, member)) for member in value.values()):
            raise InputError(f"{name}: the JSON contains columns, not records; from pandas, write orient='records'")
        return [member if find_id_field(member) else {"id": key, **member} for key, member in value.items()]
    array_keys = [
        key for key, member in value.items() if member and isinstance(member, list) and isinstance(member[0], dict)
    ]
    if len(array_keys) == 1 and not find_id_field(value) and (len(value) == 1 or array_keys[0] in _WRAPPER_KEYS):
        return list(value[array_keys[0]])
    return [value]
