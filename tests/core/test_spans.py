"""Arrays behave in kernels as they do in NumPy, for the operations that kernels may use."""

from typing import Annotated

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deciban.core.arrays import Int64Array, RecordArray, UInt32Matrix
from deciban.core.jit import kernel

PAIR = np.dtype([("key", np.int32), ("value", np.float64)], align=True)


def digest_slices(cube: Annotated[Int64Array, 3], start: int, stop: int, output: Int64Array) -> int:
    count = 0
    for matrix in cube[start:stop]:
        for row in range(matrix.shape[0]):
            for value in matrix[row][start:]:
                output[count] = value + len(matrix[:stop]) + matrix[row, 0] * cube[0, row][0]
                count += 1
    return count


def reverse_records(records: Annotated[RecordArray, PAIR], output: Annotated[RecordArray, PAIR]) -> None:
    for index in range(len(records)):
        output[len(records) - 1 - index] = records[index]
        records[index]["key"] += 1


def get_slice_item(matrix: UInt32Matrix, start: int, row: int, column: int) -> int:
    return matrix[start:][row, column]


compile_uncached = kernel(is_cached=False)
compiled_digest_slices = compile_uncached(digest_slices)


@given(st.tuples(*[st.integers(1, 5)] * 3), st.integers(0, 7), st.integers(0, 7))
def test_slices_indexes_and_iteration_equal_numpy(shape, start, stop):
    cube = np.random.default_rng(0).integers(1000, size=shape)
    actual, expected = np.zeros((2, cube.size), np.int64)
    assert compiled_digest_slices(cube, start, stop, actual) == digest_slices(cube, start, stop, expected)
    assert actual.tolist() == expected.tolist()


def test_records_are_copied_by_assignment_and_changed_in_place():
    records, output = np.array([(1, 0.5), (2, 1.5)], PAIR), np.zeros(2, PAIR)
    compile_uncached(reverse_records)(records, output)
    assert (records.tolist(), output.tolist()) == ([(2, 0.5), (3, 1.5)], [(2, 1.5), (1, 0.5)])


@pytest.mark.parametrize(
    "cube", [np.zeros((2, 2, 2)), np.zeros((2, 2), np.int64), np.zeros((2, 2, 4), np.int64)[:, :, ::2]]
)
def test_array_of_another_dtype_rank_or_layout_is_refused(cube):
    with pytest.raises(TypeError, match="contiguous 3-dimensional array of int64"):
        compiled_digest_slices(cube, 0, 1, np.zeros(16, np.int64))


def test_bounds_checks_refuse_negative_and_large_indexes(monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    get_item, matrix = compile_uncached(get_slice_item), np.arange(6, dtype=np.uint32).reshape(2, 3)
    assert get_item(matrix, 1, 0, 2) == 5
    for arguments in [(1, 1, 0), (0, 0, 3), (0, -1, 0), (0, 1, -1), (-1, 0, 0)]:
        with pytest.raises(IndexError):
            get_item(matrix, *arguments)
