"""The reader for topic files, which contain the queries of an experiment. It detects the format from the content."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from deciban.core.errors import InputError
from deciban.formats.experiments import indri_parameters, trec_topics
from deciban.formats.experiments.ids import strip_leading_zeros
from deciban.formats.experiments.indri_parameters import RunSettings
from deciban.formats.experiments.rows import (
    Record,
    Records,
    find_first_name,
    is_content,
    is_json,
    locate_errors,
    normalize_field_name,
    parse_json_mapping,
    parse_json_records,
    strip_file_markers,
)
from deciban.formats.experiments.topic_lists import TOPIC_ID_FIELDS, TOPIC_TEXT_FIELDS, parse_topic_list
from deciban.formats.ids import to_id
from deciban.formats.readers.tagged_records import SMART_RECORD_START, parse_smart_records
from deciban.formats.streams import open_text

Topics = dict[str, str]
"""`{topic id: query}`."""

_FIELD_SYNONYMS = [("title", "query"), ("description", "desc"), ("narrative", "narr")]
_SMART_FIELDS = {"T": "title", "W": "text", "A": "author"}


def resolve_beir_path(path: str | PathLike[str], member: str) -> Path:
    """Return `path` unless it is a directory, or else its file `member` or `member.gz`.

    A BEIR directory contains corpus.jsonl, queries.jsonl and qrels/test.tsv. A missing `member` raises `InputError`.
    """
    path = Path(path)
    if not path.is_dir():
        return path
    for file in (path / member, path / f"{member}.gz"):
        if file.is_file():
            return file
    raise InputError(f"{path} is a directory without {member}; pass the path of the file")


@dataclass(frozen=True)
class TopicFile:
    """The content of a topic file.

    Attributes:
        topics: `{topic id: query}`.
        syntax: The query language of the topics.
        settings: The run settings. Only Indri parameter files specify any.
    """

    topics: Topics
    syntax: str
    settings: RunSettings


def read_topics(
    path: str | PathLike[str],
    *,
    fields: str | Sequence[str] | None = None,
    renumber: bool = False,
    encoding: str | None = None,
) -> Topics:
    """Read the queries of a topic file in any format that `read_topic_file` supports.

    Args:
        path: A file, optionally gzip-compressed, a BEIR directory, or `-` for standard input.
        fields: The topic fields that form the query, such as `["title", "description"]`.
        renumber: Whether to replace the topic ids with 1, 2, 3, ..., as Cranfield's judgments require.
        encoding: The text encoding. The default is UTF-8.

    Returns:
        `{topic id: query}`, in file order.

    Raises:
        InputError: If the file is unreadable, malformed or empty, or two different topics have the same id.
    """
    return read_topic_file(path, fields=fields, renumber=renumber, encoding=encoding).topics


def read_topic_file(
    path: str | PathLike[str],
    *,
    syntax: str | None = None,
    fields: str | Sequence[str] | None = None,
    renumber: bool = False,
    encoding: str | None = None,
) -> TopicFile:
    """Read topics from JSON, BEIR, CSV, TSV, TREC, SMART, an Indri parameter file, or one query per line.

    Args:
        path: A file, optionally gzip-compressed, a BEIR directory, or `-` for standard input.
        syntax: The query language. The default is `indri` for a parameter file, and otherwise `plain`.
        fields: The topic fields that form the query, such as `["title", "description"]`.
        renumber: Whether to replace the topic ids with 1, 2, 3, ..., as Cranfield's judgments require.
        encoding: The text encoding. The default is UTF-8.

    Returns:
        The topics, with their query language and run settings.

    Raises:
        InputError: If the file is unreadable, malformed or empty, or two different topics have the same id.
    """
    with open_text(resolve_beir_path(path, "queries.jsonl"), encoding) as source:
        name, lines = source.name, strip_file_markers(source)
    if indri_parameters.is_parameter_file(text := "".join(lines)):
        syntax = syntax or "indri"
        records, settings = indri_parameters.parse_parameter_file(text, name)
    else:
        syntax = syntax or "plain"
        records, settings = _parse_topic_records(lines, name, is_structured=syntax != "plain"), RunSettings()
    if not records:
        raise InputError(f"{name}: the file has no topics")
    field_names = fields.split(",") if isinstance(fields, str) else fields
    has_ids = not renumber and any(find_first_name(TOPIC_ID_FIELDS, record) for _, record in records)
    topics: Topics = {}
    for position, (line, record) in enumerate(records, 1):
        with locate_errors(name, line):
            topic_id, query = _get_topic_id(record) if has_ids else str(position), _build_query(record, field_names)
            if topics.setdefault(topic_id, query) != query:
                raise InputError(f"an earlier topic also has the id {topic_id}")
    return TopicFile(topics, syntax, settings)


def _parse_topic_records(lines: list[str], name: str, *, is_structured: bool) -> Records:
    """Detect the format of `lines`, and return one record per topic."""
    text, first_line = "".join(lines), next(filter(is_content, lines), "")
    queries_by_id = parse_json_mapping(lines, name, str)
    if queries_by_id and not find_first_name(
        (*TOPIC_ID_FIELDS, *TOPIC_TEXT_FIELDS), map(normalize_field_name, queries_by_id)
    ):
        return [(1, {"id": topic_id, "text": query}) for topic_id, query in queries_by_id.items()]
    if is_json(lines):
        return parse_json_records(lines, name)
    if SMART_RECORD_START.match(first_line):
        return [
            (line, _convert_smart_topic(topic_id, fields))
            for line, topic_id, fields in parse_smart_records(lines, name)
            if fields
        ]
    if trec_topics.TOPIC_START_TAG.search(text) and "\t" not in first_line.partition("<")[0].strip():
        return trec_topics.parse_trec_topics(text, name)
    if first_line.lstrip().startswith("<") and "</" in text:
        raise InputError(f"{name}: this looks like XML, but it has no <top> or <topic>")
    return parse_topic_list(lines, name, is_structured=is_structured)


def _convert_smart_topic(topic_id: str, text_by_tag: dict[str, str]) -> Record:
    fields = {name: text_by_tag.get(tag, "") for tag, name in _SMART_FIELDS.items()}
    return {"id": strip_leading_zeros(topic_id), "query": f"{fields['title']} {fields['text']}", **fields}


def _get_topic_id(record: Record) -> str:
    field = find_first_name(TOPIC_ID_FIELDS, record)
    if field is None:
        raise InputError("the topic has no id")
    return to_id(record[field]).strip()


def _build_query(record: Record, fields: Sequence[str] | None) -> str:
    """Join the text of `fields`, or else return the default text field, with whitespace collapsed."""
    name_groups = (
        [_get_field_synonyms(normalize_field_name(field)) for field in fields] if fields else [TOPIC_TEXT_FIELDS]
    )
    words = []
    for names in name_groups:
        field = find_first_name(names, record)
        if field is None and len(record) == 1 and find_first_name(TOPIC_ID_FIELDS, record):
            raise InputError("expected an id and then the topic's text; a title or comment must start with #")
        if field is None:
            raise InputError(f"the topic has no {names[0]}, only {', '.join(record)}; choose with --topic-fields")
        if not isinstance(record[field], str):
            raise InputError(f"the topic's {field} is not a string")
        words += record[field].split()
    return " ".join(words)


def _get_field_synonyms(field: str) -> tuple[str, ...]:
    """Return `field` followed by the names in its group of `_FIELD_SYNONYMS`, if any."""
    return (field, *(name for names in _FIELD_SYNONYMS if field in names for name in names))
