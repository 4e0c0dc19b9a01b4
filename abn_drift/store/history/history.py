"""Opening the history, its version and its transactions."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ... import __version__
from . import version_1
from .blobs import BlobQueries
from .database import FILE, Database
from .feeds import FeedQueries
from .files import FileQueries
from .incidents import IncidentQueries
from .outbox import OutboxQueries
from .pictures import ThumbnailQueries, TrainingFrameQueries
from .readings import ReadingQueries
from .requests import RequestQueries
from .tables import TABLES, VERSION


class History:
    """One thread's connection to the history of a state folder. Use it in a `with` block.

    Opening an existing history changes nothing in it. One of version 1 can be read within a `snapshot`,
    and takes `requests`, so an earlier release's `watch` may be running on it. All else needs `upgrade`.

    Parameters
    ----------
    folder : Path
        The state folder.
    create : bool, default=False
        Whether to make an empty history if the folder has none.

    Attributes
    ----------
    feeds, files, training_frames, thumbnails, blobs, readings, incidents, outbox, requests
        The named queries on each subject.
    """

    def __init__(self, folder: Path, create: bool = False) -> None:
        self._path = folder / FILE
        if not (create or self._path.is_file()):
            raise FileNotFoundError(
                f"Expected the state folder of watch or of a server, got {folder}."
            )
        self._db = Database(self._path)
        try:
            self._prepare(create)
        except BaseException:
            self._db.close()
            raise
        self.feeds = FeedQueries(self._db)
        self.files = FileQueries(self._db)
        self.training_frames = TrainingFrameQueries(self._db)
        self.thumbnails = ThumbnailQueries(self._db)
        self.blobs = BlobQueries(self._db)
        self.readings = ReadingQueries(self._db)
        self.outbox = OutboxQueries(self._db)
        self.incidents = IncidentQueries(self._db, self.outbox)
        self.requests = RequestQueries(self._db)

    def __enter__(self) -> History:
        return self

    def __exit__(self, *error: object) -> None:
        self._db.close()

    def transaction(self) -> AbstractContextManager[None]:
        """Begin a transaction. What is written in it survives a kill whole or not at all."""
        return self._db.writing()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read the history as it stands at one moment, whatever its version and whoever writes to it.

        Within another snapshot, or a transaction, it has no effect.
        """
        if self._db.in_transaction:
            yield
            return
        with self._db.reading():
            if self.version == 1:
                version_1.show_as_version_2(self._db)
            yield

    def upgrade(self) -> None:
        """Bring the history to the present version, and record that this release writes to it.

        It is one transaction. The caller must hold the state folder's lock, since a `watch` of an earlier
        release could not go on afterwards.
        """
        with self.transaction():
            self._require_known_version()
            if self.version == 1:
                version_1.migrate(self._db)
            self._set("written_by", __version__)

    @property
    def version(self) -> int:
        """The version of the history's tables."""
        return self._db.value("PRAGMA user_version")

    @property
    def written_by(self) -> str | None:
        """The version of abn-drift that last held the state folder. A history of version 1 has none."""
        return self._get("written_by")

    @property
    def network_option(self) -> str | None:
        """The option that gave the state folder its network: "--model NAME", "--detector" or None."""
        return self._get("network")

    @network_option.setter
    def network_option(self, option: str | None) -> None:
        self._set("network", option)

    def _prepare(self, create: bool) -> None:
        try:
            if create and not self._db.value("SELECT count(*) FROM sqlite_master"):
                self._create_tables()
            self._require_known_version()
        except sqlite3.DatabaseError as error:
            raise ValueError(
                f"Expected a history in {self._path}, but: {error}. Restore or remove it."
            ) from error
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._db.execute("PRAGMA temp_store = MEMORY")  # A reader may have nowhere to write.

    def _create_tables(self) -> None:
        self._db.execute("PRAGMA journal_mode = WAL")  # Readers then never hold up the writer.
        self._db.execute_script(f"BEGIN; {TABLES} PRAGMA user_version = {VERSION}; COMMIT;")
        self._set("written_by", __version__)

    def _require_known_version(self) -> None:
        found = self.version
        mismatch = f"Expected a history of version 1 to {VERSION} in {self._path}, got {found}."
        if found > VERSION:
            raise ValueError(f"{mismatch} Upgrade abn-drift.")
        if found < 1:
            raise ValueError(f"{mismatch} Run watch on it, or choose another folder.")

    def _get(self, key: str) -> str | None:
        return self._db.value("SELECT value FROM settings WHERE key = ?", key)

    def _set(self, key: str, value: str | None) -> None:
        self._db.put("settings", {"key": key, "value": value})
