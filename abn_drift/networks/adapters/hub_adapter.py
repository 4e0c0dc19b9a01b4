"""The adapter for a model that `transformers` loaded by name."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...state import State
from ..hub import HubModel
from .torch_adapter import TorchAdapter


class HubAdapter(TorchAdapter):
    """A PyTorch model that brings its own preprocessing, and is saved whole as data."""

    def __init__(self, hub: HubModel, device: Any) -> None:
        super().__init__(hub.model, device)
        self._hub = replace(hub, model=self.model)
        self.processor = self._hub.hub_processor()

    def portable(self) -> None:
        return None

    def state(self) -> State:
        return self._hub.state()
