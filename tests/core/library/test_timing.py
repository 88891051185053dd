import pytest

from wcirs_core.errors import InvalidInputError
from wcirs_core.library.timing import ManualTiming, parse_manual_times


def format_times(library, exam, *image_indices):
    clock = library.clock(exam)
    return clock.source, [clock.format_image_time(image_index) for image_index in image_indices]


def test_clock_ignores_video_timestamps(library, exam):
    assert format_times(library, exam, 0, 59) == (None, [None, None])


def test_set_manual_timing_sets_and_clears_rate(library, exam):
    library.set_manual_timing(exam, ManualTiming(2))
    assert format_times(library, exam, 0, 59) == ("rate", ["00:00:00", "00:00:29"])
    library.set_manual_timing(exam, ManualTiming())
    assert format_times(library, exam, 59) == (None, [None])


def test_clock_interpolates_manual_times_without_extrapolating(library, exam):
    library.set_manual_timing(
        exam, ManualTiming(typed=parse_manual_times(["21 = 1:00:40", "", "11=1.00.00"]))
    )
    assert format_times(library, exam, 9, 10, 15, 20, 21) == (
        "typed",
        [None, "01:00:00", "01:00:20", "01:00:40", None],
    )
    assert library.clock(exam).find_nearest_image(3620) == 15


@pytest.mark.parametrize(
    ("lines", "pattern"),
    [
        (["1=0:00:10", "2=0:00:09"], "image 2"),
        (["1=0:00:10", "1=0:00:11"], "Image 1"),
        (["61=0:00:01"], "image 61"),
        (["0=0:00:01"], "image 0"),
        (["5"], "'5'"),
    ],
)
def test_set_manual_timing_rejects_invalid_times(library, exam, lines, pattern):
    with pytest.raises(InvalidInputError, match=pattern):
        library.set_manual_timing(exam, ManualTiming(typed=parse_manual_times(lines)))
