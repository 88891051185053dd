"""Export readers' decisions as a de-identified data set, which contains no free text."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.errors import InvalidStateError
from wcirs_core.files import stage_output
from wcirs_core.formatting import DISCLAIMER, format_count
from wcirs_core.library import Exam, Library, Read
from wcirs_core.library.cameras import load_cameras
from wcirs_core.library.redaction import read_redacted_jpegs
from wcirs_core.reports.annotations.coco import list_coco_image_paths, write_coco
from wcirs_core.reports.annotations.images import ExportedImage
from wcirs_core.reports.annotations.pseudonyms import (
    compute_exam_pseudonym,
    compute_patient_pseudonyms,
)
from wcirs_core.reports.annotations.selection import (
    ExclusionReason,
    ImageConsensus,
    resolve_consensus,
)
from wcirs_core.reports.annotations.table import write_annotations
from wcirs_core.reports.annotations.yolo import list_yolo_image_paths, write_yolo
from wcirs_core.reports.export_format import ExportFormat

_ABOUT_TEXT = """\
These are readers' decisions on capsule endoscopy images. Patients and exams have pseudonyms.
annotations.csv has a row for each box; redcap-dictionary.csv describes its columns.
A box whose origin is "model" is model-labelled, and was judged by a reader as it stood.
No image here is known to be normal: a rejection rules out only the rejected kind of lesion.
Any pictures in partial/ have only rejections, or a lesion with no box. They are not background.
"""


class _DatasetWriter(NamedTuple):
    list_image_paths: Callable[[Sequence[ExportedImage]], list[str]]
    write_labels: Callable[[Path, Sequence[ExportedImage]], None]


_DATASET_WRITERS = {
    ExportFormat.YOLO: _DatasetWriter(list_yolo_image_paths, write_yolo),
    ExportFormat.COCO: _DatasetWriter(list_coco_image_paths, write_coco),
}


class AnnotationExport(NamedTuple):
    """The summary of a completed export."""

    annotation_count: int
    image_count: int
    patient_pseudonyms: dict[int, str]
    """The patient's pseudonym by exam ID. This mapping is not written to the export."""
    warnings: list[str]

    def __str__(self) -> str:
        images = f" and {format_count(self.image_count, 'image')}" if self.image_count else ""
        return format_count(self.annotation_count, "annotation") + images


def export_annotations(
    library: Library,
    exams: Sequence[Exam],
    output_directory: Path,
    export_format: ExportFormat,
    reader: str | None = None,
    inside_body: bool = False,
) -> AnnotationExport:
    """Write the decisions on `exams` as a data set in a new or empty `output_directory`.

    Without `reader`, an image is exported only if all readers who judged it agree.

    The model also flags faces and rooms, which readers reject. An image file is therefore written
    only if it lies between landmarks or confirmed findings, unless `inside_body` asserts that every
    image is from inside the body.
    """
    patient_pseudonyms = compute_patient_pseudonyms(library.exams())
    images: list[ExportedImage] = []
    images_to_write: list[ExportedImage] = []
    exclusion_counts: Counter[ExclusionReason] = Counter()
    with library.open_snapshot():
        for exam in exams:
            reads = library.list_reads(exam, reader)
            with library.images(exam) as store:
                get_camera = load_cameras(exam, store).get_camera
            findings = [(read.findings(), read.list_proposals()) for read in reads]
            consensuses, exam_exclusion_counts = resolve_consensus(findings, get_camera)
            pseudonyms = patient_pseudonyms[exam.id], compute_exam_pseudonym(exam)
            exam_images = [
                ExportedImage(exam.id, *pseudonyms, image_index, consensus, get_camera(image_index))
                for image_index, consensus in consensuses.items()
            ]
            in_body_range = (
                range(exam.image_count)
                if inside_body
                else _compute_in_body_range(reads, consensuses)
            )
            images += exam_images
            images_to_write += [
                image for image in exam_images if image.image_index in in_body_range
            ]
            exclusion_counts += exam_exclusion_counts
    warnings = [
        f"Left out: {format_count(count, 'image')} {reason}."
        for reason, count in exclusion_counts.items()
    ]
    if not images:
        raise InvalidStateError(
            " ".join(["No image has its findings confirmed or rejected.", *warnings])
        )
    warnings = write_dataset(
        library, images, images_to_write, output_directory, export_format, warnings
    )
    return AnnotationExport(
        annotation_count=sum(len(image.consensus.annotations) for image in images),
        image_count=sum(bool(image.file) for image in images),
        patient_pseudonyms={exam.id: patient_pseudonyms[exam.id] for exam in exams},
        warnings=warnings,
    )


def write_dataset(
    library: Library,
    images: Sequence[ExportedImage],
    images_to_write: Sequence[ExportedImage],
    output_directory: Path,
    export_format: ExportFormat,
    notes: Sequence[str],
) -> list[str]:
    """Write the annotations of `images` and the files of `images_to_write` as a data set.

    Return `notes` followed by any warnings. about.txt holds the same lines.
    """
    warnings = list(notes)
    if any(library.exam(exam_id).is_synthetic for exam_id in {image.exam_id for image in images}):
        warnings.append("Some of these images are synthetic, and show no patient.")
    with stage_output(output_directory) as staging_path:
        staging_path.mkdir()
        if writer := _DATASET_WRITERS.get(export_format):
            _write_images(
                library, staging_path, images_to_write, writer.list_image_paths(images_to_write)
            )
            writer.write_labels(staging_path, images_to_write)
            warnings += _iter_image_warnings(
                export_format, images_to_write, len(images) - len(images_to_write)
            )
        write_annotations(staging_path, images)
        about_text = _ABOUT_TEXT + "".join(f"{line}\n" for line in (*warnings, DISCLAIMER))
        (staging_path / "about.txt").write_text(about_text, encoding="utf-8")
    return warnings


def _compute_in_body_range(reads: Sequence[Read], consensuses: dict[int, ImageConsensus]) -> range:
    """Return the image indices from the first to the last landmark or confirmed annotation."""
    in_body_indices = [
        image_index for image_index, consensus in consensuses.items() if consensus.confirmed
    ]
    in_body_indices += [
        image_index
        for read in reads
        for image_index in read.get_entry(Landmarks).get_marked_images().values()
    ]
    return range(min(in_body_indices), max(in_body_indices) + 1) if in_body_indices else range(0)


def _write_images(
    library: Library,
    directory: Path,
    images: Sequence[ExportedImage],
    relative_paths: Sequence[str],
) -> None:
    """Write each image without border, lettering or metadata, and set its `file` and `size`."""
    for exam_id, exam_pairs in groupby(
        zip(images, relative_paths, strict=True), lambda pair: pair[0].exam_id
    ):
        exam = library.exam(exam_id)
        outputs = {image.image_index: (image, relative_path) for image, relative_path in exam_pairs}
        with library.images(exam) as store:
            jpegs = read_redacted_jpegs(exam, store, outputs)
            for (image, relative_path), jpeg in zip(outputs.values(), jpegs, strict=True):
                image.file, image.size = relative_path, Image.open(io.BytesIO(jpeg)).size
                (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
                (directory / relative_path).write_bytes(jpeg)


def _iter_image_warnings(
    export_format: ExportFormat, images_to_write: Sequence[ExportedImage], withheld_count: int
) -> Iterator[str]:
    if withheld_count:
        yield (
            f"Listed without pictures: {format_count(withheld_count, 'rejected image')} "
            "that may be from outside the body, "
            "not being between landmarks or confirmed findings."
        )
    patients = {image.patient for image in images_to_write if image.consensus.is_boxed}
    if export_format is ExportFormat.YOLO and len(patients) < 2:
        yield "The val split is empty, because it takes a second patient with confirmed boxes."
