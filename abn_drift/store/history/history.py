"""Opens the history, checks and upgrades its version, and begins its transactions."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from ... import __version__
from ...atomic import PRIVATE_FILE, sync
from . import version_1
from .blobs import BlobQueries
from .database import FILE, NEW_FILE, Database
from .feeds import FeedQueries
from .files import FileQueries
from .incidents import IncidentQueries
from .networks import NetworkQueries
from .outbox import OutboxQueries
from .pictures import ThumbnailQueries, TrainingFrameQueries
from .readings import ReadingQueries
from .requests import RequestQueries
from .stretches import StretchQueries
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
    patience : float, default=60
        The seconds for which a statement waits for another connection's transaction.

    Attributes
    ----------
    folder : Path
    feeds, networks, files, training_frames, thumbnails, blobs, readings, stretches, incidents, outbox,
    requests
        The named queries on each subject.
    """

    def __init__(self, folder: Path, create: bool = False, patience: float = 60) -> None:
        self.folder = folder
        self._path = folder / FILE
        if create and not self._path.exists():
            _create(self._path)
        self._db = self._connect(patience)
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise
        self.feeds = FeedQueries(self._db)
        self.networks = NetworkQueries(self._db)
        self.files = FileQueries(self._db)
        self.training_frames = TrainingFrameQueries(self._db)
        self.thumbnails = ThumbnailQueries(self._db)
        self.blobs = BlobQueries(self._db)
        self.readings = ReadingQueries(self._db)
        self.stretches = StretchQueries(self._db)
        self.outbox = OutboxQueries(self._db)
        self.incidents = IncidentQueries(self._db, self.outbox)
        self.requests = RequestQueries(self._db)

    def __enter__(self) -> History:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._db.close()
        if _shows_damage(error):
            raise self._damaged(error) from error

    def require_whole(self) -> None:
        """Read the whole file, and raise a `ValueError` if its structure is damaged."""
        found = self._db.value("PRAGMA quick_check(1)")
        if found != "ok":
            raise self._damaged(found.splitlines()[-1])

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
            self._db.set_setting("written_by", __version__)

    def copy_to(self, folder: Path) -> None:
        """Write the history, as it stands at one moment, to a folder that has none."""
        (folder / FILE).touch(PRIVATE_FILE)
        self._db.copy_to(folder / FILE)

    @property
    def version(self) -> int:
        """The version of the history's tables."""
        return self._db.value("PRAGMA user_version")

    @property
    def written_by(self) -> str | None:
        """The version of abn-drift that last held the state folder. A history of version 1 has none."""
        return self._db.setting("written_by")

    @property
    def config_problem(self) -> str | None:
        """Why the running `watch` has not taken up the last edit of its config, if it has not."""
        return self._db.setting("config problem")

    @config_problem.setter
    def config_problem(self, problem: str | None) -> None:
        self._db.set_setting("config problem", problem)

    def _connect(self, patience: float) -> Database:
        try:
            size = self._path.stat().st_size
        except (FileNotFoundError, NotADirectoryError):
            raise FileNotFoundError(
                f"Expected the state folder of watch or of a server, got {self._path.parent}."
            ) from None
        except PermissionError:
            size = None
        if size is None or not _may(os.R_OK, self._path):
            raise PermissionError(
                f"Expected a history that this user may read, but {self._path} is private. Run the command "
                "as the folder's owner."
            )
        if size == 0:  # SQLite would take it for a new one, and delete its log.
            raise self._damaged("the file is empty")
        # Even to read, SQLite needs a write-ahead log beside the file. If none is there, nobody is writing,
        # so a folder in which no log can be made is safely read as immutable.
        has_log = self._path.with_name(f"{FILE}-wal").exists()
        is_immutable = not has_log and not _may(os.W_OK, self._path.parent)
        return Database(self._path, patience, is_immutable)

    def _damaged(self, cause: object) -> ValueError:
        return ValueError(
            f"Expected a whole history in {self._path}, but it is damaged: {cause}. Nothing has been "
            "deleted. Restore the whole folder from a backup, or start afresh in a new state folder."
        )

    def _prepare(self) -> None:
        try:
            self._require_known_version()
        except sqlite3.DatabaseError as error:
            if _shows_damage(error):
                raise self._damaged(error) from error
            raise
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._db.execute("PRAGMA temp_store = MEMORY")  # A reader may have nowhere to write.

    def _require_known_version(self) -> None:
        found = self.version
        mismatch = f"Expected a history of version 1 to {VERSION} in {self._path}, got {found}."
        if found > VERSION:
            raise ValueError(f"{mismatch} Upgrade abn-drift.")
        if found < 1:
            raise ValueError(f"{mismatch} Choose another folder.")


def _create(path: Path) -> None:
    """Make an empty history that only its owner may read. It gets its name once it is whole."""
    new = path.with_name(NEW_FILE)
    for leftover in path.parent.glob(f"{NEW_FILE}*"):
        leftover.unlink()
    new.touch(PRIVATE_FILE)
    with closing(Database(new, timeout=0)) as database:
        database.execute_script(f"BEGIN; {TABLES} PRAGMA user_version = {VERSION}; COMMIT;")
        database.set_setting("written_by", __version__)
        database.execute("PRAGMA journal_mode = WAL")  # Readers then never hold up the writer.
    new.replace(path)
    sync(path.parent)


def _shows_damage(error: BaseException | None) -> bool:
    """Return whether an error says that the file is malformed.

    Python raises `DatabaseError` itself for that, and a subclass of it for each of SQLite's other errors.
    """
    return type(error) is sqlite3.DatabaseError


def _may(access: int, path: Path) -> bool:
    return os.access(path, access, effective_ids=os.access in os.supports_effective_ids)
