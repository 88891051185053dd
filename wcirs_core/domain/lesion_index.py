"""Recognise a lesion that two stages of one scan propose with different ranges or labels."""

from collections import defaultdict
from collections.abc import Iterable

from wcirs_core.domain.lesion import Lesion
from wcirs_core.pixels import Box

_MIN_MATCH_IOU = 0.2


class LesionIndex:
    """An index of first-stage lesions by the images on which they have boxes."""

    def __init__(self, lesions: Iterable[Lesion]) -> None:
        self._boxes_by_image: defaultdict[int, list[tuple[Lesion, Box]]] = defaultdict(list)
        for lesion in lesions:
            for image_index, box in lesion.boxes:
                self._boxes_by_image[image_index].append((lesion, box))

    def has_match(self, lesion: Lesion) -> bool:
        """Return whether `lesion` duplicates an indexed lesion.

        That lesion must span the best image of `lesion`, and share an image with it on which their
        labels are equal or their boxes overlap. Bleeding matches only bleeding.
        """
        return any(
            other.first <= lesion.best <= other.last
            and (
                other.label == lesion.label
                or (lesion.label != "bleeding" and box.compute_iou(other_box) >= _MIN_MATCH_IOU)
            )
            for image_index, box in lesion.boxes
            for other, other_box in self._boxes_by_image.get(image_index, ())
        )
