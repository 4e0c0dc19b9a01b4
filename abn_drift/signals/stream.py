"""The state of one stream of frames. Its size does not grow with time."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from ..images.labels import per_image
from ..state import State
from ..stats.sequential import Alarm
from .extractor import Pictures
from .monitor import Monitor
from .reference import Reference
from .scenes import Position
from .table import Signals

SHORTEST_STALL = 50


def _watched(reference: Reference) -> list[str]:
    """The columns that the alarm reads, in order."""
    classes = ["perception"] if "classes" in reference.families else []
    scores = ["scores"] if "outliers" in reference.families else []
    return list(dict.fromkeys([*reference.ks_families, *classes, *scores]))


def alarm_rows(reference: Reference, signals: Signals) -> np.ndarray:
    return np.hstack([signals[name].reshape(len(signals), -1) for name in _watched(reference)])


def _owners(reference: Reference) -> np.ndarray:
    """The family of each of those columns."""
    names = _watched(reference)
    return np.repeat(
        [{"scores": "outliers"}.get(n, n) for n in names],
        [reference.rows[n][0].size for n in names],
    )


def fit_alarm(reference: Reference, ert: float, seed: int) -> Alarm:
    """Families weigh alike, but for the outlier scores, which get as much as the rest together."""
    owners = _owners(reference)
    names, inverse, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    is_score = owners == "outliers"
    weights = np.where(is_score, max(len(names) - 1, 1), 1) / sizes[inverse]
    tolerances = np.array(
        [reference.tolerances["score" if name == "outliers" else name] for name in owners]
    )
    return Alarm.fit(
        alarm_rows(reference, reference.rows), is_score, weights, tolerances, ert, seed
    )


class Stream:
    def __init__(self, monitor: Monitor, alarm: Alarm, window: int) -> None:
        self.monitor, self.alarm = monitor, alarm
        self._names, self._owner = np.unique(
            _owners(monitor.reference)[alarm.column], return_inverse=True
        )
        self.time = self.counted = 0
        self.change_time: int | None = None
        self.sums, self.began = np.zeros(len(alarm.column)), np.zeros(len(alarm.column), np.int64)
        self.position = Position()
        self.group: str | None = None
        self.strange_for = 0
        # A held scene counts once, which is too little for a blocked camera to alarm. So a scene
        # stranger than the whole reference alarms if it lasts. One in m + 1 clean scenes is that
        # strange, so this wait keeps such false alarms 20 * ert frames apart on average.
        self._stall = max(SHORTEST_STALL, 10 * alarm.threshold / len(monitor.reference.rows))
        self._recent: deque[tuple[Signals, np.ndarray | None]] = deque(maxlen=window)

    def advance(self, signals: Signals, groups: Any, pictures: Pictures) -> list[dict[str, Any]]:
        """Take frames in order, and give each one's result."""
        n = len(signals)
        names = [None] * n if groups is None else list(map(str, per_image(groups, n, "groups")))
        rows, known = alarm_rows(self.monitor.reference, signals), self.monitor.is_known(signals)
        starts, frozen, self.position = self.monitor.scenes.follow(signals, self.position)
        strange = self.monitor.reference.conformal(signals) * len(self.monitor.reference.rows) < 1
        steps = []
        for i, group in enumerate(names):
            self.time += 1
            if starts[i] and not known[i] and (group is None or group != self.group):
                self.alarm.step(rows[i], self.sums, self.began, self.time)
                self.counted += 1
            self.group = group
            self.strange_for = (
                int(strange[i]) if starts[i] else self.strange_for + bool(self.strange_for)
            )
            steps.append(self._result(int(frozen[i])))
        for i in range(max(n - (self._recent.maxlen or 0), 0), n):
            self._recent.append((signals if n == 1 else signals.take([i]), pictures.get(i)))
        return steps

    def _result(self, frozen_for: int) -> dict[str, Any]:
        shares, threshold = self.alarm.weight * self.sums, self.alarm.threshold
        statistic = float(shares.sum())
        fired, self.change_time = [], None
        if statistic > threshold:
            totals = np.bincount(self._owner, shares)
            fired = [
                str(self._names[f])
                for f in np.argsort(-totals)
                if totals[f] >= min(threshold / 4, totals.max())
            ]
            self.change_time = int(self.began[shares.argmax()])
        if self.strange_for >= self._stall:
            fired, self.change_time = (
                [*fired, "stalled"],
                self.change_time or self.time - self.strange_for + 1,
            )
        if frozen_for:
            fired, self.change_time = ["frozen", *fired], self.time - frozen_for + 1
        return {
            "is_drift": int(bool(fired)),
            "time": self.time,
            "test_stat": statistic,
            "threshold": threshold,
            "n_counted": self.counted,
            "family": fired[0] if fired else None,
            "families": ",".join(fired) or None,
            "change_time": self.change_time,
        }

    def recent(self) -> tuple[Signals, Pictures]:
        """The kept frames since the change began, or all of them. Each is named by its time."""
        if not self._recent:
            raise ValueError("Expected some frames to explain, got none yet. Call predict first.")
        frames = list(self._recent)[-(self.time - (self.change_time or 1) + 1) :]
        signals = Signals.concatenate(part for part, _ in frames)
        times = range(self.time - len(frames) + 1, self.time + 1)
        names = np.array(
            [n if isinstance(n, str) else f"frame {t}" for n, t in zip(signals["name"], times)],
            object,
        )
        pictures = {i: image for i, (_, image) in enumerate(frames) if image is not None}
        return Signals({**signals.columns, "name": names}), pictures

    def state(self) -> State:
        recent = (
            Signals.concatenate(part for part, _ in self._recent).columns if self._recent else {}
        )
        plain = (
            "time",
            "counted",
            "change_time",
            "sums",
            "began",
            "position",
            "group",
            "strange_for",
        )
        return {
            **{key: getattr(self, key) for key in plain},
            "recent": {key: value for key, value in recent.items() if key != "name"},
        }

    def load(self, state: State) -> None:
        state = dict(state)
        columns = state.pop("recent")
        vars(self).update(state, position=Position(*state["position"]))
        self._recent.clear()
        if columns:
            recent = Signals({**columns, "name": np.zeros(len(columns["digest"]), object)})
            self._recent.extend((recent.take([i]), None) for i in range(len(recent)))
