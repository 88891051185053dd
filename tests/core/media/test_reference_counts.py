import gc
import sys

from tests.support.videos import write_numbered_video
from wcirs_core.media.video import open_video


def test_decoding_drops_no_references_to_none(tmp_path):
    """Python 3.11 aborts when the count reaches zero, as PyAV 19.2 makes it do on a long video."""
    path = write_numbered_video(tmp_path / "a.mp4", range(200))

    def decode_and_count():
        assert sum(1 for _ in open_video(path).decode_frames()) == 200
        gc.collect()
        return sys.getrefcount(None)

    initial_count = decode_and_count()
    assert decode_and_count() > initial_count - 100
