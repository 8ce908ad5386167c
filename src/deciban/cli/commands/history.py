"""Commands that list the judgment store's contents: judgments and queries."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import deciban
from deciban.cli import options, terminal
from deciban.cli.notes import print_missing_judgments
from deciban.cli.options import drop_none_values
from deciban.cli.output import open_output
from deciban.cli.queries import build_query
from deciban.cli.terminal import format_count
from deciban.core.display import Table, format_text_table
from deciban.core.errors import InputError

if TYPE_CHECKING:
    from datetime import datetime

    from deciban import EarlierQuery, Judgment


def judgments(
    path: options.IndexPath,
    query: Annotated[str | None, Argument(metavar="[QUERY]", help="List only this query's judgments.")] = None,
    syntax: options.Syntax = "plain",
    output: options.Output = None,
    format: Annotated[
        Literal["jsonl", "csv", "tsv", "trec"] | None,
        Option(help="[default: from the file extension, or trec with --topics]"),
    ] = None,
    topics: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write TREC qrels, and write their queries to this file as JSON Lines."),
    ] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """List or export stored judgments.

    `deciban judge --qrels FILE` imports an export.

    \b
    Examples:
      deciban judgments papers.idx "panel flutter"
      deciban judgments papers.idx -o judgments.csv
      deciban judgments papers.idx -o qrels.txt --topics queries.jsonl
    """
    from deciban.storage.judgments.exchange import WRITERS, infer_export_format, write_topics

    index, selected_query = deciban.Index.open(path), None if query is None else build_query(query, syntax)
    output_format = format or ("jsonl" if json else "trec" if topics else output and infer_export_format(output))
    stored_judgments = (
        index._list_judgments_for_export(selected_query) if output_format else index.judgments(selected_query)
    )
    print_missing_judgments(stored_judgments)
    if not output_format:
        _print_judgments(stored_judgments)
        return
    if (output_format == "trec") != (topics is not None):
        raise InputError("TREC qrels contain no query text, so --format trec and --topics FILE must be used together")
    if topics and (topics.suffix.lower() in (".tsv", ".csv") or (output and topics.resolve() == output.resolve())):
        raise InputError(f"{topics}: --topics must be a separate JSON Lines file, such as queries.jsonl")
    with open_output(output, force) as file:
        if topics:
            with open_output(topics, force) as topic_file:
                required_flags = ["--syntax indri"] * (write_topics(stored_judgments, topic_file) != "plain")
            if required_flags := required_flags + ["--partial"] * any(
                not judgment.complete for judgment in stored_judgments
            ):
                terminal.print_note(
                    f"`deciban judge` will need {' '.join(required_flags)} to read these; a CSV export needs nothing"
                )
        WRITERS[output_format](stored_judgments, file)
    if output:
        terminal.print_status(f"Wrote {format_count(len(stored_judgments), 'judgment')} to {output}.")


def queries(
    path: options.IndexPath,
    text: Annotated[
        str | None, Argument(metavar="[QUERY]", help="The query to save, or to find similar queries for.")
    ] = None,
    k: Annotated[
        int | None, Option("-k", min=0, metavar="N", help="The number to list. [default: all, or 10 with QUERY]")
    ] = None,
    save: Annotated[str | None, Option(metavar="NAME", help="Save QUERY under this name.")] = None,
    forget: Annotated[str | None, Option(metavar="NAME", help="Remove a saved name. Its judgments are kept.")] = None,
    syntax: options.Syntax = "plain",
    wait: options.Wait = None,
    json: options.Json = False,
) -> None:
    """List, search, save and forget earlier queries.

    An earlier query is one that was judged or saved. Searches are not recorded.

    \b
    Examples:
      deciban queries papers.idx
      deciban queries papers.idx "vibrating panels"
      deciban queries papers.idx '"panel flutter" AND NOT wing' --syntax boolean --save panels
      deciban queries papers.idx --forget panels
    """
    index, query = deciban.Index.open(path, **drop_none_values(timeout=wait)), build_query(text, syntax) or None
    if forget is not None:
        if save is not None or query is not None:
            raise InputError("--forget takes only a name")
        index.forget_query(forget)
        terminal.print_result(f"Forgot {forget}.")
    elif save is not None:
        if query is None:
            raise InputError("--save needs a QUERY to save")
        previous_query = index.saved_queries().get(save)
        index.save_query(save, query)
        terminal.print_result(f"Saved {save}{'' if previous_query is None else f', in place of {previous_query}'}.")
    else:
        _print_queries(index.earlier_queries(query, 10 if k is None and query is not None else k), json=json)


def _print_judgments(stored_judgments: list[Judgment]) -> None:
    rows = [
        [_format_local_time(entry.time), entry.id, str(entry.grade), str(entry.query)] for entry in stored_judgments
    ]
    if sys.stdout.isatty():  # Piped ids must remain valid arguments to `withdraw`.
        for row, judgment in zip(rows, stored_judgments, strict=True):
            row[1] += " (missing)" * judgment.missing
    _print_table([["time", "id", "grade", "query"], *rows], "no judgments")


def _print_queries(earlier_queries: list[EarlierQuery], *, json: bool) -> None:
    from deciban.storage.judgments.exchange import make_query_record

    if json:
        for entry in earlier_queries:
            judged = {"relevant": entry.relevant, "not_relevant": entry.not_relevant, "complete": entry.complete}
            terminal.print_json(make_query_record(entry.query) | {"name": entry.name, **judged, "time": entry.time})
        return
    rows = [
        [
            _format_local_time(entry.time),
            entry.name or "",
            str(len(entry.relevant)),
            str(len(entry.not_relevant)),
            str(entry.query),
        ]
        for entry in earlier_queries
    ]
    _print_table([["time", "name", "relevant", "not relevant", "query"], *rows], "no earlier queries")


def _print_table(table: Table, empty_message: str) -> None:
    """Print `table`, whose first row is the header: aligned on a terminal, or tab-separated without the header.

    If it has no other row, print `empty_message` to stderr instead.
    """
    if len(table) == 1:
        terminal.print_status(empty_message)
    elif sys.stdout.isatty():
        prefixes = format_text_table([row[:-1] for row in table], labels=2).split("\n")
        for row_index, (prefix, row) in enumerate(zip(prefixes, table, strict=True)):
            terminal.print_result((f"{prefix}  {row[-1]}", "" if row_index else "dim"))
    else:
        for row in table[1:]:
            terminal.print_fields(*row)


def _format_local_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"
