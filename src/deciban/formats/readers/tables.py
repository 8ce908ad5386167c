"""Converts table rows to records: detects the header, and names each cell after its column."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_high
from typing import Any

from deciban.core.errors import InputError
from deciban.formats.batches import ReadReport, SkippedInput
from deciban.formats.chunks import Chunk, NumberedRecords, UnreadableRecord, create_chunks
from deciban.formats.ids import ID_FIELDS

Row = tuple[int, Sequence[Any] | UnreadableRecord]
"""A row's number and cells. An empty cell is `""`."""

SAMPLE_ROWS = 50
_KNOWN_COLUMN_NAMES = {*ID_FIELDS, "text"}
_TOTAL_LABELS = {"Total", "TOTAL", "Total:", "Totals", "Subtotal", "Grand total", "Grand Total"}


class Table:
    """A table with a detected header. Error locations are `{name}, {unit} {number}`, as in `books.csv, line 3`."""

    def __init__(self, rows: Iterable[Row], name: str, unit: str) -> None:
        self._unit = unit
        self._location_prefix = f"{name}, {unit}"
        data_rows = (row for row in rows if isinstance(row[1], UnreadableRecord) or _has_data(row[1]))
        sample = list(islice(data_rows, SAMPLE_ROWS))
        start = self._find_header(sample)
        self._title_row_numbers = [number for number, _ in sample[:start]]
        self._header = self._get_cells(sample[start]) if sample else []
        if self._lacks_header(sample[start:]):
            self._header = ["id", "text"]
        else:
            start += 1
        self.columns = _create_column_names(self._header)
        self._rows: Iterator[Row] = chain(sample[start:], data_rows)

    def read_chunks(self, report: ReadReport) -> Iterator[Chunk]:
        """Return the records in chunks. Title rows and total rows are added to `report.skipped`."""
        report.skipped += [
            SkippedInput(f"{self._location_prefix} {number}", "it is above the header")
            for number in self._title_row_numbers
        ]
        return create_chunks(self._iterate_records(report), self._unit, self.columns)

    def _iterate_records(self, report: ReadReport) -> NumberedRecords:
        """Yield numbered records without empty cells. Drops repeated headers, and adds total rows to `report`."""
        columns = self.columns
        for number, cells in self._rows:
            if isinstance(cells, UnreadableRecord):
                yield number, cells
            elif len(cells) > len(columns) and _get_row_width(cells) > len(columns):
                yield (
                    number,
                    UnreadableRecord(f"the row has {_get_row_width(cells)} cells, but the header has {len(columns)}"),
                )
            elif cells[0] in _TOTAL_LABELS and _is_total_row(cells[1:]):
                report.skipped.append(SkippedInput(f"{self._location_prefix} {number}", "it is a row of totals"))
            elif cells != self._header:  # Concatenated files repeat the header.
                yield number, {column: cell for column, cell in zip(columns, cells, strict=False) if cell != ""}

    def _find_header(self, sample: list[Row]) -> int:
        """Return the header's index in `sample`, skipping title rows: those of one or two cells, in a wider table."""
        widths = [_get_row_width(cells) for _, cells in sample if not isinstance(cells, UnreadableRecord)]
        for index, row in enumerate(sample):
            names = [str(cell).lower() for cell in self._get_cells(row) if cell != ""]
            median_width = median_high(widths[index + 1 :] or [0])
            if len(names) > 2 or _KNOWN_COLUMN_NAMES.intersection(names) or widths[index] >= median_width:
                return index
        return 0

    def _lacks_header(self, sample: list[Row]) -> bool:
        """Return whether the first two rows both start with a serial number, as in MS MARCO's `collection.tsv`.

        Raises `InputError` if they do but the table does not have exactly two columns.
        """
        first_cells = [str(cells[0]) for _, cells in sample[:2] if not isinstance(cells, UnreadableRecord)]
        patterns = [re.sub(r"\d+", "0", cell) for cell in first_cells]
        if len(patterns) < 2 or patterns[0] != patterns[1] or "0" not in patterns[0]:
            return False
        if _get_row_width(self._header) != 2:
            raise InputError(
                f"{self._location_prefix} {sample[0][0]}: this looks like data; add a row that names the columns"
            )
        return True

    def _get_cells(self, row: Row) -> Sequence[Any]:
        """Return the cells of `row`. Raises `InputError` if it is unreadable."""
        number, cells = row
        if isinstance(cells, UnreadableRecord):
            raise InputError(f"{self._location_prefix} {number}: {cells.reason}")
        return cells


def _has_data(cells: Sequence[Any]) -> bool:
    """Return whether a row is neither empty nor a Markdown code fence, which pasted tables may include."""
    width = _get_row_width(cells)
    return width > 1 or (width == 1 and not re.fullmatch(r"```\w*", str(cells[0])))


def _is_total_row(cells: Sequence[Any]) -> bool:
    """Return whether `cells` have digits, no letters and at least one empty cell."""
    text = "".join(map(str, cells))
    return "" in cells and any(map(str.isdigit, text)) and not any(map(str.isalpha, text))


def _get_row_width(cells: Sequence[Any]) -> int:
    """Return the cell count, excluding trailing empty cells."""
    count = len(cells)
    while count and cells[count - 1] == "":
        count -= 1
    return count


def _create_column_names(header: Sequence[Any]) -> list[str]:
    """Return unique column names. Empty and duplicate names get their column number."""
    names: dict[str, None] = {}
    for column_number, cell in enumerate(header, 1):
        name = str(cell) or f"column {column_number}"
        while name in names:
            name += f" (column {column_number})"
        names[name] = None
    return list(names)
