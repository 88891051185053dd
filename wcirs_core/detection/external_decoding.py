"""Pre- and post-processing for external detectors: letterboxing and non-maximum suppression."""

import cv2
import numpy as np
from numpy.typing import NDArray

from wcirs_core.detection.engine import CellPredictions
from wcirs_core.domain.lesion import Detection
from wcirs_core.domain.model_card import ExternalModelSpec, OutputLayout
from wcirs_core.pixels import Box, RgbArray

_PADDING_VALUE = 114
_MAX_OUTPUT_MAGNITUDE = 1e6  # so that no product overflows
_MAX_DETECTIONS = 300
# Layouts that are not listed need no non-maximum suppression.
_NMS_IOU_THRESHOLDS = {OutputLayout.ULTRALYTICS: 0.7, OutputLayout.YOLOV5: 0.45}


class Letterbox:
    """Centres a field of view in a grey input, or for RT-DETR stretches it to fill the input."""

    def __init__(self, field: RgbArray, external_spec: ExternalModelSpec) -> None:
        self._field, self._input_shape = field, (external_spec.height, external_spec.width, 3)
        height, width = field.shape[:2]
        self._scale_x, self._scale_y = external_spec.width / width, external_spec.height / height
        if not external_spec.layout.is_rt_detr:
            self._scale_x = self._scale_y = min(self._scale_x, self._scale_y)
        self._resized_size = (
            max(round(width * self._scale_x), 1),
            max(round(height * self._scale_y), 1),
        )
        self._offset_x = (external_spec.width - self._resized_size[0]) // 2
        self._offset_y = (external_spec.height - self._resized_size[1]) // 2

    def create_input_image(self) -> RgbArray:
        image, (width, height) = (
            np.full(self._input_shape, _PADDING_VALUE, np.uint8),
            self._resized_size,
        )
        resized = cv2.resize(self._field, self._resized_size)
        image[self._offset_y : self._offset_y + height, self._offset_x : self._offset_x + width] = (
            resized
        )
        return image

    def map_box_to_field(self, box: Box) -> Box:
        height, width = self._field.shape[:2]
        field_box = box.shift_by(-self._offset_x, -self._offset_y).scale_by(
            1 / self._scale_x, 1 / self._scale_y
        )
        corners = np.sort(np.reshape(field_box, (2, 2)), axis=0).clip(0, (width, height))
        return Box(*corners.ravel().tolist())


def decode_external_output(
    output: NDArray[np.float32], external_spec: ExternalModelSpec
) -> CellPredictions:
    """Convert the raw `output` to cells. A label scores the maximum over its classes."""
    output = output.clip(-_MAX_OUTPUT_MAGNITUDE, _MAX_OUTPUT_MAGNITUDE)
    if external_spec.layout is OutputLayout.ULTRALYTICS:
        output = output.transpose(0, 2, 1)
    boxes = output[..., :4]
    if external_spec.layout is not OutputLayout.END_TO_END:
        centres, half_sizes = boxes[..., :2], boxes[..., 2:] / 2
        boxes = np.concatenate([centres - half_sizes, centres + half_sizes], -1)
    if external_spec.layout.is_rt_detr:
        boxes = boxes * np.array([external_spec.width, external_spec.height] * 2, np.float32)
    if external_spec.layout.has_class_index:
        class_scores = output[..., 4:5] * (output[..., 5:] == np.arange(len(external_spec.classes)))
    elif external_spec.layout is OutputLayout.YOLOV5:
        class_scores = output[..., 4:5] * output[..., 5:]
    else:
        class_scores = output[..., 4:]
    labels = np.array([external_class.label for external_class in external_spec.classes])
    label_scores = np.stack(
        [class_scores[..., labels == label].max(-1) for label in external_spec.labels], -1
    )
    return CellPredictions(boxes, label_scores.max(-1).clip(0, 1), label_scores)


def suppress_overlaps(
    cells: CellPredictions, external_spec: ExternalModelSpec, min_score: float
) -> list[Detection]:
    """Return the top detection and all that reach `min_score`, by descending score."""
    boxes, scores, class_scores = cells.boxes, cells.scores, cells.class_scores
    candidates = np.flatnonzero(scores >= min(min_score, scores.max()))
    corners, labels = boxes[candidates], class_scores[candidates].argmax(-1)
    retained_indices = cv2.dnn.NMSBoxesBatched(
        np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).tolist(),
        (scores[candidates] + 1).tolist(),  # OpenCV would drop a score of 0
        labels.tolist(),
        score_threshold=0,
        nms_threshold=_NMS_IOU_THRESHOLDS.get(external_spec.layout, 1.0),
        top_k=10 * _MAX_DETECTIONS,
    )
    return [
        Detection(
            external_spec.labels[labels[index]],
            float(scores[candidates[index]]),
            Box(*corners[index].tolist()),
        )
        for index in retained_indices[:_MAX_DETECTIONS]
    ]
