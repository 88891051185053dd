from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.datasets import TINY_BACKBONE, write_dataset
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.detection.openvino_engine import OpenVinoEngine
from wcirs_core.detection.torch_engine import TorchEngine, load_second_stage, load_stages
from wcirs_core.domain.architecture import Architecture, SecondStageArchitecture
from wcirs_core.domain.model_card import format_card_rows
from wcirs_core.errors import InvalidInputError, ModelFileError
from wcirs_core.network.detector import Network
from wcirs_core.network.second_stage import SecondStageNetwork
from wcirs_core.network.weight_packing import pack_weights, unpack_weights
from wcirs_core.training.calibration_images import load_calibration_images
from wcirs_core.training.datasets import read_frames
from wcirs_core.training.distillation.second_stage_teacher import SecondStageTeacher
from wcirs_core.training.export import export_model
from wcirs_core.training.fine_tune import fine_tune_model
from wcirs_core.training.initial_weights import InitialWeights
from wcirs_core.training.provenance import create_card
from wcirs_core.training.recipe import Recipe
from wcirs_core.training.run import train
from wcirs_core.training.second_stage import pipeline

TINY_ARCHITECTURE = SecondStageArchitecture(backbone="test_vit", block_count=1)
RECIPE = Recipe(
    architecture=Architecture(backbone=TINY_BACKBONE, scale="t", parts=(), box_bins=3),
    pretrained=False,
    classes=("lymphangiectasia", "bleeding"),
    input_size=64,
    epochs=0,
    second_stage_epochs=6,
)


@pytest.fixture(scope="module", autouse=True)
def tiny_architecture():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "ARCHITECTURE", TINY_ARCHITECTURE)
        patch.setattr("wcirs_core.network.second_stage.PATCH_SIZE", 16)
        patch.setattr("wcirs_core.training.epoch_loop.write_curves", lambda *_: None)  # 1 s each
        yield


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return read_frames(write_dataset(tmp_path_factory.mktemp("data"), (24, 12, 0)))


@pytest.fixture(scope="module")
def untrained_model(frames):
    torch.manual_seed(0)
    network = Network(RECIPE.architecture, len(RECIPE.classes))
    network.attach_context_head()
    return export_model(network, create_card(RECIPE, frames, None))


@pytest.fixture(scope="module")
def model(frames, untrained_model, tmp_path_factory):
    initial_weights = InitialWeights.create_from_model(untrained_model)
    output_path = tmp_path_factory.mktemp("model") / "a.wcirs"
    return train(frames, output_path, RECIPE, initial_weights, Device.CPU)


def compute_image_logits(engine, images):
    return torch.tensor(engine.run_batch(images).scores).logit().topk(4).values.mean(1)


def test_train_with_zero_epochs_keeps_first_stage_and_context_head(model, untrained_model):
    assert model.card.has_context_head
    assert model.weights == untrained_model.weights


def test_second_stage_learns_lesions_on_both_engines(model, frames):
    images = load_calibration_images(frames, 64, len(frames))
    torch_logits, openvino_logits = (
        compute_image_logits(engine, images)
        for engine in (
            TorchEngine(load_stages(model.second_stage), "cpu"),
            OpenVinoEngine(model.second_stage),
        )
    )
    assert np.corrcoef(torch_logits, openvino_logits)[0, 1] > 0.95
    assert (torch_logits - openvino_logits).abs().mean() < 0.1
    first_logits = compute_image_logits(OpenVinoEngine(model), images)
    assert torch_logits.std() > 10 * first_logits.std()


def test_fine_tune_model_keeps_second_stage(model, frames):
    tuned = fine_tune_model(model, frames[:4], 1, Device.CPU)
    assert tuned.weights != model.weights
    assert tuned.second_stage_data == model.second_stage_data
    assert tuned.card.second_stage == model.card.second_stage


def test_second_stage_teacher_has_features_only_in_read_patches(model, frames):
    architecture = TINY_ARCHITECTURE.model_copy(update={"patch_count": 5})
    spec = model.card.second_stage.model_copy(update={"architecture": architecture})
    model = replace(model, card=model.card.model_copy(update={"second_stage": spec}))
    images = torch.from_numpy(load_calibration_images(frames, 64, 6))
    predictions = SecondStageTeacher(model)(images)
    is_read = predictions.features.any(-1)
    assert is_read.sum(1).tolist() == [5] * 6
    read_logits = predictions.logits[is_read].unflatten(0, (6, 5))
    unread_logits = predictions.logits[~is_read].unflatten(0, (6, 11))
    assert (unread_logits == read_logits.amin(1, keepdim=True)).all()

    with torch.no_grad():
        fused_boxes = load_stages(model.second_stage).eval()(images).boxes
    torch.testing.assert_close(predictions.decode_boxes()[is_read], fused_boxes[is_read])


def test_train_with_teacher_model_keeps_its_second_stage_and_credits(model, frames, tmp_path):
    recipe = RECIPE.model_copy(
        update={"classes": (), "epochs": 1, "teacher_epochs": 9, "second_stage_epochs": 0}
    )
    local_frames = [replace(frame, source="local") for frame in frames]
    student = train(
        local_frames, tmp_path / "b.wcirs", recipe, None, Device.CPU, teacher_model=model
    )
    assert student.card.classes == model.card.classes
    assert student.card.training["teacher_model"] == model.sha256
    assert student.card.training["teacher_epochs"] == 0
    assert student.card.data[:-1] == model.card.data
    assert "DINOv2-small" in dict(format_card_rows(student.card, ""))["Teacher"]
    torch.testing.assert_close(
        *(load_second_stage(source).teacher.state_dict() for source in (student, model))
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"input_size": 96}, "input_size=96"), ({"classes": ("bleeding",)}, "and bleeding")],
)
def test_train_rejects_recipe_that_differs_from_teacher(model, frames, tmp_path, settings, message):
    with pytest.raises(InvalidInputError, match=message):
        train(frames, tmp_path / "b.wcirs", RECIPE.model_copy(update=settings), teacher_model=model)


def test_train_rejects_teacher_without_second_stage(untrained_model, frames, tmp_path):
    with pytest.raises(InvalidInputError, match="no second stage"):
        train(frames, tmp_path / "b.wcirs", RECIPE, teacher_model=untrained_model)


def test_model_load_rejects_missing_second_stage(model, tmp_path):
    replace(model, second_stage_data=None).save(tmp_path / "partial.wcirs")
    with pytest.raises(ModelFileError, match=r"partial\.wcirs"):
        Model.load(tmp_path / "partial.wcirs")


def test_train_with_zero_epochs_requires_initial_model(frames, tmp_path):
    with pytest.raises(InvalidInputError, match="epochs=0"):
        train(frames, tmp_path / "a.wcirs", RECIPE, None, Device.CPU)


@pytest.mark.parametrize(("cell_index", "patch_index"), [(0, 0), (63, 15), (64 + 3, 3), (82, 12)])
def test_compute_heatmap_peaks_at_cell_of_any_level(cell_index, patch_index):
    scores = torch.full((1, 64 + 16 + 4), 0.01)
    scores[0, cell_index] = 0.9
    heatmap = SecondStageNetwork(TINY_ARCHITECTURE, 64, 2).compute_heatmap(scores)[0]
    assert heatmap[patch_index] == pytest.approx(heatmap.max().item())
    assert heatmap[15 - patch_index] < heatmap.max() - 1


@pytest.mark.parametrize("seed", range(3))
def test_unpack_weights_is_within_half_a_step(seed):
    generator = torch.Generator().manual_seed(seed)
    matrix = torch.randn(256, 256, generator=generator) * torch.logspace(-6, 2, 256)[:, None]
    state = {"matrix": matrix, "zeros": 0 * matrix, "bias": matrix[0], "count": torch.tensor(3)}
    packed = pack_weights(state)
    restored = unpack_weights(packed)
    assert packed["matrix"].dtype == torch.int8
    assert ((restored["matrix"] - matrix).abs() <= matrix.abs().amax(1, keepdim=True) / 253).all()
    assert all(torch.equal(restored[name], state[name]) for name in ("zeros", "bias", "count"))
