"""The convex outline of a view, and the masks and crops made from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from wcirs_core.pixels import RgbArray

Mask: TypeAlias = NDArray[np.uint8]
Points: TypeAlias = NDArray[np.int32]

LETTERING_BRIGHTNESS = 110


@dataclass(frozen=True)
class FieldOfView:
    """A convex outline in an image, and the rectangle that bounds it."""

    x: int
    y: int
    width: int
    height: int
    outline: tuple[tuple[int, int], ...]

    @classmethod
    def create_from_outline(cls, outline: Points) -> "FieldOfView":
        corners = tuple((x, y) for x, y in outline.tolist())
        x, y, width, height = cv2.boundingRect(outline)
        return cls(x, y, width, height, corners)

    @property
    def area(self) -> float:
        return cv2.contourArea(np.array(self.outline))

    @property
    def short_side(self) -> int:
        return min(self.width, self.height)

    @property
    def long_side(self) -> int:
        return max(self.width, self.height)

    def measure_overlap(self, other: "FieldOfView") -> float:
        """Return the area, in pixels, that lies within both outlines."""
        first, second = (np.array(field.outline, np.float32) for field in (self, other))
        if min(len(first), len(second)) < 3:
            return 0.0
        # intersectConvexConvex can fail on collinear edges, which equal outlines have.
        return float(
            cv2.intersectConvexConvex(first, second + np.array((0.013, 0.007), np.float32))[0]
        )

    def crop_image(self, image: RgbArray) -> RgbArray:
        """Return the bounding rectangle, black outside the outline, where a name may lie."""
        window = image[self.y : self.y + self.height, self.x : self.x + self.width]
        return np.asarray(cv2.copyTo(window, _create_window_mask(self)), np.uint8)

    def extract_border(self, image: RgbArray) -> RgbArray | None:
        """Return `image` with the field blacked out, or None if the border has no lettering."""
        outside = ~dilate_mask(fill_outline(np.array(self.outline), image.shape))
        border = np.asarray(cv2.copyTo(image, outside), np.uint8)
        return border if border.max() > LETTERING_BRIGHTNESS else None


@lru_cache(maxsize=16)
def _create_window_mask(field: FieldOfView) -> Mask:
    return fill_outline(np.array(field.outline) - (field.x, field.y), (field.height, field.width))


def compute_hull(points: NDArray[np.generic]) -> Points:
    """Return the convex hull of `points`, with shape (vertices, 2)."""
    return np.asarray(cv2.convexHull(points.astype(np.int32)), np.int32).reshape(-1, 2)


def fill_outline(outline: Points, shape: tuple[int, ...]) -> Mask:
    """Return a mask of `shape` that is 255 inside the convex `outline`."""
    mask = np.zeros(shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, outline.astype(np.int32), 255)
    return mask


def fill_outlines(fields: Iterable[FieldOfView], shape: tuple[int, ...]) -> Mask:
    """Return a mask of `shape` that is 255 inside any of `fields`."""
    mask = np.zeros(shape[:2], np.uint8)
    for field in fields:
        cv2.fillConvexPoly(mask, np.array(field.outline, np.int32), 255)
    return mask


def dilate_mask(mask: Mask, size: int = 7) -> Mask:
    """Dilate `mask` by a square of `size` pixels. The default covers compression blur."""
    return np.asarray(cv2.dilate(mask, np.ones((size, size), np.uint8)), np.uint8)


def open_mask(mask: Mask, size: int) -> Mask:
    """Remove the areas of `mask` that are narrower than `size` pixels, rounded up to odd."""
    kernel = np.ones((size | 1, size | 1), np.uint8)
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_OPEN, kernel, borderValue=0), np.uint8)


def sample_outline(outline: Points, offset: float, point_count: int) -> Points:
    """Return evenly spaced points along `outline`, about `offset` pixels outside it."""
    closed = np.concatenate([outline, outline[:1]])
    distances = np.r_[0, np.hypot(*np.diff(closed, axis=0).T).cumsum()]
    positions = np.linspace(0, distances[-1], point_count, endpoint=False)
    points = np.column_stack([np.interp(positions, distances, axis) for axis in closed.T])
    return offset_outline(points, outline, offset)


def offset_outline(points: NDArray[np.number], outline: Points, offset: float) -> Points:
    """Scale `points` about the centre of `outline`, so that its bounds grow by `offset` pixels."""
    centre = (outline.min(axis=0) + outline.max(axis=0)) / 2
    scale = 1 + offset / np.maximum(np.ptp(outline, axis=0) / 2, 1)
    return np.asarray(((points - centre) * scale + centre).round(), np.int32)
