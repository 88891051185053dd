"""The stored data from which a clinical report is generated, independent of its wording."""

import hashlib
from collections import Counter
from dataclasses import dataclass

from pydantic import TypeAdapter
from pydantic_core import to_json

from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.bookmarks import Bookmark, Bookmarks
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.library import Exam, Finding, Library, Read, Verdict
from wcirs_core.library.cameras import Cameras, load_cameras
from wcirs_core.library.handovers import list_pre_readers
from wcirs_core.library.referrals import Referral, load_read_referral
from wcirs_core.library.time_order import sort_by_time
from wcirs_core.library.timing import Clock
from wcirs_core.media.identifiers import DicomIdentifiers

_ASSESSMENT_ADAPTER = TypeAdapter(Assessment)


@dataclass(frozen=True)
class ReportInputs:
    """The stored values of one read. `displayed_count` is the number of images displayed."""

    exam: Exam
    reader: str | None
    findings: list[Finding]
    """Ordered by the capsule time of their best images."""
    landmarks: Landmarks
    assessment: Assessment
    clock: Clock
    cameras: Cameras
    displayed_count: int
    referral: Referral
    bookmarks: list[Bookmark]
    """Only those that the reader chose for the report."""
    pre_readers: tuple[str, ...]

    @property
    def confirmed_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict is Verdict.CONFIRMED]

    @property
    def unsure_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict is Verdict.UNSURE]

    @property
    def identifiers(self) -> DicomIdentifiers:
        return self.exam.identifiers or DicomIdentifiers()

    def compute_digest(self) -> str:
        """Return the SHA-256 of every value whose change amends a signed report.

        Signed reports store the digest, so the values and their encoding are a stored format.
        `displayed_count` is excluded: viewing images after signing is not an amendment.
        """
        exam, scan, clock, patient = self.exam, self.exam.scan, self.clock, self.exam.patient
        verdict_counts = Counter(
            (finding.decision.verdict.value, finding.score is None) for finding in self.findings
        )
        values = [
            [patient.name, patient.identifier, patient.birth_date, exam.exam_date],
            [exam.image_count, exam.scanned_count, exam.is_scanned, self.cameras.count],
            [[problem.first, problem.last] for problem in exam.damage],
            scan and [scan.model_sha256, scan.threshold],
            [clock.source, clock.format_image_time(clock.last_timed_image)],
            {
                landmark: [image_index, clock.format_image_time(image_index)]
                for landmark, image_index in self.landmarks.get_marked_images().items()
            },
            _ASSESSMENT_ADAPTER.dump_python(self.assessment, exclude_defaults=True),
            sorted(verdict_counts.items()),
            [self._list_finding_values(finding) for finding in self.confirmed_findings],
            [self._list_finding_values(finding) for finding in self.unsure_findings],
            [self.referral.indication, self.referral.device, self.referral.referrer],
            [self.identifiers.sex, self.identifiers.accession_number, self.identifiers.referrer],
            [
                [image_index, caption, clock.format_image_time(image_index)]
                for image_index, caption, _ in self.bookmarks
            ],
            self.pre_readers,
        ]
        return hashlib.sha256(to_json(values)).hexdigest()

    def _list_finding_values(self, finding: Finding) -> list[object]:
        lesion, decision = finding.lesion, finding.decision
        return [
            [
                lesion.label,
                lesion.first,
                lesion.last,
                lesion.best,
                self.clock.format_image_time(lesion.best),
            ],
            [[float(coordinate) for coordinate in box] for box in lesion.get_boxes(lesion.best)],
            [decision.saurin, decision.comment, finding.proposal.label, finding.score],
            self.cameras.get_camera(lesion.best),
            [decision.size_mm, decision.morphology],
        ]


def load_report_inputs(library: Library, exam: Exam, read: Read | None) -> ReportInputs:
    """Load the inputs of `read`'s report, or for None those of an exam that nobody has read."""
    clock = library.clock(exam)
    with library.images(exam) as store:
        cameras = load_cameras(exam, store)
    findings = read.findings() if read else library.list_findings(exam)
    return create_report_inputs(exam, read, findings, clock, cameras)


def create_report_inputs(
    exam: Exam, read: Read | None, findings: list[Finding], clock: Clock, cameras: Cameras
) -> ReportInputs:
    """Combine `read`'s stored entries with `findings`, given in the order of `Read.findings`."""
    return ReportInputs(
        exam=exam,
        reader=read.reader if read else None,
        findings=sort_by_time(findings, clock, lambda finding: finding.lesion.best),
        landmarks=read.get_entry(Landmarks) if read else Landmarks(),
        assessment=read.get_entry(Assessment) if read else Assessment(),
        clock=clock,
        cameras=cameras,
        displayed_count=int(read.get_displayed_mask(exam.image_count).sum()) if read else 0,
        referral=load_read_referral(read) if read else exam.referral,
        bookmarks=read.get_entry(Bookmarks).reported if read else [],
        pre_readers=list_pre_readers(read) if read else (),
    )
