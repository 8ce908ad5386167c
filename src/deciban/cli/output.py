"""Opening and validation of output files."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from deciban.core.display import replace_control_characters
from deciban.core.errors import InputError
from deciban.core.files import open_atomic_output


class _SanitizedStdout(io.StringIO):
    """A proxy for stdout that replaces control characters, so that exported text cannot control the terminal."""

    def isatty(self) -> bool:
        return True

    def write(self, text: str) -> int:
        return sys.stdout.write("\n".join(map(replace_control_characters, text.replace("\r\n", "\n").split("\n"))))


@contextmanager
def open_output(path: Path | None, force: bool) -> Iterator[TextIO]:
    """Open `path` for an atomic write, or yield stdout, sanitized on a terminal, if `path` is None or `-`.

    Raises `InputError` if `path` is a non-empty file and `force` is false.
    """
    if path is None or str(path) == "-":
        yield _SanitizedStdout() if sys.stdout.isatty() else sys.stdout
        return
    check_overwrite(path, force)
    with open_atomic_output(path) as output:
        yield output


def check_overwrite(path: Path, force: bool) -> None:
    """Raise `InputError` if `path` is a non-empty file and `force` is false."""
    if not force and path.is_file() and path.stat().st_size:
        raise InputError(f"{path} already exists; replace it with --force")


def validate_plot_paths(*paths: Path | None, force: bool) -> None:
    """Check that `paths` are distinct, have a supported format and may be overwritten, before any plot is written."""
    from deciban.plots.style import format_of

    plot_paths = [path.expanduser() for path in paths if path is not None]
    if len({path.resolve() for path in plot_paths}) < len(plot_paths):
        raise InputError("each plot needs a different output file")
    for path in plot_paths:
        format_of(path)
        check_overwrite(path, force)
