"""Readers for pandas and Polars data frames and for Parquet files. Records omit their missing cells."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from deciban.core.errors import InputError
from deciban.core.extras import import_extra
from deciban.formats.batches import Document
from deciban.formats.chunks import Chunk, create_chunks
from deciban.formats.streams import InputStream

_ROWS_PER_BATCH = 1024


def read_data_frame(frame: Any) -> Iterator[Chunk] | None:
    """Return the chunks of `frame`, or None if it is not a pandas or Polars data frame.

    Named pandas index levels become columns, and a Polars `LazyFrame` is collected.
    """
    if _is_instance(frame, "pandas", "DataFrame"):
        index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(index_names) if index_names else frame
        columns = list(map(str, frame.columns))
        if len(set(columns)) < len(columns):
            raise InputError("two columns of the frame have the same name")
        return _create_row_chunks(_iterate_pandas_rows(frame, columns), columns)
    if _is_instance(frame, "polars", "LazyFrame"):
        frame = frame.collect()
    if _is_instance(frame, "polars", "DataFrame"):
        return _create_row_chunks(frame.iter_rows(named=True), frame.columns)
    return None


def read_parquet(source: InputStream) -> Iterator[Chunk]:
    """Read the rows of a Parquet file."""
    parquet = import_extra("pyarrow.parquet", "files")
    with source.wrap_errors("a Parquet file"):
        file = parquet.ParquetFile(source.open_seekable())
        rows = (row for batch in file.iter_batches(_ROWS_PER_BATCH) for row in batch.to_pylist())
        yield from _create_row_chunks(rows, file.schema_arrow.names)


def _is_instance(value: object, library: str, class_name: str) -> bool:
    """Return whether `value` is a `library.class_name`, without importing `library`."""
    return isinstance(value, getattr(sys.modules.get(library), class_name, ()))


def _iterate_pandas_rows(frame: Any, columns: list[str]) -> Iterator[Document]:
    for start in range(0, len(frame), _ROWS_PER_BATCH):
        cells = [_convert_pandas_column(column) for _, column in frame.iloc[start : start + _ROWS_PER_BATCH].items()]
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True))


def _convert_pandas_column(column: Any) -> list[Any]:
    """Return the cells of `column` as serializable Python values, with None for missing ones."""
    cells = column.to_numpy(dtype=object, copy=True)
    cells[column.isna().to_numpy()] = None
    pandas = sys.modules["pandas"]
    if {pandas.Timestamp, pandas.Period, pandas.Interval}.isdisjoint(map(type, cells)):
        return list(cells)
    return [_convert_pandas_scalar(cell, pandas) for cell in cells]


def _convert_pandas_scalar(cell: Any, pandas: Any) -> Any:
    if isinstance(cell, pandas.Timestamp):
        return cell.to_pydatetime(warn=False)
    return str(cell) if isinstance(cell, pandas.Period | pandas.Interval) else cell


def _create_row_chunks(rows: Iterable[Document], columns: list[str]) -> Iterator[Chunk]:
    return create_chunks(enumerate(map(_drop_missing_cells, rows), 1), "row", columns)


def _drop_missing_cells(row: Document) -> Document:
    """Return a copy of `row` without the cells that are None or NaN."""
    return {name: cell for name, cell in row.items() if not (cell is None or (type(cell) is float and cell != cell))}
