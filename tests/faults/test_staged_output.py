"""Races and crashes in `stage_output`, through which every export is written."""

import errno
import os
import subprocess
import sys

import pytest

from wcirs_core.errors import WcirsError
from wcirs_core.files import create_scratch_directory, stage_output
from wcirs_core.library import Library

CRASHING_SCRIPT = """
import os, pathlib, sys
from wcirs_core.files import stage_output

first_path, second_path = map(pathlib.Path, sys.argv[1:])
with stage_output(first_path) as first, stage_output(second_path) as second:
    for staging_path in (first, second):
        staging_path.write_text("Zzyzx")
    os._exit(0)
"""


def write_output(staging_path, as_directory):
    if as_directory:
        staging_path.mkdir()
    (staging_path / "a" if as_directory else staging_path).write_text("staged")


def read_all_files(directory):
    return [path.read_text() for path in directory.rglob("*") if path.is_file()]


@pytest.fixture(params=["links", "no links"])
def output_path(request, tmp_path, monkeypatch):
    def reject_link(*_):
        raise OSError(errno.EPERM, "hard links are unsupported, as on FAT")

    if request.param == "no links":
        monkeypatch.setattr(os, "link", reject_link)
    return tmp_path / "out"


@pytest.mark.parametrize("target", ["file", "new directory", "empty directory"])
def test_stage_output_preserves_concurrently_created_target(output_path, target):
    def write_during_race():
        with stage_output(output_path) as staging_path:
            write_output(staging_path, target != "file")
            if target == "new directory":
                output_path.mkdir()
            (output_path if target == "file" else output_path / "a").write_text("concurrent")

    if target == "empty directory":
        output_path.mkdir()
    with pytest.raises(WcirsError, match="already exists"):
        write_during_race()
    assert read_all_files(output_path.parent) == ["concurrent"]


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot flush a directory")
@pytest.mark.parametrize("as_directory", [False, True])
def test_stage_output_calls_fsync_before_rename(output_path, monkeypatch, as_directory):
    existed_at_fsync = {}
    monkeypatch.setattr(
        os,
        "fsync",
        lambda descriptor: existed_at_fsync.update(
            {os.fstat(descriptor).st_ino: output_path.exists()}
        ),
    )
    with stage_output(output_path) as staging_path:
        write_output(staging_path, as_directory)
    expected = dict.fromkeys(
        (path.stat().st_ino for path in (output_path, *output_path.rglob("*"))), False
    )
    assert existed_at_fsync == expected | {output_path.parent.stat().st_ino: True}


def test_cleanup_removes_stale_staging_directories_and_retains_active_ones(library, tmp_path):
    (output_path := tmp_path / "out").mkdir()
    targets = output_path, library.directory / "a"
    with create_scratch_directory(library.directory) as active_directory:
        subprocess.run([sys.executable, "-c", CRASHING_SCRIPT, *targets], check=True, timeout=60)
        assert len(list(tmp_path.rglob("work/*"))) == 2
        assert not targets[1].exists()
        Library().close()
        assert list(library.directory.rglob("work")) == [active_directory]
    with stage_output(output_path) as staging_path:
        write_output(staging_path, as_directory=True)
    assert list(tmp_path.rglob(".wcirs-*")) == []
    assert read_all_files(output_path) == ["staged"]
