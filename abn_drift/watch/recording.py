"""Writing down what a feed's session makes of its frames: incidents, readings and thumbnails."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ..images.spec import ImageSpec
from ..online.pace import SHORTEST_FAULT
from ..online.session import Ended, Event, Session
from ..signals.encoder import Encoder
from ..signals.table import Signals
from ..store.history import FeedRecord, History, Reading
from .descriptions import describe
from .encoding import PixelEncoder
from .frames import Frame
from .thumbnails import FeedThumbnails, make_thumbnail

_LEAST_READING_GAP = 3600  # In seconds. Two years of readings then take about 7 MB.
_SHARE_OF_CLIP = 0.1  # In a short video, a fault that lasts for this share of it is long enough.
_NEARLY = 0.95  # A period's last frame may come a little early.


class Recorder:
    """Passes frames to a feed's session, and writes to the history in the caller's transaction.

    `video_seconds` is the duration of the feed's source, if that is one video file.
    """

    def __init__(self, history: History, feed: FeedRecord, video_seconds: float | None) -> None:
        self._shortest_fault = min(SHORTEST_FAULT, _SHARE_OF_CLIP * (video_seconds or np.inf))
        self._history = history
        self._feed = feed
        self._thumbnails = FeedThumbnails(history, feed.id)
        self._readings_time = history.readings.last_time(feed.id)

    def push(
        self, session: Session, frame: Frame, signals: Signals, encoder: Encoder | PixelEncoder
    ) -> None:
        """Take a frame that has just been counted, with the signals that `encoder` gave for it."""
        # A file that comes late is tested when it comes, so that the session's time never runs backwards.
        now = self._feed.last_time
        assert now is not None
        timed = signals.with_columns({"time": np.array([now])})
        session.pace.shortest_fault = self._shortest_fault
        events = session.push(timed, is_file=isinstance(frame.picture, str))
        if events or session.has_just_checked:
            with suppress(ValueError, FileNotFoundError):  # The file has gone since it was read.
                self._thumbnails.add_latest(now, make_thumbnail(frame.picture))
        for event in events:
            self._record(event, session, encoder, now)
        self._record_readings(session, encoder.spec, now)

    def _record(
        self, event: Event, session: Session, encoder: Encoder | PixelEncoder, now: float
    ) -> None:
        incidents, key = self._history.incidents, str(event.incident.number)
        if isinstance(event, Ended):
            incidents.end(self._feed.id, key, event.end)
            return
        description = describe(event, session, encoder)
        incident = incidents.open(self._feed, key, description, start=event.start, noticed=now)
        self._thumbnails.illustrate(incident, event.start)

    def _record_readings(self, session: Session, spec: ImageSpec, now: float) -> None:
        """Store the readings of the last period, if it does not overlap that of the last ones."""
        if session.references is None:
            return
        last = self._readings_time or self._feed.learnt_until or self._feed.first_time or now
        if now - last < _NEARLY * max(session.period, _LEAST_READING_GAP):
            return
        readings = session.readings(spec)
        if readings is None:
            return
        for name, value in readings.values.items():
            self._history.readings.add(
                Reading(self._feed.id, now, name, value, *readings.usual[name])
            )
        self._readings_time = now
