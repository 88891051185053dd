"""The bundled model on each engine. The torch engine runs on the CPU, and on any GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.images import create_texture
from wcirs_core.detection import openvino_engine
from wcirs_core.detection.detector import Detector
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.detection.openvino_engine import OpenVinoEngine
from wcirs_core.detection.scanner import Scanner
from wcirs_core.detection.torch_engine import TorchEngine, is_cuda_available, load_network
from wcirs_core.detection.torch_engine.replay import CudaGraphRunner
from wcirs_core.detection.torch_engine.resizing import resize_batch
from wcirs_core.domain.architecture import Architecture
from wcirs_core.errors import DeviceError
from wcirs_core.media.synthetic import write_synthetic_exam
from wcirs_core.network.detector import InferenceNetwork, Network
from wcirs_core.network.folding import fold_batch_norm
from wcirs_core.pixels import resize_square
from wcirs_core.training.export import export_model

NEEDS_GPU = pytest.mark.skipif(not is_cuda_available(), reason="there is no GPU")


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("synthetic") / "exam.mp4"
    write_synthetic_exam(path, image_count=160)
    return path


def create_detector(engine):
    model = Model.load()
    if engine == "torch":
        return Detector(model.card, TorchEngine(load_network(model), "cpu"), model.sha256)
    if engine == "resizing":
        resizing_engine = TorchEngine(load_network(model), "cpu", input_size=model.card.input_size)
        return Detector(model.card, resizing_engine, model.sha256)
    return load_detector(model, Device(engine))


@pytest.mark.parametrize(
    "engine", ["cpu", "torch", "resizing", pytest.param("cuda", marks=NEEDS_GPU)]
)
def test_scan_finds_synthetic_lesion_and_matches_fp32_torch(library, video, engine):
    scanner = Scanner(device=Device.CPU)
    scanner.detector = create_detector(engine)
    exam = scanner.scan(library, [video])
    assert (exam.is_synthetic, exam.scanned_count, exam.problems) == (True, 160, [])
    best = max(library.list_findings(exam), key=lambda finding: finding.score)
    with library.images(exam) as store:
        field = store.pixels(best.lesion.best)
    ((score, detections),) = create_detector("torch").predict_images([field], min_score=0.1)
    assert best.score == pytest.approx(score, abs=0.03)
    box = best.lesion.get_boxes(best.lesion.best)[0]
    assert box == pytest.approx(detections[0].box, abs=12)
    x1, y1, x2, y2 = map(round, box)
    tint = field[..., 1] / (field[..., 0] + 1.0)
    assert np.abs(tint[y1:y2, x1:x2] - np.median(tint)).max() > 0.2, "the box holds a painted mark"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
@given(st.integers(20, 300), st.integers(-15, 15), st.sampled_from([64, 96]))
def test_resize_batch_is_within_one_level_of_opencv(device, height, width_offset, input_size):
    shape = (2, height, height + width_offset, 3)
    images = np.random.default_rng(height).integers(0, 256, shape, np.uint8)
    resized = resize_batch(torch.from_numpy(images).to(device), input_size).cpu().numpy()
    assert (
        np.abs(resized - np.int16([resize_square(image, input_size) for image in images])).max()
        <= 1
    )


def test_resizing_engine_accepts_mixed_field_sizes():
    fields = [create_texture(size, size) for size in (100, 224, 400)]
    assert create_detector("resizing").predict_images(fields, 0.1) == create_detector(
        "torch"
    ).predict_images(fields, 0.1)


@pytest.mark.skipif(is_cuda_available(), reason="there is a GPU")
def test_load_detector_without_gpu_selects_cpu_and_rejects_cuda(monkeypatch):
    monkeypatch.setattr(openvino_engine, "should_use_int8", lambda: False)
    assert load_detector().engine.name == "OpenVINO on the CPU"
    with pytest.raises(DeviceError, match="CUDA cannot be used"):
        Scanner(device=Device.CUDA)


@NEEDS_GPU
def test_cuda_graph_matches_fp32_at_any_batch_size():
    network = load_network(Model.load())
    engine, reference = (
        TorchEngine(network, "cuda", use_cuda_graph=True),
        TorchEngine(network, "cpu"),
    )
    for image_count in (3, 70, 1):
        images = np.stack([create_texture(224, image_count + seed) for seed in range(image_count)])
        assert engine.run_batch(images).scores == pytest.approx(
            reference.run_batch(images).scores, abs=0.02
        )
    assert isinstance(engine._forward_function, CudaGraphRunner)
    assert engine.uses_fp16


@NEEDS_GPU
def test_torch_engine_reduces_batch_size_under_gpu_memory_limit():
    engine = TorchEngine(load_network(Model.load()), "cuda", use_cuda_graph=True)
    torch.cuda.empty_cache()
    memory_limit = torch.cuda.memory_reserved() + (400 << 20)
    torch.cuda.set_per_process_memory_fraction(memory_limit / torch.cuda.mem_get_info()[1])
    try:
        assert len(engine.run_batch(np.zeros((64, 640, 640, 3), np.uint8)).scores) == 64
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert engine.batch_size < 64


def create_untrained_network(images):
    torch.manual_seed(0)
    card = Model.load().card.model_copy(update={"architecture": Architecture(scale="t")})
    network = Network(card.architecture, len(card.classes))
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.uniform_(module.weight, 0.1, 0.3)
            torch.nn.init.normal_(module.bias)
    network(torch.from_numpy(images))
    return network


@pytest.mark.parametrize("is_trained", [True, False])
def test_folded_and_exported_networks_match_regardless_of_batch(is_trained):
    images = np.stack([create_texture(64, seed) for seed in range(16)])
    network = load_network(Model.load()) if is_trained else create_untrained_network(images)
    with torch.no_grad():
        reference, fused = (
            [output.numpy() for output in InferenceNetwork(network)(torch.from_numpy(images))]
            for network in (network, fold_batch_norm(network))
        )
    card = Model.load().card.model_copy(update={"input_size": 64})
    engine = load_detector(export_model(network, card), Device.CPU).engine
    exported, subset = engine.run_batch(images), engine.run_batch(images[3:9])
    for output, expected in enumerate(reference):
        assert np.abs(fused[output] - expected).max() < 0.01 * expected.std()
        assert np.abs(exported[output] - expected).mean() < 0.1 * expected.std()
        assert (subset[output] == exported[output][3:9]).all()


@pytest.mark.parametrize("use_int8", [False, True])
def test_openvino_engine_uses_and_names_int8_graph_only_when_selected(monkeypatch, use_int8):
    monkeypatch.setattr(openvino_engine, "should_use_int8", lambda: use_int8)
    model, images = Model.load(), create_texture(224)[None]
    engine = load_detector(model, Device.CPU).engine
    float_cells = load_detector(replace(model, int8_graph=None), Device.CPU).engine.run_batch(
        images
    )
    assert engine.name == "OpenVINO on the CPU" + use_int8 * ", in INT8"
    assert (engine.run_batch(images).scores != float_cells.scores).any() == use_int8


def test_openvino_engine_gives_same_scores_on_every_replica_and_load():
    images = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8).repeat(35, 0)
    scores = np.concatenate(
        [OpenVinoEngine(Model.load()).run_batch(images).scores for _ in range(2)]
    )
    assert scores.shape[0] == 70
    assert np.allclose(scores, scores[0], atol=1e-4)
