"""The compile command."""

import importlib

from deciban.cli import terminal
from deciban.core.errors import WriteError

_KERNEL_MODULES = ("deciban.index", "deciban.cluster.top_k_merge")
"""Importing these registers every kernel."""


def compile() -> None:
    """Compile all kernels for this machine, so that later commands and programs start quickly.

    In a container, run it while building the image. The cache may then be read-only. NUMBA_CACHE_DIR sets the cache
    directory.

    \b
    Examples:
      deciban compile
      NUMBA_CACHE_DIR=/opt/kernels deciban compile
    """
    from deciban.core.jit import cache, kernels  # Imported lazily so that `--help` does not load Numba.

    for module in _KERNEL_MODULES:
        importlib.import_module(module)
    all_kernels = list(kernels.KERNELS.values())
    compiled_count = kernels.compile_kernels(all_kernels) if cache.find_writable_directory() else 0
    if not all(cache.read_entry(kernel.file_name) for kernel in all_kernels):
        directory = cache.find_writable_directory() or cache.get_cache_directories()[-1]
        raise WriteError(f"can't write the kernel cache in {directory}; set NUMBA_CACHE_DIR to another directory")
    if compiled_count:
        terminal.print_result(
            f"Compiled {terminal.format_count(compiled_count, 'kernel')} into {cache.find_writable_directory()}"
        )
    else:
        terminal.print_result(f"All {len(all_kernels)} kernels are already compiled")
