"""An image index selects the same image in the detector, viewer, report and export."""

import pypdf
import pytest
from pydicom import uid

from tests.support.exams import create_scripted_scanner
from tests.support.images import (
    add_text_border,
    create_numbered_image,
    decode_image_number,
    has_burned_in_text,
    write_test_image,
)
from tests.support.pdfs import extract_page_images, extract_page_text
from tests.support.videos import write_dicom, write_video
from wcirs_app.report_files import save_report
from wcirs_core.pixels import read_image
from wcirs_core.reports.describe import describe_read
from wcirs_core.reports.exports import export_images

IMAGES = [
    add_text_border(create_numbered_image(image_index), image_index) for image_index in range(12)
]


def create_video_writer(name, repeat_count=1):
    return lambda directory: [
        write_video(directory / name, [image for image in IMAGES for _ in range(repeat_count)])
    ]


def write_clips(directory):
    return [
        write_video(directory / "10.mp4", IMAGES[5:]),
        write_video(directory / "9.avi", IMAGES[:5]),
    ]


def write_stills(directory):
    return [
        write_test_image(directory / f"{image_index}.jpg", image)
        for image_index, image in enumerate(IMAGES)
    ]


def write_dicom_frames(directory):
    return [write_dicom(directory / "a.dcm", IMAGES, uid.JPEGBaseline8Bit)]


def write_dicom_video(directory):
    stream = write_video(directory / "a.mp4", IMAGES).read_bytes()
    return [write_dicom(directory / "a.dcm", IMAGES, uid.MPEG4HP41, stream)]


SOURCES = {
    **{
        suffix: create_video_writer(f"a.{suffix}")
        for suffix in ("avi", "mkv", "mov", "mp4", "ts", "wmv")
    },
    "mpg with repeats": create_video_writer("a.mpg", repeat_count=5),
    **{
        write.__name__: write
        for write in (write_clips, write_stills, write_dicom_frames, write_dicom_video)
    },
}


@pytest.mark.parametrize("source_name", SOURCES)
def test_image_index_is_consistent_across_outputs(start_window, library, tmp_path, source_name):
    scanner = create_scripted_scanner({10: ("erosion", 0.9)})
    exam = scanner.scan(library, SOURCES[source_name](tmp_path))
    assert sorted(scanner.detector.engine.processed_indices) == list(range(12))

    driver = start_window()
    driver.press_keys("Return Down C")
    assert driver.reading_room.playback_bar.position_label.text().startswith(
        "Image 11 of 12  ·  00:00:10"
    )
    driver.reading_room.viewer.grab(
        driver.reading_room.viewer.compute_tiles()[0].clip_rect.toRect()
    ).save(str(tmp_path / "shown.png"))

    with library.images(exam) as store:
        save_report(
            describe_read(library, exam, library.read(exam, "A")), store, tmp_path / "a.pdf"
        )
    page = pypdf.PdfReader(tmp_path / "a.pdf").pages[0]
    assert "Image 11 at 00:00:10" in extract_page_text(page)
    export_images(library, [exam], tmp_path / "out")

    output_images = [
        *extract_page_images(page),
        read_image(tmp_path / "out" / "exam1-image000011.jpg"),
    ]
    assert [
        decode_image_number(image) for image in (read_image(tmp_path / "shown.png"), *output_images)
    ] == [10] * 3
    assert not any(map(has_burned_in_text, output_images))
