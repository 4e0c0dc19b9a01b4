"""The two kinds of network that a detector runs: the built-in ABN, and a user's model."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..state import State
from . import backends
from .architecture import Architecture, ResNet14, Weights
from .heads import CLASSIFICATION, Head
from .named_outputs import of_each_image
from .outputs import Response
from .user_model import UserModel


class BuiltIn:
    """A ResNet-14 ABN with fixed weights, on either backend.

    It has the interface of `UserModel`, which documents the attributes that they share.
    """

    needs_branch = False
    processor = None
    names: list[str] = []
    gives = {CLASSIFICATION, "attention", "scores", "map", "evidence", "embedding", "layers"}

    def __init__(self, architecture: Architecture, weights: Weights, backend: str, device: Any):
        self.architecture = architecture
        self.weights = weights
        self.backend = backend
        self.device = device
        self.head = Head(CLASSIFICATION, outputs=None, scales=[], width=architecture.classes)
        self._run = backends.load(backend).Runner(architecture, weights, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return BuiltIn, (self.architecture, self.weights, self.backend, self.device)

    def __call__(self, x: np.ndarray) -> Response:
        """Run the network on pixels of shape (n, height, width, channels)."""
        outputs = self._run(x)
        attention, perception = outputs.logits
        return Response(
            attention=attention,
            perception=perception,
            map=outputs.map[..., 0],
            early=np.concatenate(outputs.early, axis=2),
            embedding=outputs.embedding,
            outputs=of_each_image({"logits": perception}, len(x)),
        )

    def raw_response(self, x: np.ndarray) -> Response:
        """Run the whole network, since it has no separate branch to leave out."""
        return self(x)

    @property
    def model(self) -> Any:
        """A new model of the backend's framework, with these weights."""
        return backends.load(self.backend).build(self.architecture, self.weights, self.device)

    def own_model(self) -> None:
        """Return None, since `state` holds the whole network."""

    def state(self) -> State:
        """Return the plain values and arrays from which `restore` rebuilds the network."""
        return {"architecture": self.architecture.sizes(), "weights": self.weights}


Network = BuiltIn | UserModel


def restore(state: State, model: Any, backend: str, device: Any) -> Network:
    """Rebuild a network from what its `state` and `own_model` returned.

    Only the built-in ABN can be rebuilt on any `backend`. A user's model keeps its own.
    """
    if "architecture" in state:
        return BuiltIn(ResNet14(**state["architecture"]), state["weights"], backend, device)
    return UserModel.restore(state, model, device)
