"""The schemas of package and results files, which validate everything read from those files.

Image indices are zero-based within the case. A case is identified by its zero-based position in
the reader's order.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple, Self
from uuid import UUID

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, model_validator

from wcirs_core.domain.enums import Arm, Verdict
from wcirs_core.domain.lesion import Lesion
from wcirs_core.environment import MAX_IMAGE_SIZE
from wcirs_core.library.audit import Event
from wcirs_core.library.reads import normalise_reader_name
from wcirs_core.study.plan import MAX_CASES, MAX_NAME_LENGTH
from wcirs_core.study.protocol import FrozenModel

MANIFEST_MEMBER, RESULTS_MEMBER = "package.json", "results.json"
MAX_JPEG_BYTES = 64 << 20
MAX_CAMERA_COUNT = 256

Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(normalise_reader_name)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Timestamp = Annotated[
    AwareDatetime, Field(ge=datetime(1971, 1, 1, tzinfo=UTC), le=datetime(2999, 1, 1, tzinfo=UTC))
]


class Document(BaseModel, frozen=True, extra="forbid"):
    """An immutable JSON object that rejects unknown keys."""


class FindingRecord(Document, frozen=True):
    """A serialised finding: a model proposal, or the final state of a finding in a read."""

    lesion: Lesion
    score: Annotated[float, Field(ge=0, le=1)] | None
    """None if the reader added the finding."""
    verdict: Verdict = Verdict.CLEARED

    @model_validator(mode="after")
    def _validate_lesion(self) -> Self:
        coordinates = (coordinate for _, box in self.lesion.boxes for coordinate in box)
        if not all(abs(coordinate) <= MAX_IMAGE_SIZE for coordinate in coordinates):
            raise ValueError(f"a box coordinate exceeds {MAX_IMAGE_SIZE}")
        if not 0 < len(self.lesion.label) <= MAX_NAME_LENGTH:
            raise ValueError(f"label must have from 1 to {MAX_NAME_LENGTH} characters")
        return self


def has_valid_image_indices(records: Iterable[FindingRecord], image_count: int) -> bool:
    return all(
        record.lesion.last < image_count
        and all(0 <= image_index < image_count for image_index, _ in record.lesion.boxes)
        for record in records
    )


class Manifest(Document, frozen=True):
    """The header of a package."""

    format: Literal[1, 2, 3] = 1
    """The lowest version that holds the package: 2 adds `PackedCase.cameras`, and 3 `key`."""
    study: UUID
    study_name: Name
    assignment: UUID
    reader: Name
    arm: Arm
    cases: Annotated[int, Field(ge=1, le=MAX_CASES)]
    not_before: Timestamp | None
    """The end of the reader's washout."""
    model: FrozenModel | None
    key: Annotated[str | None, Field(pattern="^[0-9a-f]{64}$", repr=False)] = None
    """The secret with which the results file is authenticated."""

    @model_validator(mode="after")
    def _validate_blinding(self) -> Self:
        if (self.model is None) != (self.arm is Arm.UNAIDED):
            raise ValueError(f"model must be set if and only if arm is aided; got arm={self.arm}")
        return self


class PackedImage(NamedTuple):
    """The byte size of an image's JPEG, and the `ImageRecord` fields that may be exported."""

    size: Annotated[int, Field(gt=0, le=MAX_JPEG_BYTES)]
    clip: Count
    cut: bool
    colour: Annotated[int, Field(ge=0, le=0xFFFFFF)]
    change: Annotated[int, Field(ge=0, le=255)]
    seconds: Seconds | None
    """Relative to the case's earliest image, so that no time of day is disclosed."""


class PackedCamera(NamedTuple):
    camera: Annotated[int, Field(ge=0, lt=MAX_CAMERA_COUNT)]
    camera_count: Annotated[int, Field(ge=1, le=MAX_CAMERA_COUNT)]


class PackedCase(Document, frozen=True):
    """The metadata of one case in a package."""

    synthetic: bool
    clock: Annotated[str, Field(pattern="^(burned-in|dicom)$")] | None
    damage: tuple[tuple[Count, Count], ...]
    images: Annotated[tuple[PackedImage, ...], Field(min_length=1)]
    proposals: tuple[FindingRecord, ...]
    cameras: tuple[PackedCamera, ...] = ()
    """One for each image, or none if the case has one camera."""

    @model_validator(mode="after")
    def _validate_image_references(self) -> Self:
        image_count = len(self.images)
        if not has_valid_image_indices(self.proposals, image_count) or any(
            not first <= last < image_count for first, last in self.damage
        ):
            raise ValueError(f"proposals or damage exceed the case's {image_count} images")
        if self.clock and all(image.seconds is None for image in self.images):
            raise ValueError(f"clock is {self.clock}, but no image has seconds")
        if len(self.cameras) not in (0, image_count):
            raise ValueError(f"cameras has {len(self.cameras)} entries for {image_count} images")
        return self


def get_case_member_names(position: int) -> tuple[str, str]:
    """Return the archive member names of a case's metadata and of its concatenated JPEGs."""
    return f"case-{position + 1}.json", f"case-{position + 1}.jpegs"


class SubmittedRead(Document, frozen=True):
    place: Count
    """The zero-based position of the case in the reader's order."""
    started_at: Timestamp
    submitted_at: Timestamp
    active_seconds: Seconds
    displayed: Count
    """The number of images that were displayed."""
    marks: tuple[FindingRecord, ...]
    events: tuple[Event, ...]


class Results(Document, frozen=True):
    """The content of a results file."""

    format: Literal[1] = 1
    study: UUID
    assignment: UUID
    reads: Annotated[tuple[SubmittedRead, ...], Field(min_length=1, max_length=MAX_CASES)]
