import csv
import json

import cv2
import numpy as np
import pytest

from tests.support.exams import create_scripted_scanner
from tests.support.images import create_field_mask, create_texture
from tests.support.studies import create_test_study, read_archive_members, transfer_package
from tests.support.videos import write_video
from wcirs_core.domain.lesion import ImageBox, Lesion
from wcirs_core.library import Library, Verdict
from wcirs_core.library.cameras import load_cameras
from wcirs_core.library.image_store import EncodedImage, ImageRecord, ImageStore
from wcirs_core.library.redaction import read_redacted_jpegs
from wcirs_core.pixels import Box, decode_image, encode_jpeg
from wcirs_core.reports.annotations import export_annotations
from wcirs_core.reports.export_format import ExportFormat
from wcirs_core.reports.exports import export_csv, export_images
from wcirs_core.study.candidates import find_candidates
from wcirs_core.study.formats import FindingRecord
from wcirs_core.study.packing import write_packages

FIELD_SIZE = 192
LESION_BOX = Box(100, 140, 130, 170)


def create_frame(seed, border_colour, field_count, name_position):
    """Return round fields of view on a border, with a red lesion and a green name."""
    frame = np.full((FIELD_SIZE + 48, (FIELD_SIZE + 48) * field_count, 3), border_colour, np.uint8)
    for index in range(field_count):
        window = frame[24:-24, 24 + index * (FIELD_SIZE + 48) :][:, :FIELD_SIZE]
        window[create_field_mask(FIELD_SIZE)] = create_texture(FIELD_SIZE, seed + index)[
            create_field_mask(FIELD_SIZE)
        ]
    cv2.circle(frame, (115, 155), 12, (150, 10, 10), -1)
    if name_position:
        cv2.putText(frame, "DOE JANE", name_position, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 255, 0))
    return frame


def replace_images(library, exam, frames, camera_count=1):
    """Store whole `frames`, as import version 1 did, and return the updated exam."""
    library.store_files.remove_store(exam.source_hash)
    records = (
        ImageRecord(
            index, 0, index, index == 0, 0, 0, 0, 0, None, None, index % camera_count, camera_count
        )
        for index in range(len(frames))
    )
    with ImageStore(library.store_files.get_path(exam.source_hash)) as store:
        pairs = zip(records, frames, strict=True)
        store.append_images(
            [EncodedImage(record, encode_jpeg(frame), None) for record, frame in pairs]
        )
    with library.open_transaction():
        library._db.table("exams").update(
            exam.id, {"import_version": 1, "view_count": camera_count}
        )
    return library.exam(exam.id)


@pytest.fixture
def short_exam(library, tmp_path):
    video = write_video(tmp_path / "a.mp4", [create_texture(96, seed) for seed in range(4)])
    return create_scripted_scanner({}).scan(library, [video])


def add_lesion(read, first, last, verdict=Verdict.CONFIRMED):
    lesion = Lesion("ulcer", first, last, first, (ImageBox(first, LESION_BOX),))
    read.add_findings([lesion], verdict=verdict)


def read_package_jpegs(path):
    members = read_archive_members(path)
    sizes = [image[0] for image in json.loads(members["case-1.json"])["images"]]
    ends = np.cumsum(sizes)
    return [
        members["case-1.jpegs"][end - size : end] for size, end in zip(sizes, ends, strict=True)
    ]


def count_name_pixels(image):
    red, green, blue = image.astype(int).transpose(2, 0, 1)
    return int(((green - red > 60) & (green - blue > 60)).sum())


@pytest.mark.parametrize(
    ("border_colour", "field_count", "name_position"),
    [
        (255, 1, (2, 16)),
        (36, 1, (2, 16)),
        ((0, 0, 60), 1, (2, 16)),
        (0, 2, (204, 36)),
        (0, 1, (80, 80)),
    ],
    ids=["white", "grey", "navy", "between cameras", "over tissue"],
)
def test_exports_and_packages_mask_name_and_keep_lesion(
    library, short_exam, tmp_path, border_colour, field_count, name_position
):
    frames = [create_frame(seed, border_colour, field_count, name_position) for seed in range(4)]
    exam = replace_images(library, short_exam, frames)
    add_lesion(library.read(exam, "A"), 1, 1)
    for export_format in (ExportFormat.COCO, ExportFormat.YOLO):
        export_annotations(library, [exam], tmp_path / export_format, export_format)
    export_images(library, [exam], tmp_path / "flagged")
    jpegs = [path.read_bytes() for path in tmp_path.rglob("*.jpg")]
    for path in write_packages(
        create_test_study(library, [exam], readers="AB"), tmp_path / "packages"
    ):
        jpegs += read_package_jpegs(path)
    assert len(jpegs) == 3 + 2 * 4
    assert count_name_pixels(frames[0]) > 50
    for image in map(decode_image, jpegs):
        assert (image.shape, count_name_pixels(image)) == (frames[0].shape, 0)
        assert np.abs(image[148:162, 108:122].astype(int) - (150, 10, 10)).mean() < 6


def test_read_redacted_jpegs_keeps_bytes_without_lettering(library, short_exam):
    exam = replace_images(
        library, short_exam, [create_frame(index, 0, 1, None) for index in range(4)]
    )
    with library.images(exam) as store:
        assert list(read_redacted_jpegs(exam, store, [1, 3])) == [
            store.read_jpeg(1),
            store.read_jpeg(3),
        ]


def test_exports_and_packages_keep_cameras(library, short_exam, tmp_path):
    exam = replace_images(library, short_exam, [create_frame(0, 0, 1, None)] * 4, camera_count=2)
    read = library.read(exam, "A")
    add_lesion(read, 0, 2, Verdict.UNSURE)  # spans image 1 of the other camera
    add_lesion(read, 1, 1)
    export_annotations(library, [exam], tmp_path / "coco", ExportFormat.COCO)
    export_images(library, [exam], tmp_path / "flagged")
    export_csv(library, [exam], tmp_path / "findings.csv")
    expected_cameras = {
        "coco/annotations.csv": ["2"],
        "flagged/boxes.csv": ["1", "2"],
        "findings.csv": ["1", "2"],
    }
    for name, expected in expected_cameras.items():
        with (tmp_path / name).open(encoding="utf-8-sig") as table:
            assert [row["camera"] for row in csv.DictReader(table)] == expected
    (image,) = json.loads((tmp_path / "coco/annotations.json").read_bytes())["images"]
    assert image["camera"] == 2

    study = create_test_study(library, [exam], left_out=((0, 0),))
    with Library(tmp_path / "site") as site:
        package = transfer_package(study, site, tmp_path)
        with site.images(case := package.open_next_case()) as store:
            assert load_cameras(case, store).indices.tolist() == [1, 0, 1]
        assert package.manifest.format == 3


def test_find_candidates_separates_cameras(library, short_exam):
    (case,) = create_test_study(library, [short_exam]).protocol.cases
    reads = [
        [
            FindingRecord(
                lesion=Lesion("ulcer", index, index, index), score=None, verdict=Verdict.CONFIRMED
            )
        ]
        for index in (0, 1)
    ]
    assert len(find_candidates(case, reads, [], 4)) == 1
    assert len(find_candidates(case, reads, [], 4, lambda image_index: image_index % 2)) == 2
