"""Measure how much drawn lettering is masked on single real frames, and how much else is.

Usage: python benchmarks/lettering.py DATA_DIRECTORY [--split val] [--frames 500]
"""

import argparse
import csv
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from wcirs_core.media.lettering import erase_boxes, find_lettering
from wcirs_core.pixels import RgbArray, decode_image, encode_jpeg, read_image
from wcirs_resources import BOLD_FONT, REGULAR_FONT

TEXTS = ("DOE JANE", "Doe, John", "SURNAME^GIVEN", "ID 4471902", "Müller Anna", "03/11/1954")
TEXT_COLOURS = {
    "white": (255, 255, 255),
    "black": (0, 0, 0),
    "yellow": (255, 255, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "red": (255, 0, 0),
    "grey": (160, 160, 160),
}
SIZES = (224, 336, 512)


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as table:
        return list(csv.DictReader(table))


def load_frame(path: Path, size: int) -> RgbArray:
    """Return the frame at `size`, without the corners, where some frames have text."""
    frame = cv2.resize(read_image(path), (size, size), interpolation=cv2.INTER_CUBIC)
    centre, radius = (size // 2, size // 2), round(0.543 * size)
    return cv2.copyTo(frame, cv2.circle(np.zeros((size, size), np.uint8), centre, radius, 255, -1))


def find_mask(image: RgbArray) -> np.ndarray:
    boxes = find_lettering(decode_image(encode_jpeg(image, quality=85)))
    return erase_boxes(np.ones_like(image), boxes)[..., 0] == 0


def measure_coverage(frame: RgbArray, colour: tuple[int, int, int], rng: Generator) -> float:
    """Draw text at a random position, and return the fraction of its pixels that is masked."""
    size = len(frame)
    font_size = int(rng.integers(11, max(size // 14, 18)))
    font = ImageFont.truetype(rng.choice([REGULAR_FONT, BOLD_FONT]), font_size)
    layer, image = Image.new("L", (size, size)), Image.fromarray(frame)
    position = rng.uniform((0.35, 0.15), (0.65, 0.85)) * size
    ImageDraw.Draw(layer).text(tuple(position), rng.choice(TEXTS), 255, font, "mm")
    image.paste(colour, mask=layer)
    return float(find_mask(np.array(image))[np.array(layer) > 64].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--frames", type=int, default=500)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    directory = options.data_directory
    rows = read_rows(directory / "frames.csv") + read_rows(directory / "context.csv")
    names = [row["image"] for row in rows if row["split"] == options.split]
    names = rng.choice(names, min(options.frames, len(names)), replace=False).tolist()
    boxes = [row for row in read_rows(directory / "boxes.csv") if row["image"] in names]
    masked_fractions, touched_box_count = [], 0
    coverages: dict[str, list[float]] = {name: [] for name in TEXT_COLOURS}
    for index, name in enumerate(names):
        frame = load_frame(directory / name, SIZES[index % len(SIZES)])
        mask = find_mask(frame)
        masked_fractions.append(mask.mean())
        for box in (row for row in boxes if row["image"] == name):
            corners = (float(box[key]) * len(frame) / 224 for key in ("x1", "y1", "x2", "y2"))
            x1, y1, x2, y2 = map(round, corners)
            touched_box_count += mask[y1:y2, x1:x2].any()
        colour_name = list(TEXT_COLOURS)[index % len(TEXT_COLOURS)]
        coverages[colour_name].append(measure_coverage(frame, TEXT_COLOURS[colour_name], rng))
    print(f"Frames with a false mask: {np.count_nonzero(masked_fractions)} of {len(names)}")
    print(f"Largest false mask: {max(masked_fractions):.1%} of its frame")
    print(f"Lesion boxes touched: {touched_box_count} of {len(boxes)}")
    for colour_name, values in coverages.items():
        covered_count, missed_count = sum(np.array(values) >= 0.95), sum(np.array(values) < 0.5)
        print(
            f"{colour_name}: of {len(values)} texts, {covered_count} are at least 95% masked "
            f"and {missed_count} under 50%"
        )


if __name__ == "__main__":
    main()
