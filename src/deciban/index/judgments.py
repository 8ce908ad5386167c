"""The methods of `Index` that store relevance judgments and saved queries."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from deciban.analysis.analyzer import Analyzer
from deciban.core.errors import (
    DamagedIndexError,
    IncompatibleIndexError,
    IndexLockedError,
    UnknownDocumentError,
    WriteError,
)
from deciban.core.files import open_atomic_output
from deciban.core.memoization import cached_attribute
from deciban.formats.experiments import Judgments
from deciban.formats.experiments.ids import unescape_id
from deciban.formats.experiments.judgment_tables import read_judgment_table
from deciban.index.arguments import (
    ExternalScoresInput,
    Ids,
    parse_external_scores,
    parse_ids,
    parse_name,
    validate_integer,
)
from deciban.index.topics import (
    ConsistencyChecker,
    FilePath,
    JudgmentsInput,
    TopicsInput,
    load_judgments,
    load_topics,
    to_grades,
)
from deciban.query.nodes import Node, Query
from deciban.storage.judgments import JudgedQuery, JudgmentStore, JudgmentUpdate, SqliteJudgmentStore, get_query_key
from deciban.storage.judgments.entries import replace_fingerprints
from deciban.storage.judgments.exchange import WRITERS, ImportedJudgments, group_rows_by_topic, infer_export_format
from deciban.storage.judgments.fingerprint_builder import create_references
from deciban.storage.judgments.fingerprints import DocumentReference, get_document_key, get_stored_fingerprints
from deciban.storage.judgments.listings import EarlierQuery, Judgment, list_earlier_queries, list_judgments
from deciban.storage.judgments.resolver import (
    compute_reference_updates,
    find_document_keys,
    find_unfingerprinted_ids,
    resolve_fingerprints,
)
from deciban.storage.snapshot import Snapshot
from deciban.storage.store import Store


@dataclass(frozen=True)
class JudgeReport:
    """The result of `Index.judge_many` or `Index.import_judgments`.

    Attributes:
        queries: The number of queries for which judgments were stored.
        judgments: The number of judgments stored.
        skipped: `(topic id, document id)` for each judgment whose topic or document is missing.
        notes: Warnings about mismatches between the topics, the judgments and the index.
    """

    queries: int
    judgments: int
    skipped: tuple[tuple[str, str], ...]
    notes: tuple[str, ...]


class JudgmentMixin:
    """The judgment and saved-query methods of `Index`. Each write is atomic, and durable when it returns."""

    _judgment_store: JudgmentStore
    _analyzer: Analyzer
    _store: Store
    _timeout: float

    def judge(
        self,
        query: Query,
        grades: Mapping[Any, int],
        *,
        complete: bool | None = None,
        outside: ExternalScoresInput | None = None,
    ) -> None:
        """Store relevance judgments, which the default model uses for this query and for similar ones.

        Judging a document again replaces its grade.

        Args:
            query: The query, as text or as a node.
            grades: `{document id: grade}`. A grade above 0 is relevant.
            complete: Whether the query's unjudged documents count as not relevant. None keeps the stored value, which
                is initially False.
            outside: External systems' scores for this query, as `{system: {document id: score}}`. They are used to
                learn each system's weight.

        Raises:
            UnknownDocumentError: An id in `grades` is not in the index.
            InputError: An id, a grade or a score is invalid.
        """
        snapshot, validated_grades = self._store.get_snapshot(), to_grades(grades)
        if absent_ids := _find_absent_ids(snapshot, list(validated_grades)):
            raise UnknownDocumentError(absent_ids[0])
        scores = parse_external_scores(outside)
        references = create_references(snapshot, self._analyzer, set(validated_grades).union(*scores.values()))
        update = JudgmentUpdate(query, validated_grades, None if complete is None else bool(complete), scores)
        self._store_updates(snapshot, [_replace_ids_with_keys(update, references)])

    def judge_many(
        self,
        topics: TopicsInput,
        judgments: JudgmentsInput | None = None,
        *,
        complete: bool = True,
        syntax: str | None = None,
        strict: bool = True,
    ) -> JudgeReport:
        """Store the judgments of a test collection atomically.

        Args:
            topics: A topic file, a BEIR directory, or `{query id: text or node}`.
            judgments: A qrels file, a BEIR directory, or `{query id: {document id: grade}}`. Optional if `topics` is a
                BEIR directory.
            complete: Whether unjudged documents count as not relevant, as in a test collection. Pass False for clicks.
            syntax: The query syntax of text topics: `plain`, `boolean` or `indri`.
            strict: Whether a large mismatch between the ids and the judgments is an error. If False, it is reported in
                `notes`.

        Returns:
            The numbers of queries and judgments stored, and the judgments that were skipped.

        Raises:
            InputError: A file is invalid, or the ids don't match the judgments.
            QuerySyntaxError: A topic is not valid in `syntax`.
        """
        checker, qrels = ConsistencyChecker(strict), load_judgments(judgments, topics)
        snapshot = self._store.get_snapshot()
        references = self._find_references(snapshot, qrels)
        queries = checker.select_judged_queries(references, load_topics(topics, syntax), qrels)
        batch = ImportedJudgments(queries, qrels, dict.fromkeys(qrels, bool(complete)), {}, {})
        return self._store_batch(snapshot, batch, dict.fromkeys(qrels, references), checker)

    def import_judgments(
        self,
        path: FilePath,
        *,
        complete: bool | None = None,
        syntax: str | None = None,
        grades: str | Mapping[Any, int] | None = None,
        encoding: str | None = None,
        strict: bool = True,
    ) -> JudgeReport:
        """Store the rows of a judgment table, such as an export or a click log, atomically.

        Args:
            path: A table with the columns `query` (the query's text), `id` and `grade`.
            complete: Overrides the table's `complete` column.
            syntax: Overrides the table's `syntax` column.
            grades: Maps the table's labels to grades, as a dict or as text such as `yes=1,no=0`.
            encoding: The file's text encoding.
            strict: Whether it is an error if most relevant documents are not in the index. If False, it is reported in
                `notes`.

        Returns:
            The numbers of queries and judgments stored, and the judgments that were skipped.

        Raises:
            InputError: The table is invalid, or its ids don't match the index.
        """
        batch = group_rows_by_topic(read_judgment_table(path, grades=grades, encoding=encoding), syntax, complete)
        checker, snapshot = ConsistencyChecker(strict), self._store.get_snapshot()
        references_by_id = self._find_references(snapshot, batch.judgments)
        references: dict[str, Mapping[str, DocumentReference]] = {}
        expected: Judgments = {}
        found_ids, missing_count = set[str](), 0
        for topic, topic_grades in batch.judgments.items():
            fingerprints = batch.fingerprints[topic]
            references_by_content = resolve_fingerprints(snapshot, self._analyzer, fingerprints, topic_grades)
            missing = {
                id_: fingerprint for id_, fingerprint in fingerprints.items() if id_ not in references_by_content
            }
            references[topic] = (
                {id_: references_by_id[id_] for id_ in topic_grades if id_ in references_by_id}
                | references_by_content
                | missing
            )
            # A document that was already missing at export time does not indicate a collection mismatch.
            expected[topic] = {
                id_: grade for id_, grade in topic_grades.items() if id_ not in missing or id_ != missing[id_].key
            }
            found_ids |= references[topic].keys() - missing.keys()
            missing_count += len(missing)
        checker.check_index(found_ids, expected)
        if missing_count:
            checker.notes.append(
                f"judgments whose content is not in the index are kept, not applied: {missing_count:,}"
            )
        return self._store_batch(snapshot, batch, references, checker)

    def export_judgments(self, path: FilePath) -> None:
        """Write all judgments to a table that `import_judgments` can read.

        Args:
            path: The output file. Its suffix selects CSV, TSV or JSON Lines.

        Raises:
            InputError: The suffix of `path` is not supported.
        """
        file = Path(path).expanduser()
        write = WRITERS[infer_export_format(file)]
        with open_atomic_output(file) as output:
            write(self._list_judgments_for_export(None), output)

    def judgments(self, query: Query | None = None) -> list[Judgment]:
        """List stored judgments.

        Args:
            query: The query whose judgments to list, or None for all queries.

        Returns:
            The judgments in the order that they were made, with their documents' current ids.
        """
        return list_judgments(self._store.get_snapshot(), self._get_entries(query), with_fingerprints=False)

    def withdraw(self, query: Query, ids: Ids | None = None) -> int:
        """Remove judgments of a query.

        Args:
            query: The query that was judged.
            ids: The documents whose judgments to remove, or None for all.

        Returns:
            The number of judgments removed.
        """
        if ids is None:
            return self._judgment_store.withdraw_judgments(query, None)
        snapshot, selected_ids, key = self._store.get_snapshot(), set(parse_ids(ids)), get_query_key(query)
        # Without this, a duplicate document's judgment could be resolved to a withdrawn id.
        self._update_queries_once(snapshot, [key])
        entries = self._judgment_store.get_queries([key])
        if not entries:
            return 0
        return self._judgment_store.withdraw_judgments(query, find_document_keys(snapshot, entries[0], selected_ids))

    def earlier_queries(self, text: Query | None = None, k: int | None = 10) -> list[EarlierQuery]:
        """List the queries that were judged or saved.

        Args:
            text: If not None, order the queries by their similarity to this one.
            k: The maximum number of queries, or None for all.

        Returns:
            The queries, most similar first, or newest first if `text` is None.

        Raises:
            QueryError: `k` is not a non-negative integer.
        """
        k = k if k is None else validate_integer("k", k)
        return list_earlier_queries(
            self._store.get_snapshot(), self._judgment_store.get_contents(), text, k, self._analyzer.analyze_text
        )

    def save_query(self, name: str, query: Query) -> None:
        """Save a query under a name, replacing any query that has that name.

        Args:
            name: The name to pass to `saved`.
            query: The query, as text or as a node.
        """
        self._judgment_store.save_query(parse_name(name), query)

    def saved(self, name: str) -> Node:
        """Look up a saved query.

        Args:
            name: The name that was passed to `save_query`.

        Returns:
            The query as a node, which can be searched or used as an operand of another query.

        Raises:
            QueryError: No saved query has this name.
        """
        return self._judgment_store.get_contents().get_saved_query(name)

    def saved_queries(self) -> dict[str, Node]:
        """Return all saved queries, as `{name: node}`."""
        return dict(self._judgment_store.get_contents().saved_queries)

    def forget_query(self, name: str) -> None:
        """Remove a saved query's name. Its judgments are kept.

        Args:
            name: The name that was passed to `save_query`.

        Raises:
            QueryError: No saved query has this name.
        """
        self.saved(name)
        self._judgment_store.delete_saved_query(name)

    def _judge_as_of(self, seen_snapshot: Snapshot, query: Query, id_: str, grade: int) -> None:
        """Judge the document that had `id_` in `seen_snapshot`, even if a later commit changed its id."""
        snapshot = self._store.get_snapshot()
        reference = id_ if snapshot is seen_snapshot else create_references(seen_snapshot, self._analyzer, [id_])[id_]
        if isinstance(reference, str):
            self.judge(query, {id_: grade})
            return
        references = resolve_fingerprints(snapshot, self._analyzer, {id_: reference}, {id_: grade}) or {id_: reference}
        self._store_updates(
            snapshot, [_replace_ids_with_keys(JudgmentUpdate(query, {id_: grade}, None, {}), references)]
        )

    def _attach_judgment_store(self, directory: Path) -> None:
        """Store this in-memory index's judgments and saved queries in `directory`, which the first write creates."""
        self._judgment_store = SqliteJudgmentStore(directory, self._timeout)

    def _prepare_judgments_for_write(self, snapshot: Snapshot) -> None:
        """Update the judgments' fingerprints from `snapshot`, the last commit, before a transaction changes it.

        The caller holds the write lock. Judgments in store format 1 must get fingerprints now, while their ids still
        identify the judged documents. Updating other fingerprints only lets a later rename follow an earlier edit, so a
        failure there is ignored.
        """
        try:
            entries = self._get_entries(None)
        except DamagedIndexError, IncompatibleIndexError:  # Every call that uses judgments reports it.
            return
        self._judgment_store.record_existence()
        try:
            self._update_references(snapshot, entries)
        except WriteError, IndexLockedError:
            if any(find_unfingerprinted_ids(snapshot, entry) for entry in entries):
                raise
        except DamagedIndexError:  # A damaged segment must not stop a write that would not have read it.
            pass

    def _list_judgments_for_export(self, query: Query | None) -> list[Judgment]:
        """Return the same list as `judgments`, with fingerprints of the documents' current content."""
        snapshot = self._store.get_snapshot()
        entries = [
            replace_fingerprints(entry, compute_reference_updates(snapshot, self._analyzer, entry))
            for entry in self._get_entries(query)
        ]
        return list_judgments(snapshot, entries, with_fingerprints=True)

    def _get_entries(self, query: Query | None) -> list[JudgedQuery]:
        """Return the stored entry of `query`, if it has one, or all entries if `query` is None."""
        queries = self._judgment_store.get_contents().queries
        return list(queries.values() if query is None else filter(None, [queries.get(get_query_key(query))]))

    @cached_attribute
    def _updated_query_keys(self) -> WeakKeyDictionary[Snapshot, set[str]]:
        return WeakKeyDictionary()

    def _update_queries_once(self, snapshot: Snapshot, query_keys: Iterable[str]) -> None:
        """Update these queries' document keys, once per snapshot, so that a new judgment replaces the stored one."""
        updated = self._updated_query_keys.setdefault(snapshot, set())
        if pending := set(query_keys) - updated:
            self._update_references(snapshot, self._judgment_store.get_queries(pending))
            updated |= pending

    def _update_references(self, snapshot: Snapshot, entries: Iterable[JudgedQuery]) -> None:
        """Store the current document keys and fingerprints of `entries`."""
        updates = {entry.key: compute_reference_updates(snapshot, self._analyzer, entry) for entry in entries}
        self._judgment_store.update_fingerprints({key: references for key, references in updates.items() if references})

    def _store_updates(self, snapshot: Snapshot, updates: Sequence[JudgmentUpdate]) -> None:
        """Apply `updates` to the judgment store, after updating their queries' stored document keys from `snapshot`."""
        self._update_queries_once(snapshot, [get_query_key(update.query) for update in updates])
        self._judgment_store.apply_updates(updates)

    def _store_batch(
        self,
        snapshot: Snapshot,
        batch: ImportedJudgments,
        references: Mapping[str, Mapping[str, DocumentReference]],
        checker: ConsistencyChecker,
    ) -> JudgeReport:
        """Store `batch`, skipping each judgment with no query or no entry in `references[topic id][document id]`."""
        updates, skipped = [], list[tuple[str, str]]()
        for topic, grades in batch.judgments.items():
            query = batch.queries.get(topic, "")
            resolved_grades = (
                {id_: grade for id_, grade in grades.items() if id_ in references[topic]}
                if get_query_key(query)
                else {}
            )
            skipped += [(topic, id_) for id_ in grades if id_ not in resolved_grades]
            if resolved_grades:
                update = JudgmentUpdate(
                    query, resolved_grades, batch.complete[topic], {}, times=batch.times.get(topic, {})
                )
                updates.append(_replace_ids_with_keys(update, references[topic]))
        self._store_updates(snapshot, updates)
        stored_count = sum(len(update.grades) for update in updates)
        return JudgeReport(len(updates), stored_count, tuple(skipped), tuple(checker.notes))

    def _find_references(self, snapshot: Snapshot, judgments: Judgments) -> dict[str, DocumentReference]:
        """Return a reference for each id in `judgments` that is in the index, either as is or percent-decoded."""
        ids = list({id_: None for grades in judgments.values() for id_ in grades})
        unescaped = {id_: unescape_id(id_) for id_ in _find_absent_ids(snapshot, ids)}
        absent_ids = set(_find_absent_ids(snapshot, list(unescaped.values())))
        stored_ids = {id_: stored_id for id_ in ids if (stored_id := unescaped.get(id_, id_)) not in absent_ids}
        references = create_references(snapshot, self._analyzer, stored_ids.values())
        return {id_: references[stored_id] for id_, stored_id in stored_ids.items()}


def _find_absent_ids(snapshot: Snapshot, ids: Sequence[str]) -> list[str]:
    return [id_ for id_, doc in zip(ids, snapshot.find_doc_ids(ids).tolist(), strict=True) if doc < 0]


def _replace_ids_with_keys(update: JudgmentUpdate, references: Mapping[str, DocumentReference]) -> JudgmentUpdate:
    """Return `update` with each document id replaced by the key of its entry in `references`."""
    keys = {
        id_: get_document_key(references[id_]) for id_ in set(update.grades).union(*update.external_scores.values())
    }
    return update._replace(
        grades={keys[id_]: grade for id_, grade in update.grades.items()},
        external_scores={
            name: {keys[id_]: score for id_, score in scores.items()} for name, scores in update.external_scores.items()
        },
        fingerprints=get_stored_fingerprints(references[id_] for id_ in keys),
        times={keys[id_]: time for id_, time in update.times.items() if id_ in keys},
    )
