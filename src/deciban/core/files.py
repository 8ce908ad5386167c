"""Output files that appear only once they are complete."""

import gzip
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from deciban.core.errors import InputError


@contextmanager
def open_atomic_output(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 file, gzipped if its suffix is `.gz`, that replaces `path` only if the block succeeds.

    A pipe or device is written directly. Any `OSError` but `BrokenPipeError`, even the block's, becomes `InputError`.
    """
    is_stream = path.exists() and not path.is_file()
    target_path = path.resolve()
    temporary_path = path if is_stream else target_path.with_name(f".{target_path.name}.{secrets.token_hex(4)}.tmp")
    opener: Any = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(temporary_path, "wt", encoding="utf-8", errors="backslashreplace", newline="") as output:
            yield output
        if not is_stream:
            temporary_path.replace(target_path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: can't be written: {error.strerror or error}") from error
    finally:
        if not is_stream and temporary_path.exists():
            temporary_path.unlink()
