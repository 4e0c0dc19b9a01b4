"""Serves an online detector, which tests each frame as it comes."""

from __future__ import annotations

import copy
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..cd import results
from ..explain.explainer import explain_stream
from ..online.stream import Stream
from ..reference.detector import Detector
from ..reference.reference_set import ReferenceSet
from ..signals.table import Signals
from ..stats.sequential import Alarm
from ..store import streams
from ..table import Columns
from .feeds import NO_CAUSE, ServedFeed, as_columns, cause_from
from .metrics import ModelMetrics
from .settings import RuntimeSettings

_OUTPUTS_WITHOUT_FRAMES: dict[str, type] = {
    "is_drift": int,
    "status": str,
    "cause_kind": str,
    "cause": str,
}


class OnlineFeed(ServedFeed):
    """Gives each frame to a stream.

    A streak of alarms within a request is explained once, at its last frame, and its frames share
    that cause.
    """

    def __init__(
        self,
        detector: Detector,
        stream: Stream,
        file: Path,
        settings: RuntimeSettings,
        metrics: ModelMetrics,
    ) -> None:
        self._stream = stream
        self._stream_file = file  # It is named after the conditions, so an accept changes it.
        super().__init__(detector, file, settings, metrics)

    @property
    def n_seen(self) -> int:
        return self._stream.time

    @property
    def _n_since_change(self) -> int:
        return self._stream.n_since_change

    def _test(self, signals: Signals | None) -> Columns:
        if signals is None:
            return as_columns([], _OUTPUTS_WITHOUT_FRAMES)
        causes = {}  # By the time of the last frame of each streak.

        def explain_streak() -> None:
            cause = cause_from(lambda: explain_stream(self._detector, self._stream))
            causes[self._stream.time] = cause

        frames = results.of_frames(self._stream.advance(signals, {}, explain_streak))
        cause = NO_CAUSE
        for frame in reversed(frames):  # Going backwards, each streak starts with its cause.
            cause = causes.get(frame["time"], cause)
            frame.update(cause if frame["is_drift"] else NO_CAUSE)
        data = results.stacked(frames, self._stream.ert)
        outputs = {key: np.atleast_1d(value) for key, value in data.items()}
        self._metrics.record(outputs)
        return outputs

    def _alarms_for(self, references: ReferenceSet) -> list[Alarm]:
        return self._stream.alarms_for(references)

    def _use_references(self, references: ReferenceSet, alarms: list[Alarm]) -> None:
        self._stream.watch(references, alarms)
        self._detector.references = references
        earlier_file = self._stream_file
        self._stream_file = earlier_file.with_name(streams.file_name(self._stream))
        # The stream file of the detector as it was saved stays, since it can be part of that save.
        if earlier_file != self._file:
            earlier_file.unlink(missing_ok=True)

    def _forget_images(self) -> None:
        self._stream.reset()

    def _snapshot(self) -> Callable[[], None]:
        stream = copy.copy(self._stream)

        def restore() -> None:
            self._stream = stream

        return restore

    def _read_state(self) -> None:
        if self._stream_file.is_file():
            streams.read(self._stream, self._stream_file, self._detector.encoder.kept)

    def _write_state(self) -> None:
        streams.write(self._stream, self._stream_file)
