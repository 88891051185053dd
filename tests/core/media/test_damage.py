import numpy as np
import pytest

from tests.support.images import create_numbered_image, decode_image_number, write_test_image
from tests.support.videos import read_images, write_numbered_video

FRAME_COUNT = 150
FILE_NAMES = ["a.mp4", "a.mpg", "a.avi", "a.mkv", "a.ts", "a.wmv"]


def write_test_video(directory, name):
    options = {"movflags": "faststart"} if name.endswith("mp4") else None
    return write_numbered_video(directory / name, range(FRAME_COUNT), size=160, options=options)


def test_image_reader_accepts_duplicate_timestamp(tmp_path):
    """In this file, FFmpeg gives frame 195 its neighbour's timestamp."""
    assert read_images(write_numbered_video(tmp_path / "a.mpg", range(240)))[1].problems == []


@pytest.mark.parametrize("name", FILE_NAMES)
def test_image_reader_locates_overwritten_range(tmp_path, name):
    path = write_test_video(tmp_path, name)
    original, rng = path.read_bytes(), np.random.default_rng(1)
    for trial in range(6):
        position = int(len(original) * rng.uniform(0.2, 0.7))
        overwrite = rng.bytes(4096) if trial % 2 else bytes(4096)
        path.write_bytes(original[:position] + overwrite + original[position + 4096 :])
        images, reader = read_images(path)
        numbers = [decode_image_number(image.pixels) for image in images]
        assert numbers[-1] == FRAME_COUNT - 1, "frames after the corruption must be decoded"
        wrong_indices = [index for index, number in enumerate(numbers) if number != index]
        if wrong_indices:
            assert any(
                problem.first - 3 <= wrong_indices[0] <= problem.last + 1
                for problem in reader.problems
            )
        assert (
            sum(problem.last - problem.first + 1 for problem in reader.problems) < FRAME_COUNT / 2
        )


@pytest.mark.parametrize("name", FILE_NAMES)
@pytest.mark.parametrize("fraction", [0.37, 0.61, 0.83])
def test_image_reader_reports_truncation_at_last_image(tmp_path, name, fraction):
    path = write_test_video(tmp_path, name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
    images, reader = read_images(path)
    assert FRAME_COUNT * fraction / 2 < len(images) < FRAME_COUNT
    assert reader.problems[-1].last == len(images) - 1


def test_image_reader_reports_unreadable_still_and_continues(tmp_path):
    paths = [
        write_test_image(tmp_path / f"{number}.jpg", create_numbered_image(number))
        for number in range(4)
    ]
    paths[1].write_bytes(b"not an image")
    paths[2].write_bytes(paths[2].read_bytes()[:2000])
    images, reader = read_images(tmp_path)
    assert [decode_image_number(image.pixels) for image in images] == [0, 3]
    assert [str(problem) for problem in reader.problems] == [
        "Image 1: 1.jpg could not be read.",
        "Image 1: 2.jpg could not be read.",
    ]


def test_image_reader_reports_unreadable_clip_and_continues(tmp_path):
    write_numbered_video(tmp_path / "1.mp4", range(5))
    (tmp_path / "2.mp4").write_bytes(b"not a video")
    write_numbered_video(tmp_path / "3.mp4", range(5, 9))
    images, reader = read_images(tmp_path)
    assert len(images) == 9
    assert [str(problem) for problem in reader.problems] == ["Image 5: 2.mp4 could not be read."]


@pytest.mark.parametrize(("middle_pid", "is_skipped"), [(256, False), (300, True)])
def test_image_reader_reports_skipped_part_of_joined_ts(tmp_path, middle_pid, is_skipped):
    path = tmp_path / "a.ts"
    parts = [
        write_numbered_video(
            path, numbers, codec="mpeg2video", options={"mpegts_start_pid": str(pid)}
        ).read_bytes()
        for numbers, pid in ((range(40), 256), (range(40, 70), middle_pid), (range(70, 99), 256))
    ]
    null_packets = (b"\x47\x1f\xff\x10" + bytes(184)) * 40_000  # more than FFmpeg probes
    path.write_bytes(null_packets.join(parts))
    images, reader = read_images(path)
    assert len(images) == (69 if is_skipped else 99)
    assert [problem.first for problem in reader.problems] == (
        [pytest.approx(40, abs=3)] if is_skipped else []
    )
