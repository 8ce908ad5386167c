"""A sharded index, which Ray workers build and search."""

from deciban.cluster.index import ShardedIndex

__all__ = ["ShardedIndex"]
