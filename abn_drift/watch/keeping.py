"""A feed's session, and keeping the history in step with it."""

from __future__ import annotations

from ..online.session import Session
from ..recording.encoders import PixelEncoder
from ..signals.encoder import Encoder
from ..signals.table import Signals
from ..store.history import FeedRecord, History
from ..store.sessions import SessionStore
from .frames import Frame, FrameReader
from .intake import Intake
from .options import Options
from .recording import Recorder
from .wear import WritingPace


class SessionKeeper:
    """Passes a feed's frames to its session, and writes that: after each step, or for a live feed seldom.

    Attributes
    ----------
    session : Session or None
        It is None until the feed has had a frame or a detector.
    store : SessionStore
    intake : Intake
        It counts the frames, and writes the feed's record.
    """

    def __init__(
        self,
        record: FeedRecord,
        reader: FrameReader,
        history: History,
        store: SessionStore,
        options: Options,
    ) -> None:
        self._record = record
        self._reader = reader
        self._history = history
        self._pace = WritingPace(options.state)
        self._recorder = Recorder(history, record, reader, options.min_duration, self._pace)
        self._is_urgent = (
            False  # Whether the step under way has changed an incident, or the session.
        )
        self._is_saved = True
        self.store = store
        self.intake = Intake(record, reader, history, options, self._pace)
        self.session = store.read()

    def begin(self, session: Session) -> None:
        """Go on with another session, which is written at the end of this step."""
        self.session = session
        self._is_urgent = True

    def push(self, frame: Frame, signals: Signals, encoder: Encoder | PixelEncoder) -> None:
        """Pass on a frame that has just been counted, with the signals that `encoder` gave for it."""
        assert self.session is not None
        self._is_urgent |= self._recorder.push(self.session, frame, signals, encoder)

    def end_step(self) -> None:
        """Write what is due, in the step's transaction."""
        is_urgent, self._is_urgent = self._is_urgent, False
        self._is_saved = is_urgent or not self._reader.is_live or self._pace.is_session_due
        if self.session is not None:
            self._record.status = self.session.status
            self._record.normal_until = self.session.normal_until or self._record.normal_until
            if self._is_saved:
                self._pace.note_session(self.store.write(self.session))
        self._recorder.show_last_frame(is_urgent)
        if self._is_saved:
            self.intake.save_record()
        else:
            self.intake.save_record_if_due()

    def rest(self) -> None:
        """Write what is due, while no frames come."""
        self._recorder.show_last_frame()

    def save(self) -> None:
        """Write all that has been put off, in a transaction of its own."""
        if not self._is_saved:
            self._is_urgent = True
            with self._history.transaction():
                self.end_step()
