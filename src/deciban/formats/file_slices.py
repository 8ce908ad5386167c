"""Splits a large JSON Lines file into slices, which can be read in parallel with the same result as in sequence."""

import codecs
import io
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deciban.core import limits
from deciban.core.errors import InputError
from deciban.formats.batches import Batch, ReadOptions, ReadReport
from deciban.formats.passages import split_records
from deciban.formats.readers.json import read_json_lines
from deciban.formats.registry import choose_format
from deciban.formats.streams import InputStream, open_input
from deciban.formats.validation import RecordValidator


class FileSlice(NamedTuple):
    """A byte range of whole lines, with the reader state at its start."""

    start: int
    end: int
    id_field: str | None
    """The id field of the file's first valid record."""
    lines_before: int = 0
    records_before: int = 0


def split_file(path: Path, name: str, slice_bytes: int, options: ReadOptions) -> list[FileSlice] | None:
    """Return slices of about `slice_bytes`, or None unless the file is uncompressed UTF-8 JSON Lines with documents.

    Only the first batch is validated, and a read error also returns None. The caller sets `lines_before` and
    `records_before` from the results of `count_lines_and_records`.
    """
    try:
        with open_input(path, name, options, ReadReport()) as source:
            if choose_format(source, path) != "jsonl" or not source.is_plain_utf8:
                return None
            first_batch = next(
                RecordValidator(name, options, ReadReport()).validate_chunks(read_json_lines(source)), None
            )
        offsets, file_size = [0], path.stat().st_size
        with path.open("rb") as file:
            while file.seek(offsets[-1] + slice_bytes) < file_size:
                if not file.readline(limits.MAX_DOCUMENT_BYTES).endswith(b"\n") and file.tell() < file_size:
                    return None
                offsets.append(min(file_size, file.tell()))
    except InputError, OSError:
        return None  # A sequential read will report the error or skip the file.
    return first_batch and [
        FileSlice(*span, first_batch.id_field) for span in pairwise([*offsets, file_size]) if span[0] < span[1]
    ]


def count_lines_and_records(path: Path, name: str, file_slice: FileSlice) -> tuple[int, int]:
    """Return a slice's line count and record count. The latter only numbers records, so it is 0 if they have ids."""
    data = _read_slice_bytes(path, name, file_slice)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = () if file_slice.id_field else data.decode(errors="replace").split("\n")
    record_count = sum(1 for line in lines if line.removeprefix("\ufeff").strip())
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))), record_count


def read_slice(
    path: Path, name: str, file_slice: FileSlice, options: ReadOptions, report: ReadReport
) -> Iterator[Batch]:
    """Yield the document batches of one slice, adding skipped records and the byte count to `report`."""
    data = _read_slice_bytes(path, name, file_slice)
    # The BOM prevents the first bytes of a corrupt line from being detected as gzip or another encoding.
    file: Any = io.BufferedReader(io.BytesIO(codecs.BOM_UTF8 + data if file_slice.start else data))
    source, validator = InputStream(file, name, options, ReadReport()), RecordValidator(name, options, report)
    if file_slice.start:
        source.set_line_offset(file_slice.lines_before)
        validator.restore_state(file_slice.records_before, file_slice.id_field)
    batches = validator.validate_chunks(read_json_lines(source))
    yield from split_records(batches, options.passage_words, name)
    report.bytes_read += len(data)


def is_readable(path: Path, name: str, file_slice: FileSlice, options: ReadOptions) -> bool:
    """Return whether `read_slice` reads the slice without raising."""
    try:
        deque(read_slice(path, name, file_slice, replace(options, passage_words=None), ReadReport()), 0)
    except InputError:
        return False
    return True


def _read_slice_bytes(path: Path, name: str, file_slice: FileSlice) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(file_slice.start)
            data = file.read(file_slice.end - file_slice.start)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    if len(data) < file_slice.end - file_slice.start:
        raise InputError(f"{name}: can't be read to its end: it was truncated while it was being read")
    return data
