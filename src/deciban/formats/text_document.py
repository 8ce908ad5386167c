"""The output of a reader for a format in which the whole file is one document."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

PAGE_BREAK = "\f"


class TextDocument(NamedTuple):
    """The text of a file, with the structure that passage locations refer to."""

    text: str
    title: str = ""
    headings: Sequence[tuple[int, str]] = ()
    """The offset in `text` and the title of each heading, in order."""
    has_lines: bool = False
    """Whether the line numbers of `text` are those of the file."""
    has_pages: bool = False
    """Whether `text` has pages separated by `PAGE_BREAK`."""


class TextBlock(NamedTuple):
    """A paragraph or heading."""

    text: str
    is_heading: bool


def join_blocks(blocks: Iterable[TextBlock], title: str) -> TextDocument:
    """Return a document of the non-blank `blocks`, separated by blank lines."""
    paragraphs: list[str] = []
    headings, offset = [], 0
    for text, is_heading in blocks:
        if text := text.strip():
            if is_heading:
                headings.append((offset, collapse_whitespace(text)))
            paragraphs.append(text)
            offset += len(text) + len("\n\n")
    return TextDocument("\n\n".join(paragraphs), collapse_whitespace(title), headings)


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace with one space, and strip both ends."""
    return " ".join(text.split())
