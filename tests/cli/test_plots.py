import subprocess
import sys
from pathlib import Path

import pytest


def test_a_plot_is_overwritten_only_with_force(run_cli):
    assert run_cli("plot", "posterior", "16", "-o", "p.svg") == (0, "", "Wrote p.svg.\n")
    assert run_cli("plot", "posterior", "6", "-o", "p.svg").exit_code == 1
    assert "16 (+12.0 db)" in Path("p.svg").read_text(encoding="utf-8")
    assert run_cli("plot", "posterior", "6", "-o", "p.svg", "--force").exit_code == 0
    assert "6 (+7.8 db)" in Path("p.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "plot_arguments", [["011"], ["0", "1,", "1"], ["papers.idx", "fluttering", "c", "b", "a", "b"]]
)
def test_beta_uses_each_judgment_once_in_order(run_cli, papers, plot_arguments):
    assert run_cli("plot", "beta", *plot_arguments, "-o", "b.svg").err == "Wrote b.svg: the term is in 2 of 3.\n"
    svg_text = Path("b.svg").read_text(encoding="utf-8")
    assert all(f">{stage}<" in svg_text for stage in ("0 of 1", "1 of 2", "2 of 3"))


@pytest.mark.parametrize("command", ["explain", "plot beta"])
def test_help_loads_neither_the_engine_nor_matplotlib(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "deciban", *command.split(), "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "Examples:" in result.stdout
    assert not {"numpy", "numba", "matplotlib"} & {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
