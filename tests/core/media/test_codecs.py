import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import encaps, uid

from tests.support.images import create_numbered_image, decode_image_number
from tests.support.videos import write_dicom, write_numbered_video, write_video
from wcirs_core.errors import InvalidInputError
from wcirs_core.media import stills
from wcirs_core.media.clip import TruncatedClipError
from wcirs_core.media.recordings import find_recording


def open_clip(path):
    (clip,) = find_recording([path]).clips
    return clip


def read_numbers(clip):
    return [decode_image_number(frame.pixels) for frame in clip.decode_frames()]


def encode_with_ffmpeg(codec_name, image, pixel_format):
    codec = av.CodecContext.create(codec_name, "w")
    codec.height, codec.width = image.shape[:2]
    codec.pix_fmt, codec.time_base = pixel_format, Fraction(1, 25)
    return bytes(codec.encode(av.VideoFrame.from_ndarray(image, pixel_format))[0])


def encode_lossless_jpeg(grey):
    """Encode with predictor 1 and a Huffman table of nine 4-bit codes, one for each bit length."""
    samples = grey.astype(int)
    predictions = np.roll(samples, 1, axis=1)
    predictions[:, 0] = [128, *samples[:-1, 0]]
    bits = ""
    for difference in (samples - predictions).ravel().tolist():
        length = abs(difference).bit_length()
        value = difference if difference > 0 else difference + (1 << length) - 1
        bits += f"{length:04b}" + (f"{value:0{length}b}" if length else "")
    bits += "1" * (-len(bits) % 8)
    scan = int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\x00")
    frame_header = struct.pack(">HHBHH4B", 0xFFC3, 11, 8, *grey.shape, 1, 1, 0x11, 0)
    table = struct.pack(">HHB", 0xFFC4, 28, 0) + bytes([0, 0, 0, 9, *[0] * 12, *range(9)])
    scan_header = struct.pack(">HH6B", 0xFFDA, 8, 1, 1, 0, 1, 0, 0)
    return b"\xff\xd8" + frame_header + table + scan_header + scan + b"\xff\xd9"


def write_encapsulated(path, syntax, encoded, **tags):
    pixel_data = encaps.encapsulate([encoded])
    return write_dicom(path, [create_numbered_image(0)], syntax, PixelData=pixel_data, **tags)


def write_lossless(path, syntax, transform=bytes):
    """Write the green channel of image 5, with `transform` applied to its encoded bytes."""
    grey = np.ascontiguousarray(create_numbered_image(5)[..., 1])
    is_jpeg_ls = syntax == uid.JPEGLSLossless
    encoded = (
        encode_with_ffmpeg("jpegls", grey, "gray") if is_jpeg_ls else encode_lossless_jpeg(grey)
    )
    tags = {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}
    return write_encapsulated(path, syntax, transform(encoded), **tags)


@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEGLosslessSV1])
def test_open_dicom_decodes_lossless_codecs(tmp_path, syntax):
    (frame,) = open_clip(write_lossless(tmp_path / "a", syntax)).decode_frames()
    assert np.array_equal(frame.pixels[..., 0], create_numbered_image(5)[..., 1])
    assert not frame.is_suspect


@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEGLosslessSV1])
def test_open_dicom_marks_a_corrupt_lossless_frame_as_suspect(tmp_path, syntax):
    path = write_lossless(tmp_path / "a", syntax, lambda data: data[: len(data) // 2] + data[-2:])
    (frame,) = open_clip(path).decode_frames()
    assert frame.is_suspect


def test_open_dicom_names_an_unsupported_transfer_syntax(tmp_path):
    path = write_encapsulated(tmp_path / "a", uid.JPEG2000MC, b"data")
    with pytest.raises(InvalidInputError, match="JPEG 2000 Part 2"):
        read_numbers(open_clip(path))


@pytest.mark.filterwarnings("ignore:The value for the data element")
def test_open_dicom_reads_a_frame_time_vector_over_64_kb(tmp_path):
    vector = ["0", *["500.000000000000"] * 4199]
    images = [np.zeros((2, 2, 3), np.uint8)] * len(vector)
    path = write_dicom(tmp_path / "a", images, FrameTimeVector=vector)
    assert pydicom.dcmread(path)["FrameTimeVector"].VR == "UN"
    frames = open_clip(path).decode_frames()
    assert [next(frames).seconds for _ in range(3)] == [0, 0.5, 1]


def test_open_dicom_reports_a_video_with_fewer_frames_than_declared(tmp_path):
    stream = write_numbered_video(tmp_path / "a.mpg", range(5)).read_bytes()
    path = write_dicom(tmp_path / "a", [create_numbered_image(0)] * 6, uid.MPEG2MPML, stream)
    with pytest.raises(TruncatedClipError):
        read_numbers(open_clip(path))


@pytest.mark.parametrize(("name", "image_format"), [("a.webp", "WEBP"), ("a.JFIF", "JPEG")])
def test_open_still_decodes_webp_and_jfif(tmp_path, name, image_format):
    Image.fromarray(create_numbered_image(5)).save(tmp_path / name, image_format)
    assert read_numbers(open_clip(tmp_path)) == [5]


@pytest.mark.parametrize(("name", "options"), [("a.webp", {}), ("a.tif", {"big_tiff": True})])
def test_open_still_decodes_every_page(tmp_path, name, options):
    first, *others = (Image.fromarray(create_numbered_image(number)) for number in range(4))
    first.save(tmp_path / name, save_all=True, append_images=others, **options)
    assert read_numbers(open_clip(tmp_path / name)) == [0, 1, 2, 3]


def test_open_still_decodes_one_tiff_page_per_call(tmp_path, monkeypatch):
    cv2.imwritemulti(
        str(tmp_path / "a.tif"), [create_numbered_image(number) for number in range(3)]
    )
    monkeypatch.setattr(
        stills, "decode_image", lambda data, _: cv2.imdecodemulti(data, cv2.IMREAD_COLOR)[1]
    )
    frames = stills.open_still(tmp_path / "a.tif").decode_frames()
    assert [[decode_image_number(page) for page in frame.pixels] for frame in frames] == [
        [0],
        [1],
        [2],
    ]


def test_open_still_reports_a_truncated_tiff(tmp_path):
    cv2.imwritemulti(
        str(path := tmp_path / "a.tif"), [create_numbered_image(number) for number in range(4)]
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    frames = open_clip(path).decode_frames()
    assert [decode_image_number(next(frames).pixels) for _ in range(2)] == [0, 1]
    with pytest.raises(InvalidInputError, match=r"a\.tif"):
        next(frames)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(("divisor", "scale"), [(1, 1), (1, 4), (1, 16), (1, 64), (8, 257)])
def test_open_still_scales_16_bit_samples(tmp_path, name, divisor, scale):
    expected = create_numbered_image(5) // divisor
    cv2.imwrite(str(tmp_path / name), expected[..., ::-1].astype(np.uint16) * scale)
    (frame,) = open_clip(tmp_path / name).decode_frames()
    assert np.array_equal(frame.pixels, expected)


@pytest.mark.parametrize(
    ("matrix", "transform"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda image: image[::-1, ::-1].swapaxes(0, 1)),
    ],
)
def test_open_video_applies_a_mirror_matrix(tmp_path, matrix, transform):
    path = write_video(tmp_path / "a.mp4", [transform(create_numbered_image(3))])
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    (frame,) = open_clip(path).decode_frames()
    assert (decode_image_number(frame.pixels), frame.is_mirrored) == (3, True)


def test_open_video_opens_a_second_stream_as_a_camera(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        streams = [container.add_stream("mpeg4", 25, {"qmax": "3"}) for _ in range(2)]
        for stream in streams:
            stream.codec_context.width = stream.codec_context.height = 96
        for stream, numbers in zip(streams, (range(4), range(10, 13)), strict=True):
            for number in numbers:
                container.mux(
                    stream.encode(
                        av.VideoFrame.from_ndarray(create_numbered_image(number), "rgb24")
                    )
                )
            container.mux(stream.encode())
    clip = open_clip(tmp_path / "a.mkv")
    assert list(map(read_numbers, (clip, *clip.other_cameras))) == [[0, 1, 2, 3], [10, 11, 12]]


def test_open_video_accepts_an_avi_with_several_ticks_per_frame(tmp_path):
    def set_time_base(stream):
        stream.time_base = Fraction(1, 100)

    path = write_numbered_video(
        tmp_path / "a.avi", range(9), codec="libx264", configure_stream=set_time_base
    )
    with av.open(path) as container:
        assert container.streams.video[0].frames > 30
    assert read_numbers(open_clip(path)) == list(range(9))
