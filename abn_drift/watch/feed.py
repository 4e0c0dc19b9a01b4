"""One feed, from its source to the history. Each step is one transaction, so each image counts once."""

from __future__ import annotations

import copy
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any

from ..cautions import caution
from ..explain.explainer import explain_comparison
from ..explain.report import advice
from ..online.incidents import Ended, Event
from ..online.monitor import STEP, Monitor
from ..reference.detector import Detector
from ..signals.encoder import Encoder
from ..signals.table import Signals
from ..store import encoders
from ..store.history import History
from ..store.monitors import Shelf
from ..text import printable
from . import requests
from .album import Album, thumbnail
from .folders import Folder, Frame
from .learning import Learner, Lessons, Span
from .silence import Silence
from .streams import Stream
from .summary import WRITING

Remote = Callable[
    [int, Encoder, list[Any]], Future[Signals]
]  # From a feed's id, to its pictures' signals.

_AT_ONCE = 6 * STEP
_SHORT = (
    "It was learnt from too little to find every fault, so it is never called normal. Start afresh with a "
    "longer --learn."
)


class Feed:
    """`row` is its row in the history. It has a `monitor` once it has been learnt."""

    def __init__(
        self,
        row: dict[str, Any],
        source: Folder | Stream,
        history: History,
        lessons: Lessons,
        learner: Learner,
        span: Span,
        is_recording: bool,
        remote: Remote | None = None,
    ) -> None:
        self.row, self.source, self.history = row, source, history
        self.lessons, self.learner, self.span = lessons, learner, span
        self.shelf, self.album = Shelf(history, row["id"]), Album(history, row["id"])
        self.silence, self._is_recording = Silence(history, row, source.fps), is_recording
        self._shared = learner.given.references if learner.given else None
        self.monitor = self.shelf.read(self._shared)
        self._stored = dict(row)
        self._queue: deque[Frame] = deque()
        self._fit: Future[Detector] | None = None
        self._remote = remote
        self._job: Future[Signals] | None = None
        if self.monitor:
            self.encoder = learner.encoder(self.shelf.get("encoder"))
        elif learner.given:
            self.start(learner.given, own_encoder=False)
        lessons.tidy()

    @property
    def is_drained(self) -> bool:
        return not (self._queue or self._fit) and self.source.is_drained

    def step(self, fitter: Executor) -> bool:
        """Take what has come, and say whether that was anything."""
        if self._fit:
            return self._finish_fit()
        if not self._queue:
            self._queue.extend(self.source.take(_AT_ONCE))
        if self.source.problem not in (None, self.row["note"]):
            caution(f"{self.row['name']}: {self.source.problem}")
        if not self._queue:
            self._idle()
            return False
        if self.monitor:
            return self._test(self.monitor)
        self._learn(fitter)
        return True

    def accept(self) -> str:
        """In the caller's transaction."""
        return requests.accept(self.history, self.row, self.shelf, self.monitor)

    def _idle(self) -> None:
        is_silent = not self._is_recording and self.silence.is_overdue(self.source.is_live)
        self.row["note"] = self.source.problem or self.row["note"]
        if is_silent or self.row != self._stored:
            with self.history.transaction():
                if is_silent:
                    self.silence.begin(self.source.problem, self.source.is_live)
                self.history.update(self.row)
            self._stored = dict(self.row)

    def _count(self, frame: Frame) -> None:
        self.source.mark(frame)
        if frame.picture is not None:
            self.silence.hear(frame.time, self.source.is_live, self._is_recording)
            self.row["images"] += 1
        elif frame.problem and frame.file and not self._is_fresh(frame.file):
            caution(f"{self.row['name']}: {frame.problem}")

    def _is_fresh(self, file: bytes) -> bool:
        modified = self.history.value(
            "SELECT modified FROM files WHERE feed = ? AND name = ?", self.row["id"], file
        )
        return bool(modified > time.time() - WRITING)

    def _learn(self, fitter: Executor) -> None:
        row = self.row
        with self.history.transaction():
            while self._queue and not self._has_learnt(self._queue[0]):
                frame = self._queue.popleft()
                try:
                    if frame.picture is not None:
                        self.album.add_latest(
                            row["images"], frame.time, thumbnail(frame.picture), True
                        )
                        self.lessons.add(frame)
                except (ValueError, FileNotFoundError) as error:
                    frame = _unreadable(frame, error)
                self._count(frame)
            row["note"] = self.source.problem
            self.history.update(row)
        self.lessons.tidy()
        if self._queue:
            rows = self.lessons.rows()
            paths = [self.lessons.folder / lesson["file"] for lesson in rows]
            self._fit = fitter.submit(
                self.learner.learn, paths, [r["time"] for r in rows], 1 / row["stride"]
            )

    def _has_learnt(self, frame: Frame) -> bool:
        return frame.picture is not None and self.lessons.are_enough(self.span, frame.time)

    def _finish_fit(self) -> bool:
        assert self._fit
        if not self._fit.done():
            return False
        fit, self._fit, row = self._fit, None, self.row
        try:
            self.start(fit.result(), own_encoder=True)
        except ValueError as error:  # Such as a lens that was covered all along.
            row["shortfall"] = printable(f"It could not be learnt, and learns on: {error}")
            caution(f"{row['name']}: {row['shortfall']}")
            self.history.update(row)
            self.span = Span(images=2 * row["images"])
        self.silence.excuse()
        return True

    def start(self, detector: Detector, own_encoder: bool) -> None:
        self.monitor, self.encoder = (
            Monitor.start(detector.references, detector.settings.seed),
            detector.encoder,
        )
        with self.history.transaction():
            if own_encoder:
                self.shelf.put(
                    "encoder", encoders.dump_encoder(detector.encoder, with_network=False)
                )
            self.shelf.write(self.monitor, self._shared)
            self.lessons.clear()
            self.row.update(
                learnt=self.row["last"] or 0.0,
                shortfall=_SHORT if detector.reference.shortfall else None,
            )
            self.history.update(self.row)
        self.lessons.tidy()

    def _test(self, monitor: Monitor) -> bool:
        """False while a worker has the frames."""
        frames, job = list(self._queue), self._job
        if self._remote and not job and (pictures := _pictures(frames)):
            job = self._job = self._remote(self.row["id"], self.encoder, pictures)
        if job and not job.done():
            return False
        # A worker's arrays cannot be written to. What it could not read is sorted out here.
        if job and not isinstance(job.exception(), ValueError):
            parts = [copy.deepcopy(job.result())]
        else:
            frames, parts = self._encoded(frames)
        self._job = None
        self._queue.clear()
        signals, taken = Signals.concatenate(parts) if parts else None, 0
        with self.history.transaction():
            for frame in frames:
                self._count(frame)
                if frame.picture is None or signals is None:
                    continue
                # A file that comes late is tested when it comes.
                signals["time"][taken], taken = self.row["last"], taken + 1
                if (monitor.tally.count + 1) % STEP == 0:
                    self._picture(monitor, frame)
                for event in monitor.advance(signals.take([taken - 1])):
                    self._record(event, monitor)
            self.shelf.write(monitor, self._shared)
            self.row.update(status=monitor.tally.status, note=self.source.problem)
            self.history.update(self.row)
        return True

    def _picture(self, monitor: Monitor, frame: Frame) -> None:
        with suppress(ValueError):  # The file has gone since it was read.
            self.album.add_latest(
                monitor.tally.count, self.row["last"], thumbnail(frame.picture), False
            )

    def _encoded(self, frames: list[Frame]) -> tuple[list[Frame], list[Signals]]:
        """The frames, with the unreadable ones marked, and the signals of the others."""
        pictures = _pictures(frames)
        try:
            return frames, [self.encoder.observe(pictures, len(frames))] if pictures else []
        except ValueError as error:
            if len(frames) == 1:
                return [_unreadable(frames[0], error)], []
        first, second = map(self._encoded, (frames[: len(frames) // 2], frames[len(frames) // 2 :]))
        return first[0] + second[0], first[1] + second[1]

    def _record(self, event: Event, monitor: Monitor) -> None:
        if isinstance(event, Ended):
            self.history.end_incident(self.row, str(event.incident), event.end)
            return
        detector = Detector(self.encoder, monitor.normal, monitor.settings)
        found = explain_comparison(detector, event.normal, event.judged)
        cost = explain_comparison(detector, monitor.normal, event.against_normal)
        incident = self.history.open_incident(
            self.row,
            str(event.incident),
            event.start,
            noticed=self.row["last"],
            status=found.status,
            cause_kind=found.cause_kind,
            cause=found.cause,
            action=advice(found)[0],
            harm=" ".join(
                [
                    *[f"Changed: {found.focus}."] * bool(found.focus),
                    *[f"Effect: {cost.effect}."] * bool(cost.effect),
                    cost.harm,
                ]
            ),
            harm_level=cost.harm_level,
        )
        self.album.illustrate(incident, event.start)


def _pictures(frames: list[Frame]) -> list[Any]:
    return [frame.picture for frame in frames if frame.picture is not None]


def _unreadable(frame: Frame, error: Exception) -> Frame:
    return frame._replace(picture=None, problem=str(error))
