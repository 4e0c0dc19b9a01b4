"""The requests by which a command or the page talks to a running `watch`, and the queries on them."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from .database import Queries

ACCEPT = "accept"  # The action of a request that names none.


@dataclass(frozen=True)
class Request:
    """A request for an `action` on a feed, such as `ACCEPT`, with its `arguments` as JSON.

    Its `answer` is None while it waits. If it `is_refused`, the answer says why.
    """

    id: int
    feed: int
    action: str
    arguments: str
    answer: str | None
    is_refused: bool

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments, by name."""
        return json.loads(self.arguments)


class RequestQueries(Queries):
    """Requests to change a feed, and their answers.

    A request to accept fills only the columns that version 1 has, so a `watch` of that release answers too.
    """

    def add(self, feed: int, asked: float, action: str = ACCEPT, **arguments: Any) -> int:
        """Add a request that was made at a Unix time, and return its id."""
        row: dict[str, Any] = {"feed": feed, "asked": asked}
        if action != ACCEPT:
            row |= {"action": action, "arguments": json.dumps(arguments)}
        return self._db.put("requests", row)

    def get(self, request: int) -> Request | None:
        """Return the request that has this id, or None if it has been removed."""
        return self._db.record(Request, "SELECT * FROM requests WHERE id = ?", request)

    def unanswered(self) -> list[Request]:
        """Return the requests that wait for an answer."""
        return self._db.records(Request, "SELECT * FROM requests WHERE answer IS NULL")

    def answer(self, request: int, answer: str, is_refused: bool) -> None:
        """Store the answer to a request."""
        self._db.update("requests", request, {"answer": answer, "is_refused": is_refused})

    def remove(self, request: int) -> None:
        """Remove a request, whether or not it was answered."""
        self._db.execute("DELETE FROM requests WHERE id = ?", request)

    def remove_abandoned(self, asked_before: float) -> None:
        """Remove the unanswered requests that were made before a Unix time."""
        self._db.execute("DELETE FROM requests WHERE answer IS NULL AND asked < ?", asked_before)
