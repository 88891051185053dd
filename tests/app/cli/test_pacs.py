import io

import pydicom
import pypdf

from tests.support import dicom_peers as peers


def list_server_options(destination):
    return [
        *("--host", destination.host, "--port", destination.port),
        *("--called-aet", destination.called_aet),
    ]


def test_pacs_commands_file_report_under_order(run_cli, library, exam, tmp_path):
    orders = [peers.create_order(1, "Case^One"), peers.create_order(2, "Case^Two")]
    with peers.run_wlmscpfs(tmp_path / "worklist", orders) as worklist:
        run_cli("pacs", "add", "RIS", "--worklist", *list_server_options(worklist))
        assert "worklist" in run_cli("pacs", "echo").stdout
        ambiguous = run_cli("pacs", "worklist", "--name", "Case", "--exam", exam.id, "--json")
        assert (ambiguous.exit_code, [order["id"] for order in ambiguous.json]) == (1, ["P2", "P1"])
        assert run_cli("pacs", "worklist", "--accession", "A2", "--exam", exam.id).exit_code == 0
    with peers.run_storescp(tmp_path / "archive") as archive:
        options = list_server_options(archive)
        assert "draft" in run_cli("pacs", "send", exam.id, *options).stderr
        peers.sign_two_findings(library, exam)
        result = run_cli("pacs", "send", exam.id, "--reader", "A", *options, "--json").json
    assert (result["complete"], result["study_uid"], result["objects"]) == (True, "2.25.2", 3)
    (path,) = (tmp_path / "archive").glob("PDF*")
    document = pydicom.dcmread(path)
    assert (document.PatientName, document.AccessionNumber) == ("Case^Two", "A2")
    pdf = document.EncapsulatedDocument[: document.EncapsulatedDocumentLength]
    assert "P2" in pypdf.PdfReader(io.BytesIO(pdf)).pages[0].extract_text()
    run_cli("report", exam.id, "--out", tmp_path / "report.dcm")
    assert pydicom.dcmread(tmp_path / "report.dcm").SOPInstanceUID == document.SOPInstanceUID
    assert peers.list_validation_errors(path) == []


def test_pacs_send_exits_with_failure_after_partial_send(run_cli, library, exam):
    peers.sign_two_findings(library, exam)
    statuses = iter([0, 0, 0xA700])
    with peers.run_scripted_server(lambda event: next(statuses)) as archive:
        run_cli("pacs", "add", "PACS", *list_server_options(archive))
        result = run_cli("pacs", "send", exam.id, "--json")
    assert (result.exit_code, result.json["complete"], len(result.json["stored"])) == (1, False, 2)
    assert "0xA700" in result.stderr
    assert "Partial: 2 of 3" in run_cli("audit", exam.id).stdout


def test_pacs_destinations_are_saved_and_removed(run_cli):
    options = ["--host", peers.LOOPBACK, "--port", 2762, "--called-aet", "ARCHIVE", "--tls"]
    assert [run_cli("pacs", "add", "PACS", *options).exit_code for _ in range(2)] == [0, 1]
    (saved,) = run_cli("pacs", "list", "--json").json
    assert (saved["name"], saved["port"], saved["tls"]["ca_file"]) == ("PACS", 2762, None)
    assert run_cli("pacs", "echo", "--tls").exit_code == 2
    run_cli("pacs", "remove", "PACS")
    assert "no saved destination" in run_cli("pacs", "echo").stderr
