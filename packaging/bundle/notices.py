"""Collect the licences of the bundle's components."""

import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import Distribution, distributions
from pathlib import Path

from contents import is_from_system
from wcirs_core.detection.model import read_card_and_hash
from wcirs_core.domain.model_card import format_card_rows
from wcirs_resources import BUNDLED_MODEL, REGULAR_FONT

_LICENCE_FILE = re.compile(r"licen[cs]|copying|notice|\.spdx$", re.IGNORECASE)
_BUILD_TOOLS = ("altgraph", "pip", "setuptools")  # not PyInstaller: its loader is bundled


def write_licences(directory: Path, binaries: list[Path]) -> None:
    """Create `directory` with the licences of the model, fonts, packages and `binaries`."""
    shutil.copytree(Path(__file__).with_name("licences"), directory)
    rows = format_card_rows(*read_card_and_hash(BUNDLED_MODEL))
    card_text = "".join(f"{name}: {text}\n" for name, text in rows)
    (directory / "model.txt").write_text(card_text, encoding="utf-8")
    _copy_file(REGULAR_FONT.with_name("OFL.txt"), directory / "fonts" / "OFL.txt")
    python_directory = sys.base_prefix if sys.platform == "win32" else sysconfig.get_path("stdlib")
    _copy_file(Path(python_directory, "LICENSE.txt"), directory / "python" / "LICENSE.txt")
    for package in distributions():
        if package.name not in _BUILD_TOOLS:
            _copy_package_licences(
                package, directory / "python" / f"{package.name}-{package.version}"
            )
    if sys.platform == "linux":
        shutil.copytree("/usr/share/common-licenses", directory / "system" / "common-licenses")
        for name in {_find_debian_package(file) for file in binaries if is_from_system(file)}:
            _copy_file(
                Path("/usr/share/doc", name, "copyright"), directory / "system" / f"{name}.txt"
            )


def _copy_package_licences(package: Distribution, directory: Path) -> None:
    files = [file for file in package.files or () if not file.suffix.startswith(".py")]
    licence_files = [file for file in files if _LICENCE_FILE.search(str(file))]
    if not licence_files:
        sys.exit(f"{package.name} has no licence file.")
    for file in licence_files:
        _copy_file(Path(file.locate()), directory.joinpath(*file.parts[1:]))


def _find_debian_package(library: Path) -> str:
    """Return the owner of `library`. dpkg may list it under /lib or /usr/lib, so match its end."""
    query = ["dpkg-query", "--search", f"*/{library.parent.name}/{library.name}"]
    return subprocess.check_output(query, text=True).partition(":")[0]


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
