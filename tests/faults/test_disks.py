"""Libraries and exports on a full, read-only or network file system."""

import ctypes
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

from tests.support.exams import EXPECTED_FINDINGS, scan_numbered_exam, summarise_findings
from wcirs_core.errors import EXPECTED_ERRORS, WcirsError, format_error
from wcirs_core.library import Library, Verdict
from wcirs_core.library.audit import export_audit_trail
from wcirs_core.library.backup import back_up
from wcirs_core.library.health import check_library
from wcirs_core.reports.exports import export_csv

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux system calls")
CLONE_NEWNS = 0x20000
MS_REC_PRIVATE = 0x44000
LINUX_CAPABILITY_VERSION_3 = 0x20080522


def run_in_thread(prepare, operation):
    """Run both callables in a new thread. Linux capabilities and mounts are per thread."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(lambda: (prepare(ctypes.CDLL(None)), operation())[1]).result()


def run_without_capabilities(operation):
    def drop_capabilities(libc):
        header, empty_sets = (
            (ctypes.c_uint32 * 2)(LINUX_CAPABILITY_VERSION_3, 0),
            (ctypes.c_uint32 * 6)(),
        )
        assert libc.capset(header, empty_sets) == 0

    return run_in_thread(drop_capabilities, operation)


def run_with_small_disk(directory, operation):
    def mount_tmpfs(libc):
        if (
            libc.unshare(CLONE_NEWNS)
            or libc.mount(None, b"/", None, MS_REC_PRIVATE, None)
            or libc.mount(b"small", bytes(directory), b"tmpfs", 0, b"size=4m")
        ):
            pytest.skip("this user cannot mount a disk")

    directory.mkdir()
    return run_in_thread(mount_tmpfs, operation)


def get_error_message(operation):
    with pytest.raises(EXPECTED_ERRORS) as exception_info:
        operation()
    return format_error(exception_info.value)


def test_library_reports_full_disk_and_recovers_when_space_is_freed(library, exam, tmp_path):
    mount_point = tmp_path / "small"

    library.close()

    def fill_disk_and_recover():
        with Library(shutil.copytree(library.directory, mount_point / "library")) as copied_library:
            read = copied_library.read(exam, "A")
            read.decide(1, Verdict.CONFIRMED)
            with suppress(OSError):
                (mount_point / "filler").write_bytes(bytes(4 << 20))
            assert "disk is full" in get_error_message(lambda: read.decide(2, Verdict.CONFIRMED))
            assert "disk is full" in get_error_message(lambda: copied_library.images(exam))
            assert "No space" in get_error_message(
                lambda: export_audit_trail([], mount_point / "a.csv")
            )
            assert "0 MB free" in get_error_message(
                lambda: scan_numbered_exam(copied_library, tmp_path, 9)
            )
            assert "0 MB free" in get_error_message(
                lambda: back_up(copied_library, mount_point / "backup")
            )
            assert sorted(path.name for path in mount_point.iterdir()) == ["filler", "library"]
            (mount_point / "filler").unlink()
            read.decide(3, Verdict.REJECTED)
            return [finding.verdict for finding in read.findings()]

    assert run_with_small_disk(mount_point, fill_disk_and_recover) == [
        Verdict.CONFIRMED,
        None,
        Verdict.REJECTED,
        None,
    ]


@pytest.mark.parametrize("read_only_name", ["", "library.sqlite"])
def test_library_rejects_read_only_path_until_it_is_writable(library, exam, read_only_name):
    def decide_and_list_findings():
        with Library() as reopened_library:
            reopened_library.read(exam, "A").decide(1, Verdict.CONFIRMED)
            return summarise_findings(reopened_library.list_findings(exam))

    library.close()
    initial_paths = sorted(library.directory.rglob("*"))
    (library.directory / read_only_name).chmod(0o500)
    assert "is read-only" in run_without_capabilities(
        lambda: get_error_message(decide_and_list_findings)
    )
    assert sorted(library.directory.rglob("*")) == initial_paths
    (library.directory / read_only_name).chmod(0o700)
    assert run_without_capabilities(decide_and_list_findings) == EXPECTED_FINDINGS


def test_export_csv_error_names_read_only_directory(library, exam, tmp_path):
    def export_table():
        with Library() as thread_library:
            export_csv(thread_library, [exam], tmp_path / "locked" / "a.csv")

    (tmp_path / "locked").mkdir(0o500)
    message = run_without_capabilities(lambda: get_error_message(export_table))
    assert message == f"{tmp_path / 'locked'} cannot be used: Permission denied."


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """A function that adds an entry to a fake partition table and returns its mount point."""
    partitions = [SimpleNamespace(mountpoint="/", fstype="ext4")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: partitions)

    def add_mount(name, fstype):
        partitions.append(SimpleNamespace(mountpoint=str(tmp_path / name), fstype=fstype))
        return tmp_path / name

    return add_mount


@pytest.mark.parametrize("fstype", ["nfs", "nfs4", "cifs", "smb3", "fuse.sshfs", "fuse.gvfsd-fuse"])
def test_library_rejects_network_mount_and_symlink_to_it(mount, tmp_path, fstype):
    mount("ward 7", "autofs")
    (tmp_path / "link").symlink_to(mount_point := mount("ward 7", fstype))
    for directory in (mount_point / "a" / "library", tmp_path / "link"):
        with pytest.raises(WcirsError, match="network share"):
            Library(directory)
    assert not mount_point.exists()
    assert check_library(mount_point).problems == ["The library's folder is on a network share."]


@pytest.mark.parametrize("fstype", ["overlay", "9p", "virtiofs", "fuseblk", "tmpfs"])
def test_library_accepts_local_mount_inside_or_beside_network_mount(mount, tmp_path, fstype):
    mount("home", "nfs4")
    for directory in (mount("home/local", fstype) / "library", tmp_path / "home2"):
        with Library(directory) as library:
            assert library.exams() == []
