import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.images import (
    add_text_border,
    create_field_mask,
    create_texture,
    has_burned_in_text,
)
from tests.support.layouts import get_bounds
from wcirs_core.media.field import find_field
from wcirs_core.pixels import read_image


@given(
    st.sampled_from(["round", "octagonal"]),
    st.integers(120, 300),
    st.integers(0, 60),
    st.integers(0, 60),
)
def test_find_field_retains_all_tissue_at_any_position(shape, size, x, y):
    image = np.zeros((size + 60, size + 70, 3), np.uint8)
    image[y : y + size, x : x + size] = (
        create_texture(size) * create_field_mask(size, shape)[..., None]
    )
    field = find_field(image)
    assert get_bounds(field) == (x, y, size, size)
    assert np.count_nonzero(field.crop_image(image)) > 0.998 * np.count_nonzero(image)


def test_crop_image_masks_name_inside_bounding_square():
    image = add_text_border(create_texture(96), 10)
    field = find_field(image)
    assert has_burned_in_text(image[32:544, 32:544])
    assert get_bounds(field) == (32, 32, 512, 512)
    assert not has_burned_in_text(field.crop_image(image))
    border = field.extract_border(image)
    assert has_burned_in_text(border)
    assert not border[100:476, 100:476].any()


@given(st.floats(0, 2 * np.pi), st.floats(-30, 40))
def test_find_field_completes_unlit_side_without_lettering(angle, lit_distance):
    y, x = np.mgrid[:96, :96] - 48
    image = add_text_border(
        create_texture(96)
        * (x * np.cos(angle) + y * np.sin(angle) < lit_distance)[..., None].astype(np.uint8),
        10,
    )
    field = find_field(image)
    assert get_bounds(field) == pytest.approx((32, 32, 512, 512), abs=8)
    assert not has_burned_in_text(field.crop_image(image))


def test_find_field_excludes_lettering_from_black_image():
    image = add_text_border(np.zeros((96, 96, 3), np.uint8), 10)
    assert find_field(image).width > 490
    assert not has_burned_in_text(find_field(image).crop_image(image))


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (240, 320)])
def test_find_field_retains_borderless_image(shape):
    image = np.full((*shape, 3), (170, 110, 70), np.uint8)
    field = find_field(image)
    assert (field.crop_image(image) == image).all()
    assert field.extract_border(image) is None


def test_find_field_locates_real_stills(capsule_data_directory):
    stills = [
        *(capsule_data_directory / "pillcam-stills").glob("*.jpg"),
        *(capsule_data_directory / "originals").glob("image*.jpg"),
    ]
    assert {get_bounds(find_field(read_image(path))) for path in stills} == {(32, 32, 512, 512)}
