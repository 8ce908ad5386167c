"""The first stage of a search: `Searcher` plans queries against one snapshot, and passes them to an executor."""

from collections.abc import Sequence

import numpy as np

from deciban.analysis.analyzer import STOP_PREFIX
from deciban.core.arrays import BoolArray, Float64Array, IntArray
from deciban.core.memoization import cached_attribute
from deciban.query.filters import Condition
from deciban.query.matches import Term
from deciban.query.nodes import Node, Query, to_node
from deciban.search.document_norms import DocumentNorms
from deciban.search.executor import Executor, LocalExecutor, TopDocs
from deciban.search.field_validation import FieldValidator
from deciban.search.models import Model, Statistics
from deciban.search.plan import PlanNode, iter_positive_leaves, iter_terms
from deciban.search.planner import Planner
from deciban.search.postings_cache import PostingsCache, PostingsCacheManager
from deciban.search.term_cache import QueryTermCache
from deciban.search.term_matcher import TermMatcher
from deciban.storage.forward_index import ForwardIndex
from deciban.storage.snapshot import Snapshot
from deciban.storage.string_table import pack_strings
from deciban.storage.term_statistics import read_doc_freqs


class Searcher:
    """Runs queries against one snapshot, under any first-stage model. It is thread-safe."""

    def __init__(
        self, snapshot: Snapshot, term_cache: QueryTermCache, memory_bytes: int, executor: Executor | None = None
    ) -> None:
        """`memory_bytes` bounds each model's postings cache. By default `executor` searches in this process."""
        self.snapshot, self.term_cache, self.analyzer = snapshot, term_cache, term_cache.analyzer
        self.validator = FieldValidator(snapshot)
        self._matcher = TermMatcher(snapshot, self.analyzer, self.validator)
        local_executor = LocalExecutor(snapshot, PostingsCacheManager(snapshot, memory_bytes), term_cache)
        self.executor: Executor = executor or local_executor
        self.run_with_cache = local_executor.caches.run_with_cache
        self.get_filter_mask = local_executor.filters.get_mask

    @cached_attribute
    def forward_index(self) -> ForwardIndex:
        return ForwardIndex(self.snapshot)

    def search_batch(self, queries: Sequence[Query], k: int, model: Model, where: Condition | None) -> list[TopDocs]:
        """Return each query's top `k` documents among those that pass `where`."""
        plans = [
            query if isinstance(query, str) else self.run_with_cache(model, self.plan_query, query) for query in queries
        ]
        return self.executor.search(plans, k, model, where)

    def search_query(self, query: Query, k: int, model: Model, where: Condition | None) -> TopDocs:
        """Return the top `k` documents for `query` among those that pass `where`."""
        return self.search_batch((query,), k, model, where)[0]

    def score_docs(self, query: Query, docs: IntArray, model: Model) -> Float64Array:
        """Return the scores of the distinct `docs`, matching or not. NaN means that a document fails a condition."""
        return self.executor.score_docs(self.run_with_cache(model, self.plan_query, query), docs, model)

    def match_docs(self, query: Query | None, model: Model, where: Condition | None) -> BoolArray:
        """Return the mask of the documents that pass `where` and would be hits for a large enough k.

        A `query` of None matches every live document. The mask may be shared, so the caller must not modify it.
        """
        if query is None:
            return self.snapshot.live_docs if where is None else self.get_filter_mask(where)
        return self.executor.match_docs(self.run_with_cache(model, self.plan_query, query), model, where)

    def plan_query(self, cache: PostingsCache, query: Query) -> PlanNode:
        """Return the plan of `query` under the model of `cache`."""
        return Planner(cache, self._matcher, self.analyzer).build_plan(to_node(query))

    def get_norms(self, model: Model) -> DocumentNorms:
        """Return the document lengths and priors under `model`."""
        cache: PostingsCache = self.run_with_cache(model, lambda cache: cache)
        return cache.norms

    def get_statistics(self, terms: Sequence[str], model: Model) -> list[Statistics]:
        """Return the statistics that each term is scored with."""
        _, doc_count, mean_length = self.get_norms(model).get_collection_statistics(None)
        return [Statistics(doc_count, mean_length, *row) for row in self.executor.get_frequencies(terms, model)]

    def get_doc_freqs(self, terms: Sequence[str], model: Model) -> Float64Array:
        """Return each term's number of live documents.

        Postings are read only for compound tokens, for which the frequency in deleted documents is not stored.
        """
        doc_freqs = np.empty(len(terms))
        self.forward_index.run_kernel(read_doc_freqs, pack_strings(terms), doc_freqs)
        if self.snapshot.live_doc_count < self.snapshot.max_doc:
            indices = [index for index, term in enumerate(terms) if not term.isalnum() and term[0] != STOP_PREFIX]
            doc_freqs[indices] = [row[0] for row in self.executor.get_frequencies([terms[i] for i in indices], model)]
        return doc_freqs

    def get_positive_terms(self, query: Query, model: Model) -> list[str]:
        """Return the terms that can raise a document's score, for highlighting. A term may be repeated."""
        if isinstance(query, str):
            return self.term_cache.get_terms(query)
        return [
            term
            for leaf in iter_positive_leaves(self.run_with_cache(model, self.plan_query, query))
            for term in iter_terms(leaf)
        ]

    def is_stop_word(self, node: Node) -> bool:
        """Return whether `node` is a `Term` whose word is a stop word and not an acronym."""
        return type(node) is Term and self._matcher.analyze_word(node.word).is_stop_word
