"""Load immutable snapshots of exams."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

from sqlite_utils import Database

from wcirs_core.domain.enums import Arm, SecondStageState, Urgency
from wcirs_core.domain.model_card import ModelCard, SensitivityLevel
from wcirs_core.errors import NotFoundError, require_text
from wcirs_core.library.database import MAX_ROW_ID
from wcirs_core.media.clip import Patient, Problem
from wcirs_core.media.identifiers import DicomIdentifiers

VISIBLE_SCAN_CONDITION = "(first_stage IS NULL OR finished_at NOT NULL)"
"""Excludes an unfinished second stage, which has no findings yet."""
CURRENT_SCAN_QUERY = f"SELECT max(id) FROM scans WHERE exam = exams.id AND {VISIBLE_SCAN_CONDITION}"
"""The current scan of the row of `exams` in the enclosing query."""
_EXAM_QUERY = f"""
    SELECT exams.*, scans.id AS scan, scans.model, scans.engine, scans.scanned, scans.finished_at,
        scans.second_stage, scans.first_stage, models.card, groupings.id AS grouping,
        groupings.threshold, packages.arm
    FROM exams
    LEFT JOIN packages ON packages.id = exams.package
    LEFT JOIN scans ON scans.id = ({CURRENT_SCAN_QUERY})
    LEFT JOIN models ON models.sha256 = scans.model
    LEFT JOIN groupings ON groupings.id = (SELECT max(id) FROM groupings WHERE scan = scans.id)
"""


@dataclass(frozen=True)
class Referral:
    indication: str = ""
    device: str = ""
    referrer: str = ""


class Scan(NamedTuple):
    """An exam's latest scan, and the latest grouping of its detections into findings."""

    id: int
    model_sha256: str
    card: ModelCard
    engine: str
    scanned_count: int
    is_finished: bool
    grouping_id: int
    threshold: float
    second_stage: SecondStageState | None = None
    """None if the model has no second stage, and for a study case."""
    first_stage_id: int | None = None
    """The scan that this one has rescored, or None unless the second stage has finished."""


@dataclass(frozen=True)
class Exam:
    """A snapshot of an exam. Load it again to see the progress of its import or scan."""

    id: int
    uuid: str
    source_hash: str
    name: str
    patient: Patient
    exam_date: date | None
    is_synthetic: bool
    imported_at: str
    frame_count: int
    image_count: int
    expected_image_count: int
    """An estimate while the import runs, and equal to `image_count` after it."""
    is_import_finished: bool
    recorded_clock: str | None
    damage: tuple[Problem, ...]
    """Damaged ranges, and then the `omissions`."""
    scan: Scan | None
    arm: Arm | None = None
    """The study arm, or None unless the exam is a case from a package."""
    import_version: int = 1
    """The version of the method that numbered and cropped the images."""
    view_count: int = 1
    """The largest number of views in one frame."""
    view_mode: str | None = None
    """A reader's statement that the views are "cameras" or "consecutive" images."""
    identifiers: DicomIdentifiers | None = None
    """Empty unless the source is DICOM, and None if the import did not store them."""
    omissions: tuple[str, ...] = ()
    """A message for each part of the recording that was not imported."""
    referral: Referral = field(default_factory=Referral)
    assignee: str = ""
    """The reader who is to work on the exam next, or empty."""
    urgency: Urgency = Urgency.ROUTINE

    @property
    def is_case(self) -> bool:
        """Whether the exam was imported from a study package."""
        return self.arm is not None

    @property
    def is_blinded(self) -> bool:
        return self.arm is Arm.UNAIDED

    @property
    def is_scan_pending(self) -> bool:
        return not (self.is_scanned or self.is_blinded)

    @property
    def scanned_count(self) -> int:
        """The number of images that the latest scan has processed, starting at index 0."""
        return self.scan.scanned_count if self.scan else 0

    @property
    def scan_progress_text(self) -> str:
        qualifier = "" if self.is_import_finished else "about "
        return f"{self.scanned_count:,} of {qualifier}{self.expected_image_count:,} images"

    @property
    def is_scanned(self) -> bool:
        return self.scan is not None and self.scan.is_finished

    @property
    def second_stage(self) -> SecondStageState | None:
        return self.scan.second_stage if self.scan else None

    @property
    def is_second_stage_pending(self) -> bool:
        """Whether the first stage has finished, and the second has yet to revise its findings."""
        return self.is_scanned and self.second_stage is SecondStageState.PENDING

    @property
    def is_second_stage_finished(self) -> bool:
        return self.second_stage is SecondStageState.FINISHED

    @property
    def can_run_second_stage(self) -> bool:
        return self.is_scanned and self.second_stage not in (None, SecondStageState.FINISHED)

    @property
    def sensitivity_level(self) -> SensitivityLevel:
        return (
            self.scan.card.thresholds.find_nearest_level(self.scan.threshold)
            if self.scan
            else SensitivityLevel.USUAL
        )

    @property
    def unprocessed_ranges(self) -> list[Problem]:
        """The ranges that the import or the scan has not processed yet."""
        ranges = []
        last_index = self.image_count - 1
        if self.is_scan_pending and (self.scanned_count <= last_index or self.is_import_finished):
            ranges.append(
                Problem(
                    min(self.scanned_count, last_index), last_index, "the scan has not finished"
                )
            )
        if not self.is_import_finished:
            ranges.append(
                Problem(
                    last_index, last_index, "the import has not finished; the recording goes on"
                )
            )
        return ranges

    @property
    def problems(self) -> list[Problem]:
        """Every reason why the findings may not cover the whole recording."""
        return [*self.damage, *self.unprocessed_ranges]


def load_exams(db: Database, package_id: int | None = None) -> list[Exam]:
    """Return the cases of `package_id`, or for None the exams that are not study cases."""
    rows = db.query(f"{_EXAM_QUERY} WHERE package IS ? ORDER BY exams.id", [package_id])
    return [_parse_exam_row(db, row) for row in rows]


def load_exam(db: Database, exam_id: int) -> Exam:
    """Return an exam or a study case. Raises NotFoundError for an unknown `exam_id`."""
    query = f"{_EXAM_QUERY} WHERE exams.id = ?"
    rows = list(db.query(query, [exam_id])) if abs(exam_id) <= MAX_ROW_ID else []
    if not rows:
        raise NotFoundError(f"There is no exam {exam_id} in this library.")
    return _parse_exam_row(db, rows[0])


def find_exam(db: Database, source_hash: str) -> Exam | None:
    rows = list(db.query(f"{_EXAM_QUERY} WHERE source_hash = ?", [source_hash]))
    return _parse_exam_row(db, rows[0]) if rows else None


def save_problems(
    db: Database, exam_id: int, problems: Iterable[Problem], start_index: int = 0
) -> None:
    """Insert or replace the exam's damaged ranges from index `start_index` on."""
    rows = [(exam_id, index, *problem) for index, problem in enumerate(problems, start_index)]
    db.conn.executemany("REPLACE INTO problems VALUES (?, ?, ?, ?, ?)", rows)


def _parse_exam_row(db: Database, row: dict[str, Any]) -> Exam:
    query = "SELECT first, last, message FROM problems WHERE exam = ? ORDER BY number"
    omissions, last_index = tuple(json.loads(row["omissions"])), max(row["images"] - 1, 0)
    identifiers_json = row["dicom_identifiers"]
    scan = None
    if row["scan"] is not None:
        scan = Scan(
            id=row["scan"],
            model_sha256=row["model"],
            card=_parse_card(row["card"]),
            engine=row["engine"],
            scanned_count=row["scanned"],
            is_finished=row["finished_at"] is not None,
            grouping_id=row["grouping"],
            threshold=row["threshold"],
            second_stage=SecondStageState(row["second_stage"]) if row["second_stage"] else None,
            first_stage_id=row["first_stage"],
        )
    return Exam(
        id=row["id"],
        uuid=row["uuid"],
        source_hash=row["source_hash"],
        name=row["name"],
        patient=Patient(row["patient_name"], row["patient_id"], _parse_date(row["birth_date"])),
        exam_date=_parse_date(row["exam_date"]),
        is_synthetic=bool(row["synthetic"]),
        imported_at=row["imported_at"],
        frame_count=row["frames"],
        image_count=row["images"],
        expected_image_count=row["expected_images"],
        is_import_finished=bool(row["import_finished"]),
        recorded_clock=row["recorded_clock"],
        damage=(
            *map(Problem._make, db.execute(query, [row["id"]])),
            *(Problem(last_index, last_index, message) for message in omissions),
        ),
        scan=scan,
        arm=Arm(row["arm"]) if row["arm"] else None,
        import_version=row["import_version"],
        view_count=row["view_count"],
        view_mode=row["view_mode"],
        identifiers=DicomIdentifiers(**json.loads(identifiers_json)) if identifiers_json else None,
        omissions=omissions,
        referral=Referral(row["indication"], row["device"], row["referrer"]),
        assignee=row["assignee"],
        urgency=Urgency(row["urgency"]),
    )


def serialise_details(patient: Patient, exam_date: date | None) -> dict[str, str | None]:
    """Return the values of the `exams` columns that a reader can correct."""
    return {
        "patient_name": require_text(patient.name).strip(),
        "patient_id": require_text(patient.identifier).strip(),
        "birth_date": patient.birth_date.isoformat() if patient.birth_date else None,
        "exam_date": exam_date.isoformat() if exam_date else None,
    }


@lru_cache(maxsize=16)
def _parse_card(text: str) -> ModelCard:
    return ModelCard.model_validate_json(text)


def _parse_date(text: str | None) -> date | None:
    return date.fromisoformat(text) if text else None
