import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from wcirs_core import files
from wcirs_core.errors import StorageError
from wcirs_core.library import Library, erasure
from wcirs_core.media.clip import Patient


def has_text(directory, text):
    """Read in a subprocess: closing the file in this process would release SQLite's locks."""
    code = (
        "import sys, pathlib; paths = pathlib.Path(sys.argv[1]).glob('library.sqlite*');"
        "print(any(sys.argv[2].encode() in path.read_bytes() for path in paths))"
    )
    output = subprocess.check_output([sys.executable, "-I", "-S", "-c", code, directory, text])
    return output.strip() == b"True"


def test_delete_exam_reports_blocked_erasure_and_resumes_it(library, exam, monkeypatch):
    monkeypatch.setattr(erasure, "ERASURE_TIMEOUT_SECONDS", 0)
    library.set_details(exam, Patient("Zzyzx"), None)
    with closing(sqlite3.connect(library.directory / "library.sqlite")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM exams").fetchall()
        with pytest.raises(StorageError, match=r"library\.sqlite"):
            library.delete_exam(exam)
        Library().close()
        assert has_text(library.directory, "Zzyzx")
        reader.rollback()
        Library().close()
        assert not has_text(library.directory, "Zzyzx")
    assert list(library.directory.glob("*.erasing")) == []


def test_erase_transaction_removes_stale_row_copies(library):
    library._db.execute("PRAGMA secure_delete = OFF")  # leaves a stale copy, as rebalancing can
    with library.open_transaction():
        library._db.execute("INSERT INTO models VALUES ('a', 'Zzyzx' || zeroblob(99)), ('b', '')")
    with library.open_erase_transaction():
        library._db.execute("DELETE FROM models WHERE sha256 = 'a'")
    assert not has_text(library.directory, "Zzyzx")


def test_open_database_enables_full_sync_and_disables_automatic_checkpoints(library):
    expected = {"fullfsync": 1, "synchronous": 2, "wal_autocheckpoint": 0}
    actual = {name: library._db.execute(f"PRAGMA {name}").fetchone()[0] for name in expected}
    assert actual == expected


def test_open_transaction_bounds_wal_and_checkpoints_under_write_lock(library, monkeypatch):
    connect, lock_states = sqlite3.connect, []

    def record_lock_state(statement):
        if "wal_checkpoint(" in statement:
            lock_states.append(is_write_locked())

    def is_write_locked():
        with closing(connect(library.directory / "library.sqlite", timeout=0)) as writer:
            try:
                writer.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False

    def connect_with_trace(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(record_lock_state)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_trace)
    for index in range(12):
        with library.open_transaction():
            library._db.execute("INSERT INTO models VALUES (?, zeroblob(1 << 20))", [index])
        assert (library.directory / "library.sqlite-wal").stat().st_size < 6 << 20
    assert lock_states in ([True] * 2, [True] * 3)


@pytest.mark.parametrize(("platform", "expected_mode"), [("win32", 0o777), ("linux", 0o700)])
def test_scratch_directory_inherits_acl_on_windows(tmp_path, monkeypatch, platform, expected_mode):
    make_directory, modes = Path.mkdir, []

    def record_mode(path, mode=0o777, **options):
        modes.append(mode)
        make_directory(path, mode, **options)

    monkeypatch.setattr(Path, "mkdir", record_mode)
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform=platform))
    with files.create_scratch_directory(tmp_path):
        assert modes[0] == expected_mode
