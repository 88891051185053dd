"""Select the CPU or the GPU, and load a model on it."""

import ctypes
import sys
import threading
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from wcirs_core.detection.detector import Detector, SecondStage
from wcirs_core.detection.engine import (
    CellPredictions,
    Device,
    Engine,
    WarningCallback,
    log_warning,
)
from wcirs_core.detection.model import Model
from wcirs_core.errors import DeviceError
from wcirs_core.pixels import resize_square


def load_detector(
    model: Model | None = None,
    device: Device = Device.AUTO,
    on_warning: WarningCallback = log_warning,
    *,
    single_stage: bool = False,
) -> Detector:
    """Load `model`, by default the bundled model, on `device`.

    `single_stage` leaves out the model's second stage, which otherwise loads on first use. If the
    GPU fails, at load time or later, inference continues on the CPU and `on_warning` is called
    once.
    """
    model, warnings = model or Model.load(), list[str]()

    def warn_once(warning: str) -> None:
        warnings.append(warning)
        if len(warnings) == 1:
            on_warning(warning)

    def create_detector(stage: Model, second_stage: SecondStage | None = None) -> Detector:
        engine = _create_engine(stage, Device.CPU if warnings else device, warn_once)
        return Detector(stage.card, engine, stage.sha256, second_stage)

    spec, second_model = model.card.second_stage, model.second_stage
    if single_stage or not (spec and second_model):
        return create_detector(model)
    return create_detector(model, SecondStage(spec, lambda: create_detector(second_model)))


def _create_engine(model: Model, device: Device, on_warning: WarningCallback) -> Engine:
    input_size = model.card.input_size

    # Each engine is imported on demand, because importing torch takes seconds.
    def create_gpu_engine() -> Engine:
        from wcirs_core.detection.torch_engine import TorchEngine, load_stages

        return TorchEngine(load_stages(model), "cuda", use_cuda_graph=True, input_size=input_size)

    def create_cpu_engine() -> Engine:
        from wcirs_core.detection.openvino_engine import OpenVinoEngine

        return OpenVinoEngine(model)

    return (
        FallbackEngine(create_gpu_engine, create_cpu_engine, input_size, on_warning)
        if should_run_on_gpu(model, device)
        else create_cpu_engine()
    )


def should_run_on_gpu(model: Model, device: Device) -> bool:
    """Return whether `model` will run on the GPU. Raise if `device` requires that and it cannot."""
    if device == Device.CUDA and not model.weights:
        raise DeviceError(f"{model.card.name} came from ONNX, so it runs on the CPU only.")
    return bool(model.weights) and should_use_gpu(device)


def should_use_gpu(device: Device) -> bool:
    """Return whether `device` resolves to the GPU. Raise if it is CUDA and none is usable."""
    if device == Device.CPU:
        return False
    problem = _find_cuda_problem()
    if problem and device == Device.CUDA:
        raise DeviceError(f"CUDA cannot be used, because {problem}.")
    return not problem


def is_torch_installed() -> bool:
    return all(map(find_spec, ("torch", "timm", "ultralytics", "safetensors")))


def require_torch() -> None:
    """Raise `DeviceError` with installation advice unless the `torch` extra is installed."""
    if not is_torch_installed():
        raise DeviceError(
            "This needs torch, which the desktop bundle leaves out; install WCIRS Reader with pip."
            if getattr(sys, "frozen", False)
            else "This needs torch; install WCIRS Reader's `torch` extra, or in a checkout run "
            "`packaging/bootstrap.py add-torch`."
        )


def _find_cuda_problem() -> str | None:
    """Return the reason that CUDA is unusable, or None if it is usable."""
    if not _has_nvidia_gpu():
        return "no NVIDIA GPU with a working driver was found"
    if not is_torch_installed():
        return "the package's torch extra is not installed"
    from wcirs_core.detection.torch_engine import is_cuda_available

    return (
        None if is_cuda_available() else "the installed torch does not support this GPU or driver"
    )


def _has_nvidia_gpu() -> bool:
    """Query the NVIDIA driver directly, so that a computer without a GPU never imports torch."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    device_count = ctypes.c_int()
    return (
        not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(device_count)))
        and device_count.value > 0
    )


class FallbackEngine:
    """Runs batches on the GPU, and on the CPU after the first GPU error.

    torch reports every GPU, driver and memory error as a `RuntimeError`.
    """

    def __init__(
        self,
        create_gpu_engine: Callable[[], Engine],
        create_cpu_engine: Callable[[], Engine],
        input_size: int,
        on_warning: WarningCallback,
    ) -> None:
        self._create_cpu_engine, self._input_size, self._on_warning = (
            create_cpu_engine,
            input_size,
            on_warning,
        )
        self._fallback_lock = threading.Lock()
        self._has_fallen_back = False
        try:
            self._engine = create_gpu_engine()
        except RuntimeError as error:
            self._fall_back_to_cpu(error)
        else:
            self.name, self.batch_size = self._engine.name, self._engine.batch_size
            self.can_resize = self._engine.can_resize

    def run_batch(self, images: NDArray[np.uint8]) -> CellPredictions:
        try:
            return self._run_engine(self._engine, images)
        except RuntimeError as error:
            with self._fallback_lock:
                if not self._has_fallen_back:
                    self._fall_back_to_cpu(error)
        return self._run_engine(self._engine, images)

    def _run_engine(self, engine: Engine, images: NDArray[np.uint8]) -> CellPredictions:
        if not engine.can_resize and images.shape[1:3] != (self._input_size, self._input_size):
            # The batch was built for the GPU engine, which resizes images itself.
            images = np.stack([resize_square(image, self._input_size) for image in images])
        return engine.run_batch(images)

    def _fall_back_to_cpu(self, error: RuntimeError) -> None:
        self._engine, self._has_fallen_back = self._create_cpu_engine(), True
        self.name = f"{self._engine.name}, after the GPU failed"
        self.batch_size, self.can_resize = self._engine.batch_size, self._engine.can_resize
        cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        self._on_warning(f"The GPU failed ({cause}), so the CPU carries on.")
