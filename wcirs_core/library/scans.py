"""Store scans, their outputs, and the findings that are grouped from their detections."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from wcirs_core.clinical.image_context import CONTEXT_COLUMNS
from wcirs_core.domain.enums import SecondStageState
from wcirs_core.domain.lesion import Detection, Proposal
from wcirs_core.domain.model_card import ModelCard
from wcirs_core.library.changes import record_change
from wcirs_core.library.database import get_timestamp, insert_row, open_transaction
from wcirs_core.library.findings import add_finding
from wcirs_core.pixels import Box

_CONTEXT_DTYPE = np.dtype(("<f2", len(CONTEXT_COLUMNS)))
_CONTEXTS_PER_ROW = 500  # 4,000 bytes, so that a commit rewrites one database page


class ScanRepository:
    """The `scans`, `detections`, `image_contexts` and `groupings` tables of one library."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def begin_scan(
        self, exam_id: int, card: ModelCard, model_sha256: str, engine_name: str
    ) -> None:
        """Add a scan with no detections, and its first grouping at the card's flag threshold."""
        with open_transaction(self._db):
            # The update replaces an abridged card that a study package stored for the same model.
            self._db.execute(
                "INSERT INTO models VALUES (?, ?) ON CONFLICT DO UPDATE SET card = excluded.card",
                [model_sha256, card.model_dump_json()],
            )
            previous_model = self._load_latest_value("model", exam_id)
            record_change(self._db, "scan", "model", previous_model, model_sha256, exam_id=exam_id)
            row = {"exam": exam_id, "model": model_sha256, "engine": engine_name}
            scan_id = insert_row(self._db, "scans", row | {"started_at": get_timestamp()})
            self.begin_grouping(scan_id, card.thresholds.flag)

    def add_external_scan(
        self, exam_id: int, image_count: int, model_sha256: str, card: ModelCard, threshold: float
    ) -> int:
        """Add a finished scan that ran at another site, and return the ID of its grouping."""
        self._db.execute(
            "INSERT OR IGNORE INTO models VALUES (?, ?)", [model_sha256, card.model_dump_json()]
        )
        row = {
            "exam": exam_id,
            "model": model_sha256,
            "engine": "study package",
            "scanned": image_count,
            "started_at": get_timestamp(),
            "finished_at": get_timestamp(),
        }
        scan_id = insert_row(self._db, "scans", row)
        return insert_row(self._db, "groupings", {"scan": scan_id, "threshold": threshold})

    def begin_grouping(self, scan_id: int, threshold: float) -> int:
        """Add a grouping with no findings, which supersedes the previous one, and return its ID."""
        (exam_id,) = self._db.execute("SELECT exam FROM scans WHERE id = ?", [scan_id]).fetchone()
        previous_threshold = self._load_latest_value("threshold", exam_id)
        record_change(self._db, "scan", "threshold", previous_threshold, threshold, exam_id=exam_id)
        return insert_row(self._db, "groupings", {"scan": scan_id, "threshold": threshold})

    def add_detections(
        self, scan_id: int, start_index: int, detections: Sequence[Sequence[Detection]]
    ) -> None:
        """Add the detections of each image from `start_index` on, and count it as scanned."""
        rows = [
            (scan_id, image_index, rank, label, score, *box)
            for image_index, image_detections in enumerate(detections, start_index)
            for rank, (label, score, box) in enumerate(image_detections)
        ]
        scanned_count = start_index + len(detections)
        with open_transaction(self._db):
            self._db.conn.executemany("INSERT INTO detections VALUES (?,?,?,?,?,?,?,?,?)", rows)
            self._db.execute("UPDATE scans SET scanned = ? WHERE id = ?", [scanned_count, scan_id])

    def add_contexts(self, scan_id: int, start_index: int, contexts: NDArray[np.float32]) -> None:
        """Add the context of each image from `start_index` on, after those already stored.

        The stored rows do not depend on how the images were divided between calls.
        """
        row_start = start_index - start_index % _CONTEXTS_PER_ROW
        with open_transaction(self._db):
            stored_contexts = self.load_contexts(scan_id, row_start, start_index)
            values = np.concatenate([stored_contexts, contexts]).astype(_CONTEXT_DTYPE.base)
            rows = [
                (scan_id, row_start + offset, values[offset : offset + _CONTEXTS_PER_ROW].tobytes())
                for offset in range(0, len(values), _CONTEXTS_PER_ROW)
            ]
            self._db.conn.executemany("REPLACE INTO image_contexts VALUES (?, ?, ?)", rows)

    def add_proposals(self, exam_id: int, grouping_id: int, proposals: Iterable[Proposal]) -> None:
        with open_transaction(self._db):
            for lesion, score in proposals:
                add_finding(self._db, exam_id, lesion, score, grouping_id)

    def set_engine(self, scan_id: int, engine_name: str) -> None:
        self._db.execute("UPDATE scans SET engine = ? WHERE id = ?", [engine_name, scan_id])

    def set_second_stage_state(self, scan_id: int, state: SecondStageState) -> None:
        self._db.execute("UPDATE scans SET second_stage = ? WHERE id = ?", [state, scan_id])

    def finish_scan(self, scan_id: int) -> None:
        statement = "UPDATE scans SET finished_at = ? WHERE id = ?"
        self._db.execute(statement, [get_timestamp(), scan_id])

    def load_detections(
        self, scan_id: int, min_score: float
    ) -> Iterator[tuple[int, list[Detection]]]:
        """Yield the index and detections of each image that reaches `min_score`, in order."""
        query = """SELECT image, label, score, x1, y1, x2, y2 FROM detections
            WHERE scan = ? AND score >= ? ORDER BY image, rank"""
        cursor = self._db.execute(query, [scan_id, min_score])
        for image_index, rows in groupby(cursor, itemgetter(0)):
            detections = [Detection(label, score, Box(*box)) for _, label, score, *box in rows]
            yield image_index, detections

    def load_contexts(self, scan_id: int, start: int, stop: int) -> NDArray[np.float32]:
        """Return the `CONTEXT_COLUMNS` of `range(start, stop)`, with NaN where none is stored.

        `start` must be the first image of a stored row, such as 0. A second stage has the contexts
        of its first stage.
        """
        query = """SELECT first, contexts FROM image_contexts
            WHERE scan = (SELECT coalesce(first_stage, id) FROM scans WHERE id = ?)
                AND first >= ? AND first < ?"""
        contexts = np.full((stop - start, *_CONTEXT_DTYPE.shape), np.nan, np.float32)
        for first, blob in self._db.execute(query, [scan_id, start, stop]):
            values = np.frombuffer(blob, _CONTEXT_DTYPE)[: stop - first]
            contexts[first - start :][: len(values)] = values
        return contexts.clip(0, 1)

    def _load_latest_value(self, column: str, exam_id: int) -> object:
        """Return `column` of the exam's latest grouping or its scan, or None if there is none."""
        query = f"""SELECT {column} FROM groupings JOIN scans ON scans.id = scan
            WHERE exam = ? ORDER BY groupings.id DESC LIMIT 1"""
        row = self._db.execute(query, [exam_id]).fetchone()
        return row[0] if row else None
