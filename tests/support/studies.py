"""Small studies of numbered exams, with scripted readers."""

import zipfile
from datetime import date

import numpy as np

from tests.support.exams import create_scripted_scanner
from tests.support.videos import write_numbered_video
from wcirs_core.domain.lesion import Lesion
from wcirs_core.library import Verdict
from wcirs_core.media.clip import Patient
from wcirs_core.study.case_list import Choice
from wcirs_core.study.creating import create_study
from wcirs_core.study.packing import write_packages
from wcirs_core.study.plan import Plan, StudyDesign
from wcirs_core.study.unpacking import open_package


def scan_cases(library, directory, count, detections):
    """Scan `count` exams of 30 images. The images of exam 2 are numbered 200 to 229, and so on."""
    scanner = create_scripted_scanner(detections)
    for case_number in range(1, count + 1):
        video = write_numbered_video(
            directory / f"Zzyzx{case_number}.mp4", range(100 * case_number, 100 * case_number + 30)
        )
        patient = Patient(
            f"Zzyzx, Case {case_number}", f"QX{case_number}", date(1951, 2, case_number)
        )
        library.set_details(scanner.scan(library, [video]), patient, date(2019, 3, case_number))
    return library.exams()


def create_test_study(
    library, exams, design=StudyDesign.UNAIDED_FIRST, readers="A", left_out=(), **plan
):
    plan = Plan("Trial", tuple(readers), design, **{"washout_days": 0} | plan)
    return create_study(library, plan, [Choice(exam, left_out) for exam in exams])


def transfer_package(study, library, directory, reader="A"):
    """Write the next package of `reader`, and open it in `library`."""
    (path,) = write_packages(study, directory / "packages", reader)
    return open_package(library, path)


def submit_next_case(library, package, added_image_indices=(), verdict=Verdict.REJECTED):
    """Give `verdict` to every proposal of the next case, add an ulcer at each index, and submit."""
    read = library.read(package.open_next_case(), package.manifest.reader)
    read.save_findings([finding.revise_decision(verdict=verdict) for finding in read.findings()])
    read.add_findings(
        [Lesion("ulcer", index, index, index) for index in added_image_indices],
        verdict=Verdict.CONFIRMED,
    )
    read.save_viewing_progress(0, np.ones(1, bool), 60)
    read.submit_case()
    return read


def read_archive_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_archive(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def dump_library(library):
    return list(library._db.conn.iterdump()), sorted(library.directory.glob("images/*.sqlite"))
