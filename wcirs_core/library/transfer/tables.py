"""The tables and columns that a transfer carries, and those that it omits.

A test fails if the schema gives an exam a table or a column that this module does not list.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from sqlite_utils import Database

from wcirs_core.library.exams import VISIBLE_SCAN_CONDITION

Row: TypeAlias = dict[str, Any]


class CarriedTable(NamedTuple):
    condition: str
    """The SQL condition that selects the rows of the exam `:exam`."""
    column_names: str
    """Separated by white space. The first two columns define the order of the rows."""

    @property
    def columns(self) -> list[str]:
        return self.column_names.split()


_OF_EXAM = "exam = :exam"
_VISIBLE_SCAN = f"{_OF_EXAM} AND {VISIBLE_SCAN_CONDITION}"
_OF_SCAN = f"scan IN (SELECT id FROM scans WHERE {_VISIBLE_SCAN})"
_OF_READ = "read IN (SELECT id FROM reads WHERE exam = :exam)"

CARRIED_TABLES = {
    "exams": CarriedTable(
        "id = :exam",
        """id uuid source_hash name patient_name patient_id birth_date exam_date synthetic
        imported_at frames images expected_images import_finished recorded_clock import_version
        view_count view_mode dicom_identifiers omissions indication device referrer assignee
        urgency""",
    ),
    "clip_orders": CarriedTable(_OF_EXAM, "exam file_indices"),
    "problems": CarriedTable(_OF_EXAM, "exam number first last message"),
    "timings": CarriedTable(_OF_EXAM, "id exam timing stated_at"),
    "models": CarriedTable("sha256 IN (SELECT model FROM scans WHERE exam = :exam)", "sha256 card"),
    "scans": CarriedTable(
        _VISIBLE_SCAN,
        "id exam model engine started_at scanned finished_at second_stage first_stage",
    ),
    "detections": CarriedTable(_OF_SCAN, "scan image rank label score x1 y1 x2 y2"),
    "image_contexts": CarriedTable(_OF_SCAN, "scan first contexts"),
    "groupings": CarriedTable(_OF_SCAN, "id scan threshold"),
    "reads": CarriedTable(
        _OF_EXAM,
        """id uuid exam reader started_at position displayed active_seconds submitted_at indication
        device recipient handover_note pre_read_uuid""",
    ),
    "findings": CarriedTable(
        _OF_EXAM, "id uuid exam grouping read label first last best score boxes source_uuid"
    ),
    "carried_findings": CarriedTable(
        f"finding IN (SELECT id FROM findings WHERE {_OF_EXAM})", "grouping finding"
    ),
    "decisions": CarriedTable(
        _OF_READ,
        """id read finding verdict label first last best boxes saurin comment decided_at author
        size_mm morphology""",
    ),
    "withdrawals": CarriedTable(_OF_READ, "id read finding withdrawn changed_at author"),
    "entries": CarriedTable(_OF_READ, "id read kind value entered_at author"),
    "signed_reports": CarriedTable(_OF_READ, "read version content"),
    "changes": CarriedTable(_OF_EXAM, "id exam changed_at changed_by subject field before after"),
    "transfers": CarriedTable(_OF_EXAM, "id uuid exam details"),
}
"""In an order in which each table refers only to earlier ones."""

SCAN_OUTPUT_TABLES = ("detections", "image_contexts")
"""The carried tables that grow with the image count. Their rows are streamed, not loaded."""

OMITTED_TABLES = {
    "clips": "The source paths are valid on one computer, and the images are carried instead.",
    "image_manifests": "The receiver computes the checksums from the carried images.",
    "exam_revisions": "Triggers maintain it for the local worklist.",
    "intake_records": "They describe a watched directory of this computer.",
    "cases": "Membership of a study belongs to the study.",
}
"""The reason for each omission, by table."""

OMITTED_COLUMNS = {
    ("exams", "package"): "Only a study's case has one, and a case is never transferred.",
    ("reads", "arm"): "Only the read of a study's case has one.",
    ("changes", "study"): "The events of a study belong to the study.",
}
"""The reason for each omission, by table and column."""

REFERENCED_TABLES = {
    "exam": "exams",
    "scan": "scans",
    "first_stage": "scans",
    "grouping": "groupings",
    "read": "reads",
    "finding": "findings",
}
"""By column name, the table whose library-specific ID the column holds."""

UUID_COLUMNS = ("uuid", "pre_read_uuid", "source_uuid")


def iter_rows(db: Database, table: str, exam_id: int) -> Iterator[Row]:
    """Yield the carried columns of the rows of `table` that belong to `exam_id`, oldest first."""
    carried_table = CARRIED_TABLES[table]
    columns = ", ".join(f'"{column}"' for column in carried_table.columns)
    query = f"SELECT {columns} FROM {table} WHERE {carried_table.condition} ORDER BY 1, 2"
    return db.query(query, {"exam": exam_id})


def load_exam_rows(db: Database, exam_id: int) -> dict[str, list[Row]]:
    """Return the rows of `exam_id` by table, without those of `SCAN_OUTPUT_TABLES`."""
    return {
        table: list(iter_rows(db, table, exam_id))
        for table in CARRIED_TABLES
        if table not in SCAN_OUTPUT_TABLES
    }
