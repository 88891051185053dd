"""Move exams between libraries, and describe them independently of their IDs."""

from uuid import uuid4

from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.library import Verdict
from wcirs_core.reports.signing import current_report, sign
from wcirs_core.transfer.exporting import export_exam
from wcirs_core.transfer.importing import import_exam_file


def export_last_exam(library, passphrase=None):
    path = library.directory.parent / f"{uuid4().hex}.wcirs-exam"
    export_exam(library, library.exams()[-1], path, passphrase)
    return path


def transfer_exam(source_library, target_library):
    return import_exam_file(target_library, export_last_exam(source_library))


def open_read(library, reader="Ann"):
    return library.read(library.exams()[-1], reader)


def decide_finding(library, finding_index, verdict=Verdict.CONFIRMED, reader="Ann"):
    read = open_read(library, reader)
    read.decide(read.findings()[finding_index].id, verdict)


def sign_read(library, reader="Ann"):
    read = open_read(library, reader)
    for finding in read.findings():
        if finding.verdict is None:
            read.decide(finding.id, Verdict.CONFIRMED)
    return sign(library, read)


def get_current_signature(library, reader="Ann"):
    return current_report(library, library.exams()[-1], open_read(library, reader)).signature


def describe_reads(library):
    """Return the decisions, entries and signed reports of the last exam, by reader."""
    return {
        read.reader: (
            [(finding.decision, finding.stamp and finding.stamp[1]) for finding in read.findings()],
            read.get_entry(Landmarks),
            read.get_entry(Assessment),
            read.list_signed_reports(),
        )
        for read in library.list_all_reads(library.exams()[-1])
    }
