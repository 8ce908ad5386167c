"""Small test collections, and reference implementations of each model's leaf formula."""

import math
from random import Random

from deciban import Index

WORDS = ["ant", "bee", "cod", "doe", "elk"]
SCORE_MODELS = ["bm25", "bm25f", "bim"]
BELIEF_MODELS = ["inquery", "vector", "boolean"]
MODELS = [*SCORE_MODELS, "dirichlet", "jm", *BELIEF_MODELS]


def make_documents(count=40, seed=0):
    """Return documents whose `text` is a list of two instances. Some instances are empty."""
    random = Random(seed)

    def generate_text(max_length):
        return " ".join(random.choices([*WORDS, "fox"], [6, 4, 3, 2, 1, 3], k=random.randint(0, max_length)))

    return [
        {
            "id": str(row),
            "title": generate_text(3),
            "text": [generate_text(5), generate_text(3)],
            "year": 1960 + row % 7,
            "cited": row % 5,
        }
        for row in range(count)
    ]


def build_index(documents, **settings):
    index = Index.create(**{"language": None} | settings)
    index.add(documents)
    return index


def build_updated_index(documents, **settings):
    """Index `documents` in several segments, interleaved with deleted documents."""
    index = Index.create(**{"language": None} | settings)
    for start in range(0, len(documents), 15):
        index.add(
            [{"id": f"deleted{start}", "title": "antler elk", "text": ["bee cod ant"], "year": 2020, "cited": 99}]
        )
        index.add(documents[start : start + 15])
    index.delete(where={"year": 2020})
    return index


def search_scores(index, query, model="bm25", **options):
    return {hit.id: hit.score for hit in index.search(query, len(index), model=model, **options)}


def get_words(document, fields=("title", "text")):
    return [word for field, value in get_field_instances(document) if field in fields for word in value]


def get_field_instances(document):
    return [("title", document["title"].split()), *(("text", value.split()) for value in document["text"])]


def compute_leaf_scores(model, documents, word):
    """Return each document's score for `word`, including the documents that lack it."""
    texts = list(map(get_words, documents))
    n, total = len(texts), sum(map(len, texts))
    doc_freqs = {term: sum(term in text for text in texts) for term in {word}.union(*texts)}
    df, background = doc_freqs[word], (sum(text.count(word) for text in texts) or 0.5) / total

    def compute_tf_idf(term, text):
        return text.count(term) * (1 + math.log((1 + n) / (1 + doc_freqs[term])))

    def score_text(text):
        tf, length = text.count(word), len(text)
        relative_length = length / (total / n)
        match model:
            case "bm25":
                return math.log(1 + (n - df + 0.5) / (df + 0.5)) * tf / (tf + 1.2 * (0.25 + 0.75 * relative_length))
            case "dirichlet":
                return math.log((tf + 2500 * background) / (length + 2500))
            case "jm":
                return math.log(0.6 * (tf and tf / length) + 0.4 * background)
            case "inquery":
                idf = tf and math.log((n + 0.5) / df) / math.log(n + 1)
                return 0.4 + 0.6 * tf / (tf + 0.5 + 1.5 * relative_length) * idf
            case "vector":
                return tf and compute_tf_idf(word, text) / math.hypot(
                    *(compute_tf_idf(term, text) for term in set(text))
                )
            case "boolean":
                return float(tf > 0)

    return list(map(score_text, texts))


def score_all_documents(index, query, model):
    """Return the score of every document, in insertion order."""
    scores_by_id = {hit.id: hit.score for hit in index.rerank(query, list(index), model=model)}
    return [scores_by_id[key] for key in index]


DOCUMENTS = make_documents()
