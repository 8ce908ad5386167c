"""InQuery: Turtle and Croft's inference network, with the tf and idf of Allan and Callan's TREC systems."""

import math

from deciban.search.models.base import Model, Scale, Statistics
from deciban.search.models.bm25 import saturate_term_freq


class InQuery(Model):
    """InQuery's belief: default + (1 − default) · tf / (tf + ½ + 1.5·dl/avgdl) · log((N + ½)/df) / log(N + 1).

    Args:
        default: The belief in a term that the document does not contain, from 0 to 0.99.

    Raises:
        QueryError: If `default` is out of range.
    """

    name = "inquery"
    scale = Scale.BELIEF

    default: float = 0.4

    def __post_init__(self) -> None:
        self.validate_parameter("default", 0, 0.99)

    @staticmethod
    def absent(term: Statistics, default: float) -> float:
        return default

    @staticmethod
    def score(count: float, length: float, term: Statistics, default: float) -> float:
        idf = math.log((term.documents + 0.5) / term.document_frequency) / math.log(term.documents + 1)
        return (1 - default) * idf * saturate_term_freq(count, length, term.mean_length, 2.0, 0.75)
