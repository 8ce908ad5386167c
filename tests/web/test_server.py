import contextlib
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from deciban import Index
from deciban.cli.app import run
from deciban.web.server import warm_up_kernels

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="it sends signals, and reads /proc")


@pytest.fixture(autouse=True)
def isolate_data_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))


@contextlib.contextmanager
def start_server(*arguments):
    command = [sys.executable, "-m", "deciban", "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(match[0] for line in server.stderr if (match := re.search(r"http://127\.0\.0\.1:\d+/", line)))
            with httpx2.Client(base_url=url, headers={"connection": "close"}, trust_env=False, verify=False) as client:
                yield server, client
        finally:
            server.terminate()


@requires_linux
def test_judgments_of_a_served_directory_survive_a_restart_and_follow_their_content(tmp_path):
    (notes := tmp_path / "notes").mkdir()
    text = "# Birds\n\nA heron stands in the marsh.\n"
    (notes / "birds.md").write_text(text)
    with start_server(notes, "--passages", "20") as (server, client):
        (hit,) = client.get("/api/search?q=heron").json()["hits"]
        assert (hit["id"], hit["location"]["line"]) == ("notes/birds.md#1", 3)
        client.post("/api/judge", json={"q": "heron", "grades": {hit["id"]: 1}})
        server.send_signal(signal.SIGINT)
        assert (server.stderr.read(), server.wait()) == ("", 0)
    (notes / "birds.md").write_text(f"# Fish\n\nA pike waits in the reeds.\n\n{text}")
    with start_server(notes, "--passages", "20") as (server, client):
        (judgment,) = client.get("/api/judgments?q=heron").json()["judgments"]
    assert (judgment["id"], judgment["grade"]) == ("notes/birds.md#2", 1)
    assert [path.name for path in notes.iterdir()] == ["birds.md"]


@requires_linux
@pytest.mark.parametrize(("stop", "status"), [("terminate", 0), ("kill", -9)])
def test_processes_share_judgments_and_stop_together(index, stop, status):
    with start_server(index.path, "--processes", "3") as (server, client):
        assert len(Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()) == 2
        for grade in range(10):  # Each request opens a connection, which any process may accept.
            client.post("/api/judge", json={"q": "wing", "grades": {"b": grade}})
            assert client.get("/api/judgments?q=wing").json()["judgments"][0]["grade"] == grade
        getattr(server, stop)()
        assert (server.stderr.read(), server.wait()) == ("", status)  # The pipe closes when the last process exits.


def test_an_index_in_memory_has_one_process(tmp_path, capsys):
    (tmp_path / "birds.txt").write_text("heron")
    assert run(["serve", str(tmp_path), "--port", "0", "--processes", "2"]) == 1
    assert "serving with 2 processes needs" in capsys.readouterr().err


@pytest.mark.parametrize("documents", [[], [{"id": "a", "size": 3}], ["the of"], ['AND "OR" NOT*'], ["東京の空"]])
def test_warm_up_accepts_any_index_and_stores_nothing(documents):
    warm_up_kernels(index := Index.build(None, documents)[0])
    assert index.earlier_queries() == []


def test_a_port_in_use_is_a_one_line_error(index, capsys):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = occupied_socket.getsockname()[1]
        assert run(["serve", str(index.path), "--port", str(port)]) == 1
    assert capsys.readouterr().err == f"error: can't listen on 127.0.0.1, port {port}: address already in use\n"


def test_listening_beyond_loopback_needs_a_token(index, capsys, monkeypatch):
    monkeypatch.delenv("DECIBAN_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("a socket was created"))
    assert run(["serve", str(index.path), "--host", "0.0.0.0"]) == 1
    assert run(["serve", str(index.path), "--host", "0.0.0.0", "--token", ""]) == 1
    assert capsys.readouterr().err.count("needs a token") == 2
