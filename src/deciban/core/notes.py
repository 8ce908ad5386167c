"""Non-fatal messages for the caller of a search: Python warnings, unless an interface collects them."""

import os
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path

from deciban.core.errors import FilterWarning

MAX_NOTES = 10
_PACKAGE_DIRECTORY = f"{Path(__file__).parents[1]}{os.sep}"
_current_collector: ContextVar[NoteCollector | None] = ContextVar("deciban_note_collector", default=None)


class NoteCollector:
    """Collects the first `MAX_NOTES` distinct notes of a `with` block, and passes each to `on_note` as it arrives.

    Unlike `warnings.catch_warnings`, it is safe for concurrent requests.
    """

    def __init__(self, on_note: Callable[[str], None] | None = None) -> None:
        self._on_note = on_note
        self._notes: list[str] = []

    def __enter__(self) -> list[str]:
        self._token = _current_collector.set(self)
        return self._notes

    def __exit__(self, *_: object) -> None:
        _current_collector.reset(self._token)

    def add_note(self, message: str) -> None:
        """Record `message` and pass it to `on_note`, unless it is a duplicate or `MAX_NOTES` are already recorded."""
        if message not in self._notes and len(self._notes) < MAX_NOTES:
            self._notes.append(message)
            if self._on_note:
                self._on_note(message)


def report_note(message: str) -> None:
    """Pass `message` to the active `NoteCollector`, or issue it as a `FilterWarning` if there is none."""
    if collector := _current_collector.get():
        collector.add_note(message)
    else:
        warnings.warn(message, FilterWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
