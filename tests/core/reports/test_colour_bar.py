from itertools import pairwise

from hypothesis import given, settings, strategies

from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.library.timing import ManualTiming
from wcirs_core.reports.colour_bar import BAR_WIDTH, layout_markers
from wcirs_core.reports.content import BarMarker
from wcirs_core.reports.describe import describe_read


@settings(derandomize=True, deadline=None)
@given(strategies.lists(strategies.floats(0, 1), min_size=1, max_size=90))
def test_layout_markers_keeps_labels_apart_and_within_bar(positions):
    markers = [BarMarker(position, "1") for position in sorted(positions)]
    centres = [x for _, x in layout_markers(markers, 24)]
    assert len(centres) == len(markers) or len(markers) > 28
    assert all(right - left > 23.98 for left, right in pairwise([-12, *centres, BAR_WIDTH + 12]))


def test_layout_markers_does_not_move_separate_labels():
    markers = [BarMarker(0.25, "1"), BarMarker(0.5, "2")]
    assert [x for _, x in layout_markers(markers, 24)] == [BAR_WIDTH / 4, BAR_WIDTH / 2]


def test_colour_bar_positions_markers_at_their_images(library, exam):
    library.set_manual_timing(exam, ManualTiming(1))
    read = library.read(exam, "A")
    read.decide(1, "unsure")
    read.decide(2, "confirmed")
    read.save_entry(Landmarks(duodenal=10, caecal=40))
    bar = describe_read(library, exam, read).colour_bar
    assert [(int(position * 60), *texts) for position, *texts in bar.findings + bar.landmarks] == [
        (7, "U1", "unsure"),
        (20, "1", "confirmed"),
        (10, "Duodenum", "00:00:10"),
        (40, "Caecum", "00:00:40"),
    ]
    assert [round(position * 60) for position in bar.tertile_positions] == [20, 30]
    with library.images(exam) as store:
        assert list(bar.colours) == [record.colour for record in store.iter_records()]
