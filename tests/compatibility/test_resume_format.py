"""Recipes and checkpoints keep their released field names and keys."""

import json

import pytest
import safetensors

from tests.compatibility.released import assert_matches_release
from wcirs_core.training.datasets import read_frames
from wcirs_core.training.recipe import Recipe
from wcirs_core.training.run import train


def test_recipe_has_released_fields():
    assert_matches_release(Recipe().model_dump(mode="json"), "recipe")


def test_train_writes_released_checkpoint_keys(tmp_path, dataset_directory):
    checkpoint_path = tmp_path / "model.wcirs.checkpoint"

    def interrupt_after_checkpoint(progress):
        if checkpoint_path.exists():  # a finished run would delete it
            raise InterruptedError

    frames = read_frames(dataset_directory)
    recipe = Recipe(pretrained=False, input_size=64, epochs=1)
    with pytest.raises(InterruptedError):
        train(frames, tmp_path / "model.wcirs", recipe, on_progress=interrupt_after_checkpoint)

    with safetensors.safe_open(checkpoint_path, "numpy") as checkpoint:
        metadata, keys = checkpoint.metadata(), set(checkpoint.keys())
    assert {"run", "history", "optimizer"} <= set(metadata)
    assert_matches_release(json.loads(metadata["history"]), "checkpoint_history")
    assert {
        "module/network.head.levels.0.class_tower.2.weight",
        "module/average.module.head.levels.0.class_tower.2.weight",
        "module/mean.module.head.levels.0.class_tower.2.weight",
        "module/mean.n_averaged",
    } <= keys
    optimizer_keys = {key.split("/")[1] for key in keys if not key.startswith("module/")}
    assert {"momentum_buffer", "exp_avg", "exp_avg_sq"} <= optimizer_keys
