"""The addresses of DICOM servers, and those that are saved in a library."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from wcirs_core.errors import InvalidInputError, NotFoundError, StorageError, require_text
from wcirs_core.files import stage_output
from wcirs_core.library import Library
from wcirs_core.library.archive_records import record_destination_change
from wcirs_core.library.layout import DESTINATIONS_FILE

DEFAULT_CALLING_AET = "WCIRS"
MAX_PORT = 65535

_AE_TITLE_PATTERN = re.compile(r"(?! *$)[ -\[\]-~]{1,16}")
_HOST_PATTERN = re.compile(
    r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*(:[0-9a-fA-F.]*){2,}", re.ASCII
)


class Service(StrEnum):
    """The DICOM service for which a destination is used."""

    STORAGE = "storage"
    WORKLIST = "worklist"


@dataclass(frozen=True)
class TlsSettings:
    """The PEM files of a TLS connection. The server's certificate is always verified."""

    ca_file: Path | None = None
    """The certificate authorities to trust, or None for those of the operating system."""
    certificate_file: Path | None = None
    """The client certificate, for a server that requires one."""
    key_file: Path | None = None
    """The unencrypted private key, or None if it is in `certificate_file`."""

    def __post_init__(self) -> None:
        if self.key_file and not self.certificate_file:
            raise InvalidInputError(f"The key file {self.key_file} requires a certificate file.")


@dataclass(frozen=True)
class Destination:
    """A DICOM server. `called_aet` is its AE title, and `calling_aet` is this program's."""

    host: str
    port: int
    called_aet: str
    calling_aet: str = DEFAULT_CALLING_AET
    tls: TlsSettings | None = None
    service: Service = Service.STORAGE

    def __post_init__(self) -> None:
        if not _HOST_PATTERN.fullmatch(self.host):
            raise InvalidInputError(
                f"The host must be a host name or an IP address; got {self.host!r}."
            )
        if not 1 <= self.port <= MAX_PORT:
            raise InvalidInputError(f"The port must be from 1 to {MAX_PORT}; got {self.port}.")
        for role, title in (("called", self.called_aet), ("calling", self.calling_aet)):
            if not _AE_TITLE_PATTERN.fullmatch(title):
                raise InvalidInputError(
                    f"The {role} AE title must be 1 to 16 ASCII characters without a backslash; "
                    f"got {title!r}."
                )

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.called_aet} at {host}:{self.port}{' (TLS)' if self.tls else ''}"


_DESTINATIONS_ADAPTER = TypeAdapter(dict[str, Destination])


def load_destinations(library: Library, service: Service | None = None) -> dict[str, Destination]:
    """Return the saved destinations by name: those of `service`, or all for None."""
    path = library.directory / DESTINATIONS_FILE
    try:
        destinations = _DESTINATIONS_ADAPTER.validate_json(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (ValidationError, InvalidInputError):
        raise StorageError(
            f"{path} is not a valid list of destinations; correct or remove it."
        ) from None
    return {
        name: destination
        for name, destination in destinations.items()
        if service in (None, destination.service)
    }


def select_destination(
    library: Library, name: str | None = None, service: Service | None = None
) -> Destination:
    """Return the saved destination `name` or, for None, the only one that provides `service`."""
    destinations = load_destinations(library, service)
    kind = f"{service} destination" if service else "destination"
    if name is not None:
        if name not in destinations:
            raise NotFoundError(f"There is no saved {kind} named {name!r}.")
        return destinations[name]
    if not destinations:
        raise NotFoundError(f"There is no saved {kind}; save one, or specify a host.")
    if len(destinations) > 1:
        raise InvalidInputError(
            f"There are several saved {kind}s ({', '.join(destinations)}); specify one."
        )
    return next(iter(destinations.values()))


def save_destination(
    library: Library, name: str, destination: Destination, replace: bool = False
) -> None:
    """Save and audit `destination` as `name`. `replace` permits overwriting an existing one."""
    if not (name := require_text(name).strip()):
        raise InvalidInputError("A destination's name must not be empty.")
    with library.open_transaction():  # serialises the processes that rewrite the file
        destinations = load_destinations(library)
        if name in destinations and not replace:
            raise InvalidInputError(f"There is already a destination named {name!r}.")
        record_destination_change(library, name, destinations.get(name), destination)
        _write_destinations(library, destinations | {name: destination})


def remove_destination(library: Library, name: str) -> None:
    """Remove the saved destination `name`, and audit the removal."""
    with library.open_transaction():
        record_destination_change(library, name, select_destination(library, name), None)
        destinations = load_destinations(library)
        del destinations[name]
        _write_destinations(library, destinations)


def _write_destinations(library: Library, destinations: dict[str, Destination]) -> None:
    with stage_output(library.directory / DESTINATIONS_FILE, replace=True) as staging_path:
        staging_path.touch(0o600)
        staging_path.write_bytes(_DESTINATIONS_ADAPTER.dump_json(destinations, indent=2))
