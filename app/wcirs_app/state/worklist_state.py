"""The filter, search text and sort order of the worklist."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from operator import attrgetter
from typing import Any, TypeAlias

from wcirs_app.state.scan_queue import ScanJob
from wcirs_core.library import Library
from wcirs_core.library.worklist import ExamStage, WorklistCache, WorklistEntry

WorklistRow: TypeAlias = WorklistEntry | ScanJob


class Column(StrEnum):
    PATIENT = "Patient"
    PATIENT_ID = "Patient ID"
    BIRTH_DATE = "Born"
    EXAM_DATE = "Exam date"
    RECORDING = "Recording"
    IMPORTED = "Imported"
    SCAN = "Scan"
    READ = "Read"
    ASSIGNEE = "Assignee"
    PRIORITY = "Priority"
    FINDINGS = "Findings"


class ExamFilter(StrEnum):
    ALL = "All exams"
    MINE = "Assigned to me"
    UNSIGNED = "Not signed"
    HANDED_OVER = "To countersign"


_SORT_KEYS: dict[Column, Callable[[WorklistEntry], Any]] = {
    Column.PATIENT: lambda entry: entry.patient_name.casefold(),
    Column.PATIENT_ID: lambda entry: entry.patient_id.casefold(),
    Column.BIRTH_DATE: attrgetter("birth_date"),
    Column.EXAM_DATE: attrgetter("exam_date"),
    Column.RECORDING: lambda entry: entry.recording.casefold(),
    Column.IMPORTED: attrgetter("exam_id"),
    Column.SCAN: attrgetter("is_scanned"),
    Column.READ: attrgetter("stage"),
    Column.ASSIGNEE: lambda entry: entry.assignee.casefold(),
    Column.PRIORITY: attrgetter("priority_key"),
    Column.FINDINGS: attrgetter("priority_key"),
}
_get_searched_fields = attrgetter(
    *("patient_name", "patient_id", "birth_date", "exam_date", "recording"),
    *("imported_at", "indication", "assignee", "urgency", "stage"),
)


class WorklistState:
    def __init__(self, library: Library) -> None:
        self.cache = WorklistCache(library)
        self.reader = ""
        self.search_text = ""
        self.exam_filter = ExamFilter.ALL
        self.sort_column = Column.PRIORITY
        self.is_descending = False

    def list_rows(self, jobs: Iterable[ScanJob]) -> list[WorklistRow]:
        """Return the jobs that have no exam yet, and then the matching exams in sort order."""
        entries = list(filter(self._is_in_filter, self.cache.entries.values()))
        for word in self.search_text.casefold().split():
            entries = [
                entry
                for entry in entries
                if word in " ".join(_get_searched_fields(entry) + entry.readers).casefold()
            ]
        entries.sort(key=_SORT_KEYS[self.sort_column], reverse=self.is_descending)
        return [*(job for job in jobs if job.exam_id is None), *entries]

    def _is_in_filter(self, entry: WorklistEntry) -> bool:
        if self.exam_filter is ExamFilter.ALL:
            return True
        if self.exam_filter is ExamFilter.HANDED_OVER:
            return entry.stage is ExamStage.HANDED_OVER
        return entry.stage is not ExamStage.SIGNED and (
            self.exam_filter is ExamFilter.UNSIGNED or entry.is_assigned_to(self.reader)
        )
