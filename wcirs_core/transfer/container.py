"""The container of an exam file: a header, and a stream of individually verified messages.

Each message is preceded by its size. Without a passphrase it is followed by the SHA-256 of the
header and all messages so far; with one it is a message of libsodium's secretstream. An empty
message ends each section, so truncation is detected. Nothing is compressed.
"""

import hashlib
import struct
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from nacl import bindings, exceptions, pwhash, utils

from wcirs_core.errors import InvalidInputError, UnsupportedVersionError

FORMAT_VERSION = 1
MAX_FILE_BYTES = 200 * 10**9
MAX_MESSAGE_BYTES = 64 << 20
MIN_PASSPHRASE_LENGTH = 8

_MAGIC = b"WCIRS-EXAM\r\n"
_HEADER_FORMAT = struct.Struct("<12sH?16s24s")
_UINT32 = struct.Struct("<I")
_DIGEST_BYTES = 32
# Argon2id parameters are fixed by the format version, so a file cannot demand excessive work.
_ARGON2_PASS_COUNT = 3
_ARGON2_MEMORY_BYTES = 64 << 20


class PassphraseError(InvalidInputError):
    """An exam file is encrypted, and the passphrase is missing or wrong."""


class DamagedFileError(InvalidInputError):
    """An exam file is truncated, corrupt or of another type."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged or incomplete, or is not a transferred exam.")


class _Header(NamedTuple):
    magic: bytes
    version: int
    is_encrypted: bool
    salt: bytes
    stream_header: bytes

    def to_bytes(self) -> bytes:
        packed = _HEADER_FORMAT.pack(*self)
        return packed + _UINT32.pack(zlib.crc32(packed))


def validate_passphrase(passphrase: str) -> None:
    """Raise InvalidInputError if `passphrase` is too short to encrypt a file with."""
    if len(passphrase) < MIN_PASSPHRASE_LENGTH:
        raise InvalidInputError(
            f"A passphrase needs at least {MIN_PASSPHRASE_LENGTH} characters; "
            f"got {len(passphrase)}."
        )


def is_encrypted(path: Path) -> bool:
    """Return whether the exam file at `path` needs a passphrase."""
    with path.open("rb") as file:
        return _read_header(file, path).is_encrypted


class MessageWriter:
    """Writes the header and then messages to `file`, encrypted unless `passphrase` is None."""

    def __init__(self, file: BinaryIO, passphrase: str | None) -> None:
        self._file, self._state = file, None
        salt, stream_header = utils.random(pwhash.argon2id.SALTBYTES), b""
        if passphrase is not None:
            validate_passphrase(passphrase)
            self._state = bindings.crypto_secretstream_xchacha20poly1305_state()
            stream_header = bindings.crypto_secretstream_xchacha20poly1305_init_push(
                self._state, _derive_key(passphrase, salt)
            )
        header = _Header(_MAGIC, FORMAT_VERSION, passphrase is not None, salt, stream_header)
        file.write(header.to_bytes())
        self._digest = hashlib.sha256(header.to_bytes())

    def write_message(self, message: bytes) -> None:
        if self._state:
            frame = bindings.crypto_secretstream_xchacha20poly1305_push(self._state, message)
        else:
            self._digest.update(message)
            frame = message + self._digest.digest()
        if len(frame) > MAX_MESSAGE_BYTES:
            raise InvalidInputError(
                f"An image or a report of {len(message):,} bytes is over the limit of "
                f"{MAX_MESSAGE_BYTES >> 20} MB for a transfer."
            )
        self._file.write(_UINT32.pack(len(frame)))
        self._file.write(frame)

    def end_section(self) -> None:
        self.write_message(b"")


class MessageReader:
    """Reads the messages of `file`, which was opened from `path`."""

    def __init__(self, file: BinaryIO, path: Path, passphrase: str | None) -> None:
        self._file, self._path, self._state = file, path, None
        self._has_verified_message = False
        header = _read_header(file, path)
        self._digest = hashlib.sha256(header.to_bytes())
        if header.is_encrypted:
            if not passphrase:
                raise PassphraseError(f"{path} is encrypted, and no passphrase was given.")
            self._state = bindings.crypto_secretstream_xchacha20poly1305_state()
            bindings.crypto_secretstream_xchacha20poly1305_init_pull(
                self._state, header.stream_header, _derive_key(passphrase, header.salt)
            )

    def iter_section(self) -> Iterator[bytes]:
        """Yield the verified messages up to the next `MessageWriter.end_section`."""
        return iter(self._read_message, b"")

    def require_end_of_file(self) -> None:
        if self._file.read(1):
            raise DamagedFileError(self._path)

    def _read_message(self) -> bytes:
        (frame_size,) = _UINT32.unpack(_read_exactly(self._file, self._path, _UINT32.size))
        if frame_size > MAX_MESSAGE_BYTES:
            raise DamagedFileError(self._path)
        frame = _read_exactly(self._file, self._path, frame_size)
        if self._state is None:
            self._digest.update(message := frame[:-_DIGEST_BYTES])
            if self._digest.digest() != frame[-_DIGEST_BYTES:]:
                raise DamagedFileError(self._path)
            return message
        try:
            message, _ = bindings.crypto_secretstream_xchacha20poly1305_pull(self._state, frame)
        except exceptions.CryptoError:
            if self._has_verified_message:
                raise DamagedFileError(self._path) from None
            raise PassphraseError(
                f"The passphrase for {self._path} is wrong, or the file is damaged."
            ) from None
        self._has_verified_message = True
        return message


def _derive_key(passphrase: str, salt: bytes) -> bytes:
    # Normalised, because operating systems encode the same accented letter differently.
    password = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    key_size = bindings.crypto_secretstream_xchacha20poly1305_KEYBYTES
    return pwhash.argon2id.kdf(key_size, password, salt, _ARGON2_PASS_COUNT, _ARGON2_MEMORY_BYTES)


def _read_header(file: BinaryIO, path: Path) -> _Header:
    if (file_size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InvalidInputError(
            f"{path} has {file_size / 1e9:,.0f} GB, "
            f"which is over the limit of {MAX_FILE_BYTES / 1e9:,.0f} GB."
        )
    content = _read_exactly(file, path, _HEADER_FORMAT.size + _UINT32.size)
    header = _Header._make(_HEADER_FORMAT.unpack_from(content))
    if header.magic != _MAGIC or header.to_bytes() != content:
        raise DamagedFileError(path)
    if header.version != FORMAT_VERSION:
        raise UnsupportedVersionError(f"{path} needs a newer version of WCIRS Reader.")
    return header


def _read_exactly(file: BinaryIO, path: Path, byte_count: int) -> bytes:
    if len(content := file.read(byte_count)) != byte_count:
        raise DamagedFileError(path)
    return content
