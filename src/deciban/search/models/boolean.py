"""The Boolean retrieval model."""

from deciban.search.models.base import Model, Scale, Statistics


class Boolean(Model):
    """Boolean retrieval: a leaf has belief 1 in a document that contains its term, and 0 otherwise."""

    name = "boolean"
    scale = Scale.BELIEF

    @staticmethod
    def score(count: float, length: float, term: Statistics) -> float:
        return 1.0
