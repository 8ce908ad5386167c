"""The review loop, which repeatedly presents the unjudged document that is most likely to be relevant.

A review's *pool* is every document that satisfies the query's conditions and the filter, whatever terms it has.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from deciban.core.errors import InputError, QueryError, UnknownDocumentError
from deciban.index import Index
from deciban.index.arguments import validate_integer
from deciban.plots import gain_curve
from deciban.plots.style import PathLike
from deciban.query.beliefs import Filtered, Require
from deciban.query.filter_syntax import FilterLike as Filter
from deciban.query.matches import Where
from deciban.query.nodes import Node, Query, to_node
from deciban.query.priors import Given
from deciban.ranking.feedback.expansion import Feedback
from deciban.ranking.feedback.query_rewriter import is_condition
from deciban.review.estimator import estimate_remaining
from deciban.review.progress import ReviewProgress
from deciban.search.hits import Hit
from deciban.search.models import BM25, Dirichlet, Model
from deciban.storage.judgments.listings import Judgment
from deciban.storage.snapshot import Snapshot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# `python -m benchmarks.review` measures how much reading these parameters save.
_MODEL = BM25(k1=4, b=1)
_FEEDBACK = Feedback(terms=200, weight=4)
_CONSTANT_SCORE_MODEL = BM25(k1=0)
"""Gives all documents in the pool the same score, so they are returned in the order that they were added."""
_PLOTTED_ESTIMATE_COUNT = 80


def _build_pool_query(query: Query, where: Filter | None) -> Node:
    """Return a query that matches exactly the documents in the pool."""
    pool = _extract_conditions(to_node(query))
    for condition in () if where is None else [where] if isinstance(where, str | Mapping) else where:
        pool = Require(Where(condition), pool)
    return pool


def _extract_conditions(query: Node) -> Node:
    """Return a query with the matching conditions of `query`, but without its ranking terms and priors."""
    if isinstance(query, Filtered | Given):
        condition, inner = query.operands[0], _extract_conditions(query.operands[1])
        return inner if isinstance(query, Given) else query.with_operands([condition, inner])
    return Require(query, Where({})) if is_condition(query, _CONSTANT_SCORE_MODEL) else Where({})


class Review:
    """Finds the documents relevant to a query, applying relevance feedback after each answer.

    Its only persistent state is the query's stored judgments, so a new `Review` of the same query resumes it, in any
    process.

    Args:
        index: The index to search, which also stores the answers.
        query: The query, as text or as a node.
        where: A filter that restricts the documents under review.

    Raises:
        QueryError: `query` is blank or invalid, or `where` is invalid.
    """

    def __init__(self, index: Index, query: Query, where: Filter | None = None) -> None:
        self.index, self.query, self.where = index, query, where
        if isinstance(query, str) and not query.strip():
            raise QueryError("a review needs a query, under which its answers are stored")
        self._model: Model = _MODEL
        try:
            index.search(query, 0, model=_MODEL, where=where)
        except QueryError:  # Operators such as #or need probabilities. Any other error is raised again.
            self._model = Dirichlet()
            index.search(query, 0, model=self._model, where=where)
        self._pool_query = _build_pool_query(query, where)
        self._snapshots_by_id: dict[str, Snapshot] = {}
        """The snapshot in which each id was last presented. A later commit may reassign a positional id."""

    def next(self) -> Hit | None:
        """Return the highest-ranked unjudged document, or None if all are judged.

        Its snippet marks only the query's terms, not those that feedback added.
        """
        ids = self.upcoming(1)
        return self.index.rerank(self.query, ids, model=self._model)[0] if ids else None

    def upcoming(self, k: int) -> list[str]:
        """List the next documents to judge, for reading in batches.

        Args:
            k: The maximum number of documents.

        Returns:
            The ids of the `k` highest-ranked unjudged documents, best first.

        Raises:
            QueryError: `k` is not a non-negative integer.
        """
        k, snapshot, answers = validate_integer("k", k), self.index._store.get_snapshot(), self._get_answers()
        try:
            ids = self._rank_unjudged(answers, k)
        except UnknownDocumentError:
            ids = self._rank_unjudged(self._drop_deleted(answers), k)
        if len(ids) < k:  # The remaining documents have no query term and no expansion term.
            ids += self.index.search(self._pool_query, len(answers) + k, model=_CONSTANT_SCORE_MODEL).ids
        ids = [id_ for id_ in dict.fromkeys(ids) if id_ not in answers][:k]
        self._snapshots_by_id = dict.fromkeys(ids, snapshot)
        return ids

    def answer(self, id: str | int, relevant: bool) -> None:
        """Store a judgment, which is durable when this returns.

        Args:
            id: The document's id.
            relevant: Whether the document is relevant to the query.

        Raises:
            InputError: `relevant` is not True or False.
            UnknownDocumentError: `id` is not in the index.
        """
        if relevant not in (True, False):
            raise InputError(f"relevant must be True or False, not {relevant!r}")
        if (snapshot := self._snapshots_by_id.pop(str(id), None)) is None:
            self.index.judge(self.query, {id: int(relevant)})
        else:
            self.index._judge_as_of(snapshot, self.query, str(id), int(relevant))

    def undo(self) -> str | None:
        """Withdraw the last answer and return its document's id, or None if there is none."""
        last_ids = list(self._get_pool_answers())[-1:]
        return last_ids[0] if last_ids and self.index.withdraw(self.query, last_ids) else None

    def progress(self) -> ReviewProgress:
        """Return the numbers of documents read and found, and an estimate of the relevant documents that remain."""
        judgments = self.index.judgments(self.query)
        missing_count = sum(judgment.missing for judgment in judgments)
        answers = list(self._get_pool_answers(judgments).values())
        return ReviewProgress.from_answers(answers, self._count_pool(), missing_count)

    def plot(self, path: PathLike | None = None) -> Figure:
        """Plot relevant documents found against documents read, with the estimated total at each stage.

        Args:
            path: A `.png` or `.svg` file to save the figure to.

        Returns:
            The Matplotlib figure.

        Raises:
            MissingExtraError: The `plot` extra is not installed.
        """
        answers, pool_size = list(self._get_pool_answers().values()), self._count_pool()
        read_counts = np.unique(np.linspace(0, len(answers), _PLOTTED_ESTIMATE_COUNT).round().astype(int)).tolist()
        estimates = {
            count: interval for count in read_counts if (interval := estimate_remaining(answers[:count], pool_size))
        }
        return gain_curve(answers, estimates, path=path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Review, (self.index, self.query, self.where)

    def __repr__(self) -> str:
        return f"<Review of {self.query!r}: {self.progress()}>"

    def _rank_unjudged(self, answers: dict[str, bool], k: int) -> list[str]:
        """Search with `answers` as relevance feedback, and return the unjudged ids in the top `len(answers) + k`.

        Raises `UnknownDocumentError` if a feedback document was deleted.
        """
        relevant = [id_ for id_, is_relevant in answers.items() if is_relevant]
        # Without a relevant document, negative feedback would penalize terms that most documents have.
        not_relevant = [id_ for id_, is_relevant in answers.items() if relevant and not is_relevant]
        hits = self.index.search(
            self.query,
            len(answers) + k,
            model=self._model,
            where=self.where,
            relevant=relevant,
            not_relevant=not_relevant,
            feedback=_FEEDBACK,
        )
        return [id_ for id_ in hits.ids if id_ not in answers]

    def _get_answers(self, judgments: list[Judgment] | None = None) -> dict[str, bool]:
        """Return `{id: is relevant}` for the query's judgments, excluding those whose documents are missing."""
        judgments = self.index.judgments(self.query) if judgments is None else judgments
        return {judgment.id: judgment.grade > 0 for judgment in judgments if not judgment.missing}

    def _drop_deleted(self, answers: dict[str, bool]) -> dict[str, bool]:
        """Return `answers` without the documents that are no longer in the index. Stored judgments are unchanged."""
        return {id_: is_relevant for id_, is_relevant in answers.items() if id_ in self.index}

    def _get_pool_answers(self, judgments: list[Judgment] | None = None) -> dict[str, bool]:
        """Return the answers for documents in the pool. Other judgments affect the ranking, but not the progress."""
        answers = self._get_answers(judgments)
        try:
            hits = self.index.rerank(self._pool_query, list(answers), model=_CONSTANT_SCORE_MODEL)
        except UnknownDocumentError:
            hits = self.index.rerank(self._pool_query, list(self._drop_deleted(answers)), model=_CONSTANT_SCORE_MODEL)
        pool_ids = {id_ for id_, score in zip(hits.ids, hits.scores.tolist(), strict=True) if score > -np.inf}
        return {id_: is_relevant for id_, is_relevant in answers.items() if id_ in pool_ids}

    def _count_pool(self) -> int:
        return self.index.count(self._pool_query, model=_CONSTANT_SCORE_MODEL)
