from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.images import create_texture, write_test_image
from wcirs_core.datasets.duplicates import compute_fingerprint, find_duplicates
from wcirs_core.datasets.loading import read_dataset
from wcirs_core.datasets.splits import SPLIT_FRACTIONS, merge_groups, split_groups
from wcirs_core.pixels import decode_image, encode_jpeg
from wcirs_core.training.datasets import read_frames


def write_rows(directory, header, rows):
    """Write a data set. Each row is an image name, a texture seed and the remaining cells."""
    for name, seed, _ in rows:
        write_test_image(directory / f"{name}.png", create_texture(60, seed))
    lines = "".join(f"{name}.png,,{cells}\n" for name, _, cells in rows)
    (directory / "frames.csv").write_text(f"image,lesions,{header}\n{lines}")
    return directory


def test_split_groups_stratifies_each_class():
    rng = np.random.default_rng(0)
    group_labels = rng.choice(["normal", "erosion", "vein"], 200, p=[0.6, 0.3, 0.1])
    frames = [
        (str(index), [label])
        for index, label in enumerate(group_labels)
        for _ in range(rng.integers(1, 40))
    ]
    splits = split_groups(frames)
    for label in set(group_labels):
        counts = Counter(splits[group] for group, labels in frames if label in labels)
        fractions = {split: count / counts.total() for split, count in counts.items()}
        assert fractions == pytest.approx(SPLIT_FRACTIONS, abs=0.03)
    assert split_groups(frames, seed=1) != splits


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.sets(st.sampled_from("xyz"))), min_size=1))
def test_split_groups_fills_every_split_regardless_of_frame_order(frames):
    splits = split_groups(frames)
    assert splits == split_groups(frames[::-1])
    assert set(splits.values()) == set(list(SPLIT_FRACTIONS)[: len(splits)])


def test_read_dataset_groups_by_file_name_or_by_block(tmp_path):
    rows = [(f"patient{index // 2}_{index}", index, "") for index in range(40)]
    frames = read_frames(write_rows(tmp_path / "named", "", rows))
    assert Counter(frame.split for frame in frames) == {"train": 28, "val": 6, "test": 6}
    assert [frame.group for frame in frames] == [f"patient{index // 2}" for index in range(40)]
    rows = [(f"image{index}", index % 59, "") for index in range(60)]
    frames, (warning,) = read_dataset(write_rows(tmp_path / "blocks", "", rows))
    assert len({(frame.group, frame.split) for frame in frames[:3] + frames[-3:]}) == 1
    assert len({frame.group for frame in frames}) == 19
    assert "only a proxy for exams" in warning


def test_read_frames_takes_missing_val_from_train(tmp_path):
    rows = [(index, index, "test" if index < 3 else "train") for index in range(20)]
    splits = [frame.split for frame in read_frames(write_rows(tmp_path, "split", rows))]
    assert (splits[:3], Counter(splits[3:])) == (["test"] * 3, {"train": 14, "val": 3})


def test_read_dataset_drops_train_duplicate_of_held_out_image(tmp_path):
    rows = [("a", 1, "train"), ("b", 2, "train"), ("c", 1, "test"), ("d", 3, "val")]
    frames, warnings = read_dataset(write_rows(tmp_path, "split", [*rows, ("e", 3, "test")]))
    assert [frame.path.stem for frame in frames] == ["b", "c", "d", "e"]
    assert f"{tmp_path / 'a.png'} repeats {tmp_path / 'c.png'}" in warnings[0]
    assert warnings[1] == "Test holds 1 duplicate of images in val."


def test_read_dataset_warns_of_exam_in_two_splits(tmp_path):
    rows = [
        (f"0123456789abcdef_{index}", index, split) for index, split in enumerate(["train", "val"])
    ]
    frames, (warning,) = read_dataset(write_rows(tmp_path, "split", rows))
    assert "divides 1 exam, such as 0123456789abcdef" in warning
    assert frames[0].source == "kvasir-capsule"


def test_find_duplicates_matches_resized_and_compressed_copies():
    originals = [create_texture(192, seed) for seed in range(100)]
    copies = [decode_image(encode_jpeg(cv2.resize(image, (256, 256)), 70)) for image in originals]
    cluster_ids = find_duplicates(
        np.stack([compute_fingerprint(image) for image in originals + copies])
    )
    assert cluster_ids == [*range(100)] * 2


def test_merge_groups_limits_merged_size():
    groups = [f"{index // 2:02}" for index in range(40)]
    merged = merge_groups(groups, [(index + 1) // 2 for index in range(40)])
    assert max(Counter(merged.values()).values()) == 3
