"""Each private part of Numba that `deciban.core.jit` relies on. A failure names what a new Numba release changed."""

import inspect
import pkgutil

import pytest
from numba.core.registry import cpu_target

EXPECTED_PARAMETERS = {
    "numba.core.codegen:JITCodeLibrary.__init__": ["self", "codegen", "name"],
    "numba.core.codegen:JITCodeLibrary._optimize_functions": ["self", "ll_module"],
    "numba.core.codegen:JITCodeLibrary._optimize_final_module": ["self"],
    "numba.core.codegen:JITCodeLibrary._finalize_final_module": ["self"],
    "numba.core.codegen:JITCPUCodegen.magic_tuple": ["self"],
    "numba.core.compiler:CompilerBase.compile_extra": ["self", "func"],
    "numba.core.compiler:CompileResult._reduce": ["self"],
    "numba.core.compiler:CompileResult._rebuild": ["target_context", "libdata"],
    "numba.core.cpu:CPUContext.insert_user_function": ["self", "func", "fndesc", "libs"],
    "numba.core.registry:CPUDispatcher.__init__": ["self", "py_func", "locals", "targetoptions", "pipeline_class"],
    "numba.core.registry:CPUDispatcher.add_overload": ["self", "cres"],
    "numba.core.registry:CPUDispatcher.get_call_template": ["self", "args", "kws"],
    "numba.core.registry:CPUDispatcher.get_compile_result": ["self", "sig"],
    "numba.core.cgutils:do_boundscheck": ["context", "builder", "ind", "dimlen"],
    "numba.core.pythonapi:PythonAPI.numba_array_adaptor": ["self", "ary", "ptr"],
    "numba.core.typing.context:BaseContext.resolve_function_type": ["self", "func", "args", "kws"],
    "numba.cpython.builtins:do_minmax": ["context", "builder", "argtys", "args", "cmpop"],
    "numba.core.imputils:iternext_impl": ["ref_type"],
}


@pytest.mark.parametrize(("name", "expected"), EXPECTED_PARAMETERS.items())
def test_private_function_keeps_its_leading_parameters(name, expected):
    assert list(inspect.signature(pkgutil.resolve_name(name)).parameters)[: len(expected)] == expected


@pytest.mark.parametrize(
    "name", ["numba.core.compiler:Flags.no_compile", "numba.core.cpu:CPUTargetOptions._nrt", "numba:config.DISABLE_JIT"]
)
def test_private_option_exists(name):
    owner, _, attribute = name.rpartition(".")
    assert hasattr(pkgutil.resolve_name(owner), attribute)


@pytest.mark.parametrize("name", ["_tm", "_data_layout"])
def test_code_generator_has_private_attribute(name):
    assert hasattr(cpu_target.target_context.codegen(), name)
