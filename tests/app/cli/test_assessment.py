import pytest

from wcirs_core.clinical.assessment import Assessment
from wcirs_core.library import Verdict


def test_assess_changes_only_given_fields(run_cli, library, exam):
    arguments = "assess", exam.id, "--reader", "A"
    run_cli(*arguments, "--indication", "Anaemia", "--conclusion", "Ulcer.", "--not-adequate")
    run_cli(*arguments, "--cleanliness", "GOOD", "--recommendation", "Repeat.")
    assert library.read(exam, "A").get_entry(Assessment) == Assessment(
        cleanliness="good", adequate=False, conclusion="Ulcer.", recommendation="Repeat."
    )
    assert run_cli(*arguments, "--cleanliness", "", "--json").json["cleanliness"] is None
    colleague_fields = run_cli("assess", exam.id, "--reader", "B", "--json").json
    assert (colleague_fields["indication"], colleague_fields["conclusion"]) == ("Anaemia", "")


def test_assess_computes_scores_from_points(run_cli, exam):
    scores = "--lewis", "1x8x14, 0, 0, 3×5×9, 0, 0, 14x24x7", "--cecdai", "3x2+0,4x3+1"
    fields = run_cli("assess", exam.id, "--reader", "A", *scores, "--json").json
    assert (fields["lewis"]["score"], fields["cecdai"]["score"]) == (135 + 2352, 19)


@pytest.mark.parametrize(
    ("option", "value", "expected"),
    [
        ("--lewis", "0,0", "7 terms"),
        ("--cecdai", "6x2+0,0", "got '6'"),
        ("--template", "absent", "no template 'absent'"),
    ],
)
def test_assess_stores_nothing_after_invalid_option(
    run_cli, library, exam, option, value, expected
):
    result = run_cli("assess", exam.id, "--reader", "A", "--indication", "x", option, value)
    assert result.exit_code == 1
    assert expected in result.stderr
    assert library.exam(exam.id).referral.indication == ""


def test_assess_appends_template_and_summary_once(run_cli, library, exam):
    library.read(exam, "A").decide(2, Verdict.CONFIRMED)
    run_cli("template", "Bleeding", "--indication", "Melaena", "--conclusion", "Findings:")
    arguments = "assess", exam.id, "--reader", "A", "--template", "bleeding", "--summary", "--json"
    fields = run_cli(*arguments, "--indication", "Anaemia").json
    assert fields["indication"] == "Anaemia; Melaena"
    assert fields["conclusion"] == "Findings:\nSegment not determined: bleeding."
    assert run_cli(*arguments).json == fields
    assert run_cli("template", "Bleeding", "--remove", "--json").json == {}


def test_describe_accepts_unit_label_once_added(run_cli, library, exam):
    arguments = "describe", exam.id, 1, "--reader", "A", "--label", "anastomosis", "--size", 12
    assert run_cli(*arguments).exit_code == 1
    assert run_cli("terms", "label", "--add", "Anastomosis", "--json").json == ["Anastomosis"]
    run_cli(*arguments, "--morphology", "Flat")
    finding = library.read(exam, "A").get_finding(1)
    assert (finding.lesion.label, finding.verdict) == ("Anastomosis", None)
    assert finding.decision.format_appearance() == "flat, about 12 mm"


def test_bookmark_adds_and_removes_by_image_number(run_cli, exam):
    assert run_cli("bookmark", exam.id, 3, "Papilla", "--reader", "A", "--json").json == [
        {"image": 2, "caption": "Papilla", "in_report": True}
    ]
    assert run_cli("bookmark", exam.id, 3, "", "--reader", "A", "--json").json == []
