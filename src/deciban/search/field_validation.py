"""Validates the field names of filters, facets and collapsing against a snapshot, and suggests corrections."""

import re
import reprlib
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from deciban.core.deadline import check_deadline
from deciban.core.errors import UnknownFieldError
from deciban.core.memoization import cached_method
from deciban.core.notes import report_note
from deciban.query.filters import Condition, InIntervals, get_filter_fields, iter_comparisons
from deciban.query.values import to_text
from deciban.storage.snapshot import Snapshot

_SEPARATORS = re.compile(r"[\s_.-]+")
_DIGITS = re.compile(r"\d+")
_MIN_LENGTH_FOR_EDITS = (3, 7)
"""The name lengths from which one edit, and two edits, count as a typo."""


def has_field(snapshot: Snapshot, path: str) -> bool:
    """Return whether a live document has the field `path`. Ignoring deleted ones keeps it stable across merges."""
    return any(reader.segment.has_live_field(path, reader.live_docs) for reader in snapshot.readers)


def iter_top_level_fields(snapshot: Snapshot) -> Iterator[str]:
    """Return an iterator over the top-level field names that any live document has, in sorted order."""
    return (key for key in sorted(_get_keys(snapshot)) if has_field(snapshot, key))


def find_nearest_field(snapshot: Snapshot, path: str) -> str | None:
    """Return the existing field that differs from `path` only by case, separators or a typo, if there is one."""
    keys, head, folded_path = _get_keys(snapshot), path.partition(".")[0], _normalize_name(path)
    # Listing the paths under a key can read every document, so only the keys that `path` may start with are listed.
    parent_keys = [
        key for key in keys if folded_path.startswith(_normalize_name(key)) or _count_typos(head, key) is not None
    ]
    nested_paths = (reader.segment.get_nested_paths(key) for key in parent_keys for reader in snapshot.readers)
    candidates = _rank_candidates(path, {*keys, *chain.from_iterable(nested_paths)})
    return next((candidate for candidate in candidates if has_field(snapshot, candidate)), None)


def _get_keys(snapshot: Snapshot) -> set[str]:
    """Return the top-level field names of all segments, including those that only deleted documents have."""
    return {key for reader in snapshot.readers for key in reader.segment.keys}


def _rank_candidates(path: str, candidates: Iterable[str]) -> list[str]:
    """Return the candidates that are within typo distance of `path`, nearest first."""
    typo_counts = {candidate: _count_typos(path, candidate) for candidate in candidates}
    return [name for _, name in sorted((count, name) for name, count in typo_counts.items() if count is not None)]


def _count_typos(first: str, second: str) -> int | None:
    """Return the edit distance between two paths, ignoring case and separators.

    Returns None if it is too large for a typo, or if the paths differ only in their numbers.
    """
    check_deadline()
    if _normalize_name(first) == _normalize_name(second):
        return 0
    first_parts, second_parts = first.split("."), second.split(".")
    # A shared parent is no evidence of a typo: `position.x` is as far from `position.y` as `x` is from `y`.
    for end in (0, -1):
        while first_parts and second_parts and first_parts[end] == second_parts[end]:
            del first_parts[end], second_parts[end]
    first, second = _normalize_name("".join(first_parts)), _normalize_name("".join(second_parts))
    if _DIGITS.sub("0", first) == _DIGITS.sub("0", second):  # `sales_2025` is not a typo of `sales_2024`.
        return None
    max_edits = sum(max(len(first), len(second)) >= length for length in _MIN_LENGTH_FOR_EDITS)
    return next((edits for edits in range(1, max_edits + 1) if _is_within_edits(first, second, edits)), None)


def _is_within_edits(first: str, second: str, max_edits: int) -> bool:
    """Return whether the strings are within `max_edits` insertions, deletions, replacements or transpositions."""
    if max_edits == 0 or abs(len(first) - len(second)) > max_edits:
        return first == second
    mismatches = (index for index, (left, right) in enumerate(zip(first, second, strict=False)) if left != right)
    start = next(mismatches, None)
    if start is None:
        return True
    skips = [(1, 1), (1, 0), (0, 1)]
    if first[start : start + 2] == second[start : start + 2][::-1]:
        skips.append((2, 2))
    return any(_is_within_edits(first[start + i :], second[start + j :], max_edits - 1) for i, j in skips)


def _normalize_name(name: str) -> str:
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())


_MAX_LISTED_FIELDS = 12
_format_value = reprlib.Repr(maxstring=60).repr


class FieldValidator:
    """Raises `UnknownFieldError` for a mistyped field, and reports a note for any other field that no document has.

    The snapshot must be the whole index, since a shard may lack a field that another has.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def validate_filter(self, condition: Condition) -> None:
        """Validate the filter's fields as `validate_fields` does, and report a note for values it can't compare."""
        for note in self._get_filter_notes(condition):
            report_note(note)

    def validate_fields(self, fields: Iterable[str]) -> None:
        """Raise `UnknownFieldError` for a likely typo, and report a note for other `fields` that no document has."""
        for note in self._get_field_notes(frozenset(fields)):
            report_note(note)

    @cached_method
    def _get_filter_notes(self, condition: Condition) -> list[str]:
        return [
            *self._get_field_notes(frozenset(get_filter_fields(condition))),
            *self._iter_unparsed_value_notes(condition),
        ]

    @cached_method
    def _get_field_notes(self, fields: frozenset[str]) -> list[str]:
        """Return a note that lists the `fields` that no document has. Raises `UnknownFieldError` for a likely typo."""
        snapshot = self._snapshot
        unknown_fields = sorted(field for field in fields if not has_field(snapshot, field))
        if not unknown_fields or not snapshot.live_doc_count:  # An empty index has no fields to compare with.
            return []
        for field in unknown_fields:
            if (nearest := find_nearest_field(snapshot, field)) is not None:
                raise UnknownFieldError(field, nearest)
        subject = f"field{'s' * (len(unknown_fields) > 1)} {_format_fields(unknown_fields)}"
        return [f"no document has the {subject}; the index has {_format_fields(iter_top_level_fields(snapshot))}"]

    def _iter_unparsed_value_notes(self, condition: Condition) -> Iterator[str]:
        """Yield a note for each field that has a live value that `condition` can't parse as the type it compares.

        `1.234` and `01/02/2024` are ambiguous, so locale-specific numbers and dates are reported, not parsed.
        """
        comparisons = [leaf for leaf, _ in iter_comparisons(condition) if isinstance(leaf, InIntervals)]
        typed = dict.fromkeys(
            (leaf.field, frozenset(bound.value_type for bound in leaf.intervals)) for leaf in comparisons
        )
        typed_fields = [(field, domains) for field, domains in typed if domains and to_text not in domains]
        examples: dict[str, object] = {}
        for reader in self._snapshot.readers:
            reader.segment.load_columns(field for field, _ in typed_fields)
            for field, domains in typed_fields:
                column = reader.segment.get_column(field)
                indices = column.find_unparsable_values(domains)
                if len(live_indices := indices[reader.live_docs[column.doc_ids[indices]]]):
                    examples.setdefault(field, column.distinct_values[column.ordinals[live_indices[0]]])
        for field, example in examples.items():
            yield (
                f"the filter on {_format_value(field)} cannot compare values such as {_format_value(example)}; "
                "store numbers as 1234.5, and dates as 2024-01-31"
            )


def _format_fields(fields: Iterable[str]) -> str:
    names = list(map(_format_value, islice(fields, _MAX_LISTED_FIELDS + 1)))
    return ", ".join(names[:_MAX_LISTED_FIELDS]) + " and more" * (len(names) > _MAX_LISTED_FIELDS) or "no fields"
