"""Exams with known findings, from a stub engine that decodes each image's index."""

from dataclasses import replace
from functools import cache

import numpy as np

from tests.support.images import decode_image_number
from tests.support.videos import write_numbered_video
from wcirs_core.detection.detector import Detector
from wcirs_core.detection.engine import CellPredictions, Device
from wcirs_core.detection.model import Model
from wcirs_core.detection.scanner import Scanner
from wcirs_core.domain.model_card import Thresholds

SCRIPTED_DETECTIONS = {
    **dict.fromkeys((5, 6, 8), ("erosion", 0.7)),
    7: ("erosion", 0.95),
    20: ("bleeding", 0.6),
    30: ("erythema", 0.3),  # above the keep threshold, below the flag threshold
    **dict.fromkeys((40, 43), ("angiodysplasia", 0.8)),
    59: ("erosion", 0.55),
}
EXPECTED_FINDINGS = [
    ("erosion", 5, 8, 7),
    ("bleeding", 20, 20, 20),
    ("angiodysplasia", 40, 43, 40),
    ("erosion", 59, 59, 59),
]


@cache
def create_stub_model(sha256="a" * 64):
    model = Model.load()
    card = model.card.remove_second_stage().model_copy(
        update={"thresholds": Thresholds(flag=0.5, keep=0.2), "has_context_head": False}
    )
    return replace(model, card=card, sha256=sha256)


class ScriptedEngine:
    """Predicts the (label, score) that `detections` maps each image's index to."""

    name = "numbers"
    batch_size = 7
    can_resize = False

    def __init__(self, detections):
        self.detections = detections
        self.processed_indices = []

    def run_batch(self, images):
        classes = create_stub_model().card.classes
        image_indices = [decode_image_number(image) for image in images]
        self.processed_indices += image_indices
        predictions = [
            self.detections.get(image_index, ("erosion", 0.01)) for image_index in image_indices
        ]
        input_size = images.shape[1]
        return CellPredictions(
            boxes=np.tile(
                np.float32([0.25, 0.625, 0.5, 0.875]) * input_size, (len(predictions), 1, 1)
            ),
            scores=np.float32([[score] for _, score in predictions]),
            class_scores=np.float32(
                [[[name == label for name in classes]] for label, _ in predictions]
            ),
        )


def create_scripted_scanner(detections=SCRIPTED_DETECTIONS, sha256="a" * 64):
    model = create_stub_model(sha256)
    scanner = Scanner(model, Device.CPU)
    scanner.detector = Detector(model.card, ScriptedEngine(detections), sha256)
    return scanner


def scan_numbered_exam(library, directory, images=60):
    return create_scripted_scanner().scan(
        library, [write_numbered_video(directory / "numbered.mp4", range(images))]
    )


def summarise_findings(findings):
    """Return (label, first, last, best) for each finding."""
    return [
        (finding.lesion.label, finding.lesion.first, finding.lesion.last, finding.lesion.best)
        for finding in findings
    ]
