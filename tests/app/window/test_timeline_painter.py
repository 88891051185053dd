"""The rendered markers agree with the rectangles used for hit testing."""

import numpy as np
import pytest

from wcirs_app.state.finding_list import FindingList
from wcirs_app.window import theme
from wcirs_app.window.reading_room.timeline_painter import render_markers
from wcirs_core.domain.lesion import Lesion
from wcirs_core.library import Finding, Verdict
from wcirs_core.library.findings import Decision


def generate_findings(rng, image_count):
    for finding_id, first in enumerate(rng.integers(0, image_count - 50, 40).tolist()):
        label = rng.choice(["erosion", "ulcer", "another site's word"]).item()
        lesion = Lesion(label, first, first + int(rng.integers(50)), first)
        yield Finding(
            finding_id, lesion, 0.5, False, Decision(list(Verdict)[finding_id % 4], lesion)
        )


def convert_to_array(image):
    return np.array(image.constBits()).view(np.uint32).reshape(image.height(), image.width())


@pytest.mark.parametrize(("image_count", "zoom"), [(60, 1), (3000, 1), (3000, 9), (100_000, 1)])
def test_render_markers_matches_hit_rectangles(room_driver, image_count, zoom):
    timeline, finding_list = room_driver.reading_room.timeline, room_driver.exam_state.finding_list
    finding_list.update_findings(
        list(generate_findings(np.random.default_rng(image_count), image_count)),
        list(finding_list.findings),
    )
    timeline.visible_range.set_image_count(image_count)
    timeline.visible_range.zoom_by(zoom, image_count / 2)
    pixels = convert_to_array(
        render_markers(finding_list.table, timeline.timeline_painter, timeline.width())
    )
    top = timeline.timeline_painter.height - 4 - len(pixels)
    hit_mask = np.zeros(pixels.shape, bool)
    for finding in finding_list.listed_findings:
        left, upper, right, lower = map(
            int, timeline.timeline_painter.get_marker_rect(finding).getCoords()
        )
        region = np.s_[upper - top : lower - top, max(left, 0) : max(right, 0)]
        hit_mask[region] = True
        assert pixels[region].any(axis=0).all()
        if finding.verdict is Verdict.CONFIRMED:
            assert (pixels[region][1:-1] == theme.VERDICT_COLOURS[Verdict.CONFIRMED].rgba()).all()
    assert pixels[hit_mask].any()
    assert not pixels[~hit_mask].any()


def test_timeline_fills_confirmed_marker_and_adds_lane_for_new_label(room_driver):
    def get_marker_colour():
        region = timeline.timeline_painter.get_marker_rect(
            room_driver.exam_state.finding_list.findings[finding_id]
        ).adjusted(2, 4, -2, -4)
        return timeline.grab().toImage().pixelColor(region.topLeft().toPoint())

    timeline = room_driver.reading_room.timeline
    confirmed_colour = theme.VERDICT_COLOURS[Verdict.CONFIRMED]
    room_driver.press_keys("Down")
    finding_id = room_driver.exam_state.finding_list.current_finding.id
    assert get_marker_colour() not in theme.VERDICT_COLOURS.values()
    room_driver.press_keys("C")
    assert get_marker_colour() == confirmed_colour
    room_driver.exam_state.navigator.go_to_finding(
        room_driver.exam_state.finding_list.findings[finding_id]
    )
    room_driver.reading_room.decision_editor.set_label("oedema")
    assert get_marker_colour() == confirmed_colour
    room_driver.press_keys("Ctrl+Z")
    assert "oedema" not in timeline.timeline_painter.lanes


def test_finding_table_excludes_removed_findings():
    created_findings = list(generate_findings(np.random.default_rng(0), 1000))
    finding_list = FindingList(created_findings)
    finding_list.update_findings(
        [], [finding.id for finding in created_findings if finding.lesion.label != "ulcer"]
    )
    remaining_verdicts = [
        finding.decision.verdict for finding in created_findings if finding.lesion.label == "ulcer"
    ]
    assert finding_list.table.get_labels() == {"ulcer"}
    assert finding_list.count_verdicts() == {
        verdict: remaining_verdicts.count(verdict) for verdict in set(remaining_verdicts)
    }
