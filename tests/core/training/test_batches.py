import pickle
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.datasets import LESION_COLOURS, write_dataset
from wcirs_core.datasets.frames import LabelledBox, LabelledFrame
from wcirs_core.domain.enums import Split
from wcirs_core.pixels import Box
from wcirs_core.training.augmentation import AugmentationSample, augment_sample, create_mosaic
from wcirs_core.training.batches import (
    NORMAL_FRACTION,
    EpochDataset,
    TrainingInputs,
    compute_balanced_weights,
    compute_patient_weights,
    get_complete_boxes,
)
from wcirs_core.training.datasets import read_frames
from wcirs_core.training.recipe import Preset, Recipe
from wcirs_core.training.transplant import find_donors, transplant_patch


def create_frame(group="a", lesions=None, boxes=()):
    labelled_boxes = tuple(LabelledBox(label, Box(0, 0, 9, 9)) for label in boxes)
    return LabelledFrame(Path("x.jpg"), "source", group, Split.TRAIN, lesions or {}, labelled_boxes)


@given(st.integers(0, 10**6), st.integers(50, 110), st.integers(50, 110))
def test_augment_sample_moves_box_with_lesion(seed, x, y):
    field = np.full((160, 160, 3), 40, np.uint8)
    cv2.ellipse(field, (x, y), (22, 10), 0, 0, 360, (250, 250, 250), -1)
    sample = AugmentationSample.create_from_boxes(
        field, [("erosion", Box(x - 22, y - 10, x + 23, y + 11))]
    )
    image, _, [(_, box)] = augment_sample(sample, np.random.default_rng(seed))
    grey = image.mean(axis=2)
    left, top, width, height = cv2.boundingRect(
        (grey > (grey.max() + np.median(grey)) / 2).astype(np.uint8)
    )
    assert box == pytest.approx([left, top, left + width, top + height], abs=2.5)


def test_epoch_pickles_without_tensors(tmp_path):
    """A forkserver worker receives each tensor as a file descriptor, and those are limited."""
    frames = read_frames(write_dataset(tmp_path, (6, 3, 0)))
    training_inputs = TrainingInputs(frames, find_donors(frames, tuple(LESION_COLOURS), None))
    serialised = pickle.dumps(
        EpochDataset(training_inputs, Recipe(classes=tuple(LESION_COLOURS), input_size=64), 0)
    )
    assert b"torch" not in serialised.replace(bytes(tmp_path), b"")


def test_balanced_weights_give_each_source_same_lesion_fraction():
    frames = [create_frame(str(index), {"erosion": 1}) for index in range(30)] + [
        create_frame()
    ] * 5
    frames += [
        replace(create_frame(lesions=lesions), source="other")
        for lesions in [{"vein": 1}] + [{}] * 50
    ]
    weights = compute_balanced_weights(frames)
    assert weights[:30].sum() / weights[:35].sum() == pytest.approx(1 - NORMAL_FRACTION)
    assert weights[35] / weights[35:].sum() == pytest.approx(1 - NORMAL_FRACTION)


def test_compute_patient_weights_downweights_long_sequence():
    lesion = {"erosion": 1}
    frames = (
        [create_frame("long", lesion)] * 500
        + [create_frame(str(index), lesion) for index in range(100)]
        + [create_frame()] * 9
    )
    weights = compute_patient_weights(frames)
    assert weights[:500].sum() == pytest.approx(weights[500:600].sum(), rel=0.05)
    assert weights[600:].sum() == pytest.approx(NORMAL_FRACTION)


def test_get_complete_boxes_discards_incomplete_boxes():
    classes = ["erosion", "bleeding"]
    assert (
        len(
            get_complete_boxes(create_frame(lesions={"erosion": 2}, boxes=["erosion"] * 2), classes)
        )
        == 2
    )
    assert (
        get_complete_boxes(create_frame(lesions={"erosion": 2}, boxes=["erosion"]), classes) == ()
    )
    assert (
        get_complete_boxes(
            create_frame(lesions={"erosion": 1, "vein": 1}, boxes=["erosion", "vein"]), classes
        )
        == ()
    )


def compute_mask_bounds(mask):
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return left, top, left + width, top + height


@given(st.integers(0, 10**6), st.integers(0, 3), st.sampled_from([1, 4]))
def test_create_mosaic_moves_box_with_lesion(seed, tile_index, tile_count):
    samples = [
        AugmentationSample.create_from_boxes(np.zeros((96, 96, 3), np.uint8), [])
        for _ in range(tile_count)
    ]
    samples[tile_index % tile_count].image[20:60, 10:40] = 255
    samples[tile_index % tile_count].labelled_boxes.append(("vein", Box(10, 20, 40, 60)))
    image, lesions, labelled_boxes = create_mosaic(samples, np.random.default_rng(seed))
    lesion_mask = image[..., 0] > 127
    assert lesions.total() == len(labelled_boxes)
    if labelled_boxes:
        assert labelled_boxes[0][1] == pytest.approx(compute_mask_bounds(lesion_mask), abs=1)
    else:
        assert lesion_mask.sum() < 0.15 * 45 * 60


@given(st.integers(0, 10**6))
def test_transplant_patch_returns_lesion_box_and_matches_host_colour(seed):
    source = np.full((200, 200, 3), (150, 110, 60), np.uint8)
    cv2.ellipse(source, (60, 120), (20, 12), 0, 0, 360, (150, 10, 10), -1)
    host = np.full((128, 128, 3), (190, 100, 90), np.uint8)
    box = transplant_patch(host, source, Box(40, 108, 81, 133), np.random.default_rng(seed))
    assert box == pytest.approx(compute_mask_bounds(host[..., 1] < 55), abs=2)
    assert np.abs(host[..., 0].astype(int) - 190).max() <= 3


def test_transplant_patch_rejects_black_host():
    source, host = np.full((64, 64, 3), 150, np.uint8), np.zeros((64, 64, 3), np.uint8)
    assert transplant_patch(host, source, Box(20, 20, 40, 40), np.random.default_rng(0)) is None
    assert not host.any()


@pytest.mark.parametrize("preset", [Preset.CAPSULE, Preset.PAPER])
def test_epoch_dataset_never_mixes_boxed_and_unboxed_lesions(tmp_path, preset):
    frames = read_frames(write_dataset(tmp_path))
    recipe = Recipe(preset=preset, classes=tuple(LESION_COLOURS), input_size=64)
    donors = find_donors(frames, recipe.classes, None)
    samples = list(EpochDataset(TrainingInputs(frames, donors), recipe, 0))
    assert {len(sample.boxes) for sample in samples} >= {0, 1, 2}
    assert all(len(sample.boxes) in (0, sample.lesions) for sample in samples)
    assert any(sample.lesions and not len(sample.boxes) for sample in samples)
