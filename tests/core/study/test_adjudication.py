import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.studies import create_test_study, submit_next_case, transfer_package
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import InvalidInputError
from wcirs_core.library import Verdict
from wcirs_core.pixels import Box
from wcirs_core.study.adjudication import NO_LESION, Adjudication, Ruling
from wcirs_core.study.analysis import Analysis
from wcirs_core.study.analysis_page import render_analysis_page
from wcirs_core.study.candidates import find_candidates
from wcirs_core.study.formats import FindingRecord
from wcirs_core.study.measures import Measure
from wcirs_core.study.merging import merge_results
from wcirs_core.study.plan import StudyDesign
from wcirs_core.study.protocol import Case

CASE = Case(code="C01", exam=1, exam_images=100, left_out=())


def create_record(first, last=None, verdict=Verdict.CONFIRMED, label="ulcer", box=None):
    lesion = Lesion(label, first, last or first, first).replace_boxes(
        first, [Box(*box)] if box else []
    )
    return FindingRecord(lesion=lesion, score=None, verdict=verdict)


def summarise_candidates(*reads, proposals=()):
    candidates = find_candidates(CASE, reads, proposals, tolerance=4)
    return [
        (candidate.first, candidate.last, candidate.confirmation_count, candidate.is_disputed)
        for candidate in candidates
    ]


def test_find_candidates_matches_within_tolerance():
    assert summarise_candidates([create_record(5, 8)], [create_record(12)]) == [(5, 12, 2, False)]
    assert summarise_candidates([create_record(5, 8)], [create_record(13)]) == [
        (5, 8, 1, True),
        (13, 13, 1, True),
    ]
    assert summarise_candidates([create_record(5)], [create_record(5, label="erosion")]) == [
        (5, 5, 2, True)
    ]


def test_find_candidates_separates_disjoint_boxes():
    left, right = create_record(5, box=(0, 0, 20, 20)), create_record(5, box=(30, 0, 50, 20))
    assert sorted(
        summarise_candidates([left, right], [create_record(5, box=(10, 10, 25, 25))])
    ) == [
        (5, 5, 1, True),
        (5, 5, 2, False),
    ]


def test_find_candidates_does_not_join_through_unconfirmed_findings():
    confirmed_records = [create_record(10), create_record(40)]
    candidates = summarise_candidates(
        [*confirmed_records, create_record(5, 45, Verdict.UNSURE)],
        confirmed_records,
        proposals=[create_record(8, 42)],
    )
    assert candidates == [(10, 10, 2, False), (40, 40, 2, False)]


def test_find_candidates_disputes_unsure_and_unreviewed_proposals():
    proposals = [create_record(10)]
    assert summarise_candidates(
        [create_record(10, verdict=Verdict.REJECTED)], [], proposals=proposals
    ) == [(10, 10, 0, False)]
    for reads in (
        [[], []],
        [[create_record(10, verdict=Verdict.CLEARED)]],
        [[create_record(10, verdict=Verdict.UNSURE)]],
    ):
        assert summarise_candidates(*reads, proposals=proposals) == [(10, 10, 0, True)]


def test_vote_summary_counts_undecided_and_unsure_as_open():
    reads = [[create_record(10, verdict=verdict)] for verdict in (Verdict.CLEARED, Verdict.UNSURE)]
    (candidate,) = find_candidates(CASE, reads, [create_record(10)], tolerance=4)
    assert candidate.vote_summary == "0 of 2 confirmed; 2 left it open"


RECORDS = st.builds(
    lambda first, length, verdict: create_record(first, first + length, verdict),
    *(st.integers(0, 80), st.integers(0, 9), st.sampled_from(Verdict)),
)


@given(st.lists(st.lists(RECORDS, max_size=6), min_size=1, max_size=4))
def test_find_candidates_partitions_confirmed_findings_in_any_order(reads):
    candidates = find_candidates(CASE, reads, [], 4)
    assert candidates == find_candidates(CASE, [read[::-1] for read in reads[::-1]], [], 4)
    confirmed = [record for read in reads for record in read if record.verdict is Verdict.CONFIRMED]
    for record in confirmed:
        assert sum(record.lesion in candidate.matching_lesions for candidate in candidates) == 1


def merge_read(study, site, directory, reader, added_image_indices):
    package = transfer_package(study, site, directory, reader)
    submit_next_case(site, package, added_image_indices)
    package.save_results(directory / "results", replace=True)
    merge_results(study, [directory / "results"])
    return Adjudication(study)


def test_record_ruling_joins_candidates_and_expires_when_findings_change(
    library, exam, site_library, tmp_path
):
    readers = ("<b>$A$", "B", "C")
    study = create_test_study(library, [exam], StudyDesign.AIDED, readers)
    merge_read(study, site_library, tmp_path, readers[0], [26])
    adjudication = merge_read(study, site_library, tmp_path, "B", [33])
    early, late = adjudication.list_unresolved()
    with pytest.raises(InvalidInputError, match=early.id):
        adjudication.record_ruling(late, Ruling(same_as=early.id))
    adjudication.record_ruling(early, Ruling("erosion"))
    adjudication.record_ruling(late, Ruling(same_as=adjudication.find_previous_lesion(late).id))
    analysis = Analysis(study)
    assert analysis.find_estimate(Measure.LESION_SENSITIVITY, "aided")[3:] == (
        (1, None, None),
        2,
        2,
    )
    page = render_analysis_page(analysis)
    assert "C, aided: 0 of 1 reads merged" in page
    assert "&lt;b&gt;$A$" in page
    assert "<b>$A$" not in page

    adjudication.record_ruling(early, NO_LESION)
    assert Adjudication(study).list_unresolved() == [late]
    assert study.load_audit_trail()[-1][3:] == (early.id, "consensus", "erosion", "no lesion")
    adjudication.record_ruling(late, NO_LESION)
    final_adjudication = merge_read(study, site_library, tmp_path, "C", [27])
    assert [
        (candidate.first, candidate.last) for candidate in final_adjudication.list_unresolved()
    ] == [(26, 27)]
