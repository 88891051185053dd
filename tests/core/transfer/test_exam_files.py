import json
import random
import tracemalloc
from dataclasses import replace
from datetime import date

import pytest

from tests.compatibility.released import extract_library
from tests.support.exams import scan_numbered_exam
from tests.support.studies import create_test_study, dump_library, scan_cases, transfer_package
from tests.support.transfers import (
    describe_reads,
    export_last_exam,
    get_current_signature,
    open_read,
    sign_read,
    transfer_exam,
)
from wcirs_core.clinical.assessment import Assessment
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import (
    InvalidInputError,
    InvalidStateError,
    StorageError,
    UnsupportedVersionError,
)
from wcirs_core.library import Library, Verdict
from wcirs_core.library.audit import audit_trail
from wcirs_core.library.health import check_library_contents
from wcirs_core.library.timing import ManualTiming
from wcirs_core.library.transfer.tables import CARRIED_TABLES
from wcirs_core.media.clip import Patient
from wcirs_core.transfer import container
from wcirs_core.transfer.container import (
    DamagedFileError,
    MessageReader,
    MessageWriter,
    PassphraseError,
)
from wcirs_core.transfer.exporting import export_exam
from wcirs_core.transfer.importing import Outcome, import_exam_file
from wcirs_core.transfer.signatures import load_signature_states

PASSPHRASE = "caf\u00e9 au lait"


def read_images(library, exam):
    with library.images(exam) as store:
        return [
            (record, store.read_jpeg(record.number), store.read_border_jpeg(record.number))
            for record in store.iter_records()
        ]


def list_events(library, exam):
    return [(event.at, event.by, *event[4:]) for event in audit_trail(library, exam)]


def test_transfer_carries_exam_into_library_with_other_ids(library, exam, remote, tmp_path):
    scan_numbered_exam(remote, remote.directory, images=30)
    library.set_details(exam, Patient("Zzyzx, Jo", "QX1", date(1950, 1, 2)), date(2020, 3, 4))
    library.update_referral(exam, indication="Anaemia")
    library.set_manual_timing(exam, ManualTiming(2.0))
    read = open_read(library)
    read.add_findings([Lesion("ulcer", 5, 20, 7)], read.findings()[:2], verdict=Verdict.CONFIRMED)
    read.update_entry(Assessment, conclusion="Ulcer.")
    signature = sign_read(library).signature

    result = transfer_exam(library, remote)

    exam = library.exam(exam.id)
    assert (result.outcome, result.exam.id) == (Outcome.ADDED, 2)
    assert replace(result.exam, id=exam.id, scan=exam.scan) == exam
    assert describe_reads(remote) == describe_reads(library)
    assert get_current_signature(remote) == signature
    assert read_images(remote, result.exam) == read_images(library, exam)
    assert list_events(remote, result.exam)[:-1] == list_events(library, exam)
    assert list(remote.scans.load_detections(result.exam.scan.id, 0)) == list(
        library.scans.load_detections(exam.scan.id, 0)
    )
    assert check_library_contents(remote.directory).problems == []


def test_transfer_keeps_reports_of_first_release_signed(remote, tmp_path):
    with Library(extract_library(tmp_path / "released")) as library:
        signature_count = 0
        for exam in [exam for exam in library.exams() if exam.is_scanned]:
            export_exam(library, exam, path := tmp_path / f"{exam.id}.wcirs-exam")
            imported_exam = import_exam_file(remote, path).exam
            expected_states = load_signature_states(library, exam)
            assert load_signature_states(remote, imported_exam) == expected_states
            signature_count += len(expected_states.current)
    assert signature_count


def test_import_twice_changes_nothing(library, exam, remote):
    sign_read(library)
    import_exam_file(remote, path := export_last_exam(library))
    for target_library in (remote, library):
        before = dump_library(target_library)
        assert import_exam_file(target_library, path).outcome is Outcome.UNCHANGED
        assert dump_library(target_library) == before


def test_import_restores_lost_images(library, exam, remote):
    import_exam_file(remote, path := export_last_exam(library))
    remote.store_files.remove_store(exam.source_hash)
    result = import_exam_file(remote, path)
    assert read_images(remote, result.exam) == read_images(library, exam)


def test_passphrase_hides_patient_and_is_required(library, exam, remote):
    library.set_details(exam, Patient("Zzyzx", "QX1", None), None)
    assert b"Zzyzx" in export_last_exam(library).read_bytes()
    path = export_last_exam(library, PASSPHRASE)
    assert b"Zzyzx" not in path.read_bytes()
    assert b"JFIF" not in path.read_bytes()
    for passphrase in (None, "another passphrase"):
        with pytest.raises(PassphraseError):
            import_exam_file(remote, path, passphrase)
    assert import_exam_file(remote, path, "cafe\u0301 au lait").exam.patient.name == "Zzyzx"
    with pytest.raises(InvalidInputError, match="got 0"):
        export_last_exam(library, "")


@pytest.mark.parametrize("passphrase", [None, PASSPHRASE])
def test_import_rejects_damaged_file(library, exam, remote, passphrase, monkeypatch):
    monkeypatch.setattr(container, "_ARGON2_MEMORY_BYTES", 8192)
    path = export_last_exam(library, passphrase)
    content, before, rng = path.read_bytes(), dump_library(remote), random.Random(0)
    offsets = [13, 14, 20, 62, len(content) - 1, *rng.sample(range(len(content)), 2)]
    flipped = [content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in offsets]
    terminator_size = 21 if passphrase else 36
    for damaged in (*flipped, b"", content[:-terminator_size], content + b"\0"):
        path.write_bytes(damaged)
        with pytest.raises((DamagedFileError, PassphraseError)):
            import_exam_file(remote, path, passphrase)
    assert dump_library(remote) == before
    assert list(remote.directory.glob(".wcirs-*")) == []


def test_import_rejects_oversized_file(library, exam, remote, monkeypatch):
    path = export_last_exam(library)
    monkeypatch.setattr(container, "MAX_FILE_BYTES", path.stat().st_size - 1)
    with pytest.raises(InvalidInputError, match="over the limit"):
        import_exam_file(remote, path)
    assert remote.exams() == []


@pytest.mark.parametrize(
    ("table", "column", "value", "error_type"),
    [
        ("exams", "source_hash", "../outside", DamagedFileError),
        ("exams", "images", 61, DamagedFileError),
        ("exams", "package", 1, UnsupportedVersionError),
        ("findings", "last", 60, DamagedFileError),
        ("findings", "boxes", "{", DamagedFileError),
        ("detections", "score", "high", DamagedFileError),
        ("decisions", "finding", 99, DamagedFileError),
        ("signed_reports", "content", "{}", DamagedFileError),
    ],
)
def test_import_rejects_invalid_row(library, exam, remote, table, column, value, error_type):
    sign_read(library)
    path = export_last_exam(library)
    with path.open("rb") as file:
        reader = MessageReader(file, path, None)
        documents, images = [*map(json.loads, reader.iter_section())], [*reader.iter_section()]
    _, columns, rows = next(document for document in documents if document[0] == table)
    if column not in CARRIED_TABLES[table].columns:
        columns[-1] = column
    rows[0][columns.index(column)] = value
    with path.open("wb") as file:
        writer = MessageWriter(file, None)
        for message in (*(json.dumps(item).encode() for item in documents), b"", *images, b""):
            writer.write_message(message)
    before = dump_library(remote)
    with pytest.raises(error_type):
        import_exam_file(remote, path)
    assert dump_library(remote) == before


def test_encryption_memory_is_independent_of_file_size(tmp_path):
    path, message = tmp_path / "large", bytes(100_000)
    tracemalloc.start()
    try:
        with path.open("wb") as file:
            writer = MessageWriter(file, PASSPHRASE)
            for _ in range(200):
                writer.write_message(message)
            writer.end_section()
        with path.open("rb") as file:
            byte_count = sum(map(len, MessageReader(file, path, PASSPHRASE).iter_section()))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert byte_count == 20_000_000
    assert peak_bytes < 1_000_000


def test_export_rejects_study_case(library, remote, tmp_path):
    study = create_test_study(library, scan_cases(library, tmp_path, 2, {}))
    case = transfer_package(study, remote, tmp_path).open_next_case()
    for snapshot in (case, replace(case, arm=None)):
        with pytest.raises(InvalidStateError, match="study's case"):
            export_exam(remote, snapshot, tmp_path / "case.wcirs-exam")
    assert not (tmp_path / "case.wcirs-exam").exists()


def test_export_rejects_unfinished_scan(library, exam):
    library.scans.begin_scan(exam.id, exam.scan.card, "b" * 64, "numbers")
    with pytest.raises(InvalidStateError, match="scan has finished"):
        export_last_exam(library)


def test_export_rejects_damaged_images(library, exam, tmp_path):
    with library.images(exam) as store, store._db.conn:
        store._db.execute("UPDATE pixels SET jpeg = zeroblob(9) WHERE number = 9")
    before = dump_library(library)
    with pytest.raises(StorageError, match="wcirs repair 1"):
        export_last_exam(library)
    assert list(tmp_path.glob("*.wcirs-exam")) == []
    assert dump_library(library) == before
