"""No patient data reaches the network, a log, a temporary file, a cache or PDF metadata."""

import json
import shutil
from pathlib import Path

import pypdf
import pytest

from tests.support.datasets import write_dataset
from tests.support.external_models import write_external_model
from tests.support.images import create_numbered_image
from tests.support.pdfs import read_pdf
from tests.support.processes import trace_python
from tests.support.videos import write_dicom
from wcirs_core.archive.destinations import Destination, Service, save_destination
from wcirs_core.domain.lesion import Lesion
from wcirs_core.library import Library, Verdict
from wcirs_core.reports.export_format import ExportFormat

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")

NAME, IDENTIFIER, BIRTH_YEAR = SECRETS = ("Zzyzx", "QX7741", "1951")
WINDOW_SESSION = Path(__file__).parents[2] / "support" / "window_session.py"
CACHE_DIRECTORIES = ("matplotlib", "fontconfig")
RUN_COMMANDS = """
import json, sys
from wcirs_app.cli import main

for command in json.loads(sys.argv[1]):
    try:
        main(command.split())
    except SystemExit as exit_info:
        assert not exit_info.code, command
print(*sys.modules)
"""
COMMANDS = [
    *(f"report 1 --out report.{suffix}" for suffix in ("pdf", "html", "dcm")),
    *(f"export 1 --format {export_format} --out {export_format}" for export_format in ExportFormat),
    f"scan {NAME}/{NAME}.dcm --model external.onnx",
    "evaluate frames --device cpu",
    "doctor",
    "pacs list",
    "study create Trial 1 --reader A",
    "study pack 1 --out packages",
    "study key 1 --out key.csv",
    "study delete 1 --yes",
    "delete 1 --yes",
]


class Sandbox:
    """A home directory, and a separate work directory for the library and the named files."""

    def __init__(self, directory):
        self.home_directory, self.work_directory = directory / "home", directory / "desk"
        self.home_directory.mkdir()
        self.work_directory.mkdir()

    def run_python(self, *arguments):
        library = self.work_directory / "library"
        return trace_python(
            self.work_directory, *arguments, HOME=self.home_directory, WCIRS_LIBRARY=library
        )

    def find_unexpected_writes(self, trace):
        return {
            path
            for path in trace.written_paths
            if not (path.is_relative_to(self.work_directory) or path.parts[1] in ("proc", "sys"))
            and path != Path("/dev/null")
            and path.parent.name not in CACHE_DIRECTORIES
        }

    def find_identifying_files(self):
        files = (path for path in self.home_directory.rglob("*") if path.is_file())
        return [path.name for path in files if find_secrets(path.read_bytes(), SECRETS[:2])]


def find_secrets(text, secrets=SECRETS):
    data = text if isinstance(text, bytes) else text.encode()
    return [
        secret
        for secret in secrets
        if any(secret.encode(encoding) in data for encoding in ("ascii", "utf-16-be"))
    ]


def read_pdf_metadata(path):
    pdf = pypdf.PdfReader(path)
    xmp = pdf.xmp_metadata.stream.get_data().decode() if pdf.xmp_metadata else ""
    return " ".join([*map(str, pdf.metadata.values()), xmp])


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    return Sandbox(tmp_path_factory.mktemp("sandbox"))


@pytest.fixture(scope="module")
def window_trace(sandbox):
    source = sandbox.work_directory / NAME / f"{NAME}.dcm"
    source.parent.mkdir()
    tags = {
        "PatientName": f"{NAME}^Q",
        "PatientID": IDENTIFIER,
        "PatientBirthDate": f"{BIRTH_YEAR}0203",
    }
    write_dicom(
        source, [create_numbered_image(image_index, 96) for image_index in range(9)], **tags
    )
    source.with_suffix(".mp4").write_text(f"{NAME} is no video.")
    with Library(sandbox.work_directory / "library") as library:
        for service in Service:  # saving a destination does not permit a connection
            save_destination(library, service, Destination("127.0.0.1", 104, "A", service=service))
    return sandbox.run_python(WINDOW_SESSION, source)


@pytest.fixture(scope="module")
def commands_trace(sandbox, window_trace):
    with Library(sandbox.work_directory / "library") as library:
        read = library.read(library.exam(1), "A")
        (ulcer,) = read.add_findings([Lesion("ulcer", 2, 2, 2)])
        # So many rows that SQLite, deleting them, would move its journal to a temporary file.
        read.save_findings([ulcer.revise_decision(comment=f"{NAME} " * 300)] * 100)
        read.save_findings(
            [
                finding.revise_decision(comment="", verdict=Verdict.CONFIRMED)
                for finding in read.findings()
            ]
        )
    write_external_model(sandbox.work_directory / "external.onnx")
    (sandbox.work_directory / "frames").mkdir()
    write_dataset(sandbox.work_directory / "frames", (0, 0, 6))
    return sandbox.run_python("-c", RUN_COMMANDS, json.dumps(COMMANDS))


@pytest.fixture(params=["window_trace", "commands_trace"])
def trace(request):
    return request.getfixturevalue(request.param)


def test_process_makes_no_network_call(trace):
    assert trace.network_calls == []


def test_process_does_not_import_torch(trace):
    loaded_modules = set(trace.stdout.splitlines()[-1].split())
    assert "openvino" in loaded_modules
    assert not {"torch", "ultralytics", "timm"} & loaded_modules


def test_process_writes_only_library_outputs_and_caches(sandbox, trace):
    assert sandbox.work_directory / "library" / "library.sqlite" in trace.written_paths
    assert sandbox.find_unexpected_writes(trace) == set()


def test_home_directory_holds_no_patient_data(sandbox, commands_trace):
    assert any(sandbox.home_directory.rglob("fontlist*")), "matplotlib has its cache here"
    assert sandbox.find_identifying_files() == []
    assert list(sandbox.work_directory.rglob(".wcirs-*")) == []


def test_window_logs_traceback_without_error_message(window_trace):
    assert window_trace.stderr.count("in raise_lookup_error") == 2
    assert find_secrets(window_trace.stderr + window_trace.stdout, SECRETS[:2]) == []


def test_pdf_metadata_holds_no_patient_data(sandbox, commands_trace):
    report = sandbox.work_directory / "report.pdf"
    assert find_secrets(read_pdf(report)[0]) == list(SECRETS)
    assert "WCIRS Reader" in read_pdf_metadata(report)
    assert find_secrets(read_pdf_metadata(report), (NAME, IDENTIFIER, f"{BIRTH_YEAR}-02")) == []


def test_privacy_checks_detect_deliberate_leaks(tmp_path):
    leaking_script = f"""
import pathlib, socket, sqlite3
with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
    udp_socket.bind(("127.0.0.1", 0))
    udp_socket.sendto(b"", udp_socket.getsockname())
sqlite3.connect("").execute("CREATE TABLE spilled AS SELECT randomblob(1 << 22)")
cache = pathlib.Path.home() / "matplotlib"
cache.mkdir()
(cache / "recent").write_text("{NAME}", "utf-16-be")
"""
    sandbox = Sandbox(tmp_path)
    trace = sandbox.run_python("-c", leaking_script)
    assert (len(trace.network_calls), len(sandbox.find_unexpected_writes(trace))) == (2, 1)
    assert sandbox.find_identifying_files() == ["recent"]

    pdf = pypdf.PdfWriter()
    pdf.add_metadata({"/Subject": f"{NAME} ✓"})
    pdf.write(tmp_path / "leaky.pdf")
    assert find_secrets(read_pdf_metadata(tmp_path / "leaky.pdf")) == [NAME]
