"""What the engines share."""

from typing import NamedTuple

# Lucene's list, the one that every peer can be given.
STOPWORDS = """a an and are as at be but by for if in into is it no not of on or such that the their then there these
they this to was will with""".split()  # noqa: SIM905


class Task(NamedTuple):
    """What to do with each query."""

    k: int = 10
    batch: bool = True
    """Otherwise each query is a call from Python."""
    threads: int = 1
    model: str | None = "bm25"
    """None is deciban's default. The peers always rank by BM25."""
    syntax: str = "plain"
    bucket_ranges: tuple[tuple[int, int], ...] = ()
    """A filter: the first and last bucket that pass, for each query in turn. A batch takes the first."""
    snippets: bool = False

    def to_peer_task(self) -> Task:
        return self._replace(model="bm25")


def search_each(search, queries, filters):
    """Call `search(query, filter)` for each query, cycling through `filters`."""
    return [search(query, filters[position % len(filters)]) for position, query in enumerate(queries)]
