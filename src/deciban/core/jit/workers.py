"""Compiles kernels in worker processes as well as in this one. Numba's compiler holds a lock, so threads can't.

A worker reads kernel names from standard input, and stores each kernel in the cache. `multiprocessing` is not used:
forking is unsafe beside threads, and spawning would run the user's main module again.
"""

import contextlib
import gc
import importlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

_MAX_WORKERS = 3
_DUPLICATION_PENALTY = 4
_WORKER_PROGRAM = "from deciban.core.jit import kernels, workers; workers.serve_requests(kernels.KERNELS)"


class Compilable(Protocol):
    name: str
    """`module:function`."""

    @property
    def dependencies(self) -> list[str]:
        """Descriptions of the functions compiled into it, whose lengths estimate their cost."""

    def compile(self) -> None: ...


class _Scheduler:
    """Gives each process the largest kernel left, preferring one whose helpers that process has already compiled."""

    def __init__(self, kernels: Sequence[Compilable], update_progress: Callable[[int, int], None] | None) -> None:
        self._pending, self._update_progress = list(kernels), update_progress
        self._total_count, self._finished_count = len(kernels), 0
        self._started_code: set[str] = set()
        self._lock = threading.Lock()

    def take_kernels(self) -> Iterator[Compilable]:
        """Yield the kernels for one process. Each counts as finished when the next is requested."""
        local_code: set[str] = set()

        def get_priority(kernel: Compilable) -> int:
            """Return the kernel's code size, less a penalty for helpers that only other processes have compiled."""
            code = set(kernel.dependencies)
            duplicated_code = (code & self._started_code) - local_code
            return sum(map(len, code)) - _DUPLICATION_PENALTY * sum(map(len, duplicated_code))

        while True:
            with self._lock:
                if not self._pending:
                    return
                self._pending.remove(kernel := max(self._pending, key=get_priority))
                local_code.update(kernel.dependencies)
                self._started_code.update(kernel.dependencies)
            yield kernel
            with self._lock:
                self._finished_count += 1
                if self._update_progress:
                    self._update_progress(self._finished_count, self._total_count)


def compile_in_parallel(kernels: Sequence[Compilable], update_progress: Callable[[int, int], None] | None) -> None:
    """Compile `kernels` into the cache, in this process and in workers. A worker's failure is ignored.

    The caller must load each kernel afterwards, and compile any that is missing from the cache.
    """
    scheduler = _Scheduler(kernels, update_progress)

    def feed_worker(worker: subprocess.Popen[str]) -> None:
        assert worker.stdin
        assert worker.stdout
        with contextlib.suppress(OSError):
            if worker.stdout.readline():  # It has started, so nothing is held up by its imports.
                busy_workers.add(worker)
                for kernel in scheduler.take_kernels():
                    print(kernel.name, file=worker.stdin, flush=True)
                    if not worker.stdout.readline():
                        return

    busy_workers = set[subprocess.Popen[str]]()
    with ThreadPoolExecutor(_MAX_WORKERS) as threads, contextlib.ExitStack() as stack:
        workers = [stack.enter_context(_run_worker()) for _ in range(_count_workers(len(kernels)))]
        feeders = {worker: threads.submit(feed_worker, worker) for worker in workers if worker}
        for kernel in scheduler.take_kernels():
            kernel.compile()
        for worker in busy_workers.copy():
            feeders[worker].result()


def serve_requests(kernels: dict[str, Compilable]) -> None:
    """A worker's main loop. It prints a line when it is ready, and after each kernel."""
    gc.disable()  # The process is short-lived, and collecting would take a twentieth of its time.
    print(flush=True)
    for name in map(str.strip, sys.stdin):
        importlib.import_module(name.partition(":")[0])
        kernels[name].compile()
        print(flush=True)


def _count_workers(kernel_count: int) -> int:
    """Return how many worker processes to start: 0 if `sys.executable` is not Python, as in a frozen application."""
    if getattr(sys, "frozen", False) or "python" not in os.path.basename(sys.executable or "").lower():  # noqa: PTH119
        return 0
    return min(_MAX_WORKERS, kernel_count - 1, (os.process_cpu_count() or 1) - 1)


@contextlib.contextmanager
def _run_worker() -> Iterator[subprocess.Popen[str] | None]:
    """Yield a worker, or None if no process can be started. It is killed on exit."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    try:
        worker = subprocess.Popen([sys.executable, "-P", "-c", _WORKER_PROGRAM], env=environment, text=True, **pipes)
    except OSError:
        yield None
        return
    with contextlib.suppress(BrokenPipeError), worker:
        try:
            yield worker
        finally:
            worker.kill()
