"""A CSR matrix whose product with a sparse row vector takes time proportional to the entries of the selected rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from deciban.core.arrays import Float64Array, Int32Array, Int64Array, IntArray
from deciban.core.jit import helper, kernel
from deciban.core.pools import ScratchPool
from deciban.ranking.selection import select_top_indices

type SparseVector = tuple[Int64Array, Float64Array]
"""The indices and values of a vector's nonzero entries."""

_NO_COLUMNS = np.zeros(0, np.int64)


class _Workspace(NamedTuple):
    """The shared CSR arrays, followed by the scratch arrays of one thread."""

    row_offsets: Int64Array
    columns: Int32Array
    values: Float64Array
    accumulators: Float64Array
    """The product, by column. All entries are 0 between calls."""
    nonzero_columns: Int64Array
    nonzero_values: Float64Array


class SparseMatrix:
    """A sparse matrix built from coordinate arrays. Its values, and those of the vectors, must be positive."""

    def __init__(self, rows: IntArray, columns: IntArray, values: Float64Array, shape: tuple[int, int]) -> None:
        order = np.argsort(rows, kind="stable")
        row_offsets = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=shape[0]))])
        csr_arrays = row_offsets, columns[order].astype(np.int32), values[order]
        self._workspaces = ScratchPool(partial(_create_workspace, *csr_arrays, shape[1]))

    def gather_product(self, vector: SparseVector, columns: Int64Array) -> Float64Array:
        """Return `(vector @ self)[columns]`."""
        workspace, products = self._workspaces.acquire(), np.empty(len(columns))
        _gather_product(workspace, *vector, columns, products)
        self._workspaces.release(workspace)
        return products

    def select_top_products(
        self, vector: SparseVector, k: int, threshold: float = 0.0, excluded: Int64Array = _NO_COLUMNS
    ) -> SparseVector:
        """Return the `k` largest entries of `vector @ self` that exceed `threshold` and are not in `excluded` columns.

        Ties go to the column that occurs first in the rows of `vector`.
        """
        workspace, columns, products = self._workspaces.acquire(), np.empty(k, np.int64), np.empty(k)
        count = _select_top_products(workspace, *vector, threshold, excluded, columns, products)
        self._workspaces.release(workspace)
        return columns[:count], products[:count]


def _create_workspace(offsets: Int64Array, columns: Int32Array, values: Float64Array, column_count: int) -> _Workspace:
    capacity = min(column_count, len(columns)) + 1
    scratch_arrays = np.zeros(column_count), np.empty(capacity, np.int64), np.empty(capacity)
    return _Workspace(offsets, columns, values, *scratch_arrays)


@kernel(is_hot=True)
def _gather_product(
    workspace: _Workspace, rows: Int64Array, weights: Float64Array, columns: Int64Array, products: Float64Array
) -> None:
    """Write the entries at `columns` of the weighted sum of `rows` to `products`."""
    count = _accumulate_rows(workspace, rows, weights)
    for i in range(len(columns)):
        products[i] = workspace.accumulators[columns[i]]
    for column in workspace.nonzero_columns[:count]:
        workspace.accumulators[column] = 0


@kernel(is_hot=True)
def _select_top_products(
    workspace: _Workspace,
    rows: Int64Array,
    weights: Float64Array,
    threshold: float,
    excluded: Int64Array,
    columns: Int64Array,
    products: Float64Array,
) -> int:
    """Write the largest entries of the weighted sum of `rows` to `columns` and `products`, and return their count."""
    count, accumulators = _accumulate_rows(workspace, rows, weights), workspace.accumulators
    for column in excluded:
        accumulators[column] = 0
    for i in range(count):
        column = workspace.nonzero_columns[i]
        workspace.nonzero_values[i] = accumulators[column] if accumulators[column] > threshold else -np.inf
        accumulators[column] = 0
    count = select_top_indices(workspace.nonzero_values[:count], columns)
    for i in range(count):
        products[i], columns[i] = workspace.nonzero_values[columns[i]], workspace.nonzero_columns[columns[i]]
    return count


@helper
def _accumulate_rows(workspace: _Workspace, rows: Int64Array, weights: Float64Array) -> int:
    """Add the weighted `rows` to the accumulators, list their columns in `nonzero_columns`, and return the count."""
    count, offsets = 0, workspace.row_offsets
    for i in range(len(rows)):
        # Skip a tiny weight: a product that underflows to 0 would let its column be listed twice.
        for entry in range(offsets[rows[i]], offsets[rows[i] + 1] if weights[i] > 1e-100 else 0):
            column = workspace.columns[entry]
            workspace.nonzero_columns[count] = column
            count += workspace.accumulators[column] == 0
            workspace.accumulators[column] += weights[i] * workspace.values[entry]
    return count
