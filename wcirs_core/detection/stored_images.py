"""Run one stage of a model on batches from an image store."""

from collections.abc import Iterable

from wcirs_core.detection.detector import Detector, ScanResults
from wcirs_core.library.image_store import ImageStore
from wcirs_core.pixels import decode_image

_MAX_BATCH_BYTES = 64 << 20


def compute_batch_size(detector: Detector, store: ImageStore, image_index: int) -> int:
    """Return the size of the batch that starts at `image_index`, limited by its decoded bytes."""
    max_batch_size = _MAX_BATCH_BYTES // store.count_decoded_bytes(image_index) + 1
    return min(detector.engine.batch_size, max_batch_size)


def scan_jpegs(detector: Detector, indexed_jpegs: Iterable[tuple[int, bytes]]) -> ScanResults:
    """Decode pairs of an image index and a JPEG, and return what a scan stores for them."""
    fields = [decode_image(jpeg, f"Image {index + 1:,}") for index, jpeg in indexed_jpegs]
    return detector.scan_images(fields, detector.card.thresholds.keep)
