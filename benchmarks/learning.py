"""Simulate a reader on some Kvasir-Capsule patients, learn from that, and test on others.

    python benchmarks/learning.py DATA --model START [--split S]

START must not have seen Kvasir-Capsule; if the file is missing, one is trained on SEE-AI alone.
Each video's frames make an exam. In `train`, the reader confirms a proposal if most of its boxed
images show a lesion, gives it the true label, rejects the rest and marks nothing that was missed.
In the other split, the reader marks every sighting, and both models are counted against those.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from natsort import natsorted

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.model import Model
from wcirs_core.detection.scanner import Scanner
from wcirs_core.domain.architecture import compute_box_bins
from wcirs_core.domain.lesion import Lesion
from wcirs_core.learning.comparison import ModelTrial, compare_models
from wcirs_core.learning.feedback import learn
from wcirs_core.library import Library, Read, Verdict
from wcirs_core.training.datasets import read_frames
from wcirs_core.training.recipe import Recipe
from wcirs_core.training.run import train

Frames = Sequence[LabelledFrame]
MAX_SIGHTING_GAP = 25  # frames of the source video


def train_base_model(frames: Frames, path: Path) -> None:
    architecture = Recipe().architecture.model_copy(update={"box_bins": compute_box_bins(160)})
    classes = Model.load().card.classes
    recipe = Recipe(
        architecture=architecture, classes=classes, input_size=160, epochs=8, backbone_rate=1
    )
    train([frame for frame in frames if frame.source == "see-ai"], path, recipe)


def iter_reads(library: Library, scanner: Scanner, frames: Frames) -> Iterator[tuple[Read, Frames]]:
    ordered = natsorted(frames, key=lambda frame: (frame.group, frame.path.name))
    for _, group_frames in groupby(ordered, lambda frame: frame.group):
        video = list(group_frames)
        exam = scanner.scan(library, [frame.path for frame in video])
        assert exam.image_count == len(video)
        yield library.read(exam, "Simulated"), video


def decide_proposals(read: Read, video: Frames) -> None:
    decided_findings = []
    for finding in read.findings():
        frame_lesions = [video[image_index].lesions for image_index, _ in finding.lesion.boxes]
        if 2 * sum(map(bool, frame_lesions)) > len(frame_lesions):
            label = Counter(label for lesions in frame_lesions for label in lesions).most_common(1)[
                0
            ][0]
            lesion = replace(finding.lesion, label=label)
            decided_findings.append(
                finding.revise_decision(verdict=Verdict.CONFIRMED, lesion=lesion)
            )
        else:
            decided_findings.append(finding.revise_decision(verdict=Verdict.REJECTED))
    read.save_findings(decided_findings)


def mark_sightings(read: Read, video: Frames) -> None:
    read.save_findings(
        [finding.revise_decision(verdict=Verdict.REJECTED) for finding in read.findings()]
    )
    sightings: list[Lesion] = []
    frame_numbers = [int(frame.path.stem.rpartition("_")[2]) for frame in video]
    for image_index, frame in enumerate(video):
        is_adjacent = sightings and sightings[-1].last == image_index - 1
        if (
            frame.lesions
            and is_adjacent
            and frame_numbers[image_index] - frame_numbers[image_index - 1] <= MAX_SIGHTING_GAP
        ):
            sightings[-1] = replace(sightings[-1], last=image_index)
        elif frame.lesions:
            sightings.append(
                Lesion(next(iter(frame.lesions)), image_index, image_index, image_index)
            )
    read.add_findings(sightings, verdict=Verdict.CONFIRMED)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    options = parser.parse_args()
    frames = read_frames(options.data)
    if not options.model.exists():
        train_base_model(frames, options.model)
    base_model = Model.load(options.model)
    assert all(data.source != "kvasir-capsule" for data in base_model.card.data)
    scanner = Scanner(base_model)
    olympus_frames = [frame for frame in frames if frame.source == "kvasir-capsule"]
    with tempfile.TemporaryDirectory() as directory:
        with Library(Path(directory, "site")) as training_library:
            for read, video in iter_reads(
                training_library,
                scanner,
                [frame for frame in olympus_frames if frame.split == "train"],
            ):
                decide_proposals(read, video)
            learning_result = learn(training_library, base_model, Path(directory, "new.wcirs"))
            verdicts = (
                finding.verdict
                for exam in learning_result.training_exams
                for finding in training_library.list_findings(exam)
            )
            print(
                f"Learned from {len(learning_result.training_exams)} patients: "
                f"{Counter(map(str, verdicts))}"
            )
        with Library(Path(directory, "others")) as test_library:
            for read, video in iter_reads(
                test_library,
                scanner,
                [frame for frame in olympus_frames if frame.split == options.split],
            ):
                mark_sightings(read, video)
            trials = [
                (
                    ModelTrial(test_library, test_library.exams(), load_detector(model)),
                    model.card.thresholds.flag,
                )
                for model in (base_model, learning_result.model)
            ]
    result = compare_models(*trials[0], *trials[1])
    print(result.model_dump_json(indent=2))


if __name__ == "__main__":
    main()
