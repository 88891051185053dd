"""The GPU engine's fallbacks. The errors are injected on the CPU."""

import numpy as np
import pytest
import torch

from tests.support.exams import (
    EXPECTED_FINDINGS,
    SCRIPTED_DETECTIONS,
    ScriptedEngine,
    create_scripted_scanner,
    summarise_findings,
)
from tests.support.images import create_texture
from tests.support.videos import write_numbered_video
from wcirs_core.detection import devices, openvino_engine, torch_engine
from wcirs_core.detection.detector import Detector
from wcirs_core.detection.devices import FallbackEngine
from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import TorchEngine, load_network
from wcirs_core.detection.torch_engine.resizing import resize_batch
from wcirs_core.network.detector import InferenceNetwork

IMAGES = np.stack([create_texture(64, seed) for seed in range(7)])


@pytest.fixture(scope="module")
def network():
    return load_network(Model.load())


@pytest.fixture(scope="module")
def expected_scores(network):
    with torch.no_grad():
        return np.sort(InferenceNetwork(network)(torch.from_numpy(IMAGES))[1].numpy())[:, ::-1]


@pytest.fixture
def limit_batch_size(monkeypatch):
    def set_limit(max_batch_size):
        def forward(inference, images):
            if len(images) > max_batch_size:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB.")
            return original_forward(inference, images)

        monkeypatch.setattr(InferenceNetwork, "forward", forward)

    original_forward = InferenceNetwork.forward
    return set_limit


def test_torch_engine_halves_batch_until_it_fits(
    network, expected_scores, limit_batch_size, caplog
):
    engine = TorchEngine(network, "cpu")
    limit_batch_size(3)
    assert engine.run_batch(IMAGES).scores == pytest.approx(expected_scores, abs=1e-4)
    assert engine.batch_size == 2
    assert "batch_size=2" in caplog.text
    limit_batch_size(0)
    with pytest.raises(torch.OutOfMemoryError):
        engine.run_batch(IMAGES)


def test_torch_engine_retries_fp16_overflow_in_fp32(network, caplog):
    overflowing = load_network(Model.load())
    overflowing.deviation /= 1e5
    engine = TorchEngine(overflowing, "cpu")
    expected, engine.uses_fp16 = engine.run_batch(IMAGES[:1]), True
    assert np.isfinite(expected.scores).all()
    assert (engine.run_batch(IMAGES[:1]).scores == expected.scores).all()
    assert not engine.uses_fp16
    assert "fp16" in caplog.text


def test_torch_engine_continues_after_graph_capture_failure(
    network, expected_scores, monkeypatch, caplog
):
    def raise_error(forward, batch):
        capture_shapes.append(batch.shape)
        raise RuntimeError("operation not permitted when stream is capturing")

    capture_shapes = []
    monkeypatch.setattr(torch_engine, "CudaGraphRunner", raise_error)
    engine = TorchEngine(network, "cpu", use_cuda_graph=True)
    for _ in range(2):
        assert engine.run_batch(IMAGES).scores == pytest.approx(expected_scores, abs=1e-4)
    assert capture_shapes == [(16, 64, 64, 3)]
    assert "stream is capturing" in caplog.text


def test_fallback_engine_loses_no_image_and_warns_once(library, tmp_path):
    class FailingEngine(ScriptedEngine):
        can_resize = True

        def run_batch(self, images):
            if len(self.processed_indices) > 20:
                raise torch.AcceleratorError("CUDA error: unknown error\nMore advice.")
            assert images.shape[1] != input_size
            return super().run_batch(resize_batch(torch.from_numpy(images), input_size).numpy())

    scanner, warnings = create_scripted_scanner(), []
    input_size = scanner.detector.card.input_size
    engine = FallbackEngine(
        lambda: FailingEngine(SCRIPTED_DETECTIONS),
        lambda: ScriptedEngine(SCRIPTED_DETECTIONS),
        input_size,
        warnings.append,
    )
    scanner.detector = Detector(scanner.detector.card, engine, scanner.detector.sha256)
    exam = scanner.scan(library, [write_numbered_video(tmp_path / "a.mp4", range(60))])
    assert (summarise_findings(library.list_findings(exam)), exam.problems) == (
        EXPECTED_FINDINGS,
        [],
    )
    boxes = [
        image_box.box
        for finding in library.list_findings(exam)
        for image_box in finding.lesion.boxes
    ]
    assert set(boxes) == {(24, 60, 48, 84)}
    assert warnings == ["The GPU failed (CUDA error: unknown error), so the CPU carries on."]
    assert exam.scan.engine == "numbers, after the GPU failed"


def test_load_detector_logs_gpu_failure_at_start(monkeypatch, caplog):
    def raise_error(*arguments, **settings):
        raise RuntimeError("CUDA error: all CUDA-capable devices are busy")

    monkeypatch.setattr(openvino_engine, "should_use_int8", lambda: False)
    monkeypatch.setattr(devices, "should_use_gpu", lambda device: True)
    monkeypatch.setattr(torch_engine, "TorchEngine", raise_error)
    assert devices.load_detector().engine.name == "OpenVINO on the CPU, after the GPU failed"
    assert "devices are busy" in caplog.text
