"""Tests for dependence between terms. A model that assumes independence counts dependent terms' evidence twice."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from deciban.core import limits
from deciban.core.arrays import BoolArray, Int64Array, Int64Matrix, IntArray
from deciban.core.deadline import check_deadline
from deciban.core.display import format_text_table
from deciban.core.errors import QueryError
from deciban.query.matches import Term
from deciban.query.nodes import Query
from deciban.ranking.cooccurrence import compute_fisher_p_values, compute_mutual_information, count_pairs
from deciban.search import plan
from deciban.search.models import Boolean, Dirichlet
from deciban.search.plan import Leaf, PlanNode, format_leaf
from deciban.search.postings_cache import PostingsCache
from deciban.search.searcher import Searcher

_SIGNIFICANCE_LEVEL = 0.05
_MATCHING_MODEL = Boolean()
_PLANNING_MODEL = Dirichlet()
"""A model that supports every query operator."""


@dataclass(frozen=True)
class Cooccurrence:
    """The co-occurrence counts of two terms in a set of documents.

    Attributes:
        documents: The number of documents in the set.
        first: The number of them that contain the first term.
        second: The number of them that contain the second term.
        both: The number of them that contain both terms.
        p_value: The two-sided p-value of Fisher's exact test, not corrected for multiple comparisons.
    """

    documents: int
    first: int
    second: int
    both: int
    p_value: float

    @property
    def expected(self) -> float:
        """The expected value of `both` if the terms are independent."""
        return self.first * self.second / max(self.documents, 1)

    @property
    def ratio(self) -> float | None:
        """`both / expected`, or None if either term never occurs."""
        return self.both / self.expected if self.expected else None


@dataclass(frozen=True, repr=False)
class Dependence(Cooccurrence):
    """The co-occurrence of two terms in the whole collection, and in each relevance class. It prints as a table.

    Attributes:
        terms: The two terms.
        relevant: The counts in the documents judged relevant, or None if there are none.
        not_relevant: The counts in the documents judged not relevant or, if there are none, in all documents that are
            not judged relevant. None if there are no judgments.
    """

    terms: tuple[str, str]
    relevant: Cooccurrence | None = None
    not_relevant: Cooccurrence | None = None

    def to_json(self) -> str:
        """Return all attributes, including `expected` and `ratio`, as a JSON object."""
        classes = {"relevant": self.relevant, "not_relevant": self.not_relevant}
        class_counts = {name: counts and _to_dict(counts) for name, counts in classes.items()}
        return json.dumps(_to_dict(self) | class_counts, ensure_ascii=False, allow_nan=False)

    def __repr__(self) -> str:
        groups = {"all": self, "relevant": self.relevant, "not relevant": self.not_relevant}
        rows = [["among", "documents", *self.terms, "both", "expected", "ratio", "p"]]
        rows += [[name, *_format_row(counts)] for name, counts in groups.items() if counts]
        return format_text_table(rows)


def measure_dependence(
    searcher: Searcher,
    first: Query,
    second: Query,
    relevant: IntArray | None = None,
    not_relevant: IntArray | None = None,
) -> Dependence:
    """Return the co-occurrence of two queries, overall and among the `relevant` and `not_relevant` document ids.

    A string is one `Term`. Raises `QueryError` if a term has no token.
    """
    nodes = [Term(query) if isinstance(query, str) else query for query in (first, second)]
    for node in nodes:
        if type(node) is Term and not searcher.analyzer.analyze_text(node.word):
            raise QueryError(f"there is no word in {node.word!r}")
    postings = [np.flatnonzero(searcher.match_docs(node, _MATCHING_MODEL, None)) for node in nodes]
    pairs = np.array([[0], [1]])
    return _measure_pairs(searcher, [str(first), str(second)], postings, pairs, relevant, not_relevant)[0]


def find_dependent_pairs(
    searcher: Searcher, query: Query, relevant: IntArray | None = None, not_relevant: IntArray | None = None
) -> list[Dependence]:
    """Return the query's term pairs with a significant positive association, by descending mutual information.

    The Bonferroni correction keeps the family-wise error rate below 5%. The test excludes the `relevant` documents,
    because terms that are independent given relevance are not counted twice.
    """
    postings = searcher.run_with_cache(_PLANNING_MODEL, _load_scored_postings, searcher, query)
    doc_mask = _mask_live_docs(searcher, relevant)
    doc_count = int(doc_mask.sum())
    counts = count_pairs([doc_ids[doc_mask[doc_ids]] for doc_ids in postings.values()])
    pairs = np.array(np.triu_indices(len(postings), 1))
    threshold = _SIGNIFICANCE_LEVEL / max(pairs.shape[1], 1)
    first, second, both = _get_pair_counts(counts, pairs)
    pairs = pairs[:, both * doc_count > first * second]
    pairs = pairs[:, compute_fisher_p_values(doc_count, *_get_pair_counts(counts, pairs)) < threshold]
    pairs = pairs[:, np.argsort(-compute_mutual_information(doc_count, *_get_pair_counts(counts, pairs)), stable=True)]
    labels = list(map(format_leaf, postings))
    return _measure_pairs(searcher, labels, list(postings.values()), pairs, relevant, not_relevant)


def load_pairwise_postings(cache: PostingsCache, leaves: Sequence[Leaf]) -> list[IntArray]:
    """Return each leaf's document ids, or raise `QueryError` if there are over `limits.MAX_PAIRED_TERMS` leaves."""
    if len(leaves) > limits.MAX_PAIRED_TERMS:
        raise QueryError(
            f"the query has {len(leaves):,} terms to compare in pairs; the limit is {limits.MAX_PAIRED_TERMS:,}"
        )
    cache.load_slots(leaves)  # Load all postings in one batch.
    return list(map(cache.get_doc_ids, leaves))


def _load_scored_postings(cache: PostingsCache, searcher: Searcher, query: Query) -> dict[Leaf, IntArray]:
    leaves = list(dict.fromkeys(_iter_scored_leaves(searcher.plan_query(cache, query))))
    return dict(zip(leaves, load_pairwise_postings(cache, leaves), strict=True))


def _iter_scored_leaves(node: PlanNode) -> Iterator[Leaf]:
    """Yield the leaves that are in neither a filter nor a negation."""
    if node.kind == plan.LEAF:
        yield node.leaf
    elif node.kind != plan.NOT:
        for child in node.children[node.kind in (plan.REQUIRE, plan.SELECT) :]:
            yield from _iter_scored_leaves(child)


def _measure_pairs(
    searcher: Searcher,
    labels: list[str],
    postings: Sequence[IntArray],
    pairs: Int64Matrix,
    relevant: IntArray | None,
    not_relevant: IntArray | None,
) -> list[Dependence]:
    """Return a `Dependence` for each column of `pairs`, whose two rows are indices into `labels` and `postings`."""

    def count_within(doc_mask: BoolArray) -> list[Cooccurrence]:
        check_deadline()
        doc_count = int(doc_mask.sum())
        counts = _get_pair_counts(count_pairs([doc_ids[doc_mask[doc_ids]] for doc_ids in postings]), pairs)
        columns = [column.tolist() for column in (*counts, compute_fisher_p_values(doc_count, *counts))]
        return [Cooccurrence(doc_count, *row) for row in zip(*columns, strict=True)]

    live_mask = searcher.snapshot.live_docs
    relevant_mask = live_mask & ~_mask_live_docs(searcher, relevant)
    not_relevant_mask = live_mask & ~_mask_live_docs(searcher, not_relevant)
    relevant_counts: Sequence[Cooccurrence | None] = [None] * pairs.shape[1]
    not_relevant_counts = relevant_counts
    if relevant_mask.any():
        relevant_counts = count_within(relevant_mask)
    if relevant_mask.any() or not_relevant_mask.any():
        not_relevant_counts = count_within(not_relevant_mask if not_relevant_mask.any() else live_mask & ~relevant_mask)
    rows = zip(count_within(live_mask), relevant_counts, not_relevant_counts, *pairs, strict=True)
    return [
        Dependence(**vars(overall), terms=(labels[i], labels[j]), relevant=in_relevant, not_relevant=in_not_relevant)
        for overall, in_relevant, in_not_relevant, i, j in rows
    ]


def _get_pair_counts(counts: Int64Matrix, pairs: Int64Matrix) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Return the document frequencies of the first terms of `pairs`, of the second terms, and of both together."""
    first, second = pairs
    return counts[first, first], counts[second, second], counts[first, second]


def _mask_live_docs(searcher: Searcher, excluded_doc_ids: IntArray | None) -> BoolArray:
    """Return a new mask that is True for each live document that is not in `excluded_doc_ids`."""
    doc_mask = searcher.snapshot.live_docs.copy()
    if excluded_doc_ids is not None and len(excluded_doc_ids):
        doc_mask[excluded_doc_ids] = False
    return doc_mask


def _to_dict(counts: Cooccurrence) -> dict[str, Any]:
    return asdict(counts) | {"expected": counts.expected, "ratio": counts.ratio}


def _format_row(counts: Cooccurrence) -> list[str]:
    integers = [f"{count:,}" for count in (counts.documents, counts.first, counts.second, counts.both)]
    ratio = "-" if counts.ratio is None else f"{counts.ratio:.2f}"
    return [*integers, f"{counts.expected:,.1f}", ratio, f"{counts.p_value:.2g}"]
