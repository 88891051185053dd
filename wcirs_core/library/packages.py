"""Store the study packages that a reader has opened. Their cases are rows of `exams`.

A package's manifest is opaque JSON here; `wcirs_core.study` defines it.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from uuid import UUID, uuid4

from sqlite_utils import Database

from wcirs_core.domain.enums import Arm
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import NotFoundError
from wcirs_core.library.changes import record_change
from wcirs_core.library.database import get_timestamp, insert_row, open_transaction
from wcirs_core.library.exams import Exam, load_exams, save_problems
from wcirs_core.library.findings import add_finding
from wcirs_core.library.manifest import Manifest, ManifestEntry, load_manifest, replace_manifest
from wcirs_core.library.reads import Read, begin_read, find_case_read
from wcirs_core.media.clip import Problem


class CaseRow(NamedTuple):
    """The description of a case whose image store has been written."""

    source_hash: str
    name: str
    is_synthetic: bool
    recorded_clock: str | None
    view_count: int
    damage: Sequence[Problem]
    image_entries: Sequence[ManifestEntry]


class PackageRepository:
    """The `packages` table of one library, and the exams and reads that belong to a package."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add_package(self, assignment: UUID, arm: Arm, manifest_json: str) -> int:
        """Add a package with no cases, and return its ID."""
        row = {"assignment": str(assignment), "arm": arm, "manifest": manifest_json}
        return insert_row(self._db, "packages", row)

    def list_ids(self) -> list[int]:
        rows = self._db.execute("SELECT id FROM packages ORDER BY id")
        return [package_id for (package_id,) in rows]

    def load_manifest_json(self, package_id: int) -> str:
        """Return the package's manifest. Raises NotFoundError for an unknown `package_id`."""
        return str(self._load_row(package_id)[0])

    def get_saved_read_count(self, package_id: int) -> int:
        """Return the number of reads in the latest results file."""
        return self._load_row(package_id)[1]

    def set_saved_read_count(self, package_id: int, read_count: int) -> None:
        with open_transaction(self._db):
            self._db.table("packages").update(package_id, {"reads_saved": read_count})
            self.record_change(package_id, "reads saved", after=read_count)

    def delete_package(self, package_id: int, description: str) -> None:
        """Delete the rows of a package and its cases, within `Library.open_erase_transaction`."""
        self._db.execute("DELETE FROM exams WHERE package = ?", [package_id])
        self._db.execute("DELETE FROM packages WHERE id = ?", [package_id])
        self.record_change(package_id, "removed", description)

    def add_case(self, package_id: int, case: CaseRow) -> int:
        """Add the package's next case, and return its exam ID."""
        row = {
            "uuid": str(uuid4()),
            "source_hash": case.source_hash,
            "name": case.name,
            "synthetic": case.is_synthetic,
            "imported_at": get_timestamp(),
            **dict.fromkeys(("frames", "images", "expected_images"), len(case.image_entries)),
            "import_finished": True,
            "recorded_clock": case.recorded_clock,
            "package": package_id,
            "view_count": case.view_count,
        }
        exam_id = insert_row(self._db, "exams", row)
        replace_manifest(self._db, exam_id, case.image_entries)
        save_problems(self._db, exam_id, case.damage)
        return exam_id

    def add_proposal(
        self, exam_id: int, grouping_id: int, lesion: Lesion, score: float | None
    ) -> None:
        add_finding(self._db, exam_id, lesion, score, grouping_id)

    def list_cases(self, package_id: int) -> list[Exam]:
        """Return the package's cases in reading order."""
        return load_exams(self._db, package_id)

    def find_read(self, exam_id: int) -> Read | None:
        """Return the read of a case, or None if it has not begun."""
        return find_case_read(self._db, exam_id)

    def begin_read(self, exam_id: int, reader: str, arm: Arm) -> Read:
        return begin_read(self._db, exam_id, reader, arm)

    def load_image_manifest(self, exam_id: int) -> Manifest:
        return load_manifest(self._db, exam_id)

    def replace_image_manifest(self, exam_id: int, entries: Iterable[ManifestEntry]) -> None:
        with open_transaction(self._db):
            replace_manifest(self._db, exam_id, entries)

    def record_change(
        self, package_id: int, field: str, before: object = None, after: object = None
    ) -> None:
        """Append an event about the package to the library's audit trail."""
        record_change(self._db, f"package {package_id}", field, before, after)

    def _load_row(self, package_id: int) -> tuple[str, int]:
        query = "SELECT manifest, reads_saved FROM packages WHERE id = ?"
        if row := self._db.execute(query, [package_id]).fetchone():
            return row[0], row[1]
        raise NotFoundError(f"Package {package_id} has been removed from this library.")
