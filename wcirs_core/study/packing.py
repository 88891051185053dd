"""Write the readers' packages, and the key file that the coordinator retains.

A package is built from the allowlist of fields in `formats`, never by copying a record and
removing fields, so a field that is added to the library is not exported by accident.
"""

import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wcirs_core.domain.enums import Arm
from wcirs_core.errors import InvalidStateError
from wcirs_core.files import format_file_name, require_writable, stage_output
from wcirs_core.library import Exam
from wcirs_core.library.cameras import load_cameras, load_origins
from wcirs_core.library.image_store import ImageStore
from wcirs_core.library.redaction import read_redacted_jpegs
from wcirs_core.library.timing import ManualTiming, load_clock
from wcirs_core.study.archive import open_archive, open_member, write_document
from wcirs_core.study.file_names import PACKAGE_SUFFIX, build_file_name
from wcirs_core.study.formats import (
    MANIFEST_MEMBER,
    Manifest,
    PackedCamera,
    PackedCase,
    PackedImage,
    get_case_member_names,
)
from wcirs_core.study.protocol import Assignment, Case
from wcirs_core.study.ranges import format_ranges
from wcirs_core.study.studies import AssignmentStatus, Study
from wcirs_core.tables import write_table
from wcirs_core.threads import iter_chunks

ProgressCallback = Callable[[int, int], None]
"""Receives the completed and the total amount of work. It may raise to cancel."""
_KEY_COLUMNS = ("case", "exam", "recording", "patient", "patient_id", "birth_date", "exam_date")
_PROGRESS_INTERVAL = 64


class _WrittenCase(NamedTuple):
    """The location of a case's masked JPEGs in an earlier package. Masking them again is slow."""

    package_path: Path
    member_name: str
    jpeg_sizes: list[int]


def write_packages(
    study: Study,
    output_directory: Path,
    reader: str | None = None,
    on_progress: ProgressCallback = lambda written_count, total_count: None,
) -> list[Path]:
    """Write the next package of each reader, or of `reader`, and return the packages' paths.

    A package that exists in `output_directory` is not rewritten. `on_progress` counts images.
    A second round is written only after the first is merged, so a reader who starts unaided has
    no model output until those reads are locked.
    """
    due_statuses = [status for status in study.list_assignment_statuses(reader) if status.is_due]
    if not due_statuses:
        raise InvalidStateError("Every read is merged, so there is no package left to write.")
    require_writable(output_directory, replace=True)
    output_directory.mkdir(0o700, exist_ok=True)
    statuses_by_path = {
        output_directory / _build_package_name(study, status.assignment): status
        for status in due_statuses
    }
    pending_packages = {
        path: status for path, status in statuses_by_path.items() if not path.exists()
    }
    written_count = 0
    total_count = len(pending_packages) * sum(case.image_count for case in study.protocol.cases)
    written_cases: dict[str, _WrittenCase] = {}
    for path, status in pending_packages.items():
        with stage_output(path) as staging_path, zipfile.ZipFile(staging_path, "w") as archive:
            for image_count in _write_package(study, status, archive, path, written_cases):
                written_count += image_count
                on_progress(written_count, total_count)
        assignment = status.assignment
        study.record_change(
            f"{assignment.reader}, {assignment.arm}", "package written", after=path.name
        )
    return list(statuses_by_path)


def write_key(study: Study, path: Path, replace: bool = False) -> None:
    """Write a CSV file with each case's patient and its position in each reader's order."""
    protocol = study.protocol
    assignment_columns = [
        f"{assignment.reader} ({assignment.arm})" for assignment in protocol.assignments
    ]
    positions_by_assignment = [
        np.argsort(assignment.order) + 1 for assignment in protocol.assignments
    ]
    rows = []
    for index, case in enumerate(protocol.cases):
        exam = study.library.exam(case.exam)
        identity = (case.code, exam.id, exam.name, *exam.patient, exam.exam_date)
        case_positions = [int(positions[index]) for positions in positions_by_assignment]
        rows.append((*identity, format_ranges(case.left_out), *case_positions))
    with stage_output(path, replace) as staging_path:
        write_table(staging_path, (*_KEY_COLUMNS, "left_out", *assignment_columns), rows)
    study.record_change("key", "written", after=format_file_name(path))


def _build_package_name(study: Study, assignment: Assignment) -> str:
    """Return the package's file name. The UUID distinguishes names that abbreviate alike."""
    words = study.protocol.plan.name, assignment.reader, assignment.arm, assignment.uuid.hex[:6]
    return build_file_name(*words, suffix=PACKAGE_SUFFIX)


def _write_package(
    study: Study,
    status: AssignmentStatus,
    archive: zipfile.ZipFile,
    package_path: Path,
    written_cases: dict[str, _WrittenCase],
) -> Iterator[int]:
    """Write a package that will be saved at `package_path`, yielding counts of written images.

    `written_cases` maps case codes to JPEGs that can be copied, and gains the missing cases.
    """
    protocol, assignment = study.protocol, status.assignment
    is_aided = assignment.arm is Arm.AIDED
    has_cameras = any(study.library.exam(case.exam).view_count > 1 for case in protocol.cases)
    manifest = Manifest(
        format=3 if assignment.key else 2 if has_cameras else 1,
        study=protocol.uuid,
        study_name=protocol.plan.name,
        assignment=assignment.uuid,
        reader=assignment.reader,
        arm=assignment.arm,
        cases=len(protocol.cases),
        not_before=status.not_before,
        model=protocol.model if is_aided else None,
        key=assignment.key,
    )
    write_document(archive, MANIFEST_MEMBER, manifest, exclude=None if manifest.key else {"key"})
    for position in range(manifest.cases):
        case = protocol.get_assigned_case(assignment, position)
        exam = study.library.exam(case.exam)
        metadata_name, jpegs_name = get_case_member_names(position)
        jpeg_sizes: list[int] = []
        with study.library.images(exam) as store:
            case_jpegs = _read_jpegs(exam, store, case, written_cases.get(case.code))
            with open_member(archive, jpegs_name) as member, closing(case_jpegs):
                for batch in iter_chunks(case_jpegs, _PROGRESS_INTERVAL):
                    jpeg_sizes += map(member.write, batch)
                    yield len(batch)
            images = _pack_images(exam, store, case, jpeg_sizes)
            cameras = _pack_cameras(exam, store, case)
        written_cases.setdefault(case.code, _WrittenCase(package_path, jpegs_name, jpeg_sizes))
        has_times = any(image.seconds is not None for image in images)
        packed_case = PackedCase(
            synthetic=exam.is_synthetic,
            clock=exam.recorded_clock if has_times else None,
            damage=tuple(_iter_damaged_ranges(exam, case)),
            images=images,
            proposals=study.load_proposals(case) if is_aided else (),
            cameras=cameras,
        )
        write_document(
            archive, metadata_name, packed_case, exclude=None if cameras else {"cameras"}
        )


def _read_jpegs(
    exam: Exam, store: ImageStore, case: Case, written_case: _WrittenCase | None
) -> Generator[bytes]:
    if written_case is None:
        yield from read_redacted_jpegs(exam, store, case.get_included_indices().tolist())
    else:
        with open_archive(written_case.package_path, "a study's package") as archive:
            yield from archive.iter_chunks(written_case.member_name, written_case.jpeg_sizes)


def _pack_cameras(exam: Exam, store: ImageStore, case: Case) -> tuple[PackedCamera, ...]:
    if load_cameras(exam, store).count == 1:
        return ()
    origins = load_origins(exam, store, 0, exam.image_count)
    included_origins = (origins[image_index] for image_index in case.get_included_indices())
    return tuple(PackedCamera(origin.camera, origin.camera_count) for origin in included_origins)


def _pack_images(
    exam: Exam, store: ImageStore, case: Case, jpeg_sizes: list[int]
) -> tuple[PackedImage, ...]:
    included_indices = case.get_included_indices()
    cuts = case.compute_cut_mask(store.find_cuts(0, exam.image_count))
    clips, colours, changes = (
        store.read_column(name, 0, exam.image_count)[included_indices].astype(int)
        for name in ("clip", "colour", "change")
    )
    seconds = load_clock(exam, store, ManualTiming()).seconds[included_indices]
    seconds -= np.nanmin(seconds, initial=np.inf)
    return tuple(
        map(
            PackedImage,
            jpeg_sizes,
            (np.cumsum(cuts | (np.diff(clips, prepend=-1) != 0)) - 1).tolist(),
            cuts.tolist(),
            colours.tolist(),
            np.where(cuts, 255, changes).tolist(),
            [None if np.isnan(time) else time for time in seconds.tolist()],
        )
    )


def _iter_damaged_ranges(exam: Exam, case: Case) -> Iterator[tuple[int, int]]:
    """Yield the damaged ranges in the case's indices. Their messages would disclose file names."""
    included_indices = case.get_included_indices()
    for problem in exam.damage:
        first, stop = np.searchsorted(included_indices, [problem.first, problem.last + 1]).tolist()
        if first < stop:
            yield first, stop - 1
