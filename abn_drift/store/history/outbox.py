"""The queries on announcements that wait to be sent."""

from __future__ import annotations

from collections.abc import Sequence

from .database import Queries
from .records import Announcement

_TARGETS = "SELECT value FROM settings WHERE key LIKE 'target %'"


class OutboxQueries(Queries):
    """The outbox of announcements.

    An announcement is added in the transaction that opens or ends its incident, and is removed only once
    it has been sent. So a kill may repeat one, but never loses it.
    """

    def targets(self) -> list[str]:
        """Return the names of those who are told of incidents. The names hold no password."""
        return self._db.column(_TARGETS)

    def set_targets(self, names: Sequence[str]) -> None:
        """Replace the targets. What waits for an earlier one stays, in case it is named again."""
        self._db.execute("DELETE FROM settings WHERE key LIKE 'target %'")
        for place, name in enumerate(names):
            self._db.put("settings", {"key": f"target {place}", "value": name})

    def add(self, incident: str, event: str) -> None:
        """Add an announcement of an incident's event for each target."""
        for target in self.targets():
            self._db.put("announcements", {"incident": incident, "event": event, "target": target})

    def waiting_for(self, target: str) -> list[Announcement]:
        """Return the announcements that wait for a target, the oldest first."""
        return self._db.records(
            Announcement,
            "SELECT rowid AS id, * FROM announcements WHERE target = ? ORDER BY rowid",
            target,
        )

    def count_waiting(self) -> int:
        """Count the announcements that wait for the present targets."""
        return self._db.value(f"SELECT count(*) FROM announcements WHERE target IN ({_TARGETS})")

    def mark_sent(self, announcement: Announcement) -> None:
        """Remove an announcement that its target has taken."""
        self._db.execute("DELETE FROM announcements WHERE rowid = ?", announcement.id)

    def mark_failed(self, announcement: Announcement, due: float) -> None:
        """Count a failed attempt, and set the Unix time of the next."""
        self._db.execute(
            "UPDATE announcements SET attempts = attempts + 1, due = ? WHERE rowid = ?",
            due,
            announcement.id,
        )

    def make_all_due(self) -> None:
        """Let every announcement be tried again at once."""
        self._db.execute("UPDATE announcements SET due = 0")

    def is_waiting(self, incident: str) -> bool:
        """Return whether one of the present targets has yet to hear of an incident."""
        query = f"SELECT 1 FROM announcements WHERE incident = ? AND target IN ({_TARGETS})"
        return bool(self._db.value(query, incident))

    def discard(self, incident: str) -> None:
        """Remove all announcements of an incident."""
        self._db.execute("DELETE FROM announcements WHERE incident = ?", incident)
