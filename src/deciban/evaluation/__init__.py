"""Scores models and runs against relevance judgments, and compares them with a baseline."""

from deciban.evaluation.experiment import evaluate
from deciban.evaluation.runs import DEFAULT_RUN_DEPTH, run_topics
from deciban.evaluation.table import Evaluation, Score

__all__ = ["DEFAULT_RUN_DEPTH", "Evaluation", "Score", "evaluate", "run_topics"]
