from contextlib import suppress

import pytest

from tests.support.exams import ScriptedEngine, summarise_findings
from tests.support.second_stage import FINAL_FINDINGS, SECOND_STAGE_DETECTIONS
from tests.support.videos import write_numbered_video
from wcirs_core.errors import ModelFileError
from wcirs_core.intake import watching
from wcirs_core.intake.watcher import DirectoryWatcher


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "exports").mkdir()
    return tmp_path / "exports"


@pytest.fixture
def start_watch(library, directory, two_stages, monkeypatch):
    def create_watch(**options):
        watcher = DirectoryWatcher(library, directory, settle_seconds=0)
        return watching.watch_directory(
            library, watcher, two_stages.model, stop_when_idle=True, **options
        )

    monkeypatch.setattr(watching, "_POLL_SECONDS", 0)
    return create_watch


def patch_second_stage(monkeypatch, before_batch):
    def run_batch(engine, images, run_scripted_batch=ScriptedEngine.run_batch):
        if engine.detections is SECOND_STAGE_DETECTIONS:
            before_batch()
        return run_scripted_batch(engine, images)

    monkeypatch.setattr(ScriptedEngine, "run_batch", run_batch)


def test_watch_directory_isolates_bad_export_and_skips_deleted_exam(
    library, directory, start_watch
):
    (directory / "a.mp4").write_bytes(b"not a video")
    write_numbered_video(directory / "b.mp4", range(10))
    watch = start_watch()
    bad_result, good_result = next(watch), next(watch)
    assert (bad_result.exams, len(bad_result.problems)) == ([], 1)
    assert (good_result.exams, good_result.problems) == (library.exams(), [])
    assert good_result.exams[0].is_second_stage_pending

    library.delete_exam(good_result.exams[0])
    assert list(watch) == []
    assert list(start_watch()) == [bad_result]
    assert library.exams() == []


def test_watch_directory_interrupts_second_stage_for_new_export(
    library, directory, start_watch, monkeypatch, tmp_path
):
    write_numbered_video(directory / "a.mp4", range(60))
    late_video = write_numbered_video(tmp_path / "b.mp4", range(10))

    def deliver_export():
        with suppress(FileNotFoundError):  # an earlier batch has moved it
            late_video.rename(directory / late_video.name)

    patch_second_stage(monkeypatch, deliver_export)
    rescored_exams = []
    watch = start_watch(on_rescored=rescored_exams.append)
    assert [len(rescored_exams) for _ in watch] == [0, 0]
    assert [exam.id for exam in rescored_exams] == [1, 2]
    assert summarise_findings(library.list_findings(library.exam(1))) == FINAL_FINDINGS


def test_watch_directory_resumes_pending_second_stage_at_start(library, directory, start_watch):
    write_numbered_video(directory / "a.mp4", range(10))
    next(start_watch())
    assert list(start_watch(single_stage=True)) == []
    assert library.exam(1).is_second_stage_pending
    assert list(start_watch()) == []
    assert library.exam(1).is_second_stage_finished


def test_watch_directory_reports_failed_second_stage(library, directory, start_watch, monkeypatch):
    def raise_model_error():
        raise ModelFileError("The graph cannot be run.")

    write_numbered_video(directory / "a.mp4", range(10))
    patch_second_stage(monkeypatch, raise_model_error)
    _, failure = start_watch()
    assert failure.problems == ["The second stage of exam 1 failed: The graph cannot be run."]
    assert library.exam(1).is_second_stage_pending
