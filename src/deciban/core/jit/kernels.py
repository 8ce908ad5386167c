"""Kernels: functions that Numba compiles on first use, and whose machine code is cached on disk.

Kernels are serial and release the GIL, so threads run them side by side. They never allocate: callers pass in every
array. A kernel's annotations declare its one signature.
"""

import enum
import functools
import logging
import sysconfig
from collections.abc import Callable, Iterable
from typing import Any, cast

import numba
import xxhash
from numba.extending import register_jitable

from deciban.core.deadline import pause_deadline
from deciban.core.display import show_progress
from deciban.core.jit import cache, compiler, spans
from deciban.core.jit.fingerprints import describe_dependencies
from deciban.core.jit.signatures import check_arrays, find_array_parameters, get_parameter_types
from deciban.core.jit.workers import compile_in_parallel


class Feature(enum.Enum):
    """Kernels that are needed together. When one is missing from the cache, all are compiled, in parallel."""

    INDEXING = enum.auto()
    SEARCH = enum.auto()
    RERANKING = enum.auto()
    SNIPPETS = enum.auto()


KERNELS: dict[str, Kernel] = {}
"""Every cacheable kernel of the modules imported so far, by name."""


class Kernel:
    """One function, and its machine code once that is loaded or compiled."""

    def __init__(self, function: Callable[..., Any], feature: Feature | None, is_cached: bool) -> None:
        self.function, self.feature, self.is_cached = function, feature, is_cached
        self.name = f"{function.__module__}:{function.__qualname__}"
        self.entry_point: Any = None

    @functools.cached_property
    def parameter_types(self) -> tuple[Any, ...]:
        return get_parameter_types(self.function)

    @functools.cached_property
    def dependencies(self) -> list[str]:
        return describe_dependencies(self.function)

    @functools.cached_property
    def file_name(self) -> str:
        """The name of the cache entry, which changes with the toolchain, the signature and the compiled code."""
        key = f"{_describe_toolchain()} {self.parameter_types} {self.dependencies}"
        return f"{self.function.__qualname__}-{xxhash.xxh3_128_hexdigest(key.encode())}.kernel"

    def prepare(self) -> Any:
        """Return the entry point, after loading or compiling it if necessary. The current deadline is paused meanwhile.

        A cache miss also compiles the other kernels of the same `feature`.
        """
        with pause_deadline(), compiler.COMPILER_LOCK:
            if not self.load():
                is_grouped = self.feature is not None and self.is_cached
                compile_kernels(get_kernels([self.feature]) if is_grouped else [self])
            return self.entry_point

    def load(self) -> bool:
        """Load the machine code from the cache, unless it is loaded. Return whether the kernel can now be called."""
        if self.entry_point is None and self.is_cached and (data := cache.read_entry(self.file_name)):
            self.entry_point = compiler.load_entry_point(data)
        return self.entry_point is not None

    def compile(self) -> None:
        """Compile the kernel even if it is loaded, set `entry_point`, and write it to the disk cache if `is_cached`."""
        result = compiler.compile_function(self.function, self.parameter_types)
        self.entry_point = result.entry_point
        if self.is_cached:
            cache.write_entry(self.file_name, compiler.serialize_result(result))


def kernel[Function: Callable[..., Any]](
    feature: Feature | None = None, *, is_hot: bool = False, is_cached: bool = True
) -> Callable[[Function], Function]:
    """Return a decorator for a function that Python calls, and kernels don't.

    Args:
        feature: The kernels to compile it with. By default it is compiled alone.
        is_hot: It runs for every query, so its arrays' types are checked only under NUMBA_BOUNDSCHECK=1.
        is_cached: False if it has code from outside this package, whose changes wouldn't be noticed.
    """

    def decorate(function: Function) -> Function:
        compiled = Kernel(function, feature, is_cached)
        if is_cached:
            KERNELS[compiled.name] = compiled
        get_array_parameters = functools.cache(lambda: find_array_parameters(compiled.parameter_types))

        def call_unchecked(*arguments: Any) -> Any:
            return (compiled.entry_point or compiled.prepare())(*arguments)

        def call_checked(*arguments: Any) -> Any:
            check_arrays(compiled.name, get_array_parameters(), arguments)
            return call_unchecked(*arguments)

        return cast(Function, call_unchecked if is_hot and not numba.config.BOUNDSCHECK else call_checked)

    return decorate


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function that only kernels can call. It is compiled with them, for the argument types that they pass."""
    return cast(Function, compiler.HelperDispatcher(function, force_inline=False))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function as `helper` does, and force it to be inlined. It is for small functions in inner loops."""
    return cast(Function, compiler.HelperDispatcher(function, force_inline=True))


def callable_from_kernels[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a function that stays plain Python for other callers."""
    return cast(Function, register_jitable(forceinline=True, error_model="numpy")(function))


def get_kernels(features: Iterable[Feature | None]) -> list[Kernel]:
    """Return the cacheable kernels of `features`, from the modules imported so far. None selects ungrouped kernels."""
    return [kernel for feature in features for kernel in KERNELS.values() if kernel.feature is feature]


def compile_kernels(kernels: Iterable[Kernel]) -> int:
    """Make `kernels` ready to call, and return how many were not in the cache."""
    with compiler.COMPILER_LOCK:
        missing = [kernel for kernel in kernels if not kernel.load()]
        if not missing:
            return 0
        with compiler.configure_compiler(), show_progress("Compiling for this machine") as update_progress:
            if missing[0].is_cached and _check_cache_is_writable():
                compile_in_parallel(missing, update_progress)
            for index, kernel in enumerate(missing):
                if not kernel.load():  # Any that a worker failed to compile or store, too.
                    if update_progress:
                        update_progress(index, len(missing))
                    kernel.compile()
        return len(missing)


@functools.cache
def _check_cache_is_writable() -> bool:
    """Return whether a cache directory is writable, and log a warning, once per process, if none is."""
    if cache.find_writable_directory():
        return True
    logging.getLogger("deciban").warning(
        "Every process will compile deciban's kernels again, since %s is not writable. Set NUMBA_CACHE_DIR to a "
        "writable directory, or run `deciban compile` as a user who can write there.",
        cache.get_cache_directories()[-1],
    )
    return False


@functools.cache
def _describe_toolchain() -> str:
    pipeline = describe_dependencies(*filter(callable, [*vars(compiler).values(), *vars(spans).values()]))
    return f"{sysconfig.get_config_var('EXT_SUFFIX')} {compiler.describe_target()} {pipeline}"
