"""Document export as strict JSON Lines, as CSV that is safe from formula injection, and as RIS."""

import base64
import csv
import json
import math
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from pathlib import PurePath
from typing import Any, TextIO

from deciban.core.display import CONTROL_CHARACTERS
from deciban.core.errors import InputError
from deciban.formats.ids import ID_FIELDS

FORMULA_PREFIX = re.compile(r"[\t\r]|\s*[-+=@－＋＝＠]")
"""Matches the start of a cell that a spreadsheet would evaluate as a formula."""
_RIS_FIELDS = {
    "TI": ("title",),
    "AU": ("authors", "author"),
    "PY": ("year", "publication_year"),
    "DA": ("date",),
    "JO": ("journal",),
    "T2": ("secondary_title",),
    "VL": ("volume",),
    "IS": ("number", "issue"),
    "SP": ("start_page", "pages"),
    "EP": ("end_page",),
    "PB": ("publisher",),
    "SN": ("issn", "isbn"),
    "DO": ("doi",),
    "AN": ("accession_number", "pmid"),
    "UR": ("urls", "url"),
    "LA": ("language",),
    "KW": ("keywords", "tags", "mesh"),
    "N1": ("notes",),
    "AB": ("abstract", "text", "contents", "body"),
}

DocumentItems = Iterable[tuple[str, Mapping[str, Any]]]
"""Pairs of an id and a document."""


def choose_output_format(path: PurePath, formats: Collection[str]) -> str:
    """Return the member of `formats` that the suffix of `path` names. No suffix means JSON Lines.

    A final `.gz` is ignored. Raises `InputError` if the format is not in `formats`.
    """
    suffix = PurePath(path.name.lower().removesuffix(".gz")).suffix
    name = "jsonl" if suffix in ("", ".ndjson") else suffix[1:]
    if name not in formats:
        expected = ", ".join(f".{format_name}" for format_name in formats)
        raise InputError(f"{path}: cannot write the format {suffix!r}; use one of the suffixes {expected}")
    return name


def format_json_line(value: object) -> str:
    """Return one line of strict JSON, with control characters escaped, ISO 8601 dates, base64 bytes and NaN as null."""
    text = json.dumps(_to_json_value(value), ensure_ascii=False)
    return CONTROL_CHARACTERS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def write_jsonl(documents: DocumentItems, output: TextIO) -> int:
    """Write one JSON object per document, and return the document count."""
    count = 0
    for document_id, document in documents:
        output.write(format_json_line(_add_id_field(document_id, document)) + "\n")
        count += 1
    return count


def write_csv(documents: DocumentItems, output: TextIO) -> int:
    """Write one row per document, with nested values as JSON, and return the document count."""
    columns: dict[str, None] = {}
    # The header names every field, so it is known only after the last document.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as spool:
        for document_id, document in documents:
            row = {
                _escape_formula(str(name)): _to_csv_cell(value)
                for name, value in _add_id_field(document_id, document).items()
            }
            columns.update(dict.fromkeys(row))
            spool.write(json.dumps(row) + "\n")
        spool.seek(0)
        # All text is quoted, so that a spreadsheet that splits at semicolons finds no new cell inside it.
        writer = csv.DictWriter(output, list(columns or ["id"]), quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        count = 0
        for line in spool:
            writer.writerow(json.loads(line))
            count += 1
    return count


def write_ris(documents: DocumentItems, output: TextIO) -> int:
    """Write one reference per document, omitting fields without a RIS tag, and return the document count."""
    count = 0
    for document_id, document in documents:
        fields = {name.lower(): value for name, value in document.items() if value not in (None, "", [])}
        reference_type = fields.get("type_of_reference", "JOUR" if "journal" in fields else "GEN")
        tagged_values = [("TY", reference_type), ("ID", document_id)]
        for tag, names in _RIS_FIELDS.items():
            value: Any = next((fields[name] for name in names if name in fields), [])
            tagged_values += [(tag, item) for item in (value if isinstance(value, list) else [value])]
        # Each value is written on one line, so that its text can't be parsed as a tag.
        output.writelines(
            f"{tag}  - {' '.join(_to_ris_text(value).split())}\r\n"
            for tag, value in tagged_values
            if _to_ris_text(value)
        )
        output.write("ER  - \r\n\r\n")
        count += 1
    return count


WRITERS = {"jsonl": write_jsonl, "csv": write_csv, "ris": write_ris}


def _add_id_field(document_id: str, document: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return `document` with its id in the first unused id field, unless an id field already contains it."""
    if any(str(document[name]) == document_id for name in ID_FIELDS if name in document):
        return document
    return {next((name for name in ID_FIELDS if name not in document), "deciban_id"): document_id, **document}


def _to_json_value(value: object) -> object:
    """Recursively convert `value` to JSON types: non-finite floats to None, bytes to base64, other types to strings."""
    match value:
        case float() if not math.isfinite(value):
            return None
        case str() | int() | float() | None:
            return value
        case Mapping():
            return {_to_json_value(key): _to_json_value(item) for key, item in value.items()}
        case list() | tuple():
            return [_to_json_value(item) for item in value]
        case bytes():
            return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
    return str(value)


def _to_csv_cell(value: object) -> object:
    """Convert `value` to a scalar cell: containers become JSON, and text that starts a formula is escaped."""
    json_value = _to_json_value(value)
    if isinstance(json_value, dict | list):
        return format_json_line(json_value)
    return _escape_formula(json_value) if isinstance(json_value, str) and not isinstance(value, Decimal) else json_value


def _to_ris_text(value: object) -> str:
    json_value = _to_json_value(value)
    return (
        ""
        if json_value is None
        else CONTROL_CHARACTERS.sub(" ", json_value)
        if isinstance(json_value, str)
        else format_json_line(json_value)
    )


def _escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would otherwise evaluate `text` as a formula."""
    return f"'{text}" if FORMULA_PREFIX.match(text) else text
