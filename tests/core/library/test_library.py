import os
import shutil
from datetime import date
from types import SimpleNamespace

import pytest

from tests.support.exams import create_scripted_scanner, scan_numbered_exam
from tests.support.images import (
    add_text_border,
    create_numbered_image,
    decode_image_number,
    has_burned_in_text,
)
from tests.support.videos import write_dicom, write_numbered_video, write_video
from wcirs_core.errors import InvalidInputError, StorageError, UnsupportedVersionError
from wcirs_core.library import Library, Verdict, importer
from wcirs_core.media.clip import Patient
from wcirs_core.reports.signing import sign


def list_files(library):
    return [path for path in library.directory.rglob("*") if path.is_file()]


def test_import_stores_field_and_border_separately(library, tmp_path):
    frames = [
        add_text_border(create_numbered_image(index // 5), 100 + index // 10) for index in range(40)
    ]
    exam = create_scripted_scanner().scan(library, [write_video(tmp_path / "a.mpg", frames)])
    with library.images(exam) as store:
        fields = [store.pixels(image_index) for image_index in range(exam.image_count)]
        assert [decode_image_number(field) for field in fields] == list(range(8))
        assert not any(map(has_burned_in_text, fields))
        assert has_burned_in_text(store.read_border(7))
        assert [(record.frame, record.x, record.y) for record in store.iter_records()] == [
            (5 * image_index, 32, 32) for image_index in range(8)
        ]
    assert library.clock(exam).seconds.tolist() == [100, 100, 101, 101, 102, 102, 103, 103]
    assert (exam.frame_count, exam.recorded_clock) == (40, "burned-in")


def test_import_reads_patient_and_time_from_dicom(library, tmp_path):
    tags = {"PatientName": "Test^Case", "StudyDate": "20200304", "FrameTime": 500}
    exam = create_scripted_scanner().scan(
        library,
        [
            write_dicom(
                tmp_path / "a.dcm",
                [create_numbered_image(image_index) for image_index in range(5)],
                **tags,
            )
        ],
    )
    assert (exam.patient.name, exam.exam_date) == ("Test, Case", date(2020, 3, 4))
    assert (library.clock(exam).source, library.clock(exam).format_image_time(4)) == (
        "dicom",
        "00:00:02",
    )


def test_delete_exam_erases_only_that_exam(library, exam, tmp_path):
    other_exam = scan_numbered_exam(library, tmp_path, images=30)
    library.set_details(exam, Patient("Zzyzx"), None)
    read = library.read(exam, "A")
    read.save_findings(
        [read.findings()[0].revise_decision(verdict=Verdict.CONFIRMED, comment="Zzyzx again")]
    )
    sign(library, read, accept_issues=True)
    assert any(b"Zzyzx" in path.read_bytes() for path in list_files(library))
    library.delete_exam(exam)
    assert not any(
        b"Zzyzx" in path.read_bytes() or exam.source_hash in path.name
        for path in list_files(library)
    )
    assert library.exams() == [other_exam]
    assert len(library.list_findings(other_exam)) == 2
    assert scan_numbered_exam(library, tmp_path).id == 3


@pytest.mark.skipif(os.name != "posix", reason="Windows has no permission bits")
def test_library_files_have_owner_only_permissions(library, exam):
    assert [
        path
        for path in (library.directory, *library.directory.rglob("*"))
        if path.stat().st_mode & 0o077
    ] == []


def test_library_rejects_newer_version_without_modifying_it(library, exam):
    unknown_migration = {"migration_set": "library", "name": "later"}
    library._db["_sqlite_migrations"].insert(unknown_migration)
    library.close()
    before = {path: path.read_bytes() for path in list_files(library)}
    with pytest.raises(UnsupportedVersionError, match=r"library\.sqlite"):
        Library()
    assert {path: path.read_bytes() for path in list_files(library)} == before


def test_import_rejects_image_count_over_limit(library, tmp_path, monkeypatch):
    monkeypatch.setattr(importer, "MAX_IMAGE_COUNT", 300)
    with pytest.raises(InvalidInputError, match="limit of 300 images"):
        create_scripted_scanner().scan(
            library, [write_numbered_video(tmp_path / "a.mp4", range(400))]
        )
    assert library.exams() == []


def test_import_rejects_insufficient_free_space(library, tmp_path, monkeypatch):
    monkeypatch.setattr(
        shutil, "disk_usage", lambda directory: SimpleNamespace(free=(200 << 20) + 500_000)
    )
    with pytest.raises(StorageError, match="210 MB free"):
        create_scripted_scanner().scan(
            library, [write_numbered_video(tmp_path / "a.mp4", range(400))]
        )
    assert library.exams() == []
    assert list(library.directory.glob("images/*.sqlite")) == []
