from datetime import date

import pytest

from tests.support import dicom_peers as peers
from wcirs_core.archive import orders
from wcirs_core.archive.association import ArchiveError
from wcirs_core.archive.orders import OrderQuery, apply_order, find_orders
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.library.archive_records import save_identifiers
from wcirs_core.library.audit import audit_trail
from wcirs_core.media.clip import Patient
from wcirs_core.media.identifiers import DicomIdentifiers
from wcirs_core.reports.describe import describe_read
from wcirs_core.reports.dicom import create_report_dataset


@pytest.fixture(scope="module")
def worklist(tmp_path_factory):
    entries = [peers.create_order(1, "Cäse^One"), peers.create_order(2, "Other^Two", "19600304")]
    with peers.run_wlmscpfs(tmp_path_factory.mktemp("worklist"), entries) as destination:
        yield destination


def get_filing_attributes(library, exam):
    dataset = create_report_dataset(describe_read(library, library.exam(exam.id), None), b"")
    return dataset.PatientID, dataset.AccessionNumber, dataset.StudyInstanceUID


@pytest.mark.parametrize(
    ("query", "expected_names"),
    [
        (OrderQuery(), ["Other, Two", "Cäse, One"]),
        (OrderQuery(patient_name="Cäse, O"), ["Cäse, One"]),
        (OrderQuery(patient_id=" P2 "), ["Other, Two"]),
        (OrderQuery(accession_number="A1", modality="es"), ["Cäse, One"]),
        (OrderQuery(scheduled_date=date(2025, 3, 2)), ["Other, Two"]),
        (OrderQuery(patient_id="P"), []),
    ],
)
def test_find_orders_matches_query(worklist, query, expected_names):
    assert [order.patient.name for order in find_orders(worklist, query)] == expected_names


def test_find_orders_rejects_excess_matches(worklist, monkeypatch):
    monkeypatch.setattr(orders, "MAX_ORDER_COUNT", 1)
    with pytest.raises(InvalidInputError, match="More than 1 "):
        find_orders(worklist, OrderQuery())


def test_find_orders_filters_keys_that_server_ignores():
    responses = [(0xFF01, peers.create_order(number, "Case^Test")) for number in (1, 2)]
    with peers.run_scripted_server(on_find=lambda event: iter(responses)) as destination:
        (order,) = find_orders(destination, OrderQuery(accession_number="A2"))
    assert order.patient.identifier == "P2"


def test_find_orders_rejects_failure_after_matches():
    responses = [(0xFF00, peers.create_order(1, "Case^Test")), (0xA700, None)]
    with (
        peers.run_scripted_server(on_find=lambda event: iter(responses)) as destination,
        pytest.raises(ArchiveError, match="0xA700"),
    ):
        find_orders(destination, OrderQuery())


def test_order_query_rejects_wildcard():
    with pytest.raises(InvalidInputError, match=r"P\*"):
        OrderQuery(patient_id="P*")


def test_apply_order_fills_in_patient_and_study(library, exam, worklist):
    second_order, first_order = find_orders(worklist, OrderQuery())
    exam = apply_order(library, exam, first_order)
    assert exam.patient == Patient("Cäse, One", "P1", date(1950, 1, 2))
    assert exam.referral.referrer == "Referrer, Test"
    assert ("accession number", "A1") in {
        (event.field, event.after) for event in audit_trail(library, exam)
    }
    with pytest.raises(InvalidStateError, match=r"ID P1.*ID P2"):
        apply_order(library, exam, second_order)
    assert get_filing_attributes(library, exam) == ("P1", "A1", "2.25.1")
    apply_order(library, exam, second_order, replace_patient=True)
    assert get_filing_attributes(library, exam) == ("P2", "A2", "2.25.2")


def test_apply_order_keeps_source_study(library, exam, worklist):
    save_identifiers(library, exam, DicomIdentifiers(study_uid="1.2.3"))
    apply_order(library, exam, find_orders(worklist, OrderQuery(patient_id="P1"))[0])
    assert get_filing_attributes(library, exam) == ("P1", "A1", "1.2.3")


def test_report_omits_order_after_patient_id_changes(library, exam, worklist):
    _, _, generated_study_uid = get_filing_attributes(library, exam)
    apply_order(library, exam, find_orders(worklist, OrderQuery(patient_id="P1"))[0])
    library.set_details(exam, Patient("Third, Test", "P3"), None)
    assert get_filing_attributes(library, exam) == ("P3", None, generated_study_uid)
