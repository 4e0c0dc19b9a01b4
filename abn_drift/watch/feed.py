"""Running one feed, from its source to the history."""

from __future__ import annotations

import time
from collections import deque
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..online.incidents import Ended, Event
from ..online.monitor import STEP, Monitor
from ..reference.detector import Detector
from ..signals.table import Signals
from ..store import encoders
from ..store.history import FeedRecord, History
from ..store.monitors import MonitorStore
from ..text import printable
from . import requests
from .descriptions import describe
from .encoding import FrameEncoder, Remote
from .frames import Frame, FrameReader
from .learning import Learner
from .log import LOG
from .options import Span
from .silence import SilenceTracker
from .summary import WRITING_TIME
from .thumbnails import FeedThumbnails, make_thumbnail
from .training_frames import TrainingFrames

_FRAMES_PER_STEP = 6 * STEP  # The most that a feed takes before the next feed has its turn.
_TOO_SHORT = (
    "It was learnt from too little to find every fault, so it is never called normal. Start afresh with a "
    "longer --learn."
)


class FeedRunner:
    """Takes one feed's frames step by step, first to learn from them and then to test them.

    A feed collects training frames until they fill its span, waits for its detector to be fitted, and
    from then on has a monitor. Each step is one transaction, so after a kill each image counts once. After
    an error the runner may be ahead of the history, and must be replaced by a new one.

    Parameters
    ----------
    record : FeedRecord
        The feed's record. The runner and its parts update it, and the runner saves it.
    reader : FrameReader
    history : History
    learner : Learner
    state : Path
        The state folder.
    span : Span
        How much of the feed to learn.
    is_recording : bool, default=False
        Whether the source is one video file, which is never silent.
    remote : callable, optional
        Computes signals on a Ray worker.
    """

    def __init__(
        self,
        record: FeedRecord,
        reader: FrameReader,
        history: History,
        learner: Learner,
        *,
        state: Path,
        span: Span,
        is_video_file: bool = False,
        remote: Remote | None = None,
    ) -> None:
        self.record = record
        self.reader = reader
        self._history = history
        self._learner = learner
        self._span = span
        self._remote = remote
        self._training_frames = TrainingFrames(state, history, record)
        self._thumbnails = FeedThumbnails(history, record.id)
        self._silence = SilenceTracker(history, record, reader.fps, is_video_file)
        shared = learner.given.references if learner.given else None
        self._store = MonitorStore(history, record.id, shared)
        self._saved_record = replace(record)
        self._queue: deque[Frame] = deque()
        self._fit: Future[Detector] | None = None
        self._monitor = self._store.read()
        if self._monitor is not None:
            encoder = learner.encoder(self._store.read_encoder())
            self._encoder = FrameEncoder(encoder, record.id, remote)
        elif learner.given is not None:
            self.start_monitor(learner.given)
        self._training_frames.remove_unlisted_files()

    @property
    def is_drained(self) -> bool:
        """Whether nothing is left to do, when `watch` runs with `--once`."""
        is_working = bool(self._queue) or self._fit is not None
        return not is_working and self.reader.is_drained

    def step(self, fitter: Executor) -> bool:
        """Deal with the frames that have come, and return whether there was anything to do.

        It never waits: a fit runs on the `fitter`, and a later step collects the result.
        """
        if self._fit is not None:
            return self._finish_fit(self._fit)
        if not self._queue:
            self._queue.extend(self.reader.take(_FRAMES_PER_STEP))
        problem = self.reader.problem
        if problem is not None and problem != self.record.note:
            LOG.warning("%s: %s", self.record.name, problem)
        if not self._queue:
            self._idle()
            return False
        if self._monitor is not None:
            return self._test(self._monitor)
        self._collect_training_frames()
        if self._queue:  # What is left lies beyond the span.
            self._start_fit(fitter)
        return True

    def start_monitor(self, detector: Detector) -> None:
        """End the feed's learning, and test its frames with this detector from now on."""
        self._monitor = Monitor.start(detector.references, detector.settings.seed)
        self._encoder = FrameEncoder(detector.encoder, self.record.id, self._remote)
        self.record.learnt_until = self.record.last_time or 0.0
        self.record.shortfall = _TOO_SHORT if detector.reference.shortfall else None
        with self._history.transaction():
            if detector is not self._learner.given:
                state = encoders.dump_encoder(detector.encoder, with_network=False)
                self._store.write_encoder(state)
            self._store.write(self._monitor)
            self._training_frames.clear()
            self._save_record()
        self._training_frames.remove_unlisted_files()

    def accept(self) -> str:
        """Make the present view normal, in the caller's transaction. Return the answer for the user."""
        return requests.accept(self._history, self.record, self._store, self._monitor)

    def _idle(self) -> None:
        """With no frames to take, note the source's problem, and open an incident if it is silent."""
        is_silent = self._silence.is_overdue(self.reader.is_live)
        self.record.note = self.reader.problem or self.record.note
        if is_silent or self.record != self._saved_record:
            with self._history.transaction():
                if is_silent:
                    self._silence.open_incident(self.reader.problem, self.reader.is_live)
                self._save_record()

    def _collect_training_frames(self) -> None:
        """Take frames from the queue until it is empty, or the feed's span is full."""
        with self._history.transaction():
            while self._queue and not self._is_beyond_span(self._queue[0]):
                frame = self._queue.popleft()
                if frame.picture is not None:
                    frame = self._offer_for_training(frame)
                self._count(frame)
            self.record.note = self.reader.problem
            self._save_record()
        self._training_frames.remove_unlisted_files()

    def _is_beyond_span(self, frame: Frame) -> bool:
        if frame.picture is None:
            return False
        return self._training_frames.are_enough(self._span, frame.time)

    def _offer_for_training(self, frame: Frame) -> Frame:
        """Keep a frame for the fit, and return it, without its picture if that cannot be read."""
        try:
            jpeg = make_thumbnail(frame.picture)
            self._thumbnails.add_latest(self.record.images, frame.time, jpeg)
            self._thumbnails.add_learnt(frame.time, jpeg)
            self._training_frames.offer(frame)
        except (ValueError, FileNotFoundError) as error:
            return frame.as_unreadable(error)
        return frame

    def _start_fit(self, fitter: Executor) -> None:
        paths, times = self._training_frames.paths_and_times()
        LOG.info("%s: Learning it from %d frames.", self.record.name, len(paths))
        self._fit = fitter.submit(self._learner.learn, paths, times, 1 / self.record.stride)

    def _finish_fit(self, fit: Future[Detector]) -> bool:
        """Start to monitor if the fit has ended, and return whether it has.

        If the frames could not be learnt, as when the lens was covered all along, the feed collects as
        many again.
        """
        if not fit.done():
            return False
        self._fit = None
        try:
            self.start_monitor(fit.result())
        except ValueError as error:
            self.record.shortfall = printable(f"It could not be learnt, and learns on: {error}")
            LOG.warning("%s: %s", self.record.name, self.record.shortfall)
            self._save_record()
            self._span = Span(images=2 * self.record.images)
        else:
            LOG.info("%s: It has been learnt, and is being tested.", self.record.name)
        self._silence.listen_afresh()
        return True

    def _test(self, monitor: Monitor) -> bool:
        """Pass the queue's frames to the monitor. Return False if a worker is still encoding them."""
        encoded = self._encoder.poll(list(self._queue))
        if encoded is None:
            return False
        self._queue.clear()
        row = 0
        with self._history.transaction():
            for frame in encoded.frames:
                self._count(frame)
                if frame.picture is not None:
                    assert encoded.signals is not None
                    self._test_frame(monitor, frame, encoded.signals.take([row]))
                    row += 1
            self._store.write(monitor)
            self.record.status = monitor.tally.status
            self.record.note = self.reader.problem
            self._save_record()
        return True

    def _test_frame(self, monitor: Monitor, frame: Frame, signals: Signals) -> None:
        # A file that comes late is tested when it comes, so that the monitor's time never runs backwards.
        now = self.record.last_time
        assert now is not None
        signals["time"][0] = now
        is_test_due = (monitor.tally.count + 1) % STEP == 0
        if is_test_due:
            with suppress(ValueError):  # The file has gone since it was read.
                self._thumbnails.add_latest(monitor.tally.count, now, make_thumbnail(frame.picture))
        for event in monitor.advance(signals):
            self._record_event(event, monitor, now)

    def _record_event(self, event: Event, monitor: Monitor, now: float) -> None:
        key = str(event.incident)
        if isinstance(event, Ended):
            self._history.incidents.end(self.record.id, key, event.end)
            return
        description = describe(event, monitor, self._encoder.encoder)
        incident = self._history.incidents.open(
            self.record, key, description, start=event.start, noticed=now
        )
        self._thumbnails.illustrate(incident, event.start)

    def _count(self, frame: Frame) -> None:
        """Mark a frame as read, and count its image or log its problem."""
        self.reader.mark_read(frame)
        if frame.picture is not None:
            self._silence.note_image(frame.time, self.reader.is_live)
            self.record.images += 1
        elif frame.problem and self._is_finished_file(frame):
            LOG.warning("%s: %s", self.record.name, frame.problem)

    def _is_finished_file(self, frame: Frame) -> bool:
        """Return whether a frame comes from a file that is too old to be still being written."""
        if frame.file is None:
            return False
        file = self._history.files.get(self.record.id, frame.file)
        return file is not None and file.modified <= time.time() - WRITING_TIME

    def _save_record(self) -> None:
        self._history.feeds.save(self.record)
        self._saved_record = replace(self.record)
