import pytest
from typer.main import get_command

from deciban.cli.app import app, run


@pytest.mark.parametrize("name", get_command(app).commands)
def test_every_command_prints_its_help(name, capsys):
    assert run([name, "--help"]) == 0
    assert f"Usage: deciban {name}" in capsys.readouterr().out
