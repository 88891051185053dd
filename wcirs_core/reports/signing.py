"""Sign reports. A signed report is immutable, and an amendment is stored as a new version."""

from datetime import datetime
from typing import NamedTuple

from wcirs_core.errors import InvalidInputError, InvalidStateError, NotFoundError, require_text
from wcirs_core.formatting import format_count, format_sentence_case
from wcirs_core.library import Exam, Library, Read
from wcirs_core.reports.amendments import is_report_current
from wcirs_core.reports.changes import list_report_changes
from wcirs_core.reports.content import Amendment, Report, Signature
from wcirs_core.reports.describe import describe_inputs, list_omissions
from wcirs_core.reports.inputs import ReportInputs, load_report_inputs


class DraftReview(NamedTuple):
    """What a reader is shown before signing in the window."""

    draft: Report
    warnings: list[str]
    """Everything that the reader must accept."""
    has_issues: bool
    """Whether `sign` needs `accept_issues`."""

    @property
    def is_amendment(self) -> bool:
        return self.draft.signature is None and self.draft.amendment is not None


def select_report_read(library: Library, exam: Exam, reader: str | None = None) -> Read | None:
    """Return the read of `reader`, or the exam's only read, or None if it has no read.

    Raises InvalidInputError if several reads match, because a report describes one read.
    """
    reads = library.list_reads(exam, reader)
    if len(reads) > 1:
        reader_names = ", ".join(read.reader for read in reads)
        raise InvalidInputError(
            f"Exam {exam.id} has several readers ({reader_names}); specify the reader."
        )
    return reads[0] if reads else None


def load_signed_report(read: Read | None, version: int) -> Report:
    """Return the signed report `version` of `read`. Versions start at 1."""
    contents = read.list_signed_reports() if read else []
    if read is None or not 1 <= version <= len(contents):
        raise NotFoundError(
            f"There is no signed version {version} of this report; "
            f"it has {format_count(len(contents), 'signed version')}."
        )
    report = Report.model_validate_json(contents[version - 1])
    return report.model_copy(update={"identifiers": read.load_exam().identifiers})


def current_report(library: Library, exam: Exam, read: Read | None) -> Report:
    """Return the latest signed version if its inputs are unchanged, and otherwise a draft."""
    return _select_report(library, read, load_report_inputs(library, exam, read))


def _select_report(library: Library, read: Read | None, inputs: ReportInputs) -> Report:
    version_count = len(read.list_signed_reports()) if read else 0
    if not version_count:
        return describe_inputs(library, inputs)
    latest_report = load_signed_report(read, version_count)
    if is_report_current(latest_report, inputs):
        return latest_report
    draft = describe_inputs(library, inputs)
    amendment = Amendment(changes=tuple(list_report_changes(latest_report, draft)))
    return draft.model_copy(update={"amends": version_count, "amendment": amendment})


def list_signing_issues(read: Read) -> list[str]:
    """List the conditions under which `sign` fails unless `accept_issues` is True."""
    exam = read.load_exam()
    undecided_count = sum(finding.verdict is None for finding in read.findings())
    issues = [format_count(undecided_count, "undecided finding")] if undecided_count else []
    if not exam.is_scanned:
        issues.append("a partial scan")
    if exam.is_second_stage_pending:
        issues.append("an unfinished second stage of the scan")
    if exam.damage:
        issues.append("a damaged recording")
    return issues


def review_draft(library: Library, read: Read) -> DraftReview:
    """Return the current report of `read`, with the warnings that precede its signing."""
    inputs, issues = load_report_inputs(library, read.load_exam(), read), list_signing_issues(read)
    warnings = [*(f"{format_sentence_case(text)}." for text in issues), *list_omissions(inputs)]
    return DraftReview(_select_report(library, read, inputs), warnings, bool(issues))


def sign(
    library: Library,
    read: Read,
    accept_issues: bool = False,
    reason: str = "",
) -> Report:
    """Store the current draft as the next signed version, and return it.

    A missing patient or conclusion, and images that were never displayed, do not prevent signing,
    because a program displays no images. The report states each of them at its top.
    `reason` explains an amendment, which states that none was given if it is blank.
    """
    if read.load_exam().identifiers is None:
        from wcirs_core.library.source import recover_identifiers  # it loads the decoders

        # The report prints them, so recovering them later, for DICOM output, would amend it.
        recover_identifiers(library, read.load_exam())
    with library.open_transaction():
        draft = current_report(library, read.load_exam(), read)
        if draft.signature:
            raise InvalidStateError(
                f"Nothing has changed since version {draft.signature.version} was signed."
            )
        if (issues := list_signing_issues(read)) and not accept_issues:
            raise InvalidStateError(
                f"The report was not signed, because of {' and '.join(issues)}."
            )
        version = (draft.amends or 0) + 1
        signature = Signature(
            reader=read.reader, version=version, signed_at=datetime.now().astimezone()
        )
        amendment = draft.amendment and Amendment(
            changes=draft.amendment.changes, reason=require_text(reason).strip()
        )
        report = draft.model_copy(update={"signature": signature, "amendment": amendment})
        read.add_signed_report(version, report.model_dump_json())
    return report
