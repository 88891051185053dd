"""Parallel decoding gives the same frames as a single decoder."""

import numpy as np
import pytest

from tests.support.images import create_numbered_image, create_texture
from tests.support.videos import write_numbered_video, write_video
from wcirs_core.media import decoding
from wcirs_core.media.clip import TruncatedClipError
from wcirs_core.media.video import open_video

FILE_NAMES = ["a.mp4", "a.mpg", "a.avi", "a.mkv", "a.ts", "a.wmv"]


@pytest.fixture
def acceptances(monkeypatch):
    """Record whether each speculation is accepted, with segments shortened for small videos."""

    def record_comparison(*arguments):
        results.append(has_equal_frames(*arguments))
        return results[-1]

    results, has_equal_frames = [], decoding._has_equal_frames
    monkeypatch.setattr(decoding, "_has_equal_frames", record_comparison)
    monkeypatch.setattr(decoding, "_MIN_SEGMENT_PACKETS", 20)
    return results


@pytest.fixture
def hash_frames(monkeypatch):
    def hash_video_frames(cpu_count, path):
        monkeypatch.setattr("wcirs_core.threads.CPU_COUNT", cpu_count)
        hashes = []
        try:
            # The pixels that conceal lost data depend on the decoder's reused buffers.
            hashes += (
                frame.is_suspect or hash(frame.pixels.tobytes())
                for frame in open_video(path).decode_frames()
            )
        except TruncatedClipError:
            hashes.append("truncated")
        return hashes

    return hash_video_frames


def write_panning_video(path, x264_params):
    def configure_stream(stream):
        stream.codec_context.options = {"x264-params": x264_params}

    scene = create_texture(480, 0)
    images = [scene[offset : offset + 96, offset : offset + 320] for offset in range(150)]
    return write_video(path, images, configure_stream=configure_stream)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_decode_packets_accepts_all_speculations_on_intact_video(
    tmp_path, hash_frames, acceptances, name
):
    path = write_numbered_video(tmp_path / name, range(150))
    assert hash_frames(16, path) == hash_frames(2, path)
    assert set(acceptances) == {True}
    assert len(acceptances) >= 4


@pytest.mark.parametrize("name", FILE_NAMES)
def test_decode_packets_marks_same_frames_as_suspect(tmp_path, hash_frames, acceptances, name):
    path = write_numbered_video(tmp_path / name, range(150), size=160)
    original, rng = path.read_bytes(), np.random.default_rng(2)
    for size in (3, 40, 500, 4096) * 2:
        position = int(len(original) * rng.uniform(0.2, 0.8))
        path.write_bytes(original[:position] + rng.bytes(size) + original[position + size :])
        assert hash_frames(16, path) == hash_frames(2, path)
    assert set(acceptances) == {True, False}


def test_decode_packets_applies_container_rotation_and_colour(tmp_path, hash_frames, acceptances):
    def configure_stream(stream):
        stream.set_display_rotation(90)
        context = stream.codec_context
        context.colorspace = context.color_primaries = context.color_trc = 1  # BT.709

    path = write_numbered_video(
        tmp_path / "a.mp4", range(70), codec="mpeg4", configure_stream=configure_stream
    )
    assert hash_frames(16, path) == hash_frames(2, path)
    assert set(acceptances) == {True}


def test_decode_packets_handles_open_gop(tmp_path, hash_frames, acceptances):
    path = write_panning_video(tmp_path / "a.mkv", "keyint=25:open-gop=1:bframes=5:b-adapt=0:ref=8")
    assert hash_frames(16, path) == hash_frames(2, path)
    assert acceptances


def test_decode_packets_rejects_speculation_from_intra_refresh(tmp_path, hash_frames, acceptances):
    path = write_panning_video(tmp_path / "a.mkv", "keyint=25:intra-refresh=1:bframes=0")
    assert hash_frames(16, path) == hash_frames(2, path)
    assert False in acceptances


def test_decode_packets_handles_resolution_changes(tmp_path, hash_frames, acceptances):
    parts = [
        write_numbered_video(tmp_path / f"{size}.ts", range(70), size) for size in (96, 160, 128)
    ]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert hash_frames(16, joined) == hash_frames(2, joined)
    assert True in acceptances


@pytest.mark.parametrize(
    ("limit", "value"), [("_MAX_DECODED_BYTES", 200_000), ("_MAX_SEGMENT_BYTES", 1)]
)
def test_decode_packets_abandons_speculation_over_memory_limit(
    tmp_path, hash_frames, acceptances, monkeypatch, limit, value
):
    monkeypatch.setattr(decoding, limit, value)
    path = write_video(
        tmp_path / "a.mp4", [create_numbered_image(index, 96) for index in range(128)]
    )
    assert hash_frames(16, path) == hash_frames(2, path)
    assert True not in acceptances
