"""Released commands, options, choices and exit statuses still exist."""

import runpy
import sys

import pytest
from typer.main import get_group

from tests.compatibility.released import load_expected
from wcirs_app.cli import app


def describe_commands(command, command_line="wcirs"):
    """Map each command line to its parameters, keyed by option flag or argument position."""
    arguments = [param for param in command.params if param.param_type_name == "argument"]
    parameters = {f"argument {index}": param for index, param in enumerate(arguments)}
    for param in command.params:
        if param not in arguments:
            parameters |= dict.fromkeys([*param.opts, *param.secondary_opts], param)
    commands = {command_line: {key: describe_parameter(param) for key, param in parameters.items()}}
    for name, subcommand in getattr(command, "commands", {}).items():
        commands |= describe_commands(subcommand, f"{command_line} {name}")
    return commands


def describe_parameter(param):
    """Return the forms of input that `param` accepts. A later version may accept more."""
    forms = {
        "flag" if getattr(param, "is_flag", False) else "value": True,
        "omitted": not param.required,
        "repeated": param.multiple or param.nargs == -1,
        f"env:{param.envvar}": param.envvar,
        **{f"choice:{choice}": True for choice in param.type_descriptor.choices or ()},
    }
    return [form for form, is_accepted in forms.items() if is_accepted]


def test_command_tree_accepts_released_parameters():
    commands = describe_commands(get_group(app))
    missing = [
        (command_line, key, form)
        for command_line, parameters in load_expected("command_tree").items()
        for key, forms in parameters.items()
        for form in forms
        if form not in commands.get(command_line, {}).get(key, ())
    ]
    assert missing == []


def test_command_tree_adds_no_required_parameter():
    commands = describe_commands(get_group(app))
    required = [
        (command_line, key)
        for command_line, released_parameters in load_expected("command_tree").items()
        for key, forms in commands[command_line].items()
        if key not in released_parameters and "omitted" not in forms
    ]
    assert required == []


@pytest.mark.parametrize(
    ("command_line", "status"),
    [("exams", 0), ("-h", 0), ("show 99", 1), ("show", 2), ("regroup 1 unknown", 2)],
)
def test_command_exits_with_released_status(run_command, command_line, status):
    run_command(command_line, expected_status=status)


def test_package_runs_as_module(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["wcirs_app", "--version"])
    with pytest.raises(SystemExit) as exit_info:
        runpy.run_module("wcirs_app", run_name="__main__")
    assert exit_info.value.code == 0
    assert capsys.readouterr().out.startswith("wcirs ")


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("benchmarks/learning.py", ["--model"]),
        ("benchmarks/model_shortcuts.py", []),
        ("benchmarks/scan_memory.py", []),
        ("benchmarks/scan_speed.py", ["--data", "--device", "--paper"]),
        ("benchmarks/window_speed.py", []),
        ("packaging/bootstrap.py", ["add-torch", "lint", "test"]),
        ("tests/conftest.py", ["--moments", "WCIRS_TEST_DATA"]),
        ("tests/faults/test_moments.py", []),
    ],
)
def test_documented_script_declares_released_options(pytestconfig, script, options):
    source = (pytestconfig.rootpath / script).read_text(encoding="utf-8")
    assert [option for option in options if f'"{option}"' not in source] == []
