import shutil
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.exams import EXPECTED_FINDINGS, create_scripted_scanner, summarise_findings
from tests.support.images import (
    add_text_border,
    create_numbered_image,
    decode_image_number,
    has_burned_in_text,
)
from tests.support.studies import (
    create_test_study,
    dump_library,
    read_archive_members,
    scan_cases,
    submit_next_case,
    transfer_package,
)
from tests.support.videos import write_video
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.detection.regrouping import regroup_findings
from wcirs_core.domain.lesion import Lesion
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.errors import InvalidStateError
from wcirs_core.library import Library, Verdict, reads
from wcirs_core.library.audit import audit_trail
from wcirs_core.media.clip import Patient
from wcirs_core.study.merging import merge_results
from wcirs_core.study.packages import load_packages
from wcirs_core.study.packing import write_packages
from wcirs_core.study.plan import StudyDesign
from wcirs_core.study.unpacking import open_package


def test_package_contains_included_images_and_no_patient_data(library, site_library, tmp_path):
    frames = [
        add_text_border(create_numbered_image(number), 36_000 + number) for number in range(10)
    ]
    exam = create_scripted_scanner().scan(library, [write_video(tmp_path / "Zzyzx.mp4", frames)])
    library.set_details(exam, Patient("Zzyzx", "QX-17"), datetime(2019, 3, 4).date())
    library._db.execute("INSERT INTO problems VALUES (1, 0, 3, 7, 'Zzyzx.mp4 is damaged')")
    read = library.read(exam, "Colleague")
    read.save_findings([read.findings()[0].revise_decision(comment="Zzyzx again")])
    study = create_test_study(library, [exam], StudyDesign.AIDED, left_out=((0, 1), (5, 5)))
    case = transfer_package(study, site_library, tmp_path).open_next_case()
    (path,) = (tmp_path / "packages").iterdir()
    secrets = ("Zzyzx", "QX-17", "2019-03", "Colleague", exam.uuid, exam.source_hash)
    text = b"".join(
        data for name, data in read_archive_members(path).items() if name.endswith(".json")
    )
    assert [secret for secret in secrets if secret.encode() in path.read_bytes()] == []
    assert b"36002" not in text
    with site_library.images(case) as store, library.images(exam) as original:
        fields = [store.pixels(image_index) for image_index in range(case.image_count)]
        assert [decode_image_number(field) for field in fields] == [2, 3, 4, 6, 7, 8, 9]
        assert store.read_jpeg(3) == original.read_jpeg(6)
        assert not any(map(has_burned_in_text, fields))
        assert store.read_border(0) is None
    assert site_library.clock(case).seconds.tolist() == [0, 1, 2, 4, 5, 6, 7]
    assert [problem[:2] for problem in case.damage] == [(1, 4)]


def test_unaided_package_is_independent_of_model_output(library, exam, tmp_path):
    def pack_unaided():
        (path,) = write_packages(
            create_test_study(library, [exam], StudyDesign.UNAIDED), tmp_path / "out"
        )
        return read_archive_members(path)

    first_members = pack_unaided()
    create_scripted_scanner({3: ("bleeding", 0.9)}, "b" * 64).resume_scan(library, exam)
    second_members = pack_unaided()
    assert b'"model":null' in first_members.pop("package.json")
    assert b'"model":null' in second_members.pop("package.json")
    assert first_members == second_members


def test_unaided_case_rejects_scan_and_regrouping(library, exam, site_library, tmp_path):
    case = transfer_package(
        create_test_study(library, [exam]), site_library, tmp_path
    ).open_next_case()
    assert (case.scan, case.problems, site_library.read(case, "a").findings()) == (None, [], [])
    with pytest.raises(InvalidStateError, match="Exam 1 is a study's case"):
        create_scripted_scanner().resume_scan(site_library, case)
    with pytest.raises(InvalidStateError, match="Exam 1 is a study's case"):
        regroup_findings(site_library, case, SensitivityLevel.MOST)
    detector = create_scripted_scanner().detector
    with pytest.raises(sqlite3.IntegrityError, match="never scanned"):
        site_library.scans.begin_scan(case.id, detector.card, detector.sha256, detector.engine.name)


def test_case_reads_are_separate_from_clinical_reads(library, exam, site_library, tmp_path):
    package = transfer_package(
        create_test_study(library, [exam], StudyDesign.AIDED), site_library, tmp_path
    )
    case = package.open_next_case()
    assert summarise_findings(site_library.read(case, "A").findings()) == EXPECTED_FINDINGS
    with pytest.raises(InvalidStateError, match="not open to B"):
        site_library.read(case, "B")
    submit_next_case(site_library, package)
    assert (
        site_library.exams(),
        site_library.list_reads(case),
        site_library.count_signed_reports("A"),
    ) == ([], [], {})
    assert [event.field for event in audit_trail(site_library)] == ["opened"]


def test_open_package_rejects_coordinator_library(library, exam, tmp_path):
    with pytest.raises(InvalidStateError, match="coordinates that study"):
        transfer_package(create_test_study(library, [exam]), library, tmp_path)


def test_package_opens_cases_in_order_and_locks_submitted_reads(library, site_library, tmp_path):
    study = create_test_study(library, scan_cases(library, tmp_path, 2, {}))
    package = transfer_package(study, site_library, tmp_path)
    first, second = (exam for exam, _ in package.list_cases())
    assert package.open_next_case() == package.open_next_case() == first
    with pytest.raises(InvalidStateError, match="not open"):
        site_library.read(second, "A")
    read = submit_next_case(site_library, package, added_image_indices=[3])
    before, (finding,) = dump_library(site_library), read.findings()
    for apply_change in (
        lambda: read.decide(finding.id, Verdict.REJECTED),
        lambda: read.add_findings([Lesion("ulcer", 1, 1, 1)]),
        lambda: read.withdraw_findings([finding.id]),
        lambda: read.save_entry(Landmarks(gastric=1)),
        lambda: read.save_viewing_progress(1, read.get_displayed_mask(30), 5),
        lambda: site_library.read(first, "A"),
    ):
        with pytest.raises(InvalidStateError, match=r"submitted|not open"):
            apply_change()
    for statement in (
        "UPDATE reads SET submitted_at = NULL",
        f"INSERT INTO withdrawals (read, finding, withdrawn, changed_at) "
        f"VALUES ({read.id}, {finding.id}, 1, '')",
    ):
        with pytest.raises(sqlite3.IntegrityError, match="locked"):
            site_library._db.execute(statement)
    assert transfer_package(study, site_library, tmp_path).id == package.id
    assert dump_library(site_library) == before
    assert package.open_next_case() == second


@pytest.mark.parametrize(("days_ago", "is_open"), [(27, False), (29, True)])
def test_second_round_requires_first_round_and_washout(
    library, exam, site_library, tmp_path, monkeypatch, days_ago, is_open
):
    study = create_test_study(library, [exam], washout_days=28)
    package = transfer_package(study, site_library, tmp_path)
    submitted_at = datetime.now(UTC) - timedelta(days_ago)
    monkeypatch.setattr(reads, "get_timestamp", submitted_at.isoformat)
    submit_next_case(site_library, package)
    assert transfer_package(study, site_library, tmp_path).manifest.arm == "unaided"
    package.save_results(tmp_path / "results")
    merge_results(study, [tmp_path / "results"])
    second = transfer_package(study, site_library, tmp_path)
    assert (second.manifest.arm, second.manifest.not_before) == (
        "aided",
        pytest.approx(submitted_at + timedelta(28), abs=timedelta(seconds=1)),
    )
    if is_open:
        assert second.open_next_case().arm == "aided"
    else:
        with pytest.raises(InvalidStateError, match="washout"):
            second.open_next_case()


def test_library_removes_stores_of_interrupted_package_import(
    library, exam, site_library, tmp_path
):
    def copy_crashed_state(done, total):
        shutil.copytree(site_library.directory, tmp_path / "crashed")
        Library(site_library.directory).close()  # which must spare work in progress

    (path,) = write_packages(create_test_study(library, [exam]), tmp_path / "packages")
    open_package(site_library, path, copy_crashed_state)
    assert (
        len(dump_library(site_library)[1])
        == len(list(tmp_path.glob("crashed/images/*.sqlite")))
        == 1
    )
    with Library(tmp_path / "crashed") as crashed:
        assert dump_library(crashed)[1] == []


def test_remove_from_library_requires_saved_results(library, exam, site_library, tmp_path):
    package = transfer_package(
        create_test_study(library, [exam], StudyDesign.AIDED), site_library, tmp_path
    )
    submit_next_case(site_library, package)
    with pytest.raises(InvalidStateError, match="Save the results first"):
        package.remove_from_library()
    package.save_results(tmp_path / "results")
    package.remove_from_library()
    assert (
        load_packages(site_library),
        dump_library(site_library)[1],
        site_library._db["findings"].count,
    ) == ([], [], 0)
