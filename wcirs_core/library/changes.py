"""Record the changes whose previous values no other table retains."""

import getpass
from collections.abc import Mapping

from sqlite_utils import Database

from wcirs_core.library.database import get_timestamp


def get_login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # an account with no name, as in some containers
        return ""


def record_change(
    db: Database,
    subject: str,
    field: str,
    before: object = None,
    after: object = None,
    *,
    exam_id: int | None = None,
    study_id: int | None = None,
    actor: str | None = None,
) -> None:
    """Append an audit event, which is deleted with `exam_id` or `study_id`.

    `actor` defaults to `Library.user`.
    """
    values = ["" if value is None else str(value) for value in (before, after)]
    db.execute(
        """INSERT INTO changes (changed_at, changed_by, exam, study, subject, field, before, after)
        VALUES (?, coalesce(?, library_user()), ?, ?, ?, ?, ?, ?)""",
        [get_timestamp(), actor, exam_id, study_id, subject, field, *values],
    )


def find_changed_fields(
    before: Mapping[str, object], after: Mapping[str, object]
) -> list[tuple[str, object, object]]:
    """Return the name, old value and new value of each field that differs."""
    fields = ((name, before.get(name), after.get(name)) for name in {**before, **after})
    return [(name, old, new) for name, old, new in fields if old != new]
