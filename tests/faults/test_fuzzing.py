"""Arbitrary typed input and stored files either work or raise a `WcirsError`."""

import json
import math
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.exams import scan_numbered_exam
from tests.support.images import create_numbered_image
from tests.support.videos import read_images, write_dicom
from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.preferences import Preferences
from wcirs_app.state.seeking import go_to_query
from wcirs_core.clinical.times import format_time, parse_date, parse_time
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.errors import WcirsError
from wcirs_core.library import Library
from wcirs_core.library.timing import ManualTiming, parse_manual_times
from wcirs_core.media.clip import Patient
from wcirs_core.reports.describe import describe_read
from wcirs_core.reports.dicom import encapsulate_pdf
from wcirs_core.reports.html import render_html

DIGITS = st.integers(0, 61).map(str) | st.from_regex(r"\A\d{1,5}\Z") | st.just("9" * 5000)
SEPARATORS = st.sampled_from([*":.,-/= hms\t\0²", "min", "Mar", "", " " * 50_000])
RAW_TEXT = st.text() | st.lists(st.tuples(DIGITS, SEPARATORS).map("".join), max_size=4).map("".join)
TIMES = st.tuples(DIGITS, DIGITS, DIGITS).map(":".join) | st.integers(0, 10**7).map(format_time)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fuzzing")
    with Library(directory / "library") as library:
        scan_numbered_exam(library, directory, images=30)
        yield library


def render_reports(library):
    exam = library.exam(1)
    report = describe_read(library, exam, None)
    with library.images(exam) as store:
        return render_html(report, store), encapsulate_pdf(report, b"%PDF")


@given(RAW_TEXT | TIMES)
@example("1" + " " * 50_000 + "1" + " " * 50_000 + "x")
def test_parse_time_round_trips_or_raises(text):
    with suppress(WcirsError):
        seconds = parse_time(text)
        assert parse_time(format_time(seconds)) == seconds


@given(RAW_TEXT | st.dates().map(str), st.text())
@example("", "M\udcfcller")
def test_set_details_stores_and_renders_or_raises(library, text, name):
    with suppress(WcirsError):
        parsed_date = parse_date(text)
        assert parse_date(str(parsed_date or "")) == parsed_date
        library.set_details(library.exam(1), Patient(name, name, parsed_date), parsed_date)
        assert library.exam(1).exam_date == parsed_date
        render_reports(library)
    with suppress(WcirsError):
        library.read(library.exam(1), name)


@given(
    st.tuples(st.floats() | st.floats(0, 50), st.just([]))
    | st.tuples(st.none(), st.lists(RAW_TEXT | st.tuples(DIGITS, TIMES).map("=".join), max_size=3))
)
def test_manual_timing_gives_monotonic_clock_or_raises(library, timing_input):
    exam, (rate, lines) = library.exam(1), timing_input
    with suppress(WcirsError):
        timing = ManualTiming(rate, parse_manual_times(lines))
        library.set_manual_timing(exam, timing)
        assert library.get_manual_timing(exam) == timing
        known_seconds = [
            seconds for seconds in library.clock(exam).seconds if not math.isnan(seconds)
        ]
        assert known_seconds == sorted(known_seconds)
        assert all(0 <= seconds < 1000 * 3600 for seconds in known_seconds)


@given(RAW_TEXT | TIMES)
def test_go_to_query_keeps_cursor_in_range(library, text):
    library.set_manual_timing(library.exam(1), ManualTiming(2))
    exam_state = ExamState(library, library.exam(1), "A")
    try:
        with suppress(WcirsError):
            go_to_query(exam_state, text)
        assert 0 <= exam_state.cursor.image_index < 30
    finally:
        exam_state.close()


@given(
    st.binary()
    | st.dictionaries(st.sampled_from(["reader", "paper"]), st.text() | st.integers())
    .map(json.dumps)
    .map(str.encode)
)
@example(b'{"reader": " "}')
def test_preferences_and_default_model_tolerate_arbitrary_bytes(library, data):
    (library.directory / "models").mkdir(exist_ok=True)
    for name in ("preferences.json", "models/default.txt"):
        (library.directory / name).write_bytes(data)
    if reader := Preferences.load_file(library.directory).reader:
        library.count_signed_reports(reader)
        library.read(library.exam(1), reader)
    with suppress(WcirsError):
        assert ModelRegistry(library.directory).resolve_path().is_file()


@pytest.fixture(scope="module")
def dicom_file(tmp_path_factory):
    tags = {"PatientName": "A^B", "PatientBirthDate": "19510203", "FrameTime": 500}
    path = tmp_path_factory.mktemp("dicom") / "a.dcm"
    write_dicom(
        path, [create_numbered_image(0, 96)] * 2, AcquisitionDateTime="20200304050607", **tags
    )
    return path, path.read_bytes()


@given(st.lists(st.tuples(st.integers(132, 760), st.integers(0, 255)), min_size=1, max_size=3))
def test_read_images_decodes_mutated_dicom_header_or_raises(dicom_file, mutations):
    path, content = dicom_file[0], bytearray(dicom_file[1])
    for offset, byte in mutations:
        content[offset] = byte
    path.write_bytes(content)
    with suppress(WcirsError):
        for image in read_images(path)[0]:
            assert image.pixels.shape[2] == 3
            assert math.isfinite(image.dicom_seconds or 0)
