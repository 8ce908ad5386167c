"""A sequence of commits in which one search identifies the visible commit and checks that it is complete."""

from storage.support import make_records


def commit_round(index, number):
    """Replace twenty documents, add two and delete one, in one transaction."""
    with index.transaction():
        index.add(make_records(range(10), f"kite r{number}"), make_records(range(10, 20), f"kite r{number}"))
        index.add(make_records([f"only{number}"], f"kite r{number}"))
        index.add(make_records([f"kept{number}"], "heron"))
        index.delete(f"only{number - 1}")
        if number % 7 == 0:
            index.merge()


def check_round(hits):
    """Assert that `hits` for `kite heron` are those of exactly one round, and return its number."""
    actual = {hit.id: hit.document["text"] for hit in hits}
    number = int(actual["0"].split()[1][1:])
    expected = make_records([*range(20), f"only{number}"], f"kite r{number}")
    expected += make_records([f"kept{earlier}" for earlier in range(number + 1)], "heron")
    assert len(hits) == len(expected)
    assert actual == {record["id"]: record["text"] for record in expected}
    return number


def read_round(index):
    return check_round(index.search("kite heron", k=1_000_000))


def poll_rounds(index, last_round):
    """Search repeatedly until `last_round` is visible, and return the round of each search."""
    rounds = [read_round(index)]
    while rounds[-1] < last_round:
        rounds.append(read_round(index))
    return rounds
