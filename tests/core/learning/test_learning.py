import pytest

from tests.support.exams import SCRIPTED_DETECTIONS, create_scripted_scanner, scan_numbered_exam
from tests.support.videos import write_numbered_video
from wcirs_core.domain.model_card import Thresholds
from wcirs_core.errors import WcirsError
from wcirs_core.learning.comparison import ModelTrial, compare_models
from wcirs_core.learning.feedback import calibrate_thresholds, split_exams
from wcirs_core.library import Verdict
from wcirs_core.media.clip import Patient


def decide_findings(library, exam, *verdicts):
    read = library.read(exam, "A")
    for finding, verdict in zip(read.findings(), verdicts, strict=False):
        read.decide(finding.id, verdict)


def test_compare_models_counts_false_findings_at_new_locations(library, tmp_path):
    exam = scan_numbered_exam(library, tmp_path)
    decide_findings(
        library, exam, Verdict.CONFIRMED, Verdict.REJECTED, Verdict.CONFIRMED, Verdict.UNSURE
    )
    changed = {20: ("bleeding", 0.1), 40: ("vein", 0), 43: ("erosion", 0.25), 51: ("bleeding", 0.9)}
    old, new, blind = (
        ModelTrial(library, [exam], create_scripted_scanner(spots).detector)
        for spots in (SCRIPTED_DETECTIONS, SCRIPTED_DETECTIONS | changed, {})
    )
    result = compare_models(old, 0.5, new, 0.5)
    assert (result.images, result.confirmed) == (60, 2)
    assert (result.old.found, result.old.false) == (2, 1)
    assert (result.new.found, result.new.false) == (1, 1)
    equal = result.new_at_equal_sensitivity
    assert (equal.threshold, equal.found, equal.false) == (pytest.approx(0.25), 2, 2)
    assert compare_models(old, 0.5, blind, 0.5).new_at_equal_sensitivity is None
    lowered = calibrate_thresholds(Thresholds(flag=0.5, keep=0.2), old, new)
    assert (lowered.flag, lowered.keep) == pytest.approx((0.25, 0.1))
    assert calibrate_thresholds(Thresholds(flag=0.5, keep=0.2), new, old).flag == 0.5


def test_split_exams_separates_patients(library, tmp_path):
    def add_exam(number, patient):
        video = write_numbered_video(tmp_path / f"{number}.mp4", range(10 + number))
        exam = create_scripted_scanner().scan(library, [video])
        library.set_details(exam, Patient(identifier=patient), None)
        decide_findings(library, exam, Verdict.CONFIRMED)

    add_exam(0, "a")
    add_exam(1, "A")
    with pytest.raises(WcirsError, match="two patients"):
        split_exams(library)
    for number, patient in enumerate("bbc", 2):
        add_exam(number, patient)
    training_patients, validation_patients = (
        {exam.patient.identifier.lower() for exam in exams} for exams in split_exams(library)
    )
    assert validation_patients
    assert sorted([*training_patients, *validation_patients]) == ["a", "b", "c"]
