"""Every table and column that belongs to an exam is carried, or is listed with a reason."""

import pytest

from wcirs_core.library.transfer.tables import (
    CARRIED_TABLES,
    OMITTED_COLUMNS,
    OMITTED_TABLES,
    REFERENCED_TABLES,
)


def list_references(db, table):
    query = 'SELECT "from", "table" FROM pragma_foreign_key_list(?)'
    return db.execute(query, [table]).fetchall()


def find_exam_tables(db):
    """Return the tables that refer to an exam, directly or not, by a foreign key or by a name."""
    tables = {"exams", "models"}
    while added_tables := {
        table.name
        for table in db.tables
        if table.name not in tables
        and (
            any(parent in tables for _, parent in list_references(db, table.name))
            or any(
                name.removesuffix("_uuid").removesuffix("_id") in REFERENCED_TABLES
                for name in table.columns_dict
            )
        )
    }:
        tables |= added_tables
    return tables


def list_unaccounted_names(db):
    tables = find_exam_tables(db) ^ {*CARRIED_TABLES, *OMITTED_TABLES}
    stored_columns = {
        (table, column) for table in CARRIED_TABLES for column in db.table(table).columns_dict
    }
    carried_columns = {
        (table, column) for table, carried in CARRIED_TABLES.items() for column in carried.columns
    }
    columns = stored_columns ^ {*carried_columns, *OMITTED_COLUMNS}
    return sorted([*tables, *map(".".join, columns)])


def test_transfer_accounts_for_every_exam_table_and_column(library):
    assert list_unaccounted_names(library._db) == [], (
        "List each name in wcirs_core/library/transfer/tables.py, as carried or as omitted. "
        "A column that is edited in place also needs a merge rule in details.py."
    )


@pytest.mark.parametrize(
    ("statement", "expected_name"),
    [
        ("ALTER TABLE decisions ADD COLUMN colour TEXT", "decisions.colour"),
        ("CREATE TABLE notes (parent INTEGER REFERENCES decisions)", "notes"),
        ("CREATE TABLE notes (read_uuid TEXT)", "notes"),
    ],
)
def test_schema_check_detects_addition(library, statement, expected_name):
    library._db.execute(statement)
    assert list_unaccounted_names(library._db) == [expected_name]


def test_transfer_translates_every_carried_foreign_key(library):
    references = {
        (column, parent)
        for table, carried in CARRIED_TABLES.items()
        for column, parent in list_references(library._db, table)
        if column in carried.columns
    }
    assert references == {*REFERENCED_TABLES.items(), ("model", "models")}
