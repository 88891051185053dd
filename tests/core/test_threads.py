import os
import subprocess
import sys
import time
from contextlib import closing
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.exams import create_scripted_scanner
from tests.support.images import add_text_border, create_numbered_image
from tests.support.videos import write_video
from wcirs_core.library import Library
from wcirs_core.threads import WORKER_COUNT, iter_chunks, iter_image_chunks, map_with_prefetch


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_cpu_count_honours_affinity():
    script = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from wcirs_core.threads import CPU_COUNT; print(CPU_COUNT)"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script])) == 1


@given(st.lists(st.integers(0, 3), max_size=20), st.integers(1, 5))
def test_map_with_prefetch_preserves_order(delays, size):
    def delay_chunk(chunk):
        time.sleep(chunk[0] / 1e4)
        return chunk

    assert [
        delay
        for chunk in map_with_prefetch(delay_chunk, iter_chunks(delays, size))
        for delay in chunk
    ] == delays


@given(st.lists(st.sampled_from([(8, 8), (576, 576), (4096, 4096)]), max_size=40))
def test_iter_image_chunks_preserves_order_and_bounds_pixels(sizes):
    chunks = list(iter_image_chunks(sizes, tuple))
    assert [size for chunk in chunks for size in chunk] == sizes
    for (width, height), *others in chunks:
        assert set(others) <= {(width, height)}
        assert len(others) * width * height <= 1 << 20


def test_map_with_prefetch_bounds_consumed_items():
    counter = count()
    with closing(map_with_prefetch(str, counter)) as results:
        assert list(islice(results, 3)) == ["0", "1", "2"]
    assert next(counter) == 3 + WORKER_COUNT


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_import_is_independent_of_cpu_count(tmp_path, monkeypatch, is_corrupt):
    video = write_video(
        tmp_path / "a.mpg",
        [add_text_border(create_numbered_image(index), index) for index in range(140)],
    )
    if is_corrupt:
        data = video.read_bytes()
        video.write_bytes(data[: len(data) // 2] + bytes(4096) + data[len(data) // 2 + 4096 :])

    def import_video(cpu_count):
        monkeypatch.setattr("wcirs_core.threads.CPU_COUNT", cpu_count)
        with Library(tmp_path / str(cpu_count)) as library:
            exam = create_scripted_scanner({}).scan(library, [video])
            with library.images(exam) as store:
                return exam.problems, [
                    (record, store.read_jpeg(record.number)) for record in store.iter_records()
                ]

    problems, images = import_video(16)
    assert (problems, images) == import_video(2)
    assert bool(problems) == is_corrupt
    assert images[-1][0].burned_in_seconds == 139
