import csv
import io
from collections import Counter

import pytest

from tests.support.datasets import write_dataset
from tests.support.images import create_texture, write_test_image
from wcirs_core.errors import DatasetError, WcirsError
from wcirs_core.training.datasets import read_frames


@pytest.fixture
def dataset_directory(tmp_path):
    return write_dataset(tmp_path, (6, 3, 0))


def create_delimiter_rewriter(separator):
    def rewrite(text):
        output = io.StringIO()
        csv.writer(output, delimiter=separator).writerows(csv.reader(text.splitlines()))
        return output.getvalue()

    return rewrite


@pytest.mark.parametrize(
    "rewrite",
    [
        create_delimiter_rewriter(";"),
        create_delimiter_rewriter("\t"),
        lambda text: "\ufeff" + text,
        lambda text: "Capsule frames\n\n" + text.replace("\n", "\n,,,\n\n"),
        lambda text: (
            text.replace("image,", "Image , ")
            .replace(",bleeding", ", BLEEDING ")
            .replace(",val,", ",Val,")
        ),
    ],
    ids=["semicolons", "tabs", "byte-order mark", "title and empty rows", "case and spaces"],
)
def test_read_frames_accepts_table_variants(dataset_directory, rewrite):
    expected_frames = read_frames(dataset_directory)
    for table in dataset_directory.glob("*.csv"):
        table.write_text(rewrite(table.read_text()), encoding="utf-8")
    assert read_frames(dataset_directory) == expected_frames


def test_read_frames_parses_counts_and_boxes(dataset_directory):
    (dataset_directory / "frames.csv").write_text(
        "image,split,lesions\ntrain0.png,train,ulcer:2;erosion;smt:1\ntrain1.png,val,"
    )
    (dataset_directory / "boxes.csv").write_text(
        'image,label,x1,y1,x2,y2,Labelled By\ntrain1.png,vein,1,2,"3,5",4,model'
    )
    labelled_frame, boxed_frame = read_frames(dataset_directory)
    assert (labelled_frame.lesions, labelled_frame.boxes) == ({"erosion": 3, "SMT": 1}, ())
    assert (boxed_frame.lesions, boxed_frame.boxes) == (
        {"vein": 1},
        (("vein", (1, 2, 3.5, 4), True),),
    )


@pytest.mark.parametrize(
    ("table", "old_text", "new_text", "message"),
    [
        ("frames.csv", "train,bleeding", "train,bled", "line 2: 'bled' is not a known"),
        ("frames.csv", "train,bleeding", "train,bleeding:x", "line 2: 'x' is not a count"),
        ("frames.csv", "train,bleeding", "train,bleeding,erosion", "line 2: more cells"),
        ("frames.csv", "train2.png", "gone.png", "line 4: there is no image"),
        ("frames.csv", "train2.png", "train0.png", "line 4: train0.png is listed twice"),
        ("frames.csv", ",val0,", ",train0,", "line 8: the group train0 is in both"),
        ("frames.csv", ",val0,", ",TRAIN0,", "line 8: the group train0 is in both"),
        ("frames.csv", "lesions", "findings", "no header with the columns"),
        ("boxes.csv", "lymphangiectasia,", "lymphangiectasia,9", "line 2: x2 and y2 must be"),
        ("boxes.csv", "lymphangiectasia,", "lymphangiectasia,x", "line 2: 'x.*' is not a number"),
    ],
)
def test_read_frames_reports_location_of_invalid_row(
    dataset_directory, table, old_text, new_text, message
):
    (dataset_directory / table).write_text(
        (dataset_directory / table).read_text().replace(old_text, new_text, 1)
    )
    with pytest.raises(WcirsError, match=f"{table}.*{message}"):
        read_frames(dataset_directory)


@pytest.mark.parametrize("has_splits", [True, False])
def test_context_table_adds_only_training_negatives(dataset_directory, has_splits):
    table = dataset_directory / "frames.csv"
    if not has_splits:
        table.write_text(table.read_text().replace("split", "unused", 1))
    original_frames = read_frames(dataset_directory)
    held_out_group = next(frame.group for frame in original_frames if frame.split == "val")
    for seed, name in enumerate(["negative", "leak"], 100):
        write_test_image(dataset_directory / f"{name}.png", create_texture(60, seed))
    (dataset_directory / "context.csv").write_text(
        "image,group,split,label\nnegative.png,a,train,pylorus\nb.png,b,val,pylorus\n"
        f"c.png,c,test,pylorus\nleak.png,{held_out_group},train,pylorus\n"
    )
    *frames, negative = read_frames(dataset_directory)
    assert frames == original_frames
    assert (negative.path.name, negative.split) == ("negative.png", "train")
    assert negative.is_normal
    assert negative.context_label == "pylorus"


def test_context_table_rejects_lesion_label(dataset_directory):
    (dataset_directory / "context.csv").write_text("image,split,label\ntrain0.png,train,erosion")
    with pytest.raises(DatasetError, match=r"context\.csv, line 2.*erosion"):
        read_frames(dataset_directory)


def test_read_frames_counts_capsule_data(capsule_data_directory):
    frames = read_frames(capsule_data_directory)
    context_splits = Counter(
        frame.split for frame in frames if frame.path.parent.name == "kvasir-context"
    )
    assert context_splits.keys() == {"train"}
    assert Counter(frame.split for frame in frames if frame.split != "train") == {
        "val": 1_668,
        "test": 2_866,
    }
    expert_splits = Counter(
        frame.split for frame in frames if frame.source == "see-ai" and frame.has_expert_boxes
    )
    assert expert_splits == {"train": 491, "val": 103, "test": 122}
