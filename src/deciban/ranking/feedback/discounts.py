"""Reduces the weights of dependent query terms, whose evidence would otherwise be counted twice.

The Chow-Liu tree (Chow and Liu, 1968) is the best approximation to the terms' joint distribution in which each term
depends on at most one other. Each edge reduces the weight of both its terms, in proportion to the fraction of that
term's entropy that the other explains. The exact correction, a negative weight on the pair, ranked no better, and is
undefined for models whose scores are probabilities.
"""

from collections.abc import Iterator

import numpy as np

from deciban.core.arrays import Float64Matrix
from deciban.query.nodes import Node, Query, to_node
from deciban.ranking.cooccurrence import compute_mutual_information, count_pairs
from deciban.ranking.dependence import load_pairwise_postings
from deciban.ranking.feedback.query_rewriter import WeightedClause, reweight_query
from deciban.search.models import Model
from deciban.search.postings_cache import PostingsCache
from deciban.search.searcher import Searcher

_MAX_EDGE_DISCOUNT = 0.25
"""The fraction of its weight that each of two perfectly correlated terms loses. At 0.5 they would count as one term."""


def discount_dependent_terms(searcher: Searcher, query: Query, model: Model) -> Node:
    """Return a query that matches the same documents as `query`, with lower weights on dependent terms.

    Raises `QueryError` if it has more than `limits.MAX_PAIRED_TERMS` positively weighted leaves.
    """
    node = to_node(query)
    return searcher.run_with_cache(
        model, lambda cache: reweight_query(searcher, cache, node, lambda clauses: _discount_clauses(cache, clauses))
    )


def find_chow_liu_edges(mutual_information: Float64Matrix) -> Iterator[tuple[int, int]]:
    """Yield the edges of the spanning forest with the maximum total mutual information, by Prim's algorithm."""
    term_count = len(mutual_information)
    edge_weights, parents = np.zeros(term_count), np.zeros(term_count, np.int64)
    is_unvisited = np.ones(term_count, np.bool_)
    for _ in range(term_count):
        term = int(np.argmax(np.where(is_unvisited, edge_weights, -1)))
        if edge_weights[term] > 0:
            yield int(parents[term]), term
        is_unvisited[term] = False
        is_improved = mutual_information[term] > edge_weights
        edge_weights[is_improved], parents[is_improved] = mutual_information[term, is_improved], term


def _discount_clauses(cache: PostingsCache, clauses: list[WeightedClause]) -> list[tuple[float, Node]]:
    """Return `(weight, node)` for each clause, discounting a leaf once for each of its edges in the Chow-Liu tree."""
    leaves = {i: clause.leaf for i, clause in enumerate(clauses) if clause.leaf is not None and clause.weight > 0}
    doc_count, both = cache.snapshot.live_doc_count, count_pairs(load_pairwise_postings(cache, list(leaves.values())))
    first, second = both.diagonal()[:, None], both.diagonal()[None, :]
    # Negatively associated terms are not discounted. The diagonal holds each term's entropy.
    is_associated = both * doc_count > first * second
    information = np.where(is_associated, compute_mutual_information(doc_count, first, second, both), 0)
    weights, clause_indices = [clause.weight for clause in clauses], list(leaves)
    for edge in find_chow_liu_edges(information):
        for term in edge:
            weights[clause_indices[term]] *= 1 - _MAX_EDGE_DISCOUNT * float(information[edge] / information[term, term])
    return [(float(f"{weight:.6g}"), clause.node) for weight, clause in zip(weights, clauses, strict=True)]
