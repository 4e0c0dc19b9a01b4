"""Running one feed, from its source to the history."""

from __future__ import annotations

import math
from collections import deque

from ..images.files import common_form
from ..online.session import Session
from ..reference.detector import Detector
from ..signals.table import Signals
from ..store.history import UNLEARNT, FeedRecord, History
from ..store.sessions import SessionStore
from . import sampling
from .encoding import FrameEncoder, Remote
from .frames import Frame, FrameReader
from .keeping import SessionKeeper
from .learner import Learner
from .log import LOG
from .options import Options
from .training import Training
from .worker import Worker

_FRAMES_PER_STEP = 24  # The most that a feed takes before the next feed has its turn.
_TOO_SHORT = (
    "It was learnt from too little to find every fault, so it is never called normal. Set a longer --learn, "
    "and learn it again with abn-drift feeds DIR relearn NAME."
)


class FeedRunner:
    """Takes one feed's frames step by step, first for its `Training` and then to test them.

    Each step is one transaction, so after a kill each file counts once. A live feed is written more seldom,
    as `wear` says, and `save` writes the rest. After an error the runner may be ahead of the history, and
    must be replaced by a new one.

    Parameters
    ----------
    record : FeedRecord
        The feed's record. The runner and its parts update and save it.
    reader : FrameReader
    history : History
    learner : Learner
    options : Options
    remote : callable, optional
        Computes signals on a Ray worker.

    Attributes
    ----------
    record : FeedRecord
    reader : FrameReader
    intake : Intake
    needs_new_reader : bool
        Whether its source is to be sampled in another way from now on, which needs a new runner.
    """

    def __init__(
        self,
        record: FeedRecord,
        reader: FrameReader,
        history: History,
        learner: Learner,
        options: Options,
        remote: Remote | None = None,
    ) -> None:
        self.record = record
        self.reader = reader
        self._history = history
        self._learner = learner
        self._options = options
        self._remote = remote
        self._store = SessionStore(
            history, record, learner.given.references if learner.given else None
        )
        self._keeper = SessionKeeper(record, reader, history, self._store, options)
        self._training = Training(record, reader, history, learner, options, self._keeper)
        self.intake = self._keeper.intake
        self.needs_new_reader = False
        self._queue: deque[Frame] = deque()
        self._has_logged_first_picture = False
        self._encoder: FrameEncoder | None = None  # It is None while the feed is being learnt.
        session = self._keeper.session
        if session is not None and session.references is not None:
            self._resume_testing(session)
        elif learner.given is not None:
            self.start_testing(learner.given)
        self._training.frames.remove_unlisted_files()

    @property
    def is_drained(self) -> bool:
        """Whether nothing is left to do, when `watch` runs with `--once`."""
        return not self._queue and not self._training.has_work and self.reader.is_drained

    @property
    def is_fitting(self) -> bool:
        """Whether the fitter has a job of this feed."""
        return self._training.is_fitting

    def step(self, fitter: Worker) -> bool:
        """Deal with the frames that have come, without waiting. Return whether there was anything to do."""
        if self._encoder is None:
            if self._finish_fit() or self._training.advance(fitter):
                return True
            can_frames_wait = not self.reader.is_live or self._options.once
            if self.is_fitting and can_frames_wait:
                return False
        if not self._queue:
            self._queue.extend(self.intake.take(_FRAMES_PER_STEP))
        if not self._queue:
            self._keeper.rest()
            return False
        if not self._has_logged_first_picture:
            self._log_first_picture(self._queue[0])
        if self._encoder is not None:
            return self._test(self._encoder)
        self._training.take(self._queue, fitter)
        return True

    def save(self) -> None:
        """Write all that a live feed has put off writing."""
        self._keeper.save()

    def start_testing(self, detector: Detector, last_frames: Signals | None = None) -> None:
        """End the feed's learning, and test its frames with this detector from now on.

        `last_frames` are the signals of the last frames that it was fitted on, if those are the feed's own.
        """
        record, shape = self.record, detector.reference.scaler.shape
        if last_frames is None:
            session = Session.start(shape, detector.settings, detector.references)
        else:
            session = self._keeper.session or Session.start(shape, detector.settings)
            session.learn(detector.references, last_frames)
        session.settings = self._learner.settings_for(self._options)
        self._keeper.begin(session)
        self._encoder = FrameEncoder(detector.encoder, record.id, self._remote)
        now = record.last_time or 0.0
        record.learnt_until = min(now, record.chosen_until or math.inf)
        record.chosen_since = record.chosen_until = None
        record.shortfall = _TOO_SHORT if detector.reference.shortfall else None
        with self._history.transaction():
            if detector is not self._learner.given:
                self._store.write_encoder(self._learner.dump(detector.encoder))
                record.key_frames_since = None if self._options.fps else 0.0
                record.learnt_span = str(self._options.learn or self._training.span)
            self._history.incidents.end(record.id, UNLEARNT, now)
            self._training.frames.clear()
            self._keeper.end_step()
        self._training.frames.remove_unlisted_files()

    def _resume_testing(self, session: Session) -> None:
        encoder = self._learner.encoder(self._store.read_encoder())
        self._encoder = FrameEncoder(encoder, self.record.id, self._remote)
        session.settings = self._learner.settings_for(self._options)
        self.record.accepted_views = self._store.count_accepted_views(session)
        if self._learner.given is None:
            self._warn_of_new_span()

    def _finish_fit(self) -> bool:
        """Start to test the feed if its fit has given a detector, and return whether it has."""
        fitted = self._training.result()
        if fitted is None:
            return False
        self.record.left_out = fitted.left_out
        self.start_testing(fitted.detector, fitted.last_frames)
        if fitted.left_out:
            LOG.warning("%s: %s", self.record.name, fitted.left_out)
        LOG.info("%s: The detector is ready, and tests each new picture.", self.record.name)
        return True

    def _log_first_picture(self, frame: Frame) -> None:
        """Say that the first picture has come, what is checked, and when learning ends."""
        if frame.picture is None:
            return
        try:
            form = common_form([frame.picture])
        except ValueError:  # An unreadable picture is reported when it is counted.
            return
        self._has_logged_first_picture = True
        checks = "It is checked against what it has learnt."
        if self._encoder is None:
            until = self._training.end_in_words(frame.time)
            checks = (
                f"It learns until {until}. "
                "Until then it reports only a lost, moved, covered or frozen view."
            )
        size = f"{form.width}x{form.height}"
        LOG.info("%s: Pictures of %s are coming. %s", self.record.name, size, checks)

    def _warn_of_new_span(self) -> None:
        asked = self._options.learn
        if asked is None or str(asked) == self.record.learnt_span:
            return
        LOG.warning(
            "%s: It has been learnt already, so --learn does not apply to it. To learn it again, run "
            "abn-drift feeds DIR relearn NAME.",
            self.record.name,
        )
        # An earlier release did not record the span. It may be unchanged, so warn only once.
        if self.record.learnt_span is None:
            self.record.learnt_span = str(asked)

    def _test(self, encoder: FrameEncoder) -> bool:
        """Pass the queue's frames to the session. Return False if a worker is still encoding them."""
        encoded = encoder.poll(list(self._queue))
        if encoded is None:
            return False
        session = self._keeper.session
        assert session is not None
        self._queue.clear()
        row = 0
        with self._history.transaction():
            for frame in encoded.frames:
                self.intake.count(frame)
                if frame.picture is not None:
                    assert encoded.signals is not None
                    self._keeper.push(frame, encoded.signals.take([row]), encoder.encoder)
                    row += 1
                    if sampling.fails_trial(self.record, session, frame):
                        self._give_up_key_frames(session)
                        break
            self._keeper.end_step()
        return True

    def _give_up_key_frames(self, session: Session) -> None:
        LOG.info(
            "%s: Its key frames differ from its reference, so all frames are decoded from now on.",
            self.record.name,
        )
        self.record.takes_all_frames = self.needs_new_reader = True
        session.forget_windows()
        self._keeper.begin(session)
