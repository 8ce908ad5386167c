import json
import sys
from typing import NamedTuple

import pytest

from deciban.cli.app import run

PAPERS = [
    {"id": "a", "title": "Panel flutter", "text": "The flutter of thin panels", "year": 1962},
    {"id": "b", "title": "Wings", "text": "Wing flutter in a wind tunnel at high speed", "year": 1958},
    {"id": "c", "title": "Heat", "text": "Heat in slabs", "year": 1962},
]


class Result(NamedTuple):
    exit_code: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line, parse_constant=pytest.fail) for line in self.out.splitlines()]


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """A function that runs a command in a temporary directory that contains papers.jsonl."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "papers.jsonl").write_text("".join(json.dumps(paper) + "\n" for paper in PAPERS))
    return lambda *arguments: Result(run(list(arguments)), *capsys.readouterr())


@pytest.fixture
def papers(run_cli):
    assert run_cli("index", "papers.idx", "papers.jsonl").exit_code == 0
    return "papers.idx"


@pytest.fixture
def emulate_terminal(monkeypatch):
    """A function that makes stdout report that it is a terminal."""

    def patch_stdout():
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.delenv("NO_COLOR", raising=False)
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)

    return patch_stdout
