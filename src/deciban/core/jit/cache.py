"""Kernels' machine code on disk: one checksummed file for each, named by a digest of all that it depends on."""

import contextlib
import functools
import os
import secrets
import tempfile
from pathlib import Path

import numba
import platformdirs
import xxhash

_CHECKSUM_BYTES = 8


def get_cache_directories() -> list[Path]:
    """Return the directories that are read, in order. They needn't be writable."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR).absolute() / "deciban"]
    return [Path(__file__).with_name("__pycache__") / "kernels", platformdirs.user_cache_path("deciban") / "kernels"]


@functools.cache
def find_writable_directory() -> Path | None:
    """Return the first writable cache directory, creating it if necessary, or None. The result is memoized."""
    for directory in get_cache_directories():
        with contextlib.suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
            return directory
    return None


def read_entry(file_name: str) -> bytes | None:
    """Return what `write_entry` stored under `file_name`, or None if it is missing or damaged."""
    for directory in get_cache_directories():
        with contextlib.suppress(OSError):
            contents = (directory / file_name).read_bytes()
            if xxhash.xxh3_64_digest(data := contents[_CHECKSUM_BYTES:]) == contents[:_CHECKSUM_BYTES]:
                return data
    return None


def write_entry(file_name: str, data: bytes) -> None:
    """Store `data` atomically. A failure, such as a full disk, only means that the next process compiles again."""
    if directory := find_writable_directory():
        temporary_path = directory / f"{file_name}.{os.getpid()}-{secrets.token_hex(4)}.tmp"
        with contextlib.suppress(OSError):
            try:
                temporary_path.write_bytes(xxhash.xxh3_64_digest(data) + data)
                temporary_path.replace(directory / file_name)
            finally:
                temporary_path.unlink(missing_ok=True)
