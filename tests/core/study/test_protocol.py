import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.exams import EXPECTED_FINDINGS, create_scripted_scanner, summarise_findings
from tests.support.studies import create_test_study, scan_cases
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.errors import WcirsError
from wcirs_core.study.plan import Plan
from wcirs_core.study.protocol import Case, create_assignments
from wcirs_core.study.ranges import merge_ranges


@given(st.integers(), st.integers(1, 7), st.integers(1, 30))
def test_crossover_assignments_are_balanced_complete_and_reproducible(
    seed, reader_count, case_count
):
    plan = Plan("Trial", tuple("ABCDEFG"[:reader_count]), seed=seed)
    rounds, repeated_rounds = (
        [
            (assignment.reader, assignment.arm, assignment.round, assignment.order)
            for assignment in create_assignments(plan, case_count)
        ]
        for _ in "12"
    )
    assert rounds == repeated_rounds
    assert len({row[:2] for row in rounds}) == 2 * reader_count
    assert sum(row[1:3] == ("aided", 1) for row in rounds) == reader_count // 2
    assert all(sorted(order) == list(range(case_count)) for *_, order in rounds)


def test_case_order_differs_by_seed_reader_and_arm():
    plans = [Plan("Trial", ("A", "B"), seed=seed) for seed in (1, 2)]
    assert (
        len({assignment.order for plan in plans for assignment in create_assignments(plan, 20)})
        == 8
    )


def test_study_freezes_model_proposals(library, exam):
    study, sensitive_study = (
        create_test_study(library, [exam]),
        create_test_study(library, [exam], amount=SensitivityLevel.MOST),
    )
    create_scripted_scanner({3: ("bleeding", 0.9)}, "b" * 64).resume_scan(library, exam)
    (case,) = study.protocol.cases
    assert summarise_findings(study.load_proposals(case)) == EXPECTED_FINDINGS
    assert ("erythema", 30, 30, 30) in summarise_findings(sensitive_study.load_proposals(case))
    assert (study.protocol.model.sha256, study.protocol.model.threshold) == ("a" * 64, 0.5)
    with pytest.raises(sqlite3.IntegrityError, match="frozen"):
        library._db.execute("UPDATE studies SET protocol = ''")


def test_study_proposals_exclude_and_do_not_span_excluded_images(library, exam):
    study = create_test_study(library, [exam], left_out=((7, 7), (15, 24), (50, 59)))
    assert summarise_findings(study.load_proposals(study.protocol.cases[0])) == [
        ("erosion", 5, 6, 5),
        ("erosion", 7, 7, 7),
        ("angiodysplasia", 29, 32, 29),
    ]


def test_create_study_rejects_invalid_protocol(library, tmp_path):
    first, second = scan_cases(library, tmp_path, 2, {})
    create_scripted_scanner({}, "b" * 64).resume_scan(library, second)
    for message, exams, settings in (
        ("different models", [first, second], {}),
        ("listed twice", [first, first], {}),
        ("from 1 to 5,000 cases", [], {}),
        ("named twice", [first], {"readers": ("A b", " a  B")}),
        ("need a name", [first], {"readers": (" ",)}),
        ("Every image", [first], {"left_out": ((0, 9), (10, 29))}),
        ("images 1 to 30", [first], {"left_out": ((0, 30),)}),
        ("washout", [first], {"washout_days": -1}),
    ):
        with pytest.raises(WcirsError, match=message):
            create_test_study(library, exams, **settings)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 9))))
def test_get_exam_index_matches_included_indices(starts_and_lengths):
    left_out = merge_ranges((first, first + length) for first, length in starts_and_lengths)
    case = Case(code="C01", exam=1, exam_images=60, left_out=left_out)
    exam_indices = list(map(case.get_exam_index, range(case.image_count)))
    assert exam_indices == case.get_included_indices().tolist()
