"""Creates an index's files, and tracks its latest commit."""

import contextlib
import os
import secrets
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path

from deciban.core.errors import (
    DamagedIndexError,
    DecibanError,
    IncompatibleIndexError,
    IndexExistsError,
    IndexLockedError,
    IndexNotFoundError,
    WriteError,
)
from deciban.core.memoization import cached_attribute
from deciban.storage.container import Container
from deciban.storage.directory import LOCK, MANIFEST, PENDING_MANIFEST, Directory, sync_directory
from deciban.storage.manifest import Manifest, SegmentEntry, Settings, decode_manifest
from deciban.storage.segment import Segment
from deciban.storage.snapshot import SegmentReader, Snapshot


class Commit:
    """One manifest. Its segments are opened on first use, so opening an index takes constant time."""

    def __init__(self, directory: Directory, cached_readers: dict[str, SegmentReader]) -> None:
        self._directory = directory
        self.open_readers = cached_readers
        """The open readers by segment id, which the next commit reuses."""
        try:
            # Read before the manifest, so that a commit between the two is detected.
            self.signature: Hashable = directory.get_commit_signature()
            self.manifest = decode_manifest(directory.read_manifest(), directory.get_display_name(MANIFEST))
        except FileNotFoundError, NotADirectoryError:
            raise _make_missing_manifest_error(directory) from None

    @cached_attribute
    def snapshot(self) -> Snapshot:
        readers = open_readers(self._directory, self.manifest, self.manifest.segments, self.open_readers)
        self.open_readers = {reader.entry.segment_id: reader for reader in readers}
        return Snapshot(readers, self.manifest.settings)


class Store:
    """An index directory. It detects commits by other processes through the manifest's signature."""

    def __init__(self, directory: Directory) -> None:
        self.directory = directory
        self._commit = Commit(directory, {})

    def get_manifest(self) -> Manifest:
        """Return the manifest of the latest commit."""
        return self._get_latest_commit().manifest

    def get_snapshot(self) -> Snapshot:
        """Return the snapshot of the latest commit."""
        try:
            return self._get_latest_commit().snapshot
        except FileNotFoundError:
            return self.open_latest_commit().snapshot

    def open_latest_commit(self) -> Commit:
        """Return the latest commit with its segments open, retrying if a concurrent merge removed one.

        Raises DamagedIndexError if a segment file of the latest manifest is missing.
        """
        commit = self._get_latest_commit()
        while True:
            try:
                commit.snapshot  # noqa: B018
            except FileNotFoundError as error:
                # A merge may have removed the file since the manifest was read.
                stale, commit = commit, self.reload_manifest()
                if commit.manifest == stale.manifest:
                    raise DamagedIndexError(f"{error.filename} is missing from the index") from None
            else:
                return commit

    def reload_manifest(self, readers: dict[str, SegmentReader] | None = None) -> Commit:
        """Read the manifest again, reusing `readers` or, by default, all the open readers.

        Returns the new current commit. Raises IncompatibleIndexError if the index's settings have changed.
        """
        commit = Commit(self.directory, self._commit.open_readers if readers is None else readers)
        if commit.manifest.settings != self._commit.manifest.settings:
            raise IncompatibleIndexError(f"{self.directory.path} is now an index with other settings; open it again")
        self._commit = commit
        return commit

    def release_segments(self) -> None:
        """Drop the references to the open segments, so that their files can be unmapped.

        This reloads the manifest. If that raises a DecibanError, it is suppressed and the segments stay open.
        """
        with contextlib.suppress(DecibanError):
            self.reload_manifest({})

    def discard_if_empty(self, timeout: float, new_directories: list[Path]) -> None:
        """Delete the index if it has had no commit since `create_store`, suppressing OSError and DecibanError.

        `timeout` is the write lock timeout in seconds. `new_directories`, innermost first, are removed if empty.
        """
        with contextlib.suppress(OSError, DecibanError):
            with self.directory.hold_write_lock(timeout):
                manifest = self.reload_manifest().manifest
                if manifest.generation:
                    return
                delete_unreferenced_files(self.directory, manifest)
                self.directory.remove_file(MANIFEST)
            _remove_empty_directories(self.directory, new_directories)

    def __reduce__(self) -> tuple[type[Store], tuple[Directory]]:
        return Store, (self.directory,)

    def _get_latest_commit(self) -> Commit:
        commit = self._commit
        try:
            if self.directory.get_commit_signature() == commit.signature:
                return commit
        except OSError:
            pass  # Reloading raises a more specific error.
        return self.reload_manifest()


def open_readers(
    directory: Directory,
    manifest: Manifest,
    entries: Iterable[SegmentEntry],
    cached_readers: Mapping[str, SegmentReader],
) -> list[SegmentReader]:
    """Return a reader for each of `entries`, reusing the segments of `cached_readers`, which is keyed by segment id."""
    readers = [
        (entry, cached_readers.get(entry.segment_id) or open_reader(directory, manifest, entry)) for entry in entries
    ]
    return [reader if reader.entry == entry else SegmentReader(entry, reader.segment) for entry, reader in readers]


def open_reader(directory: Directory, manifest: Manifest, entry: SegmentEntry) -> SegmentReader:
    name = manifest.get_file_name(entry.segment_id, entry.shard)
    return SegmentReader(
        entry,
        Segment(
            Container(directory.map_file(name), directory.get_display_name(name), entry.file_bytes, entry.checksum)
        ),
    )


def create_store(directory: Directory, settings: Settings, timeout: float) -> Store:
    """Create an empty index in a missing or empty directory. A failure leaves no index.

    `timeout` is the write lock timeout in seconds. Raises IndexExistsError if the path is in use.
    """
    with wrap_write_errors(directory):
        _require_empty_directory(directory)
        new_directories = list_missing_directories(directory.path)
        try:
            if directory.path:
                directory.path.mkdir(parents=True, exist_ok=True)
            for path in new_directories:
                sync_directory(path.parent)
            with directory.hold_write_lock(timeout):
                _require_empty_directory(directory)  # Another process may have created an index since the first check.
                _publish_first_manifest(directory, Manifest(secrets.token_hex(4), settings))
        except IndexExistsError, IndexLockedError:
            raise
        except BaseException:
            _remove_empty_directories(directory, new_directories)
            raise
    return Store(directory)


def delete_unreferenced_files(directory: Directory, manifest: Manifest) -> None:
    """Delete files left by merges and failed writers. `manifest` must be durable, and the write lock held."""
    referenced_files = set(manifest.list_file_names())
    for name in directory.list_files():
        if name not in referenced_files and (name == PENDING_MANIFEST or manifest.is_segment_file(name)):
            directory.remove_file(name)


@contextlib.contextmanager
def wrap_write_errors(directory: Directory) -> Iterator[None]:
    """Convert an OSError to a WriteError that names the index."""
    try:
        yield
    except DecibanError:
        raise
    except OSError as error:
        write_error = WriteError(f"can't write to the index {directory.path}: {error.strerror or error}")
        write_error.errno = error.errno
        raise write_error from error


def list_missing_directories(path: Path | None) -> list[Path]:
    """Return `path` and its ancestors that don't exist, innermost first."""
    # `Path.exists` raises for a name that is too long.
    return [directory for directory in (path, *path.parents) if not os.path.exists(directory)] if path else []  # noqa: PTH110


def _publish_first_manifest(directory: Directory, manifest: Manifest) -> None:
    """Publish the manifest of a new index, removing it again on failure."""
    try:
        directory.write_file(PENDING_MANIFEST, manifest.encode())
        directory.publish_manifest()
    except BaseException:
        directory.remove_file(PENDING_MANIFEST)
        directory.remove_file(MANIFEST)
        raise


def _remove_empty_directories(directory: Directory, new_directories: list[Path]) -> None:
    """Remove the lock file if it is the only file, and then each of `new_directories` that is empty."""
    with contextlib.suppress(OSError):
        if directory.list_files() == [LOCK]:
            directory.remove_file(LOCK)
    for path in new_directories:
        with contextlib.suppress(OSError):
            path.rmdir()


def _require_empty_directory(directory: Directory) -> None:
    """Raise IndexExistsError unless `directory` is missing, or empty apart from a lock file and a pending manifest."""
    path = directory.path
    if path is None or not path.exists():
        return
    if (path / MANIFEST).exists():
        raise IndexExistsError(f"{path} is already an index; open it, or choose another path")
    if not path.is_dir() or set(directory.list_files()) - {PENDING_MANIFEST, LOCK}:
        raise IndexExistsError(f"{path} exists and is not an empty directory; choose another path for the index")


def _make_missing_manifest_error(directory: Directory) -> DecibanError:
    """Return a DamagedIndexError if `directory` has segment files, and otherwise an IndexNotFoundError."""
    if directory.path and directory.path.is_dir() and any(name.endswith(".segment") for name in directory.list_files()):
        return DamagedIndexError(f"{directory.get_display_name(MANIFEST)} is missing from the index")
    return IndexNotFoundError(f"there is no index at {directory.path}")
