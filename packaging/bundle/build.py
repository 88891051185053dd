"""Build the desktop bundle for this system, from the checkout's last commit.

    python3 packaging/bundle/build.py [OUTPUT_DIRECTORY]     the default is dist

The script needs only git and the standard library. It builds in a temporary virtual environment,
without torch.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
sys.path.insert(0, str(SCRIPT_DIRECTORY.parent))

from bootstrap import CONSTRAINTS_FILE, QT_LIBRARIES, ROOT, install_system_packages, run_command  # noqa: E402

BUNDLE_NAME = "wcirs-reader"
MAX_ARCHIVE_BYTES = 400e6


def build_bundle(work_directory: Path, output_directory: Path) -> Path:
    """Build the bundle, check it with `wcirs doctor`, and return the path of its archive."""
    venv.create(work_directory / "venv", with_pip=True)
    scripts_directory = work_directory / "venv" / ("Scripts" if os.name == "nt" else "bin")
    python, source_archive, bundle_directory = (
        scripts_directory / "python",
        work_directory / "source.tar.gz",
        work_directory / BUNDLE_NAME,
    )
    run_command(
        "git", "-C", ROOT, "archive", f"--prefix={BUNDLE_NAME}/", "--output", source_archive, "HEAD"
    )
    run_command(
        python,
        "-m",
        "pip",
        "install",
        "--no-compile",
        "--constraint",
        CONSTRAINTS_FILE,
        source_archive,
        "pyinstaller",
    )
    path_options = ("--distpath", work_directory, "--workpath", work_directory / "build")
    run_command(
        scripts_directory / "pyinstaller",
        "--log-level",
        "WARN",
        *path_options,
        SCRIPT_DIRECTORY / "wcirs.spec",
    )
    shutil.copy(ROOT / "LICENSE", bundle_directory / "LICENSE.txt")
    shutil.copy(source_archive, bundle_directory)

    run_command(bundle_directory / "wcirs", "doctor", "--library", work_directory / "library")
    version = subprocess.check_output([bundle_directory / "wcirs", "--version"], text=True).split()[
        -1
    ]
    archive_name = f"{BUNDLE_NAME}-{version}-{platform.system()}-{platform.machine()}".lower()
    archive_format = "zip" if os.name == "nt" else "gztar"
    return Path(
        shutil.make_archive(
            str(output_directory / archive_name),
            archive_format,
            work_directory,
            BUNDLE_NAME,
            owner="root",
            group="root",
        )
    )


def main(arguments: list[str]) -> None:
    os.environ.pop("PYTHONPATH", None)  # PyInstaller would otherwise collect modules from it
    install_system_packages([*QT_LIBRARIES, "binutils"])
    with tempfile.TemporaryDirectory() as work_directory:
        archive = build_bundle(
            Path(work_directory), Path(arguments[0]).absolute() if arguments else ROOT / "dist"
        )
    archive_bytes = archive.stat().st_size
    print(f"Wrote {archive}: {archive_bytes / 1e6:.0f} MB.")
    if archive_bytes > MAX_ARCHIVE_BYTES:
        sys.exit(f"The archive exceeds the limit of {MAX_ARCHIVE_BYTES / 1e6:.0f} MB.")


if __name__ == "__main__":
    main(sys.argv[1:])
