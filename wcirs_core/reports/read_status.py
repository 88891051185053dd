"""The status of an exam's reads: in progress, signed, or changed since signing."""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple, TypeAlias

from wcirs_core.clinical.times import format_local_time
from wcirs_core.errors import EXPECTED_ERRORS
from wcirs_core.formatting import format_count, format_sentence_case
from wcirs_core.library import Exam, Library, Read
from wcirs_core.library.read_activity import ReadActivity
from wcirs_core.library.reads import is_same_reader
from wcirs_core.reports.amendments import is_report_current
from wcirs_core.reports.inputs import ReportInputs, load_report_inputs
from wcirs_core.reports.signing import load_signed_report

# Edits are stamped in whole milliseconds, so one just after a signature can appear to precede it.
_TIMESTAMP_TOLERANCE = timedelta(milliseconds=1)
InputLoader: TypeAlias = Callable[[Library, Exam, Read], ReportInputs]


class ReadStatus(NamedTuple):
    """Whether one reader's report is signed, and whether its inputs have changed since."""

    reader: str
    signed_version: int | None
    """The latest version, or None if the reader has not signed."""
    has_changed_since_signing: bool
    handed_over_to: str | None = None
    """None unless the read was handed over, and empty if it is for any colleague."""
    taken_over_by: str | None = None

    def format_text(self, current_reader: str = "") -> str:
        """Describe the status, naming the reader unless that is `current_reader`."""
        is_current_reader = bool(current_reader) and is_same_reader(self.reader, current_reader)
        author = "" if is_current_reader else f" by {self.reader}"
        if self.taken_over_by and self.signed_version is None:
            return f"pre-read by {self.reader}"
        if self.handed_over_to is not None and not self.taken_over_by:
            signature = f", signed version {self.signed_version}" if self.signed_version else ""
            return f"handed over{author} to {self.handed_over_to or 'any colleague'}{signature}"
        if self.signed_version is None:
            return f"in progress{author}"
        change = ", changed since signing" if self.has_changed_since_signing else ""
        return f"signed{author}, version {self.signed_version}{change}"


class ReadStatusCache:
    """Recomputes an exam's statuses only after the exam or one of its reads has changed."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._entries: dict[int, tuple[object, list[ReadStatus]]] = {}

    def list_statuses(
        self, exams: list[Exam], load_inputs: InputLoader = load_report_inputs
    ) -> list[list[ReadStatus]]:
        """Return, for each of `exams`, the status of every read that holds any work.

        A caller that holds a read in memory passes `load_inputs`, to avoid loading it again.
        """
        only_exam_id = exams[0].id if len(exams) == 1 else None
        activities = self._library.load_read_activities(only_exam_id)
        return [
            self._get_statuses(exam, activities.get(exam.id, []), load_inputs) for exam in exams
        ]

    def _get_statuses(
        self, exam: Exam, activities: list[ReadActivity], load_inputs: InputLoader
    ) -> list[ReadStatus]:
        cache_key = exam, activities
        if exam.id not in self._entries or self._entries[exam.id][0] != cache_key:
            statuses = [
                ReadStatus(
                    activity.reader,
                    activity.signed_version_count or None,
                    _has_changed_since_signing(self._library, exam, activity, load_inputs),
                    activity.recipient,
                    activity.successor,
                )
                for activity in activities
                if activity.has_work
            ]
            self._entries[exam.id] = cache_key, statuses
        return self._entries[exam.id][1]


def list_read_statuses(library: Library, exam: Exam) -> list[ReadStatus]:
    """Return the status of every read of `exam` that holds any work, oldest read first."""
    return ReadStatusCache(library).list_statuses([exam])[0]


def format_read_statuses(statuses: list[ReadStatus], current_reader: str = "") -> str:
    """Describe an exam's reads in one line, signed reads first and pre-reads last."""
    sorted_statuses = sorted(
        statuses, key=lambda status: (bool(status.taken_over_by), status.signed_version is None)
    )
    texts = [status.format_text(current_reader) for status in sorted_statuses]
    return format_sentence_case("; ".join(texts)) or "Not started"


def list_deletion_losses(library: Library, exam: Exam) -> list[str]:
    """Return one line for each read and each signed report that deleting `exam` would erase."""
    lines = []
    for read in library.list_all_reads(exam):
        decision_count = sum(finding.verdict is not None for finding in read.findings())
        lines.append(f"Read by {read.reader}, with {format_count(decision_count, 'decision')}")
        versions = range(1, len(read.list_signed_reports()) + 1)
        signatures = (load_signed_report(read, version).signature for version in versions)
        lines += [
            f"Report version {signature.version}, signed by {signature.reader} "
            f"on {format_local_time(signature.signed_at)}"
            for signature in signatures
            if signature
        ]
    return lines


def _has_changed_since_signing(
    library: Library, exam: Exam, activity: ReadActivity, load_inputs: InputLoader
) -> bool:
    if activity.signed_at is None:
        return False
    # Comparing contents loads every finding, which is too slow for each row of a worklist.
    edited_at = activity.edited_at
    if exam.is_scanned and edited_at and edited_at + _TIMESTAMP_TOLERANCE < activity.signed_at:
        return False
    (read,) = library.list_reads(exam, activity.reader)
    try:
        inputs = load_inputs(library, exam, read)
    except EXPECTED_ERRORS:  # without the image store, the edit cannot be shown to be undone
        return True
    return not is_report_current(load_signed_report(read, activity.signed_version_count), inputs)
