"""The snippet kernel, compared with a reference implementation in Python."""

import math
import re
import sys
from collections import namedtuple
from random import Random

import pytest

from deciban import BM25, Index
from deciban.analysis import snippets
from deciban.analysis.snippets import SNIPPET_LENGTH

_LEADING_CONTEXT_LENGTH = 60
_JOINERS = "-._&@/:"
_SENTENCE_START = re.compile(r"(?s).*(?:[.!?:;]\s+|[。！？]|\n\s*\n)")
_SPACE = re.compile(r"\s")
_LAST_SPACE = re.compile(r"(?s).*\s")
_BLANK = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")

TermMatch = namedtuple("Mark", "start end term weight")

WORDS = ["heron", "Herons", "egret", "héron", "动物园", "动物", "看", "covid-19", "𝒜", "\ud83d", "a" * 300]
FILLERS = ["the", "marsh", "is", "wide", "and", "quiet", "naïve"] * 8
SEPARATORS = [" "] * 40 + ["", "-", ". ", ".", "!\n", "\n", "\n \n", "\n\n ", "。", "\0", " \x9f ", "\u2003", ":\t "]


def find_best_window(matches):
    """Return the score and first match of the best window. A repeated term adds 1% of its weight."""
    best_score, best_first = 0.0, 0
    term_counts = {}
    score, first = 0.0, 0
    for last, (_, end, term, weight) in enumerate(matches):
        term_counts[term] = term_counts.get(term, 0) + 1
        score += weight if term_counts[term] == 1 else weight / 100
        while first < last and end - matches[first].start > SNIPPET_LENGTH - _LEADING_CONTEXT_LENGTH:
            _, _, term, weight = matches[first]
            term_counts[term] -= 1
            score -= weight / 100 if term_counts[term] else weight
            first += 1
        if score > best_score + 1e-9:
            best_score, best_first = score, first
    return best_score, best_first


def make_snippet(text, matches, first):
    """Return the snippet that contains `matches[first]`, or the start of `text` if there is no match."""
    start = _find_snippet_start(text, matches[first].start) if matches and len(text) > SNIPPET_LENGTH else 0
    end = _find_snippet_end(text, start)
    spans = []
    for match in sorted(match for match in matches if start <= match.start < end):
        # The parts of a compound token such as covid-19 form one highlight.
        if spans and match.start <= spans[-1][1] + (text[match.start - 1] in _JOINERS):
            spans[-1][1] = max(spans[-1][1], match.end)
        else:
            spans.append([match.start, match.end])
    end = max(end, spans[-1][1]) if spans else end

    snippet, highlights, offset = "… " if start else "", [], start
    for match_start, match_end in spans:
        between = _BLANK.sub(" ", text[offset:match_start])
        snippet += between.lstrip() if offset == start else between
        highlights.append((len(snippet), len(snippet) + match_end - match_start))
        snippet += text[match_start:match_end]
        offset = match_end
    rest = _BLANK.sub(" ", text[offset:end]).rstrip()
    snippet += (rest if spans else rest.lstrip()) + (" …" if end < len(text) else "")
    return snippet, tuple(highlights), tuple(map(tuple, spans))


def _find_snippet_start(text, match_start):
    """Return the start of the match's sentence if it is within the leading context, and otherwise a word boundary."""
    earliest = match_start - _LEADING_CONTEXT_LENGTH
    if earliest <= 0:
        return 0
    boundary = _SENTENCE_START.match(text, earliest, match_start) or _SPACE.search(text, earliest, match_start)
    return boundary.end() if boundary else earliest


def _find_snippet_end(text, start):
    latest = start + SNIPPET_LENGTH
    if latest >= len(text):
        return len(text)
    boundary = _LAST_SPACE.match(text, latest - _LEADING_CONTEXT_LENGTH // 2, latest + 1)
    return boundary.end() - 1 if boundary else latest


def make_reference_snippet(index, texts, query):
    terms = list(dict.fromkeys(index._get_searcher().analyzer.analyze_query(query)))
    statistics = index._get_searcher().get_statistics(terms, BM25())
    weights = {
        term: math.log(2 + len(index) / (term_statistics.document_frequency + 1))
        for term, term_statistics in zip(terms, statistics, strict=True)
    }
    matches = [
        [TermMatch(t.start, t.end, t.term, weights[t.term]) for t in index.analyze(text) if t.term in weights]
        for text in texts
    ]
    windows = list(map(find_best_window, matches))
    best = max(
        range(len(texts)),
        key=lambda offset: (windows[offset][0] * min(len(texts[offset]) + 100, 250), len(texts[offset])),
    )
    return make_snippet(texts[best], matches[best], windows[best][1])


@pytest.mark.parametrize("query", ["heron", "egret covid 19 动物园 看", "marsh egret " + "a" * 300])
def test_snippets_equal_the_reference_implementation(query):
    random = Random(query)

    def generate_text():
        words = random.choices(WORDS + FILLERS, k=random.choice([0, 3, 40, 150, 150, 1500 * (random.random() < 0.1)]))
        return random.choice(SEPARATORS) + "".join(word + random.choice(SEPARATORS) for word in words)

    index = Index.create(stopwords=[])
    index.add({"text": [generate_text() for _ in range(random.randint(1, 3))]} for _ in range(150))
    hits = index.search(query, 150, model="bm25")
    assert len(hits) > 50
    for hit in hits:
        expected = make_reference_snippet(index, hit.document["text"], query)
        assert (hit.snippet, hit.snippet.highlights, hit.snippet.source_highlights) == expected


def test_whitespace_matches_the_re_module():
    is_space = snippets._is_space.py_func
    spaces = [ord(character) for character in re.findall(r"\s", "".join(map(chr, range(sys.maxunicode))))]
    assert list(filter(is_space, range(0x4000))) == spaces
