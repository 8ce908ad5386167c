"""Recovers the options of sources that were added by a version that recorded only fingerprints."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from statistics import median

import numpy as np

from deciban import formats
from deciban.core.errors import DecibanError
from deciban.formats import LOCATION_FIELD, Document, ReadOptions, ReadReport
from deciban.formats.ids import find_id_field
from deciban.index.ingestion.fingerprints import digest_documents, finish_fingerprint, hash_file, split_fingerprint
from deciban.storage.snapshot import Snapshot
from deciban.storage.sources import StoredFile, group_by_source_info

_SAMPLE_SIZE = 64
_MAX_FILES_HASHED = 16
_MAX_FILES_SEARCHED_FOR_FORMAT = 3
_MAX_PASSAGE_WORDS = 2048
_MAX_PASSAGE_SIZE_CANDIDATES = 24
_ENCODINGS = (
    *("utf-8", "utf8", "UTF-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16le", "utf-16-be"),
    *("latin-1", "latin1", "iso-8859-1", "ISO-8859-1", "iso-8859-2", "iso-8859-15", "mac-roman", "koi8-r"),
    *("shift_jis", "cp932", "euc-jp", "gbk", "gb2312", "gb18030", "big5", "euc-kr", "cp437", "cp850"),
    *(f"{prefix}{number}" for prefix in ("cp", "windows-") for number in range(1250, 1259)),
)


def recover_id_fields(snapshot: Snapshot) -> tuple[tuple[str, bool], ...]:
    """Return `ReadOptions.preferred_id_fields` for the id fields in `snapshot` that are not defaults."""
    docs_by_field = {
        group.source_info.id_field: int(group.docs[0])
        for group in group_by_source_info(snapshot, np.flatnonzero(snapshot.live_docs))
        if group.source_info.id_field
    }
    defaults = {name: find_id_field(_load_document(snapshot, doc)) for name, doc in reversed(docs_by_field.items())}
    return tuple((name, default is not None) for name, default in defaults.items() if name and name != default)


def recover_options(path: Path, stored_files: Sequence[StoredFile], snapshot: Snapshot) -> ReadOptions:
    """Return the options that gave `stored_files`, which is not empty, if their source is now at `path`.

    They are exact if some file matches its fingerprint. Otherwise they are inferred from the stored documents.
    """
    largest = max(stored_files, key=lambda stored: len(stored.docs))
    docs = largest.docs[:_SAMPLE_SIZE].tolist()
    documents = [_load_document(snapshot, doc) for doc in docs]
    id_fields = Counter(stored.source_info.id_field for stored in stored_files if stored.source_info.id_field)
    id_field = next((name for name, _ in id_fields.most_common()), None)
    options = ReadOptions(vector_field=split_fingerprint(largest.source_info.fingerprint or "")[1])
    is_split = _is_passage(snapshot.get_external_ids(largest.docs[:1])[0], documents[0])
    passage_sizes = _rank_passage_sizes(documents, largest.source_info.id_field) if is_split else []
    if exact_options := _search_fingerprints(path, stored_files, options, {None, id_field}, passage_sizes):
        return exact_options
    if id_field:
        file_with_ids = next(stored for stored in stored_files if stored.source_info.id_field == id_field)
        if id_field != find_id_field(_load_document(snapshot, int(file_with_ids.docs[0]))):
            options = replace(options, id_field=id_field)
    file = path / (largest.source_info.file or "")
    candidates = [replace(options, passage_words=size) for size in passage_sizes] or [options]
    other_formats = [replace(candidates[0], format=name) for name in formats.FORMAT_NAMES]
    return (
        _find_best_options(file, candidates, documents)
        or _find_best_options(file, other_formats, documents)
        or candidates[0]
    )


def _search_fingerprints(
    path: Path,
    stored_files: Sequence[StoredFile],
    options: ReadOptions,
    id_fields: Iterable[str | None],
    passage_sizes: Sequence[int],
) -> ReadOptions | None:
    """Return the options under which a sampled file has its stored fingerprint, or None if no candidate matches.

    Only `vector_field` is taken from `options`.
    """
    step = len(stored_files) // _MAX_FILES_HASHED + 1
    hashes = []
    for origin, _ in stored_files[::step]:
        if origin.file and origin.fingerprint and (path / origin.file).is_file():
            with suppress(OSError):
                hashes.append((hash_file(path / origin.file), split_fingerprint(origin.fingerprint)[0]))
    if not hashes:
        return None
    likely_sizes: list[int | None] = [*passage_sizes] or [None]
    all_sizes = [*likely_sizes, *range(1, _MAX_PASSAGE_WORDS + 1)] if passage_sizes else likely_sizes
    format_or_encoding = [*product([None, *formats.FORMAT_NAMES], [None, *_ENCODINGS])]
    searches = [
        (hashes, product(id_fields, [(None, None)], all_sizes)),
        (hashes[:_MAX_FILES_SEARCHED_FOR_FORMAT], product(id_fields, format_or_encoding, likely_sizes)),
    ]
    for file_hashes, combinations in searches:
        for id_field, (format_name, encoding), passage_words in combinations:
            candidate = ReadOptions(id_field, format_name, encoding, passage_words)
            if any(finish_fingerprint(file_hash, candidate) == digest for file_hash, digest in file_hashes):
                return replace(candidate, vector_field=options.vector_field)
    return None


def _rank_passage_sizes(passages: Sequence[Document], id_field: str | None) -> list[int]:
    """Return plausible values of `passage_words`: round numbers first, and then those near the median length."""
    from deciban.formats.passages import count_words  # It imports `regex`, which is slow.

    lengths = [max(map(count_words, _list_texts(passage, id_field)), default=0) for passage in passages]
    has_splits = len({passage[LOCATION_FIELD]["parent"] for passage in passages}) < len(passages)
    min_words = max(1, -(-4 * max(lengths) // 5))  # No passage is longer than 1.25 times the size.
    sizes = range(min_words, max(2 * max(lengths), 1 if has_splits else 200) + 1)
    typical_length = median(lengths) if has_splits else 200
    nearest = sorted(sizes, key=lambda passage_words: abs(passage_words - typical_length))
    round_sizes = [
        [passage_words for passage_words in nearest if passage_words % unit == 0][:3] for unit in (100, 50, 64, 10, 5)
    ]
    return list(dict.fromkeys(chain(*round_sizes, nearest)))[:_MAX_PASSAGE_SIZE_CANDIDATES]


def _find_best_options(
    file: Path, candidates: Sequence[ReadOptions], documents: Sequence[Document]
) -> ReadOptions | None:
    """Return the first of `candidates` that reproduces the most `documents` from the first batch of `file`, or None."""
    expected, best_options, best_count = digest_documents(documents), None, 0
    for candidate in candidates if file.is_file() else ():
        with suppress(DecibanError, StopIteration):
            batch = next(formats.read_file(file, file.name, replace(candidate, skip_bad=True), ReadReport()))
            count = int(np.count_nonzero(np.isin(expected, digest_documents(batch.documents))))
            if count > best_count:
                best_options, best_count = candidate, count
        if best_count == len(expected):
            break
    return best_options


def _is_passage(external_id: str, document: Document) -> bool:
    location = document.get(LOCATION_FIELD)
    return isinstance(location, dict) and location.get("parent") == external_id.rpartition("#")[0]


def _list_texts(document: Document, id_field: str | None) -> Iterator[str]:
    """Yield the top-level string values of `document`, except that of `id_field`."""
    return (value for name, value in document.items() if isinstance(value, str) and name != id_field)


def _load_document(snapshot: Snapshot, doc: int) -> Document:
    segment, local_doc = snapshot.locate_doc(doc)
    return segment.read_document(local_doc)
