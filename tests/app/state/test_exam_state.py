import contextlib

import numpy as np
import pytest

from tests.support.exams import EXPECTED_FINDINGS, create_scripted_scanner, summarise_findings
from tests.support.images import create_numbered_image, write_test_image
from wcirs_app.state.decision_editor import DecisionEditor
from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.finding_list import SortOrder
from wcirs_app.state.landmark_editor import toggle_landmark
from wcirs_app.state.seeking import go_to_query, toggle_quick_view
from wcirs_core.clinical.landmarks import Landmark
from wcirs_core.errors import InvalidInputError, InvalidStateError, WcirsError
from wcirs_core.library import Verdict


@pytest.fixture
def exam_state(library, exam):
    exam_state = ExamState(library, exam, "A")
    yield exam_state
    exam_state.close()


def play_to_end(cursor, direction=1):
    displayed_indices = []
    cursor.set_playback(direction)
    while cursor.direction:
        displayed_indices += cursor.get_visible_indices()
        cursor.mark_displayed(cursor.get_visible_indices())
        cursor.advance_playback()
    return displayed_indices


def test_finding_list_sorts_and_filters(exam_state):
    assert [finding.id for finding in exam_state.finding_list.listed_findings] == [2, 3, 1, 4]
    exam_state.finding_list.set_order(SortOrder.TIME)
    exam_state.finding_list.set_filters("erosion", Verdict.CLEARED)
    assert [finding.id for finding in exam_state.finding_list.listed_findings] == [1, 4]


def test_set_verdict_visits_every_finding_under_undecided_filter(exam_state):
    exam_state.finding_list.set_filters(None, Verdict.CLEARED)
    exam_state.navigator.go_to_finding(exam_state.finding_list.get_adjacent_finding(1))
    visited_ids = []
    while exam_state.finding_list.current_finding:
        visited_ids.append(exam_state.finding_list.current_finding.id)
        DecisionEditor(exam_state).set_verdict(Verdict.REJECTED)
    assert visited_ids == [2, 3, 1, 4]


def test_set_verdict_ignores_off_screen_finding(exam_state):
    exam_state.navigator.go_to_finding(exam_state.finding_list.findings[2])
    exam_state.cursor.seek_image(33)
    DecisionEditor(exam_state).set_verdict(Verdict.CONFIRMED)
    assert [finding.verdict for finding in exam_state.read.findings()] == [None] * 4


def test_set_verdict_keeps_cursor_on_finding_selected_by_playback(exam_state):
    exam_state.cursor.seek_image(41)
    DecisionEditor(exam_state).set_verdict(Verdict.CONFIRMED)
    assert exam_state.read.findings()[2].verdict is Verdict.CONFIRMED
    assert exam_state.cursor.image_index == 41


def test_undo_reverts_whole_selection(exam_state):
    exam_state.navigator.select_all()
    DecisionEditor(exam_state).set_verdict(Verdict.REJECTED)
    assert [finding.verdict for finding in exam_state.read.findings()] == [Verdict.REJECTED] * 4
    exam_state.undo_stack.undo_command()
    assert [finding.verdict for finding in exam_state.read.findings()] == [None] * 4


def test_merge_keeps_boxes_and_comments_and_clears_conflicting_verdicts(exam_state):
    decision_editor = DecisionEditor(exam_state)
    decision_editor.set_comment(1, "one")
    exam_state.navigator.go_to_finding(exam_state.finding_list.findings[2])
    decision_editor.set_verdict(Verdict.CONFIRMED)
    exam_state.navigator.go_to_finding(exam_state.finding_list.findings[1])
    exam_state.navigator.go_to_finding(exam_state.finding_list.findings[2], extend_selection=True)
    decision_editor.merge_findings()
    merged = exam_state.read.findings()[0]
    assert summarise_findings([merged]) == [("bleeding", 5, 20, 20)]
    assert (merged.verdict, merged.decision.comment, len(merged.lesion.boxes)) == (None, "one", 5)


@pytest.mark.parametrize("seed", range(8))
def test_random_edits_match_library_and_undo_to_initial_state(exam_state, seed):
    rng = np.random.default_rng(seed)
    decision_editor, finding_list = DecisionEditor(exam_state), exam_state.finding_list
    edits = [
        lambda: decision_editor.set_verdict(Verdict.CONFIRMED),
        lambda: decision_editor.set_label("ulcer"),
        lambda: decision_editor.add_finding(exam_state.cursor.image_index),
        lambda: toggle_landmark(exam_state, Landmark.DUODENAL),
        decision_editor.merge_findings,
        decision_editor.split_finding,
        decision_editor.select_next_grade,
        decision_editor.set_best_image,
        exam_state.undo_stack.undo_command,
        exam_state.undo_stack.redo_command,
    ]

    def map_decisions(findings):
        return {finding.id: finding.decision for finding in findings}

    initial_decisions = map_decisions(exam_state.read.findings())
    for _ in range(40):
        exam_state.navigator.go_to_finding(
            rng.choice(finding_list.listed_findings), extend_selection=rng.random() < 0.4
        )
        exam_state.cursor.step_images(int(rng.integers(2)))
        with contextlib.suppress(WcirsError):
            rng.choice(edits)()
        assert map_decisions(finding_list.listed_findings) == map_decisions(
            exam_state.read.findings()
        )
    for _ in range(40):
        exam_state.undo_stack.undo_command()
    assert map_decisions(exam_state.read.findings()) == initial_decisions
    assert summarise_findings(exam_state.read.findings()) == EXPECTED_FINDINGS
    assert exam_state.landmarks.get_marked_images() == {}


def test_merge_rejects_single_finding(exam_state):
    exam_state.navigator.go_to_finding(exam_state.finding_list.findings[1])
    with pytest.raises(InvalidStateError, match="has 1"):
        DecisionEditor(exam_state).merge_findings()


@pytest.mark.parametrize("text", ["0", "61", "9" * 5000], ids=["zero", "past_end", "very_long"])
def test_go_to_query_rejects_image_number_out_of_range(exam_state, text):
    with pytest.raises(InvalidInputError, match=f"image {text[:20]};.* 60"):
        go_to_query(exam_state, text)
    assert exam_state.cursor.image_index == 0


@pytest.mark.parametrize("tile_count", [1, 2, 4])
@pytest.mark.parametrize("direction", [1, -1])
def test_playback_displays_every_image(exam_state, tile_count, direction):
    exam_state.cursor.set_tile_count(tile_count)
    exam_state.cursor.seek_image(0 if direction > 0 else 59)
    assert set(play_to_end(exam_state.cursor, direction)) == set(range(60))


def test_playback_waits_for_paint(exam_state):
    exam_state.cursor.set_playback(1)
    for _ in range(10):
        exam_state.cursor.advance_playback()
    assert exam_state.cursor.image_index == 1


def test_quick_view_skips_only_near_identical_images_without_findings(library, tmp_path):
    for index, number in enumerate([1] * 10 + [20] * 5 + [2] * 10):
        write_test_image(tmp_path / "stills" / f"{index}.png", create_numbered_image(number))
    exam_state = ExamState(
        library, create_scripted_scanner().scan(library, [tmp_path / "stills"]), "A"
    )
    toggle_quick_view(exam_state)
    assert play_to_end(exam_state.cursor) == [0, 10, 11, 12, 13, 14, 15, 24]
    assert exam_state.cursor.find_next_undisplayed() == 1
    exam_state.close()
