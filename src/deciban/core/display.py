"""Terminal and notebook output: safe text, tables and progress bars. Rich is imported only for a terminal."""

import html
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.console import Console

CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Terminal control and bidirectional override characters, and the surrogates that UTF-8 can't encode."""

Table = list[list[str]]
"""Rows of cells. The first is the heading."""


def format_text_table(table: Table, labels: int = 1) -> str:
    """Return `table` as aligned text: the first `labels` columns left-aligned, and the others right-aligned."""
    widths = [max(map(len, column)) for column in zip_longest(*table, fillvalue="")]
    rows = (
        [f"{cell:{'<' if index < labels else '>'}{widths[index]}}" for index, cell in enumerate(row)] for row in table
    )
    return "\n".join(replace_control_characters("  ".join(row).rstrip()) for row in rows)


def format_html_table(table: Table) -> str:
    """Return `table` as escaped HTML, with its first row as the header and its first column left-aligned."""

    def format_row(cells: list[str], tag: str) -> str:
        first, *rest = map(html.escape, cells)
        label = f'<{tag} style="text-align: left; white-space: pre">{first}</{tag}>'
        return f"<tr>{label}{''.join(f'<{tag}>{cell}</{tag}>' for cell in rest)}</tr>"

    return f"<table>{format_row(table[0], 'th')}{''.join(format_row(cells, 'td') for cells in table[1:])}</table>"


def replace_control_characters(text: str) -> str:
    """Return `text` with each control character replaced by a space or U+FFFD."""
    return CONTROL_CHARACTERS.sub(lambda control: " " if control[0].isspace() else "\ufffd", text)


@contextmanager
def show_progress(description: str) -> Iterator[Callable[[int, int | None], None] | None]:
    """Yield a function to call with the work completed and the total, or None if standard error is no terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    from rich.progress import Progress, TimeElapsedColumn

    columns = [*Progress.get_default_columns()[:-1], TimeElapsedColumn()]
    console = get_console(sys.stderr)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda completed, total: bar.update(task, completed=completed, total=total)


@cache
def get_console(stream: TextIO) -> Console:
    """Return the one console of `stream`, so that nested progress bars and messages don't overwrite each other."""
    from rich.console import Console

    return Console(file=stream, highlight=False)
