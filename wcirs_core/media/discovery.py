"""Select the files of a recording within a directory, and list what the selection omits."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted, ns

from wcirs_core.errors import InvalidInputError, NotFoundError
from wcirs_core.files import format_file_name
from wcirs_core.media import file_types
from wcirs_core.media.file_types import is_dicom, is_dicomdir, is_still, normalise_disc_name
from wcirs_core.media.video import is_video

_WEB_COPY_DIRECTORY = "ihe_pdi"  # on a patient disc, JPEG copies of the DICOM images
_VIEWER_SUFFIXES = (".css", ".dll", ".exe", ".jar", ".js")
_ARTWORK_SAMPLE_COUNT = 8
_MAX_COVER_STILLS = 3  # beside a DICOM study, up to this many are disc artwork


class Omission(NamedTuple):
    """A part of a recording that is not imported."""

    message: str
    study_uid: str = ""
    """The UID of the DICOM study that the part belongs to, if known."""


class FileSelection(NamedTuple):
    """Files that belong together, unless their DICOM attributes differ."""

    path: Path
    """The file or directory that gives the recording its name."""
    files: list[Path]
    ignored_files: list[Path]
    """DICOM documents and artwork."""
    omissions: list[Omission]


def select_files(path: Path, check_interrupt: Callable[[], None]) -> list[FileSelection]:
    """Return the selection at `path`, or several if its subdirectories may be different exams."""
    if path.is_file():
        if is_dicomdir(path):
            return _select_in_directory(path.parent, check_interrupt)
        if _is_dicom_document(path):
            return [FileSelection(path, [], [path], [])]
        return [FileSelection(path, [path], [], [])]
    _require_directory(path)
    return _select_in_directory(path, check_interrupt)


def find_stills(paths: Iterable[Path]) -> list[Path]:
    """Return the files named, and the stills at any depth within the directories named."""
    stills = []
    for path in paths:
        if path.is_file():
            stills.append(path)
            continue
        _require_directory(path)
        if not (files := list(filter(is_still, _list_visible_files(path)))):
            raise _create_empty_directory_error(path)
        stills += _sort_naturally(files)
    return stills


def sort_by_name(files: Iterable[Path]) -> list[Path]:
    """Return the distinct `files` in natural order (2 before 10)."""
    return _sort_naturally({file.resolve(): file for file in files}.values())


def _sort_naturally(files: Iterable[Path]) -> list[Path]:
    return natsorted(files, alg=ns.PATH | ns.IGNORECASE)


def _require_directory(path: Path) -> None:
    if not path.is_dir():
        raise NotFoundError(f"There is no file or folder at {path}.")


def _create_empty_directory_error(directory: Path) -> InvalidInputError:
    return InvalidInputError(f"The folder {directory} holds no pictures that can be read.")


def _list_visible_files(directory: Path) -> list[Path]:
    """Return the files at any depth, except hidden ones such as the "._" files of macOS."""
    depth = len(directory.parts)
    paths = (
        path
        for path in directory.rglob("*")
        if not any(part[0] == "." for part in path.parts[depth:])
    )
    return sorted(filter(Path.is_file, paths), key=str)


def _is_dicom_document(path: Path) -> bool:
    if not is_dicom(path):
        return False
    from wcirs_core.media.dicom import is_dicom_document  # pydicom is slow to import

    return is_dicom_document(path)


class _Inventory:
    """The files at any depth within a directory, by type."""

    def __init__(self, directory: Path, check_interrupt: Callable[[], None]) -> None:
        files = _list_visible_files(directory)
        self.dicomdirs = list(filter(is_dicomdir, files))
        self.dicom_files: list[Path] = []
        self.media_by_directory: dict[Path, list[Path]] = defaultdict(list)
        """Videos and stills that are not DICOM."""
        self.ignored_files: list[Path] = []
        self.other_files: list[Path] = []
        listed_files, self.missing_files = _resolve_dicomdirs(self.dicomdirs, files)
        for file in files:
            check_interrupt()
            if not is_dicomdir(file):
                self._get_category(file, file in listed_files).append(file)
        self._directory = directory
        self._viewer_directories = {
            self._get_top_level_name(file)
            for file in self.other_files
            if file.suffix.lower() in _VIEWER_SUFFIXES
        } | {_WEB_COPY_DIRECTORY}
        self._ignore_artwork()

    def _get_top_level_name(self, file: Path) -> str:
        return file.relative_to(self._directory).parts[0].casefold()

    def _get_category(self, file: Path, is_listed: bool) -> list[Path]:
        suffix = file.suffix.lower()
        if is_still(file) or (suffix in file_types.VIDEO_SUFFIXES and not is_dicom(file)):
            return self.media_by_directory[file.parent]
        if is_listed or suffix == ".dcm" or is_dicom(file):
            return self.ignored_files if _is_dicom_document(file) else self.dicom_files
        return self.other_files

    def _ignore_artwork(self) -> None:
        remaining = {
            directory: recorded_files
            for directory, files in self.media_by_directory.items()
            if (recorded_files := self._drop_artwork(directory, files))
        }
        if remaining or self.dicom_files or self.missing_files or self._has_proprietary_recording():
            for directory, files in self.media_by_directory.items():
                self.ignored_files += set(files).difference(remaining.get(directory, ()))
            self.media_by_directory = remaining

    def _has_proprietary_recording(self) -> bool:
        return any(
            file.suffix.lower() in file_types.PROPRIETARY_SUFFIXES for file in self.other_files
        )

    def _drop_artwork(self, directory: Path, files: list[Path]) -> list[Path]:
        files = [
            file for file in files if not (is_still(file) and file_types.has_artwork_name(file))
        ]
        if not (stills := list(filter(is_still, files))):
            return files
        is_beside_dicomdir = any(dicomdir.parent == directory for dicomdir in self.dicomdirs)
        is_disc_content = bool(self.dicom_files) and (
            self._get_top_level_name(stills[0]) in self._viewer_directories
            or (is_beside_dicomdir and len(stills) <= _MAX_COVER_STILLS)
        )
        # One dark or blank capsule image can resemble artwork, so stills are classified together.
        sample = stills[:: len(stills) // _ARTWORK_SAMPLE_COUNT + 1]
        if is_disc_content or all(map(file_types.is_artwork, sample)):
            return [file for file in files if not is_still(file)]
        return files


def _resolve_dicomdirs(
    dicomdirs: Sequence[Path], files: Sequence[Path]
) -> tuple[set[Path], dict[str, list[Path]]]:
    """Return the `files` that `dicomdirs` list, and the missing ones by their study's UID."""
    listed_files: set[Path] = set()
    missing_files: dict[str, list[Path]] = defaultdict(list)
    if dicomdirs:
        from wcirs_core.media.dicom import read_dicomdir  # pydicom is slow to import

        files_by_key = {tuple(map(normalise_disc_name, file.parts)): file for file in files}
        for dicomdir in dicomdirs:
            for components, study_uid in read_dicomdir(dicomdir).items():
                path = dicomdir.parent.joinpath(*components)
                if file := files_by_key.get(tuple(map(normalise_disc_name, path.parts))):
                    listed_files.add(file)
                else:
                    missing_files[study_uid].append(path)
    return listed_files, missing_files


def _select_in_directory(
    directory: Path, check_interrupt: Callable[[], None]
) -> list[FileSelection]:
    inventory = _Inventory(directory, check_interrupt)
    groups = _group_files(directory, inventory)
    if not groups:
        for file in inventory.other_files:
            file_types.reject_proprietary_format(file)
        raise _create_empty_directory_error(directory)
    omissions = [
        Omission(f"the disc lacks {_format_files(files)}, listed in its DICOMDIR", study_uid)
        for study_uid, files in inventory.missing_files.items()
    ]
    if any(file.parent == directory for file in chain(inventory.dicomdirs, *groups)):
        # Other directories may hold other patients' exams; only DICOM identifies the patient.
        if unselected_files := [file for files in groups[1:] for file in files]:
            names = _format_files(unselected_files)
            omissions.append(Omission(f"the scan omits {names}, in another folder"))
        groups = groups[:1]
    return [
        FileSelection(
            directory if len(groups) == 1 else files[0].parent,
            files,
            inventory.ignored_files,
            [*omissions, *_find_unreadable_parts(files, inventory.other_files, len(groups) == 1)],
        )
        for files in groups
    ]


def _group_files(directory: Path, inventory: _Inventory) -> list[list[Path]]:
    """Return all DICOM as one group and each other directory as another, the main group first."""
    media_by_directory = dict(inventory.media_by_directory)
    dicom_files = list(inventory.dicom_files)
    for dicom_directory in {file.parent for file in inventory.dicom_files}:
        dicom_files += media_by_directory.pop(dicom_directory, [])
    top_level_files = media_by_directory.pop(directory, [])
    is_cover = len(top_level_files) <= _MAX_COVER_STILLS and all(map(is_still, top_level_files))
    groups = [dicom_files, top_level_files]
    if dicom_files and not (is_cover or inventory.dicomdirs):
        # The DICOM may be a few key images beside an exported video.
        groups.sort(key=lambda files: -sum(file.stat().st_size for file in files))
    return list(filter(None, [*groups, *media_by_directory.values()]))


def _find_unreadable_parts(
    files: Sequence[Path], other_files: Sequence[Path], is_only_recording: bool
) -> Iterator[Omission]:
    """Yield omissions for the `other_files` that seem to continue the recording in `files`."""
    if not other_files:
        return
    directories = {file.parent for file in files}
    base_names = set(map(_get_base_name, files))
    name_patterns = set(map(_mask_digits, base_names))

    def is_part(file: Path) -> bool:
        suffix, base_name = file.suffix.lower(), _get_base_name(file)
        if suffix in file_types.UNSUPPORTED_VIDEO_SUFFIXES:
            return is_only_recording or file.parent in directories
        if suffix in file_types.UNSUPPORTED_STILL_SUFFIXES:
            return file.parent in directories and not file_types.has_artwork_name(file)
        if suffix in file_types.SIDECAR_SUFFIXES or base_name in base_names:
            return False
        return file.parent in directories and (
            _mask_digits(base_name) in name_patterns or is_video(file)
        )

    parts_by_suffix: dict[str, list[Path]] = defaultdict(list)
    for file in filter(is_part, other_files):
        parts_by_suffix[file.suffix.lower()].append(file)
    for suffix, parts in parts_by_suffix.items():
        is_proprietary = suffix in file_types.PROPRIETARY_SUFFIXES
        cause = "in PillCam's closed format" if is_proprietary else "of an unsupported file type"
        yield Omission(f"the scan omits {_format_files(parts)}, {cause}")


def _get_base_name(file: Path) -> str:
    """Return the name up to its first suffix that is not a number, as a UID's components are."""
    return re.split(r"\.(?=\d*[a-z])", file.name.casefold(), maxsplit=1)[0]


def _mask_digits(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _format_files(files: Sequence[Path]) -> str:
    remainder = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
    return format_file_name(_sort_naturally(files)[0]) + remainder
