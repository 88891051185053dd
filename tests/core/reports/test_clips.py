import av
import cv2
import numpy as np
import pytest

from tests.support.exams import create_scripted_scanner
from tests.support.images import decode_image_number
from tests.support.videos import write_video
from wcirs_core.errors import InvalidInputError
from wcirs_core.media.clip import Patient
from wcirs_core.media.lettering import find_lettering
from wcirs_core.pixels import read_image
from wcirs_core.reports.clips import save_clip, save_image


def read_video(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def test_save_clip_keeps_range_and_colours_without_patient_data(library, exam, tmp_path):
    library.set_details(exam, Patient("Jane Doe", "H40712"), None)
    path = tmp_path / "clip.mp4"
    save_clip(library, library.exam(exam.id), 10, 17, path)
    frames = read_video(path)
    assert list(map(decode_image_number, frames)) == list(range(10, 18))
    with library.images(exam) as store:
        assert frames[0].mean((0, 1)) == pytest.approx(store.pixels(10).mean((0, 1)), abs=2)
    assert not any(text in path.read_bytes() for text in (b"Jane", b"H40712", b"numbered"))


@pytest.mark.parametrize(
    ("first", "last", "name"), [(5, 4, "a.mp4"), (0, 60, "a.mp4"), (0, 4, "a.avi")]
)
def test_save_clip_rejects_invalid_range_or_suffix(library, exam, tmp_path, first, last, name):
    with pytest.raises(InvalidInputError):
        save_clip(library, exam, first, last, tmp_path / name)
    assert not (tmp_path / name).exists()


def test_saved_image_and_clip_mask_lettering(library, tmp_path):
    noise = np.random.default_rng(0).normal(0, 25, (4, 12, 12, 1))
    images = [
        cv2.resize(np.add(plane, (180, 110, 80)).clip(0, 255).astype(np.uint8), (256, 256))
        for plane in noise
    ]
    for image in images:
        cv2.putText(image, "JANE DOE 1960", (40, 130), 0, 0.7, (255, 255, 255), 2)
    exam = create_scripted_scanner({}).scan(library, [write_video(tmp_path / "a.mp4", images)])
    with library.images(exam) as store:
        assert find_lettering(store.pixels(1))
    save_image(library, exam, 1, tmp_path / "a.png")
    save_clip(library, exam, 0, 3, tmp_path / "clip.mp4")
    for image in (read_image(tmp_path / "a.png"), *read_video(tmp_path / "clip.mp4")):
        assert image[118:130, 50:170].max() < 40
