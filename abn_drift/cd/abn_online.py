"""`ABNDriftOnline`, the detector that takes one frame at a time."""

from __future__ import annotations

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
from ..images.form import Form
from ..online.stream import Stream
from ..reference.detector import Detector
from ..store import streams
from ..validation import is_count, require
from . import results
from .abn import ABNDrift
from .base import BaseABNDrift, fit_detector
from .results import Result

_BATCH_ONLY = ("p_val", "min_distance", "update_x_ref")


class ABNDriftOnline(BaseABNDrift):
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
        is_in_range = isinstance(ert, Real) and 1 < float(ert) <= 1e15
        require(is_in_range, "an ert above 1 and up to 1e15 frames", ert)
        require(is_count(window_size), "a whole window_size of 1 or more", window_size)
        # NumPy's numbers overflow, so they become Python's own.
        ert = np.asarray(ert).item()
        window_size = int(window_size)
        for name in _BATCH_ONLY:
            if name in options:
                raise TypeError(
                    f"{name}= is for ABNDrift; the online detector takes ert alone. Leave it out."
                )

        # Only a load has alarms to pass, with the detector that they belong to.
        alarms = options.pop("alarms", []) if isinstance(x_ref, Detector) else []
        core = fit_detector(
            x_ref,
            backend,
            x_ref_preprocessed=x_ref_preprocessed,
            preprocess_fn=preprocess_fn,
            **options,
        )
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
        cls, detector: ABNDrift | ABNDriftOnline, ert: float, window_size: int = 200
    ) -> ABNDriftOnline:
        """Share a fitted detector's network and all that is normal to it now, with no retraining.

        Parameters
        ----------
        detector : ABNDrift or ABNDriftOnline
            It is left as it is, and its later changes do not reach the new detector.
        ert, window_size
            As for the constructor.

        Returns
        -------
        ABNDriftOnline
        """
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
        """The least mean number of frames to an alarm, where there is no drift."""
        return self._stream.ert

    @property
    def window_size(self) -> int:
        """How many recent frames are kept for `explain`."""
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
        """Accept a new condition, such as another season or lamp, as normal beside the present ones.

        It takes what `ABNDrift.accept` takes. The stream then starts afresh, as after `reset_state`,
        and state that was saved before no longer belongs to this detector. `save_detector` keeps the
        new condition.
        """
        signals, mean = self._signals_and_mean(x, groups, times)
        picture = self._core.picture_to_keep(mean)
        with self._stream.lock:
            references = self._core.references.accept(signals, picture, self._core.settings)
            self._stream.watch(references, self._stream.alarms_for(references))
            self._core.references = references
            self._state_file = streams.file_name(self._stream)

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
            `meta`, and `data` with these keys:

            - `is_drift`, `status`, `calibration`: as for `ABNDrift.predict`.
            - `time`, `n_counted`: the number of frames since the last reset, and that with each held scene
              or group counted once.
            - `ert`, `test_stat`, `threshold`: the setting, the statistic, and the value that it must pass.
            - `family`, `families`: on an alarm, the strongest set of signals, and all that fired, joined
              by commas.
            - `change_time`: on an alarm, the `time` at which the change probably began.
        """
        groups = None if group is None else [group]
        (frame,) = self._advance(self._as_batch_of_one(x_t), groups)
        data = {**frame, "ert": self.ert, "distance": None, "p_val": None}
        if not return_test_stat:
            del data["test_stat"]
            data["threshold"] = None
        return self._result(data)

    def predict_many(self, x: Any, *, groups: Any = None) -> Result:
        """Take many frames, or their signals, as `predict` would one by one, but faster.

        If any frame is refused, none is taken.

        Parameters
        ----------
        x : images from any source, or their `signals`
        groups : array of shape (n,), optional
            The `group` of each frame.

        Returns
        -------
        dict
            As from `predict`, but each entry of `data` other than `ert` is an array with a value for each
            frame. In those, "" and 0 stand for None.
        """
        return self._result(results.stacked(self._advance(x, groups), self.ert))

    def score(self, x_t: Any) -> float:
        """Take the next frame and return the test statistic, as alibi-detect's online detectors do."""
        return self.predict(x_t)["data"]["test_stat"]

    def explain(self) -> Explanation:
        """Explain the frames since the change began, or all recent ones if no alarm stands.

        Returns
        -------
        Explanation
            Its `status` is the one that the last frame got. It has no `p_val`.
        """
        with self._stream.lock:
            return explain_stream(self._core, self._stream)

    def save_state(self, filepath: str | os.PathLike[str]) -> None:
        """Write the stream's state into a folder, whole or not at all. It holds no images."""
        with self._stream.lock:
            streams.write(self._stream, Path(filepath) / self._state_file)

    def load_state(self, filepath: str | os.PathLike[str]) -> None:
        """Continue from what this detector's `save_state` wrote into a folder."""
        with self._stream.lock:
            streams.read(self._stream, Path(filepath) / self._state_file, self._core.encoder.kept)

    def _as_batch_of_one(self, x_t: Any) -> Any:
        """Return one frame as a source of images. An array may come with a batch axis of length 1."""
        spec = self._core.encoder.spec
        shape = tuple(getattr(x_t, "shape", ()))
        if spec.given and _is_batch_shape(shape, spec.given):
            if shape[0] != 1:
                raise _batch_error(shape[0])
            x_t = x_t[0]
        elif isinstance(x_t, (list, tuple)):
            is_list_of_images = len(x_t) > 0 and spec.is_one_image(x_t[0])
            if is_list_of_images:
                raise _batch_error(len(x_t))
        if isinstance(x_t, np.ndarray) and spec.is_one_image(x_t):
            return x_t[None]  # In a list, the array would be copied.
        return [x_t]

    def _advance(self, x: Any, groups: Any) -> list[dict[str, Any]]:
        """Give the next frames to the stream, and return the result at each."""
        signals, pictures, _ = self._core.encoder.observe_keeping(
            x, self._core.settings.batch_size, verbose=0, count=self.window_size, priority=None
        )
        signals = signals.with_columns(context.stated(len(signals), groups))
        with self._stream.lock:
            verdicts = self._stream.advance(signals, pictures)
        return results.of_frames(verdicts)


def _is_batch_shape(shape: tuple[int, ...], form: Form) -> bool:
    """Return whether an array of this shape can only be a batch of images of that form."""
    return form.fits(shape[1:]) and not form.fits(shape)


def _batch_error(n_images: int) -> ValueError:
    return ValueError(
        f"Expected one image, got a batch of {n_images}. Pass its frames one by one, or call "
        "predict_many."
    )
