"""Storing and reading judgments, with 10,000 queries and 200,000 judgments stored."""

import random
import shutil
import statistics
from itertools import islice

from benchmarks.engines import Deciban
from benchmarks.measurement import run_in_subprocess, time_call
from benchmarks.report import Row

QUERIES, JUDGMENTS_EACH = 10_000, 20


def run(bench):
    directory = bench.temp_directory / "judged.deciban"
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(bench.get_index(Deciban), directory)
    for work, elapsed in run_in_subprocess(_judge, directory, bench.questions).items():
        yield Row(work, "ms", {"deciban": 1000 * elapsed})


def _judge(directory, questions):
    writer, reader, generator = Deciban(directory).index, Deciban(directory).index, random.Random(0)
    ids = list(islice(writer, 100_000))
    topics = {number: f"{questions[number % len(questions)]} {number}" for number in range(QUERIES)}
    judgments = {topic: dict.fromkeys(generator.sample(ids, JUDGMENTS_EACH), 1) for topic in topics}
    times = {
        "Storing 200,000 judgments of 10,000 queries": time_call(writer.judge_many, topics, judgments),
        "Loading them": time_call(reader.judgments, topics[0]),
    }
    rounds = [
        (
            time_call(writer.judge, text, {ids[0]: 0}),
            time_call(reader.judgments, text),
            time_call(reader.earlier_queries, text),
        )
        for text in islice(topics.values(), 21)
    ]
    work = "Storing one more judgment", "Another reader's catching up with it", "Searching the earlier queries"
    return times | dict(zip(work, map(statistics.median, zip(*rounds, strict=True)), strict=True))
