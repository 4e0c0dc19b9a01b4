"""The time in which a feed is learnt: collecting its frames, watching its view meanwhile, and its fit."""

from __future__ import annotations

import math
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..images.times import from_timestamp
from ..online import recent
from ..online.session import Session
from ..recording.encoders import PixelEncoder, with_view_signals
from ..reference.detector import Detector
from ..signals.table import Signals
from ..store.history import UNLEARNT, FeedRecord, History, Incident
from ..text import printable
from . import earlier_frames, failures
from .frames import Frame, FrameReader, pixels_of
from .keeping import SessionKeeper
from .learner import Learner
from .log import LOG
from .options import DEFAULT_SPAN, Options, Span
from .selection import select_frames
from .thumbnails import FeedThumbnails, hour_of, make_thumbnail
from .training_frames import TrainingFrames, stride_for
from .words import format_time
from .worker import Worker


class Fitted(NamedTuple):
    """A feed's detector, the signals of its last training frames, and a sentence on any left out."""

    detector: Detector
    last_frames: Signals
    left_out: str | None


class Training:
    """Takes a feed's frames until they fill its span, and then has its detector fitted.

    A feed that is learnt again on chosen dates first has its earlier frames gathered. Both that and the fit
    run on the `fitter`, and a later step collects the result. The parameters are those of `FeedRunner`.

    Attributes
    ----------
    frames : TrainingFrames
    """

    def __init__(
        self,
        record: FeedRecord,
        reader: FrameReader,
        history: History,
        learner: Learner,
        options: Options,
        keeper: SessionKeeper,
    ) -> None:
        self.frames = TrainingFrames(options.state, history, record)
        self._record = record
        self._reader = reader
        self._history = history
        self._learner = learner
        self._options = options
        self._keeper = keeper
        self._thumbnails = FeedThumbnails(history, record.id)
        self._hour_of_thumbnail: int | None = None
        self._longer_span: Span | None = None  # It is set when a fit has failed.
        self._gathering: Future[earlier_frames.Gathered] | None = None
        self._fit: Future[Fitted] | None = None
        spec = keeper.store.read_spec()
        self._encoder = PixelEncoder(spec) if spec else None

    @property
    def span(self) -> Span:
        """How much of the feed is learnt. Of a video file, that is by default the first half."""
        if self._longer_span is not None:
            return self._longer_span
        if self._options.learn is not None:
            return self._options.learn
        if self._reader.video_seconds:
            return Span(seconds=self._reader.video_seconds / 2)
        return DEFAULT_SPAN

    @property
    def is_fitting(self) -> bool:
        """Whether the fitter has a job of this feed."""
        return self._fit is not None or self._gathering is not None

    @property
    def has_work(self) -> bool:
        """Whether anything is left to do, even if no further frame comes."""
        return self.is_fitting or self._has_all_chosen_frames

    def end_in_words(self, now: float) -> str:
        """Return what follows "It learns until", given the feed time of a frame that has just come."""
        record = self._record
        if self.span.images and record.chosen_until is None:
            return f"it has {self.span.images:,} images"
        first_time = now if record.first_time is None else record.first_time
        return format_time(record.chosen_until or first_time + self.span.seconds)

    def advance(self, fitter: Worker) -> bool:
        """Do what needs no new frame, and return whether there was any such thing."""
        record = self._record
        has_dates = record.chosen_since is not None or record.chosen_until is not None
        if self._gathering is not None and self._gathering.done():
            gathering, self._gathering = self._gathering, None
            self._take_gathered(gathering.result())
        elif self.is_fitting:
            return False
        elif has_dates and not record.images_of_learning:
            self._start_gathering(fitter)
        elif self._has_all_chosen_frames:
            self._start_fit(fitter)
        else:
            return False
        return True

    def take(self, queue: deque[Frame], fitter: Worker) -> None:
        """Take frames from a queue. If one lies beyond the span, leave it there and start the fit.

        While the fit runs, only their view is checked.
        """
        with self._history.transaction():
            while queue and (self.is_fitting or not self._is_beyond_span(queue[0])):
                frame = queue.popleft()
                if frame.picture is not None and not self.is_fitting:
                    frame = self._offer(frame)
                self._keeper.intake.count(frame)
                if frame.picture is not None:
                    self._check_view(frame)
            self._keeper.end_step()
        self.frames.remove_unlisted_files()
        if queue:
            self._start_fit(fitter)

    def result(self) -> Fitted | None:
        """Return what the fit has given, once it has ended.

        If the frames could not be learnt, as when the lens was covered all along, the feed collects as many
        again.
        """
        if self._fit is None or not self._fit.done():
            return None
        fit, self._fit = self._fit, None
        self._keeper.intake.listen_afresh()
        try:
            return fit.result()
        except ValueError as error:
            self._extend_learning(printable(f"It could not be learnt, and learns on: {error}"))
            return None

    @property
    def _has_all_chosen_frames(self) -> bool:
        """Whether the feed is learnt on dates that have passed, so that its fit needs no further frame."""
        until = self._record.chosen_until
        if until is None:
            return False
        now = from_timestamp(time.time(), self._options.timezone)
        has_later_frame = until <= (self._record.last_time or 0)
        is_none_to_come = self._reader.is_drained and until < now
        return (has_later_frame or is_none_to_come) and self.frames.are_enough(self.span, math.inf)

    def _is_beyond_span(self, frame: Frame) -> bool:
        if frame.picture is None or not self.frames.are_enough(self.span, frame.time):
            return False
        # A fault that has only just begun would be learnt, since it has no incident yet.
        return self._keeper.session is None or not self._keeper.session.is_view_missing

    def _offer(self, frame: Frame) -> Frame:
        """Keep a frame for the fit, and return it, without its picture if that cannot be read."""
        try:
            if hour_of(frame.time) != self._hour_of_thumbnail:
                self._thumbnails.add_learnt(frame.time, make_thumbnail(frame.shown))
                self._hour_of_thumbnail = hour_of(frame.time)
            else:
                pixels_of(frame.picture)  # It raises if the picture cannot be decoded.
            self.frames.offer(frame, self._expected_frames(frame.time))
        except ValueError as error:
            return frame.as_unreadable(error)
        return frame

    def _expected_frames(self, now: float) -> float:
        """Return how many frames a live feed will give in its span, at its rate so far.

        It returns 0 if that cannot be known, as for a folder, whose camera may pause.
        """
        record, span = self._record, self.span
        if not self._reader.is_live or record.first_time is None or now <= record.first_time:
            return 0
        rate = min(record.images_of_learning / (now - record.first_time), self._reader.fps)
        return max(span.images, rate * span.seconds)

    def _check_view(self, frame: Frame) -> None:
        """Pass a frame to the feed's session, which the first frame starts."""
        session = self._keeper.session
        if session is None or session.pace.count <= 1:
            self._start_session_for(frame.picture)
        assert self._encoder is not None
        try:
            signals = self._encoder.observe([frame.picture], batch_size=1)
        except ValueError:  # The frame has other bands than the feed's first.
            return
        self._keeper.push(frame, signals, self._encoder)

    def _start_session_for(self, picture: Any) -> None:
        """Check the view from this picture on, unless the only one before it had its depth and size."""
        encoder, before = PixelEncoder.for_frames_like(picture), self._encoder
        if self._keeper.session is not None and before is not None:
            has_same_depth = before.spec.given_type == encoder.spec.given_type
            if has_same_depth and before.shape == encoder.shape:
                return
        self._encoder = encoder
        self._keeper.store.write_spec(encoder.spec)
        self._keeper.begin(Session.start(encoder.shape, self._learner.settings_for(self._options)))

    def _start_gathering(self, fitter: Worker) -> None:
        record, path, fps = self._record, self._reader.path, self._options.fps
        moments, is_complete = earlier_frames.chosen(self._history, record, self.span, fps)
        if path is None or not moments:
            self._give_up_dates()
            return
        if is_complete:
            record.chosen_until = moments[-1].time
        record.chosen_since = moments[0].time
        self._gathering = fitter.submit(
            lambda: earlier_frames.gather(path, moments, fps, self.frames)
        )

    def _take_gathered(self, gathered: earlier_frames.Gathered) -> None:
        """Go on as if the gathered frames had just come."""
        if not gathered.frames:
            self._give_up_dates()
            return
        record = self._record
        record.first_time = gathered.frames[0].time
        record.images_before_learning = record.images - gathered.pace.count
        record.stride = stride_for(gathered.pace.count)
        with self._history.transaction():
            for frame in gathered.frames:
                self._history.training_frames.add(frame)
            for taken, jpeg in gathered.thumbnails:
                self._thumbnails.add_learnt(taken, jpeg)
            pictures, _ = self.frames.pictures_and_times()
            self._start_session_for(pictures[-1])
            assert self._keeper.session is not None
            self._keeper.begin(replace(self._keeper.session, pace=gathered.pace))
            self._keeper.end_step()

    def _give_up_dates(self) -> None:
        record = self._record
        LOG.warning(
            "%s: Its earlier images cannot be read again, so it learns from now on.", record.name
        )
        record.chosen_since = record.chosen_until = None
        self._keeper.intake.save_record()

    def _start_fit(self, fitter: Worker) -> None:
        self._keeper.save()
        pictures, times = self.frames.pictures_and_times()
        LOG.info("%s: Fitting a detector to %d frames.", self._record.name, len(pictures))
        incidents = self._history.incidents.of_feed(self._record.id, with_held=True)
        self._fit = fitter.submit(lambda: self._learn(pictures, times, incidents))

    def _learn(self, pictures: list[Any], times: list[float], incidents: list[Incident]) -> Fitted:
        """Fit the feed's detector to those of its frames that are sound. It runs in the fitter's thread."""
        pictures, times, left_out = select_frames(pictures, times, incidents, self._encoder)
        detector = self._learner.learn(pictures, times, 1 / self._record.stride)
        last = slice(-recent.MAX_FRAMES, None)
        signals = with_view_signals(detector.encoder).observe(
            pictures[last], detector.settings.batch_size
        )
        return Fitted(detector, signals.with_columns({"time": np.array(times[last])}), left_out)

    def _extend_learning(self, cause: str) -> None:
        """Report a fit that has failed, and go on until the feed has twice as many frames."""
        record = self._record
        record.shortfall = cause
        record.chosen_since = record.chosen_until = None
        LOG.warning("%s: %s", record.name, cause)
        with self._history.transaction():
            failures.open_incident(self._history, record, UNLEARNT, cause, self._options.timezone)
        self._longer_span = Span(images=2 * record.images_of_learning)
