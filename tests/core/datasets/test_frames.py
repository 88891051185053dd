from dataclasses import replace

from tests.support.images import add_text_border, create_texture, write_test_image
from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.domain.enums import Split


def test_read_field_pixels_caches_field_without_affecting_equality(tmp_path):
    write_test_image(tmp_path / "a.png", add_text_border(create_texture(60)))
    frame = LabelledFrame(tmp_path / "a.png", "source", "group", Split.TRAIN, {})
    pixels = frame.read_field_pixels()
    frame.path.unlink()
    assert (frame.field.height, frame.field.width) == pixels.shape[:2]
    assert frame == replace(frame)
