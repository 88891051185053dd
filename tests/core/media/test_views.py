import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.images import create_texture
from tests.support.layouts import (
    WHITE,
    compose_frame,
    compose_row,
    get_bounds,
    has_name,
    load_real_images,
)
from wcirs_core.media.field import find_field
from wcirs_core.media.views import find_views
from wcirs_core.pixels import read_image

TISSUE = create_texture(96)


def assert_bounds(views, expected, tolerance=2):
    assert len(views) == len(expected)
    assert np.abs(np.array([get_bounds(view) for view in views]) - expected).max() <= tolerance


@settings(max_examples=25)
@given(
    st.sampled_from([(0, 0, 0), WHITE, (36, 36, 36), (0, 0, 60), (225, 200, 150), (90, 140, 200)]),
    st.integers(1, 2),
    st.integers(1, 2),
    st.integers(100, 150),
    st.integers(0, 90),
)
def test_find_views_locates_a_grid_on_any_border(background, row_count, column_count, size, x):
    pitch = size + 20
    expected = [
        (x + pitch * column, 30 + pitch * row, size, size)
        for row in range(row_count)
        for column in range(column_count)
    ]
    placements = [(TISSUE, *bounds[:3]) for bounds in expected]
    frame = compose_frame((440, 380), placements, background, name_position=(x + size - 15, 26))
    views = find_views(frame)
    assert_bounds(views, expected)
    assert not any(has_name(view.crop_image(frame)) for view in views)


@pytest.mark.parametrize("row_count", [1, 2])
def test_find_views_separates_abutting_views(row_count):
    expected = [(x, 128 * row, 128, 128) for row in range(row_count) for x in (0, 128)]
    frame = compose_frame((256, 128 * row_count), [(TISSUE, *bounds[:3]) for bounds in expected])
    assert_bounds(find_views(frame), expected)


def test_find_views_does_not_split_a_panorama():
    frame = compose_frame((512, 160), [(TISSUE, x, 16, 128) for x in range(0, 512, 128)])
    assert_bounds(find_views(frame), [(0, 16, 512, 128)])


def test_find_views_ignores_toolbar_colour_bar_and_thumbnails():
    thumbnails = [(TISSUE, 520, y, 60) for y in (60, 130, 200)]
    frame = compose_frame((640, 360), [(TISSUE, 200, 55, 240), *thumbnails], (20, 20, 20))
    frame[:35] = (220, 220, 225)
    frame[310:340] = cv2.resize(TISSUE, (640, 30))
    assert_bounds(find_views(frame), [(200, 55, 240, 240)])


def test_find_views_handles_a_gradient_border():
    gradient = np.linspace((20, 30, 70), (150, 170, 230), 156)[:, None]
    frame = compose_row([TISSUE, TISSUE], background=gradient)
    assert_bounds(find_views(frame), [(12, 24, 120, 120), (156, 24, 120, 120)])


@pytest.mark.parametrize("pattern", ["texture", "checkerboard", "noise"])
@pytest.mark.parametrize("lit_size", [0, 20])
def test_find_views_locates_an_unlit_view_on_a_patterned_border(pattern, lit_size):
    y, x = np.mgrid[:260, :340]
    background = {
        "texture": np.tile(create_texture(100, seed=5), (3, 4, 1))[:260, :340, ::-1],
        "checkerboard": 60 + 140 * ((x // 6 + y // 6) % 2)[..., None],
        "noise": np.random.default_rng(0).integers(0, 255, (260, 340, 3)),
    }[pattern]
    unlit, lit_area = TISSUE // 20, np.s_[30 : 30 + lit_size, 50 : 50 + lit_size]
    unlit[lit_area] = TISSUE[lit_area]
    frame = compose_frame((340, 260), [(unlit, 90, 50, 180)], background, name_position=(10, 25))
    assert_bounds(find_views(frame), [(90, 50, 180, 180)], tolerance=4)


def test_find_views_does_not_crop_tissue_to_a_round_lumen():
    image = cv2.circle(create_texture(300).copy(), (150, 150), 70, (0, 0, 0), cv2.FILLED)
    assert_bounds(find_views(image), [(0, 0, 300, 300)])


def test_find_views_retains_a_partly_lit_view_without_tissue_colour():
    bluish = TISSUE[..., ::-1].copy()
    bluish[:, :16] = 0
    assert len(find_views(compose_row([TISSUE, bluish]))) == 2


def test_find_views_does_not_crop_uniform_tissue_to_a_lesion():
    uniform = np.full((120, 120, 3), (190, 120, 80), np.uint8)
    cv2.circle(uniform, (50, 60), 14, (150, 20, 20), cv2.FILLED)
    assert_bounds(find_views(uniform), [(0, 0, 120, 120)])
    assert_bounds(find_views(compose_row([uniform], background=WHITE)), [(12, 24, 120, 120)])


@pytest.mark.parametrize("source", ["see-ai", "kvasir-capsule"])
def test_find_field_retains_the_full_field_of_labelled_frames(capsule_data_directory, source):
    for image in load_real_images(capsule_data_directory, 40, source, has_lesions=False):
        assert min(get_bounds(find_field(image))[2:]) >= 220


@pytest.mark.parametrize("background", [(0, 0, 0), WHITE, (0, 0, 60)])
def test_find_views_separates_real_stills(capsule_data_directory, background):
    paths = sorted((capsule_data_directory / "pillcam-stills").glob("*.jpg"))
    fields = [read_image(path)[32:544, 32:544] for path in paths]
    for pair in zip(fields[::2], fields[1::2], strict=False):
        frame = compose_row(pair, 200, background, name_position=(190, 30))
        views = find_views(frame)
        assert_bounds(views, [(12, 24, 200, 200), (236, 24, 200, 200)], tolerance=4)
        assert not any(has_name(view.crop_image(frame)) for view in views)
