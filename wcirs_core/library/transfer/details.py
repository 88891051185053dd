"""The values that are edited in place, and their three-way merge.

Each export stores these values in `transfers`, and that table is carried too. The latest row that
two libraries share is the base from which a merge determines which side has edited a value.
After a conflict, a library's copy of that row holds the value that it kept. That value then does
not count as an edit, so it never overwrites the other side of the conflict.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

from pydantic import BaseModel

from wcirs_core.library.transfer.tables import Row

ValueT = TypeVar("ValueT")
REPORTED_DETAILS: dict[str, str | None] = {
    **dict.fromkeys(("patient_name", "patient_id", "indication", "device", "referrer"), ""),
    **dict.fromkeys(("birth_date", "exam_date", "view_mode")),
    "omissions": "[]",
}
"""The default of each editable column of `exams` on which a signed report depends."""
EXAM_DETAILS = REPORTED_DETAILS | {"assignee": "", "urgency": "routine", "dicom_identifiers": None}
PATIENT_DETAILS = ("patient_name", "patient_id", "birth_date", "dicom_identifiers")
"""After a conflict in one of these none is merged, so that two patients are never combined."""


class HandoverState(NamedTuple):
    submitted_at: str | None = None
    recipient: str = ""
    handover_note: str = ""


class ReadDetails(BaseModel, frozen=True):
    handover: HandoverState = HandoverState()
    indication: str | None = None
    device: str | None = None

    @classmethod
    def from_row(cls, row: Row) -> Self:
        handover = HandoverState(*(row[column] for column in HandoverState._fields))
        return cls(handover=handover, indication=row["indication"], device=row["device"])


class Details(BaseModel, frozen=True):
    """The content of `transfers.details`. The default is the base of two unrelated imports."""

    exam: dict[str, str | None] = {}
    reads: dict[str, ReadDetails] = {}
    """By the UUID of the read."""

    @classmethod
    def from_rows(cls, exam_row: Row, read_rows: Sequence[Row]) -> Self:
        return cls(
            exam={column: exam_row[column] for column in EXAM_DETAILS},
            reads={row["uuid"]: ReadDetails.from_row(row) for row in read_rows},
        )

    def get_read_details(self, *read_rows: Row) -> ReadDetails:
        """Return the details of the first of `read_rows` that has any, or the defaults."""
        uuids = (row["uuid"] for row in read_rows)
        return next((self.reads[uuid] for uuid in uuids if uuid in self.reads), ReadDetails())


def find_merge_bases(
    local_transfers: Sequence[Row], incoming_transfers: Sequence[Row]
) -> tuple[Details, Details]:
    """Return the local and the incoming copy of the latest `transfers` row that both have."""
    local_texts = {row["uuid"]: row["details"] for row in local_transfers}
    for row in reversed(incoming_transfers):
        if row["uuid"] in local_texts:
            parse = Details.model_validate_json
            return parse(local_texts[row["uuid"]]), parse(row["details"])
    return Details(), Details()


def merge_exam_details(
    local: Row, incoming: Row, bases: tuple[Details, Details], keeps_report_inputs: bool
) -> tuple[list[str], list[str]]:
    """Return the columns of `exams` that take the `incoming` value, and those that conflict."""
    local_base, incoming_base = (EXAM_DETAILS | base.exam for base in bases)
    adopted_columns, conflicting_columns = [], []
    for column in EXAM_DETAILS:
        has_local_edit = local[column] != local_base[column]
        has_incoming_edit = incoming[column] != incoming_base[column]
        if local[column] == incoming[column] or (has_local_edit and not has_incoming_edit):
            continue
        is_protected = keeps_report_inputs and column in REPORTED_DETAILS
        if has_incoming_edit and not (has_local_edit or is_protected):
            adopted_columns.append(column)
        else:
            conflicting_columns.append(column)
    if set(conflicting_columns) & set(PATIENT_DETAILS):
        conflicting_columns += [column for column in adopted_columns if column in PATIENT_DETAILS]
        adopted_columns = [column for column in adopted_columns if column not in PATIENT_DETAILS]
    return adopted_columns, conflicting_columns


def replace_base_values(transfer_row: Row, values: Row) -> None:
    """Replace exam details in the `details` of `transfer_row` by `values`."""
    details = Details.model_validate_json(transfer_row["details"])
    transfer_row["details"] = Details(
        exam=details.exam | values, reads=details.reads
    ).model_dump_json()


def merge_value(base: ValueT, local: ValueT, incoming: ValueT) -> ValueT:
    """Return `incoming` if `local` has not changed from `base`, and otherwise `local`."""
    return incoming if local == base else local
