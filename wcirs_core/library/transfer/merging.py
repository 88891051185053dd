"""Merge the rows of an exam from a staging library into a library. No row is deleted."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import asdict
from itertools import zip_longest
from uuid import uuid4

from wcirs_core.library.changes import record_change
from wcirs_core.library.database import insert_row
from wcirs_core.library.exams import Exam
from wcirs_core.library.library import Library
from wcirs_core.library.timing import ManualTiming
from wcirs_core.library.transfer.details import (
    ReadDetails,
    find_merge_bases,
    merge_exam_details,
    merge_value,
    replace_base_values,
)
from wcirs_core.library.transfer.read_matching import (
    LOG_TABLES,
    ReadLog,
    RowsByKey,
    build_read_logs,
    create_unique_name,
    get_content,
    index_rows,
    match_reads,
)
from wcirs_core.library.transfer.serialising import AUDIT_SUBJECT
from wcirs_core.library.transfer.tables import (
    CARRIED_TABLES,
    REFERENCED_TABLES,
    SCAN_OUTPUT_TABLES,
    UUID_COLUMNS,
    Row,
    iter_rows,
    load_exam_rows,
)

_NO_ID = -1
"""Matches no row. `load_findings` uses it for an exam without a scan."""


def is_already_merged(library: Library, staging_library: Library) -> bool:
    """Return whether `library` has made or merged the export that `staging_library` holds."""
    query = "SELECT uuid FROM transfers ORDER BY id DESC LIMIT 1"
    (uuid,) = staging_library._db.execute(query).fetchone()
    return bool(library._db.execute("SELECT 1 FROM transfers WHERE uuid = ?", [uuid]).fetchone())


def record_event(library: Library, exam_id: int, field: str, value: str) -> None:
    """Append an event about a transfer to the audit trail of `exam_id`."""
    record_change(library._db, AUDIT_SUBJECT, field, None, value, exam_id=exam_id)


class ExamMerger:
    """One merge of `staged_exam` into `local_exam`, or into a new exam if that is None.

    With `keeps_report_inputs`, the local scan, capsule time and `REPORTED_DETAILS` stay current.
    """

    def __init__(
        self,
        library: Library,
        local_exam: Exam | None,
        staging_library: Library,
        staged_exam: Exam,
        keeps_report_inputs: bool = False,
    ) -> None:
        self._db, self._staging_db = library._db, staging_library._db
        self._keeps_report_inputs = keeps_report_inputs
        self._local = load_exam_rows(self._db, local_exam.id if local_exam else _NO_ID)
        self._incoming = load_exam_rows(self._staging_db, staged_exam.id)
        self._bases = find_merge_bases(self._local["transfers"], self._incoming["transfers"])
        self._local_ids: dict[str, dict[int, int]] = defaultdict(dict)
        """By table, the local ID for each incoming ID."""
        self._local_uuids: dict[str, str] = {}
        """The local UUID for each incoming UUID that differs from it."""
        self._matched_rows: set[int] = set()
        """The object identities of the incoming rows that the library already has."""
        self.conflicts: list[str] = []
        """A sentence for each value or read that both libraries have changed."""

    def merge_rows(self) -> int:
        """Add what the library lacks, within the caller's transaction. Return the exam's ID."""
        self._merge_exam()
        self._merge_scans()
        self._merge_timings()
        self._merge_reads()
        self._match_table("changes", get_content)
        self._match_table("transfers", lambda row: row["uuid"])
        self._insert_new_rows("changes")
        self._insert_new_rows("transfers")
        return self._local_ids["exams"][self._incoming["exams"][0]["id"]]

    def _merge_exam(self) -> None:
        if not self._local["exams"]:
            self._replace_used_uuids("exams")
            for table in ("exams", "clip_orders", "problems"):
                self._insert_new_rows(table)
            return
        (local,), (incoming,) = self._local["exams"], self._incoming["exams"]
        self._match_row("exams", local, incoming)
        adopted_columns, conflicting_columns = merge_exam_details(
            local, incoming, self._bases, self._keeps_report_inputs
        )
        for column in adopted_columns:
            field, values = column.replace("_", " "), (local[column], incoming[column])
            record_change(self._db, AUDIT_SUBJECT, field, *values, exam_id=local["id"])
            self._db.table("exams").update(local["id"], {column: incoming[column]})
        self.conflicts += [
            f"The file has the {column.replace('_', ' ')} '{incoming[column] or ''}', "
            f"and this library keeps '{local[column] or ''}'."
            for column in conflicting_columns
        ]
        retained_values = {column: local[column] for column in conflicting_columns}
        replace_base_values(self._incoming["transfers"][-1], retained_values)

    def _merge_scans(self) -> None:
        for row in self._incoming["models"]:
            # The update replaces an abridged card that a study package stored for the same model.
            self._db.execute(
                """INSERT INTO models VALUES (:sha256, :card) ON CONFLICT DO UPDATE SET card = :card
                WHERE NOT EXISTS (SELECT 1 FROM scans JOIN exams ON exams.id = exam
                    WHERE model = :sha256 AND package IS NULL)""",
                row,
            )
        self._match_table("scans", lambda row: (row["model"], row["started_at"]))
        self._match_rows("groupings", *map(_index_groupings, (self._local, self._incoming)))
        new_scan_ids = {row["id"] for row in self._list_new_rows("scans")}
        is_current = self._is_incoming_grouping_current()
        is_scan_current = is_current and self._is_last_row_new("scans")
        self._insert_new_rows("scans", is_superseded=not is_scan_current)
        self._insert_new_rows("groupings", is_superseded=not is_current)
        for table in SCAN_OUTPUT_TABLES:
            self._copy_scan_outputs(table, new_scan_ids)

    def _copy_scan_outputs(self, table: str, incoming_scan_ids: set[int]) -> None:
        columns = CARRIED_TABLES[table].columns
        self._db.conn.executemany(
            f"INSERT INTO {table} ({','.join(columns)}) VALUES (:{',:'.join(columns)})",
            (
                row | {"scan": self._local_ids["scans"][row["scan"]]}
                for row in iter_rows(self._staging_db, table, self._incoming["exams"][0]["id"])
                if row["scan"] in incoming_scan_ids
            ),
        )

    def _is_incoming_grouping_current(self) -> bool:
        """Return whether the file's latest grouping supersedes the local one."""
        if not self._local["scans"]:
            return True
        if self._keeps_report_inputs or not self._is_last_row_new("groupings"):
            return False
        if (self._find_incoming_id("groupings", self._local["groupings"][-1]) or 0) < 0:
            return False
        latest_scan_id: int = self._local["scans"][-1]["id"]
        incoming_scan_id = self._incoming["scans"][-1]["id"]
        return self._local_ids["scans"].get(incoming_scan_id, latest_scan_id) == latest_scan_id

    def _merge_timings(self) -> None:
        self._match_table("timings", get_content)
        if not self._is_last_row_new("timings"):
            self._insert_new_rows("timings", is_superseded=True)
            return
        local_rows, latest_row = self._local["timings"], self._incoming["timings"][-1]
        is_conflict = self._keeps_report_inputs or (
            bool(local_rows) and (self._find_incoming_id("timings", local_rows[-1]) or _NO_ID) < 0
        )
        if is_conflict:
            self.conflicts.append(
                "The file states another capsule time, and this library keeps its own; "
                "the audit trail has both."
            )
            if not local_rows:  # an empty timing must supersede those of the file
                empty_timing = json.dumps(asdict(ManualTiming()))
                insert_row(
                    self._db, "timings", self._translate_row(latest_row) | {"timing": empty_timing}
                )
        self._insert_new_rows("timings", is_superseded=is_conflict)

    def _merge_reads(self) -> None:
        incoming_logs = build_read_logs(self._incoming)
        matches = match_reads(build_read_logs(self._local), incoming_logs, self._bases[0])
        for incoming, local in matches.items():
            self._match_row("reads", local.row, incoming.row)
            for key in incoming.rows.keys() & local.rows.keys():
                self._match_row(key.table, local.rows[key], incoming.rows[key])
            if local.row["submitted_at"]:  # unlocked until `_merge_read_row`
                self._db.table("reads").update(local.row["id"], {"submitted_at": None})
        self._match_rows("findings", *map(_index_proposals, (self._local, self._incoming)))
        self._replace_used_uuids("reads")
        self._replace_used_uuids("findings")
        self._insert_new_reads()
        for table in ("findings", *LOG_TABLES):
            self._insert_new_rows(table)
        self._db.conn.executemany(
            "INSERT OR IGNORE INTO carried_findings VALUES (:grouping, :finding)",
            map(self._translate_row, self._incoming["carried_findings"]),
        )
        for incoming in incoming_logs:
            if incoming in matches:
                self._merge_read_row(matches[incoming], incoming)
            elif submitted_at := incoming.row["submitted_at"]:
                read_id = self._local_ids["reads"][incoming.row["id"]]
                self._db.table("reads").update(read_id, {"submitted_at": submitted_at})

    def _insert_new_reads(self) -> None:
        names = [row["reader"] for row in self._local["reads"]]
        for row in self._list_new_rows("reads"):
            names.append(name := create_unique_name(row, names))
            if name != row["reader"]:
                self.conflicts.append(
                    f"The read by {row['reader']} was changed both here and in the file; "
                    f"the file's version is kept as the read by {name}."
                )
            self._insert_row("reads", row, {"reader": name, "submitted_at": None})

    def _merge_read_row(self, local: ReadLog, incoming: ReadLog) -> None:
        base = self._bases[0].get_read_details(incoming.row, local.row)
        local_details, incoming_details = map(ReadDetails.from_row, (local.row, incoming.row))
        handover = merge_value(base.handover, local_details.handover, incoming_details.handover)
        if local.is_taken_over or incoming.is_taken_over:  # which a recall cannot undo
            handover = (local_details if local.is_taken_over else incoming_details).handover
        masks = zip_longest(local.row["displayed"], incoming.row["displayed"], fillvalue=0)
        has_progressed = incoming.row["active_seconds"] > local.row["active_seconds"]
        latest_row = incoming.row if has_progressed else local.row
        values = {
            **handover._asdict(),
            "displayed": bytes(first | second for first, second in masks),
            "position": latest_row["position"],
            "active_seconds": latest_row["active_seconds"],
            "pre_read_uuid": local.row["pre_read_uuid"]
            or self._translate_row(incoming.row)["pre_read_uuid"],
        }
        for column in ("indication", "device"):
            values[column] = merge_value(
                getattr(base, column), local.row[column], incoming.row[column]
            )
        self._db.table("reads").update(local.row["id"], values)

    def _match_table(self, table: str, get_key: Callable[[Row], Hashable]) -> None:
        local_rows, incoming_rows = (
            index_rows((get_key(row), row) for row in rows[table])
            for rows in (self._local, self._incoming)
        )
        self._match_rows(table, local_rows, incoming_rows)

    def _match_rows(self, table: str, local_rows: RowsByKey, incoming_rows: RowsByKey) -> None:
        for key in local_rows.keys() & incoming_rows.keys():
            self._match_row(table, local_rows[key], incoming_rows[key])

    def _match_row(self, table: str, local: Row, incoming: Row) -> None:
        self._matched_rows.add(id(incoming))
        if "id" in incoming:
            self._local_ids[table][incoming["id"]] = local["id"]
        if "uuid" in incoming:
            self._local_uuids[incoming["uuid"]] = local["uuid"]

    def _list_new_rows(self, table: str) -> list[Row]:
        return [row for row in self._incoming[table] if id(row) not in self._matched_rows]

    def _find_incoming_id(self, table: str, local_row: Row) -> int | None:
        """Return the ID of `local_row` in the file. It is negative if it lost a conflict there."""
        incoming_ids = {local_id: key for key, local_id in self._local_ids[table].items()}
        return incoming_ids.get(local_row["id"])

    def _is_last_row_new(self, table: str) -> bool:
        return any(id(row) not in self._matched_rows for row in self._incoming[table][-1:])

    def _replace_used_uuids(self, table: str) -> None:
        """Assign a new UUID to each new row whose UUID a local row has, as after a conflict."""
        for row in self._list_new_rows(table):
            if self._db.execute(f"SELECT 1 FROM {table} WHERE uuid = ?", [row["uuid"]]).fetchone():
                self._local_uuids[row["uuid"]] = str(uuid4())

    def _insert_new_rows(self, table: str, is_superseded: bool = False) -> None:
        """Append the unmatched rows, or with `is_superseded` insert them before all others.

        The row with the highest ID is an exam's current scan, grouping or timing, so superseded
        rows get negative IDs.
        """
        rows = self._list_new_rows(table)
        if not is_superseded:
            for row in rows:
                self._insert_row(table, row, {})
            return
        (min_id,) = self._db.execute(f"SELECT coalesce(min(id), 0) FROM {table}").fetchone()
        for row_id, row in enumerate(rows, min(min_id, _NO_ID) - len(rows)):
            self._insert_row(table, row, {"id": row_id})

    def _insert_row(self, table: str, row: Row, overrides: Row) -> None:
        local_id = insert_row(self._db, table, self._translate_row(row) | overrides)
        if "id" in row:
            self._local_ids[table][row["id"]] = local_id

    def _translate_row(self, row: Row) -> Row:
        """Return the incoming `row` without its ID, and with local IDs and UUIDs as references."""
        values = {column: value for column, value in row.items() if column != "id"}
        for column, value in values.items():
            if column in REFERENCED_TABLES and value is not None:
                values[column] = self._local_ids[REFERENCED_TABLES[column]][value]
            elif column in UUID_COLUMNS:
                values[column] = self._local_uuids.get(value, value)
        return values


def _index_proposals(exam_rows: dict[str, list[Row]]) -> RowsByKey:
    return {row["uuid"]: row for row in exam_rows["findings"] if row["read"] is None}


def _index_groupings(exam_rows: dict[str, list[Row]]) -> RowsByKey:
    """Key each grouping by its scan, its threshold and its first finding, as it has no UUID."""
    scan_keys = {row["id"]: (row["model"], row["started_at"]) for row in exam_rows["scans"]}
    first_uuids = {row["grouping"]: row["uuid"] for row in reversed(exam_rows["findings"])}
    return index_rows(
        ((scan_keys[row["scan"]], row["threshold"], first_uuids.get(row["id"])), row)
        for row in exam_rows["groupings"]
    )
