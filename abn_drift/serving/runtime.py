"""The MLServer runtime: requests in, responses and metrics out."""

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
from pydantic import BaseModel, ConfigDict, PositiveInt

from ..cd import ABNDriftOnline, load_detector
from . import metrics
from .feeds import Columns, Frames, Windows


class RuntimeSettings(BaseModel):
    """The `parameters.extra` of model-settings.json. docs/serving.md explains each."""

    model_config = ConfigDict(extra="forbid")

    batch_size: PositiveInt = 100
    max_images: PositiveInt = 1000
    max_values: PositiveInt = 50_000_000
    state_dir: str = ""
    state_save_freq: PositiveInt = 100
    allow_pickle: bool = False


class ABNDriftRuntime(MLModel):
    """Serves the saved detector at `parameters.uri` over the V2 protocol."""

    async def load(self) -> bool:
        extra = self.settings.parameters and self.settings.parameters.extra
        self._options = RuntimeSettings.model_validate(extra or {})
        # One thread takes requests in turn: each image counts once, and the server stays responsive.
        self._thread = ThreadPoolExecutor(1)
        await self._in_turn(self._open, Path(await get_model_uri(self.settings)))
        for counter in (metrics.IMAGES, metrics.ALARMS):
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
        self._feed: Windows | Frames
        if isinstance(detector, ABNDriftOnline):
            self._feed = Frames(
                detector, Path(options.state_dir or folder / "state"), options.state_save_freq
            )
        else:
            self._feed = Windows(detector, options.batch_size)

    def _take(self, payload: InferenceRequest) -> Columns:
        before = self._feed.seen
        columns = self._feed.take(_decode(payload, self._options))
        metrics.IMAGES.labels(*self._labels).inc(self._feed.seen - before)
        metrics.ALARMS.labels(*self._labels).inc(int(columns["is_drift"].sum()))
        if "test_stat" in columns:
            metrics.STATISTIC.labels(*self._labels).set(
                columns["test_stat"][-1] / columns["threshold"][-1]
            )
        elif len(columns["p_val"]):
            metrics.P_VALUE.labels(*self._labels).set(columns["p_val"][-1])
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
