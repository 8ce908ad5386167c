"""Readers for bibliographic exports: RIS, and PubMed as tagged text (`.nbib`) or XML, which yield the same fields."""

import re
from collections.abc import Container, Iterator
from typing import Any
from xml.etree.ElementTree import Element, XMLPullParser

from deciban.core.extras import import_extra
from deciban.formats.batches import Document
from deciban.formats.chunks import Chunk, NumberedRecords, UnreadableRecord, create_chunks
from deciban.formats.readers.tagged_records import split_record_lines
from deciban.formats.streams import InputStream
from deciban.formats.text_document import collapse_whitespace

# Text copied from a web page or a word processor may have non-breaking spaces and en dashes.
_RIS_TAG = re.compile(r"([A-Z][A-Z0-9])[ \xa0]{1,2}[-–](?:\s|$)")
_RIS_RECORD_START = re.compile(r"TY[ \xa0]{1,2}[-–]")
# Exporters use different tags for the same field. `ID` is not used as the id, since it repeats across exports.
_RIS_FIELD_OVERRIDES = {
    "T1": "title",
    "N2": "abstract",
    "A1": "authors",
    "JF": "journal",
    "JO": "journal",
    "ID": "reference_id",
}
_PUBMED_RECORD_START = re.compile(r"PMID- ")
_PUBMED_ARTICLE_TAGS = ("PubmedArticle", "PubmedBookArticle")


def read_ris(source: InputStream) -> Iterator[Chunk]:
    """Read RIS references, with rispy's field names."""
    return create_chunks(_parse_ris_records(source))


def _parse_ris_records(source: InputStream) -> NumberedRecords:
    rispy = import_extra("rispy", "files")
    field_names = rispy.TAG_KEY_MAPPING | _RIS_FIELD_OVERRIDES
    list_fields = {field_names[tag] for tag in rispy.LIST_TYPE_TAGS}
    # Unless every tag is taken as a list, rispy drops all but the first of a repeated one.
    parser = rispy.RisParser(mapping=field_names, list_tags=list(field_names), delimiter_tags_mapping={}, ignore=["UK"])
    for line_number, lines in split_record_lines(
        source, source.name, _RIS_RECORD_START, "a RIS record, which opens with 'TY  -'", allow_preamble=True
    ):
        lines = [_normalize_ris_tag(line, field_names) for line in lines if line.strip()]
        reference_type = lines[0].removeprefix("TY  -").strip()
        with source.wrap_errors("RIS"):
            entries = parser.parse_lines(iter(lines))
        if len(entries) != 1:
            yield line_number, UnreadableRecord("the record must open with 'TY  -' and end with 'ER  -'")
            continue
        entry = entries[0] | {field_names["TY"]: [reference_type]} | entries[0].get(field_names["UK"], {})
        entry.pop(field_names["UK"], None)
        yield (
            line_number,
            {name: values if name in list_fields else " ".join(values).strip() for name, values in entry.items()},
        )


def _normalize_ris_tag(line: str, known_tags: Container[str]) -> str:
    """Rewrite a known tag at the start of `line` with the standard separator."""
    tag = _RIS_TAG.match(line)
    return f"{tag[1]}  - {line[tag.end() :]}" if tag and tag[1] in known_tags else line


def read_pubmed(source: InputStream) -> Iterator[Chunk]:
    """Read a PubMed export in XML or MEDLINE format."""
    if source.head_text.lstrip().startswith("<"):
        return create_chunks(enumerate(map(_convert_xml_article, _parse_xml_articles(source)), 1), "record")
    return create_chunks(_parse_medline_records(source))


def _parse_medline_records(source: InputStream) -> NumberedRecords:
    medline = import_extra("Bio.Medline", "files")
    for line_number, lines in split_record_lines(
        source, source.name, _PUBMED_RECORD_START, "a PubMed record, which opens with 'PMID- '"
    ):
        with source.wrap_errors("a PubMed export"):
            record = medline.read(filter(str.strip, lines))
        yield line_number, _convert_medline_record(record)


def _convert_medline_record(record: dict[str, Any]) -> Document:
    return _create_pubmed_document(
        record["PMID"],
        record.get("DP", ""),
        title=record.get("TI") or " ".join(record.get("BTI", [])),
        abstract=record.get("AB"),
        authors=record.get("FAU") or record.get("AU"),
        journal=record.get("JT"),
        keywords=record.get("OT"),
        mesh=[heading.partition("/")[0].lstrip("*") for heading in record.get("MH", [])],
        doi=next((value.removesuffix(" [doi]") for value in record.get("AID", []) if value.endswith(" [doi]")), None),
    )


def _parse_xml_articles(source: InputStream) -> Iterator[Element]:
    """Yield each article element. It is cleared when the next one is requested."""
    parser: Any = XMLPullParser(["end"])
    with source.wrap_errors("PubMed XML"):
        for _, block in source.read_line_blocks():
            parser.feed(block)
            for _, element in parser.read_events():
                if element.tag in _PUBMED_ARTICLE_TAGS:
                    yield element
                    element.clear()
        parser.close()


def _convert_xml_article(article: Element) -> Document:
    def find_texts(path: str) -> list[str]:
        return [collapse_whitespace("".join(element.itertext())) for element in article.iterfind(path)]

    labels = [section.get("Label") for section in article.iterfind(".//Abstract/AbstractText")]
    sections = zip(labels, find_texts(".//Abstract/AbstractText"), strict=True)
    author_names = [
        (author.findtext("LastName"), author.findtext("ForeName")) for author in article.iterfind(".//Author")
    ]
    return _create_pubmed_document(
        "".join(find_texts("*/PMID")),
        " ".join(find_texts(".//PubDate/*")),
        title=" ".join(find_texts(".//ArticleTitle") or find_texts(".//BookTitle")),
        abstract=" ".join(f"{label}: {text}" if label else text for label, text in sections),
        authors=[", ".join(filter(None, name)) for name in author_names if any(name)],
        journal=" ".join(find_texts(".//Journal/Title")),
        keywords=find_texts(".//Keyword"),
        mesh=find_texts(".//MeshHeading/DescriptorName"),
        doi=" ".join(find_texts("*/ArticleIdList/ArticleId[@IdType='doi']")),
    )


def _create_pubmed_document(pmid: str, date: str, **fields: object) -> Document:
    """Return a document of the non-empty `fields` and the year in `date`, with the id `pmid`."""
    year = re.search(r"\d{4}", date)
    fields["year"] = year and int(year[0])
    return {"id": pmid.strip()} | {name: value for name, value in fields.items() if value}
