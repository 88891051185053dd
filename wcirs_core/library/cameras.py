"""The camera of each image, for exams whose frames hold several views.

Every view is stored as one image, in frame order, so the image indices of cameras interleave.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wcirs_core.domain.image_origin import ImageOrigin
from wcirs_core.library.exams import Exam
from wcirs_core.library.image_store import ImageStore


class ViewMode(StrEnum):
    """How the views of one frame relate to each other."""

    CAMERAS = "cameras"
    CONSECUTIVE = "consecutive"


@dataclass(frozen=True, eq=False)
class Cameras:
    """The camera of each image of one exam."""

    indices: NDArray[np.int64]
    """The zero-based camera of each image."""
    count: int

    @property
    def mode(self) -> ViewMode:
        return ViewMode.CAMERAS if self.count > 1 else ViewMode.CONSECUTIVE

    @property
    def exposure_indices(self) -> NDArray[np.int64]:
        """The zero-based exposure of each image. Simultaneous images have the same one."""
        return np.cumsum(np.diff(self.indices, prepend=np.inf) <= 0, dtype=np.int64) - 1

    @cached_property
    def _images_by_camera(self) -> list[NDArray[np.int64]]:
        return [np.flatnonzero(self.indices == camera) for camera in range(self.count)]

    def get_camera(self, image_index: int) -> int:
        """Return the camera of `image_index`, or 0 for an image that was imported after loading."""
        return int(self.indices[image_index]) if 0 <= image_index < len(self.indices) else 0

    def get_name(self, image_index: int) -> str | None:
        """Return the camera's display name, or None if the exam has one camera."""
        return f"Camera {self.get_camera(image_index) + 1}" if self.count > 1 else None

    def get_simultaneous_images(self, image_index: int) -> list[int]:
        """Return the images exposed together with `image_index`, and itself, in camera order."""
        first = last = image_index
        while first > 0 and self.get_camera(first - 1) < self.get_camera(first):
            first -= 1
        while self.get_camera(last + 1) > self.get_camera(last):
            last += 1
        return list(range(first, last + 1))

    def get_adjacent_image(self, image_index: int, step: int) -> int:
        """Return the image `step` images from `image_index` in its camera, clamped to the exam."""
        camera_images = self._images_by_camera[self.get_camera(image_index)]
        position = int(camera_images.searchsorted(image_index)) + step
        return int(camera_images[min(max(position, 0), len(camera_images) - 1)])


def load_cameras(exam: Exam, store: ImageStore, loaded: Cameras | None = None) -> Cameras:
    """Load the cameras. `loaded` is an earlier result in the same view mode, which is extended."""
    if exam.view_count == 1:
        return Cameras(np.zeros(exam.image_count, np.int64), 1)
    indices = loaded.indices if loaded else np.zeros(0, np.int64)
    new_indices = _load_camera_column(exam, store, "view", 0, len(indices), exam.image_count)
    indices = np.concatenate([indices, new_indices])
    return Cameras(indices, int(indices.max(initial=0)) + 1)


def load_origins(exam: Exam, store: ImageStore, start: int, stop: int) -> list[ImageOrigin]:
    """Return the camera and the recorded capsule time of the images in `range(start, stop)`."""
    columns = load_origin_columns(exam, store, start, stop)
    return list(map(ImageOrigin, *(column.tolist() for column in columns)))


def load_origin_columns(
    exam: Exam, store: ImageStore, start: int, stop: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Return one array for each field of `ImageOrigin`, for `range(start, stop)`."""
    return (
        _load_camera_column(exam, store, "view", 0, start, stop),
        _load_camera_column(exam, store, "view_count", 1, start, stop),
        store.read_column("coalesce(burned_in_seconds, dicom_seconds)", start, stop),
    )


def _load_camera_column(
    exam: Exam, store: ImageStore, name: str, consecutive_value: int, start: int, stop: int
) -> NDArray[np.int64]:
    """Return the column `name`, with `consecutive_value` for consecutive views.

    `exam.view_mode` overrides the detected mode.
    """
    condition = int(exam.view_mode == ViewMode.CONSECUTIVE) if exam.view_mode else "is_consecutive"
    expression = f"iif({condition}, {consecutive_value}, {name})"
    return store.read_column(expression, start, stop).astype(np.int64)
