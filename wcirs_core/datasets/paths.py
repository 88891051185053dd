"""Resolve the paths that a data set states, which are often those of its author's computer."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from wcirs_core.datasets.entries import find_split, fold_name, list_files, parse_split
from wcirs_core.domain.enums import Split
from wcirs_core.formatting import format_count

_MAX_PATH_DEPTH = 32
_ABSOLUTE_PATH = re.compile(r"[/\\]|\w+:[/\\]")  # POSIX, Windows or a URL


class PathResolver:
    """Finds the files of the data set in `root`. It lists each directory at most once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._stated_names: dict[Path, str] = {}
        self._relocated_paths: dict[Path, None] = {}

    def find_path(self, directory: Path, parts: Iterable[str]) -> Path | None:
        """Return the existing path of `parts` below `directory`, ignoring letter case."""
        for part in parts:
            names = self._list_directory(directory).get(fold_name(part), [])
            if part not in names and len(names) != 1:
                return None
            directory /= part if part in names else names[0]
        return directory

    def find_split_source(self, name: str) -> Path | None:
        """Return the directory or list file below `root` whose path is the end of `name`."""
        parts = _split_path(name)
        for suffix in _iter_suffixes(parts):
            # Without this check, a missing "test/images" would resolve to "images".
            if any(map(parse_split, parts[-2:])) and not find_split(suffix):
                break
            if path := self.find_path(self.root, suffix):
                return path
        return None

    def find_image(
        self, name: str, directories: Sequence[Path], split: Split | None = None
    ) -> Path:
        """Return the image that a label calls `name`, trying each of `directories` first.

        A stale `name` never resolves to an image in the directory of a split other than `split`,
        nor to one that has another name in the labels.
        """
        stated_paths = (directory / name.replace("\\", "/") for directory in directories)
        # Path.is_file raises an error for a name that is too long.
        if not (path := next(filter(os.path.isfile, stated_paths), None)):
            path = self._relocate_image(name, directories, split)
            self._relocated_paths[path] = None
        first_name = self._stated_names.setdefault(path, name)
        if path in self._relocated_paths and not _can_be_same_file(first_name, name):
            raise ValueError(f"both '{first_name}' and '{name}' match only the image {path}")
        return path

    def list_images(self, name: str) -> list[Path]:
        """Return the images below `root` whose file name or stem is `name`, in any letter case."""
        return self._image_index.get(fold_name(name), [])

    def get_split(self, path: Path) -> Split | None:
        """Return the split that a directory between `root` and the file `path` names, or None."""
        return find_split(Path(os.path.relpath(path.parent, self.root)).parts)

    def list_warnings(self) -> list[str]:
        """Return one warning if any image was found at a path other than the stated one."""
        if not self._relocated_paths:
            return []
        path = next(iter(self._relocated_paths))
        return [
            f"Found at another path: {format_count(len(self._relocated_paths), 'image')}, "
            f"such as '{self._stated_names[path]}' at {path}."
        ]

    def _relocate_image(self, name: str, directories: Sequence[Path], split: Split | None) -> Path:
        is_absolute = bool(_ABSOLUTE_PATH.match(name))
        is_url = "://" in name or "?d=" in name  # Label Studio's local files are "/...?d=PATH"
        parts = _split_path(unquote(name.rpartition("?d=")[2]) if is_url else name)
        expected_splits = {find_split(parts[-3:-1]), split} - {None}

        def is_in_expected_split(path: Path) -> bool:
            return not expected_splits or self.get_split(path) in (None, *expected_splits)

        for suffix in _iter_suffixes(parts):
            for directory in directories:
                path = self.find_path(directory, suffix)
                if path and path.is_file() and is_in_expected_split(path):
                    return path
        candidates = filter(is_in_expected_split, self.list_images(parts[-1]) if parts else [])
        depths = {path: _count_common_suffix(path.parts[:-1], parts[:-1]) for path in candidates}
        # The directories of a relative path are part of the data set, so they must all match.
        required_depth = max([0 if is_absolute else len(parts) - 1, *depths.values()])
        matches = [path for path, depth in depths.items() if depth == required_depth]
        if not matches:
            raise ValueError(f"there is no image '{name}'")
        if len(matches) > 1:
            raise ValueError(f"'{name}' matches both {matches[0]} and {matches[1]}")
        return matches[0]

    @cached_property
    def _image_index(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in list_files(self.root):
            index[fold_name(path.name)].append(path)
            index[fold_name(path.stem)].append(path)
        return index

    def _list_directory(self, directory: Path) -> dict[str, list[str]]:
        if directory not in self._listings:
            listing = self._listings[directory] = defaultdict(list)
            for path in directory.iterdir() if directory.is_dir() else ():
                listing[fold_name(path.name)].append(path.name)
        return self._listings[directory]


def _split_path(name: str) -> list[str]:
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")]
    return parts[-_MAX_PATH_DEPTH:]


def _can_be_same_file(first_name: str, second_name: str) -> bool:
    """Return whether one of the two stated paths is the end of the other."""
    first_parts, second_parts = _split_path(first_name), _split_path(second_name)
    common_count = _count_common_suffix(first_parts, second_parts)
    return common_count == min(len(first_parts), len(second_parts))


def _iter_suffixes(parts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield `parts` without 0, 1, 2 and so on of its leading components."""
    return (parts[start:] for start in range(len(parts)))


def _count_common_suffix(first_parts: Sequence[str], second_parts: Sequence[str]) -> int:
    pairs = zip(reversed(first_parts), reversed(second_parts), strict=False)
    matches = [fold_name(first) == fold_name(second) for first, second in pairs]
    return [*matches, False].index(False)
