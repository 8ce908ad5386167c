"""Reads one file of any registered format as batches of documents."""

from collections.abc import Iterator
from os import PathLike
from pathlib import PurePath

from deciban.core import limits
from deciban.core.errors import InputError
from deciban.formats.batches import LOCATION_FIELD, Batch, Document, ReadOptions, ReadReport
from deciban.formats.ids import to_id
from deciban.formats.passages import split_records, split_text_document
from deciban.formats.registry import FILE_FORMATS, choose_format
from deciban.formats.serialization import create_packer
from deciban.formats.streams import format_size_error, open_input
from deciban.formats.text_document import TextDocument
from deciban.formats.validation import RecordValidator


class BlankFileError(InputError):
    """A plain text or Markdown file contains only whitespace. In other formats, that may indicate corruption."""


def read_file(path: str | PathLike[str], name: str, options: ReadOptions, report: ReadReport) -> Iterator[Batch]:
    """Yield the documents of a file, or of standard input if `path` is `-`. Raises `InputError` if it is unreadable.

    `name` identifies the file in ids, locations and error messages. `report` is updated during iteration.
    """
    with open_input(path, name, options, report) as source:
        content = FILE_FORMATS[choose_format(source, PurePath(path))].read(source)
        if isinstance(content, TextDocument):
            yield from _create_text_batches(content, name, options)
        else:
            is_empty = True
            for batch in split_records(
                RecordValidator(name, options, report).validate_chunks(content), options.passage_words, name
            ):
                is_empty = False
                yield batch
            if is_empty and name not in report.incomplete_files:
                # A zero-byte record file counts as failed, because an interrupted write produces one.
                (report.empty_files if source.head else report.failed_files).add(name)


def _create_text_batches(text_document: TextDocument, name: str, options: ReadOptions) -> Iterator[Batch]:
    """Yield `text_document` as one document, or as passages if `options.passage_words` is set."""
    if not text_document.text.strip():
        raise (BlankFileError if text_document.has_lines else InputError)(f"{name}: the file holds no text")
    document: Document = {"title": text_document.title} if text_document.title else {}
    start_location = {"page": 1} if text_document.has_pages else {"line": 1} if text_document.has_lines else {}
    document |= {"text": text_document.text, LOCATION_FIELD: {"parent": to_id(name), "path": name, **start_location}}
    packed = create_packer()(document)
    if len(packed) > limits.MAX_DOCUMENT_BYTES:
        raise InputError(f"{name}: {format_size_error('the text')}")
    if options.passage_words:
        yield from split_text_document(text_document, document, options.passage_words)
    else:
        yield Batch([name], [document], [packed], None)
