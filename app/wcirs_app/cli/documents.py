"""Format an exam for the command line, as JSON or as text."""

import math
from collections.abc import Sequence
from typing import Any

from wcirs_app.cli.console import print_json, print_line, print_table
from wcirs_core.formatting import format_count
from wcirs_core.library import Exam, Finding, Library
from wcirs_core.library.cameras import Cameras, load_cameras
from wcirs_core.library.exam_context import ExamContext, load_exam_context
from wcirs_core.library.time_order import sort_by_time
from wcirs_core.library.timing import Clock
from wcirs_core.reports.coverage import (
    format_model_scope,
    format_patient_heading,
    format_scan_coverage,
    list_exam_warnings,
)
from wcirs_core.reports.read_status import format_read_statuses, list_read_statuses


def serialise_exam_summary(exam: Exam) -> dict[str, Any]:
    """Return the JSON object of `wcirs exams`, which needs no access to the image store."""
    patient = exam.patient
    return {
        "exam": exam.id,
        "uuid": exam.uuid,
        "name": exam.name,
        "patient": {
            "name": patient.name or None,
            "id": patient.identifier or None,
            "birth_date": patient.birth_date and patient.birth_date.isoformat(),
        },
        "date": exam.exam_date and exam.exam_date.isoformat(),
        "dicom": _serialise_identifiers(exam),
        "synthetic": exam.is_synthetic,
        "frames": exam.frame_count,
        "images": exam.image_count,
        "scanned": exam.scanned_count,
        "finished": exam.is_scanned,
        "second_stage": exam.second_stage,
        "problems": [problem._asdict() for problem in exam.problems],
    }


def _serialise_identifiers(exam: Exam) -> dict[str, str | None] | None:
    if not (exam.identifiers and any(exam.identifiers)):
        return None
    fields = ("study_uid", "accession_number", "sex", "referrer", "patient_id_issuer")
    return {field: getattr(exam.identifiers, field) or None for field in fields}


def serialise_exam(
    library: Library, exam: Exam, findings: Sequence[Finding], include_images: bool
) -> dict[str, Any]:
    """Return the JSON object of `wcirs show`. `include_images` adds "image_list"."""
    clock, scan = library.clock(exam), exam.scan
    with library.images(exam) as store:
        cameras = load_cameras(exam, store)
    document = serialise_exam_summary(exam) | {
        "clock_source": clock.source,
        "cameras": cameras.count,
        "model": scan
        and {
            "name": scan.card.name,
            "sha256": scan.model_sha256,
            "classes": scan.card.classes,
            "classes_not_covered": scan.card.classes_not_covered,
            "input_size": scan.card.input_size,
            "threshold": scan.threshold,
            "engine": scan.engine,
        },
        "findings": [serialise_finding(finding, cameras) for finding in findings],
        "reads": [status._asdict() for status in list_read_statuses(library, exam)],
    }
    if context := load_exam_context(library, exam, cameras):
        document["suggested_landmarks"] = context.suggested_landmarks._asdict()
    if include_images:
        with library.images(exam) as store:
            document["image_list"] = [
                {
                    "image": record.number,
                    "clip": record.clip,
                    "frame": record.frame,
                    **({"camera": cameras.get_camera(record.number)} if cameras.count > 1 else {}),
                    "clock": clock.format_image_time(record.number),
                    **({"view_quality": _get_quality(context, record.number)} if context else {}),
                }
                for record in store.iter_records()
                if record.number < exam.image_count
            ]
    return document


def _get_quality(context: ExamContext, image_index: int) -> float | None:
    view_quality = float(context.view_quality[image_index])
    return None if math.isnan(view_quality) else round(view_quality, 4)


def serialise_finding(finding: Finding, cameras: Cameras) -> dict[str, Any]:
    """Return the JSON object of `finding`, with the boxes of its best image."""
    lesion = finding.lesion
    return {
        "id": finding.id,
        "label": lesion.label,
        "first": lesion.first,
        "last": lesion.last,
        "best": lesion.best,
        "camera": cameras.get_camera(lesion.best),
        "score": finding.score,
        "boxes": lesion.get_boxes(lesion.best),
        "decision": finding.verdict,
        "reader": finding.stamp and finding.stamp.reader,
    }


def print_exam_document(
    library: Library,
    exam: Exam,
    findings: Sequence[Finding],
    as_json: bool,
    include_images: bool = False,
) -> None:
    """Print `exam` as the command's only result, in JSON or as text."""
    if as_json:
        print_json(serialise_exam(library, exam, findings, include_images))
    else:
        print_exam(library, exam, findings, include_images)


def print_exam(
    library: Library, exam: Exam, findings: Sequence[Finding], include_images: bool
) -> None:
    """Print `exam` and a table of `findings`. `include_images` adds one line per image."""
    clock = library.clock(exam)
    with library.images(exam) as store:
        cameras = load_cameras(exam, store)
    print_line(f"Exam {exam.id}: {format_patient_heading(exam)}")
    print_line(f"{format_scan_coverage(exam)}; {format_count(len(findings), 'finding')}.")
    if statuses := list_read_statuses(library, exam):
        print_line(f"{format_read_statuses(statuses)}.")
    for warning in list_exam_warnings(exam):
        print_line(warning)
    if exam.scan:
        print_line(format_model_scope(exam.scan.card))
    if context := load_exam_context(library, exam, cameras):
        for landmark, index in context.suggested_images.items():
            print_line(f"The model suggests image {index + 1:,} as the first {landmark} image.")
    if findings:
        print()
        _print_findings(findings, clock, cameras)
    if include_images:
        print("\nImage\tClip\tFrame\tTime")
        with library.images(exam) as store:
            for image_index, clip_index, frame_index, *_ in store.iter_records():
                time = clock.format_image_time(image_index) or ""
                print(image_index + 1, clip_index + 1, frame_index + 1, time, sep="\t")


def _print_findings(findings: Sequence[Finding], clock: Clock, cameras: Cameras) -> None:
    has_multiple_cameras = cameras.count > 1
    rows = []
    for finding in sort_by_time(findings, clock, lambda finding: finding.lesion.best):
        lesion = finding.lesion
        rows.append(
            (
                finding.id,
                lesion.label,
                *(f"{index + 1:,}" for index in (lesion.first, lesion.last, lesion.best)),
                clock.format_image_time(lesion.best),
                None if finding.score is None else f"{finding.score:.2f}",
                finding.verdict or "undecided",
                *([cameras.get_camera(lesion.best) + 1] if has_multiple_cameras else []),
            )
        )
    headings = ("Finding", "Label", "First", "Last", "Best", "Time", "Score", "Decision")
    print_table((*headings, "Camera") if has_multiple_cameras else headings, rows)
