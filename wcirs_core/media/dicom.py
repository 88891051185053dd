"""DICOM stills, multi-frame images and encapsulated video, with their patient and timing."""

import io
import struct
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from itertools import accumulate, chain, repeat
from pathlib import Path
from typing import IO, Any

import numpy as np
import pydicom
from pydicom import uid, valuerep
from pydicom.encaps import parse_basic_offsets
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.filereader import read_file_meta_info
from pydicom.multival import MultiValue
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import iter_pixels

from wcirs_core.errors import InvalidInputError
from wcirs_core.media.clip import (
    Clip,
    DicomPosition,
    Frame,
    Patient,
    TruncatedClipError,
    is_disk_failure,
)
from wcirs_core.media.dicom_corruption import iter_corruption_flags
from wcirs_core.media.identifiers import SEQUENCE_KEYWORDS, TEXT_KEYWORDS, DicomIdentifiers
from wcirs_core.media.video import open_video
from wcirs_core.pixels import RgbArray, estimate_bit_depth, require_size

MAX_CAPSULE_IMAGE_RATE = 10
"""Images per second. A higher rate in a file is a playback rate, and not capsule time."""

_MAX_CONSECUTIVE_FAILURES = 50
_DOCUMENT_CLASS_PREFIXES = (
    uid.MediaStorageDirectoryStorage,
    "1.2.840.10008.5.1.4.1.1.11.",  # presentation states
    "1.2.840.10008.5.1.4.1.1.88.",  # structured reports and key object selections
    "1.2.840.10008.5.1.4.1.1.104.",  # encapsulated documents, such as PDF
)
# pydicom propagates the exceptions of its parsers and decoders unchanged.
_PYDICOM_ERRORS = (
    *(InvalidDicomError, BytesLengthException, struct.error, StopIteration, EOFError),
    *(AttributeError, KeyError, OSError, RuntimeError, TypeError, ValueError),
)

_ITEM_TAG = b"\xfe\xff\x00\xe0"


def open_dicom(path: Path) -> Clip:
    """Open the DICOM file at `path` as a clip, without decoding its pixels."""
    with _translate_errors(
        InvalidInputError(f"{path.name} is a DICOM file with no pictures that can be read.")
    ):
        # pydicom would inflate all of it in memory, and then could not iterate over its frames.
        if read_file_meta_info(path).TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian:
            raise InvalidInputError(
                f"{path.name} is deflated DICOM; export it in another encoding."
            )
        dataset = pydicom.dcmread(path, stop_before_pixels=True)
        require_size(dataset.Columns, dataset.Rows, path.name)
        frame_count = int(dataset.get("NumberOfFrames") or 1)
        if is_video := dataset.file_meta.TransferSyntaxUID in uid.MPEGTransferSyntaxes:
            clip = open_video(path, partial(open_encapsulated_stream, path))
        else:
            clip = Clip(
                path,
                partial(_iter_frames, path, dataset, frame_count),
                frame_count,
                is_still=frame_count == 1,
            )
        times = _read_frame_times(dataset, frame_count)
        identifiers = _read_identifiers(dataset)
        return replace(
            clip,
            decode_frames=partial(_iter_timed_frames, clip, times, frame_count if is_video else 0),
            other_cameras=tuple(
                replace(camera, decode_frames=partial(_iter_timed_frames, camera, times, 0))
                for camera in clip.other_cameras
            ),
            patient=Patient(
                name=format_person_name(identifiers.patient_name),
                identifier=identifiers.patient_id,
                birth_date=parse_dicom_date(identifiers.birth_date),
            ),
            exam_date=parse_dicom_date(identifiers.study_date),
            acquired_at=_read_acquisition_time(dataset),
            identifiers=identifiers,
            position=DicomPosition(
                series_uid=_read_text(dataset, "SeriesInstanceUID"),
                series_number=_read_integer(dataset, "SeriesNumber"),
                instance_number=_read_integer(dataset, "InstanceNumber"),
                content_time=_read_text(dataset, "ContentDate")
                + _read_text(dataset, "ContentTime"),
            ),
        )


def is_dicom_document(path: Path) -> bool:
    """Return whether `path` is a DICOM report, annotation or index, which holds no recording."""
    with suppress(InvalidInputError), _translate_errors(InvalidInputError()):
        sop_class = _read_text(read_file_meta_info(path), "MediaStorageSOPClassUID")
        return sop_class.startswith(_DOCUMENT_CLASS_PREFIXES)
    return False


def read_dicomdir(path: Path) -> dict[tuple[str, ...], str]:
    """Map each image that a DICOMDIR lists, as relative path components, to its study's UID.

    A corrupt DICOMDIR gives the entries before the corruption.
    """
    study_uids, study_uid = {}, ""
    with suppress(InvalidInputError), _translate_errors(InvalidInputError()):
        for record in pydicom.dcmread(path).DirectoryRecordSequence:
            if record.DirectoryRecordType == "STUDY":
                study_uid = _read_text(record, "StudyInstanceUID")
            elif record.DirectoryRecordType == "IMAGE" and record.get("RecordInUseFlag") != 0:
                file_id = _read_text(record, "ReferencedFileID").replace("/", "\\")
                study_uids[tuple(file_id.split("\\"))] = study_uid
    return study_uids


@contextmanager
def _translate_errors(replacement: Exception) -> Iterator[None]:
    """Raise `replacement` instead of a parsing or decoding error. I/O failures propagate."""
    try:
        # pydicom's warnings about invalid values would print patient data.
        with warnings.catch_warnings(action="ignore"):
            yield
    except _PYDICOM_ERRORS as error:
        if is_disk_failure(error):
            raise
        raise replacement from None


def _iter_frames(path: Path, dataset: pydicom.Dataset, frame_count: int) -> Iterator[Frame]:
    """Skip a frame that cannot be decoded, and mark the next one as suspect."""
    index, failure_count = 0, 0
    with _translate_errors(TruncatedClipError()):
        syntax = uid.UID(dataset.file_meta.TransferSyntaxUID)
        plugin = _select_decoder_plugin(path, syntax, dataset)
    with closing(iter_corruption_flags(path, syntax, frame_count)) as corruption_flags:
        while index < frame_count and failure_count < _MAX_CONSECUTIVE_FAILURES:
            # Read sequentially until an error, since access by index may scan the file.
            indices = range(index, frame_count) if index else None
            arrays = (array for array in iter_pixels(path, indices=indices, decoding_plugin=plugin))
            with suppress(TruncatedClipError), closing(arrays):
                while index < frame_count:
                    with _translate_errors(TruncatedClipError()):
                        is_corrupt = next(corruption_flags, False)
                        image = _convert_to_rgb(next(arrays), dataset)
                    yield Frame(image, is_suspect=is_corrupt or failure_count > 0)
                    index, failure_count = index + 1, 0
                return
            index, failure_count = index + 1, failure_count + 1
    raise TruncatedClipError


def _select_decoder_plugin(path: Path, syntax: uid.UID, dataset: pydicom.Dataset) -> str:
    """Return the name of a pydicom plugin, or "" for its default."""
    try:
        is_supported = get_decoder(syntax).is_available
    except NotImplementedError:
        is_supported = False
    if not is_supported:
        # An invalid UID may extend into the patient's attributes.
        name = syntax.name if syntax.is_valid else "an invalid UID"
        raise InvalidInputError(
            f"{path.name} has an unsupported transfer syntax ({name}); "
            "export it in another encoding."
        )
    # pydicom would prefer pylibjpeg, which is several times slower and conceals truncation.
    is_lossy_jpeg = syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
    return "pillow" if is_lossy_jpeg and dataset.get("BitsStored") == 8 else ""


def _convert_to_rgb(array: np.ndarray[Any, Any], dataset: pydicom.Dataset) -> RgbArray:
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        array = apply_color_lut(array, dataset)[..., :3]
        bit_depth = 8 * array.itemsize
    else:
        bit_depth = estimate_bit_depth(array) if dataset.BitsStored == 16 else dataset.BitsStored
    eight_bit = (array >> max(bit_depth - 8, 0)).astype(np.uint8)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        eight_bit = ~eight_bit
    return np.ascontiguousarray(eight_bit if array.ndim == 3 else np.dstack([eight_bit] * 3))


def _iter_timed_frames(clip: Clip, times: list[float], min_frame_count: int) -> Iterator[Frame]:
    """Yield the frames with their `times`; raise TruncatedClipError below `min_frame_count`."""
    remaining_times: Iterator[float | None] = chain(times, repeat(None))
    frame_count, has_corruption = 0, False
    for frame in clip.decode_frames():
        frame_count, has_corruption = frame_count + 1, has_corruption or frame.is_suspect
        # After corruption, frames may be lost, and the rest would get other frames' times.
        yield frame._replace(seconds=None if has_corruption else next(remaining_times))
    if frame_count < min_frame_count:
        raise TruncatedClipError


def _read_frame_times(dataset: pydicom.Dataset, frame_count: int) -> list[float]:
    """Return each frame's capsule time in seconds, or an empty list if there is none."""
    vector = dataset.get("FrameTimeVector") or []
    if isinstance(vector, bytes):  # over 64 kB, it is written with the value representation UN
        vector = vector.rstrip(b"\0").split(b"\\")
    if frame_count > 1 and len(vector := np.atleast_1d(vector)) == frame_count:
        times = [milliseconds / 1000 for milliseconds in accumulate(map(float, vector))]
    elif frame_count > 1 and (interval := float(dataset.get("FrameTime") or 0) / 1000):
        times = (np.arange(min(frame_count, 10**7)) * interval).tolist()
    else:
        return []
    is_plausible = (
        times == sorted(times) and times[-1] >= (frame_count - 1) / MAX_CAPSULE_IMAGE_RATE - 1e-6
    )
    return times if is_plausible else []


def format_person_name(dicom_name: str) -> str:
    """Return a DICOM person name as "Family, Given Middle"."""
    name = valuerep.PersonName(dicom_name, validation_mode=pydicom.config.IGNORE)
    given_names = " ".join(filter(None, (name.given_name, name.middle_name)))
    return ", ".join(filter(None, (name.family_name, given_names))) or str(name).strip("=^")


def _read_identifiers(dataset: pydicom.Dataset) -> DicomIdentifiers:
    values = {field: _read_text(dataset, keyword) for field, keyword in TEXT_KEYWORDS.items()}
    for field, keyword in SEQUENCE_KEYWORDS.items():
        if dataset.get(keyword):
            values[field] = dataset[keyword].to_json()
    return DicomIdentifiers(**values)


def _read_text(dataset: pydicom.Dataset, keyword: str) -> str:
    value = dataset.get(keyword)
    if isinstance(value, MultiValue):
        return "\\".join(map(str, value))
    return "" if value is None else str(value)


def _read_integer(dataset: pydicom.Dataset, keyword: str) -> int | None:
    try:
        return int(_read_text(dataset, keyword))
    except (ValueError, OverflowError):
        return None


def _read_acquisition_time(dataset: pydicom.Dataset) -> datetime | None:
    text = _read_text(dataset, "AcquisitionDateTime")
    date_text = _read_text(dataset, "AcquisitionDate") or _read_text(dataset, "ContentDate")
    if not text and date_text and (time_of_day := _read_text(dataset, "AcquisitionTime")):
        text = date_text + time_of_day
    acquired = _parse_datetime(text)
    if acquired and not acquired.tzinfo:
        return _parse_datetime(text + _read_text(dataset, "TimezoneOffsetFromUTC")) or acquired
    return acquired


def parse_dicom_date(text: str) -> date | None:
    """Return the date in a DICOM DA value, or None if `text` is empty or invalid."""
    parsed = _parse_datetime(text)
    return parsed.date() if parsed else None


def _parse_datetime(text: str) -> datetime | None:
    try:
        parsed = valuerep.DT(text) if text else None
    except ValueError:
        return None
    return datetime.combine(parsed.date(), parsed.timetz()) if parsed else None


def open_encapsulated_stream(path: Path) -> IO[bytes]:
    """Open the video stream that is encapsulated in the Pixel Data of the file at `path`."""
    return io.BufferedReader(_FragmentStream(path))


class _FragmentStream(io.RawIOBase):
    """The fragments of a file's pixel data as one seekable stream, without loading them."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        pydicom.filereader.read_partial(self._file, lambda tag, *_: tag == "PixelData")
        self._file.seek(12, io.SEEK_CUR)  # the tag, type and length of Pixel Data
        parse_basic_offsets(self._file)
        self._spans = []
        while len(item_header := self._file.read(8)) == 8 and item_header[:4] == _ITEM_TAG:
            length = int.from_bytes(item_header[4:], "little")
            self._spans.append((self._file.tell(), length))
            self._file.seek(length, io.SEEK_CUR)
        self._starts = list(accumulate((length for _, length in self._spans), initial=0))
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._starts[-1])[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        index = bisect_right(self._starts, self._position) - 1
        if index == len(self._spans):
            return 0
        position, length = self._spans[index]
        offset = self._position - self._starts[index]
        self._file.seek(position + offset)
        size = self._file.readinto(memoryview(buffer)[: length - offset])
        self._position += size
        return size

    def close(self) -> None:
        self._file.close()
        super().close()
