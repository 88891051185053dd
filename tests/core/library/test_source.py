import hashlib
from datetime import date
from io import BytesIO

import pydicom
import pytest
from pydicom import Dataset

from tests.support.exams import create_scripted_scanner
from tests.support.images import create_numbered_image, decode_image_number
from tests.support.videos import write_dicom, write_numbered_video
from wcirs_core.control import Control
from wcirs_core.library.source import open_source, recover_identifiers, reopen_source
from wcirs_core.media.clip import Patient
from wcirs_core.media.recordings import find_recording
from wcirs_core.reports.dicom import encapsulate_pdf
from wcirs_core.reports.signing import current_report, sign

IDENTIFIERS = {
    "PatientName": "Müller^Anna^Maria^Dr.=山田^花子",
    "PatientID": "AB=12^3",
    "IssuerOfPatientID": "HOSPITAL",
    "PatientBirthDate": "19500201",
    "PatientSex": "F",
    "StudyInstanceUID": "1.2.3.4",
    "StudyID": "S1",
    "StudyDate": "20240101",
    "StudyTime": "080000",
    "AccessionNumber": "ACC77",
    "ReferringPhysicianName": "Roe^Richard",
}


@pytest.fixture
def directory(tmp_path):
    """Three DICOM stills whose order by name is 1, 2, 0."""
    (directory := tmp_path / "exam").mkdir()
    issuer = Dataset()
    issuer.UniversalEntityID = "1.2.9"
    tags = IDENTIFIERS | {"IssuerOfAccessionNumberSequence": [issuer]}
    for name, number in zip("abc", (1, 2, 0), strict=True):
        write_dicom(
            directory / f"{name}.dcm",
            [create_numbered_image(number)],
            InstanceNumber=number,
            **tags,
        )
    return directory


def write_report(library, exam, path, read=None):
    path.write_bytes(encapsulate_pdf(current_report(library, exam, read), b"%PDF"))
    return pydicom.dcmread(BytesIO(path.read_bytes()))


def convert_to_version_1(library, exam, files):
    """Replace the rows that describe the source with those that version 1 wrote for `files`."""
    digests = b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)
    source_hash = hashlib.sha256(digests).hexdigest()
    library.store_files.get_path(exam.source_hash).rename(library.store_files.get_path(source_hash))
    with library._db.atomic():
        library._db.execute("DELETE FROM clip_orders")
        library._db.execute("DELETE FROM clips")
        library._db.execute("UPDATE exams SET dicom_identifiers = NULL")
        library._db.execute("UPDATE exams SET source_hash = ?", [source_hash])
        for index, file in enumerate(files):
            library._db.execute("INSERT INTO clips VALUES (?, ?, ?)", [exam.id, index, bytes(file)])
    return library.exam(exam.id)


def list_names_by_both_routes(library, exam, directory):
    opened = open_source(library, find_recording([directory]), Control())
    reopened = reopen_source(library, exam, Control())
    assert opened.hash == reopened.hash == exam.source_hash
    return [[clip.path.stem for clip in source.clips] for source in (opened, reopened)]


def test_open_source_keeps_the_order_of_the_first_import(library, directory, monkeypatch):
    exam = create_scripted_scanner().scan(library, [directory])
    with library.images(exam) as store:
        assert [decode_image_number(store.pixels(index)) for index in range(3)] == [0, 1, 2]
    monkeypatch.setattr("wcirs_core.library.source.sort_clips", lambda *_: [1, 0, 2])
    assert list_names_by_both_routes(library, exam, directory) == [["c", "a", "b"]] * 2


def test_open_source_recognises_a_version_1_exam_and_keeps_its_order(library, directory):
    exam = create_scripted_scanner().scan(library, [directory])
    write_report(library, exam, directory / "b2.dcm")
    exam = convert_to_version_1(library, exam, sorted(directory.iterdir()))
    assert list_names_by_both_routes(library, exam, directory) == [["a", "b", "b2", "c"]] * 2


def test_scan_recognises_an_exam_with_its_report_beside_it(library, directory):
    exam = create_scripted_scanner().scan(library, [directory])
    write_report(library, exam, directory / "report.dcm")
    assert create_scripted_scanner().scan(library, [directory]) == exam
    assert exam.problems == []


def test_scan_updates_the_omissions_when_the_directory_is_opened(library, tmp_path):
    (directory := tmp_path / "exam").mkdir()
    video = write_numbered_video(directory / "part1.mp4", range(4))
    (directory / "part2.gvi").write_bytes(bytes(100))
    scanner = create_scripted_scanner()
    for path in (directory, video):
        (problem,) = scanner.scan(library, [path]).problems
        assert (problem.first, "part2.gvi" in problem.message) == (3, True)
    (directory / "part2.gvi").unlink()
    assert scanner.scan(library, [directory]).problems == []
    assert len(library.exams()) == 1


@pytest.mark.parametrize("origin", ["draft", "signed", "version 1"])
def test_encapsulate_carries_the_source_identifiers(library, directory, tmp_path, origin):
    exam = create_scripted_scanner().scan(library, [directory])
    read = library.read(exam, "Reader")
    if origin != "draft":
        sign(library, read)
    if origin == "version 1":
        exam = convert_to_version_1(library, exam, sorted(directory.iterdir()))
        exam = recover_identifiers(library, exam)
    report = write_report(library, exam, tmp_path / "report.dcm", read)
    assert {keyword: str(report.get(keyword)) for keyword in IDENTIFIERS} == IDENTIFIERS
    assert report.IssuerOfAccessionNumberSequence[0].UniversalEntityID == "1.2.9"
    assert report.VerificationFlag == ("UNVERIFIED" if origin == "draft" else "VERIFIED")


def test_encapsulate_applies_corrected_details(library, directory, tmp_path):
    exam = create_scripted_scanner().scan(library, [directory])
    library.set_details(exam, Patient("Doe, Jane", "X=1", date(1951, 3, 2)), exam.exam_date)
    report = write_report(library, library.exam(exam.id), tmp_path / "report.dcm")
    patient = (report.PatientName, report.PatientID, report.PatientBirthDate)
    assert patient == ("Doe^Jane", "X=1", "19510302")
    assert (report.StudyInstanceUID, "IssuerOfPatientID" in report) == ("1.2.3.4", False)
