"""Running one feed, from its source to the history."""

from __future__ import annotations

import math
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..images.files import common_form
from ..images.times import from_timestamp
from ..online import recent
from ..online.session import Session
from ..recording.encoders import PixelEncoder, with_view_signals
from ..reference.detector import Detector
from ..reference.settings import Settings
from ..signals.table import Signals
from ..store.history import UNLEARNT, FeedRecord, History, Incident
from ..store.sessions import SessionStore
from ..text import printable
from . import failures, past
from .encoding import FrameEncoder, Remote
from .frames import Frame, FrameReader
from .intake import Intake
from .learning import Learner
from .log import LOG
from .options import DEFAULT_SPAN, SENSITIVITIES, Options, Span
from .recording import Recorder
from .selection import select_frames
from .thumbnails import FeedThumbnails, hour_of, make_thumbnail, pixels_of
from .training_frames import TrainingFrames, stride_for
from .wear import WritingPace
from .words import format_time
from .worker import Worker

_FRAMES_PER_STEP = 24  # The most that a feed takes before the next feed has its turn.
_TOO_SHORT = (
    "It was learnt from too little to find every fault, so it is never called normal. Set a longer --learn, "
    "and learn it again with abn-drift feeds DIR relearn NAME."
)


class _Fitted(NamedTuple):
    """A feed's detector, the signals of the last frames that it learnt, and words for those it did not."""

    detector: Detector
    last_frames: Signals
    left_out: str | None


class FeedRunner:
    """Takes one feed's frames step by step, first to learn from them and then to test them.

    A feed collects training frames until they fill its span, and meanwhile only its view is checked. It then
    waits for its detector to be fitted. Each step is one transaction, so after a kill each file counts
    once. A live feed is written more seldom, as `wear` says, and `save` writes the rest. After an error the
    runner may be ahead of the history, and must be replaced by a new one.

    Parameters
    ----------
    record : FeedRecord
        The feed's record. The runner and its parts update it, and the runner saves it.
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
        self._longer_span: Span | None = None  # After a fit that has failed.
        self._remote = remote
        self._has_greeted = False
        self._training_frames = TrainingFrames(options.state, history, record)
        self._thumbnails = FeedThumbnails(history, record.id)
        self._pace = WritingPace(options.state)
        self._must_save = False  # Whether the step under way has changed an incident, or the spec.
        self._is_saved = True
        self._recorder = Recorder(history, record, reader, options.min_duration, self._pace)
        self.intake = Intake(record, reader, history, options, self._pace)
        shared = learner.given.references if learner.given else None
        self._store = SessionStore(history, record, shared)
        self._queue: deque[Frame] = deque()
        self._fit: Future[_Fitted] | None = None
        self._gathering: Future[past.Gathered] | None = None
        # The hour of the last thumbnail of a frame that is learnt.
        self._learnt_hour: int | None = None
        self._session = self._store.read()
        spec = self._store.read_spec()
        self._pixel_encoder = PixelEncoder(spec) if spec else None
        self._encoder: FrameEncoder | None = None  # It is None while the feed is being learnt.
        if self._session is not None and self._session.references is not None:
            encoder = learner.encoder(self._store.read_encoder())
            self._encoder = FrameEncoder(encoder, record.id, remote)
            self._session.settings = self._settings
            record.accepted_views = self._store.count_accepted_views(self._session)
            if learner.given is None:
                self._warn_of_new_span()
        elif learner.given is not None:
            self.start_testing(learner.given)
        self._training_frames.remove_unlisted_files()

    @property
    def is_drained(self) -> bool:
        """Whether nothing is left to do, when `watch` runs with `--once`."""
        is_working = bool(self._queue) or self.is_fitting or self._has_all_chosen_frames
        return not is_working and self.reader.is_drained

    @property
    def is_fitting(self) -> bool:
        """Whether the fitter has a job of this feed."""
        return self._fit is not None or self._gathering is not None

    def step(self, fitter: Worker) -> bool:
        """Deal with the frames that have come, and return whether there was anything to do.

        It never waits: a fit runs on the `fitter`, and a later step collects the result.
        """
        if self._fit is not None:
            if self._fit.done():
                self._finish_fit(self._fit)
                return True
            if not self.reader.is_live or self._options.once:  # Its frames can wait.
                return False
        if self._gathering is not None:
            return self._finish_gathering(self._gathering)
        if self._has_chosen_dates and not self.record.images_of_learning:
            self._start_gathering(fitter)
            return True
        if self._has_all_chosen_frames and self._fit is None:
            self._start_fit(fitter)
            return True
        if not self._queue:
            self._queue.extend(self.intake.take(_FRAMES_PER_STEP))
        if not self._queue:
            self._recorder.show_last_frame()
            return False
        if not self._has_greeted:
            self._greet()
        if self._encoder is not None:
            return self._test(self._encoder)
        self._collect_training_frames()
        if self._queue:  # What is left lies beyond the span.
            self._start_fit(fitter)
        return True

    def save(self) -> None:
        """Write all that a live feed has put off writing."""
        if not self._is_saved:
            with self._history.transaction():
                self._save_step(in_full=True)

    def start_testing(self, detector: Detector, last_frames: Signals | None = None) -> None:
        """End the feed's learning, and test its frames with this detector from now on.

        `last_frames` are the signals of the last frames that it was fitted on, if those are the feed's own.
        """
        shape = detector.reference.scaler.shape
        if last_frames is None:
            self._session = Session.start(shape, detector.settings, detector.references)
        else:
            self._session = self._session or Session.start(shape, detector.settings)
            self._session.learn(detector.references, last_frames)
        self._session.settings = self._settings
        self._encoder = FrameEncoder(detector.encoder, self.record.id, self._remote)
        now = self.record.last_time or 0.0
        self.record.learnt_until = min(now, self.record.chosen_until or math.inf)
        self.record.normal_until = self._session.normal_until
        self.record.chosen_since = self.record.chosen_until = None
        self.record.shortfall = _TOO_SHORT if detector.reference.shortfall else None
        with self._history.transaction():
            if detector is not self._learner.given:
                self._store.write_encoder(self._learner.dump(detector.encoder))
                self.record.learnt_span = str(self._options.learn or self._span)
            self._history.incidents.end(self.record.id, UNLEARNT, now)
            self._store.write(self._session)
            self._training_frames.clear()
            self.intake.save_record()
        self._training_frames.remove_unlisted_files()

    @property
    def _settings(self) -> Settings:
        """Those of the feed's detector, at its sensitivity."""
        given = self._learner.given
        settings = given.settings if given else self._learner.settings
        if self._options.sensitivity is None:
            return settings
        return replace(settings, p_val=SENSITIVITIES[self._options.sensitivity])

    @property
    def _has_chosen_dates(self) -> bool:
        return self.record.chosen_since is not None or self.record.chosen_until is not None

    @property
    def _has_all_chosen_frames(self) -> bool:
        """Whether the feed is learnt on dates that have passed, so that its fit needs no further frame."""
        until = self.record.chosen_until
        if until is None:
            return False
        is_over = self.reader.is_drained and until < from_timestamp(
            time.time(), self._options.timezone
        )
        has_passed = is_over or until <= (self.record.last_time or 0)
        return has_passed and self._training_frames.are_enough(self._span, math.inf)

    @property
    def _span(self) -> Span:
        """How much of the feed is learnt. Of a video file, that is by default the first half."""
        half = Span(seconds=self.reader.video_seconds / 2) if self.reader.video_seconds else None
        return self._longer_span or self._options.learn or half or DEFAULT_SPAN

    def _greet(self) -> None:
        """Say that the first picture has come, what is checked, and when learning ends."""
        frame = self._queue[0]
        if frame.picture is None:
            return
        try:
            form = common_form([frame.picture])
        except ValueError:  # It is named when it is counted.
            return
        self._has_greeted = True
        if self._encoder is not None:
            checks = "It is checked against what it has learnt."
        else:
            first_time = frame.time if self.record.first_time is None else self.record.first_time
            until = format_time(self.record.chosen_until or first_time + self._span.seconds)
            if self._span.images and self.record.chosen_until is None:
                until = f"it has {self._span.images:,} images"
            checks = f"It learns until {until}. Meanwhile a lost, moved, covered or frozen view is found."
        LOG.info(
            "%s: Pictures of %dx%d are coming. %s",
            self.record.name,
            form.width,
            form.height,
            checks,
        )

    def _warn_of_new_span(self) -> None:
        asked = self._options.learn
        if asked is None or str(asked) == self.record.learnt_span:
            return
        LOG.warning(
            "%s: It has been learnt already, so --learn does not apply to it. To learn it again, run "
            "abn-drift feeds DIR relearn NAME.",
            self.record.name,
        )
        # An earlier release did not record it. It may be the same, so this is said only once.
        if self.record.learnt_span is None:
            self.record.learnt_span = str(asked)

    def _start_gathering(self, fitter: Worker) -> None:
        """Have the earlier frames of the chosen dates read again."""
        record, path, fps = self.record, self.reader.path, self._options.fps
        moments, is_complete = past.chosen(self._history, record, self._span, fps)
        if path is None or not moments:
            self._give_up_dates()
            return
        if is_complete:
            record.chosen_until = moments[-1].time
        record.chosen_since = moments[0].time
        self._gathering = fitter.submit(
            lambda: past.gather(path, moments, fps, self._training_frames)
        )

    def _finish_gathering(self, gathering: Future[past.Gathered]) -> bool:
        """Go on as if the gathered frames had just come, if they have all been read. Return whether so."""
        if not gathering.done():
            return False
        self._gathering = None
        frames, thumbnails, pace = gathering.result()
        if not frames:
            self._give_up_dates()
            return True
        record = self.record
        record.first_time = frames[0].time
        record.images_before_learning = record.images - pace.count
        record.stride = stride_for(pace.count)
        with self._history.transaction():
            for frame in frames:
                self._history.training_frames.add(frame)
            for taken, jpeg in thumbnails:
                self._thumbnails.add_learnt(taken, jpeg)
            self._start_view_if_unlike(self._training_frames.pictures_and_times()[0][-1])
            assert self._pixel_encoder is not None
            self._session = replace(
                Session.start(self._pixel_encoder.shape, self._settings), pace=pace
            )
            self._save_step()
        return True

    def _give_up_dates(self) -> None:
        LOG.warning(
            "%s: Its earlier images cannot be read again, so it learns from now on.",
            self.record.name,
        )
        self.record.chosen_since = self.record.chosen_until = None
        self.intake.save_record()

    def _collect_training_frames(self) -> None:
        """Take frames from the queue until it is empty, or the feed's span is full.

        While the fit runs, only their view is checked.
        """
        with self._history.transaction():
            while self._queue and (self.is_fitting or not self._is_beyond_span(self._queue[0])):
                frame = self._queue.popleft()
                if frame.picture is not None and not self.is_fitting:
                    frame = self._offer_for_training(frame)
                self.intake.count(frame)
                if frame.picture is not None:
                    self._check_view(frame)
            self._save_step()
        self._training_frames.remove_unlisted_files()

    def _is_beyond_span(self, frame: Frame) -> bool:
        if frame.picture is None or not self._training_frames.are_enough(self._span, frame.time):
            return False
        # A fault that has only just begun would be learnt, since it has no incident yet.
        return self._session is None or not self._session.is_in_doubt

    def _offer_for_training(self, frame: Frame) -> Frame:
        """Keep a frame for the fit, and return it, without its picture if that cannot be read."""
        try:
            if hour_of(frame.time) != self._learnt_hour:
                self._thumbnails.add_learnt(frame.time, make_thumbnail(frame.shown))
                self._learnt_hour = hour_of(frame.time)
            else:
                pixels_of(frame.picture)  # It raises if the picture cannot be decoded.
            self._training_frames.offer(frame, self._expected_frames(frame.time))
        except ValueError as error:
            return frame.as_unreadable(error)
        return frame

    def _expected_frames(self, now: float) -> float:
        """Return how many frames a live feed will give in its span, at its rate so far. Others may pause."""
        record, span = self.record, self._span
        if not self.reader.is_live or record.first_time is None or now <= record.first_time:
            return 0
        rate = min(record.images_of_learning / (now - record.first_time), self.reader.fps)
        return max(span.images, rate * span.seconds)

    def _check_view(self, frame: Frame) -> None:
        """Pass a frame of a feed that is being learnt to its session, which the first frame starts."""
        if self._session is None or self._session.pace.count <= 1:
            self._start_view_if_unlike(frame.picture)
        assert self._pixel_encoder is not None
        try:
            signals = self._pixel_encoder.observe([frame.picture], batch_size=1)
        except ValueError:  # It has other bands than the first.
            return
        if self._session is None:
            self._session = Session.start(self._pixel_encoder.shape, self._settings)
        self._must_save |= self._recorder.push(self._session, frame, signals, self._pixel_encoder)

    def _start_view_if_unlike(self, picture: Any) -> None:
        """Check the view from this picture on, unless the only one before it had its depth and size."""
        encoder = PixelEncoder.for_frames_like(picture)
        before = self._pixel_encoder
        kind = encoder.spec.given_type, encoder.shape
        if before and (before.spec.given_type, before.shape) == kind:
            return
        self._pixel_encoder = encoder
        self._session = None
        self._store.write_spec(encoder.spec)
        self._must_save = True

    def _start_fit(self, fitter: Worker) -> None:
        self.save()
        pictures, times = self._training_frames.pictures_and_times()
        LOG.info("%s: Learning it from %d frames.", self.record.name, len(pictures))
        incidents = self._history.incidents.of_feed(self.record.id, with_held=True)
        self._fit = fitter.submit(lambda: self._learn(pictures, times, incidents))

    def _learn(self, pictures: list[Any], times: list[float], incidents: list[Incident]) -> _Fitted:
        """Fit the feed's detector to those of its frames that are sound. It runs in the fitter's thread."""
        pictures, times, left_out = select_frames(pictures, times, incidents, self._pixel_encoder)
        detector = self._learner.learn(pictures, times, 1 / self.record.stride)
        last = slice(-recent.MAX_FRAMES, None)
        signals = with_view_signals(detector.encoder).observe(
            pictures[last], detector.settings.batch_size
        )
        return _Fitted(detector, signals.with_columns({"time": np.array(times[last])}), left_out)

    def _finish_fit(self, fit: Future[_Fitted]) -> None:
        """Start to test the feed, now that its fit has ended.

        If the frames could not be learnt, as when the lens was covered all along, the feed collects as
        many again.
        """
        self._fit = None
        try:
            detector, last_frames, self.record.left_out = fit.result()
            self.start_testing(detector, last_frames)
        except ValueError as error:
            cause = printable(f"It could not be learnt, and learns on: {error}")
            self.record.shortfall = cause
            self.record.chosen_since = self.record.chosen_until = None
            LOG.warning("%s: %s", self.record.name, cause)
            with self._history.transaction():
                failures.open_incident(
                    self._history, self.record, UNLEARNT, cause, self._options.timezone
                )
            self._longer_span = Span(images=2 * self.record.images_of_learning)
        else:
            if self.record.left_out:
                LOG.warning("%s: %s", self.record.name, self.record.left_out)
            LOG.info("%s: It has been learnt, and is being tested.", self.record.name)
        self.intake.listen_afresh()

    def _test(self, encoder: FrameEncoder) -> bool:
        """Pass the queue's frames to the session. Return False if a worker is still encoding them."""
        encoded = encoder.poll(list(self._queue))
        if encoded is None:
            return False
        assert self._session is not None
        self._queue.clear()
        row = 0
        with self._history.transaction():
            for frame in encoded.frames:
                self.intake.count(frame)
                if frame.picture is not None:
                    assert encoded.signals is not None
                    self._must_save |= self._recorder.push(
                        self._session, frame, encoded.signals.take([row]), encoder.encoder
                    )
                    row += 1
            self._save_step()
        return True

    def _save_step(self, in_full: bool = False) -> None:
        in_full = in_full or self._must_save
        self._must_save = False
        self._is_saved = in_full or not self.reader.is_live or self._pace.is_session_due
        if self._session is not None:
            self.record.status = self._session.status
            self.record.normal_until = self._session.normal_until or self.record.normal_until
            if self._is_saved:
                self._pace.note_session(self._store.write(self._session))
        self._recorder.show_last_frame(is_urgent=in_full)
        if self._is_saved:
            self.intake.save_record()
        else:
            self.intake.save_record_if_due()
