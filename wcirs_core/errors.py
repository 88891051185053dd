"""The exceptions that users see, and their formatting."""

import sqlite3
import sys
import traceback


class WcirsError(Exception):
    """A failure that the user can act on. Its message is one plain sentence naming the cause."""


class InvalidInputError(WcirsError):
    """An argument or the content of an input file is malformed, ambiguous or over a limit."""


class NotFoundError(WcirsError):
    """The requested file, exam, finding, read, study or model does not exist."""


class InvalidStateError(WcirsError):
    """The operation is not permitted in the current state, such as editing a submitted read."""


class StorageError(WcirsError):
    """A library or an output file cannot be read or written."""


class ModelFileError(WcirsError):
    """A model file or checkpoint is corrupt, or describes a network that cannot be run."""


class DatasetError(WcirsError):
    """A labelled data set cannot be read, or cannot be used for the requested operation."""


class DeviceError(WcirsError):
    """The requested compute device or its runtime is unavailable or has failed."""


class UnsupportedVersionError(WcirsError):
    """A file was written in a newer format version than this program reads."""


EXPECTED_ERRORS = (WcirsError, OSError, sqlite3.DatabaseError)
"""Errors caused by the input or the environment. Any other exception is a bug."""


def require_text(text: str) -> str:
    """Return `text`, or raise InvalidInputError if it cannot be encoded as UTF-8.

    A command-line argument in another encoding contains surrogates, which SQLite cannot store.
    """
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InvalidInputError(f"{text!a} is not UTF-8 text; set the terminal to UTF-8.") from None
    return text


def format_error(error: BaseException) -> str:
    """Return one sentence that describes `error` to the user."""
    if isinstance(error, WcirsError):
        return str(error)
    if isinstance(error, OSError):
        cause = error.strerror or str(error)
        return f"{error.filename} cannot be used: {cause}." if error.filename else f"{cause}."
    if getattr(error, "sqlite_errorname", "").startswith("SQLITE_IOERR"):
        return "The library cannot be used: its disk is full or failing."
    if isinstance(error, sqlite3.DatabaseError):
        return f"The library cannot be used: {error}."
    return f"WCIRS Reader had an internal error ({type(error).__name__}: {error})."


def log_traceback(error: BaseException) -> None:
    """Print the stack and type of `error` and of its causes to standard error.

    The message is omitted: it may contain patient data, and a desktop may store standard error.
    """
    if error.__cause__:
        log_traceback(error.__cause__)
    stack = "".join(traceback.format_tb(error.__traceback__))
    print(f"Traceback (most recent call last):\n{stack}{type(error).__name__}", file=sys.stderr)
