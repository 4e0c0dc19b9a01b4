"""`ABNDriftOnline`: the sequential detector's public face."""

from __future__ import annotations

import copy
import hashlib
import os
from collections.abc import Callable
from dataclasses import asdict, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ..atomic import replace_file
from ..cautions import caution
from ..explain.explainer import explain
from ..explain.explanation import Explanation
from ..networks import backends
from ..signals.stream import Stream, fit_alarm
from ..state import State, pack, unpack
from ..stats.sequential import Alarm
from .abn import ABNDrift
from .base import BACKENDS, BaseABNDrift, Result
from .fitting import Fitted
from .front import Front
from .options import is_count, require

STATE_FILES = "stream-*.safetensors"


class ABNDriftOnline(Front):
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
        for name in {"p_val", "min_distance", "update_x_ref"} & set(options):
            raise TypeError(
                f"{name}= is for ABNDrift; the online detector takes ert alone. Leave it out."
            )
        cls = BACKENDS[backends.choose(backend, options.get("model"))]
        detector = cls(
            x_ref, x_ref_preprocessed=x_ref_preprocessed, preprocess_fn=preprocess_fn, **options
        )
        self._watch(detector, ert, window_size)

    @classmethod
    def from_detector(
        cls, detector: ABNDrift, ert: float, window_size: int = 200
    ) -> ABNDriftOnline:
        """Share a fitted `ABNDrift`'s network and present reference, with no retraining."""
        _check(ert, window_size)
        inner = detector._detector
        settings = replace(inner.settings, min_distance=0.0, update_x_ref=None)
        online = object.__new__(cls)
        online._watch(
            BaseABNDrift.of(Fitted(inner.monitor, inner.causes), settings), ert, window_size
        )
        return online

    def _watch(
        self, detector: BaseABNDrift, ert: float, window_size: int, alarm: Alarm | None = None
    ) -> None:
        self._adopt(detector)
        self.meta["online"] = True
        self.ert, self.window_size = ert, window_size
        self._alarm = alarm or fit_alarm(detector.monitor.reference, ert, detector.settings.seed)
        self._state_file = STATE_FILES.replace("*", _checksum(asdict(self._alarm))[:16])
        self.reset_state()
        if self._alarm.payoffs.max() < 1.1:
            caution(
                f"A reference of {self.n_ref} images is too small for any online alarm but a frozen "
                "feed. Use a few hundred or more."
            )

    @property
    def t(self) -> int:
        """The frames seen since the last reset."""
        return self._stream.time

    def reset_state(self) -> None:
        """Forget every frame seen. Call it once an alarm has been dealt with."""
        self._stream = Stream(self._detector.monitor, self._alarm, self.window_size)

    def predict(self, x_t: Any, return_test_stat: bool = True, *, group: Any = None) -> Result:
        """Take the next frame.

        Parameters
        ----------
        x_t : one image: an array with no batch axis, a path or a PIL image
        return_test_stat : bool, default True
        group : optional
            Consecutive frames of one group count once.

        Returns
        -------
        dict
            `meta`, and `data` with `is_drift`, `time`, `ert`, `test_stat` and `threshold`;
            `n_counted`, the frames so far that counted as separate evidence; and on an alarm,
            `family`, the strongest, `families`, all that fired, joined by commas, and `change_time`,
            the `time` at which the change probably began.
        """
        spec = self._detector.monitor.extractor.spec
        shape = tuple(getattr(x_t, "shape", ()))
        if spec.given and spec.given.fits(shape[1:]) and not spec.given.fits(shape):
            if shape[0] != 1:
                raise ValueError(_batch_given(shape[0]))
            x_t = x_t[0]
        elif isinstance(x_t, (list, tuple)) and x_t and spec.is_one_image(x_t[0]):
            raise ValueError(_batch_given(len(x_t)))
        (step,) = self._advance([x_t], None if group is None else [group])
        data = {**step, "ert": self.ert, "distance": None, "p_val": None}
        if not return_test_stat:
            del data["test_stat"]
            data["threshold"] = None
        return {"meta": copy.deepcopy(self.meta), "data": data}

    def predict_many(self, x: Any, *, groups: Any = None) -> Result:
        """Take many frames, or their signals, as `predict` would one by one, but faster.

        Each entry of `data` is an array with a value for each frame; "" and 0 stand for None. If any
        frame is refused, none is taken.
        """
        steps = self._advance(x, groups)
        blank = {"family": "", "families": "", "change_time": 0}
        data = {k: np.array([blank[k] if s[k] is None else s[k] for s in steps]) for k in steps[0]}
        return {"meta": copy.deepcopy(self.meta), "data": {**data, "ert": self.ert}}

    def score(self, x_t: Any) -> float:
        """Take the next frame and return the test statistic, as alibi-detect's online detectors do."""
        return self.predict(x_t)["data"]["test_stat"]

    def _advance(self, x: Any, groups: Any) -> list[dict[str, Any]]:
        extractor, settings = self._detector.monitor.extractor, self._detector.settings
        signals, pictures = extractor.observe_keeping(
            x, settings.batch_size, 0, self.window_size, None
        )
        return self._stream.advance(signals, groups, pictures)

    def explain(self) -> Explanation:
        """Explain the frames since the change began, or all recent ones if no alarm stands."""
        detector = self._detector
        signals, pictures = self._stream.recent()
        judgement = detector.monitor.judge(signals, None, detector.settings.seed)
        alarmed = self._stream.change_time is not None
        return explain(
            detector.monitor, detector.causes, signals, pictures, judgement, alarmed, None
        )

    def save_state(self, filepath: str | os.PathLike[str]) -> None:
        """Write the stream's state into a folder, whole or not at all. It holds no images."""
        state = self._stream.state()
        replace_file(
            Path(filepath) / self._state_file,
            pack({"stream": state, "checksum": _checksum(state)}).tobytes(),
        )

    def load_state(self, filepath: str | os.PathLike[str]) -> None:
        """Continue from what this detector's `save_state` wrote into a folder."""
        path = Path(filepath) / self._state_file
        if not path.is_file():
            raise FileNotFoundError(
                f"Expected this detector's state, {path}, but it is absent. State belongs to the "
                "detector and ert that wrote it: remove the folder to start afresh."
            )
        saved = unpack(np.fromfile(path, np.uint8))
        if _checksum(saved["stream"]) != saved["checksum"]:
            raise ValueError(
                f"Expected a whole state file, but {path} is damaged. Restore or remove it."
            )
        self._stream.load(saved["stream"])

    def _own_state(self) -> State:
        return {"ert": self.ert, "window_size": self.window_size, "alarm": asdict(self._alarm)}

    @classmethod
    def _from_parts(cls, detector: BaseABNDrift, state: State) -> ABNDriftOnline:
        online = object.__new__(cls)
        online._watch(detector, state["ert"], state["window_size"], Alarm(**state["alarm"]))
        return online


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


def _checksum(state: State) -> str:
    return hashlib.sha256(pack(state).tobytes()).hexdigest()
