"""The format-independent content of a report. A signed report is stored as this model's JSON."""

from collections.abc import Iterator
from datetime import date, datetime
from enum import StrEnum
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from wcirs_core.media.identifiers import DicomIdentifiers
from wcirs_core.pixels import Box
from wcirs_core.reports.letterhead import Letterhead


class ReportRow(NamedTuple):
    label: str
    value: str


class SectionStyle(StrEnum):
    ROWS = "rows"
    COLUMNS = "columns"
    """Short rows, printed in two columns."""
    SUMMARY = "summary"
    """Each row is a highlighted paragraph under its label. The title is not printed."""


class Section(BaseModel, frozen=True):
    title: str
    rows: tuple[ReportRow, ...]
    style: SectionStyle = SectionStyle.ROWS


class Figure(BaseModel, frozen=True):
    """An image with its caption. `image` is the index of the image that `boxes` are drawn on."""

    title: str
    image: int
    boxes: tuple[Box, ...]
    rows: tuple[ReportRow, ...]


class BarMarker(NamedTuple):
    position: float
    """The fraction of the colour bar's length, from 0 to 1."""
    label: str
    detail: str = ""


class ColourBar(BaseModel, frozen=True):
    """An overview of the whole exam. Each tuple of markers is ordered by position."""

    colours: tuple[int, ...]
    """The mean colours of equal ranges of images, as 0xRRGGBB."""
    findings: tuple[BarMarker, ...]
    """`detail` is the finding's verdict."""
    landmarks: tuple[BarMarker, ...]
    """`detail` is the landmark's capsule time or image number."""
    tertile_positions: tuple[float, ...]
    caption: str


class Amendment(BaseModel, frozen=True):
    """The differences from the previous signed version. `reason` is entered when signing."""

    changes: tuple[str, ...]
    reason: str = ""


class Subject(BaseModel, frozen=True):
    """The patient and the exam that a report describes."""

    exam_uuid: str
    patient_name: str
    patient_id: str
    birth_date: date | None
    exam_date: date | None
    heading: str
    """Identifies the patient on every page."""


class Signature(BaseModel, frozen=True):
    reader: str
    version: int
    signed_at: datetime


class Report(BaseModel, frozen=True):
    """A clinical report or a contact sheet, as final text."""

    format: Literal[1, 2] = 1
    """1 is a contact sheet or a report of the first release, which keeps its page layout."""
    layout: Literal["clinical", "contact sheet"]
    title: str
    subject: Subject
    notices: tuple[str, ...]
    """Warnings about the report's limitations, printed above all sections."""
    opening: tuple[Section, ...]
    findings_title: str
    findings_note: str
    figures: tuple[Figure, ...]
    """The confirmed findings, or the proposals of a contact sheet."""
    closing: tuple[Section, ...]
    disclaimer: str
    displayed: str = ""
    """States the number of displayed images. Viewing more after signing is not an amendment."""
    unsure_figures: tuple[Figure, ...] = ()
    landmark_figures: tuple[Figure, ...] = ()
    bookmark_figures: tuple[Figure, ...] = ()
    colour_bar: ColourBar | None = None
    letterhead: Letterhead | None = None
    """A copy, so that a later change of the unit's letterhead does not alter a signed report."""
    pre_readers: tuple[str, ...] = ()
    """The readers whose work the signature countersigns."""
    signature: Signature | None = None
    amends: int | None = None
    amendment: Amendment | None = None
    input_digest: str | None = None
    """From `ReportInputs.compute_digest`. None in a report signed by the first release."""
    identifiers: DicomIdentifiers | None = Field(default=None, exclude=True)
    """The identifiers of the exam's source, for DICOM output. Not part of the signed content."""

    def iter_figures(self) -> Iterator[Figure]:
        """Yield every figure in printed order."""
        yield from self.figures
        yield from self.unsure_figures
        yield from self.landmark_figures
        yield from self.bookmark_figures

    @property
    def status(self) -> str:
        if self.layout == "contact sheet":
            return "Model proposals, not a diagnosis"
        amendment = f", amending version {self.amends}" if self.amends else ""
        if self.signature is None:
            return f"DRAFT, not signed{amendment}"
        timestamp = f"{self.signature.signed_at:%Y-%m-%d %H:%M %z}"
        attribution = f"signed by {self.signature.reader} on {timestamp}"
        pre_read = f", pre-read by {', '.join(self.pre_readers)}" if self.pre_readers else ""
        return f"Version {self.signature.version}{amendment}, {attribution}{pre_read}"
