"""Searches an index for each topic of a test collection."""

from collections.abc import Callable, Container, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from deciban.core.errors import QueryError
from deciban.index.topics import parse_topics

if TYPE_CHECKING:
    from deciban.index import Index
    from deciban.query.nodes import Query
    from deciban.search.hits import Hits

ProgressCallback = Callable[[int, int], None]
"""Called with the number of queries done and the total."""

DEFAULT_RUN_DEPTH = 1000
"""The default number of hits per topic, as at TREC."""
_CALIBRATION_DEPTH = 10
_QUERIES_PER_BATCH = 512


def run_topics(
    index: Index, topics: Mapping[str, Query], k: int = DEFAULT_RUN_DEPTH, **options: Any
) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield `(topic id, {document id: score})`, best first, for `write_run`. `options` go to `search_topics`."""
    for topic, hits in search_topics(index, topics, k, **options):
        yield topic, dict(zip(hits.ids, hits.scores.tolist(), strict=True))


def search_topics(
    index: Index,
    topics: Mapping[str, Query],
    k: int,
    *,
    syntax: str = "plain",
    held_out: bool = True,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Iterator[tuple[str, Hits]]:
    """Yield `(topic id, hits)` for each topic, parsing text in `syntax` and calling `progress` after each batch.

    `held_out`, which ignores each topic's own stored judgments, and `options` are passed to `Index.search_many`.
    """
    queries = list(parse_topics(topics, syntax).items())
    for start in range(0, len(queries), _QUERIES_PER_BATCH):
        batch = dict(queries[start : start + _QUERIES_PER_BATCH])
        yield from zip(batch, _search_batch(index, batch, k, options | {"held_out": held_out}), strict=True)
        if progress:
            progress(start + len(batch), len(queries))


def get_top_probabilities(hits: Hits, k: int, seen: Container[str] = ()) -> list[float]:
    """Return the probabilities of the top `min(k, 10)` hits not in `seen`, or an empty list if the model has none.

    Calibration is measured on these because, over all documents, a constant near zero would appear perfect.
    """
    if hits.probabilities is None:
        return []
    unseen = (
        float(probability) for id_, probability in zip(hits.ids, hits.probabilities, strict=True) if id_ not in seen
    )
    return list(islice(unseen, min(k, _CALIBRATION_DEPTH)))


def _search_batch(index: Index, topics: Mapping[str, Query], k: int, options: dict[str, Any]) -> list[Hits]:
    """Search for all `topics`. If one of them causes a `QueryError`, add its id to the message."""
    try:
        return index.search_many(topics.values(), k, **options)
    except QueryError:
        index.search_many([""], k, **options)  # An invalid option raises here, without a topic id.
        for topic, query in topics.items():
            try:
                index.search_many([query], k, **options)
            except QueryError as error:
                raise QueryError(f"topic {topic}: {error}") from None
        raise
