from datetime import date

import pytest
from pydicom import uid

from tests.support.images import create_numbered_image, decode_image_number
from tests.support.videos import read_images, write_dicom, write_numbered_video
from wcirs_core.media.clip import Patient
from wcirs_core.media.recordings import MultipleRecordingsError

IMAGES = [create_numbered_image(number) for number in range(12)]
STREAMS = {uid.MPEG2MPML: "a.mpg", uid.MPEG4HP41: "a.mp4"}


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit, *STREAMS])
def test_open_dicom_reads_frames_patient_and_timing(tmp_path, syntax):
    stream = (
        write_numbered_video(tmp_path / STREAMS[syntax], range(12)).read_bytes()
        if syntax in STREAMS
        else None
    )
    tags = {
        "PatientName": "Tëst^Näme",
        "PatientID": "7",
        "PatientBirthDate": "19500201",
        "StudyDate": "20200304",
    }
    images, reader = read_images(
        write_dicom(tmp_path / "IM0001", IMAGES, syntax, stream, FrameTime=500, **tags)
    )
    assert [decode_image_number(image.pixels) for image in images] == list(range(12))
    assert images[0].pixels.mean(axis=(0, 1)) == pytest.approx(IMAGES[0].mean(axis=(0, 1)), abs=4)
    assert [image.dicom_seconds for image in images] == [number / 2 for number in range(12)]
    assert reader.clips[0].patient == Patient("Tëst, Näme", "7", date(1950, 2, 1))
    assert reader.clips[0].exam_date == date(2020, 3, 4)
    assert reader.problems == []


def test_open_dicom_accumulates_frame_time_vector(tmp_path):
    images, _ = read_images(
        write_dicom(tmp_path / "a.dcm", IMAGES[:3], FrameTimeVector=[0, 500, 250])
    )
    assert [image.dicom_seconds for image in images] == [0, 0.5, 0.75]


def test_open_dicom_ignores_playback_rate(tmp_path):
    images, _ = read_images(write_dicom(tmp_path / "a.dcm", IMAGES, FrameTime=40))
    assert {image.dicom_seconds for image in images} == {None}


def test_image_reader_times_stills_from_first_acquisition(tmp_path):
    for number, timestamp in enumerate(["20200304235950", "20200305000100"]):
        write_dicom(tmp_path / f"IM{number}", [IMAGES[number]], AcquisitionDateTime=timestamp)
    assert [image.dicom_seconds for image in read_images(tmp_path)[0]] == [0, 70]


def test_find_recording_rejects_two_patients(tmp_path):
    for name in "ab":
        write_dicom(tmp_path / f"{name}.dcm", IMAGES[:1], PatientID=name)
    with pytest.raises(MultipleRecordingsError, match="different patients"):
        read_images(tmp_path)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit])
def test_image_reader_reports_truncated_dicom(tmp_path, syntax):
    path = write_dicom(tmp_path / "a.dcm", IMAGES, syntax)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    images, reader = read_images(path)
    assert [decode_image_number(image.pixels) for image in images] == list(range(len(images)))
    assert 5 <= len(images) < 12
    assert "breaks off" in reader.problems[0].message


def test_open_dicom_continues_after_corrupt_frame(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", IMAGES, uid.JPEGBaseline8Bit)
    parts = path.read_bytes().split(b"\xff\xd8\xff")
    path.write_bytes(b"\xff\xd8\xff".join(parts[:5]) + b"bad" + b"\xff\xd8\xff".join(parts[5:]))
    images, reader = read_images(path)
    assert [decode_image_number(image.pixels) for image in images] == [0, 1, 2, 3, *range(5, 12)]
    assert [problem[:2] for problem in reader.problems] == [(4, 4)]
