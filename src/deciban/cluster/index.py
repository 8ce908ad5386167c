"""`ShardedIndex`, which gives `Index` a sharded executor and a sharded write path."""

from pathlib import Path
from typing import Any, Self

from deciban.cluster.search_executor import ShardedExecutor
from deciban.cluster.shard import WorkerConfig
from deciban.cluster.shard_directories import check_shards, sync_shard_directories
from deciban.cluster.transaction import ShardedTransaction
from deciban.cluster.workers import RayWorkers, Workers
from deciban.core.errors import IncompatibleIndexError, InputError
from deciban.index.arguments import validate_integer
from deciban.index.index import Index, PathLike
from deciban.index.ingestion.addition import AddOperation
from deciban.search.executor import Executor
from deciban.search.hits import Hits
from deciban.storage.directory import FileSystemDirectory
from deciban.storage.judgments import JudgmentStore
from deciban.storage.snapshot import Snapshot
from deciban.storage.store import Store
from deciban.storage.transaction import Transaction

_MIN_THREADS = 3
"""Keeps the workers busy with the next chunk of queries while the driver merges the results of the last."""


class ShardedIndex(Index):
    """An `Index` whose documents are partitioned into shards, which Ray workers build and search in parallel.

    It has every method of `Index`, and returns the same hits with the same scores. If Ray is not running, the first
    write or large batch of searches starts a private instance.
    """

    _extra_create_options = ("address",)

    def __init__(
        self,
        store: Store,
        memory: float,
        timeout: float,
        judgment_store: JudgmentStore | None = None,
        address: str | None = None,
    ) -> None:
        super().__init__(store, memory, timeout, judgment_store)
        if not self._settings.shard_count:
            raise IncompatibleIndexError(f"{self.path} has no shards; open it with Index.open")
        self._configure_workers(address)

    @classmethod
    def create(
        cls, path: PathLike | None = None, shards: int | None = None, *, address: str | None = None, **options: Any
    ) -> Self:
        """Create an empty sharded index.

        Args:
            path: A new or empty directory, which every node must see at this path.
            shards: The number of shards, which can't be changed later. One for each CPU is a reasonable choice.
            address: A Ray cluster's address. By default it is the cluster that this process already uses, or else the
                one in `RAY_ADDRESS`, or else a private instance on this machine.
            **options: The keyword arguments of `Index.create`. `memory` applies to each shard.

        Returns:
            The new index.

        Raises:
            InputError: `path` or `shards` is missing, or an argument is invalid.
            IndexExistsError: `path` is not empty.
        """
        if shards is None:
            raise InputError("a sharded index needs a number of shards, such as shards=4")
        return super().create(path, shards=shards, **options)._configure_workers(address)

    @classmethod
    def open(cls, path: PathLike, *, address: str | None = None, **options: Any) -> Self:
        """Open a sharded index. `Index.open` does too, but takes no `address`.

        Args:
            path: The index's directory.
            address: As in `create`.
            **options: The keyword arguments of `Index.open`.

        Returns:
            The index.

        Raises:
            IncompatibleIndexError: The index has no shards.
        """
        return super().open(path, **options)._configure_workers(address)

    def search_many(self, *arguments: Any, threads: int = 1, **options: Any) -> list[Hits]:
        """Run `Index.search_many`. Every worker searches, regardless of `threads`."""
        threads = max(validate_integer("threads", threads, 1), _MIN_THREADS)
        return super().search_many(*arguments, threads=threads, **options)

    def backup(self, path: PathLike) -> None:
        super().backup(path)
        directory = FileSystemDirectory(Path(path))
        sync_shard_directories(Path(directory.get_display_name("")), Store(directory).get_manifest())

    def check(self) -> list[str]:
        assert self.path
        return super().check() + check_shards(self.path, self._store.get_manifest())

    def close(self) -> None:
        """Run `Index.close`, and release the workers."""
        super().close()
        self._workers.close()

    def __reduce__(self) -> tuple[Any, ...]:
        index_class, arguments = super().__reduce__()
        return index_class, (*arguments, self._address)

    def _configure_workers(self, address: str | None) -> Self:
        """Set the workers for the Ray cluster at `address`, without connecting yet, and return this index."""
        config = WorkerConfig(self._store.directory, self._store.get_manifest().index_id, self._memory_bytes)
        self._address = address
        self._workers: Workers = RayWorkers(config, self._settings.shard_count, address)
        return self

    def _create_executor(self, snapshot: Snapshot) -> Executor | None:
        if not snapshot.live_doc_count:
            return None
        return ShardedExecutor(snapshot, self._query_cache.term_cache, self._memory_bytes, self._workers)

    def _get_add_operation_class(self) -> type[AddOperation]:
        # Imported lazily, so that a process that only searches doesn't import the file readers.
        from deciban.cluster.addition import ShardedAddOperation

        return ShardedAddOperation

    def _create_transaction(self) -> Transaction:
        return ShardedTransaction(self._store, self._analyzer, self._memory_bytes, self._workers)


Index._sharded_class = ShardedIndex
