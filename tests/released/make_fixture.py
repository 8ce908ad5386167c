"""Writes the fixture index for the current format. Run it once for each new format, and commit the result.

python tests/released/make_fixture.py
"""

from datetime import date
from decimal import Decimal
from pathlib import Path

from deciban import Index, parse
from deciban.storage.manifest import FORMAT_VERSION

TREES = ["oak", "elm", "ash", "yew", "fir", "the"]
DOCUMENTS = [
    {
        "id": "bridge",
        "title": "Old bridges",
        "text": "A bag of flour",
        "tags": ["paper bag", "flour mill"],
        "year": 1962,
    },
    {"id": 7, "text": "piñon C++ covid-19 熊猫 informações", "day": date(2020, 1, 31), "price": Decimal("1.10")},
    *({"id": f"t{n}", "text": " ".join(TREES[n * i % 6] for i in range(n % 9)), "year": 1900 + n} for n in range(100)),
]
REPLACEMENT = {"id": "t3", "text": "a new lantern"}
DELETED = ["t5", "t50"]


def make_index(path=None, version=FORMAT_VERSION):
    """Build an index of two segments, one with deletions."""
    embeddings, vectors = (3, [[n % 7, n % 5 - 2, 1] for n in range(len(DOCUMENTS))]) if version > 1 else (None, None)
    index = Index.create(path, language="portuguese", stopwords=["the", "of", "a"], field_gap=7, embeddings=embeddings)
    index.add(DOCUMENTS, vectors=vectors)
    index.add([REPLACEMENT])
    index.delete(DELETED)
    add_judgments(index)
    return index


def add_judgments(index):
    index.judge("Old  Bridges", {"bridge": 2, "t1": -1}, complete=True, outside={"other": {"bridge": 1.5}})
    index.judge(parse("#1(ash fir)"), {"t8": 1})
    index.save_query("piñon", "#1(plain")


if __name__ == "__main__":
    directory = make_index(Path(__file__).with_name(f"format-{FORMAT_VERSION}")).path
    for lock in directory.glob("*.lock"):
        lock.unlink()
