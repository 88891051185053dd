"""Synthetic frames with several views on a background of any colour."""

import csv
import random

import cv2
import numpy as np

from tests.support.images import create_field_mask, create_texture
from wcirs_core.pixels import read_image
from wcirs_resources import BOLD_FONT

NAME_COLOUR = (0, 255, 0)
WHITE = (255, 255, 255)


def compose_frame(size, placements, background=(0, 0, 0), name_position=None):
    """Paste each (image, x, y, size) as a round view into a frame of `size` (width, height)."""
    frame = np.empty((size[1], size[0], 3), np.uint8)
    frame[:] = background
    for image, x, y, view_size in placements:
        mask = create_field_mask(view_size)
        resized = cv2.resize(image, (view_size, view_size), interpolation=cv2.INTER_CUBIC)
        frame[y : y + view_size, x : x + view_size][mask] = resized[mask]
    if name_position:
        cv2.putText(frame, "DOE JANE", name_position, NAME_COLOUR, cv2.FontFace(str(BOLD_FONT)), 14)
    return frame


def compose_row(images, side=120, background=(0, 0, 0), name_position=None):
    pitch = side + 24
    placements = [(image, 12 + pitch * index, 24, side) for index, image in enumerate(images)]
    return compose_frame((pitch * len(images), side + 36), placements, background, name_position)


def create_drifting_image(index, seed=0):
    """Return the `index`th image of a camera that moves slowly over a textured wall."""
    wall = np.tile(
        cv2.resize(create_texture(48, seed), (192, 192), interpolation=cv2.INTER_CUBIC), (1, 2, 1)
    )
    offset = 7 * index % 192
    return np.ascontiguousarray(wall[:96, offset : offset + 96])


def has_name(image):
    red, green, blue = image.astype(int).transpose(2, 0, 1)
    return bool(((green - red > 80) & (green - blue > 80)).any())


def get_bounds(field):
    return field.x, field.y, field.width, field.height


def load_real_images(data_directory, count, source, has_lesions):
    """Return a seeded sample of the `val` frames of `source`."""
    with (data_directory / "frames.csv").open() as table:
        paths = [
            data_directory / row["image"]
            for row in csv.DictReader(table)
            if (row["source"], row["split"], bool(row["lesions"])) == (source, "val", has_lesions)
        ]
    return [read_image(path) for path in random.Random(1).sample(paths, count)]
