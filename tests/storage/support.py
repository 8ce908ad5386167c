"""Helpers for the durability tests."""

import contextlib
import multiprocessing
import os
import random
import signal
import time

import pytest

from deciban import Index, IndexLockedError

THOROUGH = os.environ.get("DECIBAN_THOROUGH") == "1"

requires_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="os.fork is unavailable")


def start_fork(target, *arguments):
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments)
    process.start()
    return process


def kill_after(seconds, target, *arguments):
    """Run `target` in a fork, kill it `seconds` after its first acknowledgement, and return its last one."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    writer = start_fork(target, *arguments, sender)
    sender.close()
    acknowledged = receiver.recv()
    time.sleep(seconds)
    writer.kill()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    with receiver, contextlib.suppress(EOFError):
        while True:
            acknowledged = receiver.recv()
    return acknowledged


def sample_cases(cases, count):
    """Return all `cases` if DECIBAN_THOROUGH is set, and otherwise a seeded sample of `count`."""
    cases = list(cases)
    return cases if THOROUGH or len(cases) <= count else random.Random(0).sample(cases, count)


def make_records(ids, text="kite"):
    return [{"id": str(id_), "text": f"{text} w{id_}"} for id_ in ids]


def read_texts(index):
    return {id_: document["text"] for id_, document in index.documents()}


def list_unreferenced_files(path):
    return {file.name for file in path.iterdir()} - {*Index.open(path).check(), "deciban.lock"}


def read_files(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def expect_locked(index):
    with pytest.raises(IndexLockedError, match="locked by another writer"):
        index.add(make_records("z"))
