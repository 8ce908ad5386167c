import os
import subprocess
import sys

import pytest

import deciban


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], stderr=subprocess.PIPE, text=True, check=False, **options)


@pytest.mark.parametrize("command", [[], ["search"], ["evaluate"]])
def test_help_has_examples_and_loads_no_engine(command):
    result = run_python("-X", "importtime", "-m", "deciban", *command, "--help", stdout=subprocess.PIPE)
    assert "Examples:" in result.stdout
    assert not {"numpy", "numba"} & {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_a_closed_pipe_is_not_an_error(papers):
    reader, writer = os.pipe()
    os.close(reader)
    result = run_python("-m", "deciban", "export", papers, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, "")


def test_ctrl_c_prints_one_line_and_exits_with_130(run_cli, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(deciban.Index, "open", raise_interrupt)
    assert run_cli("info", "any") == (130, "", "interrupted\n")


@pytest.mark.parametrize(
    ("command", "exit_code", "message"),
    [
        ("serch", 2, "search"),
        ("search papers.idx", 2, "QUERY"),
        ("search papers.idx x -k 0", 2, "-k"),
        ("search missing x", 1, "missing"),
        ("search papers.idx x --model magic", 1, "magic"),
        ("search papers.idx x --language de", 1, "--language"),
        ("info papers.jsonl", 1, "papers.jsonl"),
        ("delete papers.idx", 1, "--where"),
        ("export papers.idx -o no/such/file", 1, "no/such/file"),
        ("run papers.idx missing.tsv", 1, "missing.tsv"),
        ("evaluate qrels run", 1, "--run"),
        ("plot", 2, "command"),
        ("plot posterior 16", 2, "--output"),
        ("plot posterior many -o p.png", 2, "RATIO"),
        ("plot posterior nan -o p.png", 1, "nan"),
        ("plot posterior 16 -o p.txt", 1, ".svg"),
        ("plot beta 102 -o p.png", 1, "1s and 0s"),
        ("plot beta 101 --alpha 0 -o p.png", 1, "alpha"),
        ("plot beta papers.idx flutter a z9 -o p.png", 1, "z9"),
    ],
)
def test_errors_are_one_line(run_cli, papers, command, exit_code, message):
    result = run_cli(*command.split())
    assert (result.exit_code, result.out, result.err.count("\n")) == (exit_code, "", 1)
    assert message in result.err
