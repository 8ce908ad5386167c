"""Routes ids to shards. This is part of the index format: a change would make stored documents unreachable by id."""

from collections.abc import Sequence

import numpy as np
import xxhash

from deciban.core.arrays import UInt64Array


def route_ids(ids: Sequence[str], shard_count: int) -> UInt64Array:
    """Return each id's shard index. Passage suffixes are not hashed, so a passage is in its parent's shard."""
    keys = map(_strip_passage_suffixes, ids) if "#" in "".join(ids) else ids
    return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, keys)), np.uint64, len(ids)) % shard_count


def _strip_passage_suffixes(external_id: str) -> str:
    """Remove every trailing `#N`, because a parent's id may itself end in one."""
    while (parts := external_id.rpartition("#"))[1] and parts[2].isascii() and parts[2].isdigit():
        external_id = parts[0]
    return external_id
