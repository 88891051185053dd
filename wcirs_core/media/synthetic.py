"""Generate a synthetic capsule video for the demo, without any real image.

A camera moves along a tube with a procedural texture that includes lesion-like marks. The model is
run on it as on any exam, so no detection is guaranteed.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from wcirs_core.clinical.times import format_time
from wcirs_core.files import stage_output
from wcirs_core.media.clip import SYNTHETIC_TITLE
from wcirs_core.pixels import RgbArray
from wcirs_resources import BOLD_FONT

Plane = NDArray[np.float32]

_FIELD_SIZE, _BORDER_WIDTH = 384, 24
_TEXTURE_WIDTH, _ADVANCE_PER_IMAGE = 1024, 9  # texture pixels
_MAX_DRIFT = 110  # of the lumen from the centre, in pixels
_SECONDS_PER_IMAGE = 0.5
_MUCOSA_COLOUR = (196, 122, 76)
# Colour, radius, and the colour of the halo around it.
_LESION_STYLES = (
    ((190, 30, 26), 17, (200, 88, 60)),
    ((232, 208, 170), 20, (196, 74, 54)),
    ((132, 20, 10), 70, (160, 48, 22)),
    ((244, 232, 196), 15, (214, 160, 110)),
)


def write_synthetic_exam(
    path: Path, image_count: int = 720, checkpoint: Callable[[], None] = lambda: None
) -> None:
    """Write a deterministic MP4 to `path`. `checkpoint` is called per image, and may raise."""
    with (
        stage_output(path, replace=True) as staging_path,
        av.open(staging_path, "w", "mp4") as container,
    ):
        container.metadata["title"] = SYNTHETIC_TITLE
        stream = container.add_stream("mpeg4", 25, {"qmin": "2", "qmax": "2"})
        stream.codec_context.width = stream.codec_context.height = _FIELD_SIZE + 2 * _BORDER_WIDTH
        stream.codec_context.thread_count = 1  # so that the file's hash is deterministic
        for image_index, field in enumerate(_render_fields(image_count, np.random.default_rng(12))):
            checkpoint()
            image = _add_text_border(field, image_index * _SECONDS_PER_IMAGE)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def _render_fields(image_count: int, rng: Generator) -> Iterator[RgbArray]:
    wall = _create_wall_texture(image_count * _ADVANCE_PER_IMAGE + 1200, rng)
    coordinates = np.arange(_FIELD_SIZE + 2 * _MAX_DRIFT, dtype=np.float32) - (
        _FIELD_SIZE / 2 + _MAX_DRIFT
    )
    radius, angle = cv2.cartToPolar(*np.meshgrid(coordinates, coordinates))
    texture_x = angle * np.float32(_TEXTURE_WIDTH / (2 * np.pi))
    texture_y = 190 * np.log(460 / (radius + 12), dtype=np.float32)
    lumen = (1 - np.exp(-((radius / 85) ** 1.5))) * 0.94 + 0.06
    field_radius = radius[_MAX_DRIFT:-_MAX_DRIFT, _MAX_DRIFT:-_MAX_DRIFT]
    vignette = (1.06 - 0.4 * (field_radius / (_FIELD_SIZE / 2)) ** 2) * (
        field_radius < 0.54 * _FIELD_SIZE
    )
    for image_index in range(image_count):
        x, y = (
            round(_MAX_DRIFT * (1 + 0.95 * np.sin(image_index / time_constant)))
            for time_constant in (17, 29)
        )
        view = np.s_[y : y + _FIELD_SIZE, x : x + _FIELD_SIZE]
        advance = np.float32(image_index * _ADVANCE_PER_IMAGE + 40 * np.sin(image_index / 7))
        rotated_x = texture_x[view] + np.float32(150 * np.sin(image_index / 41))
        projected = cv2.remap(
            wall, rotated_x, texture_y[view] + advance, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP
        )
        illumination = cv2.merge([(lumen[view] * vignette).astype(np.float32)] * 3)
        yield np.asarray(cv2.multiply(projected, illumination, dtype=cv2.CV_8U), np.uint8)


def _create_wall_texture(length: int, rng: Generator) -> RgbArray:
    """Return the unrolled wall of the tube, `length` pixels long: folds, villi and marks."""
    shape = (length, _TEXTURE_WIDTH)
    fold_phase = np.arange(length, dtype=np.float32)[:, None] / 26 + 1.5 * _create_noise(
        shape, 170, rng
    )
    shade = 0.8 + 0.26 * np.sqrt(np.abs(np.sin(fold_phase))) + 0.04 * _create_noise(shape, 60, rng)
    bile = 0.04 * _create_noise(shape, 300, rng)
    wall = np.dstack(
        [
            np.full(shape, _MUCOSA_COLOUR[0], np.float32),
            _MUCOSA_COLOUR[1] * (1 + bile),
            _MUCOSA_COLOUR[2] * (1 - 2 * bile),
        ]
    )
    for index, row in enumerate(range(700, length - 900, 760)):
        colour, radius, halo = _LESION_STYLES[index % len(_LESION_STYLES)]
        column = int(rng.integers(3 * radius, _TEXTURE_WIDTH - 3 * radius))
        patch = wall[row - 3 * radius : row + 3 * radius, column - 3 * radius : column + 3 * radius]
        distance = np.hypot(*np.mgrid[-3 : 3 : 6j * radius, -3 : 3 : 6j * radius])
        noisy_distance = distance + 0.25 * _create_noise(patch.shape[:2], max(4, radius // 3), rng)
        for tint, opacity in (
            (halo, (2.3 - noisy_distance) / 1.4),
            (colour, (1.1 - noisy_distance) * 3),
        ):
            patch += opacity.clip(0, 0.92)[..., None] * (np.array(tint) - patch)
    villi = 0.03 * _create_noise(shape, 3, rng)
    return np.asarray((wall * (shade + villi)[..., None]).clip(0, 255), np.uint8)


def _create_noise(shape: tuple[int, ...], cell_size: int, rng: Generator) -> Plane:
    """Return smooth noise that wraps horizontally, with features of `cell_size` pixels."""
    coarse = rng.standard_normal((shape[0] // cell_size + 2, shape[1] // cell_size + 2), np.float32)
    coarse[:, -1] = coarse[:, 0]
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def _add_text_border(field: RgbArray, seconds: float) -> RgbArray:
    image = np.pad(field, ((_BORDER_WIDTH, _BORDER_WIDTH), (_BORDER_WIDTH, _BORDER_WIDTH), (0, 0)))
    font, white = cv2.FontFace(str(BOLD_FONT)), (255, 255, 255)
    cv2.putText(image, format_time(seconds), (4, 20), white, font, 20)
    cv2.putText(image, "SYNTHETIC", (4, len(image) - 5), white, font, 18)
    return image
