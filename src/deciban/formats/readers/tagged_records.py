"""Readers for the formats of IR test collections, and the record splitter for all line-tagged formats.

In SMART format, `.I 1` starts a record and a line such as `.T` starts a field. TREC documents are `<DOC>` elements in
loose SGML, which an XML parser would reject.
"""

import html
import re
from collections.abc import Iterable, Iterator

from deciban.core import limits
from deciban.core.errors import InputError
from deciban.formats.batches import Document
from deciban.formats.chunks import Chunk, NumberedRecords, UnreadableRecord, create_chunks
from deciban.formats.streams import InputStream, format_size_error

SMART_RECORD_START = re.compile(r"[ \t]*\.I(?:\s+\S+|\d+)?\s*$")
_SMART_FIELD_TAG = re.compile(r"[ \t]*\.([A-Z])\s*$|\.([TABWKCNX])[ \t]+(?=\S)")
_SMART_FIELD_NAMES = {
    "T": "title",
    "W": "text",
    "A": "author",
    "B": "bib",
    "K": "keywords",
    "C": "categories",
    "N": "entry",
}
_SMART_CITATIONS_TAG = "X"

_DOC_TAG = re.compile(r"<(/?)doc(?:[ \t][^<>\n]*)?>", re.IGNORECASE)
_MARKUP = re.compile(
    r"<!\[CDATA\[(?P<literal>.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|<[!?][^<>]*>"
    r"|<(?P<closes>/?)(?P<tag>[A-Za-z][\w.:-]*+)(?:\s[^<>=]*=[^<>]*?|\s*)(?P<empty>/?)>",
    re.DOTALL,
)
_ENTITY = re.compile(r"&#?\w{1,32};")
# The TREC version of Cranfield has stray SMART tags in a few abstracts.
_STRAY_SMART_TAG = re.compile(r"^\.[ABTW] ", re.MULTILINE)
_UNCLOSED_RECORD = UnreadableRecord("this <DOC> has no </DOC>")


def split_record_lines(
    lines: Iterable[str], name: str, start_pattern: re.Pattern[str], expected: str, *, allow_preamble: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the lines of each record.

    Text before the first record raises `InputError`, unless `allow_preamble` is true and there is a record. The message
    names the file `name` and the `expected` content.
    """
    start_line = character_count = preamble_line = 0
    record_lines: list[str] = []
    for line_number, line in enumerate(lines, 1):
        line = line.removeprefix("\ufeff")  # Concatenated files contain byte-order marks.
        if start_pattern.match(line):
            if record_lines:
                yield start_line, record_lines
            start_line, record_lines, character_count = line_number, [], 0
        if start_line:
            record_lines.append(line)
            character_count += len(line)
            if character_count > limits.MAX_DOCUMENT_BYTES:
                raise InputError(f"{name}, line {start_line}: {format_size_error('the record')}")
        elif line.strip():
            preamble_line = preamble_line or line_number
            if not allow_preamble:
                break
    if record_lines:
        yield start_line, record_lines
    elif preamble_line:
        raise InputError(f"{name}, line {preamble_line}: expected {expected}")


def parse_smart_records(lines: Iterable[str], name: str) -> Iterator[tuple[int, str, dict[str, str]]]:
    """Yield each record's line number, its id verbatim, and the text of its fields by tag letter."""
    for line_number, (id_line, *body) in split_record_lines(
        lines, name, SMART_RECORD_START, "a SMART record, which opens with a line like '.I 1'"
    ):
        yield line_number, id_line.strip().removeprefix(".I").strip(), _parse_smart_fields(body)


def read_smart(source: InputStream) -> Iterator[Chunk]:
    """Read SMART documents, omitting their citation lists."""
    return create_chunks(_parse_smart_documents(source))


def _parse_smart_documents(source: InputStream) -> NumberedRecords:
    for line_number, docno, fields in parse_smart_records(source, source.name):
        named_fields = {
            _SMART_FIELD_NAMES.get(tag, tag.lower()): text
            for tag, text in fields.items()
            if tag != _SMART_CITATIONS_TAG
        }
        yield line_number, {"docno": docno, **named_fields}


def _parse_smart_fields(lines: list[str]) -> dict[str, str]:
    """Return the text of each field by tag letter. Text before the first tag belongs to `W`."""
    fields: dict[str, list[str]] = {}
    tag = None
    for line in lines:
        if match := _SMART_FIELD_TAG.match(line):
            letter, line = match[1] or match[2], line[match.end() :]
            # A few Cranfield abstracts contain repeats of earlier tags, which don't start a field.
            if tag != "W" or letter not in fields:
                tag = letter
        if tag or line.strip():
            fields.setdefault(tag or "W", []).append(line)
    return {tag: "".join(fragments).strip() for tag, fragments in fields.items()}


def read_trec(source: InputStream) -> Iterator[Chunk]:
    """Read the `<DOC>` elements of a TREC collection."""
    return create_chunks(_parse_trec_documents(source))


def _parse_trec_documents(source: InputStream) -> NumberedRecords:
    source.apply_declared_encoding()
    start_line = character_count = 0
    fragments: list[str] | None = None
    for line_numbers, block in source.read_line_blocks():
        line, position = line_numbers.start, 0
        for tag in _DOC_TAG.finditer(block):
            preceding_text, position = block[position : tag.start()], tag.end()
            line += preceding_text.count("\n")
            if not tag[1]:
                if fragments is not None:
                    yield start_line, _UNCLOSED_RECORD
                start_line, character_count, fragments = line, 0, []
            elif fragments is None:
                yield line, UnreadableRecord("this </DOC> has no <DOC>")
            else:
                yield start_line, _parse_trec_fields("".join([*fragments, preceding_text]))
                fragments = None
        if fragments is not None:
            fragments.append(block[position:])
            character_count += len(fragments[-1])
            if character_count > limits.MAX_DOCUMENT_BYTES:
                raise InputError(f"{source.name}, line {start_line}: {format_size_error('the record')}")
    if fragments is not None:
        yield start_line, _UNCLOSED_RECORD
    if not start_line and source.head_text.strip():
        raise InputError(f"{source.name}: expected TREC documents, but found no <DOC>")


def _parse_trec_fields(markup: str) -> Document:
    """Return one field per outermost element, without nested tags. Text outside any element is the field `text`."""
    fields: dict[str, list[str]] = {}
    field, position = None, 0
    for match in _MARKUP.finditer(markup):
        text, position = _unescape_entities(markup[position : match.start()]), match.end()
        if field or text.strip():
            fields.setdefault(field or "text", []).extend([text, match["literal"] or " "])
        tag = (match["tag"] or "").lower()
        if match["closes"]:
            field = None if tag == field else field
        elif tag and not field and not match["empty"]:
            # Web collections put the whole page after the header, with no element around it.
            field = "text" if tag == "html" else tag
    if trailing_text := _unescape_entities(markup[position:]).strip():
        fields.setdefault(field or "text", []).append(trailing_text)
    return {name: _STRAY_SMART_TAG.sub("", "".join(fragments)).strip() for name, fragments in fields.items()}


def _unescape_entities(text: str) -> str:
    """Decode only entities that end in a semicolon. `html.unescape` would decode `R&notes` as `R¬es`."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
