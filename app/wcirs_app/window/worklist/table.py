"""The worklist's table model: a row for each exam, and for each import that has none yet."""

import html
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QRect, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem

from wcirs_app.state.scan_queue import ScanJob
from wcirs_app.state.worklist_state import Column, WorklistRow, WorklistState
from wcirs_app.window import theme
from wcirs_core.clinical.times import format_local_time
from wcirs_core.errors import NotFoundError
from wcirs_core.formatting import format_count
from wcirs_core.library import Library
from wcirs_core.library.worklist import ExamStage, WorklistEntry, count_findings
from wcirs_core.reports.coverage import format_scan_status
from wcirs_core.reports.read_status import format_read_statuses, list_read_statuses
from wcirs_core.reports.worklist_text import format_finding_summary, format_priority

Index = QModelIndex | QPersistentModelIndex

COLUMNS = list(Column)
PROGRESS_ROLE = Qt.ItemDataRole.UserRole
_DISPLAY_ROLE = int(Qt.ItemDataRole.DisplayRole)
_TOOLTIP_ROLE = int(Qt.ItemDataRole.ToolTipRole)
_FOREGROUND_ROLE = int(Qt.ItemDataRole.ForegroundRole)
_PROVIDED_ROLES = {_DISPLAY_ROLE, _TOOLTIP_ROLE, _FOREGROUND_ROLE, int(PROGRESS_ROLE)}


class _RowContent(NamedTuple):
    cells: dict[Column, str]
    notes: dict[Column, str]
    """Text that a cell's tooltip adds."""
    scanned_fraction: float | None = None
    """None unless the scan is unfinished."""


class ExamTableModel(QAbstractTableModel):
    """Loads the content of a row when it is first painted, so hidden rows cost no query."""

    def __init__(
        self, library: Library, state: WorklistState, find_job: Callable[[int], ScanJob | None]
    ) -> None:
        super().__init__()
        self._library, self._state, self._find_job = library, state, find_job
        self._contents: dict[int, tuple[tuple[int, str], _RowContent]] = {}
        self.rows: list[WorklistRow] = []
        self.row_keys: list[int | ScanJob] = []
        """Each row's identity across refreshes: the exam's ID, or else the job."""

    def set_rows(self, rows: list[WorklistRow]) -> None:
        """Replace the rows. The model is reset, losing the selection, only if their keys differ."""
        row_keys = [row if isinstance(row, ScanJob) else row.exam_id for row in rows]
        if row_keys != self.row_keys:
            self.beginResetModel()
            self.rows, self.row_keys = rows, row_keys
            self.endResetModel()
        elif rows:
            self.rows = rows
            self.dataChanged.emit(self.index(0, 0), self.index(len(rows) - 1, len(COLUMNS) - 1))

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_column_header = role == _DISPLAY_ROLE and orientation == Qt.Orientation.Horizontal
        return COLUMNS[section].value if is_column_header else None

    def data(self, index: Index, role: int = 0) -> Any:
        if role not in _PROVIDED_ROLES:
            return None
        row, column = self.rows[index.row()], COLUMNS[index.column()]
        if role == _FOREGROUND_ROLE:
            is_open = isinstance(row, WorklistEntry) and row.stage is not ExamStage.SIGNED
            return theme.WARNING if is_open and column is Column.PRIORITY else None
        job: ScanJob | None
        if isinstance(row, ScanJob):
            job, content = row, _RowContent({Column.RECORDING: row.name}, {})
        else:
            job, content = self._find_job(row.exam_id), self._get_content(row)
        text = job.status_text if job and column is Column.SCAN else content.cells.get(column, "")
        if role == _TOOLTIP_ROLE:
            paragraphs = filter(None, (text, content.notes.get(column)))
            return "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in paragraphs) or None
        return text if role == _DISPLAY_ROLE else content.scanned_fraction

    def _get_content(self, entry: WorklistEntry) -> _RowContent:
        cache_key = entry.revision, self._state.reader
        if entry.exam_id not in self._contents or self._contents[entry.exam_id][0] != cache_key:
            try:
                content = _load_row_content(self._library, entry, self._state.reader)
            except NotFoundError:  # another process deleted the exam after the last refresh
                content = _RowContent({}, {})
            self._contents[entry.exam_id] = cache_key, content
        return self._contents[entry.exam_id][1]


def _load_row_content(library: Library, entry: WorklistEntry, reader: str) -> _RowContent:
    exam = library.exam(entry.exam_id)
    summary = format_finding_summary(entry, count_findings(library, exam.id))
    cells = {
        Column.PATIENT: entry.patient_name or ("Synthetic" if exam.is_synthetic else "Not named"),
        Column.PATIENT_ID: entry.patient_id,
        Column.BIRTH_DATE: entry.birth_date,
        Column.EXAM_DATE: entry.exam_date,
        Column.RECORDING: entry.recording,
        Column.IMPORTED: format_local_time(datetime.fromisoformat(entry.imported_at)),
        Column.SCAN: format_scan_status(exam),
        Column.READ: format_read_statuses(list_read_statuses(library, exam), reader),
        Column.ASSIGNEE: entry.assignee,
        Column.PRIORITY: format_priority(entry),
        Column.FINDINGS: re.sub(r"(?<=\d) ", "\N{NO-BREAK SPACE}", summary),
    }
    notes = {
        Column.PATIENT: entry.indication and f"Indication: {entry.indication}",
        Column.RECORDING: format_count(exam.image_count, "image"),
    }
    scanned_fraction = None if exam.is_scanned else exam.scanned_count / exam.expected_image_count
    return _RowContent(cells, notes, scanned_fraction)


class ProgressDelegate(QStyledItemDelegate):
    """Paints the scanned fraction as a bar under a cell's text."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        if (fraction := index.data(PROGRESS_ROLE)) is not None:
            track = QRect(
                option.rect.left() + 8, option.rect.bottom() - 5, option.rect.width() - 16, 3
            )
            painter.fillRect(track, theme.LINE)
            track.setWidth(round(track.width() * fraction))
            painter.fillRect(track, theme.ACCENT)
