"""The MLServer runtime: requests in, responses and metrics out."""

from __future__ import annotations

import asyncio
import math
from pathlib import Path
from urllib.parse import quote

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.codecs.numpy import to_dtype
from mlserver.errors import InferenceError, ModelNotReady
from mlserver.types import InferenceRequest, InferenceResponse, Parameters
from mlserver.utils import get_model_uri
from pydantic import BaseModel, ConfigDict, PositiveInt

from ..cd import ABNDriftOnline, load_detector
from ..store import windows
from . import metrics
from .feeds import Columns, Feed, Frames, Windows
from .slots import Slot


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

    _slot: Slot | None = None

    async def load(self) -> bool:
        settings = self.settings
        extra = settings.parameters and settings.parameters.extra
        self._options = options = RuntimeSettings.model_validate(extra or {})
        if settings.max_batch_size > 1 and settings.max_batch_time > 0:
            raise ValueError(
                "Expected no adaptive batching, which would deal one request's verdicts out to "
                "others. Remove max_batch_size and max_batch_time; batch_size in extra sets the window."
            )
        settings.cache_enabled = False  # A repeated frame must count, or a frozen feed goes unseen.
        uri = Path(await get_model_uri(settings))
        detector = await asyncio.to_thread(load_detector, uri, allow_pickle=options.allow_pickle)

        def open_feed(folder: Path) -> Feed:
            if isinstance(detector, ABNDriftOnline):
                return Frames(detector, folder, options.state_save_freq)
            return Windows(detector, options.batch_size, folder, options.state_save_freq)

        folder = Path(options.state_dir or (uri.parent if uri.is_file() else uri) / "state")
        if isinstance(detector, ABNDriftOnline):
            file, required = folder / detector._state_file, True
        else:  # Several models may serve one batch detector, each with its own settings.
            own = quote("@".join(self._labels), safe="@")
            file = folder / f"model-{own}" / windows.file_name(detector._core)
            required = bool(options.state_dir)
        self._slot = await Slot.enter(self.name, file, required, open_feed)
        for counter in (metrics.IMAGES, metrics.ALARMS):
            counter.labels(*self._labels)
        return True

    async def unload(self) -> bool:
        """MLServer also calls it after a load that failed."""
        slot, self._slot = self._slot, None
        if slot:
            await slot.leave()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        if self._slot is None:
            raise ModelNotReady(self.name, self.version)
        try:
            columns = await self._slot.in_turn(self._take, self._slot, payload)
        except (ValueError, TypeError) as error:
            raise InferenceError(str(error)) from error
        outputs = [
            StringCodec.encode_output(name, values.tolist())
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

    def _take(self, slot: Slot, payload: InferenceRequest) -> Columns:
        images = _decode(payload, self._options)
        before, columns = slot.feed.seen, slot.feed.take(images)
        metrics.IMAGES.labels(*self._labels).inc(slot.feed.seen - before)
        metrics.ALARMS.labels(*self._labels).inc(int(columns["is_drift"].sum()))
        if "test_stat" in columns:
            metrics.STATISTIC.labels(*self._labels).set(
                columns["test_stat"][-1] / columns["threshold"][-1]
            )
        elif len(columns["p_val"]):
            metrics.P_VALUE.labels(*self._labels).set(columns["p_val"][-1])
        return {**columns, "images_seen": np.array([slot.feed.seen])}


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
