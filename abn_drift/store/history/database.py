"""The connection to SQLite, which only the modules of this package use."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

FILE = "history.sqlite"
NEW_FILE = ".new-history.sqlite"  # The name of that file while it is being made.

# Any failure of the database.
HistoryError = sqlite3.Error
# A failure that may pass, such as a lock or a full disk.
HistoryUnavailable = sqlite3.OperationalError

Record = TypeVar("Record")


class Database:
    """One thread's connection. A statement outside a transaction is committed at once.

    Parameters
    ----------
    path : Path or None
        An existing file, or None for a database in memory.
    timeout : float
        The seconds for which a statement waits for another connection's transaction.
    is_immutable : bool, default=False
        Whether the file is only read, with no lock. Nobody may then be writing to it.
    """

    def __init__(self, path: Path | None, timeout: float, is_immutable: bool = False) -> None:
        uri = "file::memory:"
        if path is not None:
            uri = path.absolute().as_uri() + ("?immutable=1" if is_immutable else "?mode=rw")
        self._connection = sqlite3.connect(uri, timeout=timeout, isolation_level=None, uri=True)
        self._connection.row_factory = sqlite3.Row

    @classmethod
    def in_memory(cls, tables: str) -> Database:
        """Return a database with these tables, which is never written to a disk."""
        database = cls(None, timeout=0)
        database.execute_script(tables)
        return database

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()

    @property
    def in_transaction(self) -> bool:
        """Whether a transaction is under way."""
        return self._connection.in_transaction

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the write lock, and commit at the end, or roll back after an error."""
        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Read one state of the database. The final rollback removes any temporary views."""
        self._connection.execute("BEGIN")
        try:
            yield
        finally:
            self._connection.rollback()

    def copy_to(self, path: Path) -> None:
        """Write the database, as it stands at one moment, to another file."""
        with closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)

    def setting(self, key: str) -> str | None:
        """Return a value of the table "settings", or None if it has none of this key."""
        return self.value("SELECT value FROM settings WHERE key = ?", key)

    def set_setting(self, key: str, value: str | None) -> None:
        """Store a value in the table "settings"."""
        self.put("settings", {"key": key, "value": value})

    def execute(self, sql: str, *values: Any) -> sqlite3.Cursor:
        """Run one statement, with `values` in the places of its question marks."""
        return self._connection.execute(sql, values)

    def execute_script(self, sql: str) -> None:
        """Run several statements, outside any transaction that they do not begin themselves."""
        self._connection.executescript(sql)

    def column(self, sql: str, *values: Any) -> list[Any]:
        """Return the first column of a query's result."""
        return [row[0] for row in self.execute(sql, *values)]

    def value(self, sql: str, *values: Any) -> Any:
        """Return the first value of a query's result, or None if it has no rows."""
        return next(iter(self.column(sql, *values)), None)

    def records(self, kind: type[Record], sql: str, *values: Any) -> list[Record]:
        """Return a query's rows as instances of a dataclass, whose fields name its columns."""
        return [_as_record(kind, row) for row in self.execute(sql, *values)]

    def record(self, kind: type[Record], sql: str, *values: Any) -> Record | None:
        """Return the first of `records`, or None if there is none."""
        return next(iter(self.records(kind, sql, *values)), None)

    def put(self, table: str, row: dict[str, Any]) -> int:
        """Insert a row, given by column, in place of any that has the same unique key. Return its rowid."""
        columns = ", ".join(row)
        places = ", ".join("?" for _ in row)
        cursor = self.execute(f"REPLACE INTO {table} ({columns}) VALUES ({places})", *row.values())
        return cursor.lastrowid or 0

    def update(self, table: str, row_id: int | str, changes: dict[str, Any]) -> None:
        """Set some columns of the row that has this `id`."""
        assignments = ", ".join(f"{column} = ?" for column in changes)
        self.execute(f"UPDATE {table} SET {assignments} WHERE id = ?", *changes.values(), row_id)


class Queries:
    """The base of the classes that each hold the named queries on one subject."""

    def __init__(self, database: Database) -> None:
        self._db = database


def _as_record(kind: Any, row: sqlite3.Row) -> Any:
    """Build a dataclass from a row. Booleans, which SQLite holds as integers, are converted."""
    values = {}
    for field in fields(kind):
        value = row[field.name]
        values[field.name] = bool(value) if field.type == "bool" else value
    return kind(**values)
