"""Time a whole scan against Ultralytics' predict, on one video and in one run.

    python benchmarks/scan_speed.py exam.mp4 [--device cuda] [--model FILE | --paper] [--data DATA]

Use a video without repeated frames. The scan is timed from the file to findings in SQLite, with
its first stage alone and with both stages, and each baseline from the file to boxes in memory.
Model loading is excluded. Each runs in a separate process, because importing Ultralytics changes
the thread settings of OpenCV and torch.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from wcirs_core.clinical.lesions import MODEL_LABELS
from wcirs_core.detection.engine import CellPredictions, Device
from wcirs_core.detection.model import Model
from wcirs_core.domain.architecture import Architecture, Scale
from wcirs_core.domain.model_card import ModelCard, SplitMetrics, Thresholds
from wcirs_core.threads import CPU_COUNT

BASELINE_SECONDS = 10
"""A baseline stops after this time, so that a video can be long enough for a GPU."""


class ReplayEngine:
    """Returns the recorded outputs of one batch, to isolate the work outside the network."""

    name, batch_size, can_resize = "none", 32, False

    def __init__(self, cells: CellPredictions) -> None:
        self._cells = cells

    def run_batch(self, images: np.ndarray) -> CellPredictions:
        return self._cells.select_images(slice(len(images)))


def write_paper_model(path: Path) -> None:
    """Write an untrained scale m model at 640 px with all five components."""
    from wcirs_core.network.detector import Network
    from wcirs_core.training.export import export_model

    card = ModelCard(
        name="paper",
        classes=MODEL_LABELS,
        input_size=640,
        architecture=Architecture(scale=Scale.M),
        thresholds=Thresholds(flag=0.5, keep=0.25),
    )
    export_model(Network(card.architecture, len(card.classes)), card).save(path)


def abort_on_warning(warning: str) -> None:
    raise SystemExit(warning)


def time_scan(
    video: Path, model: Path | None, device: Device, single_stage: bool, skip_network: bool = False
) -> float:
    """Return images per second, or with `skip_network` the CPU milliseconds per image."""
    from wcirs_core.detection.detector import Detector
    from wcirs_core.detection.scanner import Scanner
    from wcirs_core.library import Library
    from wcirs_core.media.video import open_video
    from wcirs_core.pixels import resize_square

    scanner = Scanner(Model.load(model), device, abort_on_warning, single_stage=single_stage)
    card, engine = scanner.detector.card, scanner.detector.engine
    frames = islice(open_video(video).decode_frames(), ReplayEngine.batch_size)
    images = np.stack([resize_square(frame.pixels, card.input_size) for frame in frames])
    cells = engine.run_batch(images)
    if not single_stage:
        scanner.detector.second_stage.load_detector().engine.run_batch(images)
    if skip_network:
        scanner.detector = Detector(card, ReplayEngine(cells), scanner.detector.sha256)
    with tempfile.TemporaryDirectory() as directory, Library(directory) as library:
        wall_seconds, cpu_seconds = time.perf_counter(), time.process_time()
        exam = scanner.scan(library, [video])
        wall_seconds, cpu_seconds = (
            time.perf_counter() - wall_seconds,
            time.process_time() - cpu_seconds,
        )
    if exam.frame_count != exam.scanned_count:
        raise SystemExit("The video repeats frames, which would inflate the scan speed.")
    return (
        1000 * cpu_seconds / exam.scanned_count
        if skip_network
        else exam.scanned_count / wall_seconds
    )


def time_baseline(
    video: Path, scale: Scale, size: int, device: Device, exported: bool = False
) -> float:
    """Return the images per second of stock YOLOv12, whose random weights produce no boxes."""
    import cv2
    import torch
    from ultralytics import YOLO

    with tempfile.TemporaryDirectory() as directory:
        model = YOLO(f"yolo12{scale}.yaml")
        if exported:
            model.save(Path(directory, "peer.pt"))
            model = YOLO(
                YOLO(Path(directory, "peer.pt")).export(format="openvino", imgsz=size), "detect"
            )
        settings = {"imgsz": size, "device": device.value, "verbose": False}
        model.predict(np.zeros((size, size, 3), np.uint8), **settings)
        # Restore the thread counts that Ultralytics has reduced.
        torch.set_num_threads(CPU_COUNT)
        cv2.setNumThreads(CPU_COUNT)
        results = model.predict(video, stream=True, **settings)
        next(results)  # excludes its start-up, which would weigh more in a short run
        start = time.perf_counter()
        deadline = start + BASELINE_SECONDS
        image_count = sum(1 for _ in takewhile(lambda _: time.perf_counter() < deadline, results))
        return image_count / (time.perf_counter() - start)


def measure_accuracy(
    data_directory: Path, split: str, path: Path | None, device: Device | None
) -> list[SplitMetrics]:
    """Return the metrics on the engine for `device`, or on fp32 torch if it is None."""
    from wcirs_core.detection.detector import Detector, SecondStage
    from wcirs_core.detection.devices import load_detector
    from wcirs_core.detection.torch_engine import TorchEngine, load_stages
    from wcirs_core.evaluation.scoring import score_frames, summarise_splits
    from wcirs_core.training.datasets import read_frames

    def load_reference(stage: Model, second_stage: SecondStage | None = None) -> Detector:
        return Detector(stage.card, TorchEngine(load_stages(stage), "cpu"), "", second_stage)

    model = Model.load(path)
    if device:
        detector = load_detector(model, device, abort_on_warning)
    else:
        spec = model.card.second_stage
        second_stage = spec and SecondStage(spec, lambda: load_reference(model.second_stage))
        detector = load_reference(model, second_stage)
    frames = [frame for frame in read_frames(data_directory) if frame.split == split]
    return summarise_splits(score_frames(detector, frames), model.card.thresholds.flag)


def run_in_subprocess(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def compare_speed(video: Path, model: Path | None, device: Device, round_count: int) -> None:
    card = Model.load(model).card
    scale = Scale.N if card.architecture.scale is Scale.T else card.architecture.scale
    baseline_call = (time_baseline, video, scale, card.input_size, device)
    scan_calls = {"first stage": (time_scan, video, model, device, True)}
    if card.second_stage:
        scan_calls["both stages"] = (time_scan, video, model, device, False)
    calls = scan_calls | {f"YOLOv12{scale}, predict": baseline_call}
    if device is Device.CPU:
        calls[f"YOLOv12{scale}, OpenVINO export"] = (*baseline_call, True)
    round_speeds = [
        {name: run_in_subprocess(*call) for name, call in calls.items()} for _ in range(round_count)
    ]
    speeds = {
        name: statistics.median(speed_by_name[name] for speed_by_name in round_speeds)
        for name in calls
    }
    for name, speed in speeds.items():
        ratios = ", ".join(f"{stages} {speeds[stages] / speed:.1f}x" for stages in scan_calls)
        print(f"{name:28}{speed:7.1f} images/s   {'' if name in scan_calls else ratios}")
    if device is Device.CPU:
        overhead = run_in_subprocess(time_scan, video, model, device, True, True)
        print(f"Outside the first stage's network: {overhead:.2f} core-ms an image")


def compare_accuracy(data_directory: Path, split: str, model: Path | None, device: Device) -> None:
    results = (
        run_in_subprocess(measure_accuracy, data_directory, split, model, device)
        for device in (device, None)
    )
    for engine, reference in zip(*results, strict=True):
        print(
            f"{engine.source}: AUC {engine.auc:.4f} (fp32 {reference.auc:.4f}), "
            f"sensitivity {engine.sensitivity:.1%} (fp32 {reference.sensitivity:.1%}), "
            f"specificity {engine.specificity:.1%} (fp32 {reference.specificity:.1%}), "
            "sensitivity at the paper's specificity "
            f"{engine.sensitivity_at_paper_specificity:.1%} "
            f"(fp32 {reference.sensitivity_at_paper_specificity:.1%})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("video", type=Path)
    parser.add_argument(
        "--device", type=Device, choices=[Device.CPU, Device.CUDA], default=Device.CPU
    )
    model_options = parser.add_mutually_exclusive_group()
    model_options.add_argument("--model", type=Path, help="in place of the bundled model")
    model_options.add_argument(
        "--paper", action="store_true", help="the paper's size, against YOLOv12m"
    )
    parser.add_argument(
        "--data", type=Path, help="a data set on which to compare the engine with fp32"
    )
    parser.add_argument("--split", default="val")
    parser.add_argument("--rounds", type=int, default=3, help="0 leaves out the timing")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        model = options.model
        if options.paper:
            run_in_subprocess(write_paper_model, model := Path(directory, "paper.wcirs"))
        if options.rounds:
            compare_speed(options.video, model, options.device, options.rounds)
        if options.data:
            compare_accuracy(options.data, options.split, model, options.device)


if __name__ == "__main__":
    main()
