"""Technology-assisted review: judging documents until nearly all the relevant ones have been found."""

from deciban.review.progress import ReviewProgress
from deciban.review.review import Review

__all__ = ["Review", "ReviewProgress"]
