"""The reader for HTML, which extracts a page's visible text."""

import re
from collections.abc import Iterator
from typing import Any

from deciban.core.extras import import_extra
from deciban.formats.streams import InputStream
from deciban.formats.text_document import TextBlock, TextDocument, join_blocks

_INVISIBLE_TAGS = ["script", "style", "template", "noscript", "iframe", "svg"]
_HEADING_TAG = re.compile("h[1-6]")
_BLOCK_TAG = re.compile(
    "address|article|aside|blockquote|body|caption|d[dlt]|details|div|fieldset|fig(?:caption|ure)|footer|form"
    "|h[1-6r]|header|legend|li|main|nav|[ou]l|p|pre|section|summary|table|tr"
)
_SEPARATORS_BY_TAG = {"br": "\n", "td": " ", "th": " ", "option": " ", "button": " ", "img": " "}
_WHITESPACE = re.compile(r"[ \t\n\f]+")


def read_html(source: InputStream) -> TextDocument:
    """Read a page's text and headings. The title is from `<title>`, or else the first `<h1>`."""
    source.apply_declared_encoding()
    page = import_extra("selectolax.lexbor", "files").LexborHTMLParser(source.read_text())
    page.strip_tags(_INVISIBLE_TAGS)
    title = page.css_first("title") or page.css_first("h1")
    return join_blocks(_extract_blocks(page.body) if page.body else [], title.text() if title else "")


def _extract_blocks(body: Any) -> Iterator[TextBlock]:
    """Yield the text of each block-level element, in document order."""
    fragments: list[str] = []
    # Iterative, since deep nesting would exceed the recursion limit. A None node marks the end of a block.
    stack = [(body, "body")]
    while stack:
        node, block_tag = stack.pop()
        if node is None or _BLOCK_TAG.fullmatch(node.tag or ""):
            text = "".join(fragments)
            yield TextBlock(
                text if block_tag == "pre" else re.sub(" {2,}", " ", text), bool(_HEADING_TAG.fullmatch(block_tag))
            )
            fragments = []
            if node is None:
                continue
            block_tag = node.tag
            stack.append((None, block_tag))
        if node.is_text_node:
            fragments.append(node.text_content if block_tag == "pre" else _WHITESPACE.sub(" ", node.text_content))
        else:
            fragments.append(_SEPARATORS_BY_TAG.get(node.tag, ""))
            stack += [(child, block_tag) for child in reversed(list(node.iter(include_text=True)))]
