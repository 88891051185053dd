from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.exams import create_scripted_scanner, summarise_findings
from tests.support.images import create_numbered_image, create_texture, write_test_image
from tests.support.layouts import WHITE, compose_row
from tests.support.videos import write_video
from wcirs_core.detection.engine import Device
from wcirs_core.detection.grouping import Grouper
from wcirs_core.detection.regrouping import set_view_mode
from wcirs_core.detection.scanner import Scanner
from wcirs_core.detection.stills import detect_stills
from wcirs_core.detection.tiling import detect_in_tiles, split_into_tiles
from wcirs_core.domain.image_origin import ImageOrigin
from wcirs_core.domain.lesion import Detection
from wcirs_core.library import Verdict
from wcirs_core.library.cameras import ViewMode, load_cameras
from wcirs_core.library.timing import ManualTiming
from wcirs_core.pixels import Box

EROSION = ("erosion", 0.9)


@pytest.fixture
def two_camera_exam(library, tmp_path):
    """Camera 1 has an erosion in frames 2 and 10, and camera 2 has one in frame 3."""
    frames = [
        compose_row([create_numbered_image(n), create_numbered_image(1000 + n)], background=WHITE)
        for n in range(14)
    ]
    scanner = create_scripted_scanner({2: EROSION, 10: ("erosion", 0.8), 1003: EROSION})
    return scanner.scan(library, [write_video(tmp_path / "two.mp4", frames)])


def test_scan_groups_findings_within_a_camera(library, two_camera_exam):
    assert summarise_findings(library.list_findings(two_camera_exam)) == [
        ("erosion", 4, 20, 4),
        ("erosion", 7, 7, 7),
    ]
    with library.images(two_camera_exam) as store:
        cameras = load_cameras(two_camera_exam, store)
    assert (cameras.get_name(4), cameras.get_name(7)) == ("Camera 1", "Camera 2")
    assert cameras.get_simultaneous_images(7) == [6, 7]
    assert (cameras.get_adjacent_image(7, 1), cameras.get_adjacent_image(7, -9)) == (9, 1)


def test_load_cameras_extends_earlier_result(library, two_camera_exam):
    with library.images(two_camera_exam) as store:
        first_cameras = load_cameras(replace(two_camera_exam, image_count=1), store)
        cameras = load_cameras(two_camera_exam, store, first_cameras)
    assert (first_cameras.count, cameras.count) == (1, 2)
    assert cameras.indices.tolist() == [0, 1] * (two_camera_exam.image_count // 2)


def test_set_view_mode_regroups_and_updates_manual_clock(library, two_camera_exam):
    library.set_manual_timing(two_camera_exam, ManualTiming(2))
    assert library.clock(two_camera_exam).seconds[:4].tolist() == [0, 0, 0.5, 0.5]
    exam = set_view_mode(library, two_camera_exam, ViewMode.CONSECUTIVE)
    assert summarise_findings(library.list_findings(exam)) == [
        ("erosion", 4, 7, 4),
        ("erosion", 20, 20, 20),
    ]
    assert library.clock(exam).seconds[:4].tolist() == [0, 0.5, 1, 1.5]


def test_set_view_mode_retains_proposal_of_other_camera_after_decision(library, two_camera_exam):
    read = library.read(two_camera_exam, "A")
    read.decide(read.findings()[0].id, Verdict.REJECTED)
    set_view_mode(library, two_camera_exam, ViewMode.CONSECUTIVE)
    set_view_mode(library, two_camera_exam, ViewMode.CAMERAS)
    findings = library.read(two_camera_exam, "A").findings()
    assert [(finding.lesion.best, finding.verdict) for finding in findings] == [
        (4, "rejected"),
        (7, None),
    ]


def test_resume_scan_retains_version_1_image_indices(library, tmp_path, monkeypatch):
    frames = [
        compose_row([create_numbered_image(n), create_numbered_image(1000 + n)]) for n in range(4)
    ]
    path = write_video(tmp_path / "two.mp4", frames)
    with monkeypatch.context() as patch:
        patch.setattr("wcirs_core.library.importer.IMPORT_VERSION", 1)
        exam = create_scripted_scanner().scan(library, [path])
    library._db.execute("UPDATE exams SET import_finished = 0")
    resumed = create_scripted_scanner(sha256="b" * 64).resume_scan(library, exam)
    assert (resumed.is_import_finished, resumed.image_count, resumed.view_count) == (True, 4, 1)


def test_manual_rate_ignores_stored_repeats_of_motionless_capsule(library, tmp_path):
    image_numbers = np.repeat([0] * 129 + list(range(21)), 5).tolist()
    exam = create_scripted_scanner().scan(
        library,
        [write_video(tmp_path / "a.mp4", [create_numbered_image(n, 48) for n in image_numbers])],
    )
    library.set_manual_timing(exam, ManualTiming(2))
    assert library.clock(exam).seconds[-1] == pytest.approx(149 / 2, abs=1)


@pytest.mark.parametrize(
    ("gap_seconds", "finding_count"), [(60, 1), (61, 2), (-61, 2), (np.nan, 1)]
)
def test_grouper_spans_at_most_60_seconds(gap_seconds, finding_count):
    grouper, detections = Grouper(0.5), [Detection(*EROSION, Box(0, 0, 1, 1))]
    closed = grouper.add_image(0, detections, origin=ImageOrigin(seconds=100))
    closed += grouper.add_image(3, detections, origin=ImageOrigin(seconds=100 + gap_seconds))
    assert len(closed + grouper.close_runs()) == finding_count


def test_scan_separates_unrelated_stills(library, tmp_path):
    greenish = (create_numbered_image(2) * (0.7, 1, 0.6)).astype(np.uint8)
    for index, image in enumerate([create_numbered_image(1), create_numbered_image(1), greenish]):
        write_test_image(tmp_path / "stills" / f"{index}.png", image)
    exam = create_scripted_scanner({1: EROSION, 2: EROSION}).scan(library, [tmp_path / "stills"])
    assert summarise_findings(library.list_findings(exam)) == [
        ("erosion", 0, 1, 0),
        ("erosion", 2, 2, 2),
    ]


def test_detect_stills_maps_boxes_to_their_view(tmp_path):
    path = write_test_image(
        tmp_path / "two.png",
        compose_row([create_numbered_image(0), create_numbered_image(1)], background=WHITE),
    )
    (result,) = detect_stills(create_scripted_scanner({1: EROSION}).detector, [path])
    assert [detection.box for detection in result.detections] == [
        pytest.approx((186, 99, 216, 129), abs=2)
    ]


@given(st.integers(8, 40), st.integers(8, 2000))
def test_split_into_tiles_covers_the_view_with_overlap(height, width):
    tiles = split_into_tiles(np.zeros((height, width, 3), np.uint8), 1.2)
    coverage = np.zeros((height, width), int)
    for x, y, pixels in tiles:
        coverage[y : y + pixels.shape[0], x : x + pixels.shape[1]] += 1
    assert coverage.min() >= 1
    assert len(tiles) == 1 or coverage.max() >= 2
    assert len(tiles) <= 31


def test_detect_in_tiles_reports_a_lesion_once():
    strip = np.tile(create_texture(96), (1, 4, 1))
    strip[40:50, 140:160] = 0

    def detect_black_area(tiles):
        areas = [np.argwhere(tile.max(axis=2) == 0)[:, ::-1] for tile in tiles]
        return [
            [Detection("erosion", len(area) / 200, Box(*area.min(0), *area.max(0) + 1))]
            if len(area)
            else []
            for area in areas
        ]

    assert detect_in_tiles([strip], detect_black_area, 1.2) == [
        [Detection("erosion", 1, Box(140, 40, 160, 50))]
    ]


def test_scan_limits_findings_in_real_stills_to_a_minute(library, capsule_data_directory):
    exam = Scanner(device=Device.CPU).scan(library, [capsule_data_directory / "pillcam-stills"])
    seconds = library.clock(exam).seconds
    spans = [
        np.ptp(seconds[finding.lesion.first : finding.lesion.last + 1])
        for finding in library.list_findings(exam)
    ]
    assert max(spans) <= 60
