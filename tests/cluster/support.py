"""In-process workers, because Ray is slow to start, and helpers that compare a sharded index with a single one."""

import json
import pickle
import random
from dataclasses import asdict

from deciban import DecibanError
from deciban.cluster.workers import Workers

WORDS = ["ant", "bee", "cod", "doe", "elk", "fox", "antler", "the"]


class FlakyWorkers(Workers):
    """In-process workers that pickle all arguments and results. Every 23rd task loses their state and is retried."""

    def __init__(self, config, shard_count, address):
        super().__init__(config)
        self.task_count = 0

    def submit_task(self, shard_index, task, *arguments, concurrency_group=None, result_count=1):
        call = pickle.dumps((shard_index, task, *arguments))
        self.task_count += 1
        if self.task_count % 23 == 0:
            self.run_task(*pickle.loads(call))
            self.close()
        return pickle.loads(pickle.dumps(self.run_task(*pickle.loads(call))))


def make_records(keys, seed=0, words=12):
    rng = random.Random(seed)
    return [
        {"id": str(key), "text": " ".join(rng.choices(WORDS, k=rng.randint(1, words))), "year": 1960 + position % 7}
        for position, key in enumerate(keys)
    ]


def write_lines(path, documents):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(document) + "\n" for document in documents))
    return path


def capture_outcome(index, operation):
    """Return the result of `operation(index)`, or the type and message of its `DecibanError`."""
    try:
        return operation(index)
    except DecibanError as error:
        return type(error), str(error)


class IndexPair:
    """A single index and a sharded one, to which the same operations are applied."""

    def __init__(self, single, sharded):
        self.single, self.sharded = single, sharded

    def assert_same_outcome(self, operation):
        """Assert that both indexes give the same result or the same error, and return it."""
        expected = capture_outcome(self.single, operation)
        assert capture_outcome(self.sharded, operation) == expected
        return expected

    def assert_same_result(self, operation):
        """Assert that `operation` succeeds on both indexes, with equal results."""
        assert operation(self.sharded) == operation(self.single)

    def add(self, *sources, **options):
        """Add to both indexes and return the outcome. Field order is ignored: it depends on batch boundaries."""

        def add_and_report(index):
            fields = asdict(index.add(*sources, **options))
            return fields | {name: set(fields[name]) for name in ("fields", "unsearched")}

        result = self.assert_same_outcome(add_and_report)
        self.assert_same_outcome(lambda index: list(index.documents()))
        return result


def get_ranking(hits):
    return hits.ids, hits.scores.tolist()
