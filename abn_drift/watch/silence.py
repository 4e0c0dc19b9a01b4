"""Noticing that a feed has sent nothing for longer than its usual gaps."""

from __future__ import annotations

import time
from datetime import tzinfo

from ..images import times
from ..store.history import SILENT, FeedRecord, History, IncidentDescription
from .clock import FILES_TO_CONFIRM_A_LEAP, is_corrected
from .gaps import LASTING, MARGIN, longest_normal_gap, silence_limit
from .thumbnails import FeedThumbnails
from .words import how_long

# In a feed's first days every gap counts as usual. The span holds two weekends.
_GAP_LEARNING = 15 * times.DAY
# Remembered gaps shrink with this half-life, so that the usual gap follows the length of the night.
_HALF_LIFE = 60 * times.DAY
# If this many outages of about one length come within `_GAP_LEARNING`, that becomes the usual gap.
_RECURRING = 3
# A longer leap is a clock that has been set, as when a camera starts in 2000 until it is told the time.
_LONGEST_OUTAGE = 730 * times.DAY


class SilenceTracker:
    """Follows the times of a feed's images, and opens and ends its incidents of silence.

    The usual gap is the second longest, so that a single outage does not set it. Methods that take
    `is_live` are told whether the feed is a live stream, which is known only once it has connected.

    Parameters
    ----------
    history : History
        Incidents are written in the caller's transaction.
    feed : FeedRecord
        The feed's record, whose times and gaps the tracker keeps up to date.
    fps : float
        How many frames a second are taken from a live stream.
    is_video_file : bool, default=False
        Whether the source is one video file, which is never silent for want of images.
    zone : tzinfo, optional
        The zone of the camera's clock, if it is known.
    shortest : float, default=0
        A silence of fewer seconds is no incident.
    """

    def __init__(
        self,
        history: History,
        feed: FeedRecord,
        fps: float,
        is_video_file: bool = False,
        zone: tzinfo | None = None,
        shortest: float = 0,
    ) -> None:
        self._shortest = shortest
        self._incidents = history.incidents
        self._thumbnails = FeedThumbnails(history, feed.id)
        self._feed = feed
        self._fps = fps
        self._is_video_file = is_video_file
        self._zone = zone
        self._listening_since = time.time()
        self._failing_since: float | None = None
        self._is_open = self._incidents.open_id(feed.id, SILENT) is not None

    def limit(self, is_live: bool) -> float:
        """Return the seconds without an image after which the feed is silent."""
        if is_live:
            return max(LASTING, MARGIN * self._feed.usual_gap, MARGIN / self._fps, self._shortest)
        return max(silence_limit(self._feed), self._shortest)

    @property
    def is_open(self) -> bool:
        """Whether the feed has an open incident of silence."""
        return self._is_open

    def is_overdue(self, is_live: bool, problem: str | None = None, share: float = 1) -> bool:
        """Return whether an incident is due. This machine's clock decides, since the camera's may differ.

        A folder that has a lasting `problem` need not be waited for. A stream's limit is short anyway.
        The feed is given only this `share` of its time.
        """
        if problem is None:
            self._failing_since = None
        elif self._failing_since is None:
            self._failing_since = time.time()
        if self._is_open:
            return False
        failing_for = time.time() - self._failing_since if self._failing_since else 0
        if not is_live and failing_for > max(share * LASTING, self._shortest):
            return True
        if self._is_video_file:
            return False
        waiting_since = self._feed.arrived_at or self._listening_since
        if is_live:  # What a stream sent while nobody listened is not known.
            waiting_since = max(waiting_since, self._listening_since)
        return time.time() - waiting_since > max(share * self.limit(is_live), self._shortest)

    def open_incident(self, problem: str | None, is_live: bool) -> None:
        """Open an incident of silence from the last image on. `problem` is the source's, if it has one."""
        start = self._feed.last_time
        if start is None:
            start = times.from_timestamp(self._listening_since, self._zone)
        waited = self.limit(is_live)
        if problem is not None:
            waited = min(waited, time.time() - (self._feed.arrived_at or self._listening_since))
        description = IncidentDescription(
            status="unknown",
            cause_kind=SILENT,
            cause=self._cause(problem),
            action="Check the camera and its connection",
            harm="Nothing is being tested.",
            harm_level="unclear",
        )
        incident = self._incidents.open(
            self._feed, SILENT, description, start=start, noticed=start + waited
        )
        # The incident starts at the last image's time, and that image is to be shown as "before".
        self._thumbnails.illustrate(incident, start + 1e-3)
        self._is_open = True

    def listen_afresh(self) -> None:
        """Ignore any silence before now. A stream's frames are dropped while its feed is being fitted."""
        self._listening_since = time.time()

    def note_image(self, taken: float, is_live: bool) -> None:
        """Note an image of this feed time, before it is counted.

        It ends any incident of silence. If it follows an outage that nobody was there to notice, as in an
        archive, that incident is both opened and ended.
        """
        feed = self._feed
        self._failing_since = None
        if feed.last_time is not None and is_corrected(feed.last_time, taken):
            self._set_back_to(taken)
        last = taken if feed.last_time is None else feed.last_time
        elapsed = max(taken - last, 0)
        if elapsed > self.limit(is_live):  # The start of summer time may account for part of it.
            elapsed = max(times.shortest_between(last, taken, self._zone), 0)
        elapsed = self._move_first_time(taken, elapsed)
        gap = 0.0 if is_live else elapsed  # A stream's gaps count only while it is being watched.
        can_open = not (self._is_open or self._is_video_file)
        if can_open and gap > self.limit(is_live):
            self.open_incident(None, is_live)
        if self._is_open:
            self._incidents.end(feed.id, SILENT, taken)
            self._is_open = False
        if feed.arrived_at and feed.arrived_at > self._listening_since:
            gap = max(gap, time.time() - feed.arrived_at)  # Files may come in bursts.
        self._update_gaps(self._gaps_to_remember(gap, last, taken, is_live), elapsed)
        feed.last_time = max(last, taken)
        feed.arrived_at = time.time()

    def _update_gaps(self, new_gaps: list[float], elapsed: float) -> None:
        """Let the feed's two longest gaps fade for `elapsed` seconds, and merge the new ones in."""
        feed = self._feed
        # An outage shows no shorter gaps, so the remembered ones do not fade through it.
        fading = 0.5 ** (min(elapsed, longest_normal_gap(feed)) / _HALF_LIFE)
        gaps = [fading * feed.usual_gap, fading * feed.longest_gap, *new_gaps]
        feed.usual_gap, feed.longest_gap = sorted(gaps)[-2:]

    def _set_back_to(self, taken: float) -> None:
        """Move the feed's times from a wrong date to that of an image."""
        feed = self._feed
        if feed.first_time is not None:
            feed.first_time = min(feed.first_time, taken)
        if feed.learnt_until is not None:
            feed.learnt_until = min(feed.learnt_until, taken)
        feed.last_time = taken

    def _move_first_time(self, taken: float, elapsed: float) -> float:
        """Set the time from which learning counts, and return how many of the `elapsed` seconds count."""
        feed = self._feed
        outage = max(elapsed - longest_normal_gap(feed), 0)
        were_misdated = outage > 0 and feed.images < FILES_TO_CONFIRM_A_LEAP
        if feed.first_time is None or were_misdated:
            feed.first_time = taken
            return 0.0
        if elapsed > _LONGEST_OUTAGE:
            feed.first_time += elapsed
            return 0.0
        if feed.learnt_until is None:  # Nothing is learnt during an outage.
            feed.first_time += outage
        return elapsed

    def _gaps_to_remember(
        self, gap: float, last: float, taken: float, is_live: bool
    ) -> list[float]:
        """Return the gaps to merge into the feed's two longest.

        An ordinary gap counts once, and an outage not at all. An outage that keeps recurring counts twice,
        which makes it the usual gap at once.
        """
        feed = self._feed
        assert feed.first_time is not None
        is_learning = feed.learnt_until is None or last < feed.first_time + _GAP_LEARNING
        if is_learning and not is_live:
            return [gap]
        if gap <= self.limit(is_live):
            return [gap]
        similar_outages = self._incidents.count_lasting(
            feed.id,
            SILENT,
            shortest=gap / MARGIN,
            longest=gap * MARGIN,
            ended_after=taken - _GAP_LEARNING,
        )
        return [gap, gap] if similar_outages >= _RECURRING else []

    def _cause(self, problem: str | None) -> str:
        if self._feed.last_time is None:
            cause = f"{SILENT}: no image has come"
        elif problem:
            cause = f"{SILENT}: no more images come"
        else:
            cause = f"{SILENT}: no image for far longer than its usual gaps"
            if self._feed.usual_gap >= 1:
                cause += f" of about {how_long(self._feed.usual_gap)}"
        return f"{cause}. {problem.rstrip('.')}" if problem else cause
