from tests.support.exams import scan_numbered_exam
from wcirs_core.detection.regrouping import regroup_findings
from wcirs_core.domain.enums import Urgency
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.library import Library, Verdict
from wcirs_core.library.handovers import hand_over_read, take_over_read
from wcirs_core.library.worklist import WorklistCache, count_findings, load_worklist
from wcirs_core.reports.signing import sign
from wcirs_core.reports.worklist_text import format_finding_summary


def test_load_worklist_sorts_bleeding_then_urgent_then_newest(library, exam, tmp_path):
    urgent, older, newer, signed = (
        scan_numbered_exam(library, tmp_path, images=count) for count in (9, 10, 11, 12)
    )
    library.set_urgency(urgent, Urgency.URGENT)
    library.set_urgency(signed, Urgency.URGENT)
    sign(library, library.read(signed, "A"), True)
    assert [entry.exam_id for entry in load_worklist(library)] == [
        other.id for other in (exam, urgent, newer, older, signed)
    ]


def test_suspected_bleeding_stays_until_rejected(library, exam):
    read = library.read(exam, "A")
    erosion, bleeding, *_ = read.findings()
    flags = []
    for finding, verdict in ((erosion, "rejected"), (bleeding, "unsure"), (bleeding, "rejected")):
        read.decide(finding.id, verdict)
        flags.append(load_worklist(library)[0].has_suspected_bleeding)
    regroup_findings(library, exam, SensitivityLevel.MORE)
    flags.append(load_worklist(library)[0].has_suspected_bleeding)
    assert flags == [True, True, False, False]


def test_worklist_cache_follows_changes_by_another_connection(library, exam):
    with Library() as viewing_library:
        cache = WorklistCache(viewing_library)

        def get_state():
            assert cache.update_entries()
            assert not cache.update_entries()
            (entry,) = cache.entries.values()
            summary = format_finding_summary(entry, count_findings(viewing_library, exam.id))
            return entry.stage, entry.assignee, summary

        proposals = "Model proposes: 1 bleeding, 1 angiodysplasia, 2 erosion"
        assert get_state() == ("unread", "", proposals)
        pre_read = library.read(exam, "Nurse")
        finding = pre_read.decide(pre_read.findings()[0].id, Verdict.CONFIRMED)
        assert get_state() == ("in progress", "", "Confirmed: 1 erosion")
        hand_over_read(library, pre_read, "B")
        assert get_state() == ("handed over", "B", "Confirmed: 1 erosion")
        read = take_over_read(library, pre_read, "C")
        read.decide(finding.id, Verdict.REJECTED)
        sign(library, read, True)
        assert get_state() == ("signed", "C", "None confirmed")
        library.delete_exam(exam)
        assert cache.update_entries()
        assert cache.entries == {}
