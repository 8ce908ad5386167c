"""The counts and the estimate that describe a review's progress."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Self

from deciban.review.estimator import CONFIDENCE, MIN_ANSWER_COUNT, estimate_remaining


@dataclass(frozen=True)
class ReviewProgress:
    """The result of `Review.progress`.

    `remaining`, `low`, `high` and `confidence` are None until there are enough answers for an estimate.

    Attributes:
        read: The number of documents under review that have been judged.
        found: The number of those that are relevant.
        unread: The number of documents under review that have not been judged.
        curve: The cumulative number of relevant documents after each answer.
        remaining: The median estimate of the number of relevant documents among the unread.
        low: The lower bound of the interval around `remaining`.
        high: The upper bound of that interval.
        confidence: The minimum posterior probability that the true number is from `low` to `high`.
        missing: The number of answers whose documents are no longer in the index. They are kept, but are excluded from
            the other counts.
    """

    read: int
    found: int
    unread: int
    curve: tuple[int, ...] = field(repr=False)
    remaining: int | None = None
    low: int | None = None
    high: int | None = None
    confidence: float | None = None
    missing: int = 0

    @classmethod
    def from_answers(cls, answers: Sequence[bool], pool_size: int, missing: int = 0) -> Self:
        """Summarize `answers`, in the order that they were made, for a review of `pool_size` documents."""
        counts = len(answers), sum(answers), max(pool_size - len(answers), 0), tuple(accumulate(map(int, answers)))
        if (interval := estimate_remaining(answers, pool_size)) is None:
            return cls(*counts, missing=missing)
        return cls(*counts, interval.median, interval.low, interval.high, CONFIDENCE, missing)

    def __str__(self) -> str:
        suffix = f" Answers not counted, since the index lacks their documents: {self.missing:,}."
        return self._format_counts() + suffix * bool(self.missing)

    def _format_counts(self) -> str:
        summary = f"Found {self.found:,} in {self.read:,} read"
        if not self.unread:
            return f"{summary}. None is left to read."
        if self.remaining is None:
            requirement = f"{MIN_ANSWER_COUNT} answers" if self.read < MIN_ANSWER_COUNT else "a relevant document"
            return f"{summary}; {self.unread:,} unread. An estimate of what remains needs {requirement}."
        interval = f"{self.confidence:.0%} interval {self.low:,} to {self.high:,}"
        return f"{summary}. About {self.remaining:,} more among the {self.unread:,} unread ({interval})."
