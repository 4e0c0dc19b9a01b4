"""Writing down what a feed's session makes of its frames, with thumbnails."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from functools import cache, partial

import numpy as np

from ..diagnosis.novelty import is_unfamiliar
from ..online.pace import SHORTEST_FAULT
from ..online.session import Opened, Session
from ..recording.encoders import PixelEncoder
from ..recording.marks import Marks
from ..recording.recorder import SessionRecorder
from ..signals.encoder import Encoder
from ..signals.table import Signals
from ..store.history import FeedRecord, History
from .frames import Frame, FrameReader
from .log import LOG
from .thumbnails import EXAMPLE_SIDE, FeedThumbnails, hour_of, make_thumbnail
from .wear import STRETCH_INTERVAL, WritingPace

_SHARE_OF_CLIP = 0.1  # In a short video, a fault that lasts for this share of it is long enough.
_NEWEST_INTERVAL = 10  # Seconds for which the page may show an earlier file than the last.


class Recorder:
    """Passes frames to a `SessionRecorder`, and illustrates the incidents, in the caller's transaction.

    The `reader` tells the duration of the feed's source, if that is one video file. `min_duration` is the
    feed's option of that name. `pace` says when to write, if the feed is live.
    """

    def __init__(
        self,
        history: History,
        feed: FeedRecord,
        reader: FrameReader,
        min_duration: float | None,
        pace: WritingPace,
    ) -> None:
        self._pace = pace
        self._reader = reader
        self._feed = feed
        self._incidents = history.incidents
        self._shortest_fault = min(SHORTEST_FAULT, min_duration or math.inf)
        self._recorder = SessionRecorder(history, feed, LOG, min_duration or 0)
        self._thumbnails = FeedThumbnails(history, feed.id)
        self._unshown: Frame | None = None  # The last frame, until it has a thumbnail.
        self._next_showing = 0.0
        self._hour: int | None = None  # The hour of the last frame.

    def push(
        self, session: Session, frame: Frame, signals: Signals, encoder: Encoder | PixelEncoder
    ) -> bool:
        """Take a frame that has just been counted, with the signals that `encoder` gave for it.

        It returns whether an incident has opened, changed or ended.
        """
        if self._reader.is_live:
            self._thumbnails.hold_transient_in_memory()
            self._recorder.stretch_interval = STRETCH_INTERVAL
        # A file that comes late is tested when it comes, so that the session's time never runs backwards.
        now = self._feed.last_time
        assert now is not None
        video_seconds = self._reader.video_seconds or np.inf
        session.pace.shortest_fault = min(self._shortest_fault, _SHARE_OF_CLIP * video_seconds)
        recorded = self._recorder.push(session, signals, encoder, frame.is_image_file)
        self._unshown = frame._replace(time=now)
        with suppress(ValueError):  # A user's preprocessing may take files that we cannot decode.
            self._keep_thumbnails(session, self._unshown, signals, has_events=bool(recorded))
        for event, incident, _ in recorded:
            if isinstance(event, Opened):
                assert incident is not None
                groups = Marks.from_json(self._incidents.get(incident).marks).groups
                digests = [digest for group in groups for digest in group.digests]
                self._thumbnails.illustrate(incident, event.start, digests)
        return bool(recorded)

    def show_last_frame(self, is_urgent: bool = False) -> None:
        """Give the page the last frame, if that `is_urgent`, no more are at hand, or it is due."""
        if self._unshown is None or not (is_urgent or self._is_picture_due):
            return
        with suppress(ValueError):
            self._thumbnails.set_newest(self._unshown.time, make_thumbnail(self._unshown.shown))
        self._unshown = None
        self._next_showing = time.monotonic() + _NEWEST_INTERVAL
        self._pace.note_picture()

    def _keep_thumbnails(
        self, session: Session, frame: Frame, signals: Signals, has_events: bool
    ) -> None:
        """Add a frame to each series of thumbnails that needs it. Most frames go into none."""
        is_new_hour = hour_of(frame.time) != self._hour
        self._hour = hour_of(frame.time)
        thumbnail = cache(partial(make_thumbnail, frame.shown))
        if has_events or session.has_just_checked:
            self._thumbnails.add_latest(frame.time, thumbnail())
        if is_new_hour and not session.tracker.open and self._thumbnails.lacks_usual(frame.time):
            self._thumbnails.add_usual(frame.time, thumbnail())
        if _is_kept_and_unfamiliar(session, signals):
            jpeg = make_thumbnail(frame.shown, EXAMPLE_SIDE)
            self._thumbnails.add_unfamiliar(frame.time, jpeg, int(signals["digest"][0]))

    @property
    def _is_picture_due(self) -> bool:
        if self._reader.is_drained:
            return True
        if self._reader.is_live:
            return self._reader.problem is not None or self._pace.is_picture_due
        return time.monotonic() >= self._next_showing


def _is_kept_and_unfamiliar(session: Session, frame: Signals) -> bool:
    """Return whether the frame that a session has just taken could be in a cluster of new content."""
    if session.references is None or session.slow.since_kept > 0:
        return False
    reference = session.references.first
    novelty = reference.scaler.scale_novelty(frame)
    return bool(novelty) and is_unfamiliar(frame.with_columns(novelty), reference.unseen_rows)[0]
