from dataclasses import replace
from pathlib import Path

import pytest

from wcirs_core.archive.destinations import (
    Destination,
    Service,
    TlsSettings,
    load_destinations,
    save_destination,
    select_destination,
)
from wcirs_core.errors import InvalidInputError, NotFoundError, StorageError
from wcirs_core.library import Library
from wcirs_core.library.backup import back_up

DESTINATION = Destination("::1", 104, "ARCHIVE", tls=TlsSettings(Path("ca.pem")))


@pytest.mark.parametrize(
    "changes",
    [
        *({"host": host} for host in ("", "a b", "a..b", "localhost:104", "<broadcast>")),
        *({"port": port} for port in (0, 65536)),
        *({"called_aet": title} for title in ("", "  ", "A" * 17, "A\\B", "Ä")),
    ],
)
def test_destination_rejects_invalid_value(changes):
    with pytest.raises(InvalidInputError, match="got"):
        replace(DESTINATION, **changes)


def test_select_destination_never_guesses(library):
    save_destination(library, "first", DESTINATION)
    assert select_destination(library, service=Service.STORAGE) == DESTINATION
    with pytest.raises(NotFoundError):
        select_destination(library, "first", Service.WORKLIST)
    save_destination(library, "second", DESTINATION)
    with pytest.raises(InvalidInputError, match="first, second"):
        select_destination(library)


def test_save_destination_keeps_corrupt_file(library):
    path = library.directory / "destinations.json"
    path.write_text('{"first": ')
    with pytest.raises(StorageError, match=r"destinations\.json"):
        save_destination(library, "second", DESTINATION)
    assert path.read_text() == '{"first": '


def test_backup_includes_destinations(library, tmp_path):
    save_destination(library, "first", DESTINATION)
    back_up(library, tmp_path / "backup")
    with Library(tmp_path / "backup") as backup:
        assert load_destinations(backup) == {"first": DESTINATION}
