"""The contingency table of document counts, by relevance and by a term's presence."""

from dataclasses import astuple, dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from deciban.probability.arguments import Result, elementwise, validate_count, validate_probability
from deciban.probability.estimates import MAXIMUM_LIKELIHOOD, estimate
from deciban.probability.rules import joint
from deciban.probability.weights import term_weight


@dataclass(frozen=True)
class CountTable:
    """The 2×2 contingency table of relevance and a term's presence. Array cells give one table per term.

    Args:
        relevant_with: The number of relevant documents with the term.
        relevant_without: The number of relevant documents without the term.
        other_with: The number of non-relevant documents with the term.
        other_without: The number of non-relevant documents without the term.

    Raises:
        InputError: If a count is negative or not finite.
    """

    relevant_with: Result
    relevant_without: Result
    other_with: Result
    other_without: Result

    def __post_init__(self) -> None:
        for cell in fields(self):
            object.__setattr__(self, cell.name, elementwise(validate_count)(cell.name, getattr(self, cell.name)))

    @classmethod
    def expected(cls, documents: ArrayLike, prior: ArrayLike, p: ArrayLike, u: ArrayLike) -> Self:
        """Create the table of expected counts for a term.

        Args:
            documents: The number of documents.
            prior: The probability that a document is relevant.
            p: The probability of the term in a relevant document.
            u: The probability of the term in a non-relevant document.

        Returns:
            A table whose counts may be fractional.

        Raises:
            InputError: If `documents` is negative or not finite, or if a probability is not from 0 to 1.
        """
        documents, prior = validate_count("documents", documents), validate_probability("the prior", prior)
        p, u = validate_probability("p", p), validate_probability("u", u)
        cell_probabilities = joint(prior, p), joint(prior, 1 - p), joint(1 - prior, u), joint(1 - prior, 1 - u)
        return cls(*(documents * cell for cell in cell_probabilities))

    @property
    def relevant(self) -> Result:
        """The number of relevant documents."""
        return self.relevant_with + self.relevant_without

    @property
    def others(self) -> Result:
        """The number of non-relevant documents."""
        return self.other_with + self.other_without

    @property
    def df(self) -> Result:
        """The number of documents with the term."""
        return self.relevant_with + self.other_with

    @property
    def documents(self) -> Result:
        """The total number of documents."""
        return self.relevant + self.others

    def posterior(self, *, present: bool = True) -> Result:
        """Compute the probability of relevance given the term's presence or absence.

        Args:
            present: Whether to condition on presence (True) or on absence (False).

        Returns:
            The fraction of those documents that are relevant.

        Raises:
            InputError: If there are no such documents.
        """
        if present:
            return estimate(self.relevant_with, self.df, MAXIMUM_LIKELIHOOD)
        return estimate(self.relevant_without, self.relevant_without + self.other_without, MAXIMUM_LIKELIHOOD)

    def weight(self, alpha: ArrayLike = 0.5) -> Result:
        """Compute the term's log odds ratio.

        Args:
            alpha: The pseudocount added to each cell. At ½, the result is the Robertson–Spärck Jones weight.

        Returns:
            `term_weight` of the estimated p and u.

        Raises:
            InputError: If `alpha` is negative, or if it is 0 and a relevance class is empty.
        """
        p, u = estimate(self.relevant_with, self.relevant, alpha), estimate(self.other_with, self.others, alpha)
        return term_weight(p, u)

    def __str__(self) -> str:
        if any(map(np.ndim, astuple(self))):
            return repr(self)
        rows = {
            "relevant": (self.relevant_with, self.relevant_without, self.relevant),
            "others": (self.other_with, self.other_without, self.others),
            "all": (self.df, self.documents - self.df, self.documents),
        }
        lines = [f"{name:8}" + "".join(f"{round(count, 2):>12,.12g}" for count in row) for name, row in rows.items()]
        return "\n".join([f"{'':8}{'with':>12}{'without':>12}{'all':>12}", *lines])
