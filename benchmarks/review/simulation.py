"""Runs `Review` with a collection's judgments for its answers."""

from typing import NamedTuple

import deciban
from deciban.formats.experiments import read_judgments, read_topics


class ReviewRun(NamedTuple):
    """The ranks, from 1, at which one query's relevant documents were reached."""

    pool: int
    in_review: list[int]
    in_bm25_list: list[int]


def simulate(directory, stride, batch_after):
    """Simulate a review of every `stride`-th judged query."""
    index = deciban.Index.build(None, directory / "corpus.jsonl", fields=["title", "text"])[0]
    topics, stored = read_topics(directory), list(index)
    review_runs = []
    for topic, grades in list(read_judgments(directory).items())[::stride]:
        query, relevant = topics[topic], {key for key, grade in grades.items() if grade > 0 and key in index}
        listed = dict.fromkeys(index.search(query, len(stored), model="bm25").ids + stored)
        read = _run_review(deciban.Review(index, query), relevant, batch_after)
        index.withdraw(query)
        review_runs.append(ReviewRun(len(stored), _find_ranks(read, relevant), _find_ranks(listed, relevant)))
    return review_runs


def _run_review(review, relevant, batch_after):
    """Return the ids read until every relevant one is found. Long reviews answer in batches, to save time."""
    read, unfound = [], set(relevant)
    while unfound:
        batch = review.upcoming(1 + len(read) // batch_after)
        review.index.judge(review.query, {key: int(key in relevant) for key in batch})
        read += batch
        unfound.difference_update(batch)
    return read


def _find_ranks(ids, relevant):
    return [rank for rank, key in enumerate(ids, 1) if key in relevant]
