"""Data sets as annotation tools export them."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.images import create_texture
from wcirs_core.datasets.entries import enclose_rotated_box
from wcirs_core.datasets.loading import read_dataset
from wcirs_core.errors import DatasetError, InvalidInputError
from wcirs_core.pixels import Box
from wcirs_core.training.datasets import read_frames

IMAGE = object()
EXPECTED_BOX = (12, 24, 48, 36)
ROW = "0 0.5 0.5 0.6 0.2"
ROTATED_CORNERS = (24, 12, 36, 48)  # EXPECTED_BOX after a quarter turn
YOLO_FILES = {"images/test/a.jpg": IMAGE, "labels/test/a.txt": ROW}
NAMES = "\nnames: [erosion]"


def write_files(root, files):
    for seed, (name, content) in enumerate(files.items()):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is IMAGE:
            path.write_bytes(cv2.imencode(path.suffix, create_texture(60, seed))[1].tobytes())
        else:
            path.write_text(content, encoding="utf-8")
    return root


def format_coco(file_name="a.jpg", bbox=(12, 24, 36, 12), name="erosion", **fields):
    annotations = [{"image_id": 1, "category_id": 1, "bbox": bbox, **fields}] if bbox else []
    images, categories = [{"id": 1, "file_name": file_name}], [{"id": 1, "name": name}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def format_voc(corners=EXPECTED_BOX, name="erosion", rotation=0):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    return (
        "<annotation><filename>a.jpg</filename><size><width>60</width><height>60</height></size>"
        f"<object><name>{name}</name><bndbox>{''.join(f'<{t}>{v}</{t}>' for t, v in tags)}</bndbox>"
        f"<attributes><attribute><name>rotation</name><value>{rotation}</value></attribute>"
        "</attributes></object></annotation>"
    )


def create_yolo_files(description, row=ROW):
    return YOLO_FILES | {"data.yaml": description + NAMES, "labels/test/a.txt": row}


# Each has one erosion at EXPECTED_BOX, in the test split.
LAYOUTS = {
    "WebP": {"data.yaml": f"test: test{NAMES}", "test/a.webp": IMAGE, "test/a.txt": ROW},
    "missing split": create_yolo_files("test: images/test\nval: ../valid/images"),
    "Colab": create_yolo_files("test: /content/drive/set/images/test"),
    "Windows": create_yolo_files("path: C:\\set\ntest: C:\\set\\Images\\Test"),
    "CVAT list": create_yolo_files("test: a.txt") | {"a.txt": "data/images/test/a.jpg"},
    "pose": create_yolo_files("test: images/test\nkpt_shape: [1, 2]", f"{ROW} 0.1 0.9"),
    "repeated row": create_yolo_files("test: images/test", f"{ROW}\n{ROW}"),
    "letter case": {"classes.txt": "erosion", "Images/test/a.JPG": IMAGE, "Labels/test/a.txt": ROW},
    "nested": {f"set/{name}": v for name, v in create_yolo_files("test: images/test").items()},
    "Darknet": {
        "obj.names": "erosion\r\n",
        "Test.txt": "data/obj_Test_data/a.png",
        "obj_Test_data/a.png": IMAGE,
        "obj_Test_data/a.txt": ROW,
    },
    "YAML with VOC": {
        "data.yaml": f"test: test{NAMES}",
        "test/a.jpg": IMAGE,
        "test/a.xml": format_voc(),
    },
    "FiftyOne": {"test/labels.json": format_coco(), "test/data/a.jpg": IMAGE},
    "Label Studio": {
        "test.json": format_coco("/data/local-files/?d=set%201/a%20b.jpg"),
        "images/a b.jpg": IMAGE,
    },
    "macOS accents": {"test.json": format_coco("\u00e9.jpg"), "images/e\u0301.jpg": IMAGE},
    "rotated COCO": {
        "annotations/instances_test.json": format_coco(
            bbox=(24, 12, 12, 36), attributes={"rotation": 90}
        ),
        "annotations/instances_val.json": format_coco("b.jpg", bbox=None),
        "annotations/captions_test.json": '{"images": []}',
        "images/a.jpg": IMAGE,
    },
    "VOC": {
        "Annotations/a.xml": format_voc(ROTATED_CORNERS, rotation=270),
        "ImageSets/Main/test.txt": "a\n",
        "JPEGImages/a.jpg": IMAGE,
        "SegmentationClass/a.png": IMAGE,
    },
    "renamed VOC": {"test/b.xml": format_voc(), "test/b.png": IMAGE},
    "class directory with VOC": {"test/erosion/a.jpg": IMAGE, "test/erosion/a.xml": format_voc()},
    "class directory with YOLO": {
        "test/erosion/a.jpg": IMAGE,
        "test/erosion/a.txt": ROW,
        "test/erosion/classes.txt": "erosion",
    },
    "box table": {
        "test/_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        "a.jpg,60,60,erosion,12,24,48,36",
        "test/a.jpg": IMAGE,
    },
    "frame and box tables": {
        "frames.csv": "image,split,label\nD:\\old\\a.jpg,test,erosion",
        "Boxes.csv": "file,class,x_min,y_min,x_max,y_max\na.jpg,erosion,12,24,48,36",
        "frames/a.jpg": IMAGE,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_frames_reads_exporter_layout(tmp_path, layout):
    (frame,) = read_frames(write_files(tmp_path, LAYOUTS[layout]))
    assert (frame.split, frame.lesions) == ("test", {"erosion": 1})
    assert frame.boxes == (("erosion", EXPECTED_BOX, False),)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_frames_maps_unknown_label(tmp_path, layout):
    files = {
        name.replace("erosion", "worm"): value
        if value is IMAGE
        else value.replace("erosion", "worm")
        for name, value in LAYOUTS[layout].items()
    }
    with pytest.raises(DatasetError, match="--label"):
        read_frames(write_files(tmp_path, files))
    (frame,) = read_frames(tmp_path, {"Worms": "foreign body"})
    assert (frame.lesions, len(frame.boxes)) == ({"foreign body": 1}, 1)
    (frame,) = read_frames(tmp_path, {"worm": "none"})
    assert frame.is_normal


def test_read_dataset_validates_label_overrides(tmp_path):
    write_files(tmp_path, LAYOUTS["WebP"])
    assert "'erosoin'" in read_dataset(tmp_path, {"erosoin": "other"}).warnings[0]
    with pytest.raises(InvalidInputError, match="'spot'"):
        read_frames(tmp_path, {"erosion": "spot"})


@pytest.mark.parametrize("key", ["val", "valid", "validation", "Val"])
def test_read_frames_accepts_validation_key(tmp_path, key):
    (frame,) = read_frames(write_files(tmp_path, create_yolo_files(f"{key}: images/test")))
    assert frame.split == "val"


@pytest.mark.parametrize(
    ("files", "expected_name"),
    [
        (LAYOUTS["missing split"], "../valid/images"),
        (LAYOUTS["rotated COCO"], "instances_val.json"),
        (LAYOUTS["WebP"] | {"test/b.txt": ROW, "test/b.gif": ""}, "b.txt"),
        (LAYOUTS["renamed VOC"] | {"test/c.png": IMAGE}, "c.png"),
        ({"test/erosion/a.jpg": IMAGE, "test/erosion/a.json": "{}"}, "a.json"),
        ({"a.jpg": IMAGE, "a.csv": "image,label,bbox\na.jpg,erosion,1 2 3 4"}, "bbox"),
        (LAYOUTS["frame and box tables"] | {"more.csv": "file,class,x1,y1,x2,y2"}, "more.csv"),
        ({"a.jpg": IMAGE, "a.json": format_coco(bbox=(40, 40, 55, 55))}, "annotation 1"),
    ],
)
def test_read_dataset_warns_of_unused_input(tmp_path, files, expected_name):
    frames, warnings = read_dataset(write_files(tmp_path, files))
    assert len(frames) == 1
    assert any(expected_name in warning for warning in warnings)


INVALID_LAYOUTS = {
    "kpt_shape in": create_yolo_files("test: images/test", f"{ROW} 0.5 0.5 1 0.4 0.4 0"),
    "kpt_shape requires 10": create_yolo_files(
        "test: images/test\nkpt_shape: [2, 3]", f"{ROW} 0.5 0.5"
    ),
    r"1\.05": create_yolo_files("test: images/test", "0 1.05 0.5 0.4 0.4"),
    r"b\.heic": LAYOUTS["WebP"] | {"test/b.heic": "undecodable"},
    "not fractions": {"a.jpg": IMAGE, "a.json": format_coco(bbox=(0.1, 0.1, 0.8, 0.8))},
    "covers none": {"a.jpg": IMAGE, "a.json": format_coco(bbox=(30, 30, -2, 20), rotation=45)},
    r"a\.xml is not": {"a.jpg": IMAGE, "a.xml": format_voc()[:-5]},
    "different classes": LAYOUTS["letter case"] | {"Labels/classes.txt": "polyp"},
    r"no image 'a\.jpg'": {"test.json": format_coco(), "train/a.jpg": IMAGE},
    r"no image 'p1/a\.jpg'": {"a.json": format_coco("p1/a.jpg"), "p2/a.jpg": IMAGE},
    "matches both": {"a.json": format_coco("/old/a.jpg"), "p1/a.jpg": IMAGE, "p2/a.jpg": IMAGE},
    "match only": {"a.csv": "image,label\n/p1/a.jpg,\n/p2/a.jpg,erosion", "a.jpg": IMAGE},
}


@pytest.mark.parametrize("pattern", INVALID_LAYOUTS)
def test_read_frames_rejects_invalid_or_ambiguous_input(tmp_path, pattern):
    expected_type = (
        InvalidInputError if "heic" in pattern else DatasetError
    )  # from the image decoder
    with pytest.raises(expected_type, match=pattern):
        read_frames(write_files(tmp_path, INVALID_LAYOUTS[pattern]))


def test_read_frames_keeps_stated_source(tmp_path):
    name = "0123456789abcdef_1.jpg"
    files = {name: IMAGE, "frames.csv": f"image,source,label\n{name},our unit,erosion"}
    assert read_frames(write_files(tmp_path, files))[0].source == "our unit"


def test_read_frames_reads_box_table_for_each_split(tmp_path):
    header = "filename,class,xmin,ymin,xmax,ymax\n"
    files = {
        "train_labels.csv": f"{header}a.jpg,erosion,1,1,9,9\na.jpg,erosion,,,,",
        "val_labels.csv": f"{header}b.jpg,,,,,",
        "a.jpg": IMAGE,
        "b.jpg": IMAGE,
    }
    lesion_frame, normal_frame = read_frames(write_files(tmp_path, files))
    assert (lesion_frame.split, lesion_frame.lesions) == ("train", {"erosion": 2})
    assert not lesion_frame.has_expert_boxes
    assert (normal_frame.split, normal_frame.is_normal) == ("val", True)


@given(st.integers(1, 200), st.integers(1, 200), st.floats(-360, 360))
def test_enclose_rotated_box_matches_opencv(width, height, degrees):
    points = cv2.boxPoints(((width / 2, height / 2), (width, height), degrees))
    expected = np.concatenate([points.min(0), points.max(0)])
    assert enclose_rotated_box(Box(0, 0, width, height), degrees) == pytest.approx(
        expected, abs=0.01
    )
