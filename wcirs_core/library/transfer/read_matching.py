"""Decide which local read each incoming read continues.

A read is a log of rows that are only appended. Two reads are compared by the content of those rows,
because a reader who opens an exam in two libraries gets a different UUID in each.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, TypeAlias

from wcirs_core.library.reads import is_same_reader
from wcirs_core.library.transfer.details import Details, ReadDetails
from wcirs_core.library.transfer.tables import REFERENCED_TABLES, UUID_COLUMNS, Row

LOG_TABLES = ("decisions", "withdrawals", "entries", "signed_reports")
_COPY_SUFFIX = re.compile(r" \(transferred(?: \d+)?\)$")
_IDENTITY_COLUMNS = frozenset(("id", *REFERENCED_TABLES, *UUID_COLUMNS))
RowsByKey: TypeAlias = dict[Hashable, Row]


class LogKey(NamedTuple):
    """Identifies a row of a read in any library."""

    table: str
    subject: Hashable
    """The key of the finding, or the kind of entry, that the row is about. None for a report."""
    content: Hashable


@dataclass(eq=False)
class ReadLog:
    row: Row
    is_taken_over: bool
    rows: dict[LogKey, Row] = field(default_factory=dict)
    """The findings that the read created, and its rows in `LOG_TABLES`."""


def get_content(row: Row) -> Hashable:
    """Return the values of `row` that are the same in every library."""
    return tuple(value for column, value in row.items() if column not in _IDENTITY_COLUMNS)


def index_rows(keyed_rows: Iterable[tuple[Hashable, Row]]) -> RowsByKey:
    """Return rows by their key and the number of earlier rows with an equal key."""
    key_counts: Counter[Hashable] = Counter()
    rows: RowsByKey = {}
    for key, row in keyed_rows:
        rows[key, key_counts[key]] = row
        key_counts[key] += 1
    return rows


def build_read_logs(exam_rows: Mapping[str, list[Row]]) -> list[ReadLog]:
    """Return the log of each read in `exam_rows`, a result of `load_exam_rows`."""
    pre_read_uuids = {row["pre_read_uuid"] for row in exam_rows["reads"]}
    logs = {row["id"]: ReadLog(row, row["uuid"] in pre_read_uuids) for row in exam_rows["reads"]}
    finding_keys: dict[int, Hashable] = {row["id"]: row["uuid"] for row in exam_rows["findings"]}
    for table in ("findings", *LOG_TABLES):
        rows_by_read = defaultdict(list)
        for row in exam_rows[table]:
            subject = finding_keys[row["finding"]] if "finding" in row else row.get("kind")
            rows_by_read[row["read"]].append(((subject, get_content(row)), row))
        for read_id, log in logs.items():
            for key, row in index_rows(rows_by_read[read_id]).items():
                if table == "findings":
                    subject = finding_keys[row["id"]] = key
                else:
                    subject = finding_keys[row["finding"]] if "finding" in row else row.get("kind")
                log.rows[LogKey(table, subject, key)] = row
    return list(logs.values())


def match_reads(
    local_logs: list[ReadLog], incoming_logs: list[ReadLog], base: Details
) -> dict[ReadLog, ReadLog]:
    """Return the local read for each incoming read that can be merged without a conflict."""
    pairs = [
        (local, incoming)
        for incoming in incoming_logs
        for local in local_logs
        if is_same_reader(_get_original_name(local.row), _get_original_name(incoming.row))
        and _can_merge(local, incoming, base.get_read_details(incoming.row, local.row))
    ]
    # After an earlier conflict a reader has several reads, so the most similar are paired first.
    pairs.sort(key=lambda pair: -len(pair[0].rows.keys() & pair[1].rows.keys()))
    matches: dict[ReadLog, ReadLog] = {}
    for local, incoming in pairs:
        if incoming not in matches and local not in matches.values():
            matches[incoming] = local
    return matches


def create_unique_name(read_row: Row, existing_names: Collection[str]) -> str:
    """Return the read's reader, with a suffix if that is one of `existing_names`."""
    name, original_name = str(read_row["reader"]), _get_original_name(read_row)
    suffixes = (
        f" (transferred {number})" if number > 1 else " (transferred)" for number in count(1)
    )
    while any(is_same_reader(name, existing_name) for existing_name in existing_names):
        name = original_name + next(suffixes)
    return name


def _get_original_name(read_row: Row) -> str:
    return _COPY_SUFFIX.sub("", read_row["reader"])


def _can_merge(local: ReadLog, incoming: ReadLog, base: ReadDetails) -> bool:
    local_additions = local.rows.keys() - incoming.rows.keys()
    incoming_additions = incoming.rows.keys() - local.rows.keys()
    if (local_additions and _is_final(incoming, base)) or (
        incoming_additions and _is_final(local, base)
    ):
        return False
    if not (local_additions and incoming_additions):
        return True
    local_subjects = {key.subject for key in local_additions}
    incoming_subjects = {key.subject for key in incoming_additions}
    is_signed = None in local_subjects | incoming_subjects
    return not is_signed and local_subjects.isdisjoint(incoming_subjects)


def _is_final(log: ReadLog, base: ReadDetails) -> bool:
    """Return whether the read was handed over, and the other library cannot have recalled it."""
    handover = ReadDetails.from_row(log.row).handover
    return bool(handover.submitted_at) and (log.is_taken_over or handover != base.handover)
