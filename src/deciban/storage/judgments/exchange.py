"""Import and export of judgments."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple, TextIO

from deciban.core.errors import InputError, QueryError
from deciban.formats.experiments import Judgments
from deciban.formats.experiments.ids import escape_id
from deciban.formats.experiments.judgment_tables import JudgmentRow, write_judgment_table
from deciban.formats.export import choose_output_format, format_json_line
from deciban.query.nodes import Query, to_node
from deciban.query.parsers import parse
from deciban.storage.judgments.entries import get_query_key
from deciban.storage.judgments.fingerprints import Fingerprint
from deciban.storage.judgments.listings import Judgment, to_microseconds


class ImportedJudgments(NamedTuple):
    """Judgments read from files, by topic."""

    queries: dict[str, Query]
    judgments: Judgments
    complete: dict[str, bool | None]
    fingerprints: dict[str, dict[str, Fingerprint]]
    """By topic and id, for the rows of an export that identify their documents by content."""
    times: dict[str, dict[str, int]]
    """By topic and id, in microseconds since 1970, for the rows that say when they were made."""


def group_rows_by_topic(rows: Iterable[JudgmentRow], syntax: str | None, complete: bool | None) -> ImportedJudgments:
    """Group `rows` by query key. `syntax` and `complete` override the rows' values, and a later row wins."""
    imported, parsed_queries = ImportedJudgments({}, {}, {}, {}, {}), dict[tuple[str, str], Query]()
    for row in rows:
        query_source = row.query, syntax or row.syntax or "plain"
        if query_source not in parsed_queries:
            try:
                parsed_queries[query_source] = parse(*query_source)
            except QueryError as error:
                raise QueryError(f"{row.location}: {error}") from None
        topic = get_query_key(parsed_queries[query_source])
        imported.queries.setdefault(topic, parsed_queries[query_source])
        imported.judgments.setdefault(topic, {})[row.id] = row.grade
        imported.complete[topic] = row.complete if complete is None else complete
        if row.time:
            imported.times.setdefault(topic, {})[row.id] = to_microseconds(row.time)
        fingerprints = imported.fingerprints.setdefault(topic, {})
        fingerprints.pop(row.id, None)
        if fingerprint := _decode_fingerprint(row):
            fingerprints[row.id] = fingerprint
    return imported


def _decode_fingerprint(row: JudgmentRow) -> Fingerprint | None:
    """Return the row's fingerprint, or None if it has none or if the user has changed the row's id.

    Raises InputError, naming the row's location, if the fingerprint is malformed.
    """
    try:
        fingerprint = Fingerprint.decode(row.fingerprint) if row.fingerprint else None
    except InputError as error:
        raise InputError(f"{row.location}: {error}") from None
    exported_ids = (fingerprint.id, fingerprint.key) if fingerprint else ()
    return fingerprint if row.id in (*exported_ids, *map(escape_id, exported_ids)) else None


def make_query_record(query: Query) -> dict[str, Any]:
    return {"query": str(query), "syntax": "plain" if isinstance(query, str) else "indri"}


def write_jsonl(judgments: Sequence[Judgment], output: TextIO) -> None:
    output.writelines(format_json_line(_make_json_record(judgment)) + "\n" for judgment in judgments)


def write_tsv(judgments: Sequence[Judgment], output: TextIO) -> None:
    write_judgment_table(map(_make_table_row, judgments), output, delimiter="\t")


def write_csv(judgments: Sequence[Judgment], output: TextIO) -> None:
    write_judgment_table(map(_make_table_row, judgments), output)


def write_qrels(judgments: Sequence[Judgment], output: TextIO) -> None:
    """Write TREC qrels, with the topic numbers that `write_topics` assigns."""
    topic_numbers = _assign_topic_numbers(judgments)
    for judgment in sorted(judgments, key=lambda judgment: topic_numbers[judgment.query]):
        output.write(f"{topic_numbers[judgment.query]} 0 {escape_id(judgment.id)} {judgment.grade}\n")


def write_topics(judgments: Sequence[Judgment], output: TextIO) -> str:
    """Write the queries in BEIR's queries.jsonl format. Return their syntax: `indri` unless all are plain."""
    topic_numbers = _assign_topic_numbers(judgments)
    is_plain = all(isinstance(query, str) for query in topic_numbers)
    for query, topic_number in topic_numbers.items():
        output.write(
            format_json_line({"_id": str(topic_number), "text": query if is_plain else str(to_node(query))}) + "\n"
        )
    return "plain" if is_plain else "indri"


WRITERS: dict[str, Callable[[Sequence[Judgment], TextIO], None]] = {
    "jsonl": write_jsonl,
    "csv": write_csv,
    "tsv": write_tsv,
    "trec": write_qrels,
}


def infer_export_format(path: PurePath) -> str:
    return choose_output_format(path, ("jsonl", "csv", "tsv"))


def _assign_topic_numbers(judgments: Sequence[Judgment]) -> dict[Query, int]:
    return {
        query: topic_number
        for topic_number, query in enumerate(dict.fromkeys(judgment.query for judgment in judgments), 1)
    }


def _make_json_record(judgment: Judgment) -> dict[str, Any]:
    fields = {"id": judgment.id, "grade": judgment.grade, "complete": judgment.complete}
    fields |= {"time": judgment.time.isoformat(), "missing": judgment.missing}
    return (
        make_query_record(judgment.query)
        | fields
        | ({"fingerprint": judgment.fingerprint} if judgment.fingerprint else {})
    )


def _make_table_row(judgment: Judgment) -> dict[str, Any]:
    """Return a row without line breaks, or leading or trailing whitespace in a cell, which readers would strip."""
    id_, query = judgment.id, judgment.query
    return _make_json_record(judgment) | {
        "query": " ".join(query.split()) if isinstance(query, str) else str(query),
        "id": id_ if id_.isprintable() and id_ == id_.strip() else escape_id(id_),
        "complete": str(judgment.complete).lower(),
        "missing": str(judgment.missing).lower(),
        "fingerprint": judgment.fingerprint or "",
    }
