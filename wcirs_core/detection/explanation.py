"""Explain a detection in a still or an exam with a Grad-CAM heat map."""

from pathlib import Path
from typing import NamedTuple

from wcirs_core.detection.detector import map_to_image_coordinates
from wcirs_core.detection.devices import load_detector, require_torch
from wcirs_core.detection.engine import Device
from wcirs_core.detection.heatmap import draw_box_outline, overlay_heatmap
from wcirs_core.detection.model import Model
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.domain.lesion import Detection
from wcirs_core.errors import InvalidInputError, NotFoundError
from wcirs_core.formatting import format_count
from wcirs_core.library import Exam, Library
from wcirs_core.media.views import find_views
from wcirs_core.pixels import RgbArray, read_image


class ExplanationResult(NamedTuple):
    image: RgbArray
    """The field of view under the heat map, without the text border."""
    detection: Detection
    flagged: bool


def explain_still(
    path: Path, rank: int, model: Model, device: Device = Device.AUTO
) -> ExplanationResult:
    """Explain the detection of `rank` in the image file at `path`; rank 0 has the top score.

    Detections are ranked across all views of the image, as in `detect_stills`. The heat map covers
    the view that contains the detection, and the returned box is in the pixel coordinates of the
    file.
    """
    image = read_image(path)
    views = find_views(image)
    crops = [view.crop_image(image) for view in views]
    predictions = load_detector(model, device).predict_images(crops, min_score=0)
    candidates = [
        (view_index, detection)
        for view_index, prediction in enumerate(predictions)
        for detection in prediction.detections
    ]
    candidates.sort(key=lambda candidate: -candidate[1].score)
    if rank >= len(candidates):
        raise NotFoundError(f"{path.name} has only {format_count(len(candidates), 'detection')}.")
    view_index, detection = candidates[rank]
    (image_detection,) = map_to_image_coordinates([detection], views[view_index])
    overlay = _draw_explanation(model, crops[view_index], detection)
    return ExplanationResult(
        overlay, image_detection, detection.score >= model.card.thresholds.flag
    )


def explain_finding(
    library: Library, exam: Exam, finding_id: int, model: Path | None = None
) -> ExplanationResult:
    """Explain a finding on its best image, using the model that scanned `exam`.

    That model must be in the library's registry, or be the file at `model`.
    """
    finding = next(
        (finding for finding in library.list_findings(exam) if finding.id == finding_id), None
    )
    if finding is None:
        raise NotFoundError(f"Exam {exam.id} has no finding {finding_id}.")
    proposal = finding.proposal
    boxes = proposal.get_boxes(proposal.best)
    if finding.score is None or not boxes or not exam.scan:
        raise InvalidInputError(
            f"Finding {finding_id} is a reader's, so no detection lies behind it."
        )
    scan_model = ModelRegistry(library.directory).load_by_hash(exam.scan.model_sha256, model)
    detection = Detection(proposal.label, finding.score, boxes[0])
    with library.images(exam) as store:
        return ExplanationResult(
            _draw_explanation(scan_model, store.pixels(proposal.best), detection), detection, True
        )


def _draw_explanation(model: Model, field: RgbArray, detection: Detection) -> RgbArray:
    require_torch()
    from wcirs_core.detection.torch_engine.gradcam import GradCam

    heatmap = GradCam(model).compute_heatmap(field, detection.box, detection.label)
    return draw_box_outline(overlay_heatmap(field, heatmap), detection.box)
