"""Import and scan an exam concurrently.

One thread imports the files into the image store, worker threads run batches from the store through
the first stage, and the calling thread commits the detections in image order. `rescoring` follows.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wcirs_core.control import Control
from wcirs_core.detection.detector import Detector
from wcirs_core.detection.devices import load_detector, should_run_on_gpu
from wcirs_core.detection.engine import Device, WarningCallback, log_warning
from wcirs_core.detection.model import Model
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.detection.progress import Progress, ProgressCallback, ThroughputEstimator
from wcirs_core.detection.regrouping import regroup_by_manual_timing, replay_detections
from wcirs_core.detection.rescoring import rescore_exam
from wcirs_core.detection.stored_images import compute_batch_size, scan_jpegs
from wcirs_core.domain.enums import SecondStageState
from wcirs_core.domain.image_origin import ImageOrigin
from wcirs_core.domain.lesion import Detection
from wcirs_core.errors import InvalidStateError
from wcirs_core.library import Exam, Library
from wcirs_core.library.cameras import load_origins
from wcirs_core.library.importer import import_exam
from wcirs_core.library.repair import repair_store
from wcirs_core.library.source import ExamSource, open_source, reopen_source
from wcirs_core.media.recordings import Recording, find_recording
from wcirs_core.threads import WORKER_COUNT

POLL_SECONDS = 0.02


class ScanBatch(NamedTuple):
    """The model's outputs for consecutive images from index `start`, and their cuts and origins."""

    start: int
    detections: list[list[Detection]]
    contexts: NDArray[np.float32] | None
    cuts: set[int]
    origins: list[ImageOrigin]


def iter_scan_batches(
    library: Library, exam: Exam, detector: Detector, import_future: Future[None], control: Control
) -> Generator[ScanBatch]:
    """Yield the unscanned images of `exam` in order, until the import ends and none remains."""
    start = available_count = exam.scanned_count
    pending_batches = deque[Future[ScanBatch]]()
    workers = ThreadPoolExecutor(WORKER_COUNT, "scan")
    try:
        with library.images(exam) as store:
            while True:
                control.check_interrupt()
                has_import_ended = import_future.done()  # read first, so that no image is missed
                while len(pending_batches) <= WORKER_COUNT:
                    # The store is committed first, and is much cheaper to poll than the exam.
                    if available_count <= start < store.count_images():
                        available_count = library.exam(exam.id).image_count
                    if start >= available_count:
                        break
                    stop = min(available_count, start + compute_batch_size(detector, store, start))
                    jpegs, cuts = store.read_jpegs(start, stop), store.find_cuts(start, stop)
                    origins = load_origins(exam, store, start, stop)
                    pending_batches.append(
                        workers.submit(_detect_batch, detector, start, jpegs, cuts, origins)
                    )
                    start = stop
                if pending_batches:
                    if wait([pending_batches[0]], POLL_SECONDS).done:
                        yield pending_batches.popleft().result()
                elif has_import_ended:
                    return
                else:
                    wait([import_future], POLL_SECONDS)
    finally:
        workers.shutdown(cancel_futures=True)


def _detect_batch(
    detector: Detector,
    start: int,
    jpegs: Sequence[bytes],
    cuts: set[int],
    origins: list[ImageOrigin],
) -> ScanBatch:
    detections, contexts = scan_jpegs(detector, enumerate(jpegs, start))
    return ScanBatch(start, detections, contexts, cuts, origins)


class Scanner:
    """Scans any number of exams with one loaded model, by default the bundled model."""

    def __init__(
        self,
        model: Model | None = None,
        device: Device = Device.AUTO,
        on_warning: WarningCallback = log_warning,
        *,
        single_stage: bool = False,
        rescan: bool | None = None,
        defer_second_stage: Callable[[Exam], object] | None = None,
    ) -> None:
        """Select the device. `on_warning` receives non-fatal problems, such as a GPU failure.

        `single_stage` leaves out the model's second stage. `rescan` is whether `scan` replaces
        another model's finished scan; by default it does only if `model` is given. If
        `defer_second_stage` is given, a scan passes it the exam instead of running the second
        stage, and the caller calls `run_second_stage` later.
        """
        self._is_single_stage, self._defer_second_stage = single_stage, defer_second_stage
        self._should_rescan = model is not None if rescan is None else rescan
        self._model, self._on_warning = model or Model.load(), on_warning
        self._device = Device.CUDA if should_run_on_gpu(self._model, device) else Device.CPU

    @cached_property
    def detector(self) -> Detector:
        """The detector, which is loaded on first use."""
        return load_detector(self._model, self._device, self._on_warning)

    def scan(
        self,
        library: Library,
        paths: Iterable[Path | str],
        control: Control | None = None,
        on_progress: ProgressCallback = lambda progress: None,
    ) -> Exam:
        """Import `paths` as one exam and scan it, skipping work that is already complete."""
        control = control or Control()
        recording = find_recording([Path(path) for path in paths], control.check_interrupt)
        return self.scan_recording(library, recording, control, on_progress)

    def scan_recording(
        self,
        library: Library,
        recording: Recording,
        control: Control | None = None,
        on_progress: ProgressCallback = lambda progress: None,
    ) -> Exam:
        """Import and scan one result of `find_recordings`, skipping completed work."""
        control = control or Control()
        source = open_source(library, recording, control)
        return self._run_stages(library, source, self._should_rescan, control, on_progress)

    def resume_scan(
        self,
        library: Library,
        exam: Exam,
        control: Control | None = None,
        on_progress: ProgressCallback = lambda progress: None,
    ) -> Exam:
        """Finish scanning `exam`, or rescan it if it was scanned with another model.

        The source files are needed only if the import is unfinished.
        """
        control = control or Control()
        source = ExamSource([], exam.source_hash, exam.name)
        if not library.exam(exam.id).is_import_finished:
            source = reopen_source(library, exam, control)
        return self._run_stages(library, source, True, control, on_progress)

    def run_second_stage(
        self,
        library: Library,
        exam: Exam,
        control: Control | None = None,
        on_progress: ProgressCallback = lambda progress: None,
    ) -> Exam:
        """Run or resume the second stage of `exam`, unless it has finished.

        If another model ran the first stage, that model must be in the library's registry.
        """
        with library.store_files.lock_store(exam.source_hash):
            exam = library.exam(exam.id)
            if not (exam.scan and exam.is_scanned and exam.second_stage):
                raise InvalidStateError(
                    f"Exam {exam.id} has no finished scan by a model with a second stage."
                )
            if exam.can_run_second_stage:
                if self.has_same_model(exam):
                    detector = self.detector
                else:
                    model = ModelRegistry(library.directory).load_by_hash(exam.scan.model_sha256)
                    detector = load_detector(model, self._device, self._on_warning)
                assert detector.second_stage is not None
                rescore_exam(
                    library, exam, detector.second_stage, control or Control(), on_progress
                )
        return library.exam(exam.id)

    def has_same_model(self, exam: Exam) -> bool:
        """Return whether the current scan of `exam` used this scanner's model."""
        return exam.scan is not None and exam.scan.model_sha256 == self._model.sha256

    def _run_stages(
        self,
        library: Library,
        source: ExamSource,
        should_rescan: bool,
        control: Control,
        on_progress: ProgressCallback,
    ) -> Exam:
        exam = library.find_exam(source.hash)
        if exam:
            repair_store(library, exam, source if source.clips else None, control)
        if not (exam and exam.is_scanned) or (should_rescan and not self.has_same_model(exam)):
            exam = self._run_first_stage(library, source, control, on_progress)
        if self._is_single_stage or not (exam.can_run_second_stage and self.has_same_model(exam)):
            return exam
        if self._defer_second_stage:
            self._defer_second_stage(exam)
            return exam
        return self.run_second_stage(library, exam, control, on_progress)

    def _run_first_stage(
        self, library: Library, source: ExamSource, control: Control, on_progress: ProgressCallback
    ) -> Exam:
        with (
            library.store_files.lock_store(source.hash),
            ThreadPoolExecutor(1, "import") as executor,
        ):
            try:
                detector = self.detector  # first, so that a bad model leaves no exam behind
                exam, import_future = _start_import(executor, library, source, control)
                if not self.has_same_model(exam):
                    library.scans.begin_scan(
                        exam.id, detector.card, detector.sha256, detector.engine.name
                    )
                exam = library.exam(exam.id)
                on_progress(Progress(exam, None))
                with closing(
                    iter_scan_batches(library, exam, detector, import_future, control)
                ) as batches:
                    self._commit_batches(library, exam, batches, import_future, on_progress)
            except BaseException:
                control.cancel()  # otherwise the executor would wait for the whole import
                raise
        return library.exam(exam.id)

    def _commit_batches(
        self,
        library: Library,
        exam: Exam,
        batches: Iterable[ScanBatch],
        import_future: Future[None],
        on_progress: ProgressCallback,
    ) -> None:
        scan = exam.scan
        assert scan is not None
        if scan.is_finished:
            return  # another process finished the scan
        if self.detector.second_stage:
            state = SecondStageState.LEFT_OUT if self._is_single_stage else SecondStageState.PENDING
            library.scans.set_second_stage_state(scan.id, state)
        grouper, _ = replay_detections(library, exam, scan, scan.threshold)
        estimator = ThroughputEstimator()
        for start, batch_detections, contexts, cuts, origins in batches:
            proposals = [
                proposal
                for image_index, detections in enumerate(batch_detections, start)
                for proposal in grouper.add_image(
                    image_index, detections, image_index in cuts, origins[image_index - start]
                )
            ]
            # One transaction, so that a resumed scan neither repeats nor misses a finding.
            # It is kept short, because a reader's decision waits for it.
            with library.open_transaction():
                # The engine changes if the GPU fails.
                library.scans.set_engine(scan.id, self.detector.engine.name)
                library.scans.add_detections(scan.id, start, batch_detections)
                if contexts is not None:
                    library.scans.add_contexts(scan.id, start, contexts)
                library.scans.add_proposals(exam.id, scan.grouping_id, proposals)
            exam = library.exam(exam.id)
            remaining_count = exam.expected_image_count - exam.scanned_count
            seconds_left = estimator.estimate_seconds(len(batch_detections), remaining_count)
            on_progress(Progress(exam, seconds_left))
        import_future.result()
        with library.open_transaction():
            library.scans.add_proposals(exam.id, scan.grouping_id, grouper.close_runs())
            library.scans.finish_scan(scan.id)
            regroup_by_manual_timing(library, exam)


def _start_import(
    executor: Executor, library: Library, source: ExamSource, control: Control
) -> tuple[Exam, Future[None]]:
    """Start the import on `executor`, and return as soon as the exam exists."""

    def run_import() -> None:
        with Library(library.directory) as thread_library:
            existing_exam = thread_library.find_exam(source.hash)
            if not (existing_exam and existing_exam.is_import_finished):
                import_exam(thread_library, source, control)

    import_future = executor.submit(run_import)
    while (exam := library.find_exam(source.hash)) is None:
        if wait([import_future], POLL_SECONDS).done:
            import_future.result()
    return exam, import_future
