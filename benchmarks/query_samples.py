"""Queries sampled from a corpus's own text, the same in every run."""

import random
import re
from collections import Counter
from functools import cache
from itertools import permutations

from benchmarks.corpus import read_corpus
from benchmarks.engines import STOPWORDS

_WORDS_READ = 2_000_000
_COMMONEST = 50
_TRIES_A_QUERY = 200
_is_word = re.compile("[a-z]+").fullmatch


def sample_phrases(corpus, lengths, count, seed=0):
    """Return distinct word sequences of the corpus. None has a stop word, which tantivy would drop from a phrase."""
    generator, words, found = random.Random(seed), _sample_tokens(corpus), {}
    for _ in range(count * _TRIES_A_QUERY):
        length, start = generator.choice(lengths), generator.randrange(len(words))
        run = tuple(words[start : start + length])
        if len(set(run)) == length and all(_is_word(word) and word not in STOPWORDS for word in run):
            found[" ".join(run)] = None
        if len(found) == count:
            break
    return list(found)


def sample_passages(corpus, length, count):
    """Return sequences of any `length` words, like a pasted paragraph."""
    words = re.findall("[a-z0-9]+", " ".join(_sample_tokens(corpus)))
    starts = random.Random(0).sample(range(len(words) - length), count)
    return [" ".join(words[start : start + length]) for start in starts]


def sample_common_words(corpus, length, count):
    """Return queries made of the most frequent words that aren't stop words."""
    counts = Counter(
        word for word in _sample_tokens(corpus) if len(word) > 1 and _is_word(word) and word not in STOPWORDS
    )
    choices = list(permutations([word for word, _ in counts.most_common(_COMMONEST)], length))
    return [" ".join(words) for words in random.Random(0).sample(choices, count)]


@cache
def _sample_tokens(corpus):
    """Return the whitespace-separated tokens of a random sample of documents."""
    generator, share = random.Random(0), _WORDS_READ * 7 / corpus.stat().st_size
    texts = (record["text"] for record in read_corpus(corpus) if generator.random() < share)
    return " ".join(texts).lower().split()
