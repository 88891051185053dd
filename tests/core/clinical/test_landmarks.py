import pytest

from wcirs_core.clinical.landmarks import (
    Landmarks,
    compute_gastric_transit,
    compute_small_bowel_transit,
    compute_tertile_times,
    list_time_conflicts,
    locate_image,
)
from wcirs_core.errors import InvalidInputError

LANDMARKS = Landmarks(gastric=2, duodenal=30, caecal=270)


def get_minute_time(image_index):
    return image_index * 60


def get_unknown_time(image_index):
    return None


def test_transit_and_location_match_worked_example():
    assert compute_gastric_transit(LANDMARKS, get_minute_time) == (28 * 60, False)
    assert compute_small_bowel_transit(LANDMARKS, get_minute_time, 400) == (240 * 60, False)
    location = locate_image(180, LANDMARKS, get_minute_time, 400)
    assert (str(location), location.time_index) == ("small bowel, second tertile", 0.625)


def test_tertiles_divide_time_not_images():
    def get_quadratic_time(image_index):
        return image_index**2

    landmarks = Landmarks(None, 0, 30)
    assert compute_tertile_times(landmarks, get_quadratic_time, 40) == (300, 600)
    assert locate_image(15, landmarks, get_quadratic_time, 40).tertile == 1


@pytest.mark.parametrize(
    ("image_index", "segment"),
    [
        (1, "before the stomach"),
        (2, "stomach"),
        (30, "small bowel"),
        (269, "small bowel"),
        (270, "colon"),
    ],
)
def test_locate_image_returns_only_segment_without_clock(image_index, segment):
    assert locate_image(image_index, LANDMARKS, get_unknown_time, 400) == (segment, None, None)
    assert (
        compute_gastric_transit(LANDMARKS, get_unknown_time)
        is compute_small_bowel_transit(LANDMARKS, get_unknown_time, 400)
        is None
    )


def test_compute_small_bowel_transit_is_lower_bound_without_caecum():
    incomplete_landmarks = Landmarks(2, 30)
    assert compute_small_bowel_transit(incomplete_landmarks, get_minute_time, 400) == (
        370 * 60,
        True,
    )


@pytest.mark.parametrize(("image_index", "tertile"), [(30, 1), (129, 1), (130, 2), (330, 3)])
def test_locate_image_divides_time_to_last_image_without_caecum(image_index, tertile):
    location = locate_image(image_index, Landmarks(2, 30), get_minute_time, 330)
    assert location == ("small bowel", tertile, None)
    assert str(location).endswith("(to the last image)")
    assert compute_tertile_times(Landmarks(2, 30), get_minute_time, 330) == (130 * 60, 230 * 60)


def test_list_time_conflicts_compares_across_untimed_landmark():
    (conflict,) = list_time_conflicts(LANDMARKS, {2: 600, 270: 60}.get)
    assert "image 271 at 00:01:00" in conflict
    assert "image 3 at 00:10:00" in conflict
    assert list_time_conflicts(LANDMARKS, {2: 60, 30: 60, 270: 61}.get) == []


@pytest.mark.parametrize("image_indices", [(5, 5, None), (5, 4, None), (9, None, 3), (None, 9, 3)])
def test_landmarks_reject_wrong_order(image_indices):
    with pytest.raises(InvalidInputError, match="must come before"):
        Landmarks(*image_indices)
