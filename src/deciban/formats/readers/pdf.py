"""The reader for the text layer of a PDF."""

from contextlib import closing
from threading import Lock

from deciban.core import limits
from deciban.core.errors import InputError
from deciban.core.extras import import_extra
from deciban.formats.streams import InputStream, format_size_error
from deciban.formats.text_document import PAGE_BREAK, TextDocument, collapse_whitespace

# PDFium may not be called from two threads at once, even on different documents.
_PDFIUM_LOCK = Lock()
# PDFium marks a word hyphenated across two lines with U+0002 or U+FFFE.
_PAGE_TRANSLATION = str.maketrans({"\x02": None, "\ufffe": None, "\r": None, PAGE_BREAK: "\n"})


def read_pdf(source: InputStream) -> TextDocument:
    """Read the text of each page. Raises `InputError` if there is none, as in a scanned document."""
    pdfium = import_extra("pypdfium2", "files")
    pages, character_count = [], 0
    with _PDFIUM_LOCK, source.wrap_errors("a PDF"), closing(pdfium.PdfDocument(source.open_seekable())) as document:
        for page in document:
            with closing(page):
                pages.append(page.get_textpage().get_text_range().translate(_PAGE_TRANSLATION))
            character_count += len(pages[-1])
            if character_count > limits.MAX_DOCUMENT_BYTES:
                raise InputError(f"{source.name}: {format_size_error('the text')}")
        title = document.get_metadata_value("Title")
    if not any(map(str.strip, pages)):
        raise InputError(f"{source.name}: the PDF holds no text; a scan needs OCR first")
    return TextDocument(PAGE_BREAK.join(pages), collapse_whitespace(title), has_pages=True)
