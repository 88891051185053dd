import contextlib
import io
from fractions import Fraction
from itertools import accumulate, cycle, islice

import av
import cv2
import numpy as np
import pytest

from tests.support.images import create_numbered_image, decode_image_number, write_test_image
from tests.support.videos import read_images, write_numbered_video, write_video
from wcirs_core.errors import InvalidInputError
from wcirs_core.media.recordings import MultipleRecordingsError, find_recording
from wcirs_core.media.sources import hash_file
from wcirs_core.media.video import open_video


def read_numbers(*paths):
    images, reader = read_images(*paths)
    assert reader.problems == []
    assert [image.image_index for image in images] == list(range(len(images)))
    return [decode_image_number(image.field.crop_image(image.pixels)) for image in images]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *(("a.mpg", "mpeg1video"), ("a.mpg", "mpeg2video"), ("a.m2v", "mpeg2video")),
        *(("a.avi", "mpeg4"), ("a.avi", "mjpeg"), ("a.avi", "libx264"), ("a.wmv", "wmv2")),
        *(("a.mp4", "libx264"), ("a.mov", "libx264"), ("a.mkv", "libx264")),
        *(("a.ts", "libx264"), ("a.ts", "mpeg2video"), ("Ünï 内視鏡 %d.mp4", "libx264")),
    ],
)
def test_open_video_decodes_every_frame_in_order(tmp_path, name, codec):
    assert read_numbers(write_numbered_video(tmp_path / name, range(70), codec=codec)) == list(
        range(70)
    )


@pytest.mark.parametrize("name", ["a.mpg", "a.ts"])
def test_open_video_reads_joined_files_without_problems(tmp_path, name):
    parts = [
        write_numbered_video(tmp_path / name, part, codec="mpeg2video").read_bytes()
        for part in (range(40), range(40, 75))
    ]
    (tmp_path / name).write_bytes(b"".join(parts))
    assert read_numbers(tmp_path / name) == list(range(75))
    assert 30 < read_images(tmp_path / name)[1].expected_frame_count < 150


def test_open_video_bounds_read_ahead_in_joined_file(tmp_path):
    """Frames this small share their MPEG packets, and so most have no timestamp."""
    segment = write_numbered_video(tmp_path / "a.mpg", [0] * 100, size=48).read_bytes()
    joined = io.BytesIO(segment * 100)
    frames = open_video(
        tmp_path / "a.mpg", lambda: contextlib.nullcontext(joined.seek(0) or joined)
    ).decode_frames()
    assert len(list(islice(frames, 300))) == 300
    assert joined.tell() < 30 * len(segment)
    frames.close()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_open_video_accepts_variable_frame_rate(tmp_path, name):
    times = list(accumulate(islice(cycle([40] * 9 + [500, 167, 167, 900]), 60)))
    assert read_numbers(
        write_numbered_video(tmp_path / name, range(60), timestamps_ms=times)
    ) == list(range(60))


def test_open_video_applies_edit_list(tmp_path):
    original = write_numbered_video(tmp_path / "whole.mp4", range(80))
    with av.open(original) as source, av.open(tmp_path / "cut.mp4", "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.dts is not None:
                shift = round(Fraction(37, 25) / packet.time_base)
                packet.pts, packet.dts, packet.stream = (
                    packet.pts - shift,
                    packet.dts - shift,
                    stream,
                )
                cut.mux(packet)
    assert read_numbers(tmp_path / "cut.mp4") == list(range(37, 80))


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_open_video_applies_rotation(tmp_path, quarter_turns):
    rotated = [np.rot90(create_numbered_image(number), -quarter_turns) for number in range(1, 9)]
    path = write_video(
        tmp_path / "a.mp4",
        rotated,
        configure_stream=lambda stream: stream.set_display_rotation(90 * quarter_turns),
    )
    assert read_numbers(path) == list(range(1, 9))


def test_open_video_applies_pixel_aspect_ratio(tmp_path):
    def set_pixel_aspect(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    anamorphic = [cv2.resize(create_numbered_image(number), (64, 96)) for number in range(5)]
    path = write_video(tmp_path / "a.mp4", anamorphic, configure_stream=set_pixel_aspect)
    assert read_images(path)[0][0].pixels.shape == (96, 96, 3)
    assert read_numbers(path) == list(range(5))


def test_open_video_accepts_non_utf8_title(tmp_path):
    def set_title(stream):
        stream.container.metadata["title"] = "Kapsel"

    path = write_numbered_video(tmp_path / "a.avi", range(3), configure_stream=set_title)
    before, after = path.read_bytes().split(b"Kapsel")
    path.write_bytes(before + "Käpsel".encode("cp1252") + after)
    assert read_numbers(path) == [0, 1, 2]


@pytest.mark.parametrize(
    ("tag", "matrix", "colour_range"), [(2, "ITU601", 0), (1, "ITU709", 1), (1, "ITU709", 2)]
)
def test_open_video_applies_colour_tags(tmp_path, tag, matrix, colour_range):
    colour = (200, 60, 40)
    frame = av.VideoFrame.from_ndarray(np.full((96, 96, 3), colour, np.uint8), "rgb24")
    with av.open(tmp_path / "a.mp4", "w") as video:
        stream = video.add_stream("libx264", 25, {"crf": "5"})
        stream.codec_context.width = stream.codec_context.height = 96
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, colour_range
        video.mux(
            stream.encode(
                frame.reformat(
                    format="yuv420p", dst_colorspace=matrix, dst_color_range=colour_range or 1
                )
            )
        )
        video.mux(stream.encode())
    assert read_images(tmp_path / "a.mp4")[0][0].pixels[48, 48].tolist() == pytest.approx(
        colour, abs=3
    )


def test_find_recording_sorts_clips_naturally(tmp_path):
    paths = [
        write_numbered_video(tmp_path / f"clip{number}.mp4", range(number * 5, number * 5 + 5))
        for number in (10, 2, 1)
    ]
    assert read_numbers(*paths) == [*range(5, 15), *range(50, 55)]
    assert [(image.clip_index, image.frame_index) for image in read_images(*paths)[0][4:6]] == [
        (0, 4),
        (1, 0),
    ]


def test_find_recording_sorts_stills_and_ignores_other_files(tmp_path):
    for number, suffix in zip(range(1, 13), cycle([".jpg", ".PNG", ".bmp", ".tiff"]), strict=False):
        write_test_image(tmp_path / f"Bild é {number}{suffix}", create_numbered_image(number))
    for file_name in ("Thumbs.db", "._Bild é 1.jpg", "notes.txt", ".DS_Store"):
        (tmp_path / file_name).write_bytes(b"other")
    assert read_numbers(tmp_path) == list(range(1, 13))


def test_find_recording_rejects_sibling_directories(tmp_path):
    write_test_image(tmp_path / "one" / "1.png", create_numbered_image(1))
    assert read_numbers(tmp_path) == [1]
    write_test_image(tmp_path / "two" / "1.png", create_numbered_image(2))
    with pytest.raises(MultipleRecordingsError, match="2 exams"):
        read_images(tmp_path)
    assert read_numbers(tmp_path / "one", tmp_path / "two") == [1, 2]


def test_image_reader_retains_identical_stills(tmp_path):
    for index in range(60):
        write_test_image(tmp_path / f"{index}.png", create_numbered_image(index // 5))
    assert len(read_numbers(tmp_path)) == 60


def test_image_reader_reads_every_tiff_page(tmp_path):
    cv2.imwritemulti(
        str(tmp_path / "a.tif"), [create_numbered_image(number)[..., ::-1] for number in range(4)]
    )
    assert read_numbers(tmp_path / "a.tif") == [0, 1, 2, 3]


def test_hash_file_depends_only_on_content(tmp_path):
    first = write_numbered_video(tmp_path / "a.mp4", range(5))
    other = write_numbered_video(tmp_path / "b.mp4", range(6))
    (tmp_path / "copy.avi").write_bytes(first.read_bytes())
    assert hash_file(first) == hash_file(tmp_path / "copy.avi") != hash_file(other)
    assert [clip.path for clip in find_recording([first, first]).clips] == [first]


def test_open_video_rejects_playlist(tmp_path):
    write_numbered_video(tmp_path / "inner.mp4", range(5))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile inner.mp4\n")
    with pytest.raises(InvalidInputError, match=r"list\.mp4 is not a video"):
        read_images(tmp_path / "list.mp4")


@pytest.mark.parametrize("size", [4100, 9000])
def test_open_still_rejects_oversized_image(tmp_path, size):
    write_test_image(tmp_path / "a.png", np.zeros((size if size > 5000 else 16, size, 1), np.uint8))
    with pytest.raises(InvalidInputError, match="4,096 pixels"):
        read_images(tmp_path / "a.png")


def test_open_video_rejects_oversized_video(tmp_path):
    write_video(tmp_path / "a.mp4", [np.zeros((16, 4112, 3), np.uint8)])
    with pytest.raises(InvalidInputError, match="4,096 pixels"):
        read_images(tmp_path / "a.mp4")
