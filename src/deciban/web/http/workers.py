"""A thread pool that runs requests off the event loop, so that a slow request blocks no other.

Waking a thread for each request, and the resulting contention for the GIL, would cost as much as the searches. So
one active worker drains the queue and delivers the results in a batch. If it stalls on a job, another worker
replaces it.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_STALL_TIMEOUT_SECONDS = 0.02
_MAX_THREADS = 32


class WorkerPool:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MAX_THREADS, "deciban-web")
        self._pending_jobs: deque[tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]]] = deque()
        self._results: deque[tuple[asyncio.Future[Any], Any]] = deque()
        self._active_worker: object | None = None
        """A token that identifies the one worker allowed to take jobs. Only the event loop sets it."""
        self._watchdog: asyncio.TimerHandle | None = None

    def submit[Result](self, job: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
        """Queue `job(*arguments)` and return a future of its result. `job` must not raise."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._pending_jobs.append((future, job, arguments))
        if self._active_worker is None:
            self._start_worker(loop)
        return future

    def _start_worker(self, loop: asyncio.AbstractEventLoop) -> None:
        """Make a new worker the active one, schedule it on a pool thread, and start the stall timer."""
        self._active_worker = object()
        self._watchdog = loop.call_later(_STALL_TIMEOUT_SECONDS, self._check_for_stall, loop)
        # Deferred by one iteration of the loop, so that requests that arrived together are queued first.
        loop.call_soon(self._pool.submit, self._drain_queue, loop, self._active_worker)

    def _drain_queue(self, loop: asyncio.AbstractEventLoop, worker: object) -> None:
        """Run jobs on a pool thread until the queue is empty or `worker` is replaced."""
        while self._active_worker is worker:
            try:
                future, job, arguments = self._pending_jobs.popleft()
            except IndexError:
                break
            self._results.append((future, job(*arguments)))
        if not loop.is_closed():
            loop.call_soon_threadsafe(self._retire_worker, loop, worker)

    def _check_for_stall(self, loop: asyncio.AbstractEventLoop) -> None:
        """Deliver finished results, or replace the active worker if it has finished none since the last check."""
        if self._results:
            self._watchdog = loop.call_later(_STALL_TIMEOUT_SECONDS, self._check_for_stall, loop)
            self._deliver_results()
        else:
            self._retire_worker(loop, self._active_worker)

    def _retire_worker(self, loop: asyncio.AbstractEventLoop, worker: object) -> None:
        """Deliver finished results. If `worker` is active, deactivate it, and start another if jobs are pending."""
        self._deliver_results()
        if self._active_worker is worker and self._watchdog:
            self._watchdog.cancel()
            self._active_worker = None
            if self._pending_jobs:
                self._start_worker(loop)

    def _deliver_results(self) -> None:
        """Set the future of each finished job, unless it was cancelled. Must run on the event loop."""
        while self._results:
            future, result = self._results.popleft()
            if not future.cancelled():
                future.set_result(result)
