import csv

import cv2
import numpy as np
import pytest

from tests.support.images import create_texture
from wcirs_core.media.lettering import erase_boxes, find_lettering, find_static_lettering
from wcirs_core.pixels import read_image
from wcirs_resources import BOLD_FONT


def draw_text(image, colour, font_size, position=(40, 150)):
    """Return a copy of `image` with a name on it, and the mask of the name's pixels."""
    glyphs = np.zeros(image.shape[:2], np.uint8)
    cv2.putText(glyphs, "Doe JANE", position, 255, cv2.FontFace(str(BOLD_FONT)), font_size)
    return np.where(glyphs[..., None] > 127, np.uint8(colour), image), glyphs > 127


@pytest.mark.parametrize("font_size", [12, 24, 70])
@pytest.mark.parametrize(
    "colour", [(255, 255, 255), (0, 0, 0), (0, 255, 0), (255, 0, 0), (0, 0, 200)]
)
def test_find_lettering_covers_text_and_little_else(colour, font_size):
    image, is_text = draw_text(create_texture(450), colour, font_size)
    is_masked = erase_boxes(np.ones_like(image), find_lettering(image))[..., 0] == 0
    assert is_masked[is_text].all()
    assert is_masked.sum() < (font_size + 24) * (7 * font_size + 24)


def test_find_lettering_ignores_lesions_bubbles_and_highlights():
    image = create_texture(300).copy()
    cv2.circle(image, (80, 80), 18, (150, 10, 10), -1)
    for x, y, radius in ((60, 170, 14), (95, 150, 8), (130, 185, 18), (175, 160, 11)):
        cv2.circle(image, (x, y), radius, (240, 230, 200), 1, cv2.LINE_AA)
        cv2.circle(image, (x, 240), 4, (255, 255, 255), -1, cv2.LINE_AA)
    assert find_lettering(image) == []


def test_find_static_lettering_covers_text_hidden_on_one_image():
    backgrounds = [
        np.full((224, 224, 3), 255, np.uint8),
        *(create_texture(224, seed) for seed in range(5)),
    ]
    samples = [draw_text(background, (255, 255, 255), 16) for background in backgrounds]
    images, is_text = [image for image, _ in samples], samples[0][1]
    assert find_lettering(images[0]) == []
    assert not erase_boxes(images[0], find_static_lettering(images))[is_text].any()


@pytest.mark.parametrize("shape", [(1, 1, 3), (7, 300, 3), (33, 41, 3)])
def test_find_lettering_accepts_any_size(shape):
    assert find_lettering(np.full(shape, 128, np.uint8)) == []


def test_find_lettering_rarely_masks_real_frames(capsule_data_directory):
    with (capsule_data_directory / "frames.csv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table) if row["split"] == "val"][::8]
    # The corners of some frames have text.
    frames = (read_image(capsule_data_directory / row["image"])[24:-24, 24:-24] for row in rows)
    assert sum(bool(find_lettering(frame)) for frame in frames) <= 0.015 * len(rows)
