"""The two kinds of network that a detector runs: the built-in ABN, and a user's own model."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..state import State
from . import backends
from .architecture import Architecture, ResNet14, Weights
from .heads import CLASSIFICATION, Head
from .hub import HubModel
from .outputs import Response
from .user_model import UserModel


class BuiltIn:
    """A ResNet-14 ABN with fixed weights, on either backend."""

    needs_branch = False
    processor = None
    names: list[str] = []
    gives = {CLASSIFICATION, "attention", "scores", "map", "evidence", "embedding", "layers"}

    def __init__(self, architecture: Architecture, weights: Weights, backend: str, device: Any):
        self.architecture, self.weights, self.backend = architecture, weights, backend
        self.device = device
        self.head = Head(CLASSIFICATION, None, [], width=architecture.classes)
        self._run = backends.load(backend).Runner(architecture, weights, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return BuiltIn, (self.architecture, self.weights, self.backend, self.device)

    def own_model(self) -> None:
        """Its state is all of it."""

    def __call__(self, x: np.ndarray) -> Response:
        (attention, perception), maps, early, embedding = self._run(x)
        return Response(attention, perception, maps[..., 0], np.concatenate(early, 2), embedding)

    look = __call__

    @property
    def model(self) -> Any:
        return backends.load(self.backend).build(self.architecture, self.weights, self.device)

    def state(self) -> State:
        return {"architecture": self.architecture.sizes(), "weights": self.weights}


Network = BuiltIn | UserModel


def restore(state: State, model: Any, backend: str, device: Any) -> Network:
    """Rebuild a network. `model` is the user's own, where the state does not hold it."""
    if "architecture" in state:
        return BuiltIn(ResNet14(**state["architecture"]), state["weights"], backend, device)
    return UserModel(
        HubModel.restore(state["named"]) if state["named"] else model, state["plan"], device
    )
