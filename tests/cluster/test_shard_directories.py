"""A sharded index on disk: one commit covers all shards, and each shard is an ordinary index."""

import errno
import itertools
import os
import shutil
import sys

import pytest

import deciban as d
from cluster.support import get_ranking, make_records, write_lines
from deciban.cli.app import run
from deciban.cluster import ShardedIndex
from deciban.cluster.router import route_ids


def open_shards(index):
    return [d.Index.open(index.path / f"shard-{shard_index}") for shard_index in range(index.info().shards)]


def list_unreferenced_files(index):
    files = {file.relative_to(index.path).as_posix() for file in index.path.rglob("*") if file.is_file()}
    return files - {*index.check(), "deciban.lock"}


def test_id_routing_is_stable():
    assert route_ids(["1", "p7", "é", "a#b", "a#b#12#3"], 1000).tolist() == [464, 737, 795, 635, 635]


def test_each_shard_is_a_read_only_index(index_pair):
    index_pair.add(make_records(range(200)))
    index_pair.add([{"id": "long", "text": "yak " * 50}], passages=5)
    index_pair.assert_same_result(lambda index: index.delete(["3", "4"]))
    shards = open_shards(index_pair.sharded)
    assert sorted(key for shard in shards for key in shard) == sorted(index_pair.single)
    assert min(map(len, shards)) > 45
    assert sorted(len(shard.search("yak", 99, model="bm25")) for shard in shards) == [0, 0, 10]
    assert [type(shard) for shard in shards if shard.check()] == [d.Index] * 3
    with pytest.raises(d.InputError, match="shard-0 is only a shard"):
        shards[0].merge()


def test_write_failure_commits_all_shards_or_none(index_pair, tmp_path, monkeypatch):
    index_pair.add(make_records(range(30)))
    before, fsync, outcomes = list(index_pair.single.documents()), os.fsync, []
    index_pair.single.add(change := make_records(range(10, 40), seed=1))
    for failing_call in itertools.count():
        index, calls = (
            d.Index.open(shutil.copytree(index_pair.sharded.path, tmp_path / str(failing_call))),
            itertools.count(),
        )

        def failing_fsync(descriptor, calls=calls, failing_call=failing_call):
            if next(calls) == failing_call:
                raise OSError(errno.EIO, "Input/output error")

        monkeypatch.setattr(os, "fsync", failing_fsync)
        try:
            index.add(change)
        except d.WriteError:
            outcomes.append(list(index.documents()) != before)
            assert not outcomes[-1] or list(index.documents()) == list(index_pair.single.documents())
        else:
            assert list(index.documents()) == list(index_pair.single.documents())
        monkeypatch.setattr(os, "fsync", fsync)
        assert all(shard.check() for shard in open_shards(index))
        index.delete("nothing")
        assert (list_unreferenced_files(index), sum(map(len, open_shards(index)))) == (set(), len(index))
        if next(calls) <= failing_call:
            break
    assert outcomes.count(False) > 6
    assert outcomes.count(True) == 1


def test_search_survives_a_merge_that_its_workers_have_not_seen(index_pair):
    index_pair.add(make_records(range(100)))
    index_pair.add(make_records(range(20), seed=1))
    searcher, expected = index_pair.sharded._get_searcher(), index_pair.single.search("ant elk", 30, model="bm25")
    d.Index.open(index_pair.sharded.path).merge()
    docs, scores = searcher.search_query("ant elk", 30, d.BM25(), None)
    assert (searcher.snapshot.get_external_ids(docs), scores.tolist()) == get_ranking(expected)


@pytest.mark.parametrize("damage", [os.remove, lambda file: file.write_bytes(b"x" + file.read_bytes()[1:])])
def test_damaged_shard_raises_instead_of_returning_partial_results(index_pair, damage):
    index_pair.add(make_records(range(30)))
    damage(next(index_pair.sharded.path.glob("shard-1/*.segment")))
    for operation in (d.Index.check, lambda index: index.search("ant")):
        with pytest.raises(d.DamagedIndexError, match="shard-1"):
            operation(d.Index.open(index_pair.sharded.path))


def test_merge_rewrites_a_damaged_shard_manifest(index_pair):
    index_pair.add(make_records(range(30)))
    (index_pair.sharded.path / "shard-2/deciban.manifest").write_bytes(b"junk")
    with pytest.raises(d.DamagedIndexError, match=r"shard-2.*only a copy"):
        index_pair.sharded.check()
    index_pair.sharded.merge()
    assert sum(map(len, open_shards(index_pair.sharded))) == 30


@pytest.mark.parametrize("count", [None, 0, -1, 1025, 2.0, True, "2"])
def test_invalid_shard_count_is_rejected(tmp_path, count):
    with pytest.raises(d.InputError, match="shards"):
        ShardedIndex.create(tmp_path / "index", count)
    assert list(tmp_path.iterdir()) == []


def test_sharding_requires_a_path_and_a_sharded_manifest(tmp_path):
    with pytest.raises(d.InputError, match="can't be in memory"):
        d.Index.create(shards=2)
    with pytest.raises(d.IncompatibleIndexError, match="has no shards"):
        ShardedIndex.open(d.Index.create(tmp_path).path)


def test_single_searches_work_without_ray_and_writes_name_the_extra(index_pair, monkeypatch):
    index_pair.add(make_records(range(30)))
    monkeypatch.undo()
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setitem(sys.modules, "ray", None)
    index = d.Index.open(index_pair.sharded.path)
    assert index["7"] == index_pair.single["7"]
    assert get_ranking(index.search("ant")) == get_ranking(index_pair.single.search("ant"))
    with pytest.raises(d.MissingExtraError, match=r"'\.\[cluster\]"):
        index.add(["ant"])


def test_command_line_matches_a_single_index(without_ray, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "a.jsonl", make_records(range(50)))

    def run_command(command):
        return run(command.split()), *capsys.readouterr()

    assert run_command("index two a.jsonl --shards 2")[0] == run_command("index one a.jsonl")[0] == 0
    exit_code, output, errors = run_command("search one ant --json")
    assert (exit_code, '"score"' in output) == (0, True)
    assert run_command("search two ant --json") == (0, output, errors)
    assert '"shards": 2' in run_command("info two --json")[1].replace('":2', '": 2')
    assert "was created with shards: 2; leave out --shards" in run_command("index two a.jsonl --shards 3")[2]
    assert "was created with shards: none" in run_command("index one a.jsonl --shards 2")[2]


def test_backup_and_salvage_keep_the_shards(index_pair, tmp_path):
    index_pair.add(make_records(range(200)))
    index_pair.sharded.backup(tmp_path / "copy")
    copy = d.Index.open(tmp_path / "copy")
    assert (list_unreferenced_files(copy), list(copy), sum(map(len, open_shards(copy)))) == (
        set(),
        list(index_pair.single),
        200,
    )

    segment = next((tmp_path / "copy" / "shard-1").glob("*.segment"))
    segment.write_bytes(segment.read_bytes()[:-1])
    assert d.Index.salvage(tmp_path / "copy", tmp_path / "salvaged").lost_documents == 0
    salvaged = d.Index.open(tmp_path / "salvaged")
    assert (salvaged.info().shards, list(salvaged.documents())) == (3, list(index_pair.single.documents()))
