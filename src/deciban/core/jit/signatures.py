"""A kernel's one signature, which its annotations declare, so that it can be compiled before it is called."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, TypeAliasType, get_args, get_origin

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from deciban.core.jit.spans import Span

_SCALAR_TYPES = {bool: types.boolean, int: types.int64, float: types.float64}


class ArrayParameter(NamedTuple):
    """An array among a kernel's arguments, at `path`: the argument's index, then an index into each enclosing tuple."""

    path: tuple[int, ...]
    dtype: np.dtype[Any]
    ndim: int


def get_parameter_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    """Return the Numba type of each parameter of `function`."""
    annotations = inspect.get_annotations(function)
    return tuple(_convert_annotation(annotations[name]) for name in annotations if name != "return")


def find_array_parameters(parameter_types: Sequence[Any], path: tuple[int, ...] = ()) -> list[ArrayParameter]:
    """Return the arrays in `parameter_types`, including those nested in tuples."""
    arrays = []
    for index, numba_type in enumerate(parameter_types):
        if isinstance(numba_type, Span):
            element = numba_type.dtype
            dtype = element.dtype if isinstance(element, types.Record) else np.dtype(element.name)
            arrays.append(ArrayParameter((*path, index), dtype, numba_type.ndim))
        elif isinstance(numba_type, types.BaseTuple):
            arrays += find_array_parameters(numba_type, (*path, index))
    return arrays


def check_arrays(kernel_name: str, parameters: Sequence[ArrayParameter], arguments: Sequence[Any]) -> None:
    """Raise TypeError unless each array in `arguments` is as declared. Compiled code checks only the item size."""
    for path, dtype, ndim in parameters:
        array: Any = arguments
        for index in path:
            array = array[index]
        if array.dtype != dtype or array.ndim != ndim or not array.flags.c_contiguous:
            raise TypeError(
                f"argument {path} of {kernel_name} must be a contiguous {ndim}-dimensional array of {dtype}, "
                f"not {numba.typeof(array)}"
            )


def _convert_annotation(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        return _convert_annotation(annotation.__value__)
    if origin is Annotated and isinstance(arguments[1], np.dtype):
        return Span(numba.from_dtype(arguments[1]))
    if origin is Annotated:
        return Span(_convert_annotation(arguments[0]).dtype, arguments[1])
    if origin is NDArray:
        return Span(numba.from_dtype(np.dtype(arguments[0])))
    if origin is tuple:
        return types.BaseTuple.from_types(list(map(_convert_annotation, arguments)))
    if issubclass(annotation, tuple):
        field_types = map(_convert_annotation, inspect.get_annotations(annotation).values())
        return types.BaseTuple.from_types(list(field_types), annotation)
    return _SCALAR_TYPES[annotation]
