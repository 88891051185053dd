"""Boxes and in-memory images, which are always RGB, with their encoding and resizing."""

from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from wcirs_core.environment import MAX_IMAGE_SIZE
from wcirs_core.errors import InvalidInputError
from wcirs_core.files import stage_output

RgbArray: TypeAlias = NDArray[np.uint8]
"""Height x width x RGB."""


class Box(NamedTuple):
    """A rectangle by its corners, in pixels."""

    x1: float
    y1: float
    x2: float
    y2: float

    @property
    def area(self) -> float:
        return (self.x2 - self.x1) * (self.y2 - self.y1)

    def compute_iou(self, other: "Box") -> float:
        """Return the intersection over union of this box and `other`."""
        width = min(self.x2, other.x2) - max(self.x1, other.x1)
        height = min(self.y2, other.y2) - max(self.y1, other.y1)
        if width <= 0 or height <= 0:
            return 0.0
        return width * height / (self.area + other.area - width * height)

    def shift_by(self, dx: float, dy: float) -> "Box":
        return Box(self.x1 + dx, self.y1 + dy, self.x2 + dx, self.y2 + dy)

    def scale_by(self, sx: float, sy: float) -> "Box":
        return Box(self.x1 * sx, self.y1 * sy, self.x2 * sx, self.y2 * sy)

    def clip_to_image(self, width: float, height: float) -> "Box":
        """Return the part within an image of `width` x `height`. It may have no area."""
        limits = (width, height, width, height)
        return Box(
            *(min(max(corner, 0), limit) for corner, limit in zip(self, limits, strict=True))
        )

    def round_corners(self) -> "Box":
        """Return the box with its coordinates rounded to 0.1 pixel."""
        return Box(*(round(corner, 1) for corner in self))


def require_size(width: int, height: int, name: str) -> None:
    """Raise InvalidInputError, naming `name`, if `width` or `height` exceeds MAX_IMAGE_SIZE."""
    if max(width, height) > MAX_IMAGE_SIZE:
        raise _create_size_error(f"{name} ({width:,} x {height:,})")


def _create_size_error(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"{name} is larger than the limit of {MAX_IMAGE_SIZE:,} pixels a side."
    )


def encode_jpeg(pixels: RgbArray, quality: int = 95) -> bytes:
    """Encode `pixels` without chroma subsampling, since 4:2:0 desaturates small red spots."""
    options = [
        *(cv2.IMWRITE_JPEG_QUALITY, quality),
        *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
    ]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def decode_image(data: bytes | NDArray[np.uint8], name: str = "The image") -> RgbArray:
    """Decode the bytes of an image file to 8-bit RGB. `name` identifies it in errors."""
    if not len(data):
        raise InvalidInputError(f"{name} is empty.")
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:  # OPENCV_IO_MAX_IMAGE_PIXELS, which is checked before decoding
        raise _create_size_error(name) from None
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise InvalidInputError(f"{name} is not a picture that can be read.")
    require_size(pixels.shape[1], pixels.shape[0], name)
    if pixels.dtype == np.uint16:
        pixels = np.right_shift(pixels, estimate_bit_depth(pixels) - 8)
    return np.asarray(pixels, np.uint8)


def estimate_bit_depth(samples: NDArray[Any]) -> int:
    """Return how many bits of the 16-bit `samples` are in use: 8, 10, 12, 14 or 16.

    Exporters store a sensor's samples unscaled, and the file does not say so. A capsule controls
    its exposure, so the brightest sample is taken to exceed a quarter of the sensor's range.
    """
    if not (samples % 257).any():  # 8-bit samples scaled to the full range, however dark
        return 16
    used_bits = int(samples.max()).bit_length()
    return max(8, used_bits + used_bits % 2)


def read_image(path: Path) -> RgbArray:
    # cv2.imread cannot open non-ASCII paths on Windows.
    return decode_image(path.read_bytes(), path.name)


def require_image_suffix(path: Path) -> None:
    """Raise InvalidInputError unless `write_image` supports the suffix of `path`."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InvalidInputError(f"{path.name} must end in .png or .jpg.")


def write_image(path: Path, pixels: RgbArray, replace: bool = False) -> None:
    """Write `pixels` atomically, as PNG or JPEG according to the suffix of `path`."""
    require_image_suffix(path)
    encoded = cv2.imencode(path.suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1]
    with stage_output(path, replace) as staging_path:
        staging_path.write_bytes(encoded.tobytes())


def resize_square(pixels: RgbArray, size: int) -> RgbArray:
    """Resize `pixels` to a network input of `size` x `size`, for both training and scanning."""
    for step_size in _list_resize_steps(max(pixels.shape[:2]), size):
        pixels = np.asarray(cv2.resize(pixels, (step_size, step_size)), np.uint8)
    return pixels


def compute_resize_weights(height: int, width: int, size: int) -> list[NDArray[np.float32]]:
    """Return `resize_square` as two matrices for a GPU: `vertical @ channel @ horizontal.T`."""
    matrices = [np.eye(length, dtype=np.float32) for length in (height, width)]
    for step_size in _list_resize_steps(max(height, width), size):
        matrices = [
            np.asarray(cv2.resize(matrix, (matrix.shape[1], step_size)), np.float32)
            for matrix in matrices
        ]
    return matrices


def _list_resize_steps(source_size: int, size: int) -> list[int]:
    """Return the sizes of successive bilinear resizes from `source_size` to `size`.

    One bilinear resize aliases the villi once it skips source pixels. Halving averages all pixels,
    and is several times as fast as `cv2.INTER_AREA` at a fractional ratio.
    """
    sizes = [size]
    while source_size > 1.6 * sizes[0]:
        sizes.insert(0, 2 * sizes[0])
    return sizes
