"""Divide the paths that a user gives into recordings, each of one study of one patient."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from wcirs_core.errors import InvalidInputError, WcirsError
from wcirs_core.files import format_file_name
from wcirs_core.formatting import format_count
from wcirs_core.media.clip import Clip
from wcirs_core.media.discovery import FileSelection, select_files, sort_by_name
from wcirs_core.media.file_types import is_dicom, is_dicomdir
from wcirs_core.media.identifiers import DicomIdentifiers, merge_identifiers
from wcirs_core.media.images import ImageReader
from wcirs_core.media.ordering import normalise_timezones
from wcirs_core.media.sources import open_clips

MAX_FRAME_COUNT = 10_000_000
_MAX_STUDY_DAYS = 7  # between the Study Dates in the files of one study


@dataclass(frozen=True, eq=False)
class Recording:
    """The files of one exam."""

    name: str
    clips: Sequence[Clip]
    """In order of file name."""
    ignored_files: Sequence[Path] = ()
    """DICOM documents and artwork that were among the paths."""
    omissions: Sequence[str] | None = None
    """A message for each part that is not in `clips`; None if no directory was searched."""

    @property
    def description(self) -> str:
        """The name, patient and study, which distinguish it from other recordings."""
        identifiers = get_identifiers(self.clips)
        clip = next((clip for clip in self.clips if clip.identifiers), self.clips[0])
        details = (
            clip.patient.name,
            clip.patient.identifier and f"ID {clip.patient.identifier}",
            f"born {clip.patient.birth_date}" if clip.patient.birth_date else "",
            f"exam of {clip.exam_date}" if clip.exam_date else "",
            identifiers.study_description,
            format_count(len(self.clips), "file"),
        )
        return f"{self.name}\n{'; '.join(filter(None, details))}"


class MultipleRecordingsError(InvalidInputError):
    """The paths that were given as one exam hold several."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        has_dicom = any(clip.identifiers for recording in recordings for clip in recording.clips)
        cause = (
            "different patients or studies" if has_dicom else "several folders of images or videos"
        )
        super().__init__(
            f"The paths hold {len(recordings):,} exams ({cause}); "
            "add --each to import them separately, or name the files of one."
        )
        self.recordings = recordings


def find_recording(
    paths: Sequence[Path], check_interrupt: Callable[[], None] = lambda: None
) -> Recording:
    """Return `paths` as one recording, or raise MultipleRecordingsError."""
    recordings = find_recordings(paths, check_interrupt)
    if len(recordings) > 1:
        raise MultipleRecordingsError(recordings)
    return recordings[0]


def find_recordings(
    paths: Sequence[Path], check_interrupt: Callable[[], None] = lambda: None
) -> list[Recording]:
    """Return `paths` as one recording, or as several if their content shows them to be."""
    if not paths:
        raise InvalidInputError("An exam needs at least one file.")
    selections_by_path = [
        select_files(path, check_interrupt) for path in _drop_disc_siblings(paths)
    ]
    groups = [[selection for (selection, *others) in selections_by_path if not others]]
    groups += [[part] for parts in selections_by_path if len(parts) > 1 for part in parts]
    return [
        recording
        for group in groups
        if group
        for recording in _open_selections(group, check_interrupt)
    ]


def split_paths(paths: Sequence[Path]) -> list[list[Path]]:
    """Group `paths` for `--each`: one path in each group, unless they hold several DICOM studies.

    Then the paths that hold files of the same study form one group.
    """
    paths = _drop_disc_siblings(paths)
    dicom_paths: dict[Path, list[Clip]] = {}
    for path in paths if len(paths) > 1 else ():
        with suppress(WcirsError, OSError):  # the import of the path reports it
            selections = select_files(path, lambda: None)
            files = [file for selection in selections for file in selection.files]
            if all(map(is_dicom, files)):
                dicom_paths[path] = open_clips(files)
    if len(group_by_study(chain.from_iterable(dicom_paths.values()))) < 2:
        return [[path] for path in paths]
    groups = _link_paths_by_study(dicom_paths)
    return [groups.get(path, [path]) for path in paths if groups.get(path, [path])[0] == path]


def _link_paths_by_study(clips_by_path: dict[Path, list[Clip]]) -> dict[Path, list[Path]]:
    """Map each path to those that hold files of the same studies, itself included."""
    paths_by_file = {clip.path: path for path, clips in clips_by_path.items() for clip in clips}
    groups = {path: [path] for path in clips_by_path}
    for study in group_by_study(chain.from_iterable(clips_by_path.values())):
        linked_groups = {
            id(group): group for group in (groups[paths_by_file[clip.path]] for clip in study)
        }
        merged = list(chain.from_iterable(linked_groups.values()))
        groups.update(dict.fromkeys(merged, merged))
    return groups


def require_readable(recordings: Sequence[Recording]) -> None:
    """Raise the error that an import would raise later if `recordings` hold no image."""
    next(iter(ImageReader([clip for recording in recordings for clip in recording.clips])))


def get_identifiers(clips: Iterable[Clip]) -> DicomIdentifiers:
    """Return the merged DICOM identifiers of `clips`. Absent values are empty."""
    return merge_identifiers(clip.identifiers for clip in clips if clip.identifiers)


def group_by_study(clips: Iterable[Clip]) -> list[list[Clip]]:
    """Group the DICOM files among `clips` so that no two in a group contradict each other."""
    clips_by_identity: dict[DicomIdentifiers, list[Clip]] = defaultdict(list)
    for clip in clips:
        if clip.identifiers is not None:
            clips_by_identity[clip.identifiers].append(clip)
    studies_by_uid: dict[str, list[tuple[DicomIdentifiers, list[Clip]]]] = defaultdict(list)
    # The most complete first, so that a file without a name cannot link two patients.
    for identity in sorted(clips_by_identity, key=lambda identity: identity.count("")):
        studies, new_clips = studies_by_uid[identity.study_uid], clips_by_identity[identity]
        matches = [
            index
            for index, (known_identity, known_clips) in enumerate(studies)
            if _is_same_study(known_identity, identity)
            and _is_close_in_date(known_clips[0], new_clips[0])
        ]
        if len(matches) == 1:
            known_identity, known_clips = studies[matches[0]]
            known_clips += new_clips
            studies[matches[0]] = merge_identifiers([known_identity, identity]), known_clips
        else:
            studies.append((identity, new_clips))
    return [study_clips for studies in studies_by_uid.values() for _, study_clips in studies]


def _drop_disc_siblings(paths: Sequence[Path]) -> list[Path]:
    """Remove the siblings of a DICOMDIR, which covers them. A shell adds them for "disc/*"."""
    discs = {path.parent for path in paths if is_dicomdir(path)}
    return [path for path in paths if path.parent not in discs or is_dicomdir(path)]


def _is_same_study(first: DicomIdentifiers, second: DicomIdentifiers) -> bool:
    """Return whether all attributes that both have agree. A patient ID may be a placeholder."""
    pairs = zip(_get_comparable_values(first), _get_comparable_values(second), strict=True)
    return all(left == right for left, right in pairs if left and right)


def _get_comparable_values(identity: DicomIdentifiers) -> list[str]:
    family_name, given_name, *_ = [*identity.patient_name.lstrip("=").split("=")[0].split("^"), ""]
    values = (
        re.sub(r"[\W_]", "", family_name + given_name),
        *(identity.patient_id, identity.patient_id_issuer, identity.birth_date),
        *(identity.sex, identity.accession_number),
    )
    return [value.strip().casefold() for value in values]


def _is_close_in_date(first: Clip, second: Clip) -> bool:
    if not (first.exam_date and second.exam_date):
        return True
    has_study_uid = first.identifiers is not None and bool(first.identifiers.study_uid)
    return abs(first.exam_date - second.exam_date).days <= (_MAX_STUDY_DAYS if has_study_uid else 1)


def _open_selections(
    selections: Sequence[FileSelection], check_interrupt: Callable[[], None]
) -> list[Recording]:
    files = sort_by_name(file for selection in selections for file in selection.files)
    if not files:
        name = format_file_name(selections[0].path)
        raise InvalidInputError(f"{name} is a DICOM file with no pictures that can be read.")
    name = format_file_name(selections[0].path.resolve() if len(selections) == 1 else files[0])
    name += f" and {len(selections) - 1:,} more" if len(selections) > 1 else ""
    parts = _split_by_study(open_clips(files, check_interrupt))
    study_uids = [get_identifiers(clips).study_uid for clips in parts]
    ignored_files = [file for selection in selections for file in selection.ignored_files]
    omissions = [omission for selection in selections for omission in selection.omissions]
    has_directory = any(selection.path.is_dir() for selection in selections)
    recordings = []
    for study_number, (clips, study_uid) in enumerate(zip(parts, study_uids, strict=True), 1):
        frame_count = sum(clip.expected_frame_count for clip in clips)
        if frame_count > MAX_FRAME_COUNT:
            raise InvalidInputError(
                f"{name} has {frame_count:,} frames, over the limit of {MAX_FRAME_COUNT:,}."
            )
        messages = [
            message
            for message, omitted_uid in omissions
            if not omitted_uid or omitted_uid == study_uid or omitted_uid not in study_uids
        ]
        recordings.append(
            Recording(
                name if len(parts) == 1 else _create_part_name(selections, clips, study_number),
                normalise_timezones(clips),
                ignored_files,
                messages if has_directory else None,
            )
        )
    return recordings


def _create_part_name(
    selections: Sequence[FileSelection], clips: Sequence[Clip], study_number: int
) -> str:
    """Name one of several studies without naming another patient's file."""
    if len(selections) == 1:
        return f"{format_file_name(selections[0].path.resolve())}, study {study_number}"
    remainder = f" and {len(clips) - 1:,} more" if len(clips) > 1 else ""
    return format_file_name(clips[0].path) + remainder


def _split_by_study(clips: list[Clip]) -> list[list[Clip]]:
    """Return the clips of each study. `clips` and each result are in order of file name."""
    studies = group_by_study(clips)
    if len(studies) < 2:
        return [clips]
    directories = [{clip.path.parent for clip in study} for study in studies]
    unassigned: dict[Path, list[Clip]] = defaultdict(list)
    for clip in clips:
        if clip.identifiers is None:
            siblings = [
                study
                for study, study_directories in zip(studies, directories, strict=True)
                if clip.path.parent in study_directories
            ]
            # A file that names no patient joins a study only if no other is in its directory.
            (siblings[0] if len(siblings) == 1 else unassigned[clip.path.parent]).append(clip)
    indices = {clip.path: index for index, clip in enumerate(clips)}
    parts = [sorted(part, key=lambda clip: indices[clip.path]) for part in studies]
    return [*sorted(parts, key=lambda part: indices[part[0].path]), *unassigned.values()]
