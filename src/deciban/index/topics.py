"""Loads topics and judgments from files, BEIR directories or dicts, and checks that their ids are consistent.

Mismatched ids among topics, runs, judgments and an index would otherwise give scores near zero without an error.
"""

import re
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

from deciban.core.errors import InputError, QuerySyntaxError
from deciban.formats.experiments import Judgments, TopicFile, read_judgments, read_topic_file
from deciban.formats.experiments.grades import to_grade
from deciban.formats.experiments.ids import escape_id, unescape_id
from deciban.formats.experiments.indri_parameters import RunSettings
from deciban.formats.ids import to_id

if TYPE_CHECKING:
    from deciban.query.nodes import Query

FilePath = str | PathLike[str]
TopicsInput = FilePath | TopicFile | Mapping[Any, "Query"]
JudgmentsInput = FilePath | Mapping[Any, Mapping[Any, int]]

# Real collections have a few unjudged topics, and a few judged documents that were removed.
_MAX_UNMATCHED_QUERY_FRACTION = 0.1
_MAX_MISSING_DOCUMENT_FRACTION = 0.5
_RENUMBER_HINT = "if the judgments number queries by position, as Cranfield's do, use --renumber (renumber=True)"


def is_path(value: object) -> TypeGuard[FilePath]:
    return isinstance(value, str | PathLike)


def load_topics(topics: object, syntax: str | None) -> TopicFile:
    """Return `topics`, a path, a `TopicFile` or a mapping, as a `TopicFile` with escaped ids.

    `syntax`, if not None, overrides the file's query syntax. The queries are not parsed.
    """
    if is_path(topics):
        topics = read_topic_file(topics, syntax=syntax)
    if not isinstance(topics, TopicFile):
        return TopicFile(convert_escaped_id_mapping(topics, _to_query), syntax or "plain", RunSettings())
    return replace(topics, topics=convert_escaped_id_mapping(topics.topics, str), syntax=syntax or topics.syntax)


def load_judgments(judgments: object, topics: object) -> Judgments:
    """Return the judgments of each query that has any. If `judgments` is None, `topics` must be a BEIR directory."""
    if judgments is None:
        if not (is_path(topics) and Path(topics).is_dir()):
            raise InputError("judgments are required: a file, a BEIR directory, or {query id: {document id: grade}}")
        judgments = topics
    loaded = convert_escaped_id_mapping(read_judgments(judgments) if is_path(judgments) else judgments, to_grades)
    return {query: grades for query, grades in loaded.items() if grades}


def parse_topics(topics: Mapping[str, Query], syntax: str) -> dict[str, Query]:
    """Parse each text topic in `syntax`. Nodes, and blank topics, which match nothing, are returned unchanged."""
    from deciban.query.parsers import parse  # Lazy, so that scoring only run files doesn't load the engine.

    parsed = dict(topics)
    for topic, query in topics.items():
        if syntax != "plain" and isinstance(query, str) and query.strip():
            try:
                parsed[topic] = parse(query, syntax)
            except QuerySyntaxError as error:
                raise QuerySyntaxError(error.cause, error.text, error.column, f"query of topic {topic}") from None
    return parsed


def to_grades(grades: object) -> dict[str, int]:
    """Validate and convert `{document id: grade}`."""
    return convert_id_mapping(grades, to_grade)


def convert_id_mapping[T](mapping: object, convert: Callable[[Any], T]) -> dict[str, T]:
    """Return `mapping` with its keys converted to ids, and its values by `convert`."""
    if not isinstance(mapping, Mapping):
        raise InputError(f"expected a dict with ids for keys, not {type(mapping).__name__}")
    return {to_id(id_): convert(value) for id_, value in mapping.items()}


def convert_escaped_id_mapping[T](mapping: object, convert: Callable[[Any], T]) -> dict[str, T]:
    """Convert `mapping` and escape its ids as in a run file, so that ids from files and from Python compare equal."""
    return {escape_id(id_): value for id_, value in convert_id_mapping(mapping, convert).items()}


def _to_query(topic: object) -> Any:
    from deciban.query.nodes import Node

    return topic if isinstance(topic, Node) else str(topic)


def align_query_ids[T](by_query: Mapping[str, T], judgments: Judgments) -> dict[str, T]:
    """Rename each key of `by_query` to the numerically equal id in `judgments`, as with 51, 051 and 51.0."""
    judged_ids = {_normalize_query_id(query): query for query in judgments if query not in by_query}
    return {
        query if query in judgments else judged_ids.get(_normalize_query_id(query), query): value
        for query, value in by_query.items()
    }


@dataclass
class ConsistencyChecker:
    """Records id mismatches with the judgments in `notes`. If `strict`, a large mismatch raises `InputError`."""

    strict: bool
    notes: list[str] = field(default_factory=list)

    def select_judged_queries(
        self, index: Container[str], topic_file: TopicFile, judgments: Judgments
    ) -> dict[str, Query]:
        """Check and parse the topics that have judgments, and return them with the judgments' ids and order.

        `index` holds the indexed document ids, against which the relevant documents are checked.
        """
        topics = align_query_ids(topic_file.topics, judgments)
        self._check_topics(topics, judgments)
        judged = {query: topics[query] for query in judgments if query in topics}
        self.check_index(index, {query: judgments[query] for query in judged})
        return parse_topics(judged, topic_file.syntax)

    def _check_topics(self, topics: Collection[str], judgments: Judgments) -> None:
        """Report the judged queries that have no topic. If no topic is judged, raise even if not `strict`."""
        missing = _find_missing(judgments, topics)
        if not missing:
            return
        message = f"{len(missing):,} of {len(judgments):,} judged queries have no topic ({_format_examples(missing)})"
        if _is_numbered_differently(topics, judgments):
            unjudged = _find_missing(topics, judgments)
            message += f" and {len(unjudged):,} of {len(topics):,} topics are not judged ({_format_examples(unjudged)})"
            message = f"the topics' ids don't match the judgments: {message}; {_RENUMBER_HINT}"
            if len(missing) == len(judgments):
                raise InputError(message)
            self._report_mismatch(message)
        else:
            self.notes.append(f"{message}, and are left out")

    def check_index(self, index: Container[str], judgments: Judgments) -> None:
        """Add a note on relevant documents missing from `index`. If `strict` and most are, raise `InputError`."""
        relevant = {id_: None for grades in judgments.values() for id_, grade in grades.items() if grade > 0}
        missing = [id_ for id_ in _find_missing(relevant, index) if unescape_id(id_) not in index]
        if not missing:
            return
        examples = _format_examples(missing)
        message = f"{len(missing):,} of {len(relevant):,} relevant documents are not in the index ({examples})"
        if len(missing) > _MAX_MISSING_DOCUMENT_FRACTION * len(relevant):
            self._report_mismatch(
                f"{message}; was it built from this collection, with the same id field and no passages?"
            )
        else:
            self.notes.append(message)

    def check_run(self, name: str, run: Mapping[str, Sequence[str]], judgments: Judgments) -> None:
        """Report the judged queries that `run` lacks, and a run that retrieves no judged document.

        `run` maps query ids to retrieved document ids, and `name` identifies it in messages.
        """
        missing = _find_missing(judgments, run)
        examples = _format_examples(missing)
        message = f"{name} has no hits for {len(missing):,} of {len(judgments):,} judged queries ({examples})"
        # A run omits queries without hits, so a partial overlap is a mismatch only if the query counts are equal.
        is_mismatch = len(missing) == len(judgments) or (len(missing) > 1 and len(run) == len(judgments))
        if run and is_mismatch and _is_numbered_differently(run, judgments):
            unjudged_examples = _format_examples(_find_missing(run, judgments))
            self._report_mismatch(
                f"the query ids don't match the judgments: {message}, "
                f"but has others ({unjudged_examples}); {_RENUMBER_HINT}"
            )
        elif missing:
            self.notes.append(f"{message}; they count as zero")
        retrieved = [id_ for query in judgments for id_ in run.get(query, ())]
        judged = [id_ for grades in judgments.values() for id_ in grades]
        if retrieved and set(judged).isdisjoint(retrieved):
            self.notes.append(
                f"{name} retrieves no judged document: it has {_format_examples(retrieved)}; "
                f"the judgments have {_format_examples(judged)}"
            )

    def _report_mismatch(self, message: str) -> None:
        """Raise `InputError` if `strict`, and otherwise add `message` to `notes`."""
        if self.strict:
            raise InputError(message)
        self.notes.append(message)


def _normalize_query_id(query: str) -> int | str:
    """Return a numeric query id as an integer, and any other unchanged."""
    match = re.fullmatch(r"(\d+)(\.0+)?", query)
    return int(match[1]) if match else query


def _is_numbered_differently(queries: Collection[str], judged: Collection[str]) -> bool:
    """Return whether each collection has many ids that the other lacks. A subset or a superset is not a mismatch."""
    shared_count = sum(query in judged for query in queries)
    return shared_count < (1 - _MAX_UNMATCHED_QUERY_FRACTION) * min(len(queries), len(judged))


def _find_missing(ids: Collection[str], available_ids: Container[str]) -> list[str]:
    return [id_ for id_ in ids if id_ not in available_ids]


def _format_examples(ids: list[str]) -> str:
    return ", ".join(ids[:3]) + (", ..." if len(ids) > 3 else "")
