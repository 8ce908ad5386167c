"""Exhaustive reference implementations of scoring and matching. They share only text analysis with the engine."""

import functools
import math
from collections import Counter, defaultdict

import numpy as np
import pytest

import deciban as d


def get_texts(document):
    values = [value for field, value in document.items() if field != "id"]
    return [
        text for value in values for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)
    ]


def compute_bm25_scores(documents, query, k1=1.2, b=0.75):
    """Return each matching document's score, by id. `query` must have a word that is not a stop word."""

    def analyze_terms(text):
        return [token.term for token in d.analyze(text) if not token.stop]

    term_freqs = {
        doc["id"]: Counter(term for text in get_texts(doc) for term in analyze_terms(text)) for doc in documents
    }
    total_length = sum(freqs.total() for freqs in term_freqs.values())
    scores = {}
    for term in analyze_terms(query):
        matching_ids = [key for key, freqs in term_freqs.items() if term in freqs]
        idf = math.log(1 + (len(term_freqs) - len(matching_ids) + 0.5) / (len(matching_ids) + 0.5))
        for key in matching_ids:
            tf, relative_length = term_freqs[key][term], term_freqs[key].total() * len(term_freqs) / total_length
            scores[key] = scores.get(key, 0) + idf * tf / (tf + k1 * (1 - b + b * relative_length))
    return scores


def find_next_extent(extents, position):
    """Return the first `(begin, end, weight)` extent that begins at or after `position`, or None."""
    return next((extent for extent in extents if extent[0] >= position), None)


def iter_ordered_windows(operands, width):
    for begin, end, weight in operands[0]:
        for extents in operands[1:]:
            next_extent = find_next_extent(extents, end)
            if not next_extent or next_extent[0] - end >= width:
                break
            end, weight = next_extent[1], weight * next_extent[2]
        else:
            yield begin, end, weight


def iter_unordered_windows(operands, width):
    for start in sorted({extent[0] for extents in operands for extent in extents}):
        selected = [find_next_extent(extents, start) for extents in operands]
        if all(selected) and (end := max(extent[1] for extent in selected)) - start <= width:
            yield start, end, math.prod(extent[2] for extent in selected)


def count_extents(extents):
    """Return the total weight of `extents`, skipping each that overlaps the last one counted."""
    total = previous_end = 0
    for begin, end, weight in extents:
        if begin >= previous_end:
            total, previous_end = total + weight, end
    return total


class ReferenceIndex:
    """Scores query trees under BM25, for documents whose `text` is terms separated by spaces."""

    def __init__(self, documents):
        self.ids = np.array([document["id"] for document in documents])
        self.lengths = np.array([len(document["text"].split()) for document in documents])
        self.postings = defaultdict(dict)
        for row, document in enumerate(documents):
            for position, term in enumerate(document["text"].split()):
                self.postings[term].setdefault(row, []).append((position, position + 1, 1))
        self.count_matches = functools.cache(self._count_matches)

    def _count_matches(self, match):
        """Return the frequency of a term, or of a window of terms, in each document."""
        freqs = np.zeros(len(self.ids))
        if isinstance(match, d.Term):
            freqs[list(self.postings[match.word])] = list(map(len, self.postings[match.word].values()))
            return freqs
        operands = [self.postings[operand.word] for operand in match.operands]
        iter_windows = iter_ordered_windows if isinstance(match, d.Ordered) else iter_unordered_windows
        for row in set(operands[0]).intersection(*operands[1:]):
            freqs[row] = count_extents(iter_windows([postings[row] for postings in operands], match.width or math.inf))
        return freqs

    def evaluate_query(self, node, model):
        """Return the mask of matching documents, and every document's sum over the leaves that are not negated."""
        if isinstance(node, d.Term | d.Ordered | d.Unordered):
            freqs = self.count_matches(node)
            doc_freq = np.count_nonzero(freqs)
            idf = math.log(1 + (len(freqs) - doc_freq + 0.5) / (doc_freq + 0.5))
            norms = model.k1 * (1 - model.b + model.b * self.lengths / self.lengths.mean())
            return freqs > 0, idf * freqs / np.maximum(freqs + norms, 1e-9)
        masks, scores = zip(*(self.evaluate_query(operand, model) for operand in node.operands), strict=True)
        match node:
            case d.Combine() | d.AnyOf():
                return np.any(masks, axis=0), sum(scores)
            case d.Weight():
                return np.any(masks, axis=0), np.dot(node.weights, scores)
            case d.AllOf():
                return np.all(masks, axis=0), sum(scores)
            case d.NoneOf():
                return ~np.any(masks, axis=0), np.zeros(len(self.ids))
            case d.Require():
                return masks[0] & masks[1], scores[1]
            case d.Reject():
                return ~masks[0] & masks[1], scores[1]
        raise NotImplementedError(type(node).__name__)


def assert_is_top_k(hits, scores, k, insertion_order):
    """Assert that `hits` are the top k of `scores`, to single precision, with ties in `insertion_order`."""
    assert list(hits.scores) == pytest.approx(sorted(scores.values(), reverse=True)[:k], rel=1e-5, abs=1e-6)
    assert list(hits.scores) == pytest.approx([scores[key] for key in hits.ids], rel=1e-5, abs=1e-6)
    indices = {key: index for index, key in enumerate(insertion_order)}
    ranking = [(-hit.score, indices[hit.id]) for hit in hits]
    assert ranking == sorted(set(ranking))
