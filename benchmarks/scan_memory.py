"""Show whether a scan's memory grows with the length of the exam. Linux only.

    python benchmarks/scan_memory.py [--images 500000]

To finish in minutes, it uses 64 px images and a stub engine that flags one image in twenty.
Everything that could grow with the number of images is the production code.
"""

import argparse
import resource
import tempfile
from pathlib import Path

import av
import numpy as np

from wcirs_core.detection.detector import Detector
from wcirs_core.detection.engine import CellPredictions
from wcirs_core.detection.progress import Progress
from wcirs_core.detection.scanner import Scanner
from wcirs_core.library import Library

IMAGE_SIZE = 64
SEGMENT_LENGTH = 1000


class RandomEngine:
    name, batch_size, can_resize = "random", 32, False

    def __init__(self, class_count: int) -> None:
        self._class_count, self._rng = class_count, np.random.default_rng(0)

    def run_batch(self, images: np.ndarray) -> CellPredictions:
        count = len(images)
        return CellPredictions(
            boxes=np.tile(np.float32([8, 8, 24, 24]), (count, 1, 1)),
            scores=np.float32(self._rng.random((count, 1)) < 0.05),
            class_scores=self._rng.random((count, 1, self._class_count), np.float32),
        )


def write_video(path: Path, image_count: int) -> None:
    tissue = np.random.default_rng(0).integers(
        90, 200, (IMAGE_SIZE, IMAGE_SIZE + SEGMENT_LENGTH, 3), np.uint8
    )
    with av.open(path, "w") as video:
        stream = video.add_stream("mpeg2video", 25)
        stream.codec_context.width = stream.codec_context.height = IMAGE_SIZE
        for shift in range(SEGMENT_LENGTH):
            image = np.ascontiguousarray(tissue[:, shift : shift + IMAGE_SIZE])
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        video.mux(stream.encode())
    segment = path.read_bytes()
    with path.open("ab") as file:
        file.writelines([segment] * (image_count // SEGMENT_LENGTH - 1))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--images", type=int, default=500_000)
    image_count = parser.parse_args().images
    milestones = [image_count // 100, image_count // 10]

    def print_peak_memory(scanned_count: int) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{scanned_count:9,} images scanned: at most {peak:.0f} MB", flush=True)

    def report_milestones(progress: Progress) -> None:
        if milestones and progress.exam.scanned_count >= milestones[0]:
            print_peak_memory(milestones.pop(0))

    scanner = Scanner(single_stage=True)
    bundled_detector = scanner.detector
    card = bundled_detector.card.model_copy(update={"input_size": IMAGE_SIZE})
    scanner.detector = Detector(card, RandomEngine(len(card.classes)), bundled_detector.sha256)
    with tempfile.TemporaryDirectory() as directory, Library(directory) as library:
        write_video(video := Path(directory, "exam.mpg"), image_count)
        print_peak_memory(
            scanner.scan(library, [video], on_progress=report_milestones).scanned_count
        )


if __name__ == "__main__":
    main()
