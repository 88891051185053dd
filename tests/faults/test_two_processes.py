import subprocess
import sys

from tests.support.exams import EXPECTED_FINDINGS, summarise_findings
from tests.support.videos import write_numbered_video
from wcirs_core.library import Library

WORKER_SCRIPT = """
import sys, time
from tests.support.exams import create_scripted_scanner
from wcirs_core.errors import WcirsError
from wcirs_core.library import Library, Verdict

scanner = create_scripted_scanner()
print(flush=True)
sys.stdin.read()
with Library() as library:
    while True:
        try:
            exam = scanner.scan(library, sys.argv[1:])
            break
        except WcirsError as error:
            assert "being scanned" in str(error)
            time.sleep(0.01)
    for index in range(40):
        library.read(exam, "A").decide(index % 4 + 1, Verdict.CONFIRMED)
print(len(scanner.detector.engine.processed_indices))
"""


def test_concurrent_processes_scan_once_and_lose_no_decision(tmp_path, pytestconfig):
    command = [
        sys.executable,
        "-c",
        WORKER_SCRIPT,
        write_numbered_video(tmp_path / "a.mp4", range(60)),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": pytestconfig.rootpath}
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        for process in (first, second):
            process.stdout.readline()
        for process in (first, second):
            process.stdin.close()  # both start together
        scanned_counts = [int(process.stdout.read()) for process in (first, second)]
    assert sorted(scanned_counts) == [0, 60]
    with Library() as library:
        (exam,) = library.exams()
        assert summarise_findings(library.list_findings(exam)) == EXPECTED_FINDINGS
        assert (len(library.list_reads(exam)), library._db["decisions"].count) == (1, 80)
