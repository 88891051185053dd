"""Compare images by their thumbnails."""

from collections import deque

import cv2
import numpy as np

from wcirs_core.pixels import RgbArray

_THUMBNAIL_SIZE = 32
_MARGIN = _THUMBNAIL_SIZE // 6  # excludes the black corners
_HISTORY_LENGTH = 8
# The mean difference in levels, and the L1 distance between chromaticities. On the validation
# exam, about 60% of consecutive pairs and 6% of random pairs are within the strict limits.
_STRICT_LIMITS = (20, 0.03)
_SEQUENCE_LIMITS = (32, 0.07)


def create_thumbnail(field: RgbArray) -> RgbArray:
    # INTER_AREA is only fast from an integer multiple of the target size.
    larger = cv2.resize(field, (4 * _THUMBNAIL_SIZE,) * 2)
    thumbnail = cv2.resize(larger, (_THUMBNAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    return np.asarray(thumbnail, np.uint8)


def crop_centre(thumbnail: RgbArray) -> RgbArray:
    """Return `thumbnail` without the margin that contains the black corners."""
    return thumbnail[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


class StillComparer:
    """Determines whether a still continues the scene of the one before it."""

    def __init__(self) -> None:
        self._history: deque[bool] = deque(maxlen=_HISTORY_LENGTH)

    def is_same_scene(self, previous: RgbArray, current: RgbArray) -> bool:
        """Compare two thumbnails, with wider limits where recent stills have been consecutive."""
        centres = np.array([crop_centre(previous), crop_centre(current)], np.float32)
        colours = centres.mean(axis=(1, 2)) + 1
        chromaticities = colours / colours.sum(axis=1, keepdims=True)
        distances = np.array(
            [np.abs(centres[0] - centres[1]).mean(), np.abs(np.diff(chromaticities, axis=0)).sum()]
        )
        is_sequence = sum(self._history) >= _HISTORY_LENGTH / 2 - 1
        self._history.append(bool((distances < _STRICT_LIMITS).all()))
        return bool((distances < (_SEQUENCE_LIMITS if is_sequence else _STRICT_LIMITS)).all())
