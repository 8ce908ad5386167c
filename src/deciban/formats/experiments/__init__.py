"""Readers and writers for the files of a retrieval experiment: topics, judgments (qrels) and runs."""

from deciban.formats.experiments.judgments import Judgments, read_judgments
from deciban.formats.experiments.runs import Run, read_run, write_run
from deciban.formats.experiments.topics import TopicFile, Topics, read_topic_file, read_topics

__all__ = [
    "Judgments",
    "Run",
    "TopicFile",
    "Topics",
    "read_judgments",
    "read_run",
    "read_topic_file",
    "read_topics",
    "write_run",
]
