"""Tests on real Ray instances: a private one, and a two-node cluster on loopback whose workers are killed."""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

import deciban as d
from cluster.support import IndexPair, capture_outcome, get_ranking, make_records, write_lines
from deciban.cluster import ShardedIndex
from deciban.cluster.connection import NO_TPU, restrict_to_loopback
from deciban.cluster.workers import SEARCH_GROUP

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Ray's clusters need Linux"),
    pytest.mark.requires("ray"),
]

QUERIES = ["ant elk", "the", "doe fox fox", d.parse("#combine(#1(ant bee) #uw4(cod elk) antl*)")]
PRIVATE_RAY_SCRIPT = """
import json, os, signal, sys, threading
import deciban

index = deciban.Index.create(sys.argv[1], shards=2)
assert (len(index), index.delete("a"), "ray" in sys.modules) == (0, 0, False)
signal.signal(signal.SIGTERM, lambda *_: None)
# Ray must outlive the thread that first needed it, as it would a server's.
thread = threading.Thread(target=index.add, args=(["panel flutter", "wing flutter", "heat"],))
thread.start()
thread.join()
assert index.search("flutter", model="bm25").ids == ["0", "1"]
assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in os.environ
assert [hits.ids for hits in index.search_many(["wing"] * 20)] == [["1"]] * 20
signal.raise_signal(signal.SIGTERM)  # Handling it is left to the program.
if (child := os.fork()) == 0:
    os._exit(index.search("heat", model="bm25").ids != ["2"])
assert os.waitpid(child, 0)[1] == 0

import psutil  # Vendored by Ray.
processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
hosts = [socket.laddr.ip for process in processes for socket in process.net_connections()]
commands = {process.pid: " ".join(process.cmdline()) for process in processes}
print(json.dumps({"hosts": hosts, "processes": commands}))
"""


def make_ray_environment(log_directory):
    """With `RAY_AUTH_TOKEN` set, Ray writes nothing to the home directory."""
    return {"RAY_TMPDIR": log_directory, "RAY_AUTH_TOKEN": secrets.token_hex(32)}


def test_private_ray_starts_lazily_and_silently_on_loopback_and_stops_on_exit(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    with tempfile.TemporaryDirectory() as log_directory:  # A short path, because it will hold Unix sockets.
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRIVATE_RAY_SCRIPT, tmp_path]
        result = subprocess.run(
            command, env=environment | make_ray_environment(log_directory), capture_output=True, text=True
        )
    assert (result.returncode, result.stderr) == (0, "")
    observed = json.loads(result.stdout)
    assert {host.removeprefix("::ffff:") for host in observed["hosts"]} == {"127.0.0.1"}
    assert any("DecibanWorker" in command for command in observed["processes"].values())
    assert not any("dashboard.py" in command for command in observed["processes"].values())
    assert [pid for pid in observed["processes"] if is_running(pid)] == []


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.fixture(scope="module")
def cluster():
    import ray
    from ray.cluster_utils import Cluster

    with tempfile.TemporaryDirectory() as log_directory, pytest.MonkeyPatch.context() as patch, restrict_to_loopback():
        for name, value in make_ray_environment(log_directory).items():
            patch.setenv(name, value)
        nodes = Cluster()
        try:
            fast_health_checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
            nodes.add_node(
                num_cpus=1, resources=dict(NO_TPU), include_dashboard=False, _system_config=fast_health_checks
            )
            nodes.add_node(num_cpus=1, resources=dict(NO_TPU))
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture(scope="module")
def index_pair(cluster, tmp_path_factory):
    sharded = ShardedIndex.create(tmp_path_factory.mktemp("index"), 2, address=cluster.address, memory=1)
    index_pair = IndexPair(d.Index.create(), sharded)
    index_pair.add(make_records(range(500)))
    return index_pair


def get_worker_locations(index: ShardedIndex):
    """Return the process id and node id of each shard's worker."""

    def get_location(shard):
        import ray

        return os.getpid(), ray.get_runtime_context().get_node_id()

    return [
        index._workers.get_result(index._workers.submit_task(shard_index, get_location, concurrency_group=SEARCH_GROUP))
        for shard_index in range(2)
    ]


def search_all(index):
    return [get_ranking(hits) for model in (None, "dirichlet") for hits in index.search_many(QUERIES, 50, model=model)]


def add_with_fault(index_pair, file, inject_fault):
    calls = []

    def record_progress(done, total):
        calls.append(done)
        if len(calls) == 6:
            inject_fault()

    assert index_pair.sharded.add(file, progress=record_progress) == index_pair.single.add(file)
    assert len(calls) > 12
    assert list(d.Index.open(index_pair.sharded.path).documents()) == list(index_pair.single.documents())
    index_pair.assert_same_result(search_all)
    assert {file.relative_to(index_pair.sharded.path).as_posix() for file in index_pair.sharded.path.glob("*/*")} < {
        *index_pair.sharded.check()
    }


def test_worker_killed_while_indexing_loses_no_documents(index_pair, tmp_path):
    before = get_worker_locations(index_pair.sharded)
    assert before[0][1] != before[1][1]
    file = write_lines(tmp_path / "a.jsonl", make_records(range(300, 6000), seed=1))
    add_with_fault(index_pair, file, lambda: os.kill(before[1][0], signal.SIGKILL))
    assert get_worker_locations(index_pair.sharded)[1][0] != before[1][0]


def test_worker_killed_while_searching_changes_no_results(index_pair):
    pid = get_worker_locations(index_pair.sharded)[0][0]
    os.kill(pid, signal.SIGSTOP)  # Ensures that the search is waiting for this worker when it is killed.
    threading.Timer(0.5, os.kill, (pid, signal.SIGKILL)).start()
    index_pair.assert_same_result(search_all)
    assert get_worker_locations(index_pair.sharded)[0][0] != pid


def test_worker_errors_keep_their_type_and_message(index_pair, tmp_path):
    (tmp_path / "bad.jsonl").write_text('{"id": 1}\n' * 5000 + "{broken\n")
    assert index_pair.add(tmp_path / "bad.jsonl")[1].startswith("bad.jsonl, line 5001: not valid JSON")
    assert (
        index_pair.assert_same_outcome(lambda index: index.search("ant", model=d.BM25F({"none": 2})))[0] is d.QueryError
    )


def test_node_lost_while_indexing_loses_no_documents(cluster, index_pair, tmp_path):
    (node,) = cluster.worker_nodes
    assert node.node_id in {location[1] for location in get_worker_locations(index_pair.sharded)}
    file = write_lines(tmp_path / "b.jsonl", make_records(range(5000, 14_000), seed=2, words=100))
    index_pair.sharded._memory = 8  # Batches are then too large to inline, so they stay in their node's object store.
    add_with_fault(index_pair, file, lambda: cluster.remove_node(node, allow_graceful=False))
    assert node.node_id not in {location[1] for location in get_worker_locations(index_pair.sharded)}


def test_permanent_worker_failure_raises_and_the_next_search_recovers(index_pair):
    import ray

    ray.kill(index_pair.sharded._workers._actors[1], no_restart=True)
    expected = search_all(index_pair.single)
    outcomes = (capture_outcome(index_pair.sharded, search_all) for _ in range(100))  # The kill is asynchronous.
    error_type, message = next(outcome for outcome in outcomes if outcome != expected)
    assert error_type is d.ClusterError
    assert re.fullmatch(r"a worker of \S+ failed permanently: .+", message)
    index_pair.assert_same_result(search_all)
