"""The announcements that wait to be sent, and the queries on them."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .database import Queries

PRINTED = "stdout"  # The target of the announcements that `watch` prints.
OPENED = "opened"  # The event of an announcement that an incident has opened.
ENDED = "ended"  # The event of an announcement that an incident has ended.
REMINDER = "reminder"  # The event of an announcement that an incident is still open.

_TARGETS = "SELECT value FROM settings WHERE key LIKE 'target %'"
_NEVER = "9e999"  # Infinity, as SQLite writes it.
_TO_BE_SENT = f"target IN ({_TARGETS}) AND due < {_NEVER}"
# SQLite gives a removed row's number to the next, so a sender checks that the row is still its own.
_SAME_ROW = "rowid = ? AND incident = ? AND event = ? AND target = ?"


@dataclass(frozen=True)
class Announcement:
    """News of an incident that waits to be sent to one target.

    Attributes
    ----------
    id : int
    incident : str
        The incident's id.
    event : str
        `OPENED`, `REMINDER` or `ENDED`.
    target : str
        `PRINTED`, or a name for a `--notify` URL that holds no password.
    attempts : int
        How often sending it has failed.
    due : float
        The Unix time before which it is not tried again. It is infinite if the target gave no answer,
        since the announcement may then have arrived.
    reason : str or None
        Why the last attempt failed.
    """

    id: int
    incident: str
    event: str
    target: str
    attempts: int
    due: float
    reason: str | None

    @property
    def is_unconfirmed(self) -> bool:
        """Whether the target gave no answer, so that it may have arrived and is not sent again."""
        return self.due == math.inf


class OutboxQueries(Queries):
    """The outbox of announcements.

    An announcement is added in the transaction that opens or ends its incident, and is removed only once
    it has been sent. So a kill may repeat one, but never loses it.
    """

    def targets(self) -> list[str]:
        """Return the names of those who are told of incidents. The names hold no password."""
        return self._db.column(_TARGETS)

    def set_targets(
        self, names: Sequence[str], by_feed: Mapping[int, Sequence[str]] | None = None
    ) -> None:
        """Replace the targets, and let every announcement be tried again at once.

        A target that has gone may only have had its address corrected. So the announcements that wait for
        it pass to the targets that are new to their feed. If that feed has no new ones, they stay.

        Parameters
        ----------
        names : sequence of str
            All the targets.
        by_feed : mapping, optional
            From a feed's id to its *route*, the targets that are told of it. A feed that is not listed
            has only `PRINTED`. By default, all targets are told of every feed.
        """
        feeds = self._db.column("SELECT id FROM feeds")
        earlier = json.loads(self._db.setting("earlier routes") or "{}")
        for feed in feeds:
            route = self._route(feed)
            # A run with no recipients leaves the last real route on record.
            if set(route) - {PRINTED}:
                earlier[str(feed)] = route
        self._db.set_setting("earlier routes", json.dumps(earlier))
        self._db.execute("DELETE FROM settings WHERE key LIKE 'target %'")
        for place, name in enumerate(names):
            self._db.set_setting(f"target {place}", name)
        self._db.set_setting("routes", None if by_feed is None else json.dumps(dict(by_feed)))
        for feed in feeds if by_feed is None else by_feed:
            self._pass_on(feed, earlier.get(str(feed), []))
        self._db.execute(f"UPDATE announcements SET due = 0 WHERE due < {_NEVER}")

    def add(self, incident: str, event: str) -> None:
        """Add an announcement of an incident's event for each target of its feed.

        A target that has yet to take earlier news of the incident gets no reminder.
        """
        query = f"SELECT target FROM announcements WHERE incident = ? AND due < {_NEVER}"
        behind = self._db.column(query, incident) if event == REMINDER else []
        feed = self._db.value("SELECT feed FROM incidents WHERE id = ?", incident)
        for target in self._route(feed):
            if target not in behind:
                self._put(incident, event, target)

    def waiting_for(self, target: str) -> list[Announcement]:
        """Return the announcements that wait for a target, the oldest first."""
        return self._db.records(
            Announcement,
            f"SELECT rowid AS id, * FROM announcements WHERE target = ? AND due < {_NEVER} ORDER BY rowid",
            target,
        )

    def count_waiting(self) -> int:
        """Count the announcements that wait for the present targets."""
        return self._db.value(f"SELECT count(*) FROM announcements WHERE {_TO_BE_SENT}")

    def failed(self) -> list[Announcement]:
        """Return the announcements that have been tried in vain, to any target, the oldest first."""
        query = "SELECT rowid AS id, * FROM announcements WHERE attempts > 0 ORDER BY rowid"
        return self._db.records(Announcement, query)

    def mark_sent(self, announcement: Announcement) -> None:
        """Remove an announcement that its target has taken."""
        self._db.execute(f"DELETE FROM announcements WHERE {_SAME_ROW}", *_row_of(announcement))

    def mark_failed(self, announcement: Announcement, due: float, reason: str) -> None:
        """Count a failed attempt, and set the Unix time of the next, which may be infinite."""
        self._db.execute(
            f"UPDATE announcements SET attempts = attempts + 1, due = ?, reason = ? WHERE {_SAME_ROW}",
            due,
            reason,
            *_row_of(announcement),
        )

    def is_waiting(self, incident: str) -> bool:
        """Return whether one of the present targets has yet to hear of an incident."""
        query = f"SELECT 1 FROM announcements WHERE incident = ? AND {_TO_BE_SENT}"
        return bool(self._db.value(query, incident))

    def discard(self, incident: str) -> None:
        """Remove all announcements of an incident."""
        self._db.execute("DELETE FROM announcements WHERE incident = ?", incident)

    def _pass_on(self, feed: int, earlier_route: Sequence[str]) -> None:
        """Move a feed's announcements from the targets that it no longer has to those that are new."""
        route = self._route(feed)
        new_targets = [name for name in route if name not in (*earlier_route, PRINTED)]
        query = (
            "SELECT announcements.rowid AS id, announcements.* FROM announcements "
            "JOIN incidents ON incident = incidents.id WHERE feed = ? ORDER BY announcements.rowid"
        )
        orphans = [x for x in self._db.records(Announcement, query, feed) if x.target not in route]
        for orphan in orphans:
            if new_targets:
                self._db.execute("DELETE FROM announcements WHERE rowid = ?", orphan.id)
            elif orphan.target in self.targets():  # That name is now another feed's alone.
                former = f"{orphan.target} (former)"
                self._db.execute(
                    "UPDATE announcements SET target = ? WHERE rowid = ?", former, orphan.id
                )
        for incident, event in dict.fromkeys((each.incident, each.event) for each in orphans):
            for name in new_targets:
                self._put(incident, event, name)

    def _route(self, feed: int) -> list[str]:
        """Return the targets that are told of a feed."""
        routes = self._db.setting("routes")
        return self.targets() if routes is None else json.loads(routes).get(str(feed), [PRINTED])

    def _put(self, incident: str, event: str, target: str) -> None:
        self._db.put("announcements", {"incident": incident, "event": event, "target": target})


def _row_of(announcement: Announcement) -> tuple[int, str, str, str]:
    return announcement.id, announcement.incident, announcement.event, announcement.target
