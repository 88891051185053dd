"""Check that a model's scores depend on the tissue, and not on how an image was exported.

    python benchmarks/model_shortcuts.py DATA [--split S] [--model FILE] [--video pillcam-style.mpg]

Each of DATA's SEE-AI frames is scored in two settings that differ in one thing. The video must show
the first SEE-AI frames of `test`, in order.
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.detector import Detector
from wcirs_core.detection.model import Model
from wcirs_core.detection.scanner import Scanner
from wcirs_core.library import Library
from wcirs_core.media.field import find_field
from wcirs_core.pixels import RgbArray
from wcirs_core.threads import iter_chunks
from wcirs_core.training.datasets import read_frames

FIELD_SIZE, BORDER_WIDTH = 512, 32


def simulate_export(frame: LabelledFrame, corner_count: int, text: str) -> RgbArray:
    """Return the field found in `frame` after adding a polygonal mask and a border with `text`."""
    angles = (np.arange(corner_count) + 0.5) * 2 * np.pi / corner_count
    outline = FIELD_SIZE * (0.5 + 0.535 * np.column_stack([np.cos(angles), np.sin(angles)]))
    mask = cv2.fillConvexPoly(
        np.zeros((FIELD_SIZE, FIELD_SIZE), np.uint8), outline.astype(np.int32), 255
    )
    field = cv2.copyTo(
        cv2.resize(
            frame.read_field_pixels(), (FIELD_SIZE, FIELD_SIZE), interpolation=cv2.INTER_CUBIC
        ),
        mask,
    )
    image = np.pad(field, ((BORDER_WIDTH, BORDER_WIDTH), (BORDER_WIDTH, BORDER_WIDTH), (0, 0)))
    for position in ((5, 26), (5, 66), (440, 26), (5, 570)):
        cv2.putText(image, text, position, cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255, 255, 255), 2)
    return find_field(image).crop_image(image)


def compute_scores(
    detector: Detector, sources: Sequence[object], load_pixels: Callable[..., RgbArray]
) -> np.ndarray:
    batches = iter_chunks(map(load_pixels, sources), detector.engine.batch_size)
    return np.array([score for batch in batches for score, _ in detector.predict_images(batch, 1)])


def print_comparison(name: str, first: np.ndarray, second: np.ndarray, threshold: float) -> None:
    change, before, after = second - first, first >= threshold, second >= threshold
    print(
        f"{name}: mean change {change.mean():+.3f}, median size {np.median(abs(change)):.3f}, "
        f"{before.sum()} then {after.sum()} of {len(first)} flagged, "
        f"same verdict on {(before == after).mean():.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--video", type=Path)
    options = parser.parse_args()
    scanner = Scanner(Model.load(options.model))
    detector, threshold = scanner.detector, scanner.detector.card.thresholds.flag
    pillcam_frames = [frame for frame in read_frames(options.data) if frame.source == "see-ai"]
    frames = [frame for frame in pillcam_frames if frame.split == options.split]

    def score_exports(corner_count: int, text: str) -> np.ndarray:
        return compute_scores(
            detector, frames, partial(simulate_export, corner_count=corner_count, text=text)
        )

    baseline_scores = score_exports(64, "")
    print_comparison("Round to octagonal", baseline_scores, score_exports(8, ""), threshold)
    print_comparison(
        "No text to corner text", baseline_scores, score_exports(64, "01:23:45"), threshold
    )
    if options.video:
        with tempfile.TemporaryDirectory() as directory, Library(directory) as library:
            exam = scanner.scan(library, [options.video])
            stills = [frame for frame in pillcam_frames if frame.split == "test"][
                : exam.image_count
            ]
            with library.images(exam) as store:
                video_scores = compute_scores(detector, range(exam.image_count), store.pixels)
        print_comparison(
            "Stills to video",
            compute_scores(detector, stills, LabelledFrame.read_field_pixels),
            video_scores,
            threshold,
        )


if __name__ == "__main__":
    main()
