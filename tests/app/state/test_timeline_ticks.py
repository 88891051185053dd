import numpy as np
import pytest

from wcirs_app.state.timeline_ticks import compute_ticks
from wcirs_core.clinical.times import parse_time
from wcirs_core.library.timing import Clock, ClockSource


@pytest.mark.parametrize("seed", range(5))
def test_ticks_mark_first_image_of_round_times_at_variable_rate(seed):
    rng = np.random.default_rng(seed)
    seconds = 137 + rng.choice([1 / 6, 0.5], 90_000).cumsum()
    ticks = compute_ticks(Clock(ClockSource.DICOM, seconds), range(1234, 90_000), 11)
    assert [parse_time(text) for _, text in ticks] == list(range(3600, 30_000, 3600))
    assert all(
        seconds[index - 1] < parse_time(text) <= seconds[index] + 1e-5 for index, text in ticks
    )


def test_ticks_are_image_numbers_without_clock():
    ticks = compute_ticks(Clock(None, np.full(2500, np.nan)), range(2500), 3)
    assert ticks == [(0, "1"), (999, "1,000"), (1999, "2,000")]
