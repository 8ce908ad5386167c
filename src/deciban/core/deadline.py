"""Timeouts and cancellation: long loops call `check_deadline` between steps.

The deadline is in a context variable, so that no function between the caller and the loop has to pass it on.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Self

from deciban.core.errors import SearchCancelledError, SearchTimeoutError

DEFAULT_SERVER_TIMEOUT = 10.0
"""Seconds for each search of the HTTP and MCP servers."""

_current_deadline: ContextVar[Deadline | None] = ContextVar("deciban_deadline", default=None)


class Deadline:
    """Limits a `with` block to `timeout` seconds from construction. The deadlines of enclosing blocks still apply."""

    __slots__ = ("_expires_at", "_is_cancelled", "_parent", "_timeout", "_token")

    def __init__(self, timeout: float | None = None) -> None:
        self._timeout = timeout
        self._expires_at = math.inf if timeout is None else monotonic() + timeout
        self._is_cancelled = False
        self._parent: Deadline | None = None

    def __enter__(self) -> Self:
        self._parent = _current_deadline.get()
        self._token = _current_deadline.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current_deadline.reset(self._token)

    def cancel(self) -> None:
        """Make the block's next check raise. Any thread may call this."""
        self._is_cancelled = True

    def check(self) -> None:
        """Raise `SearchCancelledError` or `SearchTimeoutError` if this or an enclosing deadline has ended."""
        if self._is_cancelled:
            raise SearchCancelledError("the search was cancelled")
        if monotonic() >= self._expires_at:
            raise SearchTimeoutError(f"the search exceeded its timeout of {self._timeout:g} seconds")
        if self._parent is not None:
            self._parent.check()

    def extend(self, seconds: float) -> None:
        """Postpone this deadline and every enclosing one by `seconds`."""
        self._expires_at += seconds
        if self._parent is not None:
            self._parent.extend(seconds)

    def get_remaining_seconds(self) -> float:
        """Return the time until the earliest of this and the enclosing deadlines: 0 if past, infinity if unlimited."""
        remaining = max(0.0, self._expires_at - monotonic())
        return remaining if self._parent is None else min(remaining, self._parent.get_remaining_seconds())


def check_deadline() -> None:
    """Raise `SearchTimeoutError` or `SearchCancelledError` if the current search must stop.

    Call it only where an exception leaves shared caches consistent.
    """
    if (deadline := _current_deadline.get()) is not None:
        deadline.check()


@contextmanager
def pause_deadline() -> Iterator[None]:
    """Exclude a block from the current timeout. It is for work that a process does once, such as compiling."""
    started_at = monotonic()
    try:
        yield
    finally:
        if (deadline := _current_deadline.get()) is not None:
            deadline.extend(monotonic() - started_at)


def get_remaining_seconds() -> float | None:
    """Return the time until the current deadline, or None if there is none."""
    deadline = _current_deadline.get()
    remaining = math.inf if deadline is None else deadline.get_remaining_seconds()
    return None if remaining == math.inf else remaining
