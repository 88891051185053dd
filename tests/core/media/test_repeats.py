import numpy as np
import pytest

from tests.support.images import create_numbered_image, create_texture, decode_image_number
from tests.support.videos import read_images, write_numbered_video, write_video


def read_numbers(path):
    return [decode_image_number(image.pixels) for image in read_images(path)[0]]


@pytest.mark.parametrize("name", ["a.mpg", "a.mp4", "a.avi", "a.wmv"])
@pytest.mark.parametrize("period", [2, 3, 5, 7, 12, 30, 60])
def test_drop_repeats_handles_integer_period(tmp_path, name, period):
    image_count = max(8, 260 // period)
    path = write_numbered_video(tmp_path / name, np.repeat(range(image_count), period).tolist())
    assert read_numbers(path) == list(range(image_count))


@pytest.mark.parametrize("period", [2.5, 25 / 6, 12.5])
def test_drop_repeats_handles_fractional_period(tmp_path, period):
    frames = (np.arange(300) / period).astype(int).tolist()
    assert read_numbers(write_numbered_video(tmp_path / "a.mp4", frames)) == sorted(set(frames))


def test_drop_repeats_handles_short_clip(tmp_path):
    path = write_numbered_video(tmp_path / "a.mpg", np.repeat(range(5), 5).tolist())
    assert read_numbers(path) == list(range(5))


def test_drop_repeats_retains_all_images_when_period_changes(tmp_path):
    frames = np.repeat(range(230), [5] * 40 + [1] * 130 + [3] * 60).tolist()
    assert sorted(set(read_numbers(write_numbered_video(tmp_path / "a.mp4", frames)))) == list(
        range(230)
    )


def create_motionless_images(image_count, spot_index, noise):
    rng = np.random.default_rng(3)
    images = [
        (create_texture(160) + rng.normal(0, noise, (160, 160, 1))).clip(0, 255)
        for _ in range(image_count)
    ]
    images[spot_index][77:83, 77:83] += (6, -22, -14)
    return [image.astype(np.uint8) for image in images]


def measure_spot_contrast(image):
    return (create_texture(160).astype(float) - image)[77:83, 77:83, 1].mean()


@pytest.mark.parametrize("name", ["a.mpg", "a.mp4"])
@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("period", [1, 5])
def test_drop_repeats_retains_motionless_images_and_faint_spot(tmp_path, name, noise, period):
    sources = [
        create_numbered_image(number, 160) for number in range(20)
    ] + create_motionless_images(80, 50, noise)
    images, _ = read_images(
        write_video(tmp_path / name, [source for source in sources for _ in range(period)])
    )
    assert 100 <= len(images) <= 102
    assert {image.frame_index // period for image in images} == set(range(100))
    assert (
        max(
            measure_spot_contrast(image.pixels)
            for image in images
            if image.frame_index // period == 70
        )
        > 6
    )


@pytest.mark.parametrize("name", ["a.mpg", "a.mp4", "a.avi"])
@pytest.mark.parametrize("noise", [0, 1, 3])
def test_drop_repeats_ignores_encoder_gop_pattern(tmp_path, name, noise):
    assert (
        len(read_images(write_video(tmp_path / name, create_motionless_images(150, 50, noise)))[0])
        == 150
    )


def test_drop_repeats_reads_pillcam_style_export(capsule_data_directory):
    images, reader = read_images(capsule_data_directory / "exams" / "pillcam-style.mpg")
    assert [image.frame_index for image in images] == list(range(0, 500, 5))
    assert (reader.frame_count, reader.problems) == (500, [])


def test_drop_repeats_retains_real_clip_without_repeats(capsule_data_directory):
    images, reader = read_images(capsule_data_directory / "exams" / "validation.mp4")
    assert (len(images), reader.problems) == (1428, [])


@pytest.mark.parametrize("cpu_count", [2, 8])
def test_drop_repeats_is_independent_of_cpu_count(tmp_path, monkeypatch, cpu_count):
    monkeypatch.setattr("wcirs_core.threads.CPU_COUNT", cpu_count)
    path = write_numbered_video(tmp_path / "a.mp4", np.repeat(range(150), 2).tolist())
    assert read_numbers(path) == list(range(150))
