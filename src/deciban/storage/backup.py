"""Writes a new index directory from the segments of another index."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from deciban.core.errors import IndexExistsError
from deciban.storage.directory import PENDING_MANIFEST, FileSystemDirectory, sync_directory
from deciban.storage.manifest import Manifest, get_shard_directory_name
from deciban.storage.snapshot import SegmentReader
from deciban.storage.store import list_missing_directories, wrap_write_errors


@contextlib.contextmanager
def create_output_directory(path: Path, shard_count: int) -> Iterator[FileSystemDirectory]:
    """Yield a new or empty directory, with a subdirectory for each shard. If the block fails, undo its writes.

    Raises IndexExistsError if `path` exists and is not an empty directory.
    """
    path = path.expanduser().absolute()
    output, new_directories = FileSystemDirectory(path), list_missing_directories(path)
    with wrap_write_errors(output):
        if not new_directories and (not path.is_dir() or output.list_files()):
            raise IndexExistsError(f"{path} exists and is not an empty directory; choose another path for the copy")
        path.mkdir(parents=True, exist_ok=not new_directories)
        # Exclusive creation: only one of two concurrent copies succeeds.
        (path / PENDING_MANIFEST).touch(exist_ok=False)
        try:
            for directory in new_directories:
                sync_directory(directory.parent)
            for shard in range(shard_count):
                (path / get_shard_directory_name(shard)).mkdir()
            yield output
        except BaseException:
            with contextlib.suppress(OSError):
                for child in path.iterdir():
                    shutil.rmtree(child) if child.is_dir() else child.unlink()
                for directory in new_directories:
                    directory.rmdir()
            raise


def copy_segment(reader: SegmentReader, output: FileSystemDirectory, manifest: Manifest) -> None:
    """Verify a segment and write it to `output`. It is read from its memory map, which outlives its file's removal."""
    container = reader.segment.container
    container.verify_range(0, len(container.body))
    output.write_file(manifest.get_file_name(reader.entry.segment_id, reader.entry.shard), container.data)


def publish_manifest(output: FileSystemDirectory, manifest: Manifest) -> None:
    """Make `output` an index. This comes last, so an interrupted copy can't be mistaken for one."""
    for shard in range(manifest.settings.shard_count):
        sync_directory(Path(output.get_display_name(get_shard_directory_name(shard))))
    output.write_file(PENDING_MANIFEST, manifest.encode())
    output.publish_manifest()
