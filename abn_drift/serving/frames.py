"""An online detector's feed."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..cd import ABNDriftOnline
from ..reference.reference_set import ReferenceSet
from ..signals.table import Signals
from ..stats.sequential import Alarm
from ..table import Columns
from .feeds import NO_CAUSE, Feed, as_columns, cause_from
from .metrics import Meter
from .settings import RuntimeSettings

_CAUSE: dict[str, type] = dict.fromkeys(NO_CAUSE, str)


class Frames(Feed):
    """Tests each frame. A run of alarms within a request is explained once, at its last frame."""

    def __init__(
        self, detector: ABNDriftOnline, folder: Path, settings: RuntimeSettings, meter: Meter
    ) -> None:
        self._detector, self._folder = detector, folder
        super().__init__(detector._core, folder / detector._state_file, settings, meter)

    @property
    def seen(self) -> int:
        return self._detector.t

    @property
    def _n_since_change(self) -> int:
        return self._detector._stream.n_since_change

    def _test(self, signals: Signals | None) -> Columns:
        if signals is None:
            return as_columns([], {"is_drift": int, "status": str, **_CAUSE})
        detector, causes = self._detector, {}

        def explain() -> None:
            causes[detector.t] = cause_from(detector.explain)

        steps, cause = detector._advance(signals, None, explain), NO_CAUSE
        for step in reversed(steps):
            cause = causes.get(step["time"], cause)
            step.update(cause if step["is_drift"] else NO_CAUSE)
        data = detector._stacked(steps)["data"]
        columns = {key: np.atleast_1d(value) for key, value in data.items()}
        self._meter.record(columns)
        return columns

    def _accepting(self, signals: Signals) -> tuple[ReferenceSet, list[Alarm]]:
        return self._detector._accepting(signals, None)

    def _watch(self, normal: ReferenceSet, alarms: list[Alarm]) -> None:
        """The stream's file is named after the conditions. Only the saved detector's is still of use."""
        old = self._folder / self._detector._state_file
        self._detector._watch(normal, alarms)
        if old != self._file:
            old.unlink(missing_ok=True)

    def _forget(self) -> None:
        self._detector.reset_state()

    def _read(self) -> None:
        if self._detector._has_state(self._folder):
            self._detector.load_state(self._folder)

    def _write(self) -> None:
        self._detector.save_state(self._folder)
