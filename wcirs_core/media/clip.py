"""The format-independent types of a clip, which is one file of an exam."""

import errno
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

from wcirs_core.formatting import format_image_range, format_sentence_case
from wcirs_core.media.identifiers import DicomIdentifiers
from wcirs_core.pixels import RgbArray

SYNTHETIC_TITLE = "WCIRS Reader synthetic exam"
"""A video with this title is labelled as synthetic wherever it is shown."""


class Problem(NamedTuple):
    """A defect at, or just after, the inclusive range of image indices `first` to `last`."""

    first: int
    last: int
    message: str

    def __str__(self) -> str:
        return f"{format_sentence_case(format_image_range(self.first, self.last))}: {self.message}."


class Frame(NamedTuple):
    pixels: RgbArray
    """Its rows may be padded, so it need not be contiguous."""
    is_suspect: bool = False
    """Whether corruption may have altered this frame, or removed frames just before it."""
    coding_type: int = 0
    """MPEG's picture type (I, P or B), or 0."""
    seconds: float | None = None
    """Capsule time since the start of the clip, where the file states it."""
    is_mirrored: bool = False
    """Whether the video's display matrix mirrored `pixels`."""


class Patient(NamedTuple):
    name: str = ""
    identifier: str = ""
    birth_date: date | None = None


class DicomPosition(NamedTuple):
    """The attributes that order a DICOM file within its study."""

    series_uid: str
    series_number: int | None
    instance_number: int | None
    content_time: str
    """Content Date and Content Time, as sortable text."""


class TruncatedClipError(Exception):
    """Raised after a clip's last readable frame, if there should have been more."""


def is_disk_failure(error: BaseException) -> bool:
    """Return whether `error` is an I/O failure, which may be transient and is not corruption."""
    invalid_seek_errors = (errno.EINVAL, errno.EOVERFLOW)
    return isinstance(error, OSError) and error.errno not in (None, *invalid_seek_errors)


@dataclass(frozen=True)
class Clip:
    path: Path
    decode_frames: Callable[[], Iterator[Frame]]
    """Decodes the file from its start."""
    expected_frame_count: int
    """An estimate, for progress and disk space. Headers are often wrong."""
    is_still: bool = False
    is_synthetic: bool = False
    patient: Patient = Patient()
    exam_date: date | None = None
    acquired_at: datetime | None = None
    """Timezone-aware if the file states a UTC offset."""
    identifiers: DicomIdentifiers | None = None
    """None unless the file is DICOM, as is `position`."""
    position: DicomPosition | None = None
    other_cameras: tuple["Clip", ...] = ()
    """One clip for each video stream of the file after the first. `decode_frames` gives the
    first."""
