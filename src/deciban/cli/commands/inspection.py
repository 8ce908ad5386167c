"""Commands that inspect an index: info, analyze, export and check."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import deciban
from deciban.cli import options, terminal
from deciban.cli.output import open_output
from deciban.cli.terminal import format_count
from deciban.core.errors import InputError
from deciban.formats.export import WRITERS, choose_output_format


def info(path: options.IndexPath, json: options.Json = False) -> None:
    """Show an index's size and settings."""
    info = deciban.Index.open(path).info()
    if json:
        terminal.print_json(asdict(info))
        return
    rows = asdict(info) | {
        "language": info.language or "none",
        "embeddings": f"{info.embeddings} dimensions"
        if isinstance(info.embeddings, int)
        else info.embeddings or "none",
        "shards": info.shards or "none",
        "stopwords": len(info.stopwords or ()),
        "fields": ", ".join(info.fields or ["all text but the id"]),
        "stored_fields": ", ".join(info.stored_fields),
    }
    for name, value in rows.items():
        terminal.print_result(
            (f"{name.replace('_', ' '):<16}", "dim"), f"{value:,}" if isinstance(value, int) else str(value)
        )


def analyze(
    words: Annotated[list[str] | None, Argument(metavar="[TEXT]", help="By default, standard input.")] = None,
    language: options.Language = None,
    index: Annotated[Path | None, Option("--index", metavar="INDEX", help="Use this index's settings.")] = None,
    json: options.Json = False,
) -> None:
    """Show the terms that the analyzer produces for a text.

    Each line has the position, the text, the term, and "stop" for a stop word.

    \b
    Examples:
      deciban analyze "The miller's C++ handbooks"
      deciban analyze "alte Brücken" --language german
    """
    if language and index:
        raise InputError("pass --language or --index, not both")
    text = " ".join(words) if words else _read_stdin()
    if index:
        tokens = deciban.Index.open(index).analyze(text)
    else:
        tokens = deciban.analyze(text, **options.parse_language_option(language))
    for token in tokens:
        if json:
            terminal.print_json(token._asdict())
        else:
            terminal.print_fields(token.position, token.text, token.term, *["stop"] * token.stop)


def export(
    path: options.IndexPath,
    output: options.Output = None,
    format: Annotated[
        Literal["jsonl", "csv", "ris"] | None, Option(help="[default: from the file extension, or jsonl]")
    ] = None,
    where: options.Where = None,
    force: options.Force = False,
) -> None:
    """Export the stored documents.

    \b
    Examples:
      deciban export papers.idx > papers.jsonl
      deciban export papers.idx -o recent.csv --where "year >= 1960"
    """
    write = WRITERS[format or (choose_output_format(output, WRITERS) if output else "jsonl")]
    documents = deciban.Index.open(path).documents(where=where)
    with open_output(output, force) as file, terminal.open_progress_bar("Exporting", output_stream=file):
        document_count = write(documents, file)
    if output:
        terminal.print_status(f"Wrote {format_count(document_count, 'document')} to {output}.")


def check(path: options.IndexPath) -> None:
    """Verify every file of an index against its checksums."""
    with terminal.open_progress_bar("Checking"):
        files = deciban.Index.open(path).check()
    terminal.print_result(f"{path} is sound: {format_count(len(files), 'file')} verified.")


def _read_stdin() -> str:
    from deciban.formats.streams import STDIN, open_text

    with open_text(STDIN) as source:
        return source.read_text()
