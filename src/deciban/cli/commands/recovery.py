"""Commands that copy an index: backup and salvage."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import deciban
from deciban.cli import options, terminal
from deciban.cli.options import drop_none_values
from deciban.cli.terminal import format_count

OutputPath = Annotated[Path, Argument(metavar="COPY", help="A new or empty directory.")]
_MAX_LISTED_IDS = 10


def backup(path: options.IndexPath, output_path: OutputPath) -> None:
    """Copy an index with its judgments, even while other processes read or write it.

    The copy is an ordinary index. Every byte is verified as it is copied.

    \b
    Examples:
      deciban backup papers.idx backups/papers-monday.idx
    """
    with terminal.open_progress_bar("Copying"):
        deciban.Index.open(path).backup(output_path)
    info = deciban.Index.open(output_path).info()
    contents = f"{format_count(info.documents, 'document')} and {format_count(info.judgments, 'judgment')}"
    terminal.print_result(f"Copied {contents} to {output_path}.")


def salvage(
    path: options.IndexPath,
    output_path: OutputPath,
    language: options.Language = None,
    fields: options.Fields = None,
    json: options.Json = False,
) -> None:
    """Build a new index from the readable documents and judgments of a damaged one.

    The damaged index is not changed. --language and --fields are used only if its manifest can't be read.

    \b
    Examples:
      deciban salvage papers.idx recovered.idx
    """
    settings = options.parse_language_option(language) | drop_none_values(fields=options.split_names(fields))
    with terminal.open_progress_bar("Salvaging"):
        report = deciban.Index.salvage(path, output_path, **settings)
    if json:
        terminal.print_json(vars(report))
        return
    contents = f"{format_count(report.documents, 'document')} and {format_count(report.judgments, 'judgment')}"
    terminal.print_result(f"Salvaged {contents} into {output_path}.")
    details = {
        "damaged": ", ".join(report.damaged_files),
        "lost": report.lost_documents and _describe_documents(report.lost_documents, report.lost_ids),
        "may be altered": report.unverified_ids
        and _describe_documents(len(report.unverified_ids), report.unverified_ids),
    }
    terminal.print_details(details)
    if report.may_have_lost_judgments:
        terminal.print_note("some judgments or saved queries may be lost")
    if report.may_include_deleted:
        terminal.print_note(
            "the manifest was damaged, so deleted documents may have been restored; check the settings with `info`"
        )


def _describe_documents(count: int, ids: tuple[str, ...]) -> str:
    """Return `count` documents as text, followed by at most `_MAX_LISTED_IDS` of `ids` in parentheses."""
    suffix = ", ...; --json lists all" if len(ids) > _MAX_LISTED_IDS else ""
    return format_count(count, "document") + (f" ({', '.join(ids[:_MAX_LISTED_IDS])}{suffix})" if ids else "")
