"""Describe a read as a clinical report, or an exam's proposals as a contact sheet."""

from wcirs_core.clinical.landmarks import list_time_conflicts
from wcirs_core.formatting import DISCLAIMER, format_count
from wcirs_core.library import Exam, Library, Read
from wcirs_core.library.cameras import load_cameras
from wcirs_core.library.time_order import sort_by_time
from wcirs_core.reports.colour_bar import create_colour_bar
from wcirs_core.reports.content import Report, ReportRow, Subject
from wcirs_core.reports.coverage import format_patient_heading, list_exam_warnings
from wcirs_core.reports.figures import (
    create_finding_figure,
    create_plain_figure,
    create_proposal_figure,
)
from wcirs_core.reports.inputs import ReportInputs, load_report_inputs
from wcirs_core.reports.letterhead import load_letterhead
from wcirs_core.reports.sections import (
    create_date_row,
    create_opening_sections,
    create_recording_row,
    create_section,
    list_coverage_rows,
    list_patient_rows,
)


def describe_read(library: Library, exam: Exam, read: Read | None) -> Report:
    """Return the draft report of `read`, or of the unread `exam` if `read` is None."""
    return describe_inputs(library, load_report_inputs(library, exam, read))


def describe_inputs(library: Library, inputs: ReportInputs) -> Report:
    """Return the draft clinical report for `inputs`, under the letterhead of `library`."""
    exam, confirmed = inputs.exam, inputs.confirmed_findings
    numbered_confirmed = {str(number): finding for number, finding in enumerate(confirmed, 1)}
    numbered_unsure = {
        f"U{number}": finding for number, finding in enumerate(inputs.unsure_findings, 1)
    }
    undecided_count = sum(finding.verdict is None for finding in inputs.findings)
    undecided_notice = f"Not in this report: {format_count(undecided_count, 'finding')} undecided."
    displayed_text = f"{inputs.displayed_count:,} of {exam.image_count:,} images"
    footnote_rows = [
        create_recording_row(exam, inputs.cameras),
        *list_coverage_rows(exam, inputs.findings),
    ]
    with library.images(exam) as store:
        colour_bar = create_colour_bar(inputs, numbered_confirmed | numbered_unsure, store)
    return Report(
        format=2,
        layout="clinical",
        title="Capsule endoscopy report",
        letterhead=load_letterhead(library.directory),
        subject=_create_subject(exam),
        identifiers=exam.identifiers,
        notices=(
            *list_exam_warnings(exam),
            *([undecided_notice] if undecided_count else []),
            *list_omissions(inputs),
        ),
        opening=create_opening_sections(inputs),
        colour_bar=colour_bar,
        findings_title=f"Confirmed findings ({len(confirmed):,})",
        findings_note="" if confirmed else "No finding has been confirmed.",
        figures=tuple(create_finding_figure(*item, inputs) for item in numbered_confirmed.items()),
        unsure_figures=tuple(
            create_finding_figure(*item, inputs) for item in numbered_unsure.items()
        ),
        landmark_figures=tuple(
            create_plain_figure(f"First {landmark} image", image_index, inputs)
            for landmark, image_index in inputs.landmarks.get_marked_images().items()
        ),
        bookmark_figures=tuple(
            create_plain_figure(bookmark.caption, bookmark.image_index, inputs)
            for bookmark in inputs.bookmarks
        ),
        pre_readers=inputs.pre_readers,
        closing=(create_section("Model and coverage", footnote_rows),),
        displayed=f"{displayed_text} were displayed to the reader",
        disclaimer=DISCLAIMER,
        input_digest=inputs.compute_digest(),
    )


def describe_proposals(library: Library, exam: Exam, read: Read | None) -> Report:
    """Return a contact sheet of every model proposal, with the decisions of `read`."""
    findings = read.list_proposals() if read else library.list_findings(exam)
    proposals = [finding for finding in findings if not finding.is_reader_created]
    active_ids = {finding.id for finding in (read.findings() if read else findings)}
    clock = library.clock(exam)
    with library.images(exam) as store:
        cameras = load_cameras(exam, store)
    proposals = sort_by_time(proposals, clock, lambda finding: finding.proposal.best)
    identity_rows = [
        *list_patient_rows(exam),
        create_date_row(exam),
        create_recording_row(exam, cameras),
        ReportRow("Reader", read.reader if read else "Not read"),
    ]
    return Report(
        layout="contact sheet",
        title="Flagged-frame report",
        subject=_create_subject(exam),
        identifiers=exam.identifiers,
        notices=tuple(list_exam_warnings(exam)),
        opening=(
            create_section("Patient and exam", identity_rows),
            create_section("Model and coverage", list_coverage_rows(exam, proposals)),
        ),
        findings_title=f"Model proposals ({len(proposals):,})",
        findings_note="" if proposals else "The model flagged nothing in the scanned images.",
        figures=tuple(
            create_proposal_figure(finding, finding.id in active_ids, clock, cameras)
            for finding in proposals
        ),
        closing=(),
        disclaimer=DISCLAIMER,
    )


def list_omissions(inputs: ReportInputs) -> list[str]:
    """List what the read lacks or contradicts, as sentences for the top of its report."""
    exam, omissions = inputs.exam, []
    if not (exam.patient.name or exam.patient.identifier):
        omissions.append("The patient is not identified: there is no name and no ID.")
    if not inputs.assessment.conclusion.strip():
        omissions.append("No conclusion has been entered.")
    if inputs.displayed_count < exam.image_count:
        omissions.append(
            f"Images displayed to the reader: {inputs.displayed_count:,} of {exam.image_count:,}."
        )
    return omissions + list_time_conflicts(inputs.landmarks, inputs.clock.time_of)


def _create_subject(exam: Exam) -> Subject:
    return Subject(
        exam_uuid=exam.uuid,
        patient_name=exam.patient.name,
        patient_id=exam.patient.identifier,
        birth_date=exam.patient.birth_date,
        exam_date=exam.exam_date,
        heading=format_patient_heading(exam),
    )
