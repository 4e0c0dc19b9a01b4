"""Reading and migrating a history of version 1.

Version 2 renames some tables and columns, adds others, and keeps no checksum of a `--detector`. The packed
state of each feed stays as it is, and `migrations.monitors` turns it into a session when it is read.
"""

from __future__ import annotations

from .blobs import checksum_of
from .database import Database
from .tables import NEW_TABLES

# The next three dictionaries are keyed by the names that the tables have in version 1.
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
# By table, each column that version 2 adds, with its type and its default.
_ADDED_COLUMNS = {
    "feeds": {
        "left_out": ("TEXT", "NULL"),
        "learnt_span": ("TEXT", "NULL"),
        "address_tag": ("TEXT", "NULL"),
        "has_video_snapshots": ("INTEGER", "0"),
        "given_name": ("TEXT", "NULL"),
        "key_frames_since": ("REAL", "NULL"),
        "takes_all_frames": ("INTEGER", "0"),
        "source_tag": ("TEXT", "NULL"),
        "normal_until": ("REAL", "NULL"),
        "timezone": ("TEXT", "NULL"),
        "network": ("INTEGER", "0"),
        "ignored": ("TEXT", "'[]'"),
        "accepted_views": ("INTEGER", "0"),
        "images_before_learning": ("INTEGER", "0"),
        "chosen_since": ("REAL", "NULL"),
        "chosen_until": ("REAL", "NULL"),
    },
    "incidents": {
        "marks": ("TEXT", "NULL"),
        "view": ("INTEGER", "NULL"),
        "is_relearnt": ("INTEGER", "0"),
        "is_held": ("INTEGER", "0"),
        "is_acknowledged": ("INTEGER", "0"),
        "announced_at": ("REAL", "NULL"),
    },
    "requests": {"action": ("TEXT", "'accept'"), "arguments": ("TEXT", "'{}'")},
    "files": {
        "digest": ("INTEGER", "NULL"),
        "is_dated": ("INTEGER", "1"),
        "missing_since": ("REAL", "NULL"),
    },
    "parts": {"checksum": ("INTEGER", "NULL")},
    "announcements": {"reason": ("TEXT", "NULL")},
}


def migrate(database: Database) -> None:
    """Turn version 1 into version 2, in the caller's transaction."""
    for table, columns in _NEW_COLUMN_NAMES.items():
        for old, new in columns.items():
            database.execute(f'ALTER TABLE {table} RENAME COLUMN "{old}" TO {new}')
    for table, added in _ADDED_COLUMNS.items():
        for name, (kind, default) in added.items():
            definition = kind if default == "NULL" else f"{kind} DEFAULT {default}"
            database.execute(f"ALTER TABLE {table} ADD COLUMN {name} {definition}")
    for old, new in _NEW_TABLE_NAMES.items():
        database.execute(f"ALTER TABLE {old} RENAME TO {new}")
    database.execute("DROP INDEX alike")
    for row in database.column("SELECT rowid FROM blobs"):
        data = database.value("SELECT data FROM blobs WHERE rowid = ?", row)
        database.execute("UPDATE blobs SET checksum = ? WHERE rowid = ?", checksum_of(data), row)
    # The frames in this table lack the signals by which a view is checked, so no session can use them.
    database.execute("DROP TABLE frames")
    for statement in NEW_TABLES:
        database.execute(statement)
    # The checksum was of the detector's saved form, which changes with the save format. A detector is
    # recognised by comparing it with the copy that every state folder holds.
    database.execute(
        "UPDATE settings SET value = '--detector' WHERE key = 'network' AND value LIKE '--detector %'"
    )
    # Version 1 decoded snapshots as video, which gives other pixels. A feed that has learnt from those
    # must keep decoding them so. A feed that was given a detector has learnt nothing from them.
    database.execute(
        "UPDATE feeds SET has_video_snapshots = images > 0 "
        "WHERE NOT EXISTS (SELECT 1 FROM settings WHERE key = 'network' AND value = '--detector')"
    )
    # Version 1 did not number the accepted views.
    database.execute("UPDATE incidents SET view = -1 WHERE accepted")
    database.execute("PRAGMA user_version = 2")


def show_as_version_2(database: Database) -> None:
    """Let this connection read version 1 under the names of version 2, without writing to the file.

    The views are temporary, and hide the tables of the same name.
    """
    for table in {*_NEW_TABLE_NAMES, *_NEW_COLUMN_NAMES, *_ADDED_COLUMNS}:
        renamed = [f'"{old}" AS {new}' for old, new in _NEW_COLUMN_NAMES.get(table, {}).items()]
        added = [f"{value} AS {name}" for name, (_, value) in _ADDED_COLUMNS.get(table, {}).items()]
        columns = ", ".join(["rowid AS rowid", "*", *renamed, *added])
        name = _NEW_TABLE_NAMES.get(table, table)
        database.execute(f"CREATE TEMP VIEW {name} AS SELECT {columns} FROM main.{table}")
    database.execute("CREATE TEMP TABLE readings (feed, time, name, value, low, high)")
    database.execute("CREATE TEMP TABLE stretches (feed, start, end, state)")
