import csv

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.images import add_text_border, create_texture
from wcirs_core.clinical.times import parse_time
from wcirs_core.media.clock import filter_monotonic_readings, read_clock
from wcirs_core.pixels import read_image

TEXT_COLOURS = [(255, 255, 255), (40, 220, 60), (235, 190, 10)]
NAN = np.nan


def compress_jpeg(image, quality):
    return cv2.imdecode(
        cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR
    )


@given(st.integers(0, 24 * 3600), st.sampled_from(TEXT_COLOURS), st.sampled_from([432, 576, 864]))
def test_read_clock_reads_any_time_colour_and_size(seconds, colour, size):
    image = cv2.resize(
        add_text_border(create_texture(96), seconds, colour),
        (size, size),
        interpolation=cv2.INTER_AREA,
    )
    assert read_clock(compress_jpeg(image, 70)) == seconds


@given(st.integers(0, 1000))
def test_read_clock_returns_none_without_clock(seed):
    assert read_clock(create_texture(336, seed)) is None
    assert read_clock(add_text_border(create_texture(96, seed))) is None


@pytest.mark.parametrize(("size", "quality"), [(576, 100), (576, 50), (400, 80), (1024, 80)])
def test_read_clock_reads_real_stills(capsule_data_directory, size, quality):
    directory = capsule_data_directory / "pillcam-stills"
    with (directory / "clock.csv").open() as table:
        expected = {row["image"]: parse_time(row["clock"]) for row in csv.DictReader(table)}
    images = {
        name: cv2.resize(read_image(directory / name), (size, size), interpolation=cv2.INTER_AREA)
        for name in expected
    }
    assert {
        name: read_clock(compress_jpeg(image, quality)) for name, image in images.items()
    } == expected
    assert len(expected) == 27


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ([10, 10, 11, 12], [10, 10, 11, 12]),
        ([10, 11, 18, 18, 13, 14], [10, 11, NAN, NAN, 13, 14]),
        ([3610, 3611, 12, 3613, 3614], [3610, 3611, NAN, 3613, 3614]),
        ([9000, 11, 12, 13], [NAN, 11, 12, 13]),
        ([11, 12, 13, 9000], [11, 12, 13, NAN]),
        ([500, 501, 502, 10, 11, 12], [500, 501, 502, 10, 11, 12]),
        ([10, 11, 5000, 9000, 9001], [10, 11, 5000, 9000, 9001]),
        ([14, 13, 12, 11], [NAN] * 4),
        ([10, NAN, 11], [10, NAN, 11]),
        ([7] * 500, [NAN] * 500),
    ],
)
def test_filter_monotonic_readings_rejects_contradicted_readings(readings, expected):
    np.testing.assert_array_equal(filter_monotonic_readings(np.array(readings, float)), expected)


@given(st.integers(0, 39), st.integers(0, 36000))
def test_filter_monotonic_readings_bounds_error_of_one_misread(index, misread):
    expected = 5000 + np.arange(40.0) // 2
    readings = expected.copy()
    readings[index] = misread
    filtered = filter_monotonic_readings(readings)
    assert np.nanmax(np.abs(filtered - expected)) <= (2 if 0 < index < 39 else 120)
    assert np.isnan(filtered).sum() <= 5
