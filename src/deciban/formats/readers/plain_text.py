"""Readers for plain text and Markdown. Both keep the text verbatim."""

import re
from itertools import accumulate, pairwise

from deciban.formats.streams import InputStream
from deciban.formats.text_document import TextDocument, collapse_whitespace

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n.*?\n\1[ \t]*$", re.DOTALL | re.MULTILINE)
_FRONT_MATTER_TITLE = re.compile(r"""^title[ \t]*[:=][ \t]*(["']?)(\w.*)\1""", re.MULTILINE)
_MAX_TITLE_OFFSET = 2000


def read_text(source: InputStream) -> TextDocument:
    return TextDocument(source.read_text(), has_lines=True)


def read_markdown(source: InputStream) -> TextDocument:
    """Read Markdown with its headings. The title is from the front matter, or else an early level-1 heading."""
    text = source.read_text()
    front_matter = match[0] if (match := _FRONT_MATTER.match(text)) else ""
    # Parsing is slow, and only passages need more than the title.
    end = (
        len(text)
        if source.options.passage_words
        else text.find("\n", len(front_matter) + _MAX_TITLE_OFFSET) + 1 or len(text)
    )
    headings = _parse_headings(text[len(front_matter) : end])
    if title_match := _FRONT_MATTER_TITLE.search(front_matter):
        title = title_match[2].strip()
    else:
        title = next((heading for offset, tag, heading in headings if tag == "h1" and offset < _MAX_TITLE_OFFSET), "")
    return TextDocument(
        text, title, [(len(front_matter) + offset, heading) for offset, _, heading in headings], has_lines=True
    )


def _parse_headings(markdown: str) -> list[tuple[int, str, str]]:
    """Return the offset, HTML tag and text of each heading."""
    from markdown_it import MarkdownIt

    offsets = [0, *accumulate(len(line) + 1 for line in markdown.split("\n"))]
    return [
        (offsets[token.map[0]], token.tag, collapse_whitespace(inline.content))
        for token, inline in pairwise(MarkdownIt().disable("inline").parse(markdown))
        if token.type == "heading_open" and token.map
    ]
