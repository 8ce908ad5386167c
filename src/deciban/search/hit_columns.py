"""Converts hits and their documents' fields to columns, for pandas and for framework metadata."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any

from numpy.typing import NDArray

from deciban.core.extras import import_extra

_MAX_EXACT_FLOAT_INTEGER = 1 << 53


def rename_reserved_fields[Value](fields: Mapping[str, Value], reserved_names: Collection[str]) -> dict[str, Value]:
    """Return a copy of `fields` in which `_field` is appended to each name in `reserved_names` until it is unused."""
    renamed = {}
    for name, value in fields.items():
        new_name = name
        while new_name in reserved_names or (new_name != name and new_name in fields):
            new_name += "_field"
        renamed[new_name] = value
    return renamed


def make_series(values: Sequence[Any] | NDArray[Any]) -> Any:
    """Return a pandas Series of the inferred dtype, or of dtype object if that would reject or round a value."""
    pandas = import_extra("pandas", "pandas")
    # pandas raises on a signaling NaN whenever it looks for missing values, even in `repr`.
    if isinstance(values, list):
        values = [Decimal("NaN") if isinstance(value, Decimal) and value.is_snan() else value for value in values]
    try:
        series = pandas.Series(values)
    except ValueError, ArithmeticError:  # Arrow strings reject lone surrogates, and floats reject huge integers.
        return pandas.Series(values, dtype=object)
    is_rounded = series.dtype.kind == "f" and any(
        type(value) is int and abs(value) > _MAX_EXACT_FLOAT_INTEGER for value in values
    )
    return pandas.Series(values, dtype=object) if is_rounded else series


def make_data_frame(columns: Mapping[str, Sequence[Any] | NDArray[Any]]) -> Any:
    """Return a pandas DataFrame with one `make_series` per column. Raises MissingExtraError without pandas."""
    frame = import_extra("pandas", "pandas").DataFrame(dict(enumerate(map(make_series, columns.values()))))
    return frame.set_axis(make_series(list(columns)), axis="columns")
