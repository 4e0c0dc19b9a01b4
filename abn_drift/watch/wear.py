"""How seldom a live stream's work is written down, so that it does not wear out a flash card.

A stream's frames cannot be read again, so none can count twice, and nothing is gained by storing each as it
comes. An incident is always stored at once, with the session that has found it.
"""

from __future__ import annotations

import time
from pathlib import Path

from ..images.times import DAY
from .state_folder import seconds_since_viewed

STRETCH_INTERVAL = 60  # Seconds between two records of when the stream's images came.
_COUNTS_INTERVAL = 20  # Seconds between two records of its counts and times.
# A session is large, so its next save waits for as long as this many bytes a day allow. SQLite writes all
# twice.
_SESSION_BYTES_A_DAY = 12e6
_SHORTEST_SESSION_INTERVAL = 3600  # Seconds.
# Seconds between two of its latest pictures: while a page is open, and while none is.
_PICTURE_INTERVALS = 30, 600
_VIEWER_PATIENCE = 30  # Seconds after its last refresh, for which a page counts as open.


class WritingPace:
    """Says which parts of a live stream's state are due to be written. At first all are."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._began = time.monotonic()
        self._counts_due = self._session_due = 0.0
        self._picture_at = -float("inf")

    @property
    def are_counts_due(self) -> bool:
        """Whether the feed's record is due."""
        return time.monotonic() >= self._counts_due

    @property
    def is_session_due(self) -> bool:
        """Whether the feed's session is due."""
        return time.monotonic() >= self._session_due

    @property
    def is_picture_due(self) -> bool:
        """Whether the feed's latest picture is due."""
        age = time.monotonic() - self._picture_at
        when_viewed, otherwise = _PICTURE_INTERVALS
        if age < when_viewed:
            return False
        return age >= otherwise or seconds_since_viewed(self._state) < _VIEWER_PATIENCE

    def note_counts(self) -> None:
        """Note that the record was written. At first that is due sooner, so that a new user sees it move."""
        now = time.monotonic()
        self._counts_due = now + min((now - self._began) / 2, _COUNTS_INTERVAL)

    def note_session(self, n_bytes: int) -> None:
        """Note that so many bytes of the session were written."""
        wait = max(DAY * n_bytes / _SESSION_BYTES_A_DAY, _SHORTEST_SESSION_INTERVAL)
        self._session_due = time.monotonic() + wait

    def note_picture(self) -> None:
        """Note that the latest picture was written."""
        self._picture_at = time.monotonic()
