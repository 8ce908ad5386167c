"""Selects a page of a ranking: `offset`, `k`, `collapse` and `min_probability`."""

from collections.abc import Callable

import numpy as np

from deciban.core.deadline import check_deadline
from deciban.formats import LOCATION_FIELD
from deciban.probability import from_log_odds
from deciban.ranking.request import SearchRequest
from deciban.search.executor import TopDocs
from deciban.search.groups import find_group_leaders
from deciban.storage.snapshot import Snapshot

_INITIAL_DEPTH = 100
"""For a request with no k."""


def collect_page(snapshot: Snapshot, request: SearchRequest, retrieve_top_k: Callable[[int], TopDocs]) -> TopDocs:
    """Return hits `offset` to `offset + k`, after collapsing and applying `min_probability`.

    Calls `retrieve_top_k` with four times the depth until the page is full. If `k` is None, returns every hit at or
    above `min_probability`.
    """
    offset, collapse = request.offset, request.collapse
    end = offset + (snapshot.live_doc_count if request.k is None else request.k)
    depth = _INITIAL_DEPTH if request.k is None else end
    while True:
        check_deadline()
        docs, scores = retrieve_top_k(depth)
        if request.min_probability is not None:
            count = np.count_nonzero(from_log_odds(scores) >= request.min_probability)
            docs, scores = docs[:count], scores[:count]
        is_exhausted = len(docs) < depth
        if collapse:
            field = collapse if isinstance(collapse, str) else f"{LOCATION_FIELD}.parent"
            leaders = find_group_leaders(snapshot, docs, field, is_exact=not isinstance(collapse, str))
            docs, scores = docs[leaders], scores[leaders]
        if is_exhausted or len(docs) >= end:
            return docs[offset:end], scores[offset:end]
        depth *= 4
