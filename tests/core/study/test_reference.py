import csv
import json

import pytest

from tests.support.studies import create_test_study, scan_cases, submit_next_case, transfer_package
from wcirs_core.domain.enums import Arm, Verdict
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.library import Library
from wcirs_core.pixels import Box
from wcirs_core.reports.export_format import ExportFormat
from wcirs_core.reports.signing import sign
from wcirs_core.study.adjudication import NO_LESION, Adjudication, Ruling
from wcirs_core.study.analysis import Analysis
from wcirs_core.study.analysis_export import write_analysis
from wcirs_core.study.analysis_page import format_reference_source
from wcirs_core.study.measures import DIFFERENCE, MODEL_ALONE, Measure
from wcirs_core.study.merging import merge_results
from wcirs_core.study.plan import Plan, StudyDesign
from wcirs_core.study.reference import save_expert_reference
from wcirs_core.study.reference_import import import_expert_reads, import_truth_table
from wcirs_core.study.release import release_lesions

DETECTIONS = {105: ("erosion", 0.9), 205: ("erosion", 0.8), 225: ("bleeding", 0.6)}


@pytest.fixture(scope="module")
def exam_library(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reference")
    with Library(directory / "home") as library:
        scan_cases(library, directory, 2, DETECTIONS)
        yield library


def create_two_case_study(library, design=StudyDesign.AIDED, **plan):
    exams = sorted(library.exams(), key=lambda exam: exam.id)
    return create_test_study(library, exams, design, **plan)


def merge_round(study, site_library, directory, reader="A", added=(), case_count=2):
    """Confirm every proposal, and add a lesion on each of the image indices `added`."""
    package = transfer_package(study, site_library, directory, reader)
    for _ in range(case_count):
        submit_next_case(site_library, package, added, Verdict.CONFIRMED)
    package.save_results(directory / "results", replace=True)
    merge_results(study, [directory / "results"])


@pytest.fixture
def aided_study(exam_library, site_library, tmp_path):
    study = create_two_case_study(exam_library)
    merge_round(study, site_library, tmp_path)
    return study


def count_found(study, arm=MODEL_ALONE):
    return Analysis(study).find_estimate(Measure.LESION_SENSITIVITY, arm)[-2:]


def import_text(study, directory, text, **options):
    (directory / "truth.csv").write_text(text, encoding="utf-8")
    return import_truth_table(study, directory / "truth.csv", **options)


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_analysis_withholds_model_sensitivity_against_aided_consensus(aided_study, tmp_path):
    analysis = Analysis(aided_study)
    for measure in (Measure.LESION_SENSITIVITY, Measure.EXAM_SENSITIVITY):
        assert analysis.find_estimate(measure, MODEL_ALONE).estimate.value is None
    assert count_found(aided_study, Arm.AIDED) == (3, 3)
    write_analysis(analysis, directory := tmp_path / "analysis")
    for name in ("lesions.csv", "froc.csv"):
        assert {row["arm"] for row in read_rows(directory / name)} == {"aided"}
    assert [row["found"] for row in read_rows(directory / "reads.csv")[-2:]] == ["", ""]
    assert "consensus of the reads (aided)" in (directory / "analysis.html").read_text("utf-8")


def test_analysis_scores_model_only_on_cases_with_unaided_read(
    exam_library, site_library, tmp_path
):
    study = create_two_case_study(exam_library, StudyDesign.CROSSOVER, readers="AB")
    for assignment in study.protocol.assignments[::2]:
        case_count = 1 if assignment.arm is Arm.UNAIDED else 2
        merge_round(study, site_library, tmp_path, assignment.reader, case_count=case_count)
    adjudication = Adjudication(study)
    for candidate in adjudication.list_unresolved():
        adjudication.record_ruling(candidate, Ruling("erosion"))
    analysis = Analysis(study)
    (case,) = analysis.independent_cases
    assert count_found(study)[1] == len(analysis.references[case]) < 3


def test_import_truth_table_replaces_consensus(aided_study, tmp_path):
    text = (
        "Patient ID,First image,Last image,Label\nQX1,5,7,erosion\nqx1,20,22,ulcer\nQX2,6,6,avm\n"
    )
    import_text(aided_study, tmp_path, text)
    analysis = Analysis(aided_study)
    assert count_found(aided_study) == count_found(aided_study, Arm.AIDED) == (2, 3)
    assert analysis.find_estimate(Measure.FALSE_FINDINGS, MODEL_ALONE).numerator == 1
    assert [point[1:] for point in analysis.froc_curves[MODEL_ALONE]] == [
        (0, 1 / 3),
        (0, 2 / 3),
        (0.5, 2 / 3),
    ]
    assert "an expert's table" in format_reference_source(analysis)
    import_text(aided_study, tmp_path, text, is_aided=True)
    assert count_found(aided_study) == (0, 0)
    save_expert_reference(aided_study, None)
    assert count_found(aided_study, Arm.AIDED) == (3, 3)
    assert [event.subject for event in aided_study.load_audit_trail()].count("reference") == 3


def test_import_truth_table_requires_every_case_and_drops_excluded_images(exam_library, tmp_path):
    study = create_two_case_study(exam_library, left_out=((0, 9),))
    text = "case,images,label\nC01,2-3,ulcer\nC01,8-14,ulcer\n"
    with pytest.raises(InvalidInputError, match=r"no row for C02 \(exam 2\)"):
        import_text(study, tmp_path, text)
    with pytest.raises(InvalidInputError, match="line 4: Nothing in this study fits case 'C09'"):
        import_text(study, tmp_path, f"{text}C09,,none\n")
    reference = import_text(study, tmp_path, text, unlisted_are_normal=True)
    assert reference.records == import_text(study, tmp_path, f"{text}C02,,none\n").records
    assert [record.lesion for record in reference.records["C01"]] == [Lesion("ulcer", 10, 13, 10)]
    assert reference.excluded_count == 1


def test_import_expert_reads_removes_expert_from_readers(exam_library, site_library, tmp_path):
    study = create_two_case_study(exam_library, StudyDesign.UNAIDED, readers="AE")
    merge_round(study, site_library, tmp_path, "A", [15])
    with pytest.raises(InvalidStateError, match="E has no merged first read of C01"):
        import_expert_reads(study, "e")
    merge_round(study, site_library, tmp_path, "E", [5, 15])
    import_expert_reads(study, "e")
    assert Analysis(study).readers == ["A"]
    assert count_found(study) == count_found(study, Arm.UNAIDED) == (2, 4)


def test_import_expert_reads_treats_signed_reads_as_aided(aided_study):
    library = aided_study.library
    for exam in library.exams():
        with pytest.raises(InvalidStateError, match="X has no signed"):
            import_expert_reads(aided_study, "X")
        read = library.read(exam, "X")
        for finding in read.findings():
            read.decide(finding.id, "confirmed" if finding.lesion.first == 5 else "unsure")
        sign(library, read)
    import_expert_reads(aided_study, "X")
    adjudication = Adjudication(aided_study)
    (unsure_candidate,) = adjudication.list_unresolved()
    adjudication.record_ruling(unsure_candidate, NO_LESION)
    assert (count_found(aided_study), count_found(aided_study, Arm.AIDED)) == ((0, 0), (2, 2))


def test_add_lesion_counts_as_missed_until_overruled(aided_study):
    adjudication, case = Adjudication(aided_study), aided_study.protocol.get_case("c1")
    for lesion, message in (
        (Lesion("ulcer", 7, 7, 7), "rule on that"),
        (Lesion("ulcer", 29, 30, 29), "does not include"),
        (Lesion("worm", 20, 20, 20), "worm"),
    ):
        with pytest.raises(InvalidInputError, match=message):
            adjudication.add_lesion(case, lesion)
    candidate = adjudication.add_lesion(case, Lesion("ulcer", 20, 21, 20))
    assert count_found(aided_study, Arm.AIDED) == (3, 4)
    assert "1 lesion that the adjudicator added" in format_reference_source(Analysis(aided_study))
    adjudication.record_ruling(adjudication.get_candidate(candidate.id), NO_LESION)
    assert count_found(aided_study, Arm.AIDED) == (3, 3)


def test_release_lesions_exports_adjudicated_labels(aided_study, tmp_path):
    adjudication, (first_case, second_case) = Adjudication(aided_study), aided_study.protocol.cases
    relabelled, overruled = adjudication.list_candidates(second_case)
    adjudication.record_ruling(relabelled, Ruling("vein"))
    adjudication.record_ruling(overruled, NO_LESION)
    boxed_lesion = Lesion("ulcer", 15, 15, 15).replace_boxes(15, [Box(2, 4, 12, 24)])
    adjudication.add_lesion(first_case, boxed_lesion)
    adjudication.add_lesion(first_case, Lesion("oedema", 25, 26, 25))

    release_lesions(aided_study, tmp_path / "coco", ExportFormat.COCO)
    document = json.loads((tmp_path / "coco" / "annotations.json").read_bytes())
    labels = {category["id"]: category["name"] for category in document["categories"]}
    assert [(labels[row["category_id"]], row["origin"]) for row in document["annotations"]] == [
        ("erosion", "model"),
        ("ulcer", "reader"),
        ("vein", "model"),
    ]
    assert document["annotations"][1]["bbox"] == [2, 4, 10, 20]
    assert [image["file_name"][-10:] for image in document["partial_images"]] == ["000026.jpg"]
    release_lesions(aided_study, tmp_path / "yolo", ExportFormat.YOLO)
    assert len(list((tmp_path / "yolo").glob("labels/*/*.txt"))) == 3
    assert aided_study.load_audit_trail()[-1].field == "released"


def test_analysis_compares_arms_against_frozen_margin(exam_library, site_library, tmp_path):
    study = create_two_case_study(exam_library, StudyDesign.UNAIDED_FIRST, readers="AB", margin=5)
    for reader, added in (("A", [5]), ("A", [15]), ("B", []), ("B", [])):
        merge_round(study, site_library, tmp_path, reader, added)
    import_text(study, tmp_path, "exam,image,label\n1,6,ulcer\n1,16,ulcer\n2,6,ulcer\n2,26,vein\n")
    analysis = Analysis(study)
    # A finds 2 of 4 unaided and 4 aided; B finds 0 and 3. Only exam 1 separates their differences.
    difference = analysis.find_reader_mean(Measure.LESION_SENSITIVITY, DIFFERENCE)
    assert (difference.estimate.value, difference.distribution.standard_error) == (0.625, 0.125)
    # With one degree of freedom, t = (0.625 + 0.05) / 0.125 follows a Cauchy distribution.
    assert analysis.non_inferiority.p_value == pytest.approx(0.05829, abs=1e-5)
    assert analysis.find_estimate(Measure.LESION_AGREEMENT, Arm.AIDED)[-2:] == (3, 4)
    write_analysis(analysis, directory := tmp_path / "analysis")
    assert "aided reading is not shown" in (directory / "analysis.html").read_text("utf-8")
    flow = {row["stage"]: row["count"] for row in read_rows(directory / "flow.csv")}
    assert (flow["Cases read by every reader in every arm"], flow["Aided reads analysed"]) == (
        "2",
        "4",
    )


@pytest.mark.parametrize(
    ("design", "margin", "message"),
    [(StudyDesign.CROSSOVER, 0.05, "got 0.05"), (StudyDesign.AIDED, 5, "both arms")],
)
def test_plan_rejects_invalid_margin(design, margin, message):
    with pytest.raises(InvalidInputError, match=message):
        Plan("Trial", ("A",), design, margin=margin)
