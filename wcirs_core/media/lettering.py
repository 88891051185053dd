"""Find and mask lettering that is burned in over the tissue.

Colour and contrast cannot separate glyphs from bubbles and highlights, so a small convolutional
network scores each cell of the image. packaging/train_lettering_model.py trains it.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from wcirs_core.pixels import Box, RgbArray
from wcirs_resources import LETTERING_MODEL

if TYPE_CHECKING:
    from wcirs_core.openvino_pool import ReplicaPool

_CELL_SIZE = 8
_CELL_PROBABILITY = 0.3
_FINE_CRITERION, _COARSE_CRITERION = (2, 0.9), (8, 0.98)
"""A block of lettering needs this number of cells above this probability. A reduced image has
the stricter criterion, because a false mask there is large."""
_PYRAMID_FACTOR = 3
"""The network was trained on font sizes from 9 to 44 pixels. Larger ones need a reduced image."""
_MIN_PYRAMID_SIZE = 96
_MARGIN_X, _MARGIN_Y = 6, 1
"""Pixels added around a line, for narrow end glyphs, accents and descenders."""

_compile_lock = threading.Lock()


def find_lettering(image: RgbArray) -> list[Box]:
    """Return a box around each block of lettering in `image`, in whole pixels."""
    height, width = image.shape[:2]
    boxes = list(_find_at_scale(image, 1))
    scale = _PYRAMID_FACTOR
    while min(height, width) >= scale * _MIN_PYRAMID_SIZE:
        reduced = cv2.resize(image, None, None, 1 / scale, 1 / scale, cv2.INTER_AREA)
        coarse_boxes = _find_at_scale(np.asarray(reduced, np.uint8), scale)
        boxes += [_tighten_box(box, boxes) for box in coarse_boxes]
        scale *= _PYRAMID_FACTOR
    return [box.clip_to_image(width, height) for box in boxes]


def find_static_lettering(images: Iterable[RgbArray]) -> list[Box]:
    """Return the lettering that one or more `images` of equal size have in common.

    Averaging blurs moving tissue, which reveals lettering that is too faint on any single image.
    """
    remaining = iter(images)
    total, image_count = next(remaining).astype(np.float32), 1
    for image in remaining:
        cv2.accumulate(image, total)
        image_count += 1
    return find_lettering((total / image_count).astype(np.uint8))


def erase_boxes(image: RgbArray, boxes: Sequence[Box]) -> RgbArray:
    """Return a copy of `image` that is black within `boxes`."""
    masked = image.copy()
    for x1, y1, x2, y2 in boxes:
        masked[int(y1) : int(y2), int(x1) : int(x2)] = 0
    return masked


def _tighten_box(coarse_box: Box, fine_boxes: Sequence[Box]) -> Box:
    """Limit `coarse_box` to the rows of the `fine_boxes` that span at least half of its width.

    Its cells are larger than a line of small text, so it would hide tissue above and below one.
    """
    overlapping = [box for box in fine_boxes if box.compute_iou(coarse_box) > 0]
    if 2 * sum(box.x2 - box.x1 for box in overlapping) < coarse_box.x2 - coarse_box.x1:
        return coarse_box
    return coarse_box._replace(
        y1=min(box.y1 for box in overlapping), y2=max(box.y2 for box in overlapping)
    )


def _find_at_scale(image: RgbArray, scale: int) -> Iterator[Box]:
    """Yield the boxes in `image`, with their coordinates multiplied by `scale`."""
    probabilities = _predict_cells(image)
    is_lettering = (probabilities > _CELL_PROBABILITY).astype(np.uint8)
    label_count, labels, statistics, _ = cv2.connectedComponentsWithStats(is_lettering)
    min_cell_count, min_probability = _FINE_CRITERION if scale == 1 else _COARSE_CRITERION
    confident_counts = np.bincount(labels[probabilities > min_probability], minlength=label_count)
    for label in np.flatnonzero(confident_counts >= min_cell_count):
        x, y, width, height = (statistics[label, :4] * _CELL_SIZE * scale).tolist()
        yield Box(x - _MARGIN_X, y - _MARGIN_Y, x + width + _MARGIN_X, y + height + _MARGIN_Y)


def _predict_cells(image: RgbArray) -> NDArray[np.float32]:
    """Return the probability of lettering in each cell of `image`."""
    with _compile_lock:
        pool = _compile_network()
    bottom, right = (-size % _CELL_SIZE for size in image.shape[:2])
    padded = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
    (probabilities,) = pool.run_request(np.asarray(padded, np.uint8)[None])
    return np.asarray(probabilities[0, 0])


@cache
def _compile_network() -> "ReplicaPool":
    """Return the network for one image of RGB bytes, of any size."""
    import openvino  # deferred: the window imports this module at start-up

    from wcirs_core.openvino_pool import FP32_COMPILE_SETTINGS, ReplicaPool

    graph = openvino.Core().read_model(LETTERING_MODEL.read_bytes())
    processor = openvino.preprocess.PrePostProcessor(graph)
    processor.input().tensor().set_element_type(openvino.Type.u8)
    processor.input().tensor().set_layout(openvino.Layout("NHWC"))
    processor.input().model().set_layout(openvino.Layout("NCHW"))
    # fp32, so that every processor masks the same pixels
    return ReplicaPool(processor.build(), FP32_COMPILE_SETTINGS)
