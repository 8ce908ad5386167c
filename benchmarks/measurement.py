"""Measures time and memory, in this process or a subprocess."""

import gc
import math
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path

ROUNDS = 5
DECIBAN = str(Path(sys.executable).with_name("deciban"))
_MIN_QUERIES = 30


def create_process_pool() -> ProcessPoolExecutor:
    """Return a new process, so that no engine inherits another's memory, threads or caches."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_silence_output)


def run_in_subprocess(job: Callable, *arguments):
    with create_process_pool() as process:
        return process.submit(job, *arguments).result()


def run_and_measure_heap(job: Callable, *arguments):
    """Run `job` in a subprocess, and return its result and its peak heap in MiB."""
    with create_process_pool() as process:
        pid, peak = process.submit(os.getpid).result(), 0.0
        running, is_done = process.submit(job, *arguments), False
        while not is_done:
            is_done = bool(wait([running], 0.01).done)
            peak = max(peak, measure_heap(pid))
        return running.result(), peak


def measure_heap(pid: int | str = "self") -> float:
    """Return a process's anonymous memory in MiB, which excludes mapped files. Linux only."""
    return sum(map(int, re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))) / 1024


def time_call(job: Callable, *arguments) -> float:
    start = time.perf_counter()
    result = job(*arguments)
    elapsed = time.perf_counter() - start
    del result  # Held until now, so that freeing it is not timed.
    return elapsed


def time_command(*command, environment=None) -> float:
    redirections = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return time_call(lambda: subprocess.run(list(map(str, command)), check=True, env=environment, **redirections))


def measure_rate(
    prepare: Callable[[], Callable], warm_up: Sequence, timed: Sequence, rounds=ROUNDS, time_budget=3.0
) -> float:
    """Queries a second: the median of rounds that each `prepare` anew, warm up, and run each query once.

    It takes about `time_budget` seconds at most: slow work gets a shorter warm-up, an even sample, and fewer rounds.
    """
    run, warm_up = prepare(), list(warm_up)
    warmed, seconds_per_query = min(_MIN_QUERIES, len(warm_up) // 2), 0.0
    run(warm_up[:warmed])  # It may have to compile.
    start = time.perf_counter()
    while warmed < len(warm_up) and time.perf_counter() - start < time_budget / 5:
        subset = warm_up[warmed : 2 * warmed + 1]
        warmed, seconds_per_query = warmed + len(subset), time_call(run, subset) / len(subset)
    step = max(1, min(math.ceil(len(timed) * seconds_per_query / (time_budget / 3)), len(timed) // _MIN_QUERIES))
    sample, rates = list(timed[::step]), []
    while True:
        gc.collect()  # The last round's index must not be freed on this round's clock.
        rates.append(len(sample) / time_call(run, sample))
        is_late = len(rates) > 1 and (time.perf_counter() - start) * (1 + 1 / len(rates)) > time_budget
        if is_late or len(rates) == rounds:
            return statistics.median_high(rates)
        if (fresh := prepare()) is not run:
            run = fresh
            run(warm_up[:warmed])


def measure_disk_size(directory: Path) -> float:
    return sum(path.stat().st_size for path in directory.rglob("*")) / 2**20


def _silence_output() -> None:
    """Discard output, since PISA logs from C++. Errors still come back as exceptions."""
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
