"""Run Python in a subprocess, optionally tracing its system calls."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_INHERITED_VARIABLES = ("PATH", "PYTHONPATH", "SYSTEMROOT", "WCIRS_LIBRARY")
_TRACED_CALLS = "trace=bind,connect,sendto,sendmsg,sendmmsg,?open,openat"
# A name may also be looked up through a local resolver.
_NETWORK_CALL = re.compile(r"AF_INET|AF_PACKET|/etc/resolv\.conf|systemd/resolve")
# Where `requests` is installed, pydicom imports it, and it binds a socket to test for IPv6.
_IPV6_PROBE = re.compile(r'bind\(.*sin6_port=htons\(0\).*"::1"')
_OPEN_FOR_WRITING = re.compile(r'(?:<([^>]*)>, )?"([^"]*)", O_(?:WRONLY|RDWR)')


def run_python(directory, *arguments, command_prefix=(), **variables):
    """Run Python in `directory`, which is also its HOME, and assert that it exits with 0.

    The environment is minimal, since variables such as CI disable some libraries' telemetry.
    """
    environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    environment |= {"HOME": str(directory), "QT_QPA_PLATFORM": "offscreen"}
    environment |= {name: str(value) for name, value in variables.items()}
    command = [*command_prefix, sys.executable, "-B", *map(str, arguments)]
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, timeout=180
    )
    assert process.returncode == 0, process.stderr
    return process


class TraceResult(NamedTuple):
    stdout: str
    stderr: str
    network_calls: list[str]
    written_paths: set[Path]
    """Every file that was opened for writing, even if it was removed at once."""


def trace_python(directory, *arguments, **variables):
    """Call `run_python` under strace, since Python's audit hooks miss native libraries."""
    log_path = directory / "calls.txt"
    strace = ["strace", "-f", "-y", "--seccomp-bpf", "-e", _TRACED_CALLS, "-o", log_path]
    process = run_python(directory, *arguments, command_prefix=strace, **variables)
    calls = log_path.read_text().splitlines()
    network_calls = [
        call for call in calls if _NETWORK_CALL.search(call) and not _IPV6_PROBE.search(call)
    ]
    written_paths = {
        Path(base or directory, name)
        for call in calls
        if " = -1 " not in call
        for base, name in _OPEN_FOR_WRITING.findall(call)
    }
    return TraceResult(process.stdout, process.stderr, network_calls, written_paths)
