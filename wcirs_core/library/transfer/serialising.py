"""Convert an exam's rows to JSON documents, and load such documents into an empty library."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any
from uuid import uuid4

from wcirs_core.errors import InvalidInputError, UnsupportedVersionError
from wcirs_core.library.database import get_timestamp, insert_row
from wcirs_core.library.library import Library
from wcirs_core.library.transfer.details import Details
from wcirs_core.library.transfer.tables import CARRIED_TABLES, SCAN_OUTPUT_TABLES, Row, iter_rows

AUDIT_SUBJECT = "transfer"
MAX_RECORD_BYTES = 256 << 20
"""The limit on all documents except scan outputs, since a merge holds those rows in memory."""
_DOCUMENT_BYTES = 1 << 20
_BLOB_COLUMNS = ("displayed", "contexts")
_OUT_OF_RANGE_QUERY = """SELECT 1 FROM exams WHERE images <= (SELECT max(last) FROM findings)
    OR images <= (SELECT max(last) FROM decisions) OR images <= (SELECT max(position) FROM reads)
    OR images < (SELECT max(scanned) FROM scans) OR images <= (SELECT max(image) FROM detections)
    OR EXISTS (SELECT 1 FROM scans WHERE id NOT IN (SELECT scan FROM groupings))"""


def create_export_rows(library: Library, exam_id: int, description: str) -> dict[str, Row]:
    """Return, by table, the merge base and the audit event that an export adds to the exam."""
    (exam_row,) = iter_rows(library._db, "exams", exam_id)
    details = Details.from_rows(exam_row, list(iter_rows(library._db, "reads", exam_id)))
    keys = {"id": None, "exam": exam_id}
    event = {"subject": AUDIT_SUBJECT, "field": "exported", "before": "", "after": description}
    return {
        "transfers": keys | {"uuid": str(uuid4()), "details": details.model_dump_json()},
        "changes": keys | {"changed_at": get_timestamp(), "changed_by": library.user} | event,
    }


def save_export_rows(library: Library, export_rows: Mapping[str, Row]) -> None:
    with library.open_transaction():
        for table, row in export_rows.items():
            insert_row(library._db, table, row)


def iter_documents(
    library: Library, exam_id: int, export_rows: Mapping[str, Row]
) -> Iterator[bytes]:
    """Yield the rows of `exam_id` and `export_rows` as JSON documents of about 1 MB."""
    for table, carried_table in CARRIED_TABLES.items():
        columns = carried_table.columns
        added_rows = [export_rows[table]] if table in export_rows else []
        row_texts = (
            json.dumps([row[column] for column in columns], default=bytes.hex)
            for row in chain(iter_rows(library._db, table, exam_id), added_rows)
        )
        for batch in _batch_texts(row_texts):
            yield f'["{table}", {json.dumps(columns)}, [{",".join(batch)}]]'.encode()


def _batch_texts(texts: Iterable[str]) -> Iterator[list[str]]:
    batch, batch_bytes = [], 0
    for text in texts:
        batch.append(text)
        batch_bytes += len(text)
        if batch_bytes >= _DOCUMENT_BYTES:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch


def load_documents(staging_library: Library, documents: Iterable[bytes]) -> int:
    """Insert `documents` into the empty `staging_library`, and return the ID of their exam.

    A malformed document raises ValueError, TypeError, OverflowError or an sqlite3 error. A column
    that a document lacks, because an earlier version wrote it, has its default.
    """
    db, record_bytes = staging_library._db, 0
    with staging_library.open_transaction():
        for trigger in db.triggers:  # they would reject the rows of a read that was handed over
            db.execute(f'DROP TRIGGER "{trigger.name}"')
        for document in documents:
            table, columns, rows = json.loads(document)
            record_bytes += 0 if table in SCAN_OUTPUT_TABLES else len(document)
            if record_bytes > MAX_RECORD_BYTES:
                raise InvalidInputError(
                    f"The exam's reads and reports are over the limit of "
                    f"{MAX_RECORD_BYTES >> 20} MB."
                )
            _insert_rows(staging_library, table, columns, rows)
    _validate_rows(staging_library)
    ((exam_id,),) = db.execute("SELECT id FROM exams")
    return int(exam_id)


def _insert_rows(library: Library, table: str, columns: list[str], rows: list[list[Any]]) -> None:
    if table not in CARRIED_TABLES or not set(columns) <= set(CARRIED_TABLES[table].columns):
        raise UnsupportedVersionError(
            "The file holds data that only a newer version of WCIRS Reader can import."
        )
    for blob_index in (index for index, name in enumerate(columns) if name in _BLOB_COLUMNS):
        for row in rows:
            row[blob_index] = bytes.fromhex(row[blob_index])
    names, placeholders = ",".join(f'"{name}"' for name in columns), ",".join("?" * len(columns))
    library._db.conn.executemany(f"INSERT INTO {table} ({names}) VALUES ({placeholders})", rows)


def _validate_rows(library: Library) -> None:
    """Check what the schema does not: column types, image indices and the store's file name."""
    db = library._db
    for table in CARRIED_TABLES:
        mismatches = " OR ".join(
            f"""typeof("{column.name}") NOT IN ('null', '{column.type.lower()}')"""
            for column in db.table(table).columns
        )
        if db.execute(f"SELECT 1 FROM {table} WHERE {mismatches}").fetchone():
            raise ValueError(f"A value in {table} has the wrong type.")
    if db.execute(_OUT_OF_RANGE_QUERY).fetchone():
        raise ValueError("A row refers to an image or a grouping that the exam lacks.")
    ((source_hash,),) = db.execute("SELECT source_hash FROM exams")
    if not re.fullmatch("[0-9a-f]{64}", source_hash):
        raise ValueError("source_hash is not a SHA-256 digest.")
    details = [
        Details.model_validate_json(text)
        for (text,) in db.execute("SELECT details FROM transfers WHERE exam NOT NULL")
    ]
    if not details:
        raise ValueError("The exam has no row in transfers.")
