"""The heat map of the current finding, computed in a worker process.

Importing torch in the window's process would hold the GIL, and freeze the window, for seconds.
"""

import multiprocessing
import signal
from functools import lru_cache
from multiprocessing.pool import AsyncResult, Pool
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from psygnal import Signal

from wcirs_app.state.exam_state import ExamState
from wcirs_core.detection.devices import require_torch
from wcirs_core.detection.heatmap import overlay_heatmap
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.errors import WcirsError
from wcirs_core.pixels import Box, RgbArray

if TYPE_CHECKING:
    from wcirs_core.detection.torch_engine.gradcam import GradCam


class _HeatmapRequest(NamedTuple):
    model_sha256: str
    image_index: int
    box: Box
    label: str


class HeatmapState:
    changed = Signal()

    def __init__(self, exam_state: ExamState, model_path: Path | None) -> None:
        """`model_path` is searched, besides the library, for the model that scanned the exam."""
        self._exam_state, self._model_path = exam_state, model_path
        self._worker_pool: Pool | None = None
        self._pending: tuple[_HeatmapRequest, AsyncResult[RgbArray]] | None = None
        self._result: tuple[_HeatmapRequest, RgbArray] | None = None
        self.is_enabled = False

    def toggle_heatmap(self) -> None:
        """Show or hide the heat map. Raises if torch is not installed."""
        require_torch()
        self.is_enabled = not self.is_enabled
        self.poll_heatmap()
        self.changed.emit()

    @property
    def overlay_image(self) -> RgbArray | None:
        """The current image blended with its heat map, or None until that is computed."""
        if self._result and self._result[0] == self._create_request():
            return self._result[1]
        return None

    @property
    def caption(self) -> str:
        if self._create_request() is None:
            return "Heat map: stop on an image with one of the model's boxes"
        if self.overlay_image is None:
            return "Heat map: working…"
        return "Heat map: yellow counted most towards this finding"

    def poll_heatmap(self) -> None:
        """Collect a finished result, and request the heat map of the current image."""
        if self._pending and self._pending[1].ready():
            (finished_request, result), self._pending = self._pending, None
            self.is_enabled &= result.successful()
            try:
                self._result = finished_request, result.get()
            except WcirsError as error:
                self._exam_state.message_posted.emit(f"No heat map: {error}")
            self.changed.emit()
        if not self._pending and self.overlay_image is None and (request := self._create_request()):
            # The worker ignores Ctrl+C: `close` terminates it.
            self._worker_pool = self._worker_pool or multiprocessing.get_context("spawn").Pool(
                1, signal.signal, (signal.SIGINT, signal.SIG_IGN)
            )
            image = self._exam_state.store.pixels(request.image_index)
            arguments = (self._exam_state.library.directory, self._model_path, image, request)
            self._pending = request, self._worker_pool.apply_async(_render_heatmap, arguments)

    def close(self) -> None:
        if self._worker_pool:
            self._worker_pool.terminate()

    def _create_request(self) -> _HeatmapRequest | None:
        """Return the request for the current image, or None if it has no heat map to show."""
        exam_state = self._exam_state
        finding, scan = exam_state.finding_list.current_finding, exam_state.exam.scan
        image_index = exam_state.cursor.image_index
        if not (self.is_enabled and finding and scan) or exam_state.cursor.direction:
            return None
        boxes = finding.lesion.get_boxes(image_index)
        if finding.score is None or not boxes:
            return None
        return _HeatmapRequest(scan.model_sha256, image_index, boxes[0], finding.lesion.label)


def _render_heatmap(
    library_directory: Path, model_path: Path | None, image: RgbArray, request: _HeatmapRequest
) -> RgbArray:
    grad_cam = _load_grad_cam(library_directory, model_path, request.model_sha256)
    return overlay_heatmap(image, grad_cam.compute_heatmap(image, request.box, request.label))


@lru_cache(1)
def _load_grad_cam(
    library_directory: Path, model_path: Path | None, model_sha256: str
) -> "GradCam":
    model = ModelRegistry(library_directory).load_by_hash(model_sha256, model_path)
    from wcirs_core.detection.torch_engine.gradcam import GradCam

    return GradCam(model)
