"""Sends an encoder to Ray's workers, which rebuild it without alibi-detect."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import ray

from ..signals.encoder import Encoder
from ..store import encoders


class SharedEncoder(NamedTuple):
    """An encoder in Ray's object store.

    Ray would replace a bare `object_ref` among a call's arguments by its value. Wrapped in this, it
    is passed on as it is, so a worker fetches the network only when it calls `load`.
    """

    object_ref: Any

    @classmethod
    def put(cls, encoder: Encoder) -> SharedEncoder:
        """Put an encoder into the object store."""
        network = encoder.network
        state = encoders.dump_encoder(encoder)
        functions = encoders.functions_of(encoder)
        return cls(ray.put((state, functions, network.own_model(), network.backend)))

    def load(self, has_gpu: bool) -> Encoder:
        """Rebuild the encoder in a worker's process."""
        if not has_gpu:  # Ray leaves every GPU visible, and each worker would take the first.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        state, functions, model, backend = ray.get(self.object_ref)
        device = None if has_gpu else "cpu"
        return encoders.load_encoder(state, functions, model, backend, device)
