"""The state of one stream of frames. Its size does not grow with time."""

from __future__ import annotations

import copy
import threading
from collections import deque
from typing import Any

import numpy as np

from ..images.labels import UNKNOWN
from ..signals.encoder import Pictures
from ..signals.table import Signals
from ..stats.sequential import Alarm
from .alarms import DrawRule, Frames, RunRule
from .baseline import Baseline
from .scenes import Position
from .verdict import FROZEN, Status, Verdict

_FITTED_ON = "Frames that the detector was fitted on were left out of the test."
_DIAGNOSED = 36  # The most frames that an alarm's status rests on: the longest run that is tested.


class Stream:
    """An independent baseline needs an `alarm`. `recent` holds the last frames, scaled.

    Whoever changes it, or reads more than one field, holds its `lock`.
    """

    def __init__(self, baseline: Baseline, ert: float, window: int, alarm: Alarm | None) -> None:
        self.baseline, self.ert, self.window, self.alarm = baseline, ert, window, alarm
        self.rule = DrawRule(baseline, ert, alarm) if alarm else RunRule(baseline, ert)
        self.lock = threading.RLock()
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        with self.lock:
            changing = {"evidence": copy.deepcopy(self.evidence), "recent": self.recent.copy()}
            return {**vars(self), **changing, "lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())

    def reset(self) -> None:
        self.time = self.counted = 0
        self.position, self.group = Position(), UNKNOWN
        self.evidence = self.rule.start()
        self.status: Status = "unknown"
        self.change_time: int | None = None
        self.recent: deque[tuple[Signals, np.ndarray | None]] = deque(
            maxlen=max(self.window, _DIAGNOSED)
        )

    def advance(self, signals: Signals, pictures: Pictures) -> list[Verdict]:
        """Take an encoder's signals of frames in order, and give the verdict at each."""
        baseline, n, groups = self.baseline, len(signals), signals["group"]
        scaled, known = baseline.scale(signals), baseline.is_known(signals)
        starts, frozen, self.position = baseline.scenes.follow(signals, self.position)
        same_group = (groups != UNKNOWN) & (groups == np.append(self.group, groups[:-1]))
        self.group, frames = int(groups[-1]), Frames(scaled, ~starts, same_group, known)
        steps, counts = self.rule.advance(self.evidence, frames, self.time), frames.starts & ~known
        verdicts, latest = [], None
        for i, (statistic, fired, change_time) in enumerate(steps):
            self.time += 1
            self.counted += bool(counts[i])
            if frozen[i]:
                fired, change_time = [FROZEN, *fired], self.time - int(frozen[i]) + 1
            quiet: Status = "unknown" if known[i] or self.rule.is_blind else "normal"
            self.status, self.change_time = quiet, change_time
            if fired:
                latest = latest or _joined([*list(self.recent)[-_DIAGNOSED:], (scaled, None)])
                stop, count = len(latest) - n + i + 1, min(self._since_change, _DIAGNOSED)
                run = latest.take(slice(max(stop - count, 0), stop))
                self.status = baseline.diagnose(run, fired).status
            verdicts.append(
                Verdict(
                    status=self.status,
                    is_drift=bool(fired),
                    calibration=baseline.calibration,
                    threshold=self.rule.threshold,
                    fired=fired,
                    n_images=self.time,
                    n_counted=self.counted,
                    cautions=[_FITTED_ON] * bool(known[i]),
                    statistic=statistic,
                    change_time=change_time,
                )
            )
        for i in range(max(n - max(self.window, _DIAGNOSED), 0), n):
            self.recent.append((scaled if n == 1 else scaled.take([i]), pictures.get(i)))
        return verdicts

    @property
    def _since_change(self) -> int:
        return self.time - (self.change_time or 1) + 1

    def since_change(self) -> tuple[Signals, Pictures]:
        """The kept frames since the change began, or all of them. Each is named by its time."""
        if not self.recent:
            raise ValueError("Expected some frames to explain, got none yet. Call predict first.")
        frames = list(self.recent)[-min(self._since_change, self.window) :]
        signals = _joined(frames)
        times = range(self.time - len(frames) + 1, self.time + 1)
        names = [n if isinstance(n, str) else f"frame {t}" for n, t in zip(signals["name"], times)]
        pictures = {i: image for i, (_, image) in enumerate(frames) if image is not None}
        about = {"name": np.array(names, object), "group": np.full(len(frames), UNKNOWN)}
        return signals.with_columns(about), pictures


def _joined(frames: list[tuple[Signals, Any]]) -> Signals:
    return Signals.concatenate(part for part, _ in frames)
