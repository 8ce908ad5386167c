"""Console output: styled on a terminal, plain in a pipe, and always with control characters replaced.

Results go to stdout and everything else to stderr. Rich is imported only for a terminal.
"""

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TextIO

from deciban.core.display import get_console, replace_control_characters, show_progress
from deciban.formats.export import format_json_line

StyledText = str | tuple[str, str]
"""Text, or text with a Rich style. The text is never read as markup."""


def print_result(*spans: StyledText, indent: int = 0) -> None:
    """Print one line to stdout. On a terminal, wrapped lines keep the `indent`."""
    _print_styled(sys.stdout, spans, indent)


def print_json(value: object) -> None:
    print(format_json_line(value))


def print_fields(*fields: object) -> None:
    """Print `fields` to stdout as one tab-separated line."""
    print("\t".join(replace_control_characters(str(field)) for field in fields))


def print_details(details: Mapping[str, object]) -> None:
    """Print an indented `label: value` line to stdout for each truthy value in `details`."""
    for label, value in details.items():
        if value:
            print_result((f"{label}: ", "dim"), str(value), indent=2)


def print_status(*spans: StyledText) -> None:
    """Print one line to stderr."""
    _print_styled(sys.stderr, spans)


def print_note(message: str) -> None:
    print_status(("note: ", "yellow"), message)


def print_error(message: str) -> None:
    print_status(("error: ", "bold red"), message)


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` followed by the singular or plural noun, such as `1,200 documents`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def open_progress_bar(
    description: str, output_stream: TextIO | None = None
) -> AbstractContextManager[Callable[[int, int | None], None] | None]:
    """Return a context manager that shows a progress bar and yields its `(done, total)` callback.

    It yields None if the bar is disabled, as it is when `output_stream` writes results to the terminal.
    """
    return nullcontext() if output_stream is not None and output_stream.isatty() else show_progress(description)


def _print_styled(stream: TextIO, spans: tuple[StyledText, ...], indent: int = 0) -> None:
    """Print `spans` as one line, with control characters replaced. Styles apply only if `stream` is a terminal."""
    styled = [(span, "") if isinstance(span, str) else span for span in spans]
    styled = [(replace_control_characters(text), style) for text, style in styled]
    if not stream.isatty():
        print(" " * indent + "".join(text for text, _ in styled), file=stream)
        return
    from rich.padding import Padding
    from rich.text import Text

    line = Text.assemble(*styled)
    get_console(stream).print(Padding.indent(line, indent) if indent else line, soft_wrap=not indent)
