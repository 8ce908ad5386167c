"""Timeouts and cancellation. A search is held at a deadline check, so no test depends on how long one takes."""

import socket
import subprocess
import sys
import threading

import pytest

from deciban import Index
from deciban.core.deadline import check_deadline, get_remaining_seconds
from deciban.core.errors import SearchCancelledError

SERVER_SCRIPT = """
import time
from deciban import Index, web
from deciban.core.deadline import check_deadline

def search_forever(*arguments, **options):
    print("searching", flush=True)
    while True:
        check_deadline()
        time.sleep(0.01)

index = Index.create()
index.search = search_forever
with web.create_listener("127.0.0.1", 0, has_token=False) as listener:
    app = web.create_app(index, timeout=None)
    web.run_server(app, index, listener, lambda: print(listener.getsockname()[1], flush=True))
"""


def send_search(port):
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    connection.sendall(b"GET /api/search?q=flutter HTTP/1.1\r\nHost: localhost\r\n\r\n")
    return connection


def test_the_server_has_a_timeout_that_a_request_can_only_shorten(client, monkeypatch):
    remaining_seconds = []
    monkeypatch.setattr(Index, "count", lambda *_, **__: remaining_seconds.append(get_remaining_seconds()) or 0)
    for parameters in ({}, {"timeout": 3600}):
        assert client.get("/api/facets", params=parameters).status_code == 200
    assert [0 < seconds <= 10 for seconds in remaining_seconds] == [True, True]
    response = client.get("/api/search?q=flutter&timeout=0")
    assert (response.status_code, response.json()) == (503, {"error": "the search exceeded its timeout of 0 seconds"})


def test_the_timeout_applies_to_searches_and_not_to_changes(serve, index):
    client = serve(index, timeout=0, writable=True)
    for path in ("search", "facets", "export", "review"):
        assert client.get(f"/api/{path}?q=flutter").status_code == 503
    assert client.post("/api/batch", json={"queries": ["flutter"]}).status_code == 503
    assert client.post("/api/judge", json={"q": "flutter", "grades": {"a": 1}}).status_code == 200
    assert client.delete("/api/documents/b").json() == {"deleted": 1}


def test_health_responds_while_all_threads_search_and_disconnecting_frees_them(serve, index, monkeypatch):
    started, cancelled, stop = threading.Semaphore(0), threading.Semaphore(0), threading.Event()

    def search_until_cancelled(*_, **__):
        started.release()
        try:
            while not stop.wait(0.01):
                check_deadline()
        except SearchCancelledError:
            cancelled.release()
            raise

    monkeypatch.setattr("deciban.web.http.workers._MAX_THREADS", 2)
    monkeypatch.setattr(Index, "search", search_until_cancelled)
    client = serve(index, timeout=None)
    try:
        with send_search(client.base_url.port), send_search(client.base_url.port):
            assert all(started.acquire(timeout=60) for _ in range(2))
            assert client.get("/api/health", timeout=60).json()["status"] == "ok"
        assert all(cancelled.acquire(timeout=60) for _ in range(2))
    finally:
        stop.set()


@pytest.mark.skipif(sys.platform != "linux", reason="it sends SIGTERM")
def test_sigterm_cancels_a_running_search():
    with subprocess.Popen([sys.executable, "-c", SERVER_SCRIPT], stdout=subprocess.PIPE, text=True) as server:
        try:
            with send_search(int(server.stdout.readline())) as connection, connection.makefile("rb") as response:
                assert server.stdout.readline() == "searching\n"
                server.terminate()
                assert response.readline() == b"HTTP/1.1 503 Service Unavailable\r\n"
            assert server.wait(60) == 0
        finally:
            server.kill()
