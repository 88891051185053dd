"""Export the lesions of a study's reference standard as a de-identified data set for training."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path

from wcirs_core.clinical.lesions import get_dataset_label
from wcirs_core.domain.enums import Origin, Verdict
from wcirs_core.domain.lesion import ImageBox
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.files import format_file_name
from wcirs_core.formatting import format_count
from wcirs_core.reports.annotations import AnnotationExport, write_dataset
from wcirs_core.reports.annotations.images import ExportedImage
from wcirs_core.reports.annotations.pseudonyms import (
    compute_exam_pseudonym,
    compute_patient_pseudonyms,
)
from wcirs_core.reports.annotations.selection import Annotation, ImageConsensus
from wcirs_core.reports.export_format import ExportFormat
from wcirs_core.study.adjudication import Adjudication, load_camera_lookup
from wcirs_core.study.candidates import Candidate
from wcirs_core.study.protocol import Case
from wcirs_core.study.studies import Study

RELEASE_FORMATS = (ExportFormat.YOLO, ExportFormat.COCO)
_NOTE = "A model that is trained on these lesions cannot be fairly tested on this study's cases."


def release_lesions(
    study: Study, output_directory: Path, export_format: ExportFormat
) -> AnnotationExport:
    """Write the reference lesions to a new or empty `output_directory`, and record the release."""
    if export_format not in RELEASE_FORMATS:
        raise InvalidInputError(f"A study's lesions export as yolo or coco; got {export_format}.")
    library, adjudication = study.library, Adjudication(study)
    patient_pseudonyms = compute_patient_pseudonyms(library.exams())
    images: list[ExportedImage] = []
    lesion_count = 0
    for case, references in adjudication.build_references().items():
        identities = {
            reference.candidate.id: (number, reference.label)
            for number, reference in enumerate(references, lesion_count + 1)
        }
        lesion_count += len(references)
        sightings = [
            (candidate, *identity)
            for candidate in adjudication.list_candidates(case)
            if (ruling := adjudication.get_consensus(candidate))
            and (identity := identities.get(ruling.same_as or candidate.id))
        ]
        images += _iter_case_images(adjudication, case, sightings, patient_pseudonyms[case.exam])
    if not any(image.consensus.is_boxed for image in images):
        raise InvalidStateError(
            f"The reference has {format_count(lesion_count, 'lesion')}, and training needs an "
            "image on which every lesion has a box."
        )
    warnings = write_dataset(library, images, images, output_directory, export_format, [_NOTE])
    export = AnnotationExport(
        annotation_count=sum(len(image.consensus.annotations) for image in images),
        image_count=len(images),
        patient_pseudonyms={image.exam_id: image.patient for image in images},
        warnings=warnings,
    )
    description = f"{export} as {export_format}, in {format_file_name(output_directory)}"
    study.record_change("reference", "released", after=description)
    return export


def _iter_case_images(
    adjudication: Adjudication,
    case: Case,
    sightings: Sequence[tuple[Candidate, int, str]],
    patient_pseudonym: str,
) -> Iterator[ExportedImage]:
    """Yield the annotated images. A sighting is a candidate with its lesion's number and label."""
    model_boxes = {box for record in adjudication.proposals[case] for box in record.lesion.boxes}
    annotations, reader_counts = defaultdict(list), defaultdict(list)
    unboxed_sightings = []
    for candidate, number, label in sightings:
        label = get_dataset_label(label)
        unboxed = Annotation(number, label, Verdict.CONFIRMED, Origin.READER, None, None)
        image_boxes = _select_boxes(candidate, model_boxes)
        for image_box in image_boxes:
            origin = Origin.MODEL if image_box in model_boxes else Origin.READER
            annotations[image_box.image_index].append(
                unboxed._replace(box=image_box.box, origin=origin)
            )
            reader_counts[image_box.image_index].append(candidate.confirmation_count)
        if not image_boxes:
            reader_counts[candidate.lesions[0].best].append(candidate.confirmation_count)
            unboxed_sightings.append((candidate, unboxed))
    exam_pseudonym = compute_exam_pseudonym(adjudication.study.library.exam(case.exam))
    get_camera = load_camera_lookup(adjudication.study, case)
    for image_index, counts in sorted(reader_counts.items()):
        # A lesion without a box marks its images as partly labelled, so it is never background.
        annotations[image_index] += [
            annotation
            for candidate, annotation in unboxed_sightings
            if candidate.first <= image_index <= candidate.last
        ]
        consensus = ImageConsensus(tuple(annotations[image_index]), max(min(counts), 1))
        camera = get_camera(image_index)
        yield ExportedImage(
            case.exam, patient_pseudonym, exam_pseudonym, image_index, consensus, camera
        )


def _select_boxes(candidate: Candidate, model_boxes: Set[ImageBox]) -> list[ImageBox]:
    """Return one of each set of intersecting boxes: a reader's before the model's, then largest."""
    image_boxes: Iterable[ImageBox] = sorted(
        {image_box for lesion in candidate.lesions for image_box in lesion.boxes},
        key=lambda image_box: (image_box in model_boxes, -image_box.box.area, image_box),
    )
    selected: dict[int, list[ImageBox]] = defaultdict(list)
    for image_box in image_boxes:
        image_index, box = image_box
        is_valid = box.x1 < box.x2 and box.y1 < box.y2
        if is_valid and not any(box.compute_iou(other.box) for other in selected[image_index]):
            selected[image_index].append(image_box)
    return [image_box for boxes in selected.values() for image_box in boxes]
