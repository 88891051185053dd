import json
from functools import cache
from typing import NamedTuple

import pytest
import typer.main

from wcirs_app.cli import main


class CliResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


_get_cached_command = cache(typer.main.get_command)


@pytest.fixture
def run_cli(capfd, monkeypatch):
    # Typer otherwise builds every command from its signature again for each call.
    monkeypatch.setattr(typer.main, "get_command", _get_cached_command)

    def run_command(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CliResult(int(exit_info.value.code), *capfd.readouterr())

    return run_command
