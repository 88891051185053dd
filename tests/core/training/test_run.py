import pytest
import safetensors.torch
import torch

from tests.support.datasets import TINY_BACKBONE, write_dataset
from wcirs_core.detection.engine import Device
from wcirs_core.domain.architecture import Architecture
from wcirs_core.errors import DatasetError, InvalidStateError, WcirsError
from wcirs_core.training.datasets import read_frames
from wcirs_core.training.recipe import Preset, Recipe
from wcirs_core.training.run import train

RECIPE = Recipe(
    architecture=Architecture(backbone=TINY_BACKBONE, scale="t", box_bins=3),
    pretrained=False,
    input_size=64,
    batch_size=8,
    epochs=2,
)


def create_frames(directory, *counts):
    return read_frames(write_dataset(directory / "data", *counts))


def train_until(epochs_done, frames, output_path, recipe):
    reports = []

    def interrupt_training(progress):
        reports.append(progress)
        if progress.epochs_done > epochs_done or (
            progress.validation and progress.epochs_done == 2
        ):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(frames, output_path, recipe, None, Device.CPU, interrupt_training)
    return reports


def test_train_learns_from_boxed_labelled_and_normal_frames(tmp_path):
    # Few long epochs, because each epoch also validates, plots and saves a checkpoint.
    recipe = RECIPE.model_copy(update={"epochs": 4})
    card = train(
        create_frames(tmp_path, (192, 12, 6)), tmp_path / "a.wcirs", recipe, None, Device.CPU
    ).card
    assert card.classes == ("lymphangiectasia", "bleeding")
    assert [(source.frames, source.normal_frames, source.boxed_frames) for source in card.data] == [
        (192, 64, 64)
    ]
    assert [result.split for result in card.results] == ["test", "val"]
    assert card.results[1].auc > 0.9
    assert card.results[1].top_label_right > 0.7
    assert card.results[1].specificity == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "a.wcirs",
        "a.wcirs.curves.html",
        "data",
    ]
    assert "4 of 4 epochs" in (tmp_path / "a.wcirs.curves.html").read_text(encoding="utf-8")


# Without a teacher, DISTILLED runs the same code as CAPSULE; see distillation/test_pipeline.py.
@pytest.mark.parametrize("preset", [Preset.CAPSULE, Preset.PAPER])
def test_train_resumed_run_equals_uninterrupted_run(tmp_path, preset, monkeypatch):
    monkeypatch.setattr("wcirs_core.training.epoch_loop.write_curves", lambda *_: None)  # 1 s each
    recipe = RECIPE.model_copy(update={"preset": preset})
    frames = create_frames(tmp_path, (16, 3, 0))
    train_until(1, frames, tmp_path / "resumed", recipe)
    with pytest.raises(InvalidStateError, match=r"resumed\.checkpoint"):
        train(frames, tmp_path / "resumed", recipe.model_copy(update={"seed": 1}), None, Device.CPU)
    assert train_until(2, frames, tmp_path / "resumed", recipe)[0].epochs_done > 1
    train_until(2, frames, tmp_path / "unbroken", recipe)
    states = (safetensors.torch.load_file(path) for path in tmp_path.glob("*.checkpoint"))
    torch.testing.assert_close(*states, atol=1e-5, rtol=0)


def test_train_validates_arguments_before_training(tmp_path):
    frames = [frame for frame in create_frames(tmp_path) if frame.split == "train"]
    with pytest.raises(DatasetError, match="48 in train and 0 in val"):
        train(frames, tmp_path / "a.wcirs", RECIPE)
    with pytest.raises(WcirsError, match="already exists"):
        train(frames, tmp_path / "data" / "frames.csv", RECIPE)
    with pytest.raises(DatasetError, match="vein"):
        train(frames, tmp_path / "a.wcirs", RECIPE.model_copy(update={"classes": ("vein",)}))
