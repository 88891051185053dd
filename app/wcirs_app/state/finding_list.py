"""A read's findings as the gallery lists them, with their order, filters and selection."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from wcirs_app.state.finding_table import VERDICT_CODES, FindingRows, FindingTable
from wcirs_core.library import Finding, Verdict

CONTEXT_IMAGE_COUNT = 4
"""The number of images on each side of a finding that its loop includes."""


class SortOrder(StrEnum):
    URGENCY = "By urgency"
    TIME = "By time"


class FindingList:
    changed = Signal()
    """Emitted when the findings, their order or the filters change."""
    selection_changed = Signal()
    annotation_targets_changed = Signal()

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings: dict[int, Finding] = {}
        self.table = FindingTable()
        self._listed_rows = self.table.rows
        self.order = SortOrder.URGENCY
        self.label_filter: str | None = None
        self.verdict_filter: Verdict | None = None
        """`Verdict.CLEARED` lists the undecided findings, and None lists all."""
        self.listed_findings: list[Finding] = []
        self._selected_ids: list[int] = []
        self.last_opened_id: int | None = None
        """The position in the list. Findings selected by playback do not change it."""
        self._just_decided_ids: list[int] = []
        self._time_keys: NDArray[np.float64] = np.zeros(1)
        self.update_findings(findings)

    @property
    def selection(self) -> list[Finding]:
        return [self.findings[finding_id] for finding_id in self._selected_ids]

    @property
    def current_finding(self) -> Finding | None:
        """The most recently selected finding, which the viewer shows."""
        return self.findings[self._selected_ids[-1]] if self._selected_ids else None

    @property
    def annotation_targets(self) -> list[Finding]:
        """The findings that get a grade or comment: those just decided, or else the selection."""
        just_decided = filter(None, map(self.findings.get, self._just_decided_ids))
        return list(just_decided) or self.selection

    @property
    def active_ids(self) -> set[int]:
        """The findings that the reader is using: the selection and the position in the list."""
        return {*self._selected_ids, *filter(None, [self.last_opened_id])}

    @property
    def previous_target(self) -> Finding | None:
        """The last annotation target, unless that is the current finding."""
        target = next(reversed(self.annotation_targets), None)
        return None if target is self.current_finding else target

    def set_just_decided(self, finding_ids: Sequence[int]) -> None:
        if list(finding_ids) != self._just_decided_ids:
            self._just_decided_ids = list(finding_ids)
            self.annotation_targets_changed.emit()

    def clear_just_decided(self) -> None:
        self.set_just_decided(())

    def set_time_keys(self, time_keys: NDArray[np.float64]) -> None:
        """Set each image's sort key for `SortOrder.TIME`."""
        self._time_keys = time_keys
        if self.order is SortOrder.TIME:
            self._rebuild_list()

    def count_verdicts(self) -> Counter[Verdict]:
        return self.table.count_verdicts()

    def find_overlapping(self, first: int, last: int, listed_only: bool = True) -> list[Finding]:
        """Return the findings whose range overlaps images `first` to `last`, inclusive."""
        rows = self._listed_rows if listed_only else self.table.rows
        return self._get_findings(rows.compress((rows["first"] <= last) & (rows["last"] >= first)))

    def find_row_index(self, finding_id: int | None) -> int | None:
        """Return the finding's index in `listed_findings`, or None if it is not listed."""
        row_indices = np.flatnonzero(self._listed_rows["id"] == finding_id)
        return int(row_indices[0]) if len(row_indices) else None

    def update_findings(self, findings: Sequence[Finding], removed: Collection[int] = ()) -> None:
        """Delete the findings whose ids are in `removed`, then add or replace `findings`."""
        for finding_id in removed:
            self.findings.pop(finding_id, None)
        self.findings.update((finding.id, finding) for finding in findings)
        self.table.update_rows(findings, removed)
        self._rebuild_list()

    def set_order(self, order: SortOrder) -> None:
        self.order = order
        self._rebuild_list()

    def set_filters(self, label: str | None, verdict: Verdict | None) -> None:
        self.label_filter, self.verdict_filter = label, verdict
        self._rebuild_list()

    def select_findings(self, finding_ids: Iterable[int]) -> None:
        """Select `finding_ids`. Clear the filters if they hide one, so all are visible."""
        selected_ids = list(dict.fromkeys(finding_ids))
        if self._filter_listed_ids(selected_ids) != selected_ids:
            self.set_filters(None, None)
        if selected_ids != self._selected_ids:
            self._selected_ids = selected_ids
            self.selection_changed.emit()

    def get_adjacent_finding(self, step_count: int) -> Finding | None:
        """Return the finding `step_count` rows from the last opened one, or else the first."""
        position = self.find_row_index(self.last_opened_id)
        if position is None:
            return next(iter(self.listed_findings), None)
        return self.listed_findings[
            max(0, min(position + step_count, len(self.listed_findings) - 1))
        ]

    def find_next_undecided(self) -> Finding | None:
        """Return the next undecided finding outside the selection, wrapping around."""
        start = (self.find_row_index(self.last_opened_id) or 0) + 1
        rows = self._listed_rows
        is_undecided = rows["verdict"] == VERDICT_CODES[Verdict.CLEARED]
        is_candidate = is_undecided & ~np.isin(rows["id"], self._selected_ids, kind="sort")
        row_indices = np.flatnonzero(is_candidate)
        if not len(row_indices):
            return None
        row_index = int(row_indices[row_indices.searchsorted(start) % len(row_indices)])
        return self.listed_findings[row_index]

    def has_listed_undecided(self) -> bool:
        return VERDICT_CODES[Verdict.CLEARED] in self._listed_rows["verdict"]

    def _get_findings(self, rows: FindingRows) -> list[Finding]:
        return list(map(self.findings.__getitem__, rows["id"].tolist()))

    def _filter_listed_ids(self, finding_ids: list[int]) -> list[int]:
        # `np.isin` indexes its second argument, so that is the selection, which is usually short.
        row_ids = self._listed_rows["id"]
        listed_ids = set(row_ids[np.isin(row_ids, finding_ids, kind="sort")].tolist())
        return [finding_id for finding_id in finding_ids if finding_id in listed_ids]

    def _rebuild_list(self) -> None:
        rows = self.table.filter_rows(self.label_filter, self.verdict_filter)
        if self.order is SortOrder.TIME:
            sort_keys = [rows["best"], self._time_keys.take(rows["best"], mode="clip")]
        else:
            sort_keys = [-rows["score"], rows["urgency"]]
        self._listed_rows = rows.take(np.lexsort([rows["id"], *sort_keys]))
        self.listed_findings = self._get_findings(self._listed_rows)
        previous_ids, self._selected_ids = (
            self._selected_ids,
            self._filter_listed_ids(self._selected_ids),
        )
        self.changed.emit()
        if self._selected_ids != previous_ids:
            self.selection_changed.emit()
