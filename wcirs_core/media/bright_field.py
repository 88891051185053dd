"""Find one round or octagonal field of view inside a dark, lettered border, by brightness.

Import version 1 cropped every frame this way. Its image stores are resumed and rebuilt with this
module, so its results must not change.
"""

from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from wcirs_core.media.outline import (
    LETTERING_BRIGHTNESS,
    FieldOfView,
    Mask,
    Points,
    compute_hull,
    dilate_mask,
    fill_outline,
)
from wcirs_core.pixels import RgbArray

Offsets: TypeAlias = NDArray[np.float64]

_MIN_LIT_BRIGHTNESS = 32  # above the grey patches that hide names in some exports
_MIN_DIM_REDNESS = 10  # red minus blue: dim tissue is still red, and no border is
_STROKE_FRACTION = 1 / 40  # of the image's side; wider than the stroke of any lettering
_MIN_FIELD_FRACTION = 0.6  # of the image's side
_DEFAULT_FIELD_FRACTION = 0.88
_MAX_SYMMETRY_GROWTH = 1.03  # area ratio after mirroring, for a fully lit field
_MIN_SQUARE_RATIO = 0.95


def find_bright_field(image: RgbArray) -> FieldOfView:
    """Return the field of view of `image`.

    The outline contains all lit tissue. Where the edge of the field is dark, it is completed by
    symmetry, unless that would include lettering.
    """
    brightness = _compute_brightness(image)
    tissue = _find_tissue_outline(image, brightness)
    if tissue is None:
        tissue = np.array([[image.shape[1] // 2, image.shape[0] // 2]], np.int32)
    corner = np.array([image.shape[1] - 1, image.shape[0] - 1])
    if _is_complete(tissue, corner):
        centre = (tissue.min(axis=0) + tissue.max(axis=0)) / 2
        outline = _mirror_offsets(tissue - centre, centre, corner)
    else:
        offsets = np.concatenate(
            [tissue - corner / 2, _DEFAULT_FIELD_FRACTION * _sample_inscribed_arc(corner)]
        )
        outline = _mirror_offsets(offsets, corner / 2, corner)
    tissue_mask = fill_outline(tissue, image.shape)
    if corner.min() > _MIN_SQUARE_RATIO * corner.max():
        # Lettering lies only in the corners of a square image; a bright spot elsewhere is glare.
        tissue_mask |= fill_outline(
            _mirror_offsets(_sample_inscribed_arc(corner), corner / 2, corner), image.shape
        )
    added_mask = fill_outline(outline, image.shape) & ~dilate_mask(tissue_mask)
    return FieldOfView.create_from_outline(
        tissue if (brightness[added_mask > 0] > LETTERING_BRIGHTNESS).any() else outline
    )


class BrightFieldTracker:
    """Tracks the field through a video, as import version 1 did."""

    _STRIDE = 4  # pixels between the samples that are checked in each frame

    def __init__(self) -> None:
        self._field: FieldOfView | None = None
        self._shape: tuple[int, ...] = ()
        self._coarse_mask: Mask = np.zeros((), np.uint8)

    def track_field(self, image: RgbArray, is_suspect: bool = False) -> FieldOfView:
        """Return the field of the next frame. A suspect frame retains the previous field."""
        if self._field is None or image.shape != self._shape:
            return self._set_field(find_bright_field(image), image)
        if is_suspect:
            return self._field
        coarse = np.ascontiguousarray(image[:: self._STRIDE, :: self._STRIDE])
        brightness = _compute_brightness(coarse)
        is_stray = (self._coarse_mask > 0) & (brightness > LETTERING_BRIGHTNESS)
        if (tissue := _find_tissue_outline(coarse, brightness)) is not None:
            if not self._coarse_mask[tissue[:, 1], tissue[:, 0]].all():
                points = np.array(self._field.outline + find_bright_field(image).outline)
                return self._set_field(FieldOfView.create_from_outline(compute_hull(points)), image)
            is_stray &= fill_outline(tissue, coarse.shape) == 0
        # A title card or a flash may have widened the outline over the lettering.
        if is_stray.any() and (observed := find_bright_field(image)).area < 0.95 * self._field.area:
            return self._set_field(observed, image)
        return self._field

    def _set_field(self, field: FieldOfView, image: RgbArray) -> FieldOfView:
        self._field, self._shape = field, image.shape
        inside = dilate_mask(fill_outline(np.array(field.outline), image.shape), 3)
        self._coarse_mask = inside[:: self._STRIDE, :: self._STRIDE].copy()
        return field


def _is_complete(tissue: Points, corner: Points) -> bool:
    """Return whether the `tissue` outline is large and symmetric, as a fully lit field is."""
    centre = (tissue.min(axis=0) + tissue.max(axis=0)) / 2
    mirrored = _mirror_offsets(tissue - centre, centre, corner)
    is_large = np.ptp(tissue, axis=0).min() >= _MIN_FIELD_FRACTION * corner.min()
    return bool(
        is_large and cv2.contourArea(mirrored) <= _MAX_SYMMETRY_GROWTH * cv2.contourArea(tissue)
    )


def _compute_brightness(image: RgbArray) -> Mask:
    red, green, blue = cv2.split(image)
    return np.asarray(cv2.max(cv2.max(red, green), blue), np.uint8)


def _find_tissue_outline(image: RgbArray, brightness: Mask) -> Points | None:
    """Return the convex hull of the lit areas that are too broad to be lettering."""
    redness = cv2.subtract(cv2.extractChannel(image, 0), cv2.extractChannel(image, 2))
    lit = ((brightness > _MIN_LIT_BRIGHTNESS) | (redness > _MIN_DIM_REDNESS)).astype(np.uint8)
    kernel_size = int(min(lit.shape) * _STROKE_FRACTION) | 1
    opened = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((kernel_size, kernel_size), np.uint8))
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    areas = [cv2.contourArea(contour) for contour in contours]
    large_contours = [
        contour for contour, area in zip(contours, areas, strict=True) if area >= max(areas) / 20
    ]
    return compute_hull(np.concatenate(large_contours))


def _mirror_offsets(offsets: Offsets, centre: Offsets, corner: Points) -> Points:
    """Return the hull of `offsets` from `centre` under the eight symmetries of a square.

    It is clipped to `corner`, the image's bottom right pixel.
    """
    points = np.concatenate([offsets, offsets[:, ::-1]])
    mirrored = np.concatenate([points * (sx, sy) for sx in (1, -1) for sy in (1, -1)])
    return compute_hull(np.clip((mirrored + centre).round(), 0, corner))


def _sample_inscribed_arc(corner: Points) -> Offsets:
    """Return offsets along one octant of the image's inscribed circle."""
    angles = np.linspace(0, np.pi / 4, 8)
    return np.asarray(np.column_stack([np.cos(angles), np.sin(angles)]) * corner.min() / 2)
