import pytest

from tests.support.exams import EXPECTED_FINDINGS, create_scripted_scanner, summarise_findings
from tests.support.images import create_numbered_image
from tests.support.second_stage import CANDIDATES, FINAL_FINDINGS
from tests.support.transfers import get_current_signature, sign_read, transfer_exam
from tests.support.videos import write_numbered_video
from wcirs_core.clinical.bookmarks import Bookmark, Bookmarks
from wcirs_core.control import CancelledError, Control
from wcirs_core.detection import devices, rescoring
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.detection.regrouping import regroup_findings
from wcirs_core.detection.scanner import Scanner
from wcirs_core.domain.enums import SecondStageState
from wcirs_core.domain.lesion import ImageBox, Lesion
from wcirs_core.domain.lesion_index import LesionIndex
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.errors import InvalidStateError, NotFoundError
from wcirs_core.library import Library, Verdict
from wcirs_core.library.second_stage import list_pending_exam_ids
from wcirs_core.library.worklist import count_findings, load_worklist
from wcirs_core.pixels import Box
from wcirs_core.reports.coverage import format_scan_coverage, format_scan_status
from wcirs_core.reports.signing import list_signing_issues, sign
from wcirs_core.study.case_list import Choice
from wcirs_core.study.creating import create_study
from wcirs_core.study.plan import Plan


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_numbered_video(tmp_path_factory.mktemp("video") / "a.mp4", range(60))


@pytest.fixture
def scanner(two_stages):
    return Scanner(two_stages.model)


@pytest.fixture
def pending_exam(library, video, two_stages):
    scanner = Scanner(two_stages.model, defer_second_stage=lambda exam: None)
    return scanner.scan(library, [video])


def summarise_exam(library, exam):
    return summarise_findings(library.list_findings(library.exam(exam.id)))


def interrupt_second_stage(library, exam, scanner, rescored_count):
    control = Control()

    def cancel_at_count(progress):
        if round(progress.second_stage_fraction * len(CANDIDATES)) >= rescored_count:
            control.cancel()

    with pytest.raises(CancelledError):
        scanner.run_second_stage(library, exam, control, cancel_at_count)


def test_detector_rescores_only_candidates_and_loads_lazily(two_stages):
    def predict_scores(detector, *image_indices):
        images = list(map(create_numbered_image, image_indices))
        return [round(prediction.score, 2) for prediction in detector.predict_images(images, 0.5)]

    detector = devices.load_detector(two_stages.model)
    assert (predict_scores(detector, 0, 20), two_stages.engines[2]) == ([0.01, 0.99], [])
    assert predict_scores(detector, 30, 0, 59, 20) == [0.7, 0.01, 0.01, 0.99]
    assert [engine.processed_indices for engine in two_stages.engines[2]] == [[30, 59]]
    single_stage_detector = devices.load_detector(two_stages.model, single_stage=True)
    assert predict_scores(single_stage_detector, 30, 59) == [0.3, 0.55]


def test_second_stage_loads_on_cpu_after_gpu_failure(two_stages, monkeypatch):
    requested_devices, warnings = [], []

    def create_failing_engine(model, device, on_warning):
        requested_devices.append(device)
        on_warning("The GPU failed.")

    monkeypatch.setattr(devices, "_create_engine", create_failing_engine)
    devices.load_detector(two_stages.model, "cuda", warnings.append).second_stage.load_detector()
    assert (requested_devices, warnings) == (["cuda", "cpu"], ["The GPU failed."])


def test_scan_runs_both_stages_by_default(library, video, scanner, two_stages):
    exam = scanner.scan(library, [video])
    assert summarise_exam(library, exam) == FINAL_FINDINGS
    assert sorted(two_stages.engines[2][0].processed_indices) == CANDIDATES
    assert (exam.second_stage, exam.problems) == (SecondStageState.FINISHED, [])
    assert format_scan_coverage(exam) == "60 of 60 images scanned in both stages"
    assert count_findings(library, exam.id).proposed.total() == len(FINAL_FINDINGS)
    assert load_worklist(library)[0].has_suspected_bleeding
    assert scanner.scan(library, [video]) == exam
    library.delete_exam(exam)
    assert library._db.execute("SELECT count(*) FROM carried_findings").fetchone() == (0,)


def test_single_stage_scan_is_completed_later(library, video, scanner, two_stages):
    exam = Scanner(two_stages.model, single_stage=True).scan(library, [video])
    first_findings = library.list_findings(exam)
    assert summarise_findings(first_findings) == EXPECTED_FINDINGS
    assert format_scan_status(exam) == "Second stage left out"
    assert (list_pending_exam_ids(library), two_stages.engines[2]) == ([], [])
    first_detections = list(library.scans.load_detections(exam.scan.id, 0))

    final_findings = library.list_findings(scanner.scan(library, [video]))
    assert summarise_findings(final_findings) == FINAL_FINDINGS
    assert [finding for finding in final_findings if finding in first_findings] == [
        first_findings[1]
    ]
    assert list(library.scans.load_detections(exam.scan.id, 0)) == first_detections


@pytest.mark.parametrize("rescored_count", [0, 4, 8])
def test_resumed_second_stage_matches_uninterrupted_one(
    library, pending_exam, scanner, two_stages, rescored_count
):
    interrupt_second_stage(library, pending_exam, scanner, rescored_count)
    assert library.exam(pending_exam.id) == pending_exam
    assert summarise_exam(library, pending_exam) == EXPECTED_FINDINGS
    assert list_pending_exam_ids(library) == [pending_exam.id]
    Scanner(two_stages.model).run_second_stage(library, pending_exam)
    assert sorted(two_stages.engines[2][-1].processed_indices) == CANDIDATES[rescored_count:]
    assert summarise_exam(library, pending_exam) == FINAL_FINDINGS
    assert list_pending_exam_ids(library) == []


def test_second_stage_retains_touched_findings(library, pending_exam, scanner):
    read = library.read(pending_exam, "Ann")
    erosion, _, angiodysplasia, _ = read.findings()
    read.decide(erosion.id, Verdict.CONFIRMED)
    read.save_findings([angiodysplasia.revise_decision(comment="Small")])
    library.read(pending_exam, "Bo").save_entry(Bookmarks((Bookmark(59, "Fold"),)))
    first_findings = read.findings()
    scanner.run_second_stage(library, pending_exam)
    added_finding = read.findings()[2]
    assert read.findings() == [*first_findings[:2], added_finding, *first_findings[2:]]
    assert added_finding.lesion.label == "erythema"


def test_late_decision_on_first_stage_finding_hides_its_duplicate(library, pending_exam, scanner):
    read = library.read(pending_exam, "Ann")
    erosion = read.findings()[0]
    scanner.run_second_stage(library, pending_exam)
    expected_findings = [EXPECTED_FINDINGS[0], *FINAL_FINDINGS[1:]]
    assert summarise_findings(read.findings(pinned_ids=[erosion.id])) == expected_findings
    read.save_findings([erosion.revise_decision(verdict=Verdict.REJECTED)])
    assert summarise_findings(read.findings()) == expected_findings


@pytest.mark.parametrize(
    ("label", "best", "shift", "is_match"),
    [
        ("erosion", 5, 50, True),
        ("erythema", 5, 0, True),
        ("erythema", 5, 50, False),
        ("bleeding", 5, 0, False),
        ("erosion", 6, 0, False),
    ],
)
def test_lesion_index_matches_by_best_image_and_label_or_box(label, best, shift, is_match):
    box = Box(0, 0, 10, 10)
    index = LesionIndex([Lesion("erosion", 4, 5, 4, (ImageBox(4, box), ImageBox(5, box)))])
    boxes = tuple(ImageBox(image_index, box.shift_by(shift, 0)) for image_index in (5, 6))
    assert index.has_match(Lesion(label, 5, 6, best, boxes)) is is_match


@pytest.mark.parametrize("adds_finding", [False, True])
def test_signed_report_changes_only_by_added_finding(library, pending_exam, scanner, adds_finding):
    if not adds_finding:  # the first stage then proposes the erythema too
        regroup_findings(library, pending_exam, SensitivityLevel.MOST)
    read = library.read(pending_exam, "Ann")
    assert "an unfinished second stage of the scan" in list_signing_issues(read)
    report, signed_findings = sign(library, read, accept_issues=True), read.findings()
    assert "second stage pending" in report.model_dump_json()
    scanner.run_second_stage(library, pending_exam)
    assert [finding for finding in read.findings() if finding in signed_findings] == signed_findings
    assert len(read.findings()) == len(signed_findings) + adds_finding
    assert get_current_signature(library) == (None if adds_finding else report.signature)


def test_regrouping_during_second_stage_applies_to_its_findings(
    library, pending_exam, scanner, monkeypatch
):
    group_detections = rescoring.group_detections

    def group_during_regrouping(*arguments):
        regroup_findings(library, pending_exam, SensitivityLevel.MORE)
        return group_detections(*arguments)

    monkeypatch.setattr(rescoring, "group_detections", group_during_regrouping)
    exam = scanner.run_second_stage(library, pending_exam)
    assert summarise_exam(library, exam) == [*FINAL_FINDINGS[:3], ("angiodysplasia", 40, 43, 40)]
    regroup_findings(library, exam, SensitivityLevel.USUAL)
    assert summarise_exam(library, exam) == FINAL_FINDINGS


def test_second_stage_uses_model_of_first_stage(library, pending_exam, two_stages):
    other_scanner = create_scripted_scanner(sha256="b" * 64)
    with pytest.raises(NotFoundError):
        other_scanner.run_second_stage(library, pending_exam)
    ModelRegistry(library.directory).add_model(two_stages.path)
    exam = other_scanner.run_second_stage(library, pending_exam)
    assert summarise_exam(library, exam) == FINAL_FINDINGS


def test_scan_replaces_another_models_scan_only_on_request(library, video, two_stages):
    exam = create_scripted_scanner().scan(library, [video])
    assert Scanner().scan(library, [video]) == exam
    assert Scanner(two_stages.model, rescan=False).scan(library, [video]) == exam
    with pytest.raises(InvalidStateError, match="second stage"):
        Scanner().run_second_stage(library, exam)
    assert summarise_exam(library, Scanner(two_stages.model).scan(library, [video])) == (
        FINAL_FINDINGS
    )


def test_transfer_carries_second_stage_both_ways(library, pending_exam, scanner, tmp_path):
    interrupt_second_stage(library, pending_exam, scanner, 4)
    with Library(tmp_path / "other") as other_library:
        other_exam = transfer_exam(library, other_library).exam
        assert other_exam.is_second_stage_pending
        scanner.run_second_stage(other_library, other_exam)
        signature = sign_read(other_library).signature
        for _ in range(2):
            exam = transfer_exam(other_library, library).exam
    assert (exam.second_stage, list_pending_exam_ids(library)) == (SecondStageState.FINISHED, [])
    assert summarise_exam(library, exam) == FINAL_FINDINGS
    assert get_current_signature(library) == signature


def test_study_requires_final_findings(library, pending_exam, scanner, two_stages, tmp_path):
    plan = Plan(name="Trial", readers=("Ann", "Bo"))
    with pytest.raises(InvalidStateError, match="once its scan has finished"):
        create_study(library, plan, [Choice(pending_exam)])
    exam = scanner.run_second_stage(library, pending_exam)
    other_video = write_numbered_video(tmp_path / "b.mp4", range(10))
    other_exam = Scanner(two_stages.model, single_stage=True).scan(library, [other_video])
    with pytest.raises(InvalidStateError, match="second stage was left out"):
        create_study(library, plan, [Choice(exam), Choice(other_exam)])
    study = create_study(library, plan, [Choice(exam)])
    assert summarise_findings(study.load_proposals(study.protocol.cases[0])) == FINAL_FINDINGS
    assert "both stages" in dict(study.protocol.format_rows())["Model"]
    single_stage_study = create_study(library, plan, [Choice(other_exam)])
    assert "both stages" not in dict(single_stage_study.protocol.format_rows())["Model"]
