"""The schema of the library database. Never edit a released migration; add a new one."""

from sqlite_utils import Database, Migrations

migrations = Migrations("library")

# AUTOINCREMENT prevents the reuse of a deleted row's ID, which a user may have recorded.
_INITIAL_SCHEMA = """
CREATE TABLE exams (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid TEXT NOT NULL UNIQUE,
    source_hash TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    patient_name TEXT NOT NULL DEFAULT '',
    patient_id TEXT NOT NULL DEFAULT '',
    birth_date TEXT,
    exam_date TEXT,
    synthetic INTEGER NOT NULL DEFAULT 0,
    imported_at TEXT NOT NULL,
    frames INTEGER NOT NULL DEFAULT 0,
    images INTEGER NOT NULL DEFAULT 0,
    expected_images INTEGER NOT NULL DEFAULT 0,
    import_finished INTEGER NOT NULL DEFAULT 0,
    recorded_clock TEXT CHECK (recorded_clock IN ('burned-in', 'dicom')),
    package INTEGER REFERENCES packages
);
CREATE TABLE clips (
    exam INTEGER NOT NULL REFERENCES exams ON DELETE CASCADE,
    number INTEGER NOT NULL,
    path BLOB NOT NULL,
    PRIMARY KEY (exam, number)
) WITHOUT ROWID;
CREATE TABLE problems (
    exam INTEGER NOT NULL REFERENCES exams ON DELETE CASCADE,
    number INTEGER NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (exam, number)
) WITHOUT ROWID;
CREATE TABLE timings (
    id INTEGER PRIMARY KEY,
    exam INTEGER NOT NULL REFERENCES exams ON DELETE CASCADE,
    timing TEXT NOT NULL,
    stated_at TEXT NOT NULL
);
CREATE INDEX timings_by_exam ON timings (exam);

CREATE TABLE models (
    sha256 TEXT PRIMARY KEY,
    card TEXT NOT NULL
);
CREATE TABLE scans (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    exam INTEGER NOT NULL REFERENCES exams ON DELETE CASCADE,
    model TEXT NOT NULL REFERENCES models,
    engine TEXT NOT NULL,
    started_at TEXT NOT NULL,
    scanned INTEGER NOT NULL DEFAULT 0,
    finished_at TEXT
);
CREATE INDEX scans_by_exam ON scans (exam);
CREATE TABLE detections (
    scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
    image INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    label TEXT NOT NULL,
    score REAL NOT NULL,
    x1 REAL NOT NULL,
    y1 REAL NOT NULL,
    x2 REAL NOT NULL,
    y2 REAL NOT NULL,
    PRIMARY KEY (scan, image, rank)
) WITHOUT ROWID;
CREATE TABLE groupings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
    threshold REAL NOT NULL
);
CREATE INDEX groupings_by_scan ON groupings (scan);

CREATE TABLE reads (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid TEXT NOT NULL UNIQUE,
    exam INTEGER NOT NULL REFERENCES exams ON DELETE CASCADE,
    reader TEXT NOT NULL,
    arm TEXT NOT NULL DEFAULT '',
    started_at TEXT NOT NULL,
    position INTEGER NOT NULL DEFAULT 0,
    displayed BLOB NOT NULL DEFAULT x'',
    active_seconds REAL NOT NULL DEFAULT 0,
    submitted_at TEXT,
    UNIQUE (exam, reader, arm)
);
CREATE TABLE findings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid TEXT NOT NULL UNIQUE,
    exam INTEGER NOT NULL REFERENCES exams ON DELETE CASCADE,
    grouping INTEGER REFERENCES groupings ON DELETE CASCADE,
    read INTEGER REFERENCES reads ON DELETE CASCADE,
    label TEXT NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    best INTEGER NOT NULL CHECK (best BETWEEN first AND last),
    score REAL,
    boxes TEXT NOT NULL,
    CHECK ((grouping IS NULL) != (read IS NULL))
);
CREATE INDEX findings_by_exam ON findings (exam);
CREATE INDEX findings_by_grouping ON findings (grouping);
CREATE INDEX findings_by_read ON findings (read);
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    read INTEGER NOT NULL REFERENCES reads ON DELETE CASCADE,
    finding INTEGER NOT NULL REFERENCES findings ON DELETE CASCADE,
    verdict TEXT NOT NULL CHECK (verdict IN ('confirmed', 'rejected', 'unsure', 'cleared')),
    label TEXT NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    best INTEGER NOT NULL CHECK (best BETWEEN first AND last),
    boxes TEXT NOT NULL,
    saurin TEXT CHECK (saurin IN ('P0', 'P1', 'P2')),
    comment TEXT NOT NULL,
    decided_at TEXT NOT NULL
);
CREATE INDEX decisions_by_read ON decisions (read, finding);
CREATE INDEX decisions_by_finding ON decisions (finding);
CREATE TABLE withdrawals (
    id INTEGER PRIMARY KEY,
    read INTEGER NOT NULL REFERENCES reads ON DELETE CASCADE,
    finding INTEGER NOT NULL REFERENCES findings ON DELETE CASCADE,
    withdrawn INTEGER NOT NULL,
    changed_at TEXT NOT NULL
);
CREATE INDEX withdrawals_by_read ON withdrawals (read, finding);
CREATE INDEX withdrawals_by_finding ON withdrawals (finding);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    read INTEGER NOT NULL REFERENCES reads ON DELETE CASCADE,
    kind TEXT NOT NULL,
    value TEXT NOT NULL,
    entered_at TEXT NOT NULL
);
CREATE INDEX entries_by_read ON entries (read, kind);
CREATE TABLE signed_reports (
    read INTEGER NOT NULL REFERENCES reads ON DELETE CASCADE,
    version INTEGER NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (read, version)
);
CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    changed_at TEXT NOT NULL,
    changed_by TEXT NOT NULL,
    exam INTEGER REFERENCES exams ON DELETE CASCADE,
    study INTEGER REFERENCES studies ON DELETE CASCADE,
    subject TEXT NOT NULL,
    field TEXT NOT NULL,
    before TEXT NOT NULL,
    after TEXT NOT NULL
);
CREATE INDEX changes_by_exam ON changes (exam);

CREATE TABLE studies (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid TEXT NOT NULL UNIQUE,
    protocol TEXT NOT NULL
);
CREATE TABLE cases (
    study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    code TEXT NOT NULL,
    exam INTEGER NOT NULL REFERENCES exams,
    proposals TEXT NOT NULL,
    PRIMARY KEY (study, code)
);
CREATE TABLE merged_reads (
    study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    assignment TEXT NOT NULL,
    place INTEGER NOT NULL,
    submitted_at TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (study, assignment, place)
);
CREATE TABLE rulings (
    id INTEGER PRIMARY KEY,
    study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    candidate TEXT NOT NULL,
    label TEXT,
    same_as TEXT
);
CREATE TABLE packages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    assignment TEXT NOT NULL UNIQUE,
    arm TEXT NOT NULL,
    manifest TEXT NOT NULL,
    reads_saved INTEGER NOT NULL DEFAULT 0
)
"""

_EXAM_EXISTS = "EXISTS (SELECT 1 FROM exams WHERE id = {})"
_READ_EXAM_EXISTS = _EXAM_EXISTS.format("(SELECT exam FROM reads WHERE id = old.read)")
_STUDY_EXISTS = "EXISTS (SELECT 1 FROM studies WHERE id = old.study)"
_APPEND_ONLY_TABLES = {
    "detections": _EXAM_EXISTS.format("(SELECT exam FROM scans WHERE id = old.scan)"),
    "findings": _EXAM_EXISTS.format("old.exam"),
    **dict.fromkeys(("decisions", "withdrawals", "entries", "signed_reports"), _READ_EXAM_EXISTS),
    **dict.fromkeys(("cases", "merged_reads", "rulings"), _STUDY_EXISTS),
    "changes": f"""coalesce(old.exam, old.study) IS NULL
        OR {_EXAM_EXISTS.format("old.exam")} OR {_STUDY_EXISTS}""",
}
"""The condition, by table, under which a row cannot be deleted: its exam or study exists."""


@migrations(name="create_tables")
def create_tables(db: Database) -> None:
    def create_abort_trigger(action: str, table: str, condition: str, message: str) -> None:
        db.execute(
            f'CREATE TRIGGER "{action} {table}: {message}" BEFORE {action} ON {table} '
            f"WHEN {condition} BEGIN SELECT RAISE(ABORT, '{message}'); END"
        )

    for statement in _INITIAL_SCHEMA.split(";"):
        db.execute(statement)
    for table, parent_exists in _APPEND_ONLY_TABLES.items():
        for action, condition in (("UPDATE", "true"), ("DELETE", parent_exists)):
            create_abort_trigger(action, table, condition, f"{table} can only be added to")
    create_abort_trigger("UPDATE", "studies", "true", "a protocol is frozen")
    locked_message = "a submitted read is locked"
    create_abort_trigger("UPDATE", "reads", "old.submitted_at NOT NULL", locked_message)
    for table in ("findings", "decisions", "withdrawals", "entries"):
        is_submitted = "(SELECT submitted_at FROM reads WHERE id = new.read) NOT NULL"
        create_abort_trigger("INSERT", table, is_submitted, locked_message)
    arm = "(SELECT arm FROM exams JOIN packages ON packages.id = package WHERE exams.id = new.exam)"
    create_abort_trigger(
        "INSERT", "scans", f"{arm} = 'unaided'", "an unaided case is never scanned"
    )


@migrations(name="add_image_manifests")
def add_image_manifests(db: Database) -> None:
    db.execute("""CREATE TABLE image_manifests (
        exam INTEGER NOT NULL REFERENCES exams ON DELETE CASCADE,
        first INTEGER NOT NULL,
        entries BLOB NOT NULL,
        PRIMARY KEY (exam, first)
    )""")


@migrations(name="add_view_columns")
def add_view_columns(db: Database) -> None:
    for column in (
        "import_version INTEGER NOT NULL DEFAULT 1",
        "view_count INTEGER NOT NULL DEFAULT 1",
        "view_mode TEXT CHECK (view_mode IN ('cameras', 'consecutive'))",
    ):
        db.execute(f"ALTER TABLE exams ADD COLUMN {column}")


@migrations(name="add_source_details")
def add_source_details(db: Database) -> None:
    db.execute("ALTER TABLE exams ADD COLUMN dicom_identifiers TEXT")
    db.execute("ALTER TABLE exams ADD COLUMN omissions TEXT NOT NULL DEFAULT '[]'")
    db.execute("""CREATE TABLE clip_orders (
        exam INTEGER PRIMARY KEY REFERENCES exams ON DELETE CASCADE,
        file_indices TEXT NOT NULL
    )""")


@migrations(name="add_referrals")
def add_referrals(db: Database) -> None:
    """Give each exam the indication and device that one of its readers entered last.

    A read overrides the exam's value if it holds another one, or if it was signed without one.
    """
    for column in ("indication", "device", "referrer"):
        db.execute(f"ALTER TABLE exams ADD COLUMN {column} TEXT NOT NULL DEFAULT ''")
    latest_entry = "(SELECT max(id) FROM entries WHERE read = reads.id AND kind = 'assessment')"
    for column in ("indication", "device"):
        value = f"json_extract(value, '$.{column}')"
        db.execute(f"ALTER TABLE reads ADD COLUMN {column} TEXT")
        db.execute(f"""UPDATE exams SET {column} = coalesce((
            SELECT {value} FROM reads JOIN entries ON entries.id = {latest_entry}
            WHERE exam = exams.id AND arm = '' AND {value} != ''
            ORDER BY entries.id DESC LIMIT 1), '')""")
        read_value = f"coalesce((SELECT {value} FROM entries WHERE id = {latest_entry}), '')"
        db.execute(f"""UPDATE reads SET {column} = {read_value}
            WHERE submitted_at IS NULL
            AND {read_value} != (SELECT {column} FROM exams WHERE id = exam)
            AND ({read_value} != '' OR id IN (SELECT read FROM signed_reports))""")


@migrations(name="add_handovers")
def add_handovers(db: Database) -> None:
    """Add the columns of a hand-over, which submits a clinical read until it is recalled."""
    for table, column in (
        ("reads", "recipient TEXT NOT NULL DEFAULT ''"),
        ("reads", "handover_note TEXT NOT NULL DEFAULT ''"),
        ("reads", "pre_read_uuid TEXT"),
        ("findings", "source_uuid TEXT"),
        ("decisions", "author TEXT"),
        ("withdrawals", "author TEXT"),
        ("entries", "author TEXT"),
    ):
        db.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    db.execute("CREATE INDEX reads_by_pre_read ON reads (pre_read_uuid)")
    trigger = '"UPDATE reads: a submitted read is locked"'
    db.execute(f"DROP TRIGGER {trigger}")
    db.execute(f"""CREATE TRIGGER {trigger} BEFORE UPDATE ON reads
        WHEN old.submitted_at NOT NULL AND (old.arm != '' OR new.submitted_at NOT NULL)
        BEGIN SELECT RAISE(ABORT, 'a submitted read is locked'); END""")


@migrations(name="add_worklist")
def add_worklist(db: Database) -> None:
    """Add the assignee and the urgency, and a revision that increases when an exam changes."""
    db.execute("ALTER TABLE exams ADD COLUMN assignee TEXT NOT NULL DEFAULT ''")
    db.execute("""ALTER TABLE exams ADD COLUMN
        urgency TEXT NOT NULL DEFAULT 'routine' CHECK (urgency IN ('routine', 'urgent'))""")
    db.execute("CREATE INDEX bleeding_findings ON findings (grouping) WHERE label = 'bleeding'")
    db.execute("""CREATE TABLE exam_revisions (
        revision INTEGER PRIMARY KEY AUTOINCREMENT,
        exam INTEGER NOT NULL UNIQUE REFERENCES exams ON DELETE CASCADE
    )""")
    db.execute("INSERT INTO exam_revisions (exam) SELECT id FROM exams")
    exam_ids = {
        **dict.fromkeys(("INSERT ON exams", "UPDATE ON exams"), "new.id"),
        **dict.fromkeys(("UPDATE ON scans", "UPDATE ON reads"), "new.exam"),
        **{f"INSERT ON {table}": "new.exam" for table in ("scans", "reads", "findings", "changes")},
        "INSERT ON groupings": "(SELECT exam FROM scans WHERE id = new.scan)",
        **{
            f"INSERT ON {table}": "(SELECT exam FROM reads WHERE id = new.read)"
            for table in ("decisions", "withdrawals", "entries", "signed_reports")
        },
    }
    for event, exam_id in exam_ids.items():
        db.execute(f"""CREATE TRIGGER "{event}: revise the exam" AFTER {event}
            WHEN {exam_id} NOT NULL BEGIN
                DELETE FROM exam_revisions WHERE exam = {exam_id};
                INSERT INTO exam_revisions (exam) VALUES ({exam_id});
            END""")


@migrations(name="add_descriptions")
def add_descriptions(db: Database) -> None:
    db.execute("ALTER TABLE decisions ADD COLUMN size_mm INTEGER")
    db.execute("ALTER TABLE decisions ADD COLUMN morphology TEXT")
    db.execute("""CREATE TABLE vocabulary (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        content TEXT NOT NULL
    )""")


@migrations(name="add_transfers")
def add_transfers(db: Database) -> None:
    db.execute("""CREATE TABLE transfers (
        id INTEGER PRIMARY KEY,
        uuid TEXT NOT NULL UNIQUE,
        exam INTEGER NOT NULL REFERENCES exams ON DELETE CASCADE,
        details TEXT NOT NULL
    )""")
    db.execute("CREATE INDEX transfers_by_exam ON transfers (exam)")


@migrations(name="add_reference_entries")
def add_reference_entries(db: Database) -> None:
    db.execute("""CREATE TABLE reference_entries (
        id INTEGER PRIMARY KEY,
        study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
        kind TEXT NOT NULL,
        content TEXT NOT NULL
    )""")
    for action, condition in (("UPDATE", "true"), ("DELETE", _STUDY_EXISTS)):
        db.execute(
            f'CREATE TRIGGER "{action} reference_entries" BEFORE {action} ON reference_entries '
            f"WHEN {condition} "
            "BEGIN SELECT RAISE(ABORT, 'reference_entries can only be added to'); END"
        )


@migrations(name="add_intake_records")
def add_intake_records(db: Database) -> None:
    db.execute("""CREATE TABLE intake_records (
        path_digest TEXT PRIMARY KEY,
        signature TEXT NOT NULL,
        exam INTEGER REFERENCES exams ON DELETE SET NULL
    )""")


@migrations(name="add_image_contexts")
def add_image_contexts(db: Database) -> None:
    db.execute("""CREATE TABLE image_contexts (
        scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
        first INTEGER NOT NULL CHECK (first >= 0),
        contexts BLOB NOT NULL CHECK (length(contexts) % 8 = 0),
        PRIMARY KEY (scan, first)
    )""")


@migrations(name="add_second_stages")
def add_second_stages(db: Database) -> None:
    for column in (
        "second_stage TEXT CHECK (second_stage IN ('pending', 'left out', 'finished'))",
        "first_stage INTEGER REFERENCES scans ON DELETE CASCADE",
    ):
        db.execute(f"ALTER TABLE scans ADD COLUMN {column}")
    db.execute("CREATE INDEX scans_by_first_stage ON scans (first_stage)")
    db.execute("""CREATE TABLE carried_findings (
        grouping INTEGER NOT NULL REFERENCES groupings ON DELETE CASCADE,
        finding INTEGER NOT NULL REFERENCES findings ON DELETE CASCADE,
        PRIMARY KEY (grouping, finding)
    ) WITHOUT ROWID""")
    db.execute("CREATE INDEX carried_findings_by_finding ON carried_findings (finding)")
