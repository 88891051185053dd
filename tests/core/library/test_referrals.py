import json

from sqlite_utils import Database

from wcirs_core.library import Library, schema
from wcirs_core.library.audit import audit_trail
from wcirs_core.library.layout import DATABASE_FILE
from wcirs_core.library.referrals import Referral, load_read_referral


def create_old_library(directory, indications, signed_readers):
    """Create a library from before referrals, with a read for each reader in `indications`."""
    directory.mkdir()
    with Database(directory / DATABASE_FILE) as db, db.conn:
        schema.migrations.apply(db, stop_before="add_referrals")
        db["exams"].insert({"uuid": "u", "source_hash": "h", "name": "a", "imported_at": ""})
        for read_id, (reader, indication) in enumerate(indications.items(), 1):
            db["reads"].insert({"uuid": reader, "exam": 1, "reader": reader, "started_at": ""})
            entry = {"kind": "assessment", "value": json.dumps({"indication": indication})}
            db["entries"].insert({"read": read_id, "entered_at": "", **entry})
            if reader in signed_readers:
                db["signed_reports"].insert({"read": read_id, "version": 1, "content": "{}"})


def list_indications(library):
    reads = library.list_all_reads(library.exam(1))
    return [load_read_referral(read).indication for read in reads]


def test_referral_migration_keeps_values_of_reads_until_edited(tmp_path):
    create_old_library(tmp_path / "old", {"A": "Pain", "B": "Anaemia", "C": "", "D": ""}, {"C"})
    with Library(tmp_path / "old") as library:
        exam = library.exam(1)
        assert exam.referral == Referral("Anaemia")
        library.update_referral(exam, referrer="Ward 3")
        assert list_indications(library) == ["Pain", "Anaemia", "", "Anaemia"]
        library.update_referral(exam, indication=" Melaena ")
        assert list_indications(library) == ["Melaena"] * 4
        assert library.exam(1).referral == Referral("Melaena", "", "Ward 3")
        changes = [(event.before, event.after) for event in audit_trail(library, exam)]
        assert {("Anaemia", "Melaena"), ("Pain", "Melaena")} <= set(changes)
