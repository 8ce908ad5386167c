"""The reader for CSV and TSV, with delimiter detection."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from deciban.core import limits
from deciban.formats.chunks import Chunk, UnreadableRecord
from deciban.formats.readers.tables import SAMPLE_ROWS, Table
from deciban.formats.streams import InputStream

_TSV_ROW_START = re.compile(r"\n[^\t\n]+\t")
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([^\w\s"]|\t)"?\s*$')


def parse_delimited_rows(
    lines: Iterable[str], separator: str, *, trim: bool
) -> Iterator[tuple[int, list[str] | UnreadableRecord]]:
    """Yield the first line number and the cells of each row. If `trim` is true, cells are stripped of whitespace.

    Spreadsheets quote TSV cells, but many programs write quotation marks as literal text. TSV lines are therefore split
    without quote handling if their quoting is malformed, or if a quoted cell would contain subsequent rows.

    With other separators, a malformed row is an `UnreadableRecord`. Increases the process-wide `csv.field_size_limit`.
    """
    # The csv module's limit is process-wide, and by default rejects a cell of 128 KiB.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_DOCUMENT_BYTES))
    row_lines: list[str] = []

    def track_lines() -> Iterator[str]:
        for line in lines:
            row_lines.append(line)
            yield line

    reader = csv.reader(track_lines(), delimiter=separator, skipinitialspace=trim, strict=True)
    while True:
        line_number = reader.line_num + 1
        row_lines.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if separator != "\t":
                yield (
                    line_number,
                    UnreadableRecord(f"a quoted cell is not closed properly, by line {reader.line_num}: {error}"),
                )
                continue
        else:
            if len(row_lines) == 1 or separator != "\t" or not any(map(_TSV_ROW_START.search, cells)):
                yield line_number, list(map(str.strip, cells)) if trim else cells
                continue
        yield from enumerate((list(map(str.strip, line.split("\t"))) for line in row_lines), line_number)


def read_delimited(source: InputStream, separators: str) -> Iterator[Chunk]:
    """Read a table, choosing the character of `separators` that gives the most consistent cell count.

    The earliest wins a tie. An Excel `sep=` first line overrides `separators`.
    """
    sample = list(islice(source, SAMPLE_ROWS))
    if sample and (hint := _EXCEL_SEPARATOR_LINE.match(sample[0])):
        separators, sample[0] = hint[1], "\n"
    separator = max(separators, key=lambda candidate: _score_separator(sample, candidate))
    return Table(parse_delimited_rows(chain(sample, source), separator, trim=True), source.name, "line").read_chunks(
        source.report
    )


def _score_separator(sample: list[str], separator: str) -> tuple[int, int]:
    """Return the number of rows that have the most common cell count under `separator`, and that cell count."""
    widths = [
        len(cells)
        for _, cells in parse_delimited_rows(sample, separator, trim=True)
        if isinstance(cells, list) and cells
    ]
    counts = Counter(widths)
    # A cell count that occurs in only one row is considered only if that row is the header.
    scores = [(count, width) for width, count in counts.items() if width > 1 and (count > 1 or width == widths[0])]
    return max(scores, default=(0, 0))
