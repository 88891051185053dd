import shutil

import pytest

from tests.support.exams import create_scripted_scanner
from tests.support.videos import write_numbered_video
from wcirs_core.control import Control
from wcirs_core.errors import InvalidInputError
from wcirs_core.intake.processing import process_export
from wcirs_core.intake.watcher import RETRY_SECONDS, DirectoryWatcher
from wcirs_core.library import disk
from wcirs_core.library.partial_imports import PARTIAL_COPY_OMISSION


class SimulatedWatch:
    """A watcher with a settle time of 10 seconds, on a clock that the test advances."""

    def __init__(self, library, directory):
        self.library, self.directory, self.seconds = library, directory, 0
        self.watcher = DirectoryWatcher(library, directory, 10, lambda: self.seconds)

    def poll_after(self, seconds):
        self.seconds += seconds
        return self.watcher.poll_exports(self.library)

    def process_export(self, export):
        scanner = create_scripted_scanner()
        return process_export(self.library, scanner, self.watcher, export, Control())

    def import_settled_export(self):
        (export,) = self.poll_after(100) + self.poll_after(10)
        return self.process_export(export)


@pytest.fixture
def watch(library, tmp_path):
    (tmp_path / "exports").mkdir()
    return SimulatedWatch(library, tmp_path / "exports")


def test_watcher_waits_until_export_is_unchanged(watch):
    (export_directory := watch.directory / "exam").mkdir()
    assert watch.poll_after(0) + watch.poll_after(99) == []
    (export_directory / "1.mp4").write_bytes(b"a")
    assert watch.poll_after(10) + watch.poll_after(9) == []
    (export_directory / "2.mp4.part").write_bytes(b"a")
    assert watch.poll_after(1) + watch.poll_after(99) == []
    (export_directory / "2.mp4.part").rename(export_directory / "2.mp4")
    assert watch.poll_after(10) == []
    (export_directory / "2.mp4").write_bytes(b"ab")
    assert watch.poll_after(10) == []
    assert [export.path for export in watch.poll_after(10)] == [export_directory]
    assert watch.poll_after(999) == []


def test_watcher_skips_files_that_are_not_exports(watch):
    for name in (".a.mp4", "a.mp4.part", "Thumbs.db", *(f"{index}.jpg" for index in range(11))):
        (watch.directory / name).write_bytes(b"a")
    assert watch.poll_after(0) + watch.poll_after(10) == []
    assert "subdirectory" in watch.watcher.warning


def test_watcher_continues_after_directory_returns(watch):
    shutil.rmtree(watch.directory)
    assert watch.poll_after(0) == []
    assert str(watch.directory) in watch.watcher.warning
    watch.directory.mkdir()
    (watch.directory / "a.mp4").write_bytes(b"a")
    assert len(watch.poll_after(1) + watch.poll_after(10)) == 1
    assert watch.watcher.warning is None


def test_watcher_rejects_directory_that_contains_library(library):
    with pytest.raises(InvalidInputError, match="contain each other"):
        DirectoryWatcher(library, library.directory.parent)


def test_watcher_waits_for_open_file(watch):
    (path := watch.directory / "exam" / "a.mp4").parent.mkdir()
    with path.open("wb", buffering=0) as file:
        file.write(b"a")
        assert [export for _ in range(6) for export in watch.poll_after(99)] == []
    with path.open("rb"):
        assert len([export for _ in range(2) for export in watch.poll_after(10)]) == 1


@pytest.mark.parametrize("suffix", [".mpg", ".ts", ".avi", ".mp4"])
@pytest.mark.parametrize("is_preallocated", [False, True])
def test_intake_replaces_exam_of_partial_file(library, watch, tmp_path, suffix, is_preallocated):
    options = {"movflags": "faststart"} if suffix == ".mp4" else None
    data = write_numbered_video(tmp_path / f"a{suffix}", range(90), options=options).read_bytes()
    path, partial_data = watch.directory / f"a{suffix}", data[: 2 * len(data) // 3]
    path.write_bytes(partial_data.ljust(len(data), b"\0") if is_preallocated else partial_data)
    (partial_exam,) = watch.import_settled_export().exams
    path.write_bytes(data)
    result = watch.import_settled_export()
    assert (result.problems, result.replaced_exam_ids) == ([], [partial_exam.id])
    assert [exam.image_count for exam in library.exams()] == [90]


@pytest.mark.parametrize("user_work", [None, "read", "assignee"])
def test_intake_keeps_partial_exam_only_with_user_work(library, watch, user_work):
    (export_directory := watch.directory / "exam").mkdir()
    write_numbered_video(export_directory / "2.mp4", range(10, 20))
    (partial_exam,) = watch.import_settled_export().exams
    if user_work == "read":
        library.read(partial_exam, "A")
    elif user_work == "assignee":
        library.set_assignee(partial_exam, "A")
    write_numbered_video(export_directory / "1.mp4", range(10))
    result = watch.import_settled_export()
    expected_kept = [(10, (PARTIAL_COPY_OMISSION,))] if user_work else []
    assert [(exam.image_count, exam.omissions) for exam in library.exams()] == [
        *expected_kept,
        (20, ()),
    ]
    assert len(result.problems) == len(expected_kept)


@pytest.mark.parametrize(("first_number", "is_marked"), [(100, False), (2, True)])
def test_intake_keeps_exam_with_images_that_new_export_lacks(
    library, watch, first_number, is_marked
):
    path = write_numbered_video(watch.directory / "a.avi", range(10), codec="mjpeg")
    watch.import_settled_export()
    write_numbered_video(path, range(first_number, first_number + 20), codec="mjpeg")
    result = watch.import_settled_export()
    assert [bool(exam.omissions) for exam in library.exams()] == [is_marked, False]
    assert (len(result.problems), result.replaced_exam_ids) == (1, [])


def test_intake_skips_export_that_changed_in_queue(watch):
    path = write_numbered_video(watch.directory / "a.mp4", range(10))
    (export,) = watch.poll_after(0) + watch.poll_after(10)
    path.write_bytes(path.read_bytes() + b"\0")
    assert watch.process_export(export) == (path, [], [], ())
    assert len(watch.poll_after(0) + watch.poll_after(10)) == 1


def test_intake_retries_after_full_disk(watch, monkeypatch):
    write_numbered_video(watch.directory / "a.mp4", range(10))
    (export,) = watch.poll_after(0) + watch.poll_after(10)
    with monkeypatch.context() as patched:
        patched.setattr(disk, "RESERVED_BYTES", 1 << 60)
        assert "MB free" in watch.process_export(export).problems[0]
    (export,) = watch.poll_after(RETRY_SECONDS) + watch.poll_after(10)
    assert watch.process_export(export).exams[0].is_scanned
