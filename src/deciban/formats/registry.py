"""The registry of readable file formats, and format detection.

To add a format, write a reader in `formats.readers` and add a `FileFormat` for it to `FILE_FORMATS`.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from deciban.core.errors import InputError
from deciban.formats.chunks import Chunk
from deciban.formats.readers.bibliographic import read_pubmed, read_ris
from deciban.formats.readers.delimited import read_delimited
from deciban.formats.readers.frames import read_parquet
from deciban.formats.readers.html import read_html
from deciban.formats.readers.json import read_json, read_json_lines
from deciban.formats.readers.office import read_docx, read_workbook
from deciban.formats.readers.pdf import read_pdf
from deciban.formats.readers.plain_text import read_markdown, read_text
from deciban.formats.readers.tagged_records import read_smart, read_trec
from deciban.formats.streams import InputStream
from deciban.formats.text_document import TextDocument


class FileFormat(NamedTuple):
    """A reader, and the rules that detect its files. The patterns are matched at the start of the file."""

    read: Callable[[InputStream], Iterator[Chunk] | TextDocument]
    """Returns chunks for a file of records, or a `TextDocument` for a file that is one document."""
    suffixes: tuple[str, ...] = ()
    """In lowercase, without the dot. They are also accepted as aliases of the format name."""
    magic: bytes | None = None
    """A pattern for the first bytes of a file whose suffix is not registered."""
    signature: str | None = None
    """A pattern for the first non-whitespace text of such a file, tried if no `magic` matches."""
    weak_signature: str | None = None
    """A pattern that source code or templates can also match, so it is tried last, and only for `.txt` or no suffix."""


# If patterns of the same type match for several formats, the earliest entry wins.
FILE_FORMATS = {
    "smart": FileFormat(read_smart, ("smart",), signature=r"\.I\s*\d+\s*\n\s*\.[A-Z]\s"),
    "trec": FileFormat(read_trec, ("trec",), signature=r"(?is)(?:<[^<>]*>\s*){0,4}<doc[\s>].*<docno\s*>"),
    "pubmed": FileFormat(read_pubmed, ("pubmed", "nbib"), signature=r"PMID- |(?:<[?!][^<>]*>\s*)*<PubmedArticle"),
    "ris": FileFormat(read_ris, ("ris",), signature=r"(?:.*\n){0,8}TY  - \w+\s*\n[A-Z]\w  -"),
    "jsonl": FileFormat(
        read_json_lines,
        ("jsonl", "ndjson"),
        signature=r'\{[ \t]*".*(?:\}\s*\n\s*\{|\}\s*\Z|.{4000})',
        weak_signature=r'\{[ \t]*"[^"\n]*"\s*:',
    ),
    "json": FileFormat(read_json, ("json",), weak_signature=r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:'),
    "html": FileFormat(read_html, ("html", "htm", "xhtml"), weak_signature=r"(?i)<!doctype html|<html[\s>]"),
    "csv": FileFormat(
        partial(read_delimited, separators=",;\t|"),
        ("csv",),
        weak_signature=r'(?i)(?:\w+[,;\t])*"?(?:_?id|docid|docno)"?[,;\t]\S',
    ),
    "tsv": FileFormat(partial(read_delimited, separators="\t,;|"), ("tsv", "tab")),
    "pdf": FileFormat(read_pdf, ("pdf",), magic=rb"%PDF-"),
    "parquet": FileFormat(read_parquet, ("parquet",), magic=rb"PAR1"),
    "docx": FileFormat(read_docx, ("docx",), magic=rb"PK\x03\x04.*word/"),
    "xlsx": FileFormat(read_workbook, ("xlsx", "xls", "xlsm", "ods"), magic=rb"PK\x03\x04.*xl/"),
    "markdown": FileFormat(read_markdown, ("markdown", "md", "mdx")),
    "text": FileFormat(read_text),  # The fallback. `.txt` is not registered, since such files have many formats.
}
FORMAT_NAMES = tuple(sorted(FILE_FORMATS))

_NAMES_BY_SUFFIX = {suffix: name for name, entry in FILE_FORMATS.items() for suffix in entry.suffixes}


class UnknownFormatError(InputError):
    """`ReadOptions.format` is not registered. This is an error in the options, so no file is skipped for it."""


def choose_format(source: InputStream, path: PurePath) -> str:
    """Return the format name from `source.options.format`, or else the suffix of `path`, or else the content.

    Raises `UnknownFormatError` for an unregistered format option, and `InputError` for an unsupported binary file.
    """
    if requested := source.options.format:
        if (name := _NAMES_BY_SUFFIX.get(requested.lower(), requested.lower())) not in FILE_FORMATS:
            raise UnknownFormatError(f"unknown format {requested!r}; the formats are {', '.join(FORMAT_NAMES)}")
        return name
    suffix = PurePath(path.name.lower().removesuffix(".gz")).suffix.removeprefix(".")
    suffix_format = _NAMES_BY_SUFFIX.get(suffix)
    if suffix_format in ("json", "jsonl"):
        return _detect_json_variant(source.head_text.lstrip()) or suffix_format
    return suffix_format or _detect_format(source, has_generic_suffix=suffix in ("", "txt"))


def _detect_json_variant(text: str) -> str | None:
    """Return `json` or `jsonl` if the start of `text` shows which. Each is often saved with the other's suffix."""
    if re.match(r"\[\s*\{|\{\s*\n", text):
        return "json"
    return "jsonl" if re.match(r"\{.*\}\s*\n\s*\{", text) else None


def _detect_format(source: InputStream, *, has_generic_suffix: bool) -> str:
    """Return the name of the first format whose pattern matches the start of `source`, or else `text`.

    `has_generic_suffix` (`.txt` or none) enables weak signatures. Without it, unmatched binary data raises
    `InputError`.
    """
    for name, entry in FILE_FORMATS.items():
        if entry.magic and re.match(entry.magic, source.head, re.DOTALL):
            return name
    patterns = [(name, entry.signature) for name, entry in FILE_FORMATS.items()]
    if has_generic_suffix:
        patterns += [(name, entry.weak_signature) for name, entry in FILE_FORMATS.items()]
    for name, pattern in patterns:
        if pattern and re.match(pattern, source.head_text.lstrip()):
            return name
    if not has_generic_suffix and "\0" in source.head_text:
        raise InputError(f"{source.name}: this is a binary file, in no format that deciban reads")
    return "text"
