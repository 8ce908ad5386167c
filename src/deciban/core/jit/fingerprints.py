"""Describes all the code that is compiled into a kernel, so that its cache entry changes when that does.

Numba's own cache looks only at the kernel's file: it misses an edit to a callee in another file, and is invalidated by
a comment. Bytecode has no comments or line numbers.
"""

import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]


def describe_dependencies(*roots: Any) -> list[str]:
    """Return a description of `roots`, and of each function, class and constant that they refer to, transitively."""
    descriptions, visited, pending = [], dict[int, Any](), list(roots)
    while pending:
        value = pending.pop()
        if isinstance(value, np.ndarray):
            descriptions.append(f"{value.dtype} {value.tolist()}")
        elif isinstance(value, bool | int | float | str | bytes | tuple | np.generic | np.dtype):
            descriptions.append(repr(value))
        elif isinstance(value, FunctionType | type) or hasattr(value, "__wrapped__"):
            definition = inspect.unwrap(value)
            options = getattr(value, "targetoptions", "")
            descriptions.append(f"{definition.__module__}.{definition.__qualname__} {options}")
            if id(definition) not in visited and definition.__module__.startswith(_PACKAGE):
                visited[id(definition)] = definition
                description, references = _describe_definition(definition)
                descriptions.append(description)
                pending += references
    return descriptions


@functools.cache
def _describe_definition(definition: Any) -> tuple[str, list[Any]]:
    """Return the description of one function or class, and the values that it refers to."""
    if isinstance(definition, type):
        fields = getattr(definition, "_fields", ())
        return repr(fields), [] if fields else [value for value in vars(definition).values() if callable(value)]
    codes = list(_walk_code(definition.__code__))
    names = list(dict.fromkeys(name for code in codes for name in code.co_names))
    references = [definition.__globals__[name] for name in names if name in definition.__globals__]
    for module in [value for value in references if isinstance(value, ModuleType)]:
        if module.__name__.startswith(_PACKAGE):  # As in `characters.LETTER`.
            references += [vars(module)[name] for name in names if name in vars(module)]
    references += [cell.cell_contents for cell in definition.__closure__ or ()]
    return "".join(map(_describe_code, codes)), [*references, definition.__defaults__]


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _describe_code(code: CodeType) -> str:
    constants = code.co_consts[bool(code.co_flags & inspect.CO_HAS_DOCSTRING) :]
    return f"{code.co_code.hex()} {code.co_names} {[value for value in constants if not isinstance(value, CodeType)]}"
