"""Classify the files that lie in and beside a recording."""

import re
from pathlib import Path

import cv2
import numpy as np

from wcirs_core.errors import InvalidInputError
from wcirs_core.media.stills import STILL_SUFFIXES
from wcirs_core.pixels import read_image

VIDEO_SUFFIXES = (
    *(".264", ".265", ".3gp", ".asf", ".avi", ".divx", ".flv", ".h264", ".h265", ".hevc", ".m1v"),
    *(".m2t", ".m2ts", ".m2v", ".m4v", ".mkv", ".mov", ".mp4", ".mpe", ".mpeg", ".mpg", ".mts"),
    *(".ts", ".vob", ".webm", ".wmv"),
)
PROPRIETARY_SUFFIXES = (".gvi", ".gvf")
UNSUPPORTED_VIDEO_SUFFIXES = (
    *PROPRIETARY_SUFFIXES,
    *(".dv", ".ivf", ".mjpeg", ".mjpg", ".mxf", ".ogv", ".rm", ".rmvb", ".y4m", ".yuv"),
)
UNSUPPORTED_STILL_SUFFIXES = (".avif", ".heic", ".heif", ".j2k", ".jp2", ".jxl", ".ppm", ".tga")
SIDECAR_SUFFIXES = (
    *(".cfg", ".csv", ".db", ".dll", ".doc", ".docx", ".exe", ".htm", ".html", ".inf", ".ini"),
    *(".json", ".log", ".md", ".md5", ".mp3", ".pdf", ".rtf", ".sha256", ".srt", ".thm", ".tsv"),
    *(".txt", ".wav", ".xls", ".xlsx", ".xml", ".xmp", ".yaml", ".yml"),
)
"""Formats that never hold a recording."""

_ARTWORK_NAME = re.compile(
    r"(.*[\W_])?(logo|icon|autorun|banner|splash|background|cover|folder|thumbnail)([\W_]\D*)?",
    re.IGNORECASE,
)
_SAMPLE_SIZE = (128, 128)
_MIN_TISSUE_SHADES = 40


def is_still(path: Path) -> bool:
    return path.suffix.lower() in STILL_SUFFIXES


def is_dicom(path: Path) -> bool:
    """Return whether `path` has the DICOM prefix. DICOM files often have no suffix."""
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def is_dicomdir(path: Path) -> bool:
    return normalise_disc_name(path.name) == "dicomdir"


def normalise_disc_name(name: str) -> str:
    """Return `name` without the letter case and the version that mounting a disc may change."""
    return name.casefold().removesuffix(";1").removesuffix(".").removesuffix(".dcm")


def has_artwork_name(path: Path) -> bool:
    return _ARTWORK_NAME.fullmatch(path.stem) is not None


def is_artwork(path: Path) -> bool:
    """Return whether the still at `path` is a logo, an icon or a page rather than a capsule image.

    Tissue and bile have many shades between red and green; artwork has few such shades, or none.
    An unreadable file is not artwork, so that it is reported.
    """
    try:
        sample = cv2.resize(read_image(path), _SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
    except InvalidInputError:
        return False
    red, green, blue = sample.reshape(-1, 3).astype(np.int32).T
    is_warm = np.maximum(red, green) > blue + 15
    return len(np.unique((red + green + blue)[is_warm] // 2)) < _MIN_TISSUE_SHADES


def reject_proprietary_format(path: Path) -> None:
    """Raise InvalidInputError if `path` has the suffix of a PillCam recording."""
    if path.suffix.lower() in PROPRIETARY_SUFFIXES:
        raise InvalidInputError(
            f"{path.name} is in PillCam's closed format; export the exam from the PillCam software "
            "as a video or as images, and open the export."
        )
