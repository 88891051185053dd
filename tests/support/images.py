"""Synthetic images that encode an integer in their pixels."""

from functools import cache

import cv2
import numpy as np

from wcirs_core.clinical.times import format_time
from wcirs_resources import BOLD_FONT

INDEX_BIT_COUNT = 12


@cache
def create_texture(size, seed=0):
    noise = np.random.default_rng(seed).normal(0, 14, (size // 6, size // 6, 1)).astype(np.float32)
    smooth = cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC)[..., None]
    return (smooth + np.array([170, 110, 70])).clip(0, 255).astype(np.uint8)


def _get_bit_slice(bit, image_size):
    cell_size = image_size // 8
    return np.s_[
        (2 + bit // 4) * cell_size : (3 + bit // 4) * cell_size,
        (2 + bit % 4) * cell_size : (3 + bit % 4) * cell_size,
    ]


def create_numbered_image(number, size=96):
    """Return a textured image with `number` encoded in a grid of light and dark cells."""
    image = np.roll(create_texture(size), (7 * number, 11 * number), (0, 1))
    for bit in range(INDEX_BIT_COUNT):
        image[_get_bit_slice(bit, size)] = (230, 190, 150) if number >> bit & 1 else (90, 50, 30)
    return image


def decode_image_number(image):
    """Return the number that `create_numbered_image` encoded, even after lossy compression."""
    square = cv2.resize(image, (96, 96), interpolation=cv2.INTER_AREA)
    return sum(
        int(square[_get_bit_slice(bit, 96)][3:-3, 3:-3, 1].mean() > 120) << bit
        for bit in range(INDEX_BIT_COUNT)
    )


def create_field_mask(size, shape="round"):
    y, x = np.abs(np.mgrid[:size, :size] - (size - 1) / 2)
    return np.hypot(x, y) < 0.543 * size if shape == "round" else x + y < 0.83 * size


def add_text_border(field, seconds=None, text_colour=(255, 255, 255)):
    """Return `field` in a 576 px frame, with a name that overlaps the field's bounding box."""
    image = np.zeros((576, 576, 3), np.uint8)
    image[32:544, 32:544] = cv2.resize(field, (512, 512)) * create_field_mask(512)[..., None]
    font = cv2.FontFace(str(BOLD_FONT))
    cv2.putText(image, "Name", (5, 66), (255, 255, 255), font, 27)
    cv2.putText(image, "Capsule", (5, 570), (255, 255, 255), font, 27)
    if seconds is not None:
        cv2.putText(image, format_time(seconds), (5, 28), text_colour, font, 27)
    return image


def has_burned_in_text(image):
    return bool((image.min(axis=2) > 200).any())


def write_test_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), image[..., ::-1])[1].tobytes())
    return path
