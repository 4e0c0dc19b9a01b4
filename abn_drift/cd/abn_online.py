"""`ABNDriftOnline`: the sequential detector's public face."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ..cautions import caution
from ..explain.explainer import explain_stream
from ..explain.explanation import Explanation
from ..images import context
from ..online.stream import Stream
from ..reference.detector import Detector
from ..reference.reference_set import ReferenceSet
from ..signals.table import Signals
from ..stats.sequential import Alarm
from ..store import streams
from ..validation import is_count, require
from .batch import BatchFace
from .face import Face, Result, fitted

_BATCH_ONLY = {"p_val", "min_distance", "update_x_ref"}


class ABNDriftOnline(Face):
    """Watches a stream one frame at a time, with a bounded rate of false alarms.

    With `model=`, `x_ref` must be images that the model never trained on.

    Parameters
    ----------
    x_ref : images, as for `ABNDrift`
    ert : float
        Without drift, the mean number of frames to an alarm is at least this, averaged over
        references.
    window_size : int, default 200
        How many recent frames are kept for `explain`. The test itself needs no window.
    backend, preprocess_fn, x_ref_preprocessed, **options
        As for `ABNDrift`, less `p_val`, `min_distance` and `update_x_ref`.
    """

    _stream: Stream

    def __init__(
        self,
        x_ref: Any,
        ert: float,
        window_size: int = 200,
        backend: str | None = None,
        preprocess_fn: Callable[..., Any] | None = None,
        x_ref_preprocessed: bool = False,
        **options: Any,
    ) -> None:
        _check(ert, window_size)
        ert, window_size = np.asarray(ert).item(), int(window_size)
        for name in _BATCH_ONLY & set(options):
            raise TypeError(
                f"{name}= is for ABNDrift; the online detector takes ert alone. Leave it out."
            )
        # Only a load has alarms to pass, with the detector that they belong to.
        alarms = options.pop("alarms", []) if isinstance(x_ref, Detector) else []
        options.update(x_ref_preprocessed=x_ref_preprocessed, preprocess_fn=preprocess_fn)
        core = fitted(x_ref, backend, options)
        self._stream = Stream(core.references, ert, window_size, core.settings.seed, alarms)
        self._state_file = streams.file_name(self._stream)
        super().__init__(core)
        if self._stream.tests[0].is_blind:
            caution(
                core.reference.shortfall
                or f"A reference of {self.n_ref} images is too small for any online alarm but a frozen "
                "feed. Use a few hundred or more."
            )

    @classmethod
    def from_detector(
        cls, detector: BatchFace | ABNDriftOnline, ert: float, window_size: int = 200
    ) -> ABNDriftOnline:
        """Share a fitted detector's network and all that is normal to it now, with no retraining."""
        core = detector._core
        settings = replace(core.settings, min_distance=0.0, update_x_ref=None)
        shared = Detector(core.encoder, core.references, settings, core.assumption)
        return cls(shared, ert, window_size)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in (*_BATCH_ONLY, "ert", "window_size"):
            raise AttributeError(
                f"Expected an online detector's settings to stay as they are, got a new {name}. For "
                "another rate of false alarms, write ABNDriftOnline.from_detector(cd, ert)."
            )
        super().__setattr__(name, value)

    @property
    def ert(self) -> float:
        return self._stream.ert

    @property
    def window_size(self) -> int:
        return self._stream.window

    @property
    def t(self) -> int:
        """The frames seen since the last reset."""
        return self._stream.time

    def reset_state(self) -> None:
        """Forget every frame seen. Call it once an alarm has been dealt with."""
        with self._stream.lock:
            self._stream.reset()

    def accept(self, x: Any, groups: Any = None, times: Any = None) -> None:
        """Make the condition that these images, or their signals, show normal beside all that was.

        It takes what `ABNDrift.accept` takes. The stream then starts afresh, as after `reset_state`,
        and state that was saved before no longer belongs to this detector. `save_detector` keeps the
        new condition.
        """
        signals, mean = self._with_mean(x, groups, times)
        with self._stream.lock:
            self._watch(*self._accepting(signals, mean))

    def _accepting(
        self, signals: Signals, mean: np.ndarray | None
    ) -> tuple[ReferenceSet, list[Alarm]]:
        """What would be normal with these images, and its alarms. Nothing changes yet."""
        core, stream = copy.copy(self._core), self._stream
        core.accept(signals, mean)
        return core.references, stream.alarms_for(core.references)

    def _watch(self, normal: ReferenceSet, alarms: list[Alarm]) -> None:
        self._stream.watch(normal, alarms)
        self._core.references, self._state_file = normal, streams.file_name(self._stream)

    def get_config(self) -> dict[str, Any]:
        """Return the whole fitted detector, in the form that `save_detector` writes."""
        with self._stream.lock:
            return super().get_config()

    def predict(self, x_t: Any, return_test_stat: bool = True, *, group: Any = None) -> Result:
        """Take the next frame.

        Parameters
        ----------
        x_t : one image: an array with no batch axis, a path or a PIL image
        return_test_stat : bool, default True
        group : optional
            Consecutive frames of one group count once, and any of them can alarm.

        Returns
        -------
        dict
            `meta`, and `data` with `is_drift`, `status`, `calibration`, `time`, `ert`, `test_stat`
            and `threshold`; `n_counted`, where each held scene or group counts once; and on an alarm,
            `family`, the strongest set of signals, `families`, all that fired, joined by commas, and
            `change_time`, the `time` at which the change probably began.
        """
        spec = self._core.encoder.spec
        shape = tuple(getattr(x_t, "shape", ()))
        if spec.given and spec.given.fits(shape[1:]) and not spec.given.fits(shape):
            if shape[0] != 1:
                raise ValueError(_batch_given(shape[0]))
            x_t = x_t[0]
        elif isinstance(x_t, (list, tuple)) and x_t and spec.is_one_image(x_t[0]):
            raise ValueError(_batch_given(len(x_t)))
        is_array = isinstance(x_t, np.ndarray) and spec.is_one_image(
            x_t
        )  # A list's would be copied.
        (step,) = self._advance(
            x_t[None] if is_array else [x_t], None if group is None else [group]
        )
        data = {**step, "ert": self.ert, "distance": None, "p_val": None}
        if not return_test_stat:
            del data["test_stat"]
            data["threshold"] = None
        return self._result(data)

    def predict_many(self, x: Any, *, groups: Any = None) -> Result:
        """Take many frames, or their signals, as `predict` would one by one, but faster.

        Each entry of `data` is an array with a value for each frame; "" and 0 stand for None. If any
        frame is refused, none is taken.
        """
        return self._stacked(self._advance(x, groups))

    def _stacked(self, steps: list[dict[str, Any]]) -> Result:
        blank = {"family": "", "families": "", "change_time": 0}
        data = {k: np.array([blank[k] if s[k] is None else s[k] for s in steps]) for k in steps[0]}
        return self._result({**data, "ert": self.ert})

    def score(self, x_t: Any) -> float:
        """Take the next frame and return the test statistic, as alibi-detect's online detectors do."""
        return self.predict(x_t)["data"]["test_stat"]

    def _advance(
        self, x: Any, groups: Any, at_alarm: Callable[[], None] | None = None
    ) -> list[dict[str, Any]]:
        encoder, batch_size = self._core.encoder, self._core.settings.batch_size
        signals, pictures, _ = encoder.observe_keeping(x, batch_size, 0, self.window_size, None)
        signals = signals.with_columns(context.stated(len(signals), groups))
        with self._stream.lock:
            verdicts = self._stream.advance(signals, pictures, at_alarm)
        for message in {message for verdict in verdicts for message in verdict.cautions}:
            caution(message)
        return [
            {
                "is_drift": int(verdict.is_drift),
                "status": verdict.status,
                "calibration": verdict.calibration,
                "time": verdict.n_images,
                "test_stat": verdict.statistic,
                "threshold": verdict.threshold,
                "n_counted": verdict.n_counted,
                "family": verdict.family,
                "families": ",".join(verdict.fired) or None,
                "change_time": verdict.change_time,
            }
            for verdict in verdicts
        ]

    def explain(self) -> Explanation:
        """Explain the frames since the change began, or all recent ones if no alarm stands."""
        with self._stream.lock:
            return explain_stream(self._core, self._stream)

    def save_state(self, filepath: str | os.PathLike[str]) -> None:
        """Write the stream's state into a folder, whole or not at all. It holds no images."""
        with self._stream.lock:
            streams.write(self._stream, Path(filepath) / self._state_file)

    def _has_state(self, folder: Path) -> bool:
        return (folder / self._state_file).is_file()

    def load_state(self, filepath: str | os.PathLike[str]) -> None:
        """Continue from what this detector's `save_state` wrote into a folder."""
        with self._stream.lock:
            streams.read(self._stream, Path(filepath) / self._state_file, self._core.encoder.kept)


def _check(ert: Any, window_size: Any) -> None:
    require(
        isinstance(ert, Real) and 1 < float(ert) <= 1e15,
        "an ert above 1 and up to 1e15 frames",
        ert,
    )
    require(is_count(window_size), "a whole window_size of 1 or more", window_size)


def _batch_given(n: int) -> str:
    return (
        f"Expected one image, got a batch of {n}. Pass its frames one by one, or call predict_many."
    )
