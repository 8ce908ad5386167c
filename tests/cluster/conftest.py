import pytest

from cluster.support import FlakyWorkers, IndexPair
from deciban import Index
from deciban.cluster import ShardedIndex


@pytest.fixture
def without_ray(monkeypatch):
    monkeypatch.setattr("deciban.cluster.index.RayWorkers", FlakyWorkers)


@pytest.fixture
def make_index_pair(tmp_path, without_ray):
    """With `memory=0.1`, a task has about 2 KB of documents and a segment about 7 KB."""

    def create_pair(shards=3, memory=0.1, **settings):
        sharded = ShardedIndex.create(tmp_path / "sharded", shards, memory=memory, **settings)
        return IndexPair(Index.create(**settings), sharded)

    return create_pair


@pytest.fixture
def index_pair(make_index_pair):
    return make_index_pair()
