"""The colour bar of a report: the exam's mean colours, with its landmarks and findings."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
from numpy.typing import NDArray

from wcirs_core.clinical.landmarks import Landmark, compute_tertile_times
from wcirs_core.formatting import format_image_range
from wcirs_core.library import Finding
from wcirs_core.library.image_store import ImageStore
from wcirs_core.library.time_order import compute_time_keys
from wcirs_core.reports.content import BarMarker, ColourBar
from wcirs_core.reports.inputs import ReportInputs

BAR_WIDTH = 678
"""The printed width in CSS pixels, which fits both paper sizes."""

_MAX_COLOUR_COUNT = 339
_CHANNEL_SHIFTS = np.array([16, 8, 0])
_ORGAN_NAMES = {
    Landmark.GASTRIC: "Stomach",
    Landmark.DUODENAL: "Duodenum",
    Landmark.CAECAL: "Caecum",
}


def create_colour_bar(
    inputs: ReportInputs, numbered_findings: Mapping[str, Finding], store: ImageStore
) -> ColourBar | None:
    """Return a bar on which each image has equal width, in order of capsule time.

    `numbered_findings` maps each label to its finding. An exam without images has no bar.
    """
    clock, image_count = inputs.clock, inputs.exam.image_count
    colours = store.read_column("colour", 0, image_count).astype(np.int64)
    if not image_count or len(colours) < image_count:
        return None
    time_keys = compute_time_keys(clock)
    image_order = np.argsort(time_keys, kind="stable")
    positions = (np.argsort(image_order) + 0.5) / image_count

    def create_marker(image_index: int, label: str, detail: str) -> BarMarker:
        # A running import can store a finding beyond the images that `inputs.exam` counts.
        position = float(positions[min(image_index, image_count - 1)])
        return BarMarker(round(position, 5), label, detail)

    def format_location(image_index: int) -> str:
        return clock.format_image_time(image_index) or format_image_range(image_index, image_index)

    findings = [
        create_marker(finding.lesion.best, number, finding.decision.verdict)
        for number, finding in numbered_findings.items()
    ]
    landmarks = [
        create_marker(image_index, _ORGAN_NAMES[landmark], format_location(image_index))
        for landmark, image_index in inputs.landmarks.get_marked_images().items()
    ]
    tertile_times = compute_tertile_times(inputs.landmarks, clock.time_of, clock.last_timed_image)
    tertile_indices = np.searchsorted(time_keys[image_order], tertile_times)
    start, end = (format_location(int(image_index)) for image_index in image_order[[0, -1]])
    tertile_note = " Dashed lines divide the small-bowel tertiles." if tertile_times else ""
    return ColourBar(
        colours=_average_colours(colours[image_order]),
        findings=tuple(sorted(findings, key=lambda marker: marker.position)),
        landmarks=tuple(sorted(landmarks)),
        tertile_positions=tuple((tertile_indices / image_count).round(5).tolist()),
        caption=f"The mean colour of each image, from {start} to {end}.{tertile_note}",
    )


def layout_markers(markers: Sequence[BarMarker], width: float) -> list[tuple[BarMarker, float]]:
    """Return markers with the x of their label's centre, so that labels of `width` do not overlap.

    Each label is as near to its position as the others allow. If they cannot all fit in
    `BAR_WIDTH`, only every nth marker is returned.
    """
    labelled_markers = markers[:: max(1, ceil(len(markers) / (BAR_WIDTH // width)))]
    if not labelled_markers:
        return []
    # Without the offsets, "at least `width` apart" becomes "non-decreasing".
    offsets = (np.arange(len(labelled_markers)) + 0.5) * width
    targets = np.array([marker.position for marker in labelled_markers]) * BAR_WIDTH - offsets
    shifts = (np.maximum.accumulate(targets) + np.minimum.accumulate(targets[::-1])[::-1]) / 2
    centres = shifts.clip(0, BAR_WIDTH - len(labelled_markers) * width) + offsets
    return list(zip(labelled_markers, centres.round(2).tolist(), strict=True))


def _average_colours(colours: NDArray[np.int64]) -> tuple[int, ...]:
    """Reduce the 0xRRGGBB `colours` to at most `_MAX_COLOUR_COUNT` means of equal ranges."""
    channels = colours[:, None] >> _CHANNEL_SHIFTS & 0xFF
    range_count = min(len(colours), _MAX_COLOUR_COUNT)
    bounds = np.linspace(0, len(colours), range_count + 1).round().astype(np.int64)
    means = np.add.reduceat(channels, bounds[:-1]) // np.diff(bounds)[:, None]
    return tuple((means << _CHANNEL_SHIFTS).sum(axis=1).tolist())
