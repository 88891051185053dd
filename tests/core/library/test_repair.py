import os
import sqlite3
from contextlib import closing

import pytest

from tests.compatibility.released import VIDEO_PATH, extract_library
from tests.support.exams import EXPECTED_FINDINGS, create_scripted_scanner, summarise_findings
from tests.support.studies import create_test_study, submit_next_case, transfer_package
from tests.support.videos import write_numbered_video
from wcirs_core.control import Control
from wcirs_core.errors import NotFoundError, StorageError
from wcirs_core.library import Library, Verdict, repair
from wcirs_core.library.backup import back_up
from wcirs_core.library.health import check_library_contents
from wcirs_core.library.image_store import EncodedImage
from wcirs_core.library.manifest import create_entry, load_manifest, record_manifest
from wcirs_core.library.repair import repair_store
from wcirs_core.library.source import open_source
from wcirs_core.media.recordings import find_recording


def execute_sql(path, statement, parameters=()):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def zero_pages(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 8192 * 4096)
        file.write(bytes(16384))


def edit_jpeg(path, edit):
    ((jpeg,),) = execute_sql(path, "SELECT jpeg FROM pixels WHERE number = 7")
    execute_sql(path, "UPDATE pixels SET jpeg = ? WHERE number = 7", [edit(jpeg)])


def zero_jpeg_bytes(path):
    edit_jpeg(path, lambda jpeg: jpeg[:-600] + bytes(500) + jpeg[-100:])


def flip_jpeg_bit(path):
    edit_jpeg(path, lambda jpeg: jpeg[:-9] + bytes([jpeg[-9] ^ 1]) + jpeg[-8:])


def delete_row(path):
    execute_sql(path, "DELETE FROM pixels WHERE number = 7")


def truncate_file(path):
    os.truncate(path, 5000)


def read_images(library, exam):
    with library.images(exam) as store:
        return [(record, store.read_jpeg(record.number)) for record in store.iter_records()]


@pytest.mark.parametrize(
    "corrupt_store", [os.unlink, truncate_file, zero_pages, flip_jpeg_bit, delete_row]
)
def test_scan_rebuilds_store_that_verification_rejects(library, exam, tmp_path, corrupt_store):
    library.read(exam, "A").decide(1, Verdict.CONFIRMED)
    expected_images = read_images(library, exam)
    corrupt_store(library.store_files.get_path(exam.source_hash))
    for health in (
        check_library_contents(library.directory),
        back_up(library, tmp_path / "backup"),
    ):
        (problem,) = health.problems
        assert "wcirs repair 1" in problem

    rescanned = create_scripted_scanner().scan(library, [tmp_path / "numbered.mp4"])
    assert read_images(library, rescanned) == expected_images
    assert summarise_findings(library.list_findings(rescanned)) == EXPECTED_FINDINGS
    assert library.list_findings(rescanned)[0].verdict is Verdict.CONFIRMED
    assert check_library_contents(library.directory).problems == []
    assert not repair_store(library, rescanned)


@pytest.mark.parametrize("corrupt_store", [os.unlink, zero_jpeg_bytes])
def test_repair_store_reproduces_version_1_images(tmp_path, corrupt_store):
    with Library(extract_library(tmp_path / "released")) as library:
        exam = library.exam(1)
        expected_entries = [
            create_entry(EncodedImage(record, jpeg, None))
            for record, jpeg in read_images(library, exam)
        ]
        assert check_library_contents(library.directory).problems == []
        corrupt_store(library.store_files.get_path(exam.source_hash))
        assert len(check_library_contents(library.directory).problems) == 1
        source = open_source(library, find_recording([VIDEO_PATH]), Control())
        assert repair_store(library, exam, source)
        entries = load_manifest(library._db, exam.id).values()
        pairs = zip(entries, expected_entries, strict=True)
        assert all(entry.is_same_image(expected) for entry, expected in pairs)


def test_record_manifest_resumes_with_different_batch_size(library, exam):
    record, jpeg = read_images(library, exam)[0]
    images = [
        EncodedImage(record._replace(number=index, frame=index), jpeg, None) for index in range(600)
    ]
    library._db.table("image_manifests").delete_where()
    for batch_size, stop in ((14, 280), (128, 600)):
        for start in range(0, stop, batch_size):
            record_manifest(library._db, exam.id, images[start : start + batch_size])
    assert load_manifest(library._db, exam.id) == dict(enumerate(map(create_entry, images)))


def test_repair_store_rebuilds_unfinished_import(library, exam):
    expected_images = read_images(library, exam)
    library._db.table("exams").update(exam.id, {"import_finished": False, "images": 20})
    library.store_files.remove_store(exam.source_hash)
    assert repair_store(library, library.exam(exam.id))
    assert read_images(library, exam) == expected_images[:20]


@pytest.mark.parametrize("has_manifest", [True, False])
def test_repair_store_rejects_shifted_crop(library, exam, monkeypatch, has_manifest):
    encode_batches = repair.iter_encoded_batches
    store_path = library.store_files.get_path(exam.source_hash)

    def shift_images(reader, control):
        for batch, progress in encode_batches(reader, control):
            shifted = [
                image._replace(record=image.record._replace(x=image.record.x + 1))
                for image in batch
            ]
            yield shifted, progress

    monkeypatch.setattr(repair, "iter_encoded_batches", shift_images)
    if not has_manifest:
        library._db.table("image_manifests").delete_where()
    delete_row(store_path)
    expected_bytes = store_path.read_bytes()
    with pytest.raises(StorageError, match="image 1;"):
        repair_store(library, exam)
    assert store_path.read_bytes() == expected_bytes


def test_repair_store_rejects_different_image_count(library, exam):
    library._db.table("image_manifests").delete_where()
    library._db.table("exams").update(exam.id, {"images": 59})
    library.store_files.remove_store(exam.source_hash)
    with pytest.raises(StorageError, match="60 images"):
        repair_store(library, library.exam(exam.id))
    assert not library.store_files.get_path(exam.source_hash).exists()


def test_repair_store_rejects_changed_source(library, exam, tmp_path):
    library.store_files.remove_store(exam.source_hash)
    path = write_numbered_video(tmp_path / "numbered.mp4", range(3))
    with pytest.raises(NotFoundError, match="exam 1"):
        repair_store(library, exam)
    with pytest.raises(StorageError, match=r"numbered\.mp4"):
        repair_store(library, exam, open_source(library, find_recording([path]), Control()))


def test_open_package_repairs_case_and_keeps_reads(library, exam, tmp_path):
    study = create_test_study(library, [exam])
    with Library(tmp_path / "site") as site:
        package = transfer_package(study, site, tmp_path)
        case = package.open_next_case()
        expected_images = read_images(site, case)
        submit_next_case(site, package)
        flip_jpeg_bit(site.store_files.get_path(case.source_hash))
        assert "study package" in check_library_contents(site.directory).problems[0]
        assert transfer_package(study, site, tmp_path).count_unsaved_reads() == 1
        assert read_images(site, case) == expected_images
