"""Readers that convert files and Python objects to documents, document export, and experiment file formats."""

from importlib import import_module
from typing import TYPE_CHECKING

from deciban.formats.batches import LOCATION_FIELD as LOCATION_FIELD
from deciban.formats.batches import Batch as Batch
from deciban.formats.batches import Document as Document
from deciban.formats.batches import ReadOptions as ReadOptions
from deciban.formats.batches import ReadReport as ReadReport
from deciban.formats.batches import SkippedInput as SkippedInput
from deciban.formats.ids import to_id as to_id

if TYPE_CHECKING:
    from deciban.formats.directories import find_files as find_files
    from deciban.formats.directories import has_visible_files as has_visible_files
    from deciban.formats.directories import read_directory_file as read_directory_file
    from deciban.formats.files import read_file as read_file
    from deciban.formats.records import read_records as read_records
    from deciban.formats.registry import FORMAT_NAMES as FORMAT_NAMES

# The readers are imported on first use, which keeps them out of a search's startup time.
_LAZY_MODULES = {
    "FORMAT_NAMES": "registry",
    "find_files": "directories",
    "has_visible_files": "directories",
    "read_file": "files",
    "read_directory_file": "directories",
    "read_records": "records",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
