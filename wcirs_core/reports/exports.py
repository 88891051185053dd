"""Export findings as a CSV table and flagged images as files. Image numbers start at 1."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wcirs_core.domain.enums import Origin
from wcirs_core.files import stage_output
from wcirs_core.formatting import DISCLAIMER
from wcirs_core.library import Exam, Finding, Library
from wcirs_core.library.cameras import load_cameras
from wcirs_core.library.redaction import read_redacted_jpegs
from wcirs_core.pixels import Box
from wcirs_core.reports.coverage import format_model_scope, format_scan_coverage, list_exam_warnings
from wcirs_core.tables import write_table

FINDING_COLUMNS = (
    *("exam", "finding", "label", "first_image", "last_image", "best_image", "clock"),
    *("origin", "proposed_label", "score", "reader", "decision", "saurin", "comment", "decided_at"),
    *("images", "scanned", "notices", "model_sha256", "camera", "size_mm", "morphology"),
)
BOX_COLUMNS = (
    *("file", "exam", "image", "finding", "label", "reader", "decision"),
    *Box._fields,
    "camera",
)


def export_csv(
    library: Library,
    exams: Sequence[Exam],
    path: Path,
    reader: str | None = None,
    replace: bool = False,
) -> int:
    """Write one row per finding of each read to `path`, and return the row count.

    `reader` limits the table to that reader's reads. `replace` permits overwriting `path`.
    """
    with stage_output(path, replace) as staging_path:
        rows = [row for exam in exams for row in _iter_finding_rows(library, exam, reader)]
        write_table(staging_path, FINDING_COLUMNS, rows)
    return len(rows)


def export_images(
    library: Library, exams: Sequence[Exam], output_directory: Path, reader: str | None = None
) -> int:
    """Write each image on which a finding has a box, and return the image count.

    A finding without boxes contributes its best image. `output_directory` must be new or empty.
    `reader` limits the export to that reader's reads.
    """
    rows: list[Sequence[object]] = []
    with stage_output(output_directory) as staging_path:
        staging_path.mkdir()
        for exam in exams:
            with library.images(exam) as store:
                cameras, file_names = load_cameras(exam, store), {}
                for reader_name, finding in _iter_findings_by_reader(library, exam, reader):
                    lesion = finding.lesion
                    finding_cells = (finding.id, lesion.label, reader_name, finding.verdict)
                    for image_index, box in lesion.boxes or [(lesion.best, [None] * 4)]:
                        file_names[image_index] = f"exam{exam.id}-image{image_index + 1:06}.jpg"
                        image_cells = (file_names[image_index], exam.id, image_index + 1)
                        camera_number = cameras.get_camera(image_index) + 1
                        rows.append((*image_cells, *finding_cells, *box, camera_number))
                image_indices = sorted(file_names)
                jpegs = read_redacted_jpegs(exam, store, image_indices)
                for image_index, jpeg in zip(image_indices, jpegs, strict=True):
                    (staging_path / file_names[image_index]).write_bytes(jpeg)
        write_table(staging_path / "boxes.csv", BOX_COLUMNS, rows)
        (staging_path / "about.txt").write_text(
            "\n".join(_iter_about_lines(exams)) + "\n", encoding="utf-8"
        )
    return len({row[0] for row in rows})


def _iter_findings_by_reader(
    library: Library, exam: Exam, reader: str | None
) -> Iterator[tuple[str, Finding]]:
    """Yield (reader name, finding) pairs. The name is "" if the exam has no read."""
    reads = library.list_reads(exam, reader)
    for read in reads:
        yield from ((read.reader, finding) for finding in read.findings())
    if not reads:
        yield from (("", finding) for finding in library.list_findings(exam))


def _iter_finding_rows(
    library: Library, exam: Exam, reader: str | None
) -> Iterator[Sequence[object]]:
    clock = library.clock(exam)
    with library.images(exam) as store:
        cameras = load_cameras(exam, store)
    warnings = " ".join(list_exam_warnings(exam))
    coverage_cells = (
        exam.image_count,
        exam.scanned_count,
        warnings,
        exam.scan.model_sha256 if exam.scan else "",
    )
    for reader_name, finding in _iter_findings_by_reader(library, exam, reader):
        lesion, decision = finding.lesion, finding.decision
        origin_cells = (Origin.READER, "", "")
        if finding.score is not None:
            origin_cells = (Origin.MODEL, finding.proposal.label, f"{finding.score:.4f}")
        yield (
            *(exam.id, finding.id, lesion.label),
            *(lesion.first + 1, lesion.last + 1, lesion.best + 1),
            *(clock.format_image_time(lesion.best), *origin_cells, reader_name, finding.verdict),
            *(decision.saurin, decision.comment, finding.stamp and finding.stamp.decided_at),
            *coverage_cells,
            cameras.get_camera(lesion.best) + 1,
            *(decision.size_mm, decision.morphology),
        )


def _iter_about_lines(exams: Sequence[Exam]) -> Iterator[str]:
    yield "These images were flagged by a model or marked by a reader; boxes.csv has the decisions."
    for exam in exams:
        scope = [format_model_scope(exam.scan.card)] if exam.scan else []
        yield " ".join(
            [f"Exam {exam.id}: {format_scan_coverage(exam)}.", *list_exam_warnings(exam), *scope]
        )
    yield DISCLAIMER
