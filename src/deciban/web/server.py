"""The Uvicorn server: listening, kernel warm-up, worker processes and graceful shutdown."""

import asyncio
import contextlib
import gc
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from itertools import islice
from multiprocessing.process import BaseProcess
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from deciban.core.errors import InputError
from deciban.index import Index
from deciban.query.beliefs import Need
from deciban.query.parsers import parse
from deciban.review import Review
from deciban.storage.fields import extract_field_instances
from deciban.web.http.cancellation import cancel_pending_searches
from deciban.web.http.guard import is_loopback

_MAX_DEFAULT_PROCESSES = 4
_SHUTDOWN_GRACE_SECONDS = 10
"""How long requests may run after shutdown begins."""
_SEARCH_GRACE_SECONDS = 1
"""How long searches may run after shutdown begins, before they are cancelled."""
_SWITCH_INTERVAL_SECONDS = 0.001
"""A search releases the GIL dozens of times, and may wait this long for it each time while a slow request runs."""


def create_listener(host: str, port: int, *, has_token: bool) -> socket.socket:
    """Bind a listening socket. Call this before slow work such as indexing, so that a bad address fails early.

    Raises:
        InputError: If `host` is not a loopback address and `has_token` is false, or if binding fails.
    """
    if not has_token and not is_loopback(host):
        raise InputError(f"listening on {host or 'every address'} needs a token; set DECIBAN_TOKEN or pass --token")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError is raised for a host name that can't be encoded.
        reason = (
            os.strerror(error_number) if (error_number := getattr(error, "errno", None) or 0) > 0 else "unknown host"
        )
        raise InputError(f"can't listen on {host}, port {port}: {reason.lower()}") from None


def run_server(
    app: ASGIApp, index: Index, listener: socket.socket, on_ready: Callable[[], None], processes: int | None = None
) -> None:
    """Serve until SIGINT or SIGTERM, then cancel slow searches, let other requests finish, and return.

    It warms up the kernels, forks to a total of `processes` processes, and calls `on_ready` before serving. Its signal
    handlers, thread switch interval and `gc.freeze` remain in effect afterwards.
    """
    process_count = _get_process_count(index, processes)
    warm_up_kernels(index)
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_GRACE_SECONDS,
    )
    server = _Server(config)
    # Uvicorn re-raises the signal after it stops. These handlers make that harmless, and catch early signals.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(ValueError):  # Not the main thread.
            signal.signal(signal_number, server.handle_exit)
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    gc.freeze()  # Otherwise a full collection would block every request while it scans Numba's objects.
    # Forking after the warm-up lets the children start immediately and share the kernels' memory.
    server.child_processes = [_fork_server(server, listener) for _ in range(process_count - 1)]
    try:
        on_ready()
        server.run([listener])
    finally:
        for process in server.child_processes:
            process.terminate()
            process.join()


def warm_up_kernels(index: Index) -> None:
    """Compile or load the kernels that the page uses, so that no request waits for them.

    The queries use words from a stored document, because a search without hits skips most kernels.
    """
    for external_id, document in islice(index.documents(), 1):
        texts = extract_field_instances([document], index.info().fields, None)[1]
        tokens = index.analyze(max(texts, key=len, default="")[:1000] + " café")
        words = " ".join([token.text for token in tokens if token.text.isalnum() and not token.stop][:3]) or "word"
        for query in (words, Need(words, parse(f'"{words}" OR "{words}"~5', "boolean"))):
            for hit in index.search(query, relevant=[external_id])[:1] + index.search(query)[:1]:
                _ = hit.snippet
            index.count(query)
            index.explain(query, external_id)
        review = Review(index, words)
        review.next()
        review.progress()


class _Server(uvicorn.Server):
    """A Uvicorn server that also stops its child processes and cancels running searches on shutdown."""

    child_processes: Sequence[BaseProcess] = ()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        for process in self.child_processes:
            process.terminate()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(_SEARCH_GRACE_SECONDS, cancel_pending_searches)
        await super().shutdown(sockets)


def _get_process_count(index: Index, requested_count: int | None) -> int:
    """Return `requested_count` or its default. Raise `InputError` if several lack Linux or an index on disk."""
    if sys.platform == "linux" and index.path is not None:
        # A forked process can't share its parent's Ray connection, and would start or join another cluster.
        return requested_count or (
            1 if index.info().shards else min(len(os.sched_getaffinity(0)), _MAX_DEFAULT_PROCESSES)
        )
    if requested_count in (None, 1):
        return 1
    requirement = "Linux" if index.path else "an index on disk, through which they share judgments"
    raise InputError(f"serving with {requested_count} processes needs {requirement}")


def _fork_server(server: uvicorn.Server, listener: socket.socket) -> BaseProcess:
    """Start a forked process that runs `server` on `listener`."""

    def wait_for_parent_exit() -> None:
        """Stop this child when the parent exits, even by SIGKILL, so that the port is released."""
        if parent := multiprocessing.parent_process():
            parent.join()
        server.should_exit = True

    def run_child() -> None:
        threading.Thread(target=wait_for_parent_exit, daemon=True).start()
        server.run([listener])

    process = multiprocessing.get_context("fork").Process(target=run_child, daemon=True)
    process.start()
    return process
