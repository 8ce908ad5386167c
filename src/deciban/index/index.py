"""`Index`: creating, opening, updating and inspecting an index. Its search methods are in `reader`."""

import contextlib
import math
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np

from deciban.analysis.analyzer import Analyzer, Token, resolve_analysis_settings
from deciban.analysis.embeddings.embedder import Embedder, EmbeddingsArgument, resolve_embeddings
from deciban.core import limits
from deciban.core.errors import IncompatibleIndexError, InputError, UnknownDocumentError
from deciban.core.memoization import cached_attribute
from deciban.formats import Document, to_id
from deciban.formats.serialization import unpack
from deciban.index.arguments import Ids, parse_ids
from deciban.index.ingestion.addition import AddOperation, AddReport, ProgressCallback
from deciban.index.ingestion.source_options import OptionChanges
from deciban.index.ingestion.vector_assigner import VectorAssigner, VectorsInput, get_vector_field
from deciban.index.judgments import JudgmentMixin
from deciban.index.reader import SearchMixin
from deciban.index.recovery import SalvageReport, salvage_index, write_backup
from deciban.query.filter_syntax import FilterLike, to_condition
from deciban.ranking.pipeline import SearchPipeline
from deciban.ranking.query_cache import QueryCache
from deciban.search.executor import Executor
from deciban.search.filters import evaluate_validated_filter, select_for_deletion
from deciban.search.searcher import Searcher
from deciban.storage.directory import MANIFEST, FileSystemDirectory, MemoryDirectory
from deciban.storage.judgments import JudgmentStore, SqliteJudgmentStore
from deciban.storage.manifest import Settings
from deciban.storage.segment import Segment
from deciban.storage.snapshot import Snapshot
from deciban.storage.store import Store, create_store, list_missing_directories
from deciban.storage.transaction import Transaction, open_transaction, require_same_analysis

PathLike = str | os.PathLike[str]

DEFAULT_MEMORY_MEGABYTES = 512
DEFAULT_TIMEOUT_SECONDS = 30.0


@dataclass(frozen=True)
class Info:
    """The size and settings of an index, as returned by `Index.info`.

    Attributes:
        path: The index's directory, or None if it is in memory.
        documents: The number of live documents.
        deleted: The number of deleted documents whose text stays on disk until a merge.
        segments: The number of segments.
        words: The number of tokens in live documents, excluding stop words.
        bytes: The size of the index's files.
        language: The language used for stemming, or None.
        stopwords: The stop words.
        fields: The names of the searched fields.
        stored_fields: The names of all top-level fields.
        field_gap: The number of positions between fields, and between the values of a field.
        embeddings: The embedding model's name, the number of dimensions of supplied vectors, or None.
        format_version: The version of the index format.
        shards: The number of shards, or None if the index is not sharded.
        commit: The number of the latest commit.
        judgments: The number of stored judgments.
        judged_queries: The number of queries with stored judgments.
        saved_queries: The number of saved queries.
    """

    path: Path | None
    documents: int
    deleted: int
    segments: int
    words: int
    bytes: int
    language: str | None
    stopwords: tuple[str, ...]
    fields: tuple[str, ...]
    stored_fields: tuple[str, ...]
    field_gap: int
    embeddings: str | int | None
    format_version: int
    shards: int | None
    commit: int
    judgments: int
    judged_queries: int
    saved_queries: int


class Index(SearchMixin, JudgmentMixin):
    """A searchable collection of documents. Get one from `Index.create` or `Index.open`.

    An instance can be shared between threads, forked and pickled. Each call sees the latest commit of any process.
    """

    _extra_create_options: tuple[str, ...] = ()
    """The names of the options that a subclass adds to `create`."""
    _sharded_class: ClassVar[type[Index] | None] = None
    """The subclass for an index with shards. Importing `deciban.cluster` sets it."""

    def __init__(
        self, store: Store, memory: float, timeout: float, judgment_store: JudgmentStore | None = None
    ) -> None:
        self._store, self._memory, self._timeout = store, memory, timeout
        self._judgment_store = judgment_store or (
            JudgmentStore() if self.path is None else SqliteJudgmentStore(self.path, timeout)
        )
        self._settings = store.get_manifest().settings
        self._analyzer = Analyzer(self._settings.language, self._settings.stopwords)
        config = self._settings.embedding_config
        self._embedder = Embedder(config) if config and config.model else None
        self._last_pipeline: SearchPipeline | None = None
        self._thread_state = threading.local()
        _open_indexes.add(self)

    @classmethod
    def create(
        cls,
        path: PathLike | None = None,
        *,
        language: str | None = "english",
        stopwords: Iterable[str] | None = None,
        fields: Iterable[str] | None = None,
        field_gap: int = 100,
        embeddings: EmbeddingsArgument | None = None,
        shards: int | None = None,
        memory: float = DEFAULT_MEMORY_MEGABYTES,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Self:
        """Create an empty index. It never overwrites existing files.

        Args:
            path: A new or empty directory, or None for an index in memory.
            language: The language for stemming and stop words, as a name or a code. None disables both.
            stopwords: Stop words to use instead of the language's.
            fields: The fields to search. By default, every top-level string or list of strings except the id.
            field_gap: The number of positions between fields and between values, so that phrases can't span them.
            embeddings: An embedding model's name on the Hugging Face Hub, or its directory; or the number of
                dimensions of the vectors that you will supply.
            shards: The number of shards. If set, the result is a `deciban.cluster.ShardedIndex`.
            memory: Megabytes for indexing. The same amount is used again for search caches.
            timeout: Seconds to wait for another writer's lock.

        Returns:
            The new index.

        Raises:
            IndexExistsError: `path` is not empty.
            InputError: An argument is invalid.
        """
        _validate_resource_limits(memory, timeout)
        field_names = None if fields is None else tuple(dict.fromkeys([fields] if isinstance(fields, str) else fields))
        if field_names is not None and not (field_names and all(isinstance(name, str) for name in field_names)):
            raise InputError("fields must name at least one field")
        if not isinstance(field_gap, int) or not 0 <= field_gap <= 10_000:
            raise InputError(f"field_gap must be a whole number from 0 to 10,000, not {field_gap!r}")
        if shards is not None and (type(shards) is not int or not 1 <= shards <= limits.MAX_SHARDS):
            raise InputError(f"shards must be a whole number from 1 to {limits.MAX_SHARDS:,}, not {shards!r}")
        if shards and path is None:
            raise InputError("a sharded index can't be in memory; give it a path")
        analysis = resolve_analysis_settings(language, stopwords)
        embedding_config, embedder = resolve_embeddings(embeddings)
        directory = MemoryDirectory() if path is None else FileSystemDirectory(Path(path))
        settings = Settings(*analysis, field_names, field_gap, embedding_config, shards or 0)
        index = cls._from_store(create_store(directory, settings, timeout), memory, timeout)
        index._embedder = embedder  # Already loaded.
        return index

    @classmethod
    def open(
        cls, path: PathLike, *, memory: float = DEFAULT_MEMORY_MEGABYTES, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> Self:
        """Open an existing index, with the settings that it was created with.

        Args:
            path: The index's directory.
            memory: As in `create`.
            timeout: As in `create`.

        Returns:
            The index, which is a `deciban.cluster.ShardedIndex` if it has shards.

        Raises:
            IndexNotFoundError: `path` has no index.
            IncompatibleIndexError: This version can't read the index.
            DamagedIndexError: The manifest is corrupt.
        """
        _validate_resource_limits(memory, timeout)
        return cls._from_store(Store(FileSystemDirectory(Path(path))), memory, timeout)

    @staticmethod
    def exists(path: PathLike) -> bool:
        """Return whether the directory `path` holds an index."""
        return (Path(path).expanduser() / MANIFEST).is_file()

    @classmethod
    def build(cls, path: PathLike | None, *sources: Any, **options: Any) -> tuple[Self, AddReport]:
        """Run `create` and `add` as one step. If either fails, no index remains.

        Args:
            path: As in `create`.
            *sources: As in `add`.
            **options: The keyword arguments of `create` and `add`.

        Returns:
            The new index, and the report from `add`.
        """
        names = ("language", "stopwords", "fields", "field_gap", "embeddings", "shards", "memory", "timeout")
        settings = {name: options.pop(name) for name in (*names, *cls._extra_create_options) if name in options}
        with cls._create_with_rollback(path, **settings) as index:
            return index, index.add(*sources, **options)

    @classmethod
    @contextlib.contextmanager
    def _create_with_rollback(cls, path: PathLike | None, **settings: Any) -> Iterator[Self]:
        """Yield a new index, and delete it if the block raises before anything is committed."""
        new_directories = list_missing_directories(None if path is None else Path(path).expanduser().absolute())
        index = cls.create(path, **settings)
        try:
            yield index
        except BaseException:
            index._store.discard_if_empty(index._timeout, new_directories)
            raise

    def add(
        self,
        *sources: Any,
        id_field: str | Literal[False] | None = None,
        format: str | Literal[False] | None = None,
        encoding: str | Literal[False] | None = None,
        passages: int | Literal[False] | None = None,
        vectors: VectorsInput | Literal[False] | None = None,
        skip_bad: bool = False,
        allow_empty: bool = False,
        progress: ProgressCallback | None = None,
    ) -> AddReport:
        """Add documents in one durable commit. A document replaces any existing one with the same id.

        The index stores the `id_field`, `format`, `encoding`, `passages` and vector field of a file or directory for
        later calls. None keeps an option's stored value, and False resets it to its default.

        Args:
            *sources: Each is an iterable of dicts or strings, a data frame, or the path of a file or directory. Adding
                a directory again synchronizes its new, modified and removed files.
            id_field: The field that holds each id. By default it is one that an earlier call named, or the first of
                `id`, `_id`, `docid` and `docno`.
            format: The file format. By default it is detected.
            encoding: The text encoding of the files.
            passages: Split long text into passages of about this many words.
            vectors: An array or `.npy` file with a row for each document, or the name of a vector field. By default
                the index's model computes them or, if it has none, the field is `vector` or `embedding`.
            skip_bad: List invalid records in the report and continue, instead of raising.
            allow_empty: Delete the documents of a source or subdirectory that is now empty.
            progress: A callback that receives progress updates.

        Returns:
            A report of what was added, replaced and skipped.

        Raises:
            InputError: A source, record or option is invalid. Nothing is committed.
            IndexLockedError: Another writer held the lock for longer than the index's `timeout`.
            WriteError: The index's files can't be written.
        """
        vector_field = vectors if vectors is None or vectors is False else get_vector_field(vectors) or False
        options = OptionChanges(id_field, format, encoding, passages, vector_field, skip_bad)
        fields, config = self._settings.fields, self._settings.embedding_config
        vectors = None if vectors is False else vectors
        if vectors is not None and config is None:
            raise InputError("this index was created without embeddings, so it can't hold vectors")
        assigner = VectorAssigner(config, self._embedder, fields, vectors) if config else None
        with self._enter_transaction() as writer:
            operation_class = self._get_add_operation_class()
            return operation_class(writer, fields, options, progress, assigner, allow_empty=allow_empty).run(sources)

    def delete(self, ids: Ids | None = None, *, where: FilterLike | None = None) -> int:
        """Delete documents by id or by filter, in one durable commit.

        Args:
            ids: One id or several. Unknown ids are ignored.
            where: A filter, as in `search`.

        Returns:
            The number of documents deleted.

        Raises:
            InputError: Both or neither of `ids` and `where` were passed.
            IndexLockedError: Another writer held the lock for longer than the index's `timeout`.
        """
        if (ids is None) == (where is None):
            raise InputError("delete needs either ids or a filter, and not both")
        with self._enter_transaction() as writer:
            if where is None:
                return writer.delete_by_external_id(parse_ids(ids))
            return writer.delete_by_doc_id(select_for_deletion(writer.flush_buffer(), to_condition(where)))

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Self]:
        """Group this thread's adds and deletes in a `with` block into one commit, or none if the block raises.

        Searches, including those in the block, see the previous commit until the block ends.

        Yields:
            This index.

        Raises:
            InputError: This thread is already in a transaction on this index.
            IndexLockedError: Another writer held the lock for longer than the index's `timeout`.
        """
        if hasattr(self._thread_state, "transaction"):
            raise InputError("this thread is already in a transaction on this index")
        with self._enter_transaction():
            yield self

    def merge(self) -> None:
        """Remove the text of deleted documents from disk now, and merge small segments."""
        with self._enter_transaction() as writer:
            writer.force_merge()

    def documents(self, where: FilterLike | None = None) -> Iterator[tuple[str, Document]]:
        """Iterate over the stored documents, in insertion order.

        Args:
            where: A filter, as in `search`.

        Returns:
            An iterator of (id, document) pairs.
        """
        snapshot = self._store.get_snapshot()
        doc_mask = snapshot.live_docs if where is None else evaluate_validated_filter(snapshot, to_condition(where))
        rows = snapshot.iter_rows(
            lambda segment: zip(segment.list_ids(), segment.stored_documents, strict=True), doc_mask
        )
        return ((external_id, unpack(packed)) for external_id, packed in rows)

    def analyze(self, text: str) -> list[Token]:
        """Return the tokens that this index's analyzer produces for `text`."""
        return self._analyzer.analyze_text(text)

    def info(self) -> Info:
        """Return the index's size and settings, as of the latest commit."""
        commit, settings, judgments = (
            self._store.open_latest_commit(),
            self._settings,
            self._judgment_store.get_contents(),
        )
        manifest, snapshot = commit.manifest, commit.snapshot
        segments = [reader.segment for reader in snapshot.readers]
        return Info(
            path=self.path,
            documents=snapshot.live_doc_count,
            deleted=snapshot.max_doc - snapshot.live_doc_count,
            segments=len(segments),
            words=int(snapshot.lengths.sum(dtype=np.float64, where=snapshot.live_docs)),
            bytes=len(manifest.encode())
            + sum(entry.file_bytes for entry in manifest.segments)
            + self._judgment_store.get_file_size(),
            language=settings.language,
            stopwords=settings.stopwords,
            fields=settings.fields or tuple({name: None for segment in segments for name in segment.fields}),
            stored_fields=tuple({name: None for segment in segments for name in segment.keys}),
            field_gap=settings.field_gap,
            embeddings=settings.embedding_config.model_or_dimensions if settings.embedding_config else None,
            format_version=manifest.format_version,
            shards=settings.shard_count or None,
            commit=manifest.generation,
            judgments=sum(len(entry.grades) for entry in judgments.queries.values()),
            judged_queries=len(judgments.queries),
            saved_queries=len(judgments.saved_entries),
        )

    def check(self) -> list[str]:
        """Read every file of the index again, and verify its checksums.

        Returns:
            The names of the verified files.

        Raises:
            DamagedIndexError: A file is missing or corrupt.
        """
        commit = Store(self._store.directory).open_latest_commit()
        for reader in commit.snapshot.readers:
            reader.segment.container.verify_range(0, len(reader.segment.container.body))
        require_same_analysis(commit.snapshot, self._analyzer)
        return [MANIFEST, *commit.manifest.list_file_names(), *self._judgment_store.check_integrity()]

    def backup(self, path: PathLike) -> None:
        """Copy the latest commit and the judgments, without blocking searches or commits.

        The copy is an ordinary index, and is durable when this returns.

        Args:
            path: A new or empty directory.

        Raises:
            IndexExistsError: `path` is not empty.
            DamagedIndexError: This index fails a checksum. No copy remains.
        """
        write_backup(self._store, self._judgment_store, Path(path))

    @staticmethod
    def salvage(path: PathLike, output_path: PathLike, **settings: Any) -> SalvageReport:
        """Build a new index from every readable document and judgment of a damaged one.

        Args:
            path: The damaged index's directory.
            output_path: A new or empty directory.
            **settings: Arguments of `create`, such as `language`. They are used only if the manifest can't be read.

        Returns:
            A report of what was recovered and what was lost.
        """
        return salvage_index(Path(path), Path(output_path), Index.create(**settings)._settings, DEFAULT_TIMEOUT_SECONDS)

    def close(self) -> None:
        """Release the files and caches, once no `Hits` refers to them. Using the index again reopens them."""
        self._last_pipeline = None
        self._store.release_segments()

    @property
    def path(self) -> Path | None:
        """The index's directory, or None if it is in memory."""
        return self._store.directory.path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._store.get_manifest().live_doc_count

    def __iter__(self) -> Iterator[str]:
        """Iterate over the document ids, in insertion order."""
        snapshot = self._store.get_snapshot()
        return snapshot.iter_rows(Segment.list_ids, snapshot.live_docs)

    def __contains__(self, key: object) -> bool:
        try:
            return bool(self._store.get_snapshot().find_doc_ids([to_id(key)])[0] >= 0)
        except InputError:
            return False

    def __getitem__(self, key: str | int) -> Document:
        snapshot = self._store.get_snapshot()
        doc_id = int(snapshot.find_doc_ids([to_id(key)])[0])
        if doc_id < 0:
            raise UnknownDocumentError(to_id(key))
        segment, doc = snapshot.locate_doc(doc_id)
        return segment.read_document(doc)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._store, self._memory, self._timeout, self._judgment_store)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} documents in {self.path or 'memory'}>"

    @classmethod
    def _from_store(cls, store: Store, memory: float, timeout: float) -> Self:
        """Return an instance of `cls`, or of the sharded class if the index has shards."""
        if not store.get_manifest().settings.shard_count:
            return cls(store, memory, timeout)
        if (sharded_class := Index._sharded_class) is None:
            raise IncompatibleIndexError(f"{store.directory.path} has shards; import deciban.cluster to open it")
        return cast(Self, (cls if issubclass(cls, sharded_class) else sharded_class)(store, memory, timeout))

    @property
    def _memory_bytes(self) -> int:
        return int(self._memory * 1e6)

    @cached_attribute
    def _query_cache(self) -> QueryCache:
        return QueryCache(self._analyzer, self._embedder)

    def _get_pipeline(self) -> SearchPipeline:
        """Return the pipeline for the latest commit, reusing the last one if the snapshot is unchanged."""
        snapshot, pipeline = self._store.get_snapshot(), self._last_pipeline
        if pipeline is None or pipeline.searcher.snapshot is not snapshot:
            require_same_analysis(snapshot, self._analyzer)
            executor = self._create_executor(snapshot)
            searcher = Searcher(snapshot, self._query_cache.term_cache, self._memory_bytes, executor)
            pipeline = self._last_pipeline = SearchPipeline(searcher, self._query_cache)
        return pipeline

    def _create_executor(self, snapshot: Snapshot) -> Executor | None:
        """Return the executor that searches `snapshot`, or None to search in this process."""
        return None

    def _get_add_operation_class(self) -> type[AddOperation]:
        return AddOperation

    def _create_transaction(self) -> Transaction:
        return Transaction(self._store, self._analyzer, self._memory_bytes)

    @contextlib.contextmanager
    def _enter_transaction(self) -> Iterator[Transaction]:
        """Yield this thread's open transaction, or else a new one that commits when the block ends.

        A new one takes the write lock, and first updates the stored judgments' fingerprints.
        """
        thread_state = self._thread_state  # A fork replaces the attribute.
        if hasattr(thread_state, "transaction"):
            yield thread_state.transaction
            return
        with open_transaction(self._store, self._create_transaction, self._timeout) as writer:
            self._prepare_judgments_for_write(writer.flushed_snapshot)
            thread_state.transaction = writer
            try:
                yield writer
            finally:
                del thread_state.transaction


def _validate_resource_limits(memory: float, timeout: float) -> None:
    if not 0 < memory < math.inf:
        raise InputError(f"memory must be a positive number of megabytes, not {memory!r}")
    if not timeout >= 0:
        raise InputError(f"timeout must be a number of seconds, 0 or more, not {timeout!r}")


_open_indexes: weakref.WeakSet[Index] = weakref.WeakSet()


def _reset_after_fork() -> None:
    """Drop caches and thread state in a forked child, where a lock held by another thread would never be released."""
    for index in _open_indexes:
        index._last_pipeline = None
        index._thread_state = threading.local()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
