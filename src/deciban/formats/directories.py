"""Lists the files of a directory, and reads them with more lenient error handling than explicitly named files."""

import os
import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from pathspec import GitIgnoreSpec

from deciban.core.errors import InputError, MissingExtraError
from deciban.formats.batches import Batch, ReadOptions, ReadReport, SkippedInput
from deciban.formats.files import BlankFileError, read_file
from deciban.formats.registry import UnknownFormatError
from deciban.formats.validation import BadRecordError

_MANIFEST_FILE = "deciban.manifest"
_BEIR_CORPUS_FILES = {"corpus.jsonl", "corpus.jsonl.gz"}
_BEIR_MARKER_FILES = {"queries.jsonl", "queries.jsonl.gz", "qrels"}
_MAX_BUFFERED_BYTES = 16 << 20

_IgnoreRules = list[tuple[Path, GitIgnoreSpec]]
"""The applicable `.gitignore` files, each with its directory, innermost first."""


def find_files(directory: str | PathLike[str], report: ReadReport) -> Iterator[Path]:
    """Yield the regular files under `directory` in path order, except hidden and git-ignored files and indexes.

    Paths that can't be listed are added to `report.skipped`.
    """
    visited: set[str] = set()
    stack: list[tuple[Path, _IgnoreRules]] = [(Path(directory), [])]
    while stack:
        path, rules = stack.pop()
        try:
            if path.is_file():
                yield path
            elif path.is_dir() and (real_path := os.path.realpath(path)) not in visited:
                visited.add(real_path)
                stack += reversed(_list_children(path, rules))
            elif not path.exists():
                report.skipped.append(SkippedInput(str(path), "it does not exist, or is a broken symbolic link"))
        except OSError as error:
            report.skipped.append(SkippedInput(str(path), str(error.strerror)))


def has_visible_files(directory: Path) -> bool:
    """Return whether `directory` has a non-hidden file at any depth, including files that `find_files` omits."""
    for _, subdirectories, files in directory.walk():
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        if any(not name.startswith(".") for name in files):
            return True
    return False


def read_directory_file(
    path: str | PathLike[str], name: str, options: ReadOptions, report: ReadReport, *, is_atomic: bool = False
) -> Iterator[Batch]:
    """Read a file as `read_file` does, but report it as skipped if it is unreadable or has no documents.

    An invalid record (except in a `.json` file) or an error after the first batch raises unless `options.skip_bad` is
    set; `UnknownFormatError` always does. If `is_atomic` is true, a file that fails partway yields no documents.
    """
    has_documents = False
    try:
        for batch in (_read_atomically if is_atomic else read_file)(path, name, options, report):
            has_documents = True
            yield batch
    except (InputError, MissingExtraError) as error:
        # A .json file in a directory is as likely to contain settings as documents.
        is_bad_record = isinstance(error, BadRecordError) and Path(path).suffix.lower() != ".json"
        is_partially_read = has_documents and not options.skip_bad
        if is_bad_record or is_partially_read or isinstance(error, UnknownFormatError):
            raise
        report.skipped.append(SkippedInput(name, str(error).removeprefix(name).lstrip(",: ")))
        (report.empty_files if isinstance(error, BlankFileError) else report.failed_files).add(name)
    else:
        if not has_documents:
            report.skipped.append(SkippedInput(name, "the file holds no documents"))


def _read_atomically(path: str | PathLike[str], name: str, options: ReadOptions, report: ReadReport) -> Iterator[Batch]:
    """Raise any error before yielding a batch. A file that is too large to buffer is read twice."""
    trial_report, batches, byte_count = ReadReport(), [], 0
    for batch in read_file(path, name, options, trial_report):
        byte_count += sum(map(len, batch.packed))
        if byte_count <= _MAX_BUFFERED_BYTES:
            batches.append(batch)
    if byte_count > _MAX_BUFFERED_BYTES:
        batches.clear()
        yield from read_file(path, name, options, report)
    else:
        report.merge_report(trial_report)
        yield from batches


def _list_children(directory: Path, rules: _IgnoreRules) -> list[tuple[Path, _IgnoreRules]]:
    """Return the entries of `directory` to visit: none for an index, and only the corpus for a BEIR dataset."""
    names = {path.name for path in directory.iterdir()}
    if _MANIFEST_FILE in names:
        return []
    if names & _BEIR_CORPUS_FILES and names & _BEIR_MARKER_FILES:
        return [(directory / min(names & _BEIR_CORPUS_FILES), rules)]
    if (directory / ".gitignore").is_file():
        rules = [(directory, _read_gitignore(directory / ".gitignore")), *rules]
    paths = (directory / name for name in sorted(names) if not name.startswith("."))
    return [(path, rules) for path in paths if not _is_ignored(path, rules)]


def _read_gitignore(path: Path) -> GitIgnoreSpec:
    lines = path.read_text("utf-8-sig", "surrogateescape").splitlines()
    return GitIgnoreSpec.from_lines(filter(_is_valid_pattern, lines))


def _is_valid_pattern(line: str) -> bool:
    """Return whether `line` parses. Git ignores a malformed line, whereas pathspec rejects the whole file."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError, re.error:
        return False
    return True


def _is_ignored(path: Path, rules: _IgnoreRules) -> bool:
    """Return whether `path` is ignored by the innermost `.gitignore` that has a matching pattern."""
    suffix = "/" if rules and os.path.isdir(path) else ""  # noqa: PTH112 (`Path.is_dir` may raise)
    results = (spec.check_file(path.relative_to(directory).as_posix() + suffix).include for directory, spec in rules)
    return next((result for result in results if result is not None), False)
