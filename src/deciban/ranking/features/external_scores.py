"""Features from the scores of other retrieval systems."""

from collections.abc import Mapping

import numpy as np

from deciban.core.arrays import Float64Array, IntArray
from deciban.search.executor import TopDocs
from deciban.storage.snapshot import Snapshot

_MIN_SCORE = 0.2
"""The normalized score of a system's last document. It is above 0, since being retrieved at all is evidence."""


def normalize_external_scores(
    snapshot: Snapshot, systems: Mapping[str, Mapping[str, float]], depth: int
) -> dict[str, TopDocs]:
    """Return each system's top `depth` documents, with scores min-max scaled from `_MIN_SCORE` to 1, or 1 if all tie.

    `systems` maps each name to `{external id: score}`. Unknown ids are skipped.
    """
    return {name: _normalize_scores(snapshot, scores, depth) for name, scores in sorted(systems.items())}


def look_up_doc_scores(top_docs: TopDocs, docs: IntArray) -> Float64Array:
    """Return the score in `top_docs` of each of `docs`, or 0 if it is absent."""
    scores = dict(zip(top_docs[0].tolist(), top_docs[1].tolist(), strict=True))
    return np.array([scores.get(doc, 0.0) for doc in docs.tolist()])


def _normalize_scores(snapshot: Snapshot, scores_by_id: Mapping[str, float], depth: int) -> TopDocs:
    docs = snapshot.find_doc_ids(list(scores_by_id))
    scores = np.array(list(scores_by_id.values()), np.float64) / 2  # Halved, so that no difference overflows.
    docs, scores = docs[docs >= 0], scores[docs >= 0]
    order = np.lexsort((snapshot.get_insertion_keys(docs), -scores))[:depth]
    docs, scores = docs[order], scores[order]
    if not len(docs) or scores[0] == scores[-1]:
        return docs, np.ones(len(docs))
    return docs, _MIN_SCORE + (1 - _MIN_SCORE) * (scores - scores[-1]) / (scores[0] - scores[-1])
