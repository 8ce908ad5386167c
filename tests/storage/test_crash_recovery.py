"""Acknowledged commits survive a SIGKILL of the writer at a random time."""

import itertools
import random

from storage.rounds import commit_round, read_round
from storage.support import THOROUGH, kill_after, list_unreferenced_files, requires_fork

from deciban import Index


def write_forever(path, first_round, acknowledgements):
    index = Index.open(path, memory=0.02, timeout=0)
    for number in itertools.count(first_round):
        commit_round(index, number)
        acknowledgements.send(number)


@requires_fork
def test_acknowledged_commits_are_durable_and_atomic(path):
    generator = random.Random(0)
    index = Index.create(path, timeout=0)
    commit_round(index, 0)
    for _ in range(200 if THOROUGH else 15):
        acknowledged = kill_after(generator.uniform(0, 0.04), write_forever, path, read_round(index) + 1)
        assert read_round(Index.open(path)) in (acknowledged, acknowledged + 1)
        index.check()
    commit_round(index, read_round(index) + 1)
    assert not list_unreferenced_files(path)
