"""Maintains each shard's directory as an ordinary index.

The root manifest lists every segment and deletion of every shard, so renaming it commits all shards. A shard's manifest
is a copy of its entries in the root manifest, written afterwards so that the shard can be opened alone.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from deciban.core.errors import DamagedIndexError, DecibanError
from deciban.storage.directory import MANIFEST, PENDING_MANIFEST, FileSystemDirectory
from deciban.storage.manifest import Manifest, get_shard_directory_name
from deciban.storage.store import Store, delete_unreferenced_files


def sync_shard_directories(root: Path, manifest: Manifest) -> None:
    """Update the shards' manifests and files to match `manifest`, which must be durable.

    I/O errors are ignored, because the next commit tries again.
    """
    for path, shard_manifest in _split_manifest(root, manifest):
        directory = FileSystemDirectory(path)
        with contextlib.suppress(OSError):
            if manifest.generation and _read_segment_entries(directory) != shard_manifest.segments:
                path.mkdir(exist_ok=True)
                directory.write_file(PENDING_MANIFEST, shard_manifest.encode())
                directory.publish_manifest()
            delete_unreferenced_files(directory, shard_manifest)
            if not manifest.generation:
                path.rmdir()  # A first add that failed leaves nothing.


def delete_unreferenced_shard_files(root: Path, manifest: Manifest) -> None:
    """Remove the shards' segment files that `manifest` doesn't name, without writing. I/O errors are ignored."""
    for path, shard_manifest in _split_manifest(root, manifest):
        with contextlib.suppress(OSError):
            delete_unreferenced_files(FileSystemDirectory(path), shard_manifest)


def check_shards(root: Path, manifest: Manifest) -> list[str]:
    """Return the relative paths of the shards' manifests, raising `DamagedIndexError` if one is corrupt.

    A stale or missing manifest is not an error, because a crash can cause either.
    """
    paths = [path for path, _ in _split_manifest(root, manifest) if (path / MANIFEST).exists()]
    for path in paths:
        try:
            Store(FileSystemDirectory(path))
        except DamagedIndexError as error:
            raise DamagedIndexError(f"{error}; it is only a copy, which `deciban merge` writes again") from None
    return [f"{path.name}/{MANIFEST}" for path in paths]


def _split_manifest(root: Path, manifest: Manifest) -> Iterator[tuple[Path, Manifest]]:
    """Yield each shard's directory and manifest."""
    template = replace(manifest, settings=replace(manifest.settings, shard_count=0), is_shard=True, sources=b"")
    for shard_index in range(manifest.settings.shard_count):
        segments = tuple(replace(entry, shard=None) for entry in manifest.segments if entry.shard == shard_index)
        yield root / get_shard_directory_name(shard_index), replace(template, segments=segments)


def _read_segment_entries(directory: FileSystemDirectory) -> object:
    """Return the segments in the manifest of `directory`, or None if it is missing or invalid."""
    try:
        return Store(directory).get_manifest().segments
    except DecibanError:
        return None
