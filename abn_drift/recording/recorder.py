"""Writes a session's incidents and readings to the history."""

from __future__ import annotations

import logging
from typing import NamedTuple

import numpy as np

from ..online.session import Ended, Event, Opened, Session
from ..signals.encoder import Encoder
from ..signals.table import Signals
from ..store.history import FeedRecord, History, IncidentDescription, Reading
from . import descriptions
from .encoders import PixelEncoder

# The least seconds between two sets of readings. Two years of them then take about 7 MB.
_LEAST_READING_GAP = 3600
# Readings are taken after this share of their gap, since a frame may come early.
_NEARLY_DUE = 0.95
# A stretch of images ends with a pause of so many mean gaps, but within these limits in seconds.
_GAPS_OF_A_PAUSE = 10
_SHORTEST_PAUSE, _LONGEST_PAUSE = 60, 3 * 3600


class Recorded(NamedTuple):
    """An event that has been written to the history.

    Attributes
    ----------
    event : Opened or Ended
    incident : str or None
        The id of its incident. It is None if the event ends an incident that the history does not hold.
    was_open : bool
        Whether the incident was open before. If so, an `Opened` event has only made its cause clear.
    """

    event: Event
    incident: str | None
    was_open: bool


class SessionRecorder:
    """Passes frames to a feed's session, and writes to the history in the caller's transaction.

    Parameters
    ----------
    history : History
    feed : FeedRecord
        The feed's record. The caller counts the frames in it, and saves it.
    log : logging.Logger
        It is told of an incident that could not be explained.
    min_duration : float, default=0
        An incident is held until it has lasted for so many seconds.

    Attributes
    ----------
    stretch_interval : float
        The seconds for which the record of when images came may lag behind. At first it is 0.
    """

    def __init__(
        self, history: History, feed: FeedRecord, log: logging.Logger, min_duration: float = 0
    ) -> None:
        self.stretch_interval = 0.0
        self._last_stretch: tuple[float, str] | None = None  # The time and the state last written.
        self._min_duration = min_duration
        self._history = history
        self._feed = feed
        self._log = log
        self._readings_time = history.readings.last_time(feed.id)

    def push(
        self, session: Session, signals: Signals, encoder: Encoder | PixelEncoder, is_file: bool
    ) -> list[Recorded]:
        """Take frames that have just been counted, and return the events that they led to.

        `signals` are what `encoder` gave for them, and all are dated at the feed's `last_time`. `is_file`
        is as for `Session.push`.
        """
        now = self._feed.last_time
        assert now is not None
        events = session.push(signals.with_columns({"time": np.full(len(signals), now)}), is_file)
        recorded = [self._record(event, session, encoder, now) for event in events]
        if session.tracker.open:
            self._history.incidents.release(self._feed, now - self._min_duration, now)
        self._record_stretch(session, now)
        if session.references is not None and isinstance(encoder, Encoder):
            self._record_readings(session, encoder, now)
        return recorded

    def _record(
        self, event: Event, session: Session, encoder: Encoder | PixelEncoder, now: float
    ) -> Recorded:
        incidents = self._history.incidents
        key = str(event.incident.number)
        incident = incidents.open_id(self._feed.id, key)
        was_open = incident is not None
        if isinstance(event, Ended):
            incidents.end(self._feed.id, key, event.end)
        else:
            description = self._describe(event, session, encoder)
            is_held = now - event.start < self._min_duration
            incident = incidents.open(
                self._feed, key, description, start=event.start, noticed=now, is_held=is_held
            )
        return Recorded(event, incident, was_open)

    def _describe(
        self, event: Opened, session: Session, encoder: Encoder | PixelEncoder
    ) -> IncidentDescription:
        try:
            return descriptions.describe(event, session, encoder)
        except Exception as error:  # The incident must still open.
            self._log.error("%s: Could not describe an incident: %r", self._feed.name, error)
            return descriptions.describe_kind(event)

    def _record_stretch(self, session: Session, now: float) -> None:
        """Record that an image has come, unless the stretch in the history is recent enough."""
        if session.references is None:
            state = "learning"
        elif session.is_tested:
            state = "tested"
        else:
            state = "untested"
        pause = min(max(_GAPS_OF_A_PAUSE * session.pace.gap, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        written_at, written_state = self._last_stretch or (now, None)
        if state != written_state or abs(now - written_at) >= self.stretch_interval:
            self._history.stretches.add_image(
                self._feed.id, now, state, pause + self.stretch_interval
            )
            self._last_stretch = now, state

    def _record_readings(self, session: Session, encoder: Encoder, now: float) -> None:
        """Store the readings of the last period, unless it overlaps the period of the last readings."""
        last = self._readings_time or self._feed.learnt_until or self._feed.first_time or now
        if abs(now - last) < _NEARLY_DUE * max(session.period, _LEAST_READING_GAP):
            return
        readings = session.readings(encoder)
        if readings is None:
            return
        for name, value in readings.values.items():
            self._history.readings.add(
                Reading(self._feed.id, now, name, value, *readings.usual[name])
            )
        self._readings_time = now
