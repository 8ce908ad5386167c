"""Drives Numba's compiler. It and spans.py use private parts of Numba, which tests/compiled lists.

By default Numba optimises every function and generates its machine code, and then does both again for each caller.
Here a helper is only lowered to LLVM IR. A kernel links its helpers' IR, and is optimised and emitted once.
"""

import contextlib
import gc
import operator
import pickle
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import llvmlite
import numba
from llvmlite import binding as llvm
from numba.core import cgutils, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, CompileResult, DefaultPassBuilder
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.cpython.builtins import do_minmax
from numba.extending import intrinsic

COMPILER_LOCK = global_compiler_lock

# Kernels never allocate, so reference counting (`_nrt`) is off: threads would contend for the counts of shared arrays.
_OPTIONS = {"nopython": True, "nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# They serve closures, `with` blocks, literal arguments and array expressions, which kernels don't use.
_SKIPPED_PASSES = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.WithLifting,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.LiteralUnroll,
    typed_passes.NopythonRewrites,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralPropagationSubPipelinePass,
)

_call_signatures: dict[Any, Any] = {}


def _define_extremum(comparison: Any) -> Any:
    """Return `min` or `max` as an intrinsic. Numba's own are compiled as a function for each combination of types."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return do_minmax(context, builder, signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), comparison)

    def find_extremum(context: Any, *values: Any) -> Any:
        return context.unify_types(*values)(numba.types.StarArgTuple.from_types(values)), generate

    return intrinsic(find_extremum)


_INLINE_BUILTINS = {"min": _define_extremum(operator.lt), "max": _define_extremum(operator.gt)}


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Unoptimised LLVM IR, with no machine code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    _optimize_functions = _HelperLibrary._optimize_functions

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal  # So that LLVM may drop the helper's unused arguments.
        # Level 3 with unrolling takes half as long again to compile, and these kernels ran no faster.
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        options.loop_vectorization, options.loop_unrolling = True, False
        pass_builder = llvm.create_pass_builder(self.codegen._tm, options)
        pass_builder.getModulePassManager().run(self._final_module, pass_builder)


class _KernelCompiler(CompilerBase):  # type: ignore[misc]
    library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        namespace = _INLINE_BUILTINS | function.__globals__
        copy = FunctionType(function.__code__, namespace, None, function.__defaults__, function.__closure__)
        copy.__qualname__ = function.__qualname__
        return super().compile_extra(copy)

    def define_pipelines(self) -> list[Any]:
        self.state.library = self.library_class(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [entry for entry in pipeline.passes if entry[0] not in _SKIPPED_PASSES]
        pipeline.finalize()
        return [pipeline]


class _HelperCompiler(_KernelCompiler):
    library_class = _HelperLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        # Callers find a function's IR by its entry point. A helper has none, so any unique object stands in.
        result = super().compile_extra(function)._replace(entry_point=object())
        self.state.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


class HelperDispatcher(CPUDispatcher):  # type: ignore[misc]
    """A function that only kernels can call, compiled for the types that they pass."""

    def __init__(self, function: Callable[..., Any], *, force_inline: bool) -> None:
        options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": force_inline}
        super().__init__(function, {}, options, _HelperCompiler)

    def get_call_template(self, argument_types: Any, keyword_types: Any) -> Any:
        # Numba gives each constant its own type, and would compile the function again for every one passed to it.
        return super().get_call_template(tuple(map(numba.types.unliteral, argument_types)), keyword_types)

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result  # But not in the table of calls from Python.


def compile_function(function: Callable[..., Any], parameter_types: tuple[Any, ...]) -> Any:
    """Compile a kernel, and return Numba's result, whose `entry_point` is callable."""
    with configure_compiler(), _memoize_call_typing():
        return CPUDispatcher(function, {}, _OPTIONS, _KernelCompiler).get_compile_result(
            numba.types.void(*parameter_types).replace(return_type=None)
        )


def serialize_result(result: Any) -> bytes:
    """Return the machine code of a result of `compile_function`, for `load_entry_point`."""
    return pickle.dumps(result._reduce())


def load_entry_point(data: bytes) -> Any:
    """Load the output of `serialize_result`, and return the callable. `data` is unpickled, so it must be trusted."""
    with COMPILER_LOCK:
        return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(data)).entry_point


def describe_target() -> tuple[Any, ...]:
    """Return everything but the source that machine code depends on."""
    config, processor = numba.config, cpu_target.target_context.codegen().magic_tuple()
    return numba.__version__, llvmlite.__version__, processor, _OPTIONS, bool(config.BOUNDSCHECK)


@contextlib.contextmanager
def _memoize_call_typing() -> Iterator[None]:
    """Memoize Numba's resolution of call signatures within the block. The results persist for later blocks.

    Otherwise Numba tries every template of an operator again at each use, in each round of type inference.
    """
    context = cpu_target.typing_context
    resolve = context.resolve_function_type

    def resolve_memoized(function: Any, arguments: Any, keywords: Any) -> Any:
        key = function, tuple(arguments)
        if keywords or isinstance(function, numba.types.Dispatcher):
            return resolve(function, arguments, keywords)
        if key not in _call_signatures:
            _call_signatures[key] = resolve(function, arguments, keywords)
        return _call_signatures[key]

    context.resolve_function_type = resolve_memoized
    try:
        yield
    finally:
        del context.resolve_function_type


@contextlib.contextmanager
def configure_compiler() -> Iterator[None]:
    """Within the block, hold the compiler lock, pause the garbage collector and override NUMBA_DISABLE_JIT.

    The override is needed because kernels can't be interpreted.
    """
    with COMPILER_LOCK:
        is_jit_disabled, is_collecting = numba.config.DISABLE_JIT, gc.isenabled()
        numba.config.DISABLE_JIT = 0
        gc.disable()
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = is_jit_disabled
            if is_collecting:
                gc.enable()
