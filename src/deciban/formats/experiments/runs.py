"""TREC run files: one line `query Q0 document rank score tag` per hit. Readers sort by score and ignore the rank."""

import functools
import math
import reprlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from deciban.core.arrays import Float32Array, Float64Array
from deciban.core.errors import InputError
from deciban.core.files import open_atomic_output
from deciban.formats.experiments.ids import escape_id, escape_ids
from deciban.formats.experiments.rows import is_content, strip_file_markers
from deciban.formats.ids import to_id, to_ids
from deciban.formats.streams import open_text

Run = dict[str, dict[str, float]]
"""`{query id: {document id: score}}`."""

_ESCAPE_HINT = "(a space in an id is written %20)"


def read_run(path: str | PathLike[str], *, encoding: str | None = None) -> Run:
    """Read a TREC run file. As in trec_eval, columns after the tag are ignored.

    Args:
        path: A file, optionally gzip-compressed, or `-` for standard input.
        encoding: The text encoding. The default is UTF-8.

    Returns:
        `{query id: {document id: score}}`.

    Raises:
        InputError: If the file is unreadable, malformed or empty, or lists a document twice for one query.
    """
    run: Run = {}
    with open_text(path, encoding) as source:
        for line_number, line in enumerate(strip_file_markers(source), 1):
            cells = line.split()
            if not is_content(line) or (cells[3:5] == ["rank", "score"]):
                continue
            try:
                _add_hit(run, cells)
            except InputError as error:
                raise InputError(f"{source.name}, line {line_number}: {error}") from None
    if not run:
        raise InputError(f"{source.name}: the file has no hits")
    return run


def write_run(
    run: Mapping[Any, Mapping[Any, float]] | Iterable[tuple[Any, Mapping[Any, float]]],
    output: str | PathLike[str] | TextIO,
    *,
    tag: str = "deciban",
) -> int:
    """Write a TREC run file, with each query's hits in order of descending score.

    Tied hits keep their input order: each is written with a slightly lower score than the previous one, so that no
    reader reorders them.

    Args:
        run: `{query id: {document id: score}}`, or an iterable of its items.
        output: A path, which is gzip-compressed if it ends in `.gz`, or a text stream.
        tag: The run name, written in the last column.

    Returns:
        The number of hits written.

    Raises:
        InputError: If `tag` is not one word, an id or score is invalid, or two ids of a query are equal once escaped.
    """
    if isinstance(output, str | PathLike):
        with open_atomic_output(Path(output)) as file:
            return write_run(run, file, tag=tag)
    if not tag or escape_id(tag) != tag:
        raise InputError(f"the tag must be one word, not {tag!r}")
    hit_count = 0
    for query, scores in run.items() if isinstance(run, Mapping) else run:
        if scores:
            output.write(_format_hits(escape_id(to_id(query)), scores, tag))
            hit_count += len(scores)
    return hit_count


def rank_documents(scores: Mapping[str, float]) -> list[str]:
    """Return the document ids in trec_eval's order: by descending score, then by descending id."""
    return sorted(scores, key=lambda document_id: (scores[document_id], document_id), reverse=True)


def to_score(value: Any) -> float:
    """Convert `value` to a float. Raises `InputError` if it is not a number or is NaN."""
    try:
        score = float(value)
    except TypeError, ValueError, OverflowError:
        score = math.nan
    if math.isnan(score):
        raise InputError(f"the score {reprlib.repr(value)} is not a number")
    return score


def _add_hit(run: Run, cells: list[str]) -> None:
    """Add the hit in `cells`, one split run line, to `run`. Raises `InputError` if it is malformed or a duplicate."""
    # An id with a space shifts the columns, so the rank would be parsed as the score.
    if len(cells) < 5 or not cells[3].isdecimal() or (len(cells) > 6 and cells[4].isdecimal() and _is_number(cells[5])):
        raise InputError(f"expected 'query Q0 document rank score tag' {_ESCAPE_HINT}")
    query, _, document, _, score = cells[:5]
    hits = run.setdefault(query, {})
    if document in hits:
        raise InputError(f"document {document} is listed twice for query {query}")
    hits[document] = to_score(score)


def _is_number(cell: str) -> bool:
    """Return whether `cell` is a decimal number without an exponent, such as `-1.5`."""
    return cell.lstrip("-").replace(".", "", 1).isdecimal()


def _format_hits(query: str, hits: Mapping[Any, float], tag: str) -> str:
    """Return the run lines of one query. One formatting operation is much faster than one per line."""
    keys = list(hits)
    ids = escape_ids(to_ids(keys))
    if ids is not keys and len(set(ids)) < len(ids):
        raise InputError(f"two hits for query {query} would be written with the same id {_ESCAPE_HINT}")
    scores = _to_score_array(hits.values())
    if np.any(scores[1:] > scores[:-1]):
        order = np.argsort(-scores, kind="stable")
        ids, scores = [ids[index] for index in order.tolist()], scores[order]
    values: list[object] = [query] * (3 * len(ids))
    values[1::3], values[2::3] = ids, _make_strictly_decreasing(scores).tolist()
    return _get_format_string(len(ids), tag) % tuple(values)


@functools.lru_cache(maxsize=4)
def _get_format_string(hit_count: int, tag: str) -> str:
    """Return a `%` template of `hit_count` run lines, each of which takes a query id, a document id and a score."""
    escaped_tag = tag.replace("%", "%%")
    return "".join([f"%s Q0 %s {rank} %.9g {escaped_tag}\n" for rank in range(1, hit_count + 1)])


def _to_score_array(values: Collection[Any]) -> Float64Array:
    with suppress(TypeError, ValueError):
        scores = np.fromiter(values, np.float64, len(values))
        if not np.isnan(scores).any():
            return scores
    return np.array(list(map(to_score, values)))


def _make_strictly_decreasing(scores: Float64Array) -> Float32Array:
    """Convert descending `scores` to float32, in which trec_eval 9 compares them, lowering ties by one ULP each."""
    limit = np.finfo(np.float32).max / 2
    bits = np.clip(scores, -limit, limit).astype(np.float32).view(np.int32).astype(np.int64)
    # The bits of a float, read as sign and magnitude, are its ordinal, so subtracting 1 gives the next lower float.
    ordinals, indices = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits), np.arange(len(scores))
    ordinals = np.minimum.accumulate(ordinals + indices) - indices
    return np.copysign(np.abs(ordinals).astype(np.int32).view(np.float32), ordinals).astype(np.float32)
