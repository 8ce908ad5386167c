"""A worker's state for one shard. All of it is a cache, so any task can be retried on a new worker."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from deciban.analysis.analyzer import Analyzer
from deciban.analysis.embeddings.embedder import Embedder
from deciban.core.errors import ClusterError, IndexNotFoundError
from deciban.search.term_cache import QueryTermCache
from deciban.storage.directory import Directory
from deciban.storage.manifest import SegmentEntry
from deciban.storage.snapshot import SegmentReader, Snapshot
from deciban.storage.store import Store, open_readers


class WorkerConfig(NamedTuple):
    """What a worker needs to open an index."""

    directory: Directory
    index_id: str
    memory_bytes: int


class Shard:
    def __init__(self, config: WorkerConfig, shard_id: int) -> None:
        self.directory, self.memory_bytes, self.shard_id = config.directory, config.memory_bytes, shard_id
        try:
            manifest = Store(config.directory).get_manifest()
        except IndexNotFoundError:
            manifest = None
        if manifest is None or manifest.index_id != config.index_id:
            raise ClusterError(
                f"a worker can't find the index {config.directory.path}; every node needs it at that path"
            )
        self.manifest = msgspec.structs.replace(manifest, segments=())
        """It lists no segments, since each task names those that it uses."""
        self.settings = settings = manifest.settings
        self.analyzer = Analyzer(settings.language, settings.stopwords)
        self.term_cache = QueryTermCache(self.analyzer)
        self.embedder = (
            Embedder(settings.embedding_config)
            if settings.embedding_config and settings.embedding_config.model
            else None
        )
        self.searchers: dict[str, Any] = {}
        self.open_readers: dict[str, SegmentReader] = {}

    def open_snapshot(self, entries: Iterable[SegmentEntry]) -> Snapshot:
        """Return a snapshot of the segments in `entries`, reusing readers that are already open."""
        return Snapshot(open_readers(self.directory, self.manifest, entries, self.open_readers), self.settings)
