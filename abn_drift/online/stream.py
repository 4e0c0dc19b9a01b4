"""The state of one stream of frames. Its size does not grow with time."""

from __future__ import annotations

import copy
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ..calibration.scenes import Position
from ..diagnosis.result import Status
from ..images.labels import UNKNOWN
from ..reference.reference_set import ReferenceSet, merged
from ..reference.verdict import FROZEN, Verdict
from ..signals.encoder import Pictures
from ..signals.table import Signals
from ..stats.sequential import Alarm
from .alarms import DrawRule, Frames, RunRule, Step, least_factors

_FITTED_ON = "Frames that the detector was fitted on were left out of the test."
_DIAGNOSED = 36  # The most frames that an alarm's status rests on: the longest run that is tested.


class Stream:
    """Independent conditions need `alarms`, one each. `recent` holds the last frames, scaled.

    With several conditions, each has its rule's `evidence` on all frames, and again on only its own, which
    `odds` route to it. Whoever changes a stream, or reads more than one field, holds its `lock`.
    """

    def __init__(self, normal: ReferenceSet, ert: float, window: int, alarms: list[Alarm]) -> None:
        self.ert, self.window, self.lock = ert, window, threading.RLock()
        self.watch(normal, alarms)

    def watch(self, normal: ReferenceSet, alarms: list[Alarm]) -> None:
        """Start afresh, against these conditions."""
        self.rules: list[DrawRule | RunRule] = [
            DrawRule(baseline, self.ert, alarms[k]) if alarms else RunRule(baseline, self.ert)
            for k, baseline in enumerate(normal.conditions)
        ]
        self.references, self.alarms = normal, alarms
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        with self.lock:
            changing = copy.deepcopy({"evidence": self.evidence, "odds": self.odds})
            return {**vars(self), **changing, "recent": self.recent.copy(), "lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())

    def reset(self) -> None:
        self.time = self.counted = 0
        self.position, self.group = Position(), UNKNOWN
        self.evidence = [rule.start() for rule in self.rules * min(len(self.rules), 2)]
        self.odds = np.zeros(len(self.rules))
        self.status: Status = "unknown"
        self.change_time: int | None = None
        self.recent: deque[tuple[Signals, np.ndarray | None]] = deque(
            maxlen=max(self.window, _DIAGNOSED)
        )

    def advance(
        self, signals: Signals, pictures: Pictures, at_alarm: Callable[[], None] | None = None
    ) -> list[Verdict]:
        """Take an encoder's signals of frames in order, and give the verdict at each.

        `at_alarm` is called at the last frame of each run of alarms, when the stream can be explained
        as it stood then.
        """
        first, n, groups = self.references.first, len(signals), signals["group"]
        views, known = self.references.scale(signals), first.is_known(signals)
        starts, frozen, self.position = first.scenes.follow(signals, self.position)
        same_group = (groups != UNKNOWN) & (groups == np.append(self.group, groups[:-1]))
        self.group, frames = int(groups[-1]), Frames(views[0], ~starts, same_group, known)
        route = self.references.route(views[0], self.odds) if len(views) > 1 else np.zeros(n, int)
        scaled, counts = merged(views, route), frames.starts & ~known
        steps, verdicts, latest, kept = self._steps(frames, views, route), [], None, 0

        def keep_until(stop: int) -> int:
            for i in range(max(stop - max(self.window, _DIAGNOSED), kept), stop):
                self.recent.append((scaled if n == 1 else scaled.take([i]), pictures.get(i)))
            return stop

        for i, (rule, (statistic, fired, change_time)) in enumerate(steps):
            self.time += 1
            self.counted += bool(counts[i])
            if frozen[i]:
                fired, change_time = [FROZEN, *fired], self.time - int(frozen[i]) + 1
            quiet: Status = "unknown" if known[i] or rule.is_blind else "normal"
            self.status, self.change_time = quiet, change_time
            if fired:
                latest = latest or _joined([*list(self.recent)[-_DIAGNOSED:], (scaled, None)])
                stop, count = len(latest) - n + i + 1, min(self.n_since_change, _DIAGNOSED)
                run = latest.take(slice(max(stop - count, 0), stop))
                self.status = self.references.conditions[route[i]].diagnose(run, fired).status
            verdicts.append(
                Verdict(
                    status=self.status,
                    is_drift=bool(fired),
                    calibration=first.calibration,
                    threshold=rule.threshold,
                    fired=fired,
                    n_images=self.time,
                    n_counted=self.counted,
                    cautions=[_FITTED_ON] * bool(known[i]),
                    statistic=statistic,
                    change_time=change_time,
                )
            )
            if at_alarm and fired and (i + 1 == n or not (frozen[i + 1] or steps[i + 1][1].fired)):
                kept = keep_until(i + 1)
                at_alarm()
        keep_until(n)
        return verdicts

    def _steps(
        self, frames: Frames, views: list[Signals], route: np.ndarray
    ) -> list[tuple[DrawRule | RunRule, Step]]:
        """As for a batch, a frame alarms only if no condition explains the stream, alone or in turn."""
        count, lanes = len(self.rules), []
        given = [frames._replace(scaled=view) for view in views]
        given += self._routed(frames, views, route) if count > 1 else []
        for rule, state, some in zip(self.rules * 2, self.evidence, given):
            lanes.append([(rule, step) for step in rule.advance(state, some, self.time)])
        found, doubted = [], self.references.strange_in_each(views, route) if count > 1 else None
        for i, k in enumerate(route.tolist()):
            own = lanes[k - count][i]
            vouching = () if doubted is None else np.flatnonzero(~doubted[i])
            others = (lanes[j][i] for j in vouching if not self.rules[j].is_blind)
            found.append(next((each for each in (own, *others) if not each[1].fired), own))
        return found

    def _routed(self, frames: Frames, views: list[Signals], route: np.ndarray) -> list[Frames]:
        """The frames that are each condition's own. CUSUMs also take those that could be."""
        own, factors = route[:, None] == np.arange(len(views)), None
        if rules := [rule for rule in self.rules if isinstance(rule, DrawRule)]:
            own |= self.references.possible(views[0]) & [not rule.is_blind for rule in rules]
            factors = least_factors(rules, views, own)
        return [
            frames._replace(scaled=view, known=frames.known | ~own[:, k], factors=factors)
            for k, view in enumerate(views)
        ]

    @property
    def n_since_change(self) -> int:
        return self.time - (self.change_time or 1) + 1

    def since_change(self) -> tuple[Signals, Pictures]:
        """The kept frames since the change began, or all of them. Each is named by its time."""
        if not self.recent:
            raise ValueError("Expected some frames to explain, got none yet. Call predict first.")
        frames = list(self.recent)[-min(self.n_since_change, self.window) :]
        signals = _joined(frames)
        times = range(self.time - len(frames) + 1, self.time + 1)
        names = [n if isinstance(n, str) else f"frame {t}" for n, t in zip(signals["name"], times)]
        pictures = {i: image for i, (_, image) in enumerate(frames) if image is not None}
        about = {"name": np.array(names, object), "group": np.full(len(frames), UNKNOWN)}
        return signals.with_columns(about), pictures


def _joined(frames: list[tuple[Signals, Any]]) -> Signals:
    return Signals.concatenate(part for part, _ in frames)
