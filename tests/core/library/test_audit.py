import sqlite3
from dataclasses import replace
from datetime import date

import pytest

from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.detection.regrouping import regroup_findings
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.library import Verdict
from wcirs_core.library.audit import audit_trail
from wcirs_core.library.timing import ManualTiming
from wcirs_core.media.clip import Patient
from wcirs_core.reports.signing import sign


def test_audit_trail_records_actor_and_previous_value(library, exam):
    initial_events = audit_trail(library, exam)
    assert [event.field for event in initial_events] == ["imported", "model", "threshold"]
    library.user = "Nurse"
    library.set_details(exam, Patient("Tset"), None)
    library.set_details(exam, Patient("Test"), date(2020, 3, 4))
    library.set_manual_timing(exam, ManualTiming(2))
    read = library.read(exam, "A")
    finding = read.decide(2, Verdict.CONFIRMED)
    edited_lesion = replace(finding.lesion, label="ulcer").replace_boxes(20, [])
    read.save_findings([finding.revise_decision(verdict=Verdict.UNSURE, lesion=edited_lesion)])
    read.withdraw_findings([1])
    for entry in (Landmarks(gastric=0), Landmarks(gastric=4), Assessment(conclusion="None")):
        read.save_entry(entry)
    sign(library, read, accept_issues=True)
    regroup_findings(library, exam, SensitivityLevel.MOST)
    trail = audit_trail(library)
    assert [event.at for event in trail] == sorted(event.at for event in trail)
    assert sorted((event.by, *event[3:]) for event in trail[len(initial_events) :]) == [
        ("A", "assessment", "conclusion", "", "None"),
        ("A", "finding 1", "withdrawn", "false", "true"),
        ("A", "finding 2", "boxes on image 21", "[[24.0, 60.0, 48.0, 84.0]]", ""),
        ("A", "finding 2", "label", "bleeding", "ulcer"),
        ("A", "finding 2", "verdict", "confirmed", "unsure"),
        ("A", "finding 2", "verdict", "undecided", "confirmed"),
        ("A", "landmarks", "gastric", "", "1"),
        ("A", "landmarks", "gastric", "1", "5"),
        ("A", "report", "signed version", "", "1"),
        ("Nurse", "capsule time", "stated", "", "2 images a second"),
        ("Nurse", "details", "exam date", "", "2020-03-04"),
        ("Nurse", "details", "patient name", "", "Tset"),
        ("Nurse", "details", "patient name", "Tset", "Test"),
        ("Nurse", "scan", "threshold", "0.5", "0.2"),
    ]


@pytest.mark.parametrize("statement", ["UPDATE changes SET after = ''", "DELETE FROM changes"])
def test_changes_table_is_append_only(library, exam, statement):
    with pytest.raises(sqlite3.IntegrityError, match="only be added to"):
        library._db.execute(statement)
