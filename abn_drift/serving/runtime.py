"""The MLServer runtime, which loads a detector, passes requests to its feed, and encodes the responses."""

from __future__ import annotations

import asyncio
import time
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.errors import InferenceError, MLServerError, ModelNotReady
from mlserver.types import InferenceRequest, InferenceResponse, Parameters, ResponseOutput
from mlserver.utils import get_model_uri

from ..cd.loading import load_core
from ..online.stream import Stream
from ..reference.detector import Detector
from ..store import streams, windows
from ..store.folder import STATE
from ..table import Columns
from .feeds import ServedFeed
from .frames import OnlineFeed
from .inputs import action_of, images_of
from .metrics import ModelMetrics
from .settings import RuntimeSettings
from .slots import Slot
from .windows import BatchFeed


class ABNDriftRuntime(MLModel):
    """Serves the saved detector at `parameters.uri` over the V2 protocol."""

    _slot: Slot | None = None

    async def load(self) -> bool:
        """Load the detector, and go on from the state that this model left, if there is any."""
        parameters = self.settings.parameters
        extra = parameters.extra if parameters else None
        self._options = RuntimeSettings.model_validate(extra or {})
        if self.settings.max_batch_size > 1 and self.settings.max_batch_time > 0:
            raise ValueError(
                "Expected no adaptive batching, which would deal one request's verdicts out to "
                "others. Remove max_batch_size and max_batch_time; batch_size in extra sets the window."
            )
        # A repeated frame must count, or a frozen feed goes unseen.
        self.settings.cache_enabled = False

        uri = Path(await get_model_uri(self.settings))
        detector, stream = await asyncio.to_thread(
            load_core, uri, allow_pickle=self._options.allow_pickle
        )
        save_folder = uri.parent if uri.is_file() else uri
        state_folder = Path(self._options.state_dir or save_folder / STATE)
        if stream is None:
            self._slot = await self._serve_batch(detector, state_folder)
        else:
            self._slot = await self._serve_online(detector, stream, state_folder)
        return True

    async def unload(self) -> bool:
        """Let go of the feed. MLServer also calls this after a load that failed."""
        slot, self._slot = self._slot, None
        if slot:
            await slot.leave()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        """Answer one request, once those before it are done. docs/serving.md lists the outputs."""
        if self._slot is None:
            raise ModelNotReady(self.name, self.version)
        try:
            outputs = await self._slot.in_turn(self._answer, self._slot, payload, time.time())
        except (ValueError, TypeError) as error:
            raise InferenceError(str(error)) from error
        except OSError as error:
            raise MLServerError(
                f"Expected a state folder that can be written, but: {error.strerror or error}. The request "
                "has not counted. Send it again once there is room.",
                HTTPStatus.SERVICE_UNAVAILABLE,
            ) from error
        return InferenceResponse(
            model_name=self.name,
            model_version=self.version,
            outputs=[_encode(name, values) for name, values in outputs.items()],
            parameters=Parameters(headers={"x-seldon-alibi-type": "drift"}),
        )

    async def _serve_batch(self, detector: Detector, state_folder: Path) -> Slot:
        version = self.version or ""

        def open_feed(file: Path) -> ServedFeed:
            metrics = ModelMetrics(self.name, version, is_online=False)
            return BatchFeed(detector, file, self._options, metrics)

        # Several models may serve one batch detector, each with its own settings.
        model = quote(f"{self.name}@{version}", safe="@")
        file = state_folder / f"model-{model}" / windows.file_name(detector)
        return await Slot.enter(self.name, file, open_feed)

    async def _serve_online(self, detector: Detector, stream: Stream, state_folder: Path) -> Slot:
        if self._options.max_wait is not None:
            raise ValueError(
                "Expected max_wait only with a batch detector, got an online one, which tests each "
                "frame as it comes. Remove it."
            )

        def open_feed(file: Path) -> ServedFeed:
            metrics = ModelMetrics(self.name, self.version or "", is_online=True)
            return OnlineFeed(detector, stream, file, self._options, metrics)

        file = state_folder / streams.file_name(stream)
        return await Slot.enter(self.name, file, open_feed)

    def _answer(self, slot: Slot, payload: InferenceRequest, arrived: float) -> Columns:
        """Act on one request, which came at the Unix time `arrived`.

        It runs in the slot's thread, so no reload can replace the feed meanwhile.
        """
        feed = slot.feed
        assert feed is not None, "A model is ready only once its feed is open."
        action = action_of(payload, self._options)
        signals = None
        if payload.inputs or action is None:  # Only an action may come without images.
            folder_prefix = slot.upload_prefix if feed.needs_paths else None
            with images_of(payload, self._options, folder_prefix) as images:
                signals = feed.observe(images)
        if action == "reset":
            feed.reset()
        outputs = feed.accept(signals) if action == "accept" else feed.take(signals, arrived)
        return {**outputs, "images_seen": np.array([feed.n_seen])}


def _encode(name: str, values: np.ndarray) -> ResponseOutput:
    if values.dtype.kind == "U":
        return StringCodec.encode_output(name, values.tolist())
    return NumpyCodec.encode_output(name, values)
