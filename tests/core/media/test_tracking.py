import numpy as np
import pytest

from tests.support.images import (
    add_text_border,
    create_numbered_image,
    create_texture,
    decode_image_number,
    has_burned_in_text,
)
from tests.support.layouts import (
    WHITE,
    compose_frame,
    compose_row,
    create_drifting_image,
    get_bounds,
    has_name,
)
from tests.support.videos import read_images, write_video
from wcirs_core.media import tracking
from wcirs_core.media.clip import Clip, Frame
from wcirs_core.media.images import ImageReader
from wcirs_core.media.tracking import track_views

BLACK_IMAGE = np.zeros((96, 96, 3), np.uint8)


def track_bounds(images):
    frames = track_views(enumerate(map(Frame, images)))
    return [[get_bounds(view) for view in frame.views] for frame in frames]


def create_clip(images, **fields):
    return Clip(None, lambda: map(Frame, images), len(images), **fields)


def test_track_views_retains_the_layout_through_dark_frames():
    dark, lit = add_text_border(BLACK_IMAGE, 1), add_text_border(create_texture(96), 2)
    assert track_bounds([dark, lit, dark, lit]) == [[(32, 32, 512, 512)]] * 4


def test_track_views_accepts_the_maximum_view_count(monkeypatch):
    frame = compose_row([create_texture(96)])
    layout = tracking.find_layout(frame)
    crowded = tracking.ViewLayout(layout.views * 256, layout.complete * 256)  # 16 grids of 4 x 4
    monkeypatch.setattr(tracking, "find_layout", lambda *_: crowded)
    assert list(map(len, track_bounds([frame] * 2))) == [256, 256]


def test_track_views_retains_a_camera_that_is_unlit():
    lit, dark = (
        compose_row([create_texture(96)] * 2),
        compose_row([BLACK_IMAGE, create_texture(96)]),
    )
    assert [len(views) for views in track_bounds([dark, lit, lit, dark, dark, lit])] == [2] * 6


@pytest.mark.parametrize("background", [(0, 0, 0), WHITE])
@pytest.mark.parametrize("after", [(220, 20, 160), (60, 60, 80), (26, 20, 160), (10, 10, 180)])
def test_track_views_follows_a_layout_change_immediately(background, after):
    placements = [(20, 20, 160)] * 5 + [after] * 5
    images = [
        compose_frame((400, 200), [(create_numbered_image(index), *placement)], background)
        for index, placement in enumerate(placements)
    ]
    expected = [[(x, y, size, size)] for x, y, size in placements]
    assert np.abs(np.array(track_bounds(images)) - expected).max() <= 2


def test_track_views_separates_a_patterned_border_by_motion():
    wallpaper = np.tile(create_texture(100, seed=5), (2, 3, 1)) // 2
    images = [
        compose_frame((300, 200), [(create_numbered_image(number), 90, 30, 140)], wallpaper)
        for number in range(20)
    ]
    assert np.abs(np.array(track_bounds(images)) - (90, 30, 140, 140)).max() <= 2


@pytest.mark.parametrize("card_colour", [(0, 0, 0), (0, 50, 140), WHITE])
@pytest.mark.parametrize("card_index", [0, 4])
def test_image_reader_erases_the_name_on_a_title_card(card_colour, card_index):
    images = [
        compose_row([create_numbered_image(number)], 160, name_position=(2, 16))
        for number in range(8)
    ]
    images[card_index] = compose_frame((184, 196), [], card_colour, name_position=(55, 100))
    crops = [image.crop_field() for image in ImageReader([create_clip(images)])]
    assert not any(map(has_name, crops))
    del crops[card_index]
    assert [decode_image_number(crop) for crop in crops] == [
        number for number in range(8) if number != card_index
    ]


def test_image_reader_keeps_the_border_out_of_a_dark_frame_after_a_flat_frame():
    images = [np.full((576, 576, 3), (40, 60, 160), np.uint8), add_text_border(BLACK_IMAGE, 2)]
    _, dark_image = ImageReader([create_clip(images)])
    assert not has_burned_in_text(dark_image.crop_field())


@pytest.mark.parametrize(("view_count", "shift"), [(2, 1), (4, 1), (4, 2), (4, 3)])
def test_image_reader_drops_the_duplicates_of_a_sliding_export(tmp_path, view_count, shift):
    starts = range(0, 8 * shift, shift)
    frames = [
        compose_row([create_numbered_image(number + offset) for offset in range(view_count)])
        for number in starts
    ]
    images, _ = read_images(write_video(tmp_path / "sliding.mp4", frames))
    assert [decode_image_number(image.crop_field()) for image in images] == list(
        range(starts[-1] + view_count)
    )


@pytest.mark.parametrize("is_consecutive", [True, False])
def test_image_reader_distinguishes_consecutive_images_from_cameras(is_consecutive):
    def create_pair(index):
        if is_consecutive:
            return [create_drifting_image(2 * index + offset) for offset in (0, 1)]
        return [create_drifting_image(index, seed) for seed in (0, 1)]

    images = list(
        ImageReader([create_clip([compose_row(create_pair(number)) for number in range(12)])])
    )
    assert [(image.view_index, image.is_consecutive) for image in images] == [
        (0, is_consecutive),
        (1, is_consecutive),
    ] * 12


def test_image_reader_interleaves_video_streams_as_cameras():
    second = create_clip([create_numbered_image(number) for number in (10, 11, 12)])
    clip = create_clip(
        [create_numbered_image(number) for number in (0, 1)], other_cameras=(second,)
    )
    images = [
        (decode_image_number(image.pixels), image.view_index) for image in ImageReader([clip])
    ]
    assert images == [(0, 0), (10, 1), (1, 0), (11, 1), (12, 1)]
    assert len(list(ImageReader([clip], import_version=1))) == 2


def test_image_reader_drops_repeats_of_a_small_view():
    frames = [
        compose_frame((640, 480), [(create_numbered_image(number), 300, 200, 110)])
        for number in range(8)
    ]
    images = ImageReader([create_clip([frame for frame in frames for _ in range(10)])])
    assert [image.frame_index for image in images] == list(range(0, 80, 10))
