import subprocess
import sys
import threading
from dataclasses import replace
from datetime import UTC, datetime
from uuid import UUID

import pydicom
import pytest
import trustme
from pydicom import uid
from pynetdicom.acse import ACSE

from tests.support import dicom_peers as peers
from tests.support.images import decode_image_number
from wcirs_core.archive import association
from wcirs_core.archive.association import ArchiveError, check_connection, require_service
from wcirs_core.archive.destinations import Destination, Service, TlsSettings
from wcirs_core.archive.sending import IncompleteSendError, load_sendable_report, send_report
from wcirs_core.clinical.bookmarks import Bookmark, Bookmarks
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.library import Verdict
from wcirs_core.library.archive_records import list_sends, save_identifiers
from wcirs_core.library.audit import audit_trail
from wcirs_core.media.identifiers import DicomIdentifiers
from wcirs_core.reports.content import Signature
from wcirs_core.reports.dicom import create_report_dataset, list_key_figures
from wcirs_core.reports.signing import sign

SEND_AND_EXIT_AFTER_FIRST_OBJECT = """
import os, sys
from wcirs_core.archive.destinations import Destination
from wcirs_core.archive.sending import send_report
from wcirs_core.library import Library

library = Library()
destination = Destination("127.0.0.1", int(sys.argv[1]), "ARCHIVE")
read = library.read(library.exam(1), "A")
send_report(library, read, destination, lambda *_: b"%PDF-", lambda *_: os._exit(9))
"""


@pytest.fixture
def read(library, exam):
    return peers.sign_two_findings(library, exam)


@pytest.fixture
def send(library, read):
    return lambda destination: send_report(library, read, destination, lambda *_: b"%PDF-")


def read_objects(directory):
    datasets = map(pydicom.dcmread, directory.iterdir())
    return sorted(datasets, key=lambda dataset: (dataset.SeriesNumber, dataset.InstanceNumber))


@pytest.mark.parametrize("syntax_option", ["--prefer-little", "--implicit"])
def test_send_report_stores_valid_objects_in_one_study(send, tmp_path, syntax_option):
    with peers.run_storescp(tmp_path / "archive", syntax_option) as destination:
        result = send(destination)
    document, *images = objects = read_objects(tmp_path / "archive")
    assert result.stored_uids == [dataset.SOPInstanceUID for dataset in objects]
    assert document.EncapsulatedDocument == b"%PDF-\0"
    assert [decode_image_number(image.pixel_array) for image in images] == [7, 20]
    assert all(image.overlay_array(0x6000).any() for image in images)
    assert {
        (dataset.StudyInstanceUID, str(dataset.PatientName), dataset.PatientID)
        for dataset in objects
    } == {(result.study_uid, "Cäse^Test", "7")}
    assert [peers.list_validation_errors(dataset.filename) for dataset in objects] == [[]] * 3


def test_send_report_repeats_without_duplicates_in_orthanc(library, exam, read, send, tmp_path):
    with peers.run_orthanc(tmp_path) as (destination, get_resource):
        assert send(destination) == send(destination)
        assert len(get_resource("/instances")) == 3
        read.decide(read.findings()[1].id, Verdict.REJECTED)
        sign(library, read)
        send(destination)
        counts = [len(get_resource(path)) for path in ("/studies", "/series", "/instances")]
        assert counts == [1, 4, 5]
        with pytest.raises(IncompleteSendError, match="rejected the association: Called AE"):
            send(replace(destination, called_aet="OTHER"))


def test_check_connection_reports_rejection_that_precedes_connection_check(monkeypatch, tmp_path):
    send_request = ACSE.send_request

    def send_request_and_wait_for_close(acse):
        send_request(acse)
        acse.dul.join(timeout=10)

    monkeypatch.setattr(ACSE, "send_request", send_request_and_wait_for_close)
    with (
        peers.run_storescp(tmp_path / "archive", "--refuse") as destination,
        pytest.raises(ArchiveError, match="rejected the association: No reason given"),
    ):
        check_connection(destination)


def test_send_report_uses_source_study(library, exam, tmp_path):
    save_identifiers(library, exam, DicomIdentifiers(study_uid="1.2.3", accession_number="A9"))
    read = peers.sign_two_findings(library, exam)
    with peers.run_storescp(tmp_path / "archive") as destination:
        send_report(library, read, destination, lambda *_: b"%PDF-")
    assert [
        (dataset.StudyInstanceUID, dataset.AccessionNumber)
        for dataset in read_objects(tmp_path / "archive")
    ] == [("1.2.3", "A9")] * 3


def test_key_images_include_bookmarks_and_omit_unsure_findings(library, read):
    read.decide(read.findings()[1].id, Verdict.UNSURE)
    read.save_entry(Bookmarks().add_bookmark(Bookmark(33, "Papilla")))
    assert [figure.image for figure in list_key_figures(sign(library, read))] == [7, 33]


def test_instance_uid_derivation_is_stable(library, read):
    """A changed derivation would duplicate every report that is sent again after an upgrade."""
    report = load_sendable_report(library, read)
    signature = Signature(reader="A", version=1, signed_at=datetime(2025, 3, 1, tzinfo=UTC))
    subject = report.subject.model_copy(update={"exam_uuid": str(UUID(int=1))})
    report = report.model_copy(update={"signature": signature, "subject": subject})
    assert (
        create_report_dataset(report, b"").SOPInstanceUID
        == "2.25.120778829534094895779387855869568084255"
    )


def test_send_report_rejects_draft_before_connecting(library, exam, read, send):
    read.decide(read.findings()[0].id, Verdict.REJECTED)
    with peers.reserve_port() as port, pytest.raises(InvalidStateError, match="since version 1"):
        send(Destination(peers.LOOPBACK, port, "ARCHIVE"))
    assert list_sends(library, exam) == []


@pytest.mark.parametrize(
    ("statuses", "stored_count", "expected_text"),
    [
        ([0, 0xA700, 0], 2, "Partial: 2 of 3 objects stored.*0xA700"),
        ([0xC000], 0, "Failed: 0 of 3 objects stored.*refused the report"),
        ([0, "abort"], 1, "Partial: 1 of 3 objects stored.*connection was lost"),
    ],
)
def test_send_report_audits_failure_and_repeats_same_uids(
    library, exam, send, statuses, stored_count, expected_text
):
    remaining_statuses, received_uids = iter([*statuses, 0, 0, 0]), set()

    def handle_store(event):
        received_uids.add(event.request.AffectedSOPInstanceUID)
        status = next(remaining_statuses)
        return event.assoc.abort() if status == "abort" else status

    with peers.run_scripted_server(handle_store) as destination:
        with pytest.raises(IncompleteSendError, match=expected_text) as error_info:
            send(destination)
        assert len(error_info.value.result.stored_uids) == stored_count
        assert set(send(destination).stored_uids) == received_uids
    expected_outcomes = [str(error_info.value), "Complete: 3 of 3 objects stored."]
    assert [record.outcome for record in list_sends(library, exam)] == expected_outcomes
    assert set(expected_outcomes) <= {event.after for event in audit_trail(library, exam)}


def test_send_report_reports_warning_status(send):
    with peers.run_scripted_server(lambda event: 0xB000) as destination:
        result = send(destination)
    assert result.is_complete
    assert "0xB000" in result.warnings[0]


def test_send_report_reports_unsupported_image_class(send):
    with (
        peers.run_scripted_server(sop_classes=[uid.EncapsulatedPDFStorage]) as destination,
        pytest.raises(IncompleteSendError, match=r"1 of 3.*Secondary Capture"),
    ):
        send(destination)


def test_send_report_times_out_without_response(send, monkeypatch):
    monkeypatch.setattr(association, "RESPONSE_TIMEOUT_SECONDS", 1)
    has_timed_out = threading.Event()
    with peers.run_scripted_server(lambda event: has_timed_out.wait(60)) as destination:
        with pytest.raises(IncompleteSendError, match=r"Failed: 0 of 3"):
            send(destination)
        has_timed_out.set()


def test_send_report_completes_after_crash(library, exam, send, tmp_path):
    with peers.run_storescp(tmp_path / "archive") as destination:
        command = [sys.executable, "-c", SEND_AND_EXIT_AFTER_FIRST_OBJECT, str(destination.port)]
        assert subprocess.call(command) == 9
        assert len(read_objects(tmp_path / "archive")) == 1
        assert [record.outcome for record in list_sends(library, exam)] == [None]
        send(destination)
    assert len(read_objects(tmp_path / "archive")) == 3


def test_check_connection_lists_services(tmp_path):
    with peers.run_storescp(tmp_path / "archive") as destination:
        assert check_connection(destination) == [Service.STORAGE]
        with pytest.raises(ArchiveError, match="Modality Worklist"):
            require_service(replace(destination, service=Service.WORKLIST))


def test_check_connection_names_refused_connection():
    with peers.reserve_port() as port, pytest.raises(ArchiveError, match="refused"):
        check_connection(Destination(peers.LOOPBACK, port, "ARCHIVE"))


def test_tls_verifies_both_certificates(send, tmp_path):
    authority = trustme.CA()
    ca_file, server_file, client_file = (tmp_path / f"{name}.pem" for name in "abc")
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert(peers.LOOPBACK).private_key_and_cert_chain_pem.write_to_path(server_file)
    authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(client_file)
    tls = TlsSettings(ca_file, client_file)
    options = ["--enable-tls", server_file, server_file, "--add-cert-file", ca_file]
    with peers.run_storescp(tmp_path / "archive", *options) as destination:
        for changes, expected_text in (
            ({"tls": None}, "TLS settings"),
            ({"tls": TlsSettings()}, "certificate verify failed"),
            ({"tls": TlsSettings(ca_file)}, "TLS settings|handshake"),
            ({"tls": tls, "host": "localhost"}, "mismatch"),
        ):
            with pytest.raises(IncompleteSendError, match=expected_text):
                send(replace(destination, **changes))
        assert read_objects(tmp_path / "archive") == []
        with pytest.raises(InvalidInputError, match=r"missing\.pem"):
            check_connection(replace(destination, tls=TlsSettings(tmp_path / "missing.pem")))
        send(replace(destination, tls=tls))
    assert len(read_objects(tmp_path / "archive")) == 3
