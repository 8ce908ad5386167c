"""Readers for spreadsheets and Word documents."""

import zipfile
from collections.abc import Iterator
from datetime import timedelta
from typing import IO, Any

from deciban.core import limits
from deciban.core.errors import InputError
from deciban.core.extras import import_extra
from deciban.formats.batches import SkippedInput
from deciban.formats.chunks import Chunk
from deciban.formats.readers.tables import Table
from deciban.formats.streams import InputStream, format_size_error
from deciban.formats.text_document import TextBlock, TextDocument, join_blocks

_WORD_NAMESPACE = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_TEXT_RUNS_XPATH = "./w:r | ./*[not(self::w:del or self::w:moveFrom)]/w:r | ./w:sdt/w:sdtContent/w:r"


def read_workbook(source: InputStream) -> Iterator[Chunk]:
    """Read the visible sheet with the most cells, and any other visible sheets with the same columns.

    The remaining non-empty visible sheets are added to `source.report.skipped`.
    """
    calamine = import_extra("python_calamine", "files")
    with source.wrap_errors("a spreadsheet"), calamine.load_workbook(_open_checked_archive(source)) as workbook:
        sheets = {
            sheet.name: workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in workbook.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
        cell_counts = {name: sheet.height * sheet.width for name, sheet in sheets.items() if sheet.height}
        tables = {
            name: Table(_iterate_sheet_rows(sheets[name]), source.name, f"sheet {name!r}, row") for name in cell_counts
        }
    largest = max(cell_counts, key=cell_counts.__getitem__, default="")
    for name, table in tables.items():
        if set(table.columns) == set(tables[largest].columns):
            yield from table.read_chunks(source.report)
        else:
            source.report.skipped.append(
                SkippedInput(f"{source.name}, sheet {name!r}", f"its columns differ from {largest!r}")
            )


def read_docx(source: InputStream) -> TextDocument:
    """Read the paragraphs, headings, footnotes and endnotes of a Word document."""
    docx = import_extra("docx", "files")
    with source.wrap_errors("a Word document"):
        document = docx.Document(_open_checked_archive(source))
        styles = {style.style_id: style.name or "" for style in document.styles}
        paragraphs = _extract_paragraphs(document.element.body, _load_notes(document))
        styled_texts = [(styles.get(style, ""), text) for style, text in paragraphs]
        title = next((text for style, text in styled_texts if style == "Title"), document.core_properties.title)
    return join_blocks((TextBlock(text, style.startswith("Heading")) for style, text in styled_texts), title)


def _extract_paragraphs(element: Any, notes: dict[tuple[str, str], Any]) -> Iterator[tuple[str, str]]:
    """Yield each paragraph's style id and text. A note follows its first reference, so both have the same heading.

    Each yielded note is removed from `notes`, the result of `_load_notes`.
    """
    # Unlike `document.paragraphs`, this reaches into tables, text boxes and tracked insertions.
    for paragraph in element.iter(f"{_WORD_NAMESPACE}p"):
        if next(paragraph.iterancestors("{*}Fallback"), None) is None:
            runs = paragraph.xpath(_TEXT_RUNS_XPATH)
            yield paragraph.style, "".join(run.text for run in runs)
            for reference in (child for run in runs for child in run) if notes else ():
                if (note := notes.pop((reference.tag, reference.get(f"{_WORD_NAMESPACE}id")), None)) is not None:
                    yield from _extract_paragraphs(note, {})


def _load_notes(document: Any) -> dict[tuple[str, str], Any]:
    """Return footnotes and endnotes by the tag and id of their references. python-docx does not parse their parts."""
    parse = import_extra("docx.oxml", "files").parse_xml
    relationships = [
        relationship
        for relationship in document.part.rels.values()
        if relationship.reltype.endswith(("/footnotes", "/endnotes"))
    ]
    return {
        (f"{note.tag}Reference", note.get(f"{_WORD_NAMESPACE}id")): note
        for relationship in relationships
        for note in parse(relationship.target_part.blob)
    }


def _open_checked_archive(source: InputStream) -> IO[bytes]:
    """Return a seekable file, after checking a ZIP archive's uncompressed size to reject ZIP bombs."""
    file = source.open_seekable()
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.MAX_WHOLE_FILE_BYTES:
                raise InputError(
                    f"{source.name}: {format_size_error('once unzipped, the file', limits.MAX_WHOLE_FILE_BYTES)}"
                )
    file.seek(0)
    return file


def _iterate_sheet_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """Yield each row's one-based number and its cells from column A. Raises `ValueError` if the sheet is too large."""
    # calamine would allocate the whole empty area above and left of the data, and abort the process if that fails.
    first_row, first_column = sheet.start
    if sheet.height * (first_column + sheet.width) > limits.MAX_SHEET_CELLS:
        raise ValueError(f"sheet {sheet.name!r} spans more than the limit of {limits.MAX_SHEET_CELLS:,} cells")
    for number, row in enumerate(sheet.to_python(), first_row + 1):
        yield number, [""] * first_column + list(map(_convert_cell, row))


def _convert_cell(value: object) -> object:
    """Convert a whole float to an int, and a string or duration to stripped text. Other values are unchanged."""
    if isinstance(value, float) and value.is_integer():  # A spreadsheet keeps every number as a float.
        return int(value)
    return str(value).strip() if isinstance(value, str | timedelta) else value
