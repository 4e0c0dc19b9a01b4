"""A feed that sends nothing for longer than its usual gaps."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import Any

from ..images import times
from ..store.history import SILENT, History
from .album import Album

_MARGIN, _YOUNG_MARGIN = 2, 24  # A feed of only a few days may not have shown its nights yet.
LEAST = 60.0  # Seconds.
# Gaps count in full for so long, which holds two weekends. Before any are known, a long weekend is usual.
_LEARNING, _UNTIL_THEN = 15 * times.DAY, 3.5 * times.DAY
_HALF_LIFE = 60 * times.DAY  # Of a gap, so that the usual one follows the length of the night.
# So many outages of about one length, within the time of learning, are the new usual.
_RECURRING = 3
AGREEING = (
    3  # Files that must bear out a leap of the clock. Fewer, at a feed's start, may be misdated.
)


def longest_usual(feed: dict[str, Any]) -> float:
    """Any longer gap is an outage, or a wrong clock."""
    return max(_UNTIL_THEN, _MARGIN * feed["next_gap"])


class Silence:
    """The usual gap is the second longest, so that one outage does not set it."""

    def __init__(self, history: History, feed: dict[str, Any], fps: float) -> None:
        self.history, self.feed, self._fps = history, feed, fps
        self._since = time.time()
        self._is_open = bool(history.open_id(feed, SILENT))

    def limit(self, is_live: bool) -> float:
        feed = self.feed
        has_gaps = feed["images"] > _RECURRING and feed["next_gap"] > 0
        is_known = is_live or (feed["learnt"] is not None and has_gaps)
        is_young = not is_live and (feed["last"] or 0) < (feed["first"] or 0) + _UNTIL_THEN
        usual = feed["next_gap"]
        return max(
            LEAST if is_known else _UNTIL_THEN,
            _MARGIN * max(usual, is_live / self._fps),
            is_young * min(_YOUNG_MARGIN * usual, times.DAY),
        )

    def is_overdue(self, is_live: bool) -> bool:
        """By this machine's clock, since the camera's may differ from it."""
        arrived = max(self.feed["arrived"] or 0, self._since if is_live else 0) or self._since
        return not self._is_open and time.time() - arrived > self.limit(is_live)

    def begin(self, problem: str | None, is_live: bool) -> None:
        feed, last = self.feed, self.feed["last"]
        start = times.from_timestamp(self._since) if last is None else last
        usual = timedelta(seconds=float(f"{feed['next_gap']:.2g}") // 1)
        words = (
            "no image has come" if last is None else "no image for far longer than its usual gaps"
        )
        words += f" of about {usual}" * bool(usual)
        incident = self.history.open_incident(
            feed,
            SILENT,
            start,
            noticed=start + self.limit(is_live),
            status="unknown",
            cause_kind=SILENT,
            cause=f"{SILENT}: {words}" + f". {(problem or '').rstrip('.')}" * bool(problem),
            action="Check the camera and its connection",
            harm="Nothing is being tested.",
            harm_level="unclear",
        )
        Album(self.history, feed["id"]).illustrate(incident, start + 1e-3)
        self._is_open = True

    def excuse(self) -> None:
        """A stream's frames were dropped while it was being learnt."""
        self._since = time.time()

    def hear(self, taken: float, is_live: bool, is_recording: bool) -> None:
        """Note an image of this time. A live stream's gaps count only while it is being watched."""
        feed = self.feed
        last = taken if feed["last"] is None else feed["last"]
        passed = max(times.between(last, taken), 0)
        outage = max(passed - longest_usual(feed), 0)
        were_misdated = outage and feed["images"] < AGREEING
        if feed["first"] is None or were_misdated:
            feed["first"], passed = taken, 0
        elif feed["learnt"] is None:  # An outage teaches nothing.
            feed["first"] += outage
        gap = passed * (not is_live)
        if gap > self.limit(is_live) and not (self._is_open or is_recording):
            self.begin(None, is_live)
        if self._is_open:
            self.history.end_incident(feed, SILENT, taken)
        if feed["arrived"] and feed["arrived"] > self._since:  # Files may come in bursts.
            gap = max(gap, time.time() - feed["arrived"])
        gaps = [feed[key] * 0.5 ** (passed / _HALF_LIFE) for key in ("next_gap", "longest_gap")]
        is_learning = not is_live and (feed["learnt"] is None or last < feed["first"] + _LEARNING)
        if is_learning or gap <= self.limit(is_live):
            gaps += [gap]
        elif self._recurs(gap, taken):
            gaps += [gap, gap]
        feed["next_gap"], feed["longest_gap"] = sorted(gaps)[-2:]
        feed["last"], feed["arrived"], self._is_open = max(last, taken), time.time(), False

    def _recurs(self, gap: float, now: float) -> bool:
        alike = (
            "SELECT count(*) FROM incidents WHERE feed = ? AND key = ? AND end > ? "
            "AND end - start BETWEEN ? AND ?"
        )
        about = now - _LEARNING, gap / _MARGIN, gap * _MARGIN
        return self.history.value(alike, self.feed["id"], SILENT, *about) >= _RECURRING
