"""The container format of packages and results: a ZIP archive with uncompressed members.

An archive comes from another site and is untrusted. No member name is used as a path, no member
can be larger than the file, and each member's checksum is verified while it is read.
"""

import hmac
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

from pydantic import ValidationError

from wcirs_core.errors import InvalidInputError, UnsupportedVersionError, WcirsError
from wcirs_core.study.formats import Document

MAX_DOCUMENT_BYTES = 256 << 20
_MAC_SUFFIX = ".hmac"
DocumentT = TypeVar("DocumentT", bound=Document)

# What zipfile raises for a corrupt file. OSError comes from a seek to a negative offset.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    EOFError,
    KeyError,
    ValueError,
    RuntimeError,
    OSError,
    OverflowError,
)


def write_document(
    archive: zipfile.ZipFile,
    name: str,
    document: Document,
    exclude: set[str] | None = None,
    key: str | None = None,
) -> None:
    """Write `document` as the JSON member `name`, without the fields in `exclude`.

    With a `key`, a second member holds the message authentication code of the first.
    """
    content = document.model_dump_json(exclude=exclude).encode()
    with open_member(archive, name) as member:
        member.write(content)
    if key:
        with open_member(archive, name + _MAC_SUFFIX) as member:
            member.write(_compute_mac(content, key))


def _compute_mac(content: bytes, key: str) -> bytes:
    return hmac.new(bytes.fromhex(key), content, "sha256").hexdigest().encode()


def open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """Open the member `name` for writing, with ZipInfo's constant default timestamp."""
    return archive.open(zipfile.ZipInfo(name), "w", force_zip64=True)


class Archive:
    """A validated archive that is open for reading."""

    def __init__(self, file: IO[bytes], path: Path, description: str) -> None:
        self.path = path
        self.corruption_error = InvalidInputError(f"{path} is damaged, or is not {description}.")
        with self._translate_errors():
            self._zip = zipfile.ZipFile(file)
        members = self._zip.infolist()
        self.size = sum(member.file_size for member in members)
        if self.size > path.stat().st_size or any(
            (member.compress_type, member.compress_size) != (zipfile.ZIP_STORED, member.file_size)
            for member in members
        ):
            raise self.corruption_error

    def read_document(self, name: str, document_type: type[DocumentT]) -> DocumentT:
        """Parse and validate the JSON member `name`."""
        text = self._read_member(name)
        try:
            return document_type.model_validate_json(text)
        except ValidationError as error:
            if any(detail["loc"] == ("format",) for detail in error.errors()):
                raise UnsupportedVersionError(
                    f"{self.path} needs a newer version of WCIRS Reader."
                ) from None
            raise self.corruption_error from None
        except WcirsError:  # raised by the validation of a lesion or a reader name
            raise self.corruption_error from None

    def is_authentic(self, name: str, key: str) -> bool:
        """Return whether the member `name` is unchanged since it was written with `key`."""
        return name + _MAC_SUFFIX in self._zip.namelist() and hmac.compare_digest(
            self._read_member(name + _MAC_SUFFIX), _compute_mac(self._read_member(name), key)
        )

    def iter_chunks(self, name: str, sizes: Iterable[int]) -> Iterator[bytes]:
        """Yield consecutive chunks of the member `name`, with the given `sizes` in bytes.

        The checksum is verified only when the iterator is exhausted.
        """
        with self._translate_errors(), self._zip.open(name) as member:
            for size in sizes:
                if len(chunk := member.read(size)) != size:
                    raise self.corruption_error
                yield chunk
            if member.read(1):
                raise self.corruption_error

    def _read_member(self, name: str) -> bytes:
        with self._translate_errors():
            if self._zip.getinfo(name).file_size > MAX_DOCUMENT_BYTES:
                raise InvalidInputError(
                    f"{name} in {self.path} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MB."
                )
            return self._zip.read(name)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except _CORRUPTION_ERRORS:
            raise self.corruption_error from None


@contextmanager
def open_archive(path: Path, description: str) -> Iterator[Archive]:
    """Open `path` for reading. `description` names the expected file type in error messages."""
    with path.open("rb") as file:
        yield Archive(file, path, description)
