"""The location of a library, and of the files within it."""

import os
from pathlib import Path

from platformdirs import user_data_path

from wcirs_core.errors import InvalidInputError

DATABASE_FILE = "library.sqlite"
PREFERENCES_FILE = "preferences.json"
LETTERHEAD_FILE = "letterhead.json"
DESTINATIONS_FILE = "destinations.json"
WATCHED_DIRECTORY_FILE = "watched-directory.txt"
IMAGES_DIRECTORY = "images"
MODELS_DIRECTORY = "models"
DEFAULT_MODEL_FILE = f"{MODELS_DIRECTORY}/default.txt"
"""Contains the name of the default model."""


def resolve_library_directory(requested_directory: Path | str | None = None) -> Path:
    """Return the absolute path of `requested_directory`, else `WCIRS_LIBRARY`, else the default."""
    default_directory = user_data_path("wcirs", appauthor=False) / "library"
    directory = requested_directory or os.environ.get("WCIRS_LIBRARY") or default_directory
    try:
        return Path(directory).expanduser().absolute()
    except RuntimeError:
        raise InvalidInputError(
            f"{directory} starts with the home directory of an unknown user."
        ) from None


def get_store_path(directory: Path, source_hash: str) -> Path:
    return directory / IMAGES_DIRECTORY / f"{source_hash}.sqlite"
