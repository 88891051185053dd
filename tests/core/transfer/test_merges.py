import random

import pytest

from tests.support.exams import create_scripted_scanner
from tests.support.transfers import (
    decide_finding,
    describe_reads,
    export_last_exam,
    get_current_signature,
    open_read,
    sign_read,
    transfer_exam,
)
from wcirs_core.clinical.assessment import Assessment
from wcirs_core.detection.regrouping import apply_manual_timing, regroup_findings
from wcirs_core.domain.lesion import Lesion
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.library import Verdict
from wcirs_core.library.audit import audit_trail
from wcirs_core.library.handovers import (
    find_handover,
    hand_over_read,
    list_pre_readers,
    load_source_finding_ids,
    recall_read,
    take_over_read,
)
from wcirs_core.library.timing import ManualTiming
from wcirs_core.media.clip import Patient
from wcirs_core.transfer.importing import import_exam_file


@pytest.fixture
def remote_exam(library, exam, remote):
    """The exam in `remote`, after Ann has added a finding and confirmed another in `library`."""
    open_read(library).add_findings([Lesion("ulcer", 50, 50, 50)], verdict=Verdict.CONFIRMED)
    decide_finding(library, 0)
    return transfer_exam(library, remote).exam


def test_merge_returns_read_signed_elsewhere(library, remote, remote_exam):
    signature = sign_read(remote).signature
    decide_finding(remote, 1, reader="Bo")
    open_read(library, "bo")  # opened without any work, and so with another UUID
    assert transfer_exam(remote, library).conflicts == ()
    assert list(describe_reads(library).values()) == list(describe_reads(remote).values())
    assert get_current_signature(library) == signature


def test_merge_combines_decisions_on_different_findings(library, remote, remote_exam):
    decide_finding(library, 1, Verdict.REJECTED)
    decide_finding(remote, 2, Verdict.UNSURE)
    assert transfer_exam(remote, library).conflicts == ()
    verdicts = [finding.verdict for finding in open_read(library).findings()]
    assert verdicts == ["confirmed", "rejected", "unsure", "confirmed", None]


def test_merge_conflict_keeps_both_signed_reads(library, remote, remote_exam):
    decide_finding(library, 1, Verdict.REJECTED)
    signatures = sign_read(library).signature, sign_read(remote).signature
    local_read, remote_read = describe_reads(library)["Ann"], describe_reads(remote)["Ann"]

    (conflict,) = transfer_exam(remote, library).conflicts

    assert "Ann (transferred)" in conflict
    assert describe_reads(library) == {"Ann": local_read, "Ann (transferred)": remote_read}
    assert (
        tuple(get_current_signature(library, name) for name in describe_reads(library))
        == signatures
    )
    transfer_exam(library, remote)
    assert describe_reads(remote) == {"Ann": remote_read, "Ann (transferred)": local_read}
    open_read(remote).update_entry(Assessment, conclusion="Amended.")
    assert transfer_exam(remote, library).conflicts == ()
    assert describe_reads(library)["Ann (transferred)"] == describe_reads(remote)["Ann"]


def test_merge_of_older_file_reverts_nothing(library, exam, remote, remote_exam):
    old_path = export_last_exam(remote)
    decide_finding(remote, 0, Verdict.REJECTED)
    remote.set_details(remote_exam, Patient("Corrected", "", None), None)
    transfer_exam(remote, library)
    assert import_exam_file(library, old_path).exam.patient.name == "Corrected"
    assert describe_reads(library) == describe_reads(remote)


def test_merge_details_never_combines_two_patients(library, exam, remote, remote_exam):
    library.set_details(exam, Patient("Local", "", None), None)
    remote.set_details(remote_exam, Patient("Remote", "R1", None), None)
    remote.update_referral(remote_exam, referrer="Dr Ode")
    result = transfer_exam(remote, library)
    assert result.exam.patient == Patient("Local", "", None)
    assert result.exam.referral.referrer == "Dr Ode"
    assert len(result.conflicts) == 2
    assert "Remote" in [event.after for event in audit_trail(library, exam)]
    assert transfer_exam(library, remote).exam.patient == Patient("Remote", "R1", None)
    library.set_details(exam, Patient("Resolved", "R1", None), None)
    assert transfer_exam(library, remote).exam.patient == Patient("Resolved", "R1", None)


def test_merge_adopts_regrouping_of_signed_read(library, remote, remote_exam):
    regroup_findings(remote, remote_exam, SensitivityLevel.FEWEST)
    apply_manual_timing(remote, remote_exam, ManualTiming(2.0))
    signature = sign_read(remote).signature
    assert transfer_exam(remote, library).conflicts == ()
    assert get_current_signature(library) == signature


def test_merge_keeps_local_report_signed(library, exam, remote, tmp_path):
    signature = sign_read(library).signature
    other_scanner = create_scripted_scanner({12: ("bleeding", 0.9)}, "b" * 64)
    remote_exam = other_scanner.scan(remote, [tmp_path / "numbered.mp4"])
    apply_manual_timing(remote, remote_exam, ManualTiming(2.0))
    remote.set_details(remote_exam, Patient("Remote", "", None), None)
    remote_signature = sign_read(remote, "Bo").signature

    result = transfer_exam(remote, library)

    assert get_current_signature(library) == signature
    assert "signed by Bo" in result.conflicts[-1]
    read = open_read(library, "Bo")
    assert read.list_signed_reports() == open_read(remote, "Bo").list_signed_reports()
    assert [finding.lesion.label for finding in read.findings() if finding.verdict] == ["bleeding"]
    transfer_exam(library, remote)
    assert get_current_signature(remote, "Bo") == remote_signature


def test_merge_returns_countersigned_handover(library, remote, remote_exam):
    hand_over_read(library, open_read(library), "Bo", "See image 51.")
    assert transfer_exam(library, remote).exam.assignee == "Bo"
    assert find_handover(open_read(remote)).note == "See image 51."
    take_over_read(remote, open_read(remote), "Bo")
    signature = sign_read(remote, "Bo").signature
    assert transfer_exam(remote, library).conflicts == ()
    assert list_pre_readers(open_read(library, "Bo")) == ("Ann",)
    assert len(load_source_finding_ids(open_read(library, "Bo"))) == 1
    assert get_current_signature(library, "Bo") == signature


def test_merge_applies_recall(library, remote, remote_exam):
    hand_over_read(library, open_read(library))
    transfer_exam(library, remote)
    recall_read(library, open_read(library))
    decide_finding(library, 1)
    assert transfer_exam(library, remote).conflicts == ()
    assert find_handover(open_read(remote)) is None
    assert describe_reads(remote) == describe_reads(library)


def test_merge_never_edits_pre_read_that_was_taken_over(library, remote, remote_exam):
    hand_over_read(library, open_read(library))
    transfer_exam(library, remote)
    take_over_read(remote, open_read(remote), "Bo")
    pre_read = describe_reads(remote)["Ann"]
    recall_read(library, open_read(library))
    decide_finding(library, 1)
    assert "Ann (transferred)" in transfer_exam(library, remote).conflicts[-1]
    assert describe_reads(remote)["Ann"] == pre_read
    assert describe_reads(remote)["Ann (transferred)"] == describe_reads(library)["Ann"]


@pytest.mark.parametrize("seed", range(2))
def test_merge_of_random_edits_loses_no_comment(library, remote, remote_exam, seed):
    rng, expected_comments = random.Random(seed), set()
    for step_index in range(20):
        source, target = rng.sample([library, remote], 2)
        if step_index % 5 == 4:
            transfer_exam(source, target)
            continue
        read = open_read(source, rng.choice(["Ann", "Bo"]))
        expected_comments.add(comment := f"step {step_index}")
        read.save_findings([rng.choice(read.findings()).revise_decision(comment=comment)])
    transfer_exam(library, remote)
    transfer_exam(remote, library)
    for site in (library, remote):
        assert expected_comments <= {event.after for event in audit_trail(site)}
    local_reads, remote_reads = (
        map(str, describe_reads(site).values()) for site in (library, remote)
    )
    assert sorted(local_reads) == sorted(remote_reads)
