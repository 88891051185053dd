"""The named models of a library, and its default model."""

import filecmp
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model, is_archive, read_card_and_hash
from wcirs_core.detection.thresholds import override_threshold
from wcirs_core.domain.model_card import ModelCard
from wcirs_core.errors import InvalidInputError, InvalidStateError, NotFoundError, WcirsError
from wcirs_core.files import create_scratch_directory, stage_output
from wcirs_core.library.layout import (
    DEFAULT_MODEL_FILE,
    MODELS_DIRECTORY,
    resolve_library_directory,
)
from wcirs_core.library.library import Library
from wcirs_resources import BUNDLED_MODEL

BUNDLED_MODEL_NAME = "bundled"
_MAX_NAME_LENGTH = 60
_THRESHOLD_SUFFIX = re.compile(r"-at-\d-\d{3}$")


class RegistryEntry(NamedTuple):
    name: str
    is_default: bool
    card: ModelCard | None
    """None if its file is damaged."""
    sha256: str


class ModelRegistry:
    """Manages the files in a library's `models` directory. Read operations create no library."""

    def __init__(self, directory: Path | None = None) -> None:
        self.library_directory = resolve_library_directory(directory)
        self._directory = self.library_directory / MODELS_DIRECTORY
        self._default_name_path = self.library_directory / DEFAULT_MODEL_FILE

    def list_models(self) -> list[RegistryEntry]:
        """Return an entry for the bundled model and for each added model."""
        default, entries = self.get_default_name(), []
        for name, path in self._list_paths().items():
            try:
                entries.append(RegistryEntry(name, name == default, *read_card_and_hash(path)))
            except WcirsError:
                entries.append(RegistryEntry(name, name == default, None, ""))
        return entries

    def get_default_name(self) -> str:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self._default_name_path.read_text(encoding="utf-8", errors="replace").strip()
        return BUNDLED_MODEL_NAME

    def resolve_path(self, name_or_path: Path | str | None = None) -> Path:
        """Return the file of a model name or path, or of the default model if None.

        A `Path` is treated as a name only if no such file exists.
        """
        if isinstance(name_or_path, Path) and (
            name_or_path.is_file() or not self._has_model(str(name_or_path))
        ):
            return name_or_path
        return self._list_paths()[self._resolve_name(str(name_or_path or self.get_default_name()))]

    def load_model(self, name_or_path: Path | str | None = None) -> Model:
        return Model.load(self.resolve_path(name_or_path))

    def load_by_hash(self, sha256: str, candidate_path: Path | None = None) -> Model:
        """Load the model whose hash is `sha256`, from `candidate_path` or the registry."""
        if candidate_path and (model := self.load_model(candidate_path)).sha256 == sha256:
            return model
        for entry in self.list_models():
            if entry.sha256 == sha256:
                return self.load_model(entry.name)
        raise NotFoundError("The model that scanned this exam is not in the library; add it first.")

    def add_model(self, path: Path, name: str = "", labels: Mapping[str, str] | None = None) -> str:
        """Copy a model into the library, and return its registered name.

        The name is `name` or the file's stem, with a numeric suffix if it is in use. A model that
        is already registered keeps its name. `labels` is as for `Model.load`.
        """
        model = Model.load(path, labels)
        load_detector(model, Device.CPU)  # rejects a model that cannot run
        self._create_directory()
        with create_scratch_directory(self._directory) as scratch_directory:
            copy_path = scratch_directory / "model"
            if is_archive(path):
                shutil.copyfile(path, copy_path)  # byte for byte, to preserve its hash
            else:
                model.save(copy_path)
            for registered_name, registered_path in self._list_paths().items():
                if filecmp.cmp(copy_path, registered_path, shallow=False):
                    return registered_name
            name = self._find_unused_name(name or path.stem)
            with stage_output(self._directory / f"{name}.wcirs") as staging_path:
                copy_path.rename(staging_path).chmod(0o600)
        return name

    def add_threshold_copy(self, threshold: float, name_or_path: Path | str | None = None) -> str:
        """Add a copy of a model that has `threshold`, and return its registered name."""
        path = self.resolve_path(name_or_path)
        model = override_threshold(Model.load(path), threshold)
        original_name = _THRESHOLD_SUFFIX.sub("", path.stem)
        self._create_directory()
        with create_scratch_directory(self._directory) as scratch_directory:
            model.save(copy_path := scratch_directory / "model.wcirs")
            return self.add_model(copy_path, f"{original_name}-at-{threshold:.3f}")

    def set_default(self, name: str) -> None:
        name = self._resolve_name(name)
        read_card_and_hash(self.resolve_path(name))
        self._create_directory()
        with stage_output(self._default_name_path, replace=True) as staging_path:
            staging_path.touch(0o600)
            staging_path.write_text(name, encoding="utf-8")

    def remove_model(self, name: str) -> None:
        """Delete a model's file. Existing scans retain their findings and the model's card."""
        name = self._resolve_name(name)
        if name == BUNDLED_MODEL_NAME:
            raise InvalidInputError("The bundled model cannot be removed.")
        if name == self.get_default_name():
            raise InvalidStateError(f"{name} is the default model; choose another default first.")
        self.resolve_path(name).unlink()

    def _create_directory(self) -> None:
        Library(self.library_directory).close()  # validates the location and sets permissions
        self._directory.mkdir(0o700, exist_ok=True)

    def _list_paths(self) -> dict[str, Path]:
        added_paths = {path.stem: path for path in sorted(self._directory.glob("*.wcirs"))}
        return {BUNDLED_MODEL_NAME: BUNDLED_MODEL} | added_paths

    def _has_model(self, name: str) -> bool:
        return name.casefold() in map(str.casefold, self._list_paths())

    def _resolve_name(self, name: str) -> str:
        for registered_name in self._list_paths():
            if registered_name.casefold() == name.casefold():
                return registered_name
        raise NotFoundError(
            f"The library has no model called {name}; it has {', '.join(self._list_paths())}."
        )

    def _find_unused_name(self, requested_name: str) -> str:
        stem = "-".join(re.findall(r"\w+", requested_name))[:_MAX_NAME_LENGTH] or "model"
        names = (stem if suffix == 1 else f"{stem}-{suffix}" for suffix in count(1))
        return next(name for name in names if not self._has_model(name))
