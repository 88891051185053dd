import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.images import (
    add_text_border,
    create_texture,
    has_burned_in_text,
    write_test_image,
)
from wcirs_core.clinical.lesions import MODEL_LABELS
from wcirs_core.datasets.loading import read_dataset
from wcirs_core.errors import DatasetError, WcirsError
from wcirs_core.training.datasets import read_frames

EXPECTED_BOX = (12, 24, 36, 60)
YOLO_LINE = "1 0.4 0.75 0.4 0.7"  # extends past the bottom edge
COCO = {
    "images": [{"id": 7, "file_name": "image00001.jpg", "width": 60, "height": 60}],
    "annotations": [{"id": 3, "image_id": 7, "category_id": 5, "bbox": [12, 24, 24, 40]}],
    "categories": [{"id": 5, "name": "Erosion"}, {"id": 0, "name": "unused"}],
}
COCO["images"].append({"id": 8, "file_name": "image00002.jpg"})
SEE_AI_TABLE = f"""\ufeff\
annotation_class_name,image_number,{",".join(MODEL_LABELS)},annotation_number
annotation_class_number,,0,1,2,3,4,5,6,7,8,9,10,11,
,1,0,1{",0" * 10},1
,2{",0" * 13}
annotation_sum,,0,1{",0" * 10},"""
KVASIR_TABLE = """\
filename;video_id;frame_number;finding_category;finding_class;x1;y1;x2;y2;x3;y3;x4;y4
image00001.jpg;a;1;Anatomy;Pylorus;;;;;;;
image00001.jpg;a;1;Luminal;Ulcer;67.2;134.4;201.6;134.4;201.6;349;67.2;349
image00002.jpg;b;2;Luminal;Normal clean mucosa;;;;;;;"""

# The directories of the lesion frame and of the normal frame, and the label files.
LAYOUTS = {
    "yolo": (
        ("images/train", "images/val"),
        {
            "data.yaml": "path: /elsewhere\ntrain: images/train\nval: val.txt\ntest:\n"
            "names: {0: worm, 1: erosion}\ndownload: raise SystemExit",
            "val.txt": "./images/val/image00002.jpg\r\n",
            "labels/train/image00001.txt": f"{YOLO_LINE}\n\n",
            "labels/val/image00002.txt": "",
        },
    ),
    "roboflow": (
        ("train/images", "train/images"),
        {
            "set.yml": "train: [../train/images]\nnames: [Polyp, ulcer]",
            "train/labels/image00001.txt": "1.0e+00 0.2 0.4 0.6 0.5 0.4 1.0",
        },
    ),
    "coco": (("train2017",) * 2, {"annotations/instances_train2017.json": json.dumps(COCO)}),
    "coco beside": (("valid",) * 2, {"valid/_annotations.coco.json": json.dumps(COCO)}),
    "see-ai": (
        ("all_images/all_images",) * 2,
        {"all_annotation.csv": SEE_AI_TABLE, "all_txt/all_txt/image00001.txt": YOLO_LINE},
    ),
    "see-ai boxes": (("a",) * 2, {"b/image00001.txt": YOLO_LINE, "b/image00002.txt": ""}),
    "kvasir": (("labelled/ulcer", "labelled/normal"), {"metadata.csv": KVASIR_TABLE}),
    "table": (
        ("images",) * 2,
        {
            "labels.csv": "File name;Class\nimage00001.jpg;Erosions\nimage00002.jpg;Normal",
            "boxes.csv": "image,label,x1,y1,x2,y2\nimage00001.jpg,erosion,12,24,36,60",
        },
    ),
}


def write_layout(directory, name):
    directories, texts = LAYOUTS[name]
    for image_number, subdirectory in enumerate(directories, 1):
        write_test_image(
            directory / subdirectory / f"image{image_number:05}.jpg",
            create_texture(60, image_number),
        )
    for file, text in texts.items():
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        (directory / file).write_text(text, encoding="utf-8")
    return directory


def snapshot_directory(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_frames_reads_each_format_without_modifying_it(tmp_path, layout):
    original_snapshot = snapshot_directory(write_layout(tmp_path, layout))
    lesion_frame, normal_frame = read_frames(tmp_path)
    assert (lesion_frame.path.name, lesion_frame.lesions) == ("image00001.jpg", {"erosion": 1})
    assert [(box.label, box.box.round_corners()) for box in lesion_frame.boxes] == [
        ("erosion", EXPECTED_BOX)
    ]
    assert normal_frame.is_normal
    assert snapshot_directory(tmp_path) == original_snapshot


@pytest.mark.parametrize(
    ("layout", "file", "old_text", "new_text", "message"),
    [
        ("yolo", "image00001.txt", "1 ", "\n2 ", "line 2: there is no class 2"),
        ("yolo", "image00001.txt", "1 ", "0 ", "line 1: 'worm' is not a known"),
        ("yolo", "image00001.txt", "0.75", "45", "line 1: coordinates must be fractions"),
        ("yolo", "image00001.txt", "0.7\n", "0.7 0.9", "line 1: a box needs"),
        ("yolo", "image00001.txt", "0.7\n", "0", "line 1: the box covers none"),
        ("yolo", "data.yaml", "images/train", "[images/train, gone]", "train: .*'gone'"),
        ("yolo", "data.yaml", "raise", "!!python/name:os.getcwd", "line 6: this is not plain"),
        ("yolo", "val.txt", "00002", "00003", "line 1: there is no image"),
        ("coco", "2017.json", '"image_id": 7', '"image_id": 9', "annotation 3: there is no image"),
        ("coco", "2017.json", "[12,", '["a",', "annotations.0.bbox.0 is wrong"),
        ("see-ai", "annotation.csv", ",2,0,", ",2,x,", "line 4: 'x' is not a count"),
        ("see-ai", "annotation.csv", ",2,0,", ",2.000,0,", "line 4: '2.000' is not an image"),
        ("kvasir", "metadata.csv", ";349;", ";;", "line 3: '' is not a number"),
    ],
)
def test_read_frames_reports_location_of_invalid_label(
    tmp_path, layout, file, old_text, new_text, message
):
    (path,) = write_layout(tmp_path, layout).rglob(f"*{file}")
    path.write_text(path.read_text("utf-8").replace(old_text, new_text, 1), "utf-8")
    with pytest.raises(DatasetError, match=f"{file}.*{message}"):
        read_frames(tmp_path)


FUZZ_TOKENS = [
    *'",;:[]{}&*!-.0\n\t\0/',
    "",
    "nan",
    "1e999",
    "9" * 300,
    "null",
    "true",
    "..",
    "²",
    "\udc80",
]


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_read_frames_raises_or_returns_valid_boxes_for_fuzzed_labels(tmp_path, layout, data):
    file, text = data.draw(st.sampled_from(sorted(LAYOUTS[layout][1].items())))
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.randoms(use_true_random=False)).randint(0, len(text))
        token, length = data.draw(st.sampled_from(FUZZ_TOKENS)), data.draw(st.integers(0, 4))
        text = text[:start] + token + text[start + length :]
    (write_layout(tmp_path, layout) / file).write_bytes(text.encode(errors="surrogateescape"))
    try:
        frames = read_frames(tmp_path)
    except WcirsError:
        return
    for x1, y1, x2, y2 in (box.box for frame in frames for box in frame.boxes):
        assert 0 <= x1 < x2 <= 60
        assert 0 <= y1 < y2 <= 60


def test_read_frames_rejects_image_size_mismatch(tmp_path):
    write_test_image(
        write_layout(tmp_path, "coco") / "train2017" / "image00001.jpg", create_texture(48)
    )
    with pytest.raises(DatasetError, match="48 × 48 pixels, but its labels are for 60 × 60"):
        read_frames(tmp_path)


def test_read_dataset_skips_yolo_split_without_label_files(tmp_path):
    (write_layout(tmp_path, "yolo") / "labels" / "val" / "image00002.txt").unlink()
    frames, warnings = read_dataset(tmp_path / "data.yaml")
    assert (len(frames), warnings[0]) == (1, "Left out: the val split, which has no label files.")


def test_read_dataset_reads_class_directories(tmp_path):
    directories = [
        "training/Blood - fresh/patient 1",
        "training/Pylorus",
        "validation/normal/extra",
    ]
    for seed, directory in enumerate(directories):
        write_test_image(tmp_path / directory / "a.PNG", add_text_border(create_texture(60, seed)))
    (tmp_path / directories[0] / "._a.png").write_bytes(b"from a Mac")
    (bleeding, normal_frame), warnings = read_dataset(tmp_path)
    assert (bleeding.split, bleeding.group, *bleeding.lesions) == ("train", "patient 1", "bleeding")
    assert (normal_frame.split, normal_frame.is_normal) == ("val", True)
    assert warnings == ["Left out: 1 frame labelled only as anatomy or as a reduced view."]
    assert not has_burned_in_text(normal_frame.read_field_pixels())
    write_test_image(tmp_path / "training" / "Spots" / "a.png", create_texture(60))
    with pytest.raises(DatasetError, match="'Spots' is not a known"):
        read_frames(tmp_path)


def test_read_frames_reads_published_tables(capsule_data_directory):
    frames = {frame.path.name: frame for frame in read_frames(capsule_data_directory / "originals")}
    assert len(frames) == 12
    assert frames["image10006.jpg"].lesions == {"erosion": 2}
    assert frames["image10006.jpg"].read_field_pixels().shape[0] < 530
    polyp = frames["131368cc17e44240_28982.jpg"]
    assert (polyp.source, polyp.group) == ("kvasir-capsule", "131368cc17e44240")
    assert polyp.boxes == (("polyp-like", (13, 162, 335, 336), False),)
