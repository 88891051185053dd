import pytest

from wcirs_core.clinical.scores import Cecdai, Lewis
from wcirs_core.errors import InvalidInputError

NORMAL_VILLI, NO_ULCERS = Lewis().villi[0], Lewis().ulcers[0]
ONE_SMALL_ULCER = ("single", "short", "under a quarter")


def test_lewis_grades_one_small_ulcer_as_mild():
    score = Lewis(ulcers=(ONE_SMALL_ULCER, NO_ULCERS, NO_ULCERS))
    assert (score.score, score.grade) == (135, "mild")
    assert score.format_calculation()[0] == "Tertile 1: villi 0 + ulcers 3 × 5 × 9 = 135"


def test_lewis_adds_stenosis_to_highest_tertile():
    villi = (("oedematous", "short", "patchy"), NORMAL_VILLI, ("oedematous", "long", "patchy"))
    ulcers = (NO_ULCERS, ONE_SMALL_ULCER, ("few", "long", "up to half"))
    assert Lewis(villi, ulcers).tertile_scores == [112, 135, 768]
    assert Lewis(villi, ulcers).score == 768
    assert Lewis(villi, ulcers, ("single", "ulcerated", "traversed")).score == 3120


def test_lewis_grade_boundaries_and_maximum():
    diffuse = (("oedematous", "whole tertile", "diffuse"),) * 3
    moderate = Lewis(diffuse, (("few", "long", "under a quarter"),) * 3)
    assert (moderate.score, moderate.grade) == (790, "moderate to severe")
    assert Lewis((("oedematous", "short", "patchy"),) * 3).grade.startswith("normal")
    maximum = Lewis(
        diffuse,
        (("multiple", "whole tertile", "over half"),) * 3,
        ("multiple", "ulcerated", "not traversed"),
    )
    assert maximum.score == 7840


def test_cecdai_matches_worked_example_and_maximum():
    score = Cecdai(
        ("ulcer under 5 mm", "patchy", "none"), ("ulcer of 5 to 20 mm", "diffuse", "one, passed")
    )
    assert score.format_calculation() == ["Proximal (3 × 2 + 0) + distal (4 × 3 + 1) = 19"]
    assert Cecdai(*[("ulcer over 20 mm", "diffuse", "obstruction")] * 2).score == 36


def test_lewis_rejects_unknown_choice():
    with pytest.raises(InvalidInputError, match=r"'some'.*stenosis"):
        Lewis(stenosis=("some", "ulcerated", "traversed"))
