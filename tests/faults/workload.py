"""A fixed sequence of library operations, and a fault injected at one crash point in it.

A crash point is a phase and the index of an SQL write statement within it, so the same seed selects
the same points. Run as a module, this forks once per crash point, because starting Python takes
longer than the workload.
"""

import json
import os
import resource
import shutil
import signal
import sqlite3
import sys
import threading
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

from tests.support.exams import create_scripted_scanner
from tests.support.studies import create_test_study, scan_cases, submit_next_case, transfer_package
from tests.support.transfers import decide_finding, sign_read
from tests.support.videos import write_numbered_video
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import EXPECTED_ERRORS
from wcirs_core.library import Library, Verdict, encoding
from wcirs_core.library.handovers import hand_over_read, recall_read, take_over_read
from wcirs_core.reports.signing import sign
from wcirs_core.study.merging import merge_results
from wcirs_core.study.studies import Study
from wcirs_core.transfer.exporting import export_exam
from wcirs_core.transfer.importing import import_exam_file

PHASES = ("import", "scan", "decide", "sign", "merge", "transfer", "hand-over")
IMPORT_BATCH_SIZE = 14
"""Twice the engine's batch size, so that scan batches do not depend on thread scheduling."""
EXAM_ID, READERS = 3, "ABCD"
EXPECTED_ERROR_EXIT_CODE = 3
"""The exit code of a child process that raised one of `EXPECTED_ERRORS`."""
_NONDETERMINISTIC_COLUMN_SUFFIXES = ("uuid", "_at", "changed_by", "details")


def prepare_workload(directory):
    """Write the initial library with a two-case study, results and exam files, and a video."""
    with Library(directory / "initial") as library:
        study = create_test_study(library, scan_cases(library, directory, 2, {}), readers=READERS)
        for reader in READERS:
            with Library(directory / f"site{reader}") as reader_library:
                package = transfer_package(study, reader_library, directory, reader)
                for image_index in (3, 4):
                    submit_next_case(reader_library, package, [image_index])
                package.save_results(directory / f"{reader}.results")
    write_numbered_video(directory / "exam.mp4", range(60))
    with Library(directory / "other-site") as library:
        video_path = write_numbered_video(directory / "other.mp4", range(25))
        exam = create_scripted_scanner().scan(library, [video_path])
        decide_finding(library, 0)
        export_exam(library, exam, directory / "new.wcirs-exam")
        sign_read(library)
        decide_finding(library, 1, reader="Bo")
        hand_over_read(library, library.read(exam, "Bo"))
        export_exam(library, exam, directory / "conflicting.wcirs-exam")


def iter_steps(library, directory):
    """Yield (phase, step). A step's writes are acknowledged once it returns."""

    def open_read():
        return library.read(library.exam(EXAM_ID), "A")

    def save_verdict(finding_id, verdict):
        open_read().decide(finding_id, verdict)

    def add_finding(verdict):
        open_read().add_findings([Lesion("ulcer", 50, 50, 50)], verdict=verdict)

    def merge_reader_results(readers):
        merge_results(Study(library, 1), [directory / f"{reader}.results" for reader in readers])

    def join_two_findings():
        open_read().add_findings(
            [Lesion("ulcer", 5, 20, 7)], open_read().findings()[:2], verdict=Verdict.CONFIRMED
        )

    yield "scan", lambda: create_scripted_scanner().scan(library, [directory / "exam.mp4"])
    yield "decide", open_read
    for finding_id, verdict in zip((1, 2, 3, 4, 1), [*Verdict, Verdict.UNSURE], strict=True):
        yield "decide", partial(save_verdict, finding_id, verdict)
        yield "decide", partial(add_finding, verdict)
        yield "sign", lambda: sign(library, open_read(), accept_issues=True)
    yield "decide", join_two_findings
    for readers in ("AB", "C", "D"):
        yield "merge", partial(merge_reader_results, readers)
    yield from _iter_handover_steps(library, open_read)
    yield from _iter_transfer_steps(library, directory)


def _iter_handover_steps(library, open_read):
    def countersign_read():
        sign(library, library.read(library.exam(EXAM_ID), "B"), accept_issues=True)

    yield "hand-over", lambda: hand_over_read(library, open_read(), "C")
    yield "hand-over", lambda: recall_read(library, open_read())
    yield "hand-over", lambda: hand_over_read(library, open_read(), "B", "See image 51.")
    yield "hand-over", lambda: take_over_read(library, open_read(), "B")
    yield "hand-over", countersign_read


def _iter_transfer_steps(library, directory):
    output_path = library.directory.with_suffix(".wcirs-exam")
    yield "transfer", lambda: import_exam_file(library, directory / "new.wcirs-exam")
    yield "transfer", lambda: decide_finding(library, 1, Verdict.REJECTED)
    yield "transfer", lambda: import_exam_file(library, directory / "conflicting.wcirs-exam")
    yield "transfer", lambda: export_exam(library, library.exam(EXAM_ID), output_path)


def dump_library_state(library):
    """Return every row and JPEG, without the columns that differ between runs."""
    rows = {
        table.name: [
            {
                name: value
                for name, value in row.items()
                if not name.endswith(_NONDETERMINISTIC_COLUMN_SUFFIXES)
            }
            for row in table.rows
        ]
        for table in library._db.tables
    }
    # A resumed import writes its progress more often, so the worklist's revision counter differs.
    del rows["exam_revisions"]
    rows["sqlite_sequence"] = [
        row for row in rows["sqlite_sequence"] if row["name"] != "exam_revisions"
    ]
    for row in rows["signed_reports"]:
        row["content"] = json.loads(row["content"])["signature"]["version"]
    for exam in library.exams():
        with library.images(exam) as store:
            rows[exam.id] = [
                (record, store.read_jpeg(record.number)) for record in store.iter_records()
            ]
    return rows


class FailureInjector:
    """Counts write statements on every connection, and calls `inject_failure` at `crash_point`.

    Consecutive statements that start with the same three words count as one.
    """

    def __init__(self, inject_failure=None, crash_point=None):
        self.phase, self.statement_counts, self._previous_keywords = None, Counter(), {}
        self._inject_failure, self._crash_point, self._connect = (
            inject_failure,
            crash_point,
            sqlite3.connect,
        )

    def connect(self, *arguments, **options):
        connection = self._connect(*arguments, **options)
        is_staging = ".wcirs-" in str(arguments[0])
        connection.set_trace_callback(
            self._count_staging_statement if is_staging else self._count_statement
        )
        return connection

    def _count_staging_statement(self, statement):
        """Count only image writes, or creating a staging library would take most crash points."""
        if statement.startswith("INSERT INTO pixels"):
            self._count_statement(statement)

    def _count_statement(self, statement):
        phase = "import" if threading.current_thread().name.startswith("import") else self.phase
        keywords = statement.upper().split()[:3]
        is_write = keywords[0] in ("BEGIN", "COMMIT", "CREATE", "INSERT", "REPLACE", "UPDATE")
        if is_write and keywords != self._previous_keywords.get(phase):
            self._previous_keywords[phase] = keywords
            if [phase, self.statement_counts[phase]] == self._crash_point:
                self._inject_failure()
            self.statement_counts[phase] += 1


def run_workload(directory, library_directory, injector, on_step_done):
    """Run the steps prepared in `directory` on a new copy of the initial library."""
    with Library(shutil.copytree(directory / "initial", library_directory)) as library:
        for injector.phase, step in iter_steps(library, directory):
            step()
            on_step_done(library)


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def fail_every_write():
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


FAILURE_MODES = {"kill": kill_process, "write_error": fail_every_write}


def _run_child(directory, library_directory, injector, write_descriptor):
    """Run the workload, writing one byte per completed step, and return the exit code."""
    try:
        sqlite3.connect = injector.connect
        run_workload(
            directory, library_directory, injector, lambda _: os.write(write_descriptor, b".")
        )
        return 0
    except EXPECTED_ERRORS:
        return EXPECTED_ERROR_EXIT_CODE
    except BaseException:  # noqa: BLE001 - a child must never return to the parent's loop
        traceback.print_exc()
        return 1


def main(directory, output_directory, failure_mode, crash_points):
    """Print [exit code, completed step count] for each of `crash_points`, as JSON."""
    encoding._MAX_BATCH_IMAGE_COUNT = IMPORT_BATCH_SIZE
    create_scripted_scanner()  # loads the model once, before forking
    outcomes = []
    for index, crash_point in enumerate(crash_points):
        injector = FailureInjector(FAILURE_MODES[failure_mode], crash_point)
        read_descriptor, write_descriptor = os.pipe()
        if not (child_pid := os.fork()):
            os._exit(
                _run_child(directory, output_directory / str(index), injector, write_descriptor)
            )
        os.close(write_descriptor)
        with os.fdopen(read_descriptor, "rb") as pipe:
            step_count = len(pipe.read())
        outcomes.append((os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]), step_count))
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], json.loads(sys.argv[4]))
