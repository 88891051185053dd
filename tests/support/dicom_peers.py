"""DICOM servers that the tests start on free ports, and a validator of DICOM objects."""

import ctypes
import json
import os
import platform
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pynetdicom import AE, evt

from wcirs_core.archive.association import SERVICE_CLASSES, WORKLIST_CLASS
from wcirs_core.archive.destinations import Destination, Service
from wcirs_core.library import Verdict
from wcirs_core.media.clip import Patient
from wcirs_core.reports.signing import sign

LOOPBACK = "127.0.0.1"
STARTUP_TIMEOUT_SECONDS = 60
# pynetdicom installs its own storescp beside Python, so PATH is not searched first.
SEARCH_PATH = os.pathsep.join(["/usr/bin", "/usr/sbin", "/usr/local/bin"])


def require_program(name):
    if not (path := shutil.which(name, path=SEARCH_PATH)):
        pytest.skip(f"{name} is not installed; see docs/archive.md")
    return path


@contextmanager
def reserve_port():
    """Yield a port that refuses connections, and that no other test worker can be assigned.

    A server can still listen on it, because both sockets set SO_REUSEADDR.
    """
    with socket.socket() as placeholder:
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        placeholder.bind((LOOPBACK, 0))
        yield placeholder.getsockname()[1]


@contextmanager
def create_loopback_environment():
    """Yield the environment variables under which a program can bind only to loopback."""
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("the DICOM servers can be limited to loopback only with glibc")
    source_path = Path(__file__).with_name("bind_loopback.c")
    with tempfile.TemporaryDirectory() as directory:
        library_path = str(Path(directory, "bind_loopback.so"))
        command = [require_program("gcc"), "-shared", "-fPIC", source_path, "-ldl"]
        subprocess.run([*command, "-o", library_path], check=True)
        ctypes.CDLL(library_path)  # raises here, whereas LD_PRELOAD ignores a failure to load
        yield os.environ | {"LD_PRELOAD": library_path}


@contextmanager
def run_server(command, *ports):
    """Run `command` until the block ends, once it is listening on all of `ports` of loopback."""
    with (
        create_loopback_environment() as environment,
        psutil.Popen(
            list(map(str, command)),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
        ) as process,
    ):
        try:
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while not set(ports) <= {entry.laddr.port for entry in process.net_connections()}:
                assert process.poll() is None, f"{command[0]} exited"
                assert time.monotonic() < deadline, f"{command[0]} did not start listening"
                time.sleep(0.02)
            assert {entry.laddr.ip for entry in process.net_connections()} == {LOOPBACK}
            yield
        finally:
            process.kill()


@contextmanager
def run_storescp(output_directory, *options):
    """Yield the destination of a DCMTK archive that stores into `output_directory`."""
    output_directory.mkdir(exist_ok=True)
    with reserve_port() as port:
        command = [require_program("storescp"), "--disable-host-lookup", *options]
        with run_server([*command, "--output-directory", output_directory, port], port):
            yield Destination(LOOPBACK, port, "ARCHIVE")


@contextmanager
def run_wlmscpfs(directory, orders):
    """Yield the destination of a DCMTK modality worklist that contains the datasets `orders`."""
    (directory / "ORDERS").mkdir(parents=True)
    (directory / "ORDERS" / "lockfile").touch()
    for index, order in enumerate(orders):
        order.save_as(directory / "ORDERS" / f"{index}.wl", enforce_file_format=True)
    with reserve_port() as port:
        options = ["--single-process", "--keep-char-set", "--data-files-path", directory]
        with run_server([require_program("wlmscpfs"), *options, port], port):
            yield Destination(LOOPBACK, port, "ORDERS", service=Service.WORKLIST)


@contextmanager
def run_orthanc(directory):
    """Yield the destination of an Orthanc archive, and a function that gets a REST resource."""
    with reserve_port() as dicom_port, reserve_port() as http_port:
        configuration = {
            "StorageDirectory": str(directory / "orthanc"),
            "DicomAet": "ORTHANC",
            "DicomCheckCalledAet": True,
            "DicomPort": dicom_port,
            "HttpPort": http_port,
            "RemoteAccessAllowed": False,
        }
        (directory / "orthanc.json").write_text(json.dumps(configuration))

        def get_resource(path):
            connection = HTTPConnection(LOOPBACK, http_port, timeout=30)
            try:
                connection.request("GET", path)
                return json.load(connection.getresponse())
            finally:
                connection.close()

        command = [require_program("Orthanc"), directory / "orthanc.json"]
        with run_server(command, dicom_port, http_port):
            yield Destination(LOOPBACK, dicom_port, "ORTHANC"), get_resource


@contextmanager
def run_scripted_server(on_store=lambda event: 0, on_find=None, sop_classes=None):
    """Yield the destination of an in-process server, whose handlers choose each status."""
    entity = AE("SCRIPTED")
    for sop_class in sop_classes or (*SERVICE_CLASSES[Service.STORAGE], WORKLIST_CLASS):
        entity.add_supported_context(sop_class)
    handlers = [(evt.EVT_C_STORE, on_store), *([(evt.EVT_C_FIND, on_find)] if on_find else [])]
    server = entity.start_server((LOOPBACK, 0), block=False, evt_handlers=handlers)
    try:
        yield Destination(LOOPBACK, server.server_address[1], "SCRIPTED")
    finally:
        entity.shutdown()


def list_validation_errors(path):
    """Return the errors that dciodvfy finds in the DICOM file at `path`."""
    result = subprocess.run([require_program("dciodvfy"), path], capture_output=True, text=True)
    lines = result.stderr.splitlines()
    assert {"EncapsulatedPDF", "SCImage"} & set(lines), result.stderr
    return [line for line in lines if "Error" in line]


def create_order(number, name, birth_date="19500102"):
    """Return a worklist entry whose patient ID is P`number` and accession number is A`number`."""
    step = Dataset()
    step.Modality, step.ScheduledStationAETitle = "ES", "WCIRS"
    step.ScheduledProcedureStepStartDate = f"202503{number:02}"
    step.ScheduledProcedureStepStartTime = "0800"
    step.ScheduledProcedureStepID = step.ScheduledProcedureStepDescription = "STEP"
    order = Dataset()
    order.SpecificCharacterSet = "ISO_IR 192"
    order.PatientName, order.PatientID, order.PatientBirthDate = name, f"P{number}", birth_date
    order.PatientSex, order.ReferringPhysicianName = "F", "Referrer^Test"
    order.AccessionNumber, order.StudyInstanceUID = f"A{number}", f"2.25.{number}"
    order.RequestedProcedureID, order.RequestedProcedureDescription = "R1", "Capsule endoscopy"
    order.ScheduledProcedureStepSequence = [step]
    order.file_meta = FileMetaDataset()
    order.file_meta.MediaStorageSOPClassUID = WORKLIST_CLASS
    order.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid(None)
    order.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return order


def sign_two_findings(library, exam):
    """Return a signed read by "A" that confirms the findings on images 7 and 20."""
    if not library.exam(exam.id).patient.identifier:
        library.set_details(exam, Patient("Cäse, Test", "7"), None)
    read = library.read(exam, "A")
    for index, finding in enumerate(read.findings()):
        read.decide(finding.id, Verdict.CONFIRMED if index < 2 else Verdict.REJECTED)
    sign(library, read)
    return read
