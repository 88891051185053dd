"""The captioned images of a report: findings, landmarks, bookmarks and model proposals."""

from wcirs_core.clinical.landmarks import locate_image
from wcirs_core.formatting import format_image_range, format_sentence_case
from wcirs_core.library import Finding
from wcirs_core.library.cameras import Cameras
from wcirs_core.library.timing import Clock
from wcirs_core.reports.content import Figure, ReportRow
from wcirs_core.reports.inputs import ReportInputs
from wcirs_core.reports.sections import drop_blank_rows, format_image_reference


def create_finding_figure(number: str, finding: Finding, inputs: ReportInputs) -> Figure:
    """Return the figure of a confirmed or unsure finding. `number` is its colour bar label."""
    lesion, decision, clock = finding.lesion, finding.decision, inputs.clock
    saurin = decision.saurin
    location = locate_image(lesion.best, inputs.landmarks, clock.time_of, clock.last_timed_image)
    position = "" if location.time_index is None else f"Time index {location.time_index:.3f}"
    image_range = format_sentence_case(format_image_range(lesion.first, lesion.last))
    origin = "Marked by the reader" if finding.score is None else "Proposed by the model"
    rows = [
        ReportRow("Appearance", format_sentence_case(decision.format_appearance())),
        ReportRow("Description", decision.comment),
        ReportRow("Relevance", f"Saurin {saurin}, {saurin.description}" if saurin else ""),
        ReportRow("Segment", format_sentence_case(str(location))),
        ReportRow("Shown", format_image_reference(lesion.best, clock)),
        ReportRow("Position", position),
        ReportRow("Camera", inputs.cameras.get_name(lesion.best) or ""),
        ReportRow("Seen on", image_range if lesion.last > lesion.first else ""),
        ReportRow("Origin", origin),
    ]
    return Figure(
        title=f"{number}. {format_sentence_case(lesion.label)}",
        image=lesion.best,
        boxes=tuple(lesion.get_boxes(lesion.best)),
        rows=drop_blank_rows(rows),
    )


def create_plain_figure(title: str, image_index: int, inputs: ReportInputs) -> Figure:
    """Return the figure of a landmark or a bookmark, which has no boxes."""
    rows = [
        ReportRow("Shown", format_image_reference(image_index, inputs.clock)),
        ReportRow("Camera", inputs.cameras.get_name(image_index) or ""),
    ]
    return Figure(title=title, image=image_index, boxes=(), rows=drop_blank_rows(rows))


def create_proposal_figure(
    finding: Finding, is_active: bool, clock: Clock, cameras: Cameras
) -> Figure:
    """Return a contact sheet tile. `is_active` is False for a merged or split proposal."""
    proposal = finding.proposal
    decision = (finding.verdict or "undecided") if is_active else "merged or split"
    relabel_note = f" as {finding.lesion.label}" if finding.lesion.label != proposal.label else ""
    return Figure(
        title=f"{format_sentence_case(proposal.label)}? {finding.score:.2f}",
        image=proposal.best,
        boxes=tuple(proposal.get_boxes(proposal.best)),
        rows=drop_blank_rows(
            [
                ReportRow("Shown", format_image_reference(proposal.best, clock)),
                ReportRow("Camera", cameras.get_name(proposal.best) or ""),
                ReportRow("Decision", format_sentence_case(decision + relabel_note)),
            ]
        ),
    )
