"""Reading and migrating a history of version 1.

Version 2 renames some tables and columns, adds others, and keeps no checksum of a `--detector`. The packed
state of each feed stays as it is, and `store.history1` turns it into a session when it is read.
"""

from __future__ import annotations

from .database import Database
from .tables import NEW_TABLES

# Both are keyed by the names of version 1.
_NEW_TABLE_NAMES = {
    "lessons": "training_frames",
    "parts": "blobs",
    "pictures": "thumbnails",
}
_NEW_COLUMN_NAMES = {
    "feeds": {
        "first": "first_time",
        "learnt": "learnt_until",
        "last": "last_time",
        "forgotten": "kept_from",
        "arrived": "arrived_at",
        "next_gap": "usual_gap",
    },
    "files": {"sample": "checksum"},
}


def migrate(database: Database) -> None:
    """Turn version 1 into version 2, in the caller's transaction."""
    for table, columns in _NEW_COLUMN_NAMES.items():
        for old, new in columns.items():
            database.execute(f'ALTER TABLE {table} RENAME COLUMN "{old}" TO {new}')
    for old, new in _NEW_TABLE_NAMES.items():
        database.execute(f"ALTER TABLE {old} RENAME TO {new}")
    database.execute("ALTER TABLE feeds ADD COLUMN left_out TEXT")
    # This table holds the signals of the last few frames, which lack the view's.
    database.execute("DROP TABLE frames")
    for statement in NEW_TABLES:
        database.execute(statement)
    # The checksum was of the detector's saved form, which changes with the save format. A detector is
    # recognised by comparing it with the copy that every state folder holds.
    database.execute(
        "UPDATE settings SET value = '--detector' WHERE key = 'network' AND value LIKE '--detector %'"
    )
    database.execute("PRAGMA user_version = 2")


def show_as_version_2(database: Database) -> None:
    """Let this connection read version 1 under the names of version 2, without writing to the file.

    The views are temporary, and hide the tables of the same name.
    """
    for table, columns in _NEW_COLUMN_NAMES.items():
        renamed = ", ".join(f'"{old}" AS {new}' for old, new in columns.items())
        if table == "feeds":
            renamed += ", NULL AS left_out"
        database.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {renamed} FROM main.{table}")
    for old, new in _NEW_TABLE_NAMES.items():
        database.execute(f"CREATE TEMP VIEW {new} AS SELECT * FROM main.{old}")
