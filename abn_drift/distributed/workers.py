"""The Ray actors that compute the signals of feeds for `watch --ray`."""

from __future__ import annotations

from concurrent.futures import Future
from typing import Any

import ray

from ..signals.encoder import Encoder
from ..signals.table import Signals
from ..state import State
from ..store import encoders
from .cluster import connect
from .sharing import SharedEncoder

_RETRIES = 3  # As for Ray's own tasks.


class Workers:
    """A pool of actors, one for each free core. Each starts when a feed first needs it."""

    def __init__(self) -> None:
        connect()
        self._count = max(int(ray.available_resources().get("CPU", 0)), 1)
        self._actors: dict[int, Any] = {}
        # The key is a network's id. Its encoder is kept too, so that the id is never used again.
        self._shared: dict[int, tuple[Encoder, SharedEncoder]] = {}

    def observe(self, feed: int, encoder: Encoder, pictures: list[Any]) -> Future[Signals]:
        """Start to compute the signals of pictures, on the actor that serves the feed of that number."""
        if id(encoder.network) not in self._shared:
            self._shared[id(encoder.network)] = encoder, SharedEncoder.put(encoder)
        _, shared = self._shared[id(encoder.network)]
        index = feed % self._count
        if index not in self._actors:
            actor = ray.remote(num_cpus=1, max_restarts=-1, max_task_retries=_RETRIES)(_FeedWorker)
            self._actors[index] = actor.remote()
        state = encoders.dump_encoder(encoder, with_network=False)
        return self._actors[index].observe.remote(shared, state, pictures).future()


class _FeedWorker:
    """An actor that serves any number of feeds on the CPU, and loads each of their networks once."""

    def __init__(self) -> None:
        self._loaded: dict[SharedEncoder, Encoder] = {}

    def observe(self, shared: SharedEncoder, state: State, pictures: list[Any]) -> Signals:
        """Return the signals of pictures for the encoder in `state`, on the network of `shared`."""
        if shared not in self._loaded:
            self._loaded[shared] = shared.load(has_gpu=False)
        loaded = self._loaded[shared]
        encoder = encoders.encoder_on(loaded.network, state, encoders.functions_of(loaded))
        return encoder.observe(pictures, len(pictures))
