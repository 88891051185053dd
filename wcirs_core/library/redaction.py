"""Read stored images for an export or a study package, with no name left in their pixels.

Masking never crops or scales an image, so its boxes stay valid. The store is not modified.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg

from wcirs_core.errors import StorageError
from wcirs_core.library.exams import Exam
from wcirs_core.library.image_store import ImageStore
from wcirs_core.media.lettering import erase_boxes, find_lettering, find_static_lettering
from wcirs_core.media.outline import Mask, dilate_mask
from wcirs_core.media.views import find_view_mask
from wcirs_core.pixels import Box, RgbArray, decode_image, encode_jpeg
from wcirs_core.threads import map_with_prefetch

_BLOCK_SIZE = 64
"""The number of consecutive images that are searched together for static lettering."""
_MAX_CONTEXT_COUNT = 12
_BLACK_LEVEL = 24
"""Up to this value, a pixel outside the views is compression noise on black."""


class _Group(NamedTuple):
    """The images of one block that were cropped from the same rectangle of their frames."""

    requested_jpegs: dict[int, bytes]
    context_jpegs: list[bytes]
    """An even sample of all of them, whether requested or not."""


def read_redacted_jpegs(
    exam: Exam, store: ImageStore, image_indices: Iterable[int]
) -> Iterator[bytes]:
    """Yield a JPEG for each of the ascending `image_indices`, with any lettering masked.

    An image that needs no mask is yielded byte for byte as stored.
    """
    # Version 1 stored the whole frame unless its border was black, and the gap between cameras.
    may_have_border = exam.import_version == 1
    blocks = (
        _load_block(exam, store, block_index, set(indices))
        for block_index, indices in groupby(image_indices, lambda index: index // _BLOCK_SIZE)
    )
    for jpegs in map_with_prefetch(lambda groups: _redact_block(groups, may_have_border), blocks):
        yield from jpegs


def _load_block(
    exam: Exam, store: ImageStore, block_index: int, requested_indices: set[int]
) -> list[_Group]:
    start = block_index * _BLOCK_SIZE
    stop = min(start + _BLOCK_SIZE, exam.image_count)
    origins = zip(
        *(store.read_column(name, start, stop) for name in ("view", "x", "y")), strict=True
    )
    jpegs_by_rectangle: dict[object, dict[int, bytes]] = defaultdict(dict)
    for image_index, origin in enumerate(origins, start):
        jpeg = store.read_jpeg(image_index)
        jpegs_by_rectangle[origin, _read_size(jpeg, exam)][image_index] = jpeg
    return [
        _Group(
            {index: jpegs[index] for index in indices},
            list(jpegs.values())[:: math.ceil(len(jpegs) / _MAX_CONTEXT_COUNT)],
        )
        for jpegs in jpegs_by_rectangle.values()
        if (indices := requested_indices & jpegs.keys())
    ]


def _read_size(jpeg: bytes, exam: Exam) -> tuple[int, int]:
    try:
        height, width, _, _ = simplejpeg.decode_jpeg_header(jpeg)
    except ValueError:
        raise StorageError(
            f"Images of exam {exam.id} are damaged; `wcirs repair {exam.id}` rebuilds them."
        ) from None
    return width, height


def _redact_block(groups: list[_Group], may_have_border: bool) -> list[bytes]:
    """Return the requested JPEGs of all `groups` in image order."""
    redacted_jpegs = {}
    for requested_jpegs, context_jpegs in groups:
        static_boxes = []
        if len(context_jpegs) > 1:
            static_boxes = find_static_lettering(map(decode_image, context_jpegs))
        for image_index, jpeg in requested_jpegs.items():
            redacted_jpegs[image_index] = _redact_jpeg(jpeg, static_boxes, may_have_border)
    return [redacted_jpegs[image_index] for image_index in sorted(redacted_jpegs)]


def _redact_jpeg(jpeg: bytes, static_boxes: list[Box], may_have_border: bool) -> bytes:
    image = decode_image(jpeg)
    boxes = static_boxes + find_lettering(image)
    if may_have_border and _has_border(image, view_mask := find_view_mask(image)):
        image = np.asarray(cv2.copyTo(image, view_mask), np.uint8)
    elif not boxes:
        return jpeg
    return encode_jpeg(erase_boxes(image, boxes))


def _has_border(image: RgbArray, view_mask: Mask) -> bool:
    """Return whether `image` is not black outside `view_mask`, apart from its blurred edge."""
    return cv2.norm(image, cv2.NORM_INF, ~dilate_mask(view_mask)) > _BLACK_LEVEL
