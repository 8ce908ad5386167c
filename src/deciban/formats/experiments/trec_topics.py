"""The parser for TREC topics in SGML or XML. The classic files have unclosed tags, which an XML parser would reject."""

import html
import re

from deciban.core.errors import InputError
from deciban.formats.experiments.ids import strip_leading_zeros
from deciban.formats.experiments.rows import Record, Records, find_first_name, normalize_field_name

TOPIC_START_TAG = re.compile(r"<(top|topic)(\s[^<>]*)?>", re.IGNORECASE)

_COMMENT_OR_CDATA = re.compile(r"<!--.*?(?:-->|\Z)|<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_INLINE_TAG = re.compile(r"</?(?:b|i|u|em|strong|sub|sup)>", re.IGNORECASE)
_TAG = re.compile(r"<(/?)([A-Za-z][\w.:-]*+)(?:\s[^<>]*)?/?>")
_ID_ATTRIBUTE = re.compile(r"""\s(?:number|num|id)\s*=\s*["']?\s*([^\s"']+)""", re.IGNORECASE)
_LABEL = re.compile(r"^\s*(?:Number|Topic|Description|Narrative|Summary|Domain)\s*:", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,10};")


def parse_trec_topics(text: str, name: str) -> Records:
    """Return one record per `<top>` or `<topic>` element in `text`, the content of the file `name`."""
    text = strip_comments(text)
    start_tags = list(TOPIC_START_TAG.finditer(text))
    # Within <top>, a <topic> is a field.
    start_tags = [start_tag for start_tag in start_tags if start_tag[1].lower() == start_tags[0][1].lower()]
    records: Records = []
    line, counted_offset = 1, 0
    for start_tag, end in zip(
        start_tags, [*(next_tag.start() for next_tag in start_tags[1:]), len(text)], strict=False
    ):
        line, counted_offset = line + text.count("\n", counted_offset, start_tag.start()), start_tag.start()
        body, *after_end_tag = re.split(rf"(?i)</{start_tag[1]}\s*>", text[start_tag.end() : end], maxsplit=1)
        if not after_end_tag:
            raise InputError(f"{name}, line {line}: <{start_tag[1]}> is never closed")
        records.append((line, _parse_topic(start_tag[2] or "", body)))
    return records


def strip_comments(text: str) -> str:
    """Remove comments, preserving line numbers, and replace CDATA sections with escaped text."""
    return _COMMENT_OR_CDATA.sub(_replace_comment_or_cdata, text)


def unescape_entities(text: str) -> str:
    """Decode only entities that end in a semicolon, since `R&D&notes` is literal text in SGML topics."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _replace_comment_or_cdata(markup: re.Match[str]) -> str:
    """Return the escaped content of a CDATA section, or only the newlines of a comment."""
    return "\n" * markup[0].count("\n") if markup[1] is None else html.escape(markup[1])


def _parse_topic(attributes: str, body: str) -> Record:
    """Return a topic's fields. Each extends from its start tag to the next tag of any name."""
    fields: Record = {}
    bare_text, *parts = _TAG.split(_INLINE_TAG.sub("", body))
    elements = zip(parts[::3], parts[1::3], parts[2::3], strict=True) if parts else [("", "query", bare_text)]
    for closing, tag, text in elements:
        if not closing:
            text = unescape_entities(_LABEL.sub("", text))
            fields[normalize_field_name(tag)] = f"{fields.get(normalize_field_name(tag), '')} {text}".strip()
    if attribute := _ID_ATTRIBUTE.search(attributes):
        fields["id"] = strip_leading_zeros(attribute[1])
    elif tag := find_first_name(("num", "number", "identifier"), fields):
        fields["id"] = strip_leading_zeros(fields.pop(tag))
    return fields
