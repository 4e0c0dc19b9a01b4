"""Writing down what a feed's session makes of its frames, with thumbnails."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ..online.pace import SHORTEST_FAULT
from ..online.session import Opened, Session
from ..recording.encoders import PixelEncoder
from ..recording.recorder import SessionRecorder
from ..signals.encoder import Encoder
from ..signals.table import Signals
from ..store.history import FeedRecord, History
from .frames import Frame, FrameReader
from .log import LOG
from .thumbnails import FeedThumbnails, make_thumbnail

_SHARE_OF_CLIP = 0.1  # In a short video, a fault that lasts for this share of it is long enough.


class Recorder:
    """Passes frames to a `SessionRecorder`, and illustrates the incidents, in the caller's transaction.

    The `reader` tells the duration of the feed's source, if that is one video file.
    """

    def __init__(self, history: History, feed: FeedRecord, reader: FrameReader) -> None:
        self._reader = reader
        self._feed = feed
        self._recorder = SessionRecorder(history, feed, LOG)
        self._thumbnails = FeedThumbnails(history, feed.id)

    def push(
        self, session: Session, frame: Frame, signals: Signals, encoder: Encoder | PixelEncoder
    ) -> None:
        """Take a frame that has just been counted, with the signals that `encoder` gave for it."""
        # A file that comes late is tested when it comes, so that the session's time never runs backwards.
        now = self._feed.last_time
        assert now is not None
        video_seconds = self._reader.video_seconds or np.inf
        session.pace.shortest_fault = min(SHORTEST_FAULT, _SHARE_OF_CLIP * video_seconds)
        recorded = self._recorder.push(session, signals, encoder, frame.is_image_file)
        if recorded or session.has_just_checked:
            with suppress(ValueError):  # A user's function may take what cannot be shown.
                self._thumbnails.add_latest(now, make_thumbnail(frame.picture))
        for event, incident, _ in recorded:
            if isinstance(event, Opened):
                assert incident is not None
                self._thumbnails.illustrate(incident, event.start)
