"""Install a checkout's dependencies if they are missing, and run a task.

    python3 packaging/bootstrap.py demo        or any other arguments of wcirs
    python3 packaging/bootstrap.py test        the tests; further arguments go to pytest
    python3 packaging/bootstrap.py lint        ruff, mypy and the import rules
    python3 packaging/bootstrap.py add-torch   add torch, for training and for a GPU
    python3 packaging/bootstrap.py add-peers   add the DICOM servers that the archive tests start

The script needs only the standard library, and installs Python packages into .venv.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV_DIRECTORY = ROOT / ".venv"
SCRIPTS_DIRECTORY = VENV_DIRECTORY / ("Scripts" if os.name == "nt" else "bin")
CONSTRAINTS_FILE = ROOT / "packaging" / "constraints.txt"

QT_LIBRARIES = [
    *("libdbus-1-3", "libegl1", "libfontconfig1", "libgl1", "libglib2.0-0", "libxcb-cursor0"),
    *("libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1", "libxcb-randr0", "libxcb-render-util0"),
    *("libxcb-shape0", "libxcb-xkb1", "libxkbcommon-x11-0"),
]
FONT_PACKAGES = ["fonts-noto-core", "fonts-wqy-microhei"]  # so that a report can print any name
# The tests compile a library that limits the servers to loopback.
DICOM_PEER_PACKAGES = ["dcmtk", "dicom3tools", "gcc", "libc6-dev", "orthanc"]


def run_command(*command: object) -> None:
    """Run `command`, and exit with its code if it fails."""
    if exit_code := subprocess.call([str(argument) for argument in command]):
        sys.exit(exit_code)


def run_as_root(*command: object) -> None:
    run_command(*(["sudo"] if os.geteuid() else []), *command)


def install_system_packages(packages: list[str]) -> list[str]:
    """Install any missing `packages` with apt-get, and return those. Do nothing without apt-get."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-query")):
        return []
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    lines = subprocess.check_output(query, text=True).splitlines()
    installed = {word for line in lines if line.startswith("installed ") for word in line.split()}
    if missing := [package for package in packages if package not in installed]:
        print("Installing system packages:", *missing, flush=True)
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
        run_as_root(*apt, "update", "--quiet")
        run_as_root(*apt, "install", "--quiet", "--yes", "--no-install-recommends", *missing)
    return missing


def install_dicom_peers() -> None:
    """Install the test peers, and disable the service that a new Orthanc package starts."""
    if "orthanc" in install_system_packages(DICOM_PEER_PACKAGES):
        run_as_root("/usr/sbin/invoke-rc.d", "orthanc", "stop")
        run_as_root("/usr/sbin/update-rc.d", "orthanc", "disable")


def install_python_packages(extras: str) -> None:
    """Install the project with `extras`, unless its requirements are unchanged since last time."""
    expected_digest = hashlib.sha256(
        CONSTRAINTS_FILE.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    ).hexdigest()
    stamp_path = VENV_DIRECTORY / f"installed{extras}.txt"
    if stamp_path.exists() and stamp_path.read_text() == expected_digest:
        return
    print(f"Installing Python packages into {VENV_DIRECTORY}", flush=True)
    if not shutil.which("pip", path=SCRIPTS_DIRECTORY):
        run_command(sys.executable, "-m", "venv", VENV_DIRECTORY)
    run_command(
        SCRIPTS_DIRECTORY / "python",
        "-m",
        "pip",
        "install",
        "--constraint",
        CONSTRAINTS_FILE,
        "--editable",
        f"{ROOT}{extras}",
    )
    stamp_path.write_text(expected_digest)


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before pip checks the version
        sys.exit("WCIRS Reader needs Python 3.11 or later.")
    task = arguments[0] if arguments else ""
    if task == "add-peers":
        install_dicom_peers()
        return
    is_development_task = task in ("test", "lint")
    venv_packages = [] if find_spec("ensurepip") else ["python3-venv"]
    install_system_packages(
        QT_LIBRARIES + FONT_PACKAGES + venv_packages + (["strace"] if is_development_task else [])
    )
    install_python_packages(
        "[torch,dev]" if is_development_task else "[torch]" if task == "add-torch" else ""
    )
    if is_development_task:
        os.chdir(ROOT)
    if task == "test":
        run_command(SCRIPTS_DIRECTORY / "pytest", *arguments[1:])
    elif task == "lint":
        run_command(SCRIPTS_DIRECTORY / "ruff", "check")
        run_command(SCRIPTS_DIRECTORY / "ruff", "format", "--check")
        run_command(SCRIPTS_DIRECTORY / "mypy")
        run_command(SCRIPTS_DIRECTORY / "lint-imports")
    elif task != "add-torch":
        run_command(SCRIPTS_DIRECTORY / "wcirs", *arguments)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(1)
