import random

import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from tests.support.images import add_text_border, create_numbered_image, write_test_image
from tests.support.videos import write_dicom, write_numbered_video
from wcirs_core.errors import InvalidInputError
from wcirs_core.media.ordering import sort_clips
from wcirs_core.media.recordings import (
    MultipleRecordingsError,
    find_recording,
    find_recordings,
    split_paths,
)

STUDY = {
    "StudyInstanceUID": "1.2.3",
    "StudyDate": "20240101",
    "PatientID": "0",
    "PatientName": "Doe^Jane",
    "PatientBirthDate": "19500101",
}
LOGO = np.full((60, 120, 3), (230, 120, 20), np.uint8)


def write_image(path, number=0, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_dicom(path, [create_numbered_image(number)], **STUDY | tags)


def write_without_pixels(path, sop_class, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.update({"SOPClassUID": sop_class, "SOPInstanceUID": uid.generate_uid(), **tags})
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_dicomdir(directory, *file_ids):
    records = [Dataset() for _ in file_ids]
    for record, file_id in zip(records, file_ids, strict=True):
        record.DirectoryRecordType, record.ReferencedFileID = "IMAGE", file_id.split("/")
    return write_without_pixels(
        directory / "DICOMDIR", uid.MediaStorageDirectoryStorage, DirectoryRecordSequence=records
    )


def list_names(recording):
    return [clip.path.name for clip in recording.clips]


def list_ordered_names(path):
    clips = find_recording([path]).clips
    return [clips[index].path.name for index in sort_clips(clips, lambda: None)]


@pytest.mark.parametrize("pattern", [".", "DICOMDIR", "*"])
def test_find_recording_selects_the_dicom_images_of_a_disc(tmp_path, pattern):
    write_image(tmp_path / "dicom" / "se1" / "im1")
    write_image(tmp_path / "dicom" / "se2" / "IM2;1")
    write_dicomdir(tmp_path, "DICOM/SE1/IM1", "DICOM/SE2/IM2")
    write_without_pixels(tmp_path / "dicom" / "report", uid.EncapsulatedPDFStorage)
    write_without_pixels(tmp_path / "sr.dcm", uid.ComprehensiveSRStorage)
    for name in ("hospital.jpg", "IHE_PDI/images/1.jpg", "viewer/help/screenshot.png"):
        write_test_image(tmp_path / name, create_numbered_image(1))
    write_test_image(tmp_path / "skin" / "button.png", LOGO)
    (tmp_path / "viewer" / "viewer.exe").write_bytes(b"MZ")
    recording = find_recording([tmp_path] if pattern == "." else list(tmp_path.glob(pattern)))
    assert (list_names(recording), recording.omissions) == (["im1", "IM2;1"], [])


def test_find_recording_lists_a_dicomdir_entry_without_a_file(tmp_path):
    write_image(tmp_path / "DICOM" / "IM1")
    write_dicomdir(tmp_path, "DICOM/IM1", "DICOM/IM2")
    (omission,) = find_recording([tmp_path]).omissions
    assert "IM2" in omission


@pytest.mark.parametrize("logo_path", ["hospital.png", "clips/hospital.png", "art/1.bmp"])
def test_find_recording_ignores_artwork_beside_a_video(tmp_path, logo_path):
    (tmp_path / "clips").mkdir()
    write_numbered_video(tmp_path / "clips" / "exam.mp4", range(3))
    write_test_image(tmp_path / logo_path, LOGO)
    recording = find_recording([tmp_path])
    assert (list_names(recording), recording.omissions) == (["exam.mp4"], [])


def test_find_recording_retains_a_black_still_among_capsule_images(tmp_path):
    write_test_image(tmp_path / "1.png", np.zeros_like(create_numbered_image(1)))
    write_test_image(tmp_path / "2.png", create_numbered_image(2))
    write_test_image(tmp_path / "logo.png", create_numbered_image(3))
    assert list_names(find_recording([tmp_path])) == ["1.png", "2.png"]


@pytest.mark.parametrize(
    "name", ["part2.gvi", "raw/exam.gvf", "part2.xyz", "rest.dat", "more/part2.mp4", "b.heic"]
)
def test_find_recording_lists_a_part_that_is_not_scanned(tmp_path, name):
    video = write_numbered_video(tmp_path / "part1.mp4", range(3))
    (part := tmp_path / name).parent.mkdir(exist_ok=True)
    part.write_bytes(video.read_bytes() if part.suffix in (".dat", ".mp4") else bytes(2000))
    for sidecar in ("part1.xml", "part2.txt", "part1.mp4.bak", "settings.bin"):
        (tmp_path / sidecar).write_bytes(b"text")
    recording = find_recording([tmp_path])
    assert list_names(recording) == ["part1.mp4"]
    (omission,) = recording.omissions
    assert part.name in omission


def test_find_recording_rejects_a_lone_dicom_document(tmp_path):
    path = write_without_pixels(tmp_path / "report.dcm", uid.EncapsulatedPDFStorage)
    with pytest.raises(InvalidInputError, match=r"report\.dcm"):
        find_recording([path])


@pytest.mark.parametrize(
    "difference",
    [
        {"StudyInstanceUID": "1.2.4"},
        {"StudyDate": "20220101"},
        {"PatientID": "1"},
        {"PatientName": "Roe^Richard"},
        {"PatientBirthDate": "19800101"},
    ],
)
def test_find_recording_rejects_two_studies(tmp_path, difference):
    for name in ("a", "c"):
        write_image(tmp_path / f"{name}.dcm")
    write_image(tmp_path / "b.dcm", **difference)
    with pytest.raises(MultipleRecordingsError, match="--each") as raised:
        find_recording([tmp_path])
    assert list(map(list_names, raised.value.recordings)) == [["a.dcm", "c.dcm"], ["b.dcm"]]


@pytest.mark.parametrize(
    "difference",
    [{"PatientName": "DOE^JANE^M^^"}, {"PatientBirthDate": ""}, {"StudyDate": "20240102"}],
)
def test_find_recording_joins_the_files_of_one_study(tmp_path, difference):
    write_image(tmp_path / "a.dcm")
    write_image(tmp_path / "series2" / "b.dcm", **difference)
    assert list_names(find_recording([tmp_path])) == ["a.dcm", "b.dcm"]


def test_find_recordings_assigns_no_ambiguous_file_to_a_patient(tmp_path):
    write_image(tmp_path / "a.dcm", PatientName="")
    write_image(tmp_path / "b.dcm")
    write_image(tmp_path / "c.dcm", PatientName="Roe^Richard")
    write_test_image(tmp_path / "d.png", create_numbered_image(1))
    names = list(map(list_names, find_recordings([tmp_path])))
    assert names == [["a.dcm"], ["b.dcm"], ["c.dcm"], ["d.png"]]


def test_split_paths_groups_by_study_only_if_there_are_several(tmp_path):
    first, second = (write_image(tmp_path / name) for name in ("a", "c"))
    other_study = write_image(tmp_path / "b", StudyInstanceUID="1.2.4")
    still, missing = (
        write_test_image(tmp_path / "d.png", create_numbered_image(1)),
        tmp_path / "missing",
    )
    assert split_paths([first, second, still]) == [[first], [second], [still]]
    groups = split_paths([first, other_study, second, still, missing])
    assert groups == [[first, second], [other_study], [still], [missing]]


@pytest.mark.parametrize(
    "create_tags",
    [
        lambda index: {"InstanceNumber": index + 1},
        lambda index: {
            "InstanceNumber": 20 - index,
            "AcquisitionDateTime": f"2024010108{index:02}00",
        },
        lambda index: {
            "AcquisitionDate": f"2024010{1 + index // 6}",
            "AcquisitionTime": f"0{index % 6}00",
        },
        lambda index: {"ContentDate": "20240101", "ContentTime": f"08{index:02}00"},
        lambda index: {"SeriesNumber": 9 + index // 6, "InstanceNumber": index % 6},
        lambda index: {"SeriesInstanceUID": f"1.{20 - index}", "InstanceNumber": index},
        lambda index: {
            "InstanceNumber": index,
            "AcquisitionDateTime": "202401010800" if index % 2 else "",
        },
        lambda index: {"AcquisitionDateTime": f"2024102702{index % 6}0+0{2 - index // 6}00"},
        lambda index: {
            "AcquisitionDateTime": f"2024102702{index % 6}0",
            "TimezoneOffsetFromUTC": f"+0{2 - index // 6}00",
        },
        lambda index: {"AcquisitionDateTime": f"2024010108{index:02}" + "+0100" * (index % 2)},
    ],
)
def test_sort_clips_follows_dicom_attributes(tmp_path, create_tags):
    names = [f"{number}.dcm" for number in random.Random(0).sample(range(12), 12)]
    for number, name in enumerate(names):
        write_image(tmp_path / name, **create_tags(number))
    assert list_ordered_names(tmp_path) == names


def test_sort_clips_follows_a_burned_in_clock(tmp_path):
    for name, seconds in {"a": 4000, "b": None, "c": 10, "d": 75}.items():
        write_test_image(
            tmp_path / f"{name}.jpg", add_text_border(create_numbered_image(1), seconds)
        )
    assert list_ordered_names(tmp_path) == ["c.jpg", "d.jpg", "a.jpg", "b.jpg"]
