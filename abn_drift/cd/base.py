"""What the batch and the online detector share: alibi-detect's interface around a `Detector`."""

from __future__ import annotations

import copy
from typing import Any, ClassVar, TypeVar

import numpy as np
from alibi_detect.base import BaseDetector, DriftConfigMixin

from ..fit.detector import fit
from ..fit.options import split_arguments
from ..networks import backends
from ..networks.heads import MULTILABEL
from ..online.stream import Stream
from ..reference.detector import Detector
from ..signals.table import Signals
from ..store.config import is_handwritten, load
from .arguments import arguments_of, refuse_misplaced, without_foreign
from .config import config_of
from .results import Result

Self = TypeVar("Self", bound="BaseABNDrift")


def fit_detector(x_ref: Any, backend: str | None, /, **arguments: Any) -> Detector:
    """Fit a `Detector` to a reference's images, with the keyword arguments of `ABNDrift`.

    If `x_ref` is a `Detector` already, such as one that a load has rebuilt, it is returned as it is.
    """
    if isinstance(x_ref, Detector):
        return x_ref
    refuse_misplaced(backend, arguments.get("preprocess_fn"))
    settings, options = split_arguments(without_foreign(arguments))
    return fit(x_ref, backends.choose(backend, options.model), settings, options)


class BaseABNDrift(DriftConfigMixin, BaseDetector):
    """The base class of `ABNDrift` and `ABNDriftOnline`.

    It describes the fit, and converts it to and from a config. All testing is left to `_core`, the
    fitted `Detector`, and for an online detector to `_stream`.
    """

    _stream: Stream | None = None
    _backend: ClassVar[str | None] = None  # Set by a class that keeps to one backend.

    def __init__(self, core: Detector) -> None:
        super().__init__()
        self._core = core
        self.meta.update(
            online=self._stream is not None,
            detector_type="drift",
            data_type=core.settings.data_type,
            backend=core.encoder.network.backend,
        )

    @property
    def accuracy(self) -> float | None:
        """A classifier's accuracy on the held-out reference, or None without labels.

        For task="multilabel", it is the mean over the labels.
        """
        reference = self._core.reference
        if self.task == MULTILABEL and reference.errors is not None:
            return float(1 - reference.errors.mean())
        return reference.accuracy

    @property
    def task(self) -> str:
        """The model's task, as it was stated or found."""
        return self._core.encoder.task

    @property
    def calibration(self) -> str:
        """Either "independent" or "periods": how the reference's images depend on each other."""
        return self._core.reference.calibration.name

    @property
    def dependence(self) -> str:
        """How the reference's images depend on each other, in a sentence that describes any periods."""
        return self._core.reference.calibration.description

    @property
    def assumption(self) -> str | None:
        """What the fit had to assume about the model's outputs or the reference's subfolders, in words."""
        return self._core.assumption

    @property
    def model(self) -> Any:
        """The network, as a model of the backend's framework, or an ONNX session."""
        return self._core.encoder.network.model

    @property
    def n_ref(self) -> int:
        """How many images the tests compare with."""
        return len(self._core.reference.rows)

    def get_config(self) -> dict[str, Any]:
        """Return the whole fitted detector, in the form that `save_detector` writes."""
        version_warning = self.meta.get("version_warning", False)
        return config_of(type(self).__name__, self._core, self._stream, version_warning)

    @classmethod
    def from_config(cls: type[Self], config: dict[str, Any]) -> Self:
        """Rebuild a detector from `get_config`'s result, or fit one to a dictionary of its arguments."""
        if is_handwritten(config):
            detector = cls(**arguments_of(config))
        else:
            core, online_arguments = load(config, cls._backend)
            detector = cls(core, **online_arguments)
        meta = config.get("meta") or {}
        if meta.get("version_warning"):
            detector.meta["version_warning"] = True
        return detector

    def _signals_and_mean(
        self, x: Any, groups: Any, times: Any
    ) -> tuple[Signals, np.ndarray | None]:
        """Return the raw signals of images, and their mean image. Signals alone have no mean."""
        settings = self._core.settings
        signals, _, mean = self._core.encoder.observe_keeping(
            x, settings.batch_size, settings.verbose, count=0, priority=None
        )
        return self._core.observe(signals, groups, times), mean

    def _result(self, data: dict[str, Any]) -> Result:
        return {"meta": copy.deepcopy(self.meta), "data": data}
