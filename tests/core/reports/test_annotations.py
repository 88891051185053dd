import csv
import json
import re
from dataclasses import replace
from datetime import date

import pytest
from pycocotools.coco import COCO

from tests.support.exams import create_scripted_scanner, scan_numbered_exam
from tests.support.images import (
    add_text_border,
    create_numbered_image,
    decode_image_number,
    has_burned_in_text,
    write_test_image,
)
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.domain.lesion import Lesion, merge_lesions
from wcirs_core.errors import InvalidStateError
from wcirs_core.library import Verdict
from wcirs_core.media.clip import Patient
from wcirs_core.pixels import Box, read_image
from wcirs_core.reports.annotations import export_annotations
from wcirs_core.reports.annotations.pseudonyms import compute_patient_pseudonyms
from wcirs_core.reports.annotations.yolo import format_yolo_line
from wcirs_core.reports.export_format import ExportFormat
from wcirs_core.training.datasets import read_frames

CONFIRMED, REJECTED, UNSURE = Verdict.CONFIRMED, Verdict.REJECTED, Verdict.UNSURE
MODEL_BOX, READER_BOX = Box(24, 60, 48, 84), Box(10, 10, 30, 40)


@pytest.fixture
def run_export(library, tmp_path):
    def export_to_new_directory(export_format="coco", **options):
        directory = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        exported = export_annotations(
            library, library.exams(), directory, ExportFormat(export_format), **options
        )
        return directory, exported.warnings

    return export_to_new_directory


def read_rows(path, *columns):
    with path.open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    return [" ".join(row[column] for column in columns) for row in table] if columns else table


def read_decisions(directory):
    return read_rows(directory / "annotations.csv", "image_number", "label", "decision", "origin")


def add_finding(read, label, image_index, verdict=CONFIRMED, boxes=(READER_BOX,)):
    read.add_findings(
        [Lesion(label, image_index, image_index, image_index).replace_boxes(image_index, boxes)],
        verdict=verdict,
    )


@pytest.fixture
def read(library, exam):
    """The erosion on 5 to 8 has a moved box, and the bleeding on 20 is rejected."""
    read = library.read(exam, "Reader One")
    erosion = read.findings()[0]
    read.save_findings(
        [
            erosion.revise_decision(
                verdict=CONFIRMED, lesion=erosion.lesion.replace_boxes(7, [READER_BOX])
            )
        ]
    )
    read.decide(2, REJECTED)
    read.decide(3, UNSURE)
    add_finding(
        read, "ulcer", 25, boxes=[Box(96, 10, 96, 20)]
    )  # it has no area, so the lesion is unboxed
    add_finding(read, "oedema", 30)
    return read


@pytest.mark.parametrize("export_format", ["yolo", "coco"])
def test_read_frames_loads_exported_images_and_decisions(
    library, exam, read, run_export, export_format
):
    directory, _ = run_export(export_format)
    frames = {
        decode_image_number(frame.read_field_pixels()): frame for frame in read_frames(directory)
    }
    with library.images(exam) as store:
        assert all(
            frame.path.read_bytes() == store.read_jpeg(index) for index, frame in frames.items()
        )
    boxes = {
        image_index: [
            (box.label, box.box.round_corners(), box.model_labelled) for box in frame.boxes
        ]
        for image_index, frame in frames.items()
    }
    assert boxes == {
        **{image_index: [("erosion", MODEL_BOX, True)] for image_index in (5, 6, 8)},
        7: [("erosion", READER_BOX, False)],
        20: [],
        25: [],
        30: [("oedema", READER_BOX, False)],
    }
    assert (frames[20].absent_labels, frames[25].lesions) == ({"bleeding"}, {"erosion": 1})
    assert not any(frame.is_normal for frame in frames.values())
    assert {frame.group for frame in frames.values()} == {
        compute_patient_pseudonyms([exam])[exam.id]
    }


def test_coco_export_lists_only_boxed_images(read, run_export):
    directory, _ = run_export("coco")
    coco = COCO(directory / "annotations.json")
    coco_ids = {
        decode_image_number(read_image(directory / image["file_name"])): image["id"]
        for image in coco.imgs.values()
    }
    assert list(coco_ids) == [5, 6, 7, 8, 30]
    (box,) = coco.imgToAnns[coco_ids[7]]
    assert (box["bbox"], box["area"], box["origin"]) == ([10, 10, 20, 30], 600, "reader")
    assert coco.cats[box["category_id"]]["name"] == "erosion"


def test_yolo_export_splits_boxed_images_by_patient(
    library, read, run_export, tmp_path, monkeypatch
):
    utils = pytest.importorskip("ultralytics.data.utils")
    from ultralytics.data import YOLODataset

    assert "val split is empty" in run_export("yolo")[1][-1]
    (tmp_path / "second").mkdir()
    add_finding(library.read(scan_numbered_exam(library, tmp_path / "second", 16), "B"), "vein", 12)
    directory, warnings = run_export("yolo")
    monkeypatch.setattr(utils, "check_font", lambda font: None)  # it would download one
    data = utils.check_det_dataset(directory / "data.yaml", autodownload=False)
    train, val = sorted(
        (YOLODataset(data[split], data=data, augment=False).labels for split in ("train", "val")),
        key=len,
        reverse=True,
    )
    assert [data["names"][int(labels["cls"][0, 0])] for labels in train] == [
        *["erosion"] * 4,
        "oedema",
    ]
    assert val[0]["bboxes"][0] * 96 == pytest.approx([20, 25, 20, 30], abs=0.01)
    assert warnings == []


def test_format_yolo_line_matches_worked_example():
    assert format_yolo_line(0, Box(100, 150, 200, 230), (576, 576)) == (
        "0 0.260417 0.329861 0.173611 0.138889\n"
    )


def test_export_annotations_excludes_unsure_and_undecided_images(read, run_export):
    expected_decisions = read_decisions(run_export()[0])
    add_finding(read, "vein", 41)  # between two boxes of the unsure finding
    add_finding(read, "vein", 59)  # on the image of the undecided finding
    directory, warnings = run_export()
    assert read_decisions(directory) == expected_decisions
    assert warnings == [
        "Left out: 1 image with an unsure finding.",
        "Left out: 1 image with an undecided finding.",
    ]


def test_export_annotations_drops_rejection_of_confirmed_class(library, exam, run_export):
    read = library.read(exam, "A")
    read.decide(2, REJECTED)
    read.decide(4, REJECTED)
    add_finding(read, "ulcer", 20)
    add_finding(read, "ulcer", 59)
    assert read_decisions(run_export()[0]) == [
        "21 bleeding rejected model",
        "21 ulcer confirmed reader",
        "60 ulcer confirmed reader",
    ]


def test_export_annotations_keeps_model_origin_after_merge(library, exam, run_export):
    read = library.read(exam, "A")
    replaced_findings = read.findings()[1:3]
    merged = replace(
        merge_lesions([finding.lesion for finding in replaced_findings]), label="polyp-like"
    )
    read.add_findings([merged], replaced_findings, verdict=CONFIRMED)
    assert read_decisions(run_export()[0]) == [
        f"{image_number} polyp_like confirmed model" for image_number in (21, 41, 44)
    ]


def test_export_annotations_requires_reader_agreement(library, exam, run_export):
    first, second = library.read(exam, "A"), library.read(exam, "B")
    for finding_id, verdicts in {2: (CONFIRMED, CONFIRMED), 3: (CONFIRMED, REJECTED)}.items():
        for read, verdict in zip((first, second), verdicts, strict=True):
            read.decide(finding_id, verdict)
    second.decide(4, CONFIRMED)
    directory, warnings = run_export()
    assert read_rows(directory / "annotations.csv", "image_number", "readers") == ["21 2", "60 1"]
    assert warnings == ["Left out: 2 images on which readers disagree."]
    assert len(read_decisions(run_export(reader="a")[0])) == 3


def test_export_annotations_writes_rejected_images_only_from_inside_body(library, exam, run_export):
    read = library.read(exam, "A")
    for finding_id in (1, 2, 4):
        read.decide(finding_id, REJECTED)

    def list_exported_indices(**options):
        directory, _ = run_export(**options)
        assert len(read_decisions(directory)) == 6
        return sorted(decode_image_number(read_image(path)) for path in directory.rglob("*.jpg"))

    assert list_exported_indices() == []
    read.save_entry(Landmarks(gastric=8, caecal=50))
    assert list_exported_indices() == [8, 20]
    assert list_exported_indices(inside_body=True) == [5, 6, 7, 8, 20, 59]


@pytest.mark.parametrize("export_format", ["yolo", "coco", "redcap"])
def test_export_annotations_omits_identifying_data(library, tmp_path, run_export, export_format):
    still = write_test_image(
        tmp_path / "Secret file.png", add_text_border(create_numbered_image(7), 90)
    )
    exam = create_scripted_scanner().scan(library, [still])
    library.set_details(exam, Patient("Secret", "Secret-1", date(1950, 1, 2)), date(2020, 3, 4))
    read = library.read(exam, "Secret")
    read.save_findings([read.findings()[0].revise_decision(verdict=CONFIRMED, comment="=Secret")])
    directory, _ = run_export(export_format)
    for path in filter(lambda path: path.is_file(), directory.rglob("*")):
        if path.suffix == ".jpg":
            assert not has_burned_in_text(read_image(path))
        text = str(path.relative_to(directory)) + path.read_text("latin-1")
        assert not re.search(rf"Secret|\d{{4}}-\d\d-\d\d|{exam.uuid}|{exam.source_hash[:12]}", text)
    assert len(list(directory.rglob("*.jpg"))) == (export_format != "redcap")


def test_compute_patient_pseudonyms_groups_exams_and_depends_on_uuid(exam):
    birth_date = date(1950, 1, 2)
    patients = [
        *(
            Patient("Case, A", "12", birth_date),
            Patient("", " 12"),
            Patient("case a", "", birth_date),
        ),
        *(Patient("Case, A", "13"), Patient(), Patient()),
    ]
    exams = [
        replace(exam, id=index, uuid=str(index), patient=patient)
        for index, patient in enumerate(patients)
    ]
    pseudonyms = list(compute_patient_pseudonyms(exams).values())
    assert [pseudonyms.index(pseudonym) for pseudonym in pseudonyms] == [0, 0, 0, 3, 4, 5]
    assert compute_patient_pseudonyms([replace(exams[0], uuid="another")])[0] != pseudonyms[0]


def test_redcap_export_matches_its_dictionary(read, run_export):
    directory, _ = run_export("redcap")
    table, fields = (
        read_rows(directory / "annotations.csv"),
        read_rows(directory / "redcap-dictionary.csv"),
    )
    assert [field["Variable / Field Name"] for field in fields] == list(table[0])
    assert len({row["record_id"] for row in table}) == len(table) == 7
    for field in fields:
        values = {row[field["Variable / Field Name"]] for row in table} - {""}
        if field["Field Type"] == "dropdown":
            choices = field["Choices, Calculations, OR Slider Labels"]
            assert values <= set(re.findall(r"(?:^|\| )(\w+),", choices))
        elif validation := field["Text Validation Type OR Show Slider Number"]:
            expected_type = {"integer": int, "number": int | float}[validation]
            assert all(isinstance(json.loads(value), expected_type) for value in values)


def test_export_annotations_without_decisions_writes_nothing(exam, run_export, tmp_path):
    with pytest.raises(InvalidStateError, match="No image has its findings confirmed or rejected"):
        run_export()
    assert not list(tmp_path.glob("out*"))
