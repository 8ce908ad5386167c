"""Warnings about an index's contents that several commands print."""

from typing import TYPE_CHECKING

from deciban.cli import terminal
from deciban.cli.terminal import format_count

if TYPE_CHECKING:
    from deciban import Judgment
    from deciban.index import AddReport, Index


def print_indexing_problems(index: Index, report: AddReport) -> None:
    """Print the skipped records of `report`, and the searched fields for which no added document has text."""
    for source_location, message in report.skipped:
        terminal.print_status(("skipped: ", "yellow"), f"{source_location}: {message}")
    if report.added and (empty_fields := [field for field in index.info().fields or () if field not in report.fields]):
        terminal.print_note(f"these documents have no text to search in: {', '.join(empty_fields)}")


def print_missing_judgments(judgments: list[Judgment]) -> None:
    """Print a note if any of `judgments` refers to a document that is no longer in the index."""
    if missing_ids := [judgment.id for judgment in judgments if judgment.missing]:
        ids = ", ".join(missing_ids[:3]) + ", ..." * (len(missing_ids) > 3)
        count = format_count(len(missing_ids), "judgment")
        terminal.print_note(f"{count} kept but not applied, since the index lacks the document: {ids}")
