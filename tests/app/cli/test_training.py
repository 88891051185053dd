import json
import subprocess
import sys

import cv2
import pytest
import safetensors.torch
import torch

from tests.support.datasets import TINY_BACKBONE, write_dataset
from tests.support.exams import create_scripted_scanner
from tests.support.images import create_texture, write_test_image
from wcirs_app.cli.recipes import apply_recipe_options
from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import load_network
from wcirs_core.domain.lesion import ImageBox, Lesion
from wcirs_core.library import Verdict
from wcirs_core.pixels import Box
from wcirs_core.training import fine_tune
from wcirs_core.training.export import export_model
from wcirs_core.training.recipe import RECIPES, Preset

SMALL_MODEL_OPTIONS = ["--scale", "t", "--input-size", "64", "--epochs", "1"]


@pytest.fixture
def dataset_directory(tmp_path):
    return write_dataset(tmp_path / "data", (16, 6, 6))


def test_paper_preset_matches_section_4_6():
    recipe = apply_recipe_options(RECIPES[Preset.PAPER], None, "", epochs=None)
    architecture = recipe.architecture
    assert (
        architecture.backbone,
        architecture.scale,
        len(architecture.parts),
        architecture.box_bins,
    ) == (
        "yolov12",
        "m",
        5,
        16,
    )
    assert (recipe.input_size, recipe.epochs, recipe.batch_size) == (640, 500, 8)
    assert (recipe.learning_rate, recipe.weight_decay, recipe.transplants) == (0.01, 0.0005, 0.1)


def test_train_inherits_classes_and_credit_of_initial_model(run_cli, dataset_directory, tmp_path):
    bundled = Model.load()
    options = ["--start-from", "bundled", "--epochs", 1, "--input-size", 64, "--json"]
    card = run_cli("train", dataset_directory, "--out", tmp_path / "a.wcirs", *options).json
    assert tuple(card["classes"]) == bundled.card.classes
    assert card["training"]["started_from"] == bundled.sha256
    expected_sources = [*(data.source for data in bundled.card.data), "data"]
    assert [source["source"] for source in card["data"]] == expected_sources


RANK_SCRIPT = """
import os, sys
import safetensors.torch
from wcirs_app.cli import main
from wcirs_core.training.trainer import Trainer

def run_epoch(self, *arguments, inner=Trainer.run_epoch):
    steps = list(inner(self, *arguments))
    parameters = self.state["network"].named_parameters()
    weights = {name: weight.contiguous() for name, weight in parameters}
    safetensors.torch.save_file(weights, f"rank{os.environ['RANK']}.safetensors")
    totals = [sum(losses.values()) for _, losses in steps]
    open(f"rank{os.environ['RANK']}.json", "w").write(str(totals))
    return steps

Trainer.run_epoch = run_epoch
main()
"""


def test_distributed_training_shards_frames_and_synchronises_weights(dataset_directory, tmp_path):
    (tmp_path / "rank.py").write_text(RANK_SCRIPT)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    rendezvous_options = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    train_arguments = [
        "train",
        dataset_directory,
        *("--backbone", TINY_BACKBONE, "--no-pretrained"),
        "--out",
        "a.wcirs",
        "--batch-size",
        "4",
        "--device",
        "cpu",
        "--json",
    ]
    stdout = subprocess.check_output(
        [*torchrun, *rendezvous_options, "rank.py", *train_arguments, *SMALL_MODEL_OPTIONS],
        cwd=tmp_path,
        timeout=300,
    )
    assert json.loads(stdout)["sha256"] == Model.load(tmp_path / "a.wcirs").sha256
    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert len(first) == len(second) == 2
    assert first != second
    torch.testing.assert_close(
        *(safetensors.torch.load_file(tmp_path / f"rank{rank}.safetensors") for rank in (0, 1))
    )


def test_ablate_reuses_finished_runs(run_cli, dataset_directory, tmp_path):
    output_directory = tmp_path / "ablation"
    arguments = [
        "ablate",
        dataset_directory,
        "--out",
        output_directory,
        "--seeds",
        1,
        "--json",
        *SMALL_MODEL_OPTIONS,
    ]
    (first_run,) = run_cli(*arguments, "--variants", "yolov12").json["runs"]
    modified_ns = (output_directory / "YOLOv12-seed0.wcirs").stat().st_mtime_ns
    document = run_cli(*arguments, "--variants", "YOLOv12-R, YOLOv12").json
    assert first_run in document["runs"]
    assert (output_directory / "YOLOv12-seed0.wcirs").stat().st_mtime_ns == modified_ns
    assert Model.load(output_directory / "R-seed0.wcirs").card.architecture.parts == ("rfa",)
    assert {row["variant"] for row in document["table"] if row["figure"] == "mAP50"} == {
        "YOLOv12",
        "R",
    }
    assert "rfa" in (output_directory / "ablation.html").read_text(encoding="utf-8")
    assert "other settings" in run_cli(*arguments, "--batch-size", 4).stderr
    assert run_cli(*arguments, "--variants", "WX").exit_code == 2


def test_train_from_library_separates_verdicts_and_keeps_default_model(
    run_cli, library, tmp_path, monkeypatch
):
    monkeypatch.setattr(fine_tune, "LEARNING_RATE", 3 * fine_tune.LEARNING_RATE)  # for fewer steps

    def create_spot_image(seed, colour):
        return cv2.circle(create_texture(96, seed).copy(), (40 + seed % 9, 48), 12, colour, -1)

    verdicts = dict.fromkeys(range(6), Verdict.CONFIRMED) | dict.fromkeys(
        range(6, 12), Verdict.REJECTED
    )
    colours = {Verdict.CONFIRMED: (200, 0, 0), Verdict.REJECTED: (250, 250, 230)}
    for patient in (0, 1):
        files = [
            write_test_image(
                tmp_path / f"{patient}-{image_index}.png",
                create_spot_image(20 * patient + image_index, colours[verdict]),
            )
            for image_index, verdict in verdicts.items()
        ]
        read = library.read(create_scripted_scanner({}).scan(library, files), "A")
        for image_index, verdict in verdicts.items():
            label = "bleeding" if verdict is Verdict.CONFIRMED else "lymphangiectasia"
            x = 40 + (20 * patient + image_index) % 9
            box = ImageBox(image_index, Box(x - 12, 36, x + 12, 60))
            read.add_findings(
                [Lesion(label, image_index, image_index, image_index, (box,))], verdict=verdict
            )
    initial_model_path, output_path, bundled = (
        tmp_path / "small.wcirs",
        tmp_path / "tuned.wcirs",
        Model.load(),
    )
    small_card = bundled.card.model_copy(update={"input_size": 64})
    export_model(load_network(bundled), small_card).save(initial_model_path)
    options = ["--model", initial_model_path, "--out", output_path, "--epochs", 15, "--json"]
    result = run_cli("train", "--from-library", *options)
    document = result.json
    assert ("no view quality" in result.stderr) is bundled.card.has_context_head
    assert sorted(document["learned_from"] + document["held_out"]) == [1, 2]
    assert document["confirmed"] == 6
    held_out_paths = [
        tmp_path / f"{document['held_out'][0] - 1}-{image_index}.png" for image_index in verdicts
    ]
    initial_scores, tuned_scores = (
        [
            still["score"]
            for still in run_cli("detect", *held_out_paths, "--json", "--model", model).json
        ]
        for model in (initial_model_path, output_path)
    )
    assert max(tuned_scores[6:]) < max(initial_scores[6:]) / 2
    assert min(tuned_scores[:6]) > 2 * max(tuned_scores[6:])
    assert [entry["name"] for entry in run_cli("model", "list", "--json").json] == ["bundled"]
    assert not list(library.directory.glob(".wcirs-*"))
    assert run_cli("train", "--from-library", "--out", output_path, "--scale", "m").exit_code == 2
