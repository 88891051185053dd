"""Exams scanned by a stub model with a context head."""

from dataclasses import replace

import numpy as np

from tests.support.exams import SCRIPTED_DETECTIONS, ScriptedEngine, create_stub_model
from tests.support.images import decode_image_number
from tests.support.videos import write_numbered_video
from wcirs_core.detection.detector import Detector
from wcirs_core.detection.engine import Device
from wcirs_core.detection.scanner import Scanner

IMAGE_COUNT, FIRST_DUODENAL, FIRST_CAECAL = 240, 70, 160
REDUCED_IMAGES = range(115, 160)
"""Half of the second third of the small bowel, and all of the last third."""


def create_contexts(image_indices):
    """Return the stub model's `CONTEXT_COLUMNS` for each of `image_indices`."""
    regions = np.digitize(image_indices, [FIRST_DUODENAL, FIRST_CAECAL])
    view_quality = np.where(np.isin(image_indices, REDUCED_IMAGES), 0.125, 0.875)
    return np.column_stack([view_quality, np.eye(3)[regions]]).astype(np.float32)


class ContextEngine(ScriptedEngine):
    def run_batch(self, images):
        contexts = create_contexts(list(map(decode_image_number, images)))
        return super().run_batch(images)._replace(contexts=contexts)


def create_context_scanner():
    model = create_stub_model("c" * 64)
    model = replace(model, card=model.card.model_copy(update={"has_context_head": True}))
    scanner = Scanner(model, Device.CPU)
    scanner.detector = Detector(model.card, ContextEngine(SCRIPTED_DETECTIONS), model.sha256)
    return scanner


def scan_context_exam(library, directory, **scan_arguments):
    video = write_numbered_video(directory / "context.mp4", range(IMAGE_COUNT))
    return create_context_scanner().scan(library, [video], **scan_arguments)
