"""`deciban serve` under wrk while another process commits, against a FastAPI route that does nothing. Linux only."""

import contextlib
import json
import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from benchmarks.corpus import read_corpus
from benchmarks.engines import Deciban
from benchmarks.measurement import measure_heap
from benchmarks.report import Row

SECONDS = int(os.environ.get("DECIBAN_LOAD_SECONDS", "60"))
CONNECTIONS = 32
SECONDS_BETWEEN_COMMITS = 1

_SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for path in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format("GET", path) end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"rate": %f, "p99": %f, "errors": %d}', summary.requests / summary.duration * 1e6,
    latency:percentile(99) / 1000, e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def run(bench):
    if not shutil.which("wrk"):
        raise RuntimeError("the serving suite needs wrk")
    directory = bench.temp_directory / "served.deciban"
    shutil.copytree(bench.get_index(Deciban), directory)
    records = [record | {"_id": f"new-{record['_id']}"} for record in islice(read_corpus(bench.corpus), 5000)]

    # Both servers are measured beside the writer, since it takes its share of the cores.
    with _run_writer(directory, records):
        quiet = ["--log-level=warning", "--no-access-log", "--no-server-header", "--no-proxy-headers"]
        with _run_server("uvicorn", "--factory", f"{__name__}:create_bare_app", *quiet) as (url, _):
            baseline = _run_wrk(bench, url, bench.questions, SECONDS)
        yield Row("A bare FastAPI route, in one process", "requests/s", {"deciban": baseline["rate"]})
        with _run_server("deciban", "serve", directory) as (url, pid):
            yield from _measure_searches(bench, url, pid, baseline["rate"])
        with _run_server("deciban", "serve", directory, "--processes=1") as (url, _):
            _run_wrk(bench, url, bench.warm_up, SECONDS // 12 + 1)
            alone = _run_wrk(bench, url, bench.questions, SECONDS // 3 + 1)
        yield Row("The same searches in one process", "requests/s", {"deciban": alone["rate"]}, 0.25, baseline["rate"])


def _measure_searches(bench, url, pid, bare_rate):
    pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    _run_wrk(bench, url, bench.warm_up, SECONDS // 12 + 1)
    before = _get_json(f"{url}/api/health")["documents"]
    loaded, heaps = _run_and_sample_heap(pids, _run_wrk, bench, url, bench.questions, SECONDS)
    committed = _get_json(f"{url}/api/health")["documents"] - before
    work = f"Default searches with ten snippets, in {len(pids)} processes"
    yield Row(work, "requests/s", {"deciban": loaded["rate"]}, 0.25, bare_rate)
    yield Row("Their 99th percentile", "ms", {"deciban": loaded["p99"]})
    yield Row("Errors", "requests", {"deciban": loaded["errors"]})
    yield Row("Commits that the server saw meanwhile", "commits", {"deciban": committed})
    for name, third in zip(("first", "second", "last"), np.array_split(heaps, 3), strict=True):
        yield Row(f"The processes' peak heap in the {name} third", "MiB", {"deciban": third.max()})


def create_bare_app():
    from fastapi import FastAPI

    app = FastAPI()

    @app.get("/api/search")
    @app.get("/api/health")
    async def return_status():
        return {"status": "ok"}

    return app


def _run_wrk(bench, url, queries, seconds):
    script, paths = bench.temp_directory / "load.lua", bench.temp_directory / "load.txt"
    script.write_text(_SCRIPT)
    paths.write_text("".join(f"/api/search?{urlencode({'q': query})}\n" for query in queries))
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", script, url, "--", paths]
    return json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1])


def _run_and_sample_heap(pids, job, *arguments):
    """Run `job`, and return its result and samples of the total heap of `pids`."""
    with ThreadPoolExecutor(1) as pool:
        running, heaps = pool.submit(job, *arguments), []
        while not wait([running], 0.1).done:
            heaps.append(sum(map(measure_heap, pids)))
    return running.result(), heaps


@contextlib.contextmanager
def _run_server(*command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([sys.executable, "-m", *command, "--port", str(port)]) as server:
        try:
            while not _is_up(url):
                if server.poll() is not None:
                    raise RuntimeError(f"{command[0]} didn't start")
                time.sleep(0.2)
            yield url, server.pid
        finally:
            server.terminate()


def _is_up(url):
    with contextlib.suppress(OSError):
        return _get_json(f"{url}/api/health")


def _get_json(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return json.load(response)


@contextlib.contextmanager
def _run_writer(directory, records):
    context = multiprocessing.get_context("spawn")
    started, finished = context.Event(), context.Event()
    writer = context.Process(target=_commit, args=(directory, records, started, finished))
    writer.start()
    try:
        while writer.is_alive() and not started.wait(1):
            pass
        yield
    finally:
        finished.set()
        writer.join()
    if writer.exitcode:
        raise RuntimeError("the writer failed")


def _commit(directory, records, started, finished):
    index = Deciban(directory).index
    for record in cycle(records):
        index.add([record])
        started.set()
        if finished.wait(SECONDS_BETWEEN_COMMITS):
            return
