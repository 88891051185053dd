"""Identify the output layout of an external detector from its metadata, shape and values.

Shape alone is ambiguous: four of the layouts can have six columns.
"""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from wcirs_core.domain.model_card import OutputLayout
from wcirs_core.errors import ModelFileError

_MAX_CLASS_COUNT = 1000
_MAX_NORMALISED_COORDINATE = 1.5
_MIN_PIXEL_EXTENT = 8  # boxes in pixels reach further than this; undecoded grid offsets do not
_MIN_CHECKED_SCORE = 0.1  # below this score, a valid detector can give an inverted box
_SCORE_TOLERANCE = 1e-3
_STRIDE_SETS = ((8, 16, 32), (8, 16, 32, 64))
_YOLOV5_ANCHORS_PER_CELL = 3


def infer_output_layout(
    output: NDArray[np.float32],
    input_size: tuple[int, int],
    metadata: Mapping[str, str],
    class_count: int,
    file_name: str,
) -> tuple[OutputLayout, int]:
    """Return the layout of `output` and the number of classes.

    `output` is the graph's first output for a blank image of `input_size` (height, width).
    `class_count` is the number of class names in `metadata`, or 0 if it has none.
    """
    if output.ndim == 3:
        for layout, count in _list_candidates(output, input_size, metadata, class_count):
            if (
                0 < count <= _MAX_CLASS_COUNT
                and class_count in (0, count)
                and is_valid_output(output, layout, count)
            ):
                return layout, count
    raise ModelFileError(
        f"The output of {file_name} is not that of an Ultralytics or YOLOv5 detector: its shape "
        f"{output.shape} and its values do not identify a supported layout. Export it with "
        "`yolo export format=onnx` or YOLOv5's export.py, and keep the metadata."
    )


def is_valid_output(output: NDArray[np.float32], layout: OutputLayout, class_count: int) -> bool:
    """Return whether the shape and values of one image's `output` are possible in `layout`."""
    if output.ndim != 3 or len(output) != 1 or not output.size:
        return False
    rows = output[0].T if layout is OutputLayout.ULTRALYTICS else output[0]
    score_count = 1 if layout.has_class_index else class_count + (layout is OutputLayout.YOLOV5)
    if rows.shape[1] != 4 + score_count + layout.has_class_index:
        return False
    boxes, scores = rows[:, :4], rows[:, 4 : 4 + score_count]
    if layout.has_class_index and not np.isin(rows[:, 5], np.arange(class_count)).all():
        return False
    if scores.min() < -_SCORE_TOLERANCE or scores.max() > 1 + _SCORE_TOLERANCE:
        return False
    extent = float(np.abs(boxes).max())
    if layout.is_rt_detr:
        return extent <= _MAX_NORMALISED_COORDINATE
    return extent > _MIN_PIXEL_EXTENT or not boxes[:, 2:].any()


def _list_candidates(
    output: NDArray[np.float32],
    input_size: tuple[int, int],
    metadata: Mapping[str, str],
    class_count: int,
) -> list[tuple[OutputLayout, int]]:
    """Return the layouts that `metadata` permits, in order of precedence, with class counts."""
    _, row_count, column_count = output.shape
    rt_detr = [
        (OutputLayout.RT_DETR, class_count),
        (OutputLayout.RT_DETR_CLASS_SCORES, column_count - 4),
    ]
    if re.search("rt-?detr", metadata.get("head", metadata.get("description", "")), re.IGNORECASE):
        return rt_detr
    candidates = []
    is_ultralytics_export = "task" in metadata  # YOLOv5 states no task
    if is_ultralytics_export:
        if column_count == 6 and (metadata.get("end2end") == "True" or _has_corners(output[0])):
            candidates.append((OutputLayout.END_TO_END, class_count))
        if "head" not in metadata and output[..., 2:4].any():  # earlier releases state no head
            candidates += rt_detr
    if class_count or row_count < column_count:  # there are more cells than classes
        candidates.append((OutputLayout.ULTRALYTICS, row_count - 4))
    if (
        (class_count or row_count >= column_count)
        and not (is_ultralytics_export and column_count == 6)
        and not _has_yolov5_lookalike(output, input_size, class_count)
    ):
        candidates.append((OutputLayout.YOLOV5, column_count - 5))
    return candidates


def _has_corners(rows: NDArray[np.float32]) -> bool:
    """Return whether every confident row of an end-to-end output has x1 <= x2 and y1 <= y2."""
    confident_rows = rows[rows[:, 4] >= _MIN_CHECKED_SCORE]
    return bool((confident_rows[:, :2] <= confident_rows[:, 2:4]).all())


def _has_yolov5_lookalike(
    output: NDArray[np.float32], input_size: tuple[int, int], class_count: int
) -> bool:
    """Return whether another detector family could have produced this YOLOv5-shaped `output`."""
    (height, width), row_count = input_size, output.shape[1]
    cell_counts = [
        sum((height // stride) * (width // stride) for stride in strides)
        for strides in _STRIDE_SETS
    ]
    if row_count / _YOLOV5_ANCHORS_PER_CELL in cell_counts:
        return False
    if row_count in cell_counts:
        # Anchor-free: YOLOX or transposed Ultralytics. YOLOv6 is compatible, with objectness 1.
        return not (output[..., 4:5] == 1).all()
    return is_valid_output(output, OutputLayout.END_TO_END, class_count or _MAX_CLASS_COUNT)
