"""What the two public detectors share: a backend's detector inside, and a config."""

from __future__ import annotations

from typing import Any, TypeVar

from alibi_detect.base import BaseDetector, DriftConfigMixin

from ..state import State
from .base import BaseABNDrift
from .config import read_config, write_config

Self = TypeVar("Self", bound="Front")


class Front(DriftConfigMixin, BaseDetector):
    def _adopt(self, detector: BaseABNDrift) -> None:
        self._detector = detector
        self.meta = detector.meta

    @property
    def accuracy(self) -> float | None:
        """The model's accuracy on the held-out reference, or None without labels."""
        return self._detector.monitor.reference.accuracy

    @property
    def model(self) -> Any:
        """The network, as a model of the backend's framework."""
        return self._detector.monitor.extractor.network.model

    @property
    def n_ref(self) -> int:
        """How many images the tests compare with."""
        return len(self._detector.monitor.reference.rows)

    def get_config(self) -> dict[str, Any]:
        """Return the whole fitted detector, in the form that `save_detector` writes."""
        return write_config(type(self).__name__, self._detector, self._own_state())

    @classmethod
    def from_config(cls: type[Self], config: dict[str, Any]) -> Self:
        """Rebuild a detector from `get_config`'s result, with no training."""
        return cls._from_parts(*read_config(config))

    @classmethod
    def _from_parts(cls: type[Self], detector: BaseABNDrift, state: State) -> Self:
        front = object.__new__(cls)
        front._adopt(detector)
        return front

    def _own_state(self) -> State:
        return {}
