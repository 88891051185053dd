import os
import shutil
import sqlite3
from contextlib import suppress

import pytest

from tests.support.exams import (
    EXPECTED_FINDINGS,
    create_scripted_scanner,
    scan_numbered_exam,
    summarise_findings,
)
from tests.support.external_models import write_external_model
from tests.support.studies import (
    create_test_study,
    dump_library,
    submit_next_case,
    transfer_package,
)
from tests.support.videos import write_numbered_video
from wcirs_app.state.preferences import Preferences
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.errors import InvalidInputError, StorageError, WcirsError
from wcirs_core.library import Library, Verdict, database, encoding, erasure, importer, schema
from wcirs_core.library.backup import back_up
from wcirs_core.media.clip import Patient


def find_files_containing(directory, text):
    return [
        path.name for path in directory.rglob("*") if path.is_file() and text in path.read_bytes()
    ]


def read_jpegs(library, exam):
    with library.images(exam) as store:
        return list(map(store.read_jpeg, range(exam.image_count)))


def test_back_up_copy_restores_complete_library(library, exam, tmp_path):
    library.read(exam, "A").decide(1, Verdict.CONFIRMED)
    create_test_study(library, [exam])
    models = ModelRegistry()
    models.set_default(models.add_model(write_external_model(tmp_path / "theirs.onnx")))
    Preferences(reader="A").save_file(library.directory)
    before = dump_library(library), read_jpegs(library, exam), models.list_models()

    health = back_up(library, backup := tmp_path / "backup #1?")
    assert (health.exams, health.problems) == (1, [])
    if os.name == "posix":
        assert [path for path in (backup, *backup.rglob("*")) if path.stat().st_mode & 0o077] == []
    library.close()
    shutil.rmtree(library.directory)
    shutil.copytree(backup, library.directory)
    with Library() as restored:
        assert (dump_library(restored), read_jpegs(restored, exam), models.list_models()) == before
        assert restored._db.journal_mode == "wal"
    assert Preferences.load_file(library.directory).reader == "A"


def test_back_up_includes_study_packages(library, exam, tmp_path):
    with Library(tmp_path / "site") as site:
        submit_next_case(site, transfer_package(create_test_study(library, [exam]), site, tmp_path))
        health = back_up(site, tmp_path / "backup")
        with Library(tmp_path / "backup") as restored:
            assert dump_library(restored)[0] == dump_library(site)[0]
    assert (health.exams, health.problems) == (1, [])


def test_back_up_during_import_or_scan_is_resumable(library, tmp_path, monkeypatch):
    def back_up_during_import(directory, size):
        with Library() as other_connection:
            if other_connection.exams():
                back_up(
                    other_connection,
                    tmp_path / f"backup-import{other_connection.exam(1).image_count}",
                )

    def on_progress(progress):
        if progress.exam.scanned_count == 28:
            back_up(library, tmp_path / "backup-scan")

    monkeypatch.setattr(encoding, "_MAX_BATCH_IMAGE_COUNT", 28)
    monkeypatch.setattr(importer, "require_free_space", back_up_during_import)
    video = write_numbered_video(tmp_path / "a.mp4", range(60))
    exam = create_scripted_scanner().scan(library, [video], on_progress=on_progress)
    monkeypatch.undo()
    for name in ("import28", "import56", "scan"):
        with Library(tmp_path / f"backup-{name}") as restored:
            assert not restored.exam(1).is_scanned
            resumed = create_scripted_scanner().resume_scan(restored, restored.exam(1))
            assert summarise_findings(restored.list_findings(resumed)) == EXPECTED_FINDINGS
            assert read_jpegs(restored, resumed) == read_jpegs(library, exam)


def test_back_up_copies_one_snapshot_during_writes(library, exam, tmp_path, monkeypatch):
    read, fractions = library.read(exam, "A"), []

    def decide_finding(done, total):
        fractions.append(done / total)
        assert len(fractions) < 100, "the copy keeps restarting"
        read.decide(2, Verdict.REJECTED)

    read.decide(1, Verdict.CONFIRMED)
    monkeypatch.setattr(database, "_BACKUP_STEP_PAGES", 10)
    back_up(library, tmp_path / "backup", decide_finding)
    assert len(fractions) > 5
    assert (fractions, fractions[-1]) == (sorted(fractions), 1)
    with Library(tmp_path / "backup") as restored:
        assert restored._db["decisions"].count == 1


@pytest.mark.parametrize("deletion_call_index", [0, 2])
def test_back_up_omits_concurrently_deleted_exam(
    library, exam, tmp_path, deletion_call_index, monkeypatch
):
    monkeypatch.setattr(erasure, "ERASURE_TIMEOUT_SECONDS", 0)
    other_exam = scan_numbered_exam(library, tmp_path, images=9)
    library.set_details(exam, Patient("Zzyzx"), None)
    call_indices = iter(range(99))

    def delete_exam_once(done, total):
        if next(call_indices) == deletion_call_index:
            with (
                Library() as other_connection,
                suppress(StorageError),
            ):  # the copy's snapshot blocks erasure
                other_connection.delete_exam(exam)

    assert back_up(library, backup := tmp_path / "backup", delete_exam_once).problems == []
    assert find_files_containing(backup, b"Zzyzx") == []
    assert [path.stem for path in backup.glob("images/*")] == [other_exam.source_hash]


@pytest.mark.parametrize("truncated_size", [None, 0, 10, 50_000])
def test_back_up_reports_corrupt_store_and_copies_others(library, exam, tmp_path, truncated_size):
    scan_numbered_exam(library, tmp_path, images=9)
    path = library.store_files.get_path(exam.source_hash)
    path.unlink() if truncated_size is None else os.truncate(path, truncated_size)
    health = back_up(library, tmp_path / "backup")
    (problem,) = health.problems
    assert (health.exams, "exam 1 " in problem) == (2, True)


def test_back_up_failure_leaves_no_files(library, exam, tmp_path):
    def cancel_backup(done, total):
        raise InterruptedError("cancelled")

    before = sorted(tmp_path.rglob("*"))
    for name, error_type, pattern in (
        ("library/b", InvalidInputError, "library.b is inside"),
        ("numbered.mp4", WcirsError, r"numbered\.mp4.*exists"),
        ("b", InterruptedError, "cancelled"),
    ):
        with pytest.raises(error_type, match=pattern):
            back_up(library, tmp_path / name, cancel_backup)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.fixture
def add_migration(monkeypatch):
    def register_migration(module, statement):
        monkeypatch.setattr(module.migrations, "_migrations", list(module.migrations._migrations))
        module.migrations(name="later")(lambda db: db.execute(statement))

    return register_migration


def test_migration_copy_is_retained_until_deletion(library, exam, add_migration):
    library.set_details(exam, Patient("Zzyzx"), None)
    before = dump_library(library)[0]
    assert list(library.directory.rglob("*.before-*")) == []
    add_migration(schema, "UPDATE exams SET name = 'renamed'")
    with Library() as migrated:
        assert migrated.exam(1).name == "renamed"
        with database.open_read_only(library.directory / "library.sqlite.before-later") as copy:
            assert list(copy.conn.iterdump()) == before
        migrated.delete_exam(exam)
        assert (
            find_files_containing(library.directory, b"Zzyzx")
            == list(library.directory.rglob("*.before-*"))
            == []
        )


def test_migration_aborts_if_copy_fails(library, exam, add_migration, monkeypatch):
    def raise_disk_full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    add_migration(schema, "UPDATE exams SET name = 'renamed'")
    monkeypatch.setattr(database, "copy_database", raise_disk_full)
    with pytest.raises(sqlite3.OperationalError, match="full"):
        Library()
    assert library.exam(1).name == "numbered.mp4"
