"""Reusable scratch objects, each used by one thread at a time."""

from collections.abc import Callable


class ScratchPool[Scratch]:
    """A free list. An object that is not released, as after an exception, is simply dropped."""

    def __init__(self, create: Callable[[], Scratch]) -> None:
        self._create, self._idle = create, list[Scratch]()
        self.release = self._idle.append

    def acquire(self) -> Scratch:
        """Return an idle object, or a new one. Pass it to `release` afterwards."""
        try:
            return self._idle.pop()  # Atomic, so no lock is needed.
        except IndexError:
            return self._create()
