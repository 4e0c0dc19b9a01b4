"""The queries by which `abn-drift accept` talks to a running `watch`."""

from __future__ import annotations

from .database import Queries
from .records import AcceptRequest


class RequestQueries(Queries):
    """Requests to accept a feed's view, and their answers.

    The table is the same in every version of the history, so a `watch` of an earlier release answers too.
    """

    def add(self, feed: int, asked: float) -> int:
        """Add a request that was made at a Unix time, and return its id."""
        cursor = self._db.execute("INSERT INTO requests (feed, asked) VALUES (?, ?)", feed, asked)
        assert cursor.lastrowid is not None
        return cursor.lastrowid

    def get(self, request: int) -> AcceptRequest | None:
        """Return the request that has this id, or None if it has been removed."""
        return self._db.record(AcceptRequest, "SELECT * FROM requests WHERE id = ?", request)

    def unanswered(self) -> list[AcceptRequest]:
        """Return the requests that wait for an answer."""
        return self._db.records(AcceptRequest, "SELECT * FROM requests WHERE answer IS NULL")

    def answer(self, request: int, answer: str, is_refused: bool) -> None:
        """Store the answer to a request."""
        self._db.update("requests", request, {"answer": answer, "is_refused": is_refused})

    def remove(self, request: int) -> None:
        """Remove a request, whether or not it was answered."""
        self._db.execute("DELETE FROM requests WHERE id = ?", request)

    def remove_abandoned(self, asked_before: float) -> None:
        """Remove the unanswered requests that were made before a Unix time."""
        self._db.execute("DELETE FROM requests WHERE answer IS NULL AND asked < ?", asked_before)
