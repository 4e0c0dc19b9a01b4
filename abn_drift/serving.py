"""An MLServer runtime for both detectors. It needs the extra `serve`."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.codecs.numpy import to_dtype
from mlserver.errors import InferenceError
from mlserver.types import InferenceRequest, InferenceResponse, Parameters
from mlserver.utils import get_model_uri
from prometheus_client import Counter, Gauge
from pydantic import BaseModel, ConfigDict, PositiveInt

from .cd import ABNDrift, ABNDriftOnline, load_detector
from .signals.table import Signals

Columns = dict[str, np.ndarray]

_LABELS = ["model_name", "model_version"]
_IMAGES = Counter("abn_drift_images", "Images accepted", _LABELS, registry=None)
_ALARMS = Counter("abn_drift_alarms", "Windows or frames with an alarm", _LABELS, registry=None)
_P_VALUE = Gauge(
    "abn_drift_p_value",
    "The last window's p-value",
    _LABELS,
    registry=None,
    multiprocess_mode="livemax",
)
_STATISTIC = Gauge(
    "abn_drift_statistic",
    "The online statistic over its threshold",
    _LABELS,
    registry=None,
    multiprocess_mode="livemax",
)


class RuntimeSettings(BaseModel):
    """The `parameters.extra` of model-settings.json. docs/serving.md explains each."""

    model_config = ConfigDict(extra="forbid")

    batch_size: PositiveInt = 100
    max_images: PositiveInt = 1000
    max_values: PositiveInt = 50_000_000
    state_dir: str = ""
    state_save_freq: PositiveInt = 100
    allow_pickle: bool = False


class _Windows:
    """Tests every `size` images, however the requests divide them."""

    def __init__(self, detector: ABNDrift, size: int) -> None:
        self.detector, self.size = detector, size
        self.pending: list[Signals] = []
        self.seen = 0

    def take(self, images: np.ndarray) -> Columns:
        signals = self.detector.signals(images)
        self.pending.append(signals)
        self.seen += len(signals)
        results = []
        if sum(map(len, self.pending)) >= self.size:
            waiting = Signals.concatenate(self.pending)
            starts = range(0, len(waiting) - self.size + 1, self.size)
            results = [
                self.detector.predict(waiting.take(slice(i, i + self.size)))["data"] for i in starts
            ]
            self.pending = [waiting.take(slice(starts[-1] + self.size, None))]
        kinds = {
            "is_drift": int,
            "p_val": float,
            "threshold": float,
            "distance": float,
            "n_counted": int,
        }
        columns: Columns = {
            key: np.array([r[key] for r in results], kind) for key, kind in kinds.items()
        }
        return {**columns, "family": np.array([r["family"] or "" for r in results], str)}

    def checkpoint(self) -> None:
        """Nothing outlives a restart: a part-filled window starts again."""


class _Frames:
    """Feeds an online detector, and keeps its state on disk."""

    def __init__(self, detector: ABNDriftOnline, folder: Path, every: int) -> None:
        self.detector, self.folder, self.every = detector, folder, every
        if folder.is_dir() and any(folder.iterdir()):
            detector.load_state(folder)
        self.checkpoint()  # A folder that cannot be written fails the load, not a later request.

    @property
    def seen(self) -> int:
        return self.detector.t

    def take(self, images: np.ndarray) -> Columns:
        data = self.detector.predict_many(images)["data"]
        if self.seen - self.saved >= self.every:
            self.checkpoint()
        return {key: np.atleast_1d(value) for key, value in data.items()}

    def checkpoint(self) -> None:
        self.detector.save_state(self.folder)
        self.saved = self.seen


class ABNDriftRuntime(MLModel):
    """Serves the saved detector at `parameters.uri` over the V2 protocol."""

    async def load(self) -> bool:
        extra = self.settings.parameters and self.settings.parameters.extra
        self._options = RuntimeSettings.model_validate(extra or {})
        # One thread takes requests in turn: each image counts once, and the server stays responsive.
        self._thread = ThreadPoolExecutor(1)
        await self._in_turn(self._open, Path(await get_model_uri(self.settings)))
        for counter in (_IMAGES, _ALARMS):
            counter.labels(*self._labels)
        return True

    async def unload(self) -> bool:
        await self._in_turn(self._feed.checkpoint)
        self._thread.shutdown()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        try:
            columns = await self._in_turn(self._take, payload)
        except (ValueError, TypeError) as error:
            raise InferenceError(str(error)) from error
        outputs = [
            StringCodec.encode_output(name, values.tolist(), use_bytes=False)
            if values.dtype.kind == "U"
            else NumpyCodec.encode_output(name, values)
            for name, values in columns.items()
        ]
        headers = Parameters(headers={"x-seldon-alibi-type": "drift"})
        return InferenceResponse(
            model_name=self.name, model_version=self.version, outputs=outputs, parameters=headers
        )

    @property
    def _labels(self) -> tuple[str, str]:
        return self.name, self.version or ""

    async def _in_turn(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.wrap_future(self._thread.submit(function, *arguments))

    def _open(self, folder: Path) -> None:
        options, detector = (
            self._options,
            load_detector(folder, allow_pickle=self._options.allow_pickle),
        )
        self._feed: _Windows | _Frames
        if isinstance(detector, ABNDriftOnline):
            self._feed = _Frames(
                detector, Path(options.state_dir or folder / "state"), options.state_save_freq
            )
        else:
            self._feed = _Windows(detector, options.batch_size)

    def _take(self, payload: InferenceRequest) -> Columns:
        before = self._feed.seen
        columns = self._feed.take(_decode(payload, self._options))
        _IMAGES.labels(*self._labels).inc(self._feed.seen - before)
        _ALARMS.labels(*self._labels).inc(int(columns["is_drift"].sum()))
        if "test_stat" in columns:
            _STATISTIC.labels(*self._labels).set(
                columns["test_stat"][-1] / columns["threshold"][-1]
            )
        elif len(columns["p_val"]):
            _P_VALUE.labels(*self._labels).set(columns["p_val"][-1])
        return {**columns, "images_seen": np.array([self._feed.seen])}


def _decode(payload: InferenceRequest, limits: RuntimeSettings) -> np.ndarray:
    """The request's one tensor. MLServer's own codec would wrap 300 round to 44 in UINT8."""
    if len(payload.inputs) != 1:
        raise ValueError(f"Expected one input, a batch of images, got {len(payload.inputs)}.")
    (tensor,) = payload.inputs
    shape, dtype = tensor.shape, to_dtype(tensor)
    if len(shape) not in (3, 4) or min(shape) < 1 or dtype.kind not in "buif":
        raise ValueError(
            f"Expected a numeric batch of shape [n, height, width(, channels)], got {tensor.datatype} "
            f"of shape {shape}."
        )
    if shape[0] > limits.max_images or math.prod(shape) > limits.max_values:
        raise ValueError(
            f"Expected at most {limits.max_images:,} images and {limits.max_values:,} values in a "
            f"request, got shape {shape}. Split it."
        )
    values = np.asarray(tensor.data.root, dtype=np.float64)
    if values.size != math.prod(shape):
        raise ValueError(
            f"Expected {math.prod(shape):,} values for shape {shape}, got {values.size:,}."
        )
    with np.errstate(invalid="ignore", over="ignore"):
        images = values.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(images, values):
        raise ValueError(
            f"Expected values that {tensor.datatype} can hold, got NaN or others that it cannot."
        )
    return images.reshape(shape)
