"""The batch detector's logic, and its two backends."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from alibi_detect.base import BaseDetector
from scipy.special import expit

from ..cautions import caution
from ..explain.explainer import KEPT_PICTURES, explain
from ..explain.explanation import Explanation
from ..signals.monitor import Judgement, Monitor
from ..signals.table import Signals
from .fitting import Fitted, fit
from .options import Settings, sort_out

Result = dict[str, dict[str, Any]]


class BaseABNDrift(BaseDetector):
    """Takes `ABNDrift`'s arguments, less `backend`."""

    backend: ClassVar[str]

    def __init__(
        self,
        x_ref: Any,
        p_val: float = 0.05,
        x_ref_preprocessed: bool = False,
        preprocess_fn: Callable[..., Any] | None = None,
        **options: Any,
    ) -> None:
        options.update(
            p_val=p_val, x_ref_preprocessed=x_ref_preprocessed, preprocess_fn=preprocess_fn
        )
        settings, recipe = sort_out(options)
        self._start(fit(x_ref, self.backend, settings, recipe), settings)

    @staticmethod
    def of(fitted: Fitted, settings: Settings) -> BaseABNDrift:
        """The detector for parts that are already fitted."""
        detector = object.__new__(BACKENDS[fitted.monitor.extractor.network.backend])
        detector._start(fitted, settings)
        return detector

    def _start(self, fitted: Fitted, settings: Settings) -> None:
        super().__init__()
        self.monitor, self.causes = fitted
        self.settings = settings
        self._before_update: tuple[np.ndarray, Monitor] | None = None
        self.meta.update(
            online=False, detector_type="drift", data_type=settings.data_type, backend=self.backend
        )

    def signals(self, x: Any) -> Signals:
        return self.monitor.extractor.observe(x, self.settings.batch_size, self.settings.verbose)

    def _judge(self, signals: Signals, groups: Any, monitor: Monitor) -> Judgement:
        judgement = monitor.judge(signals, groups, self.settings.seed)
        for message in judgement.cautions(self.settings.p_val):
            caution(message)
        return judgement

    def score(self, x: Any, groups: Any = None) -> tuple[float, float]:
        verdict = self._judge(self.signals(x), groups, self.monitor).verdict
        return verdict.p_val, verdict.distance

    def predict(
        self,
        x: Any,
        return_p_val: bool = True,
        return_distance: bool = True,
        return_probs: bool = False,
        return_model: bool = False,
        *,
        groups: Any = None,
        return_tests: bool = False,
        return_attention: bool = False,
        return_instance_score: bool = False,
    ) -> Result:
        monitor, settings, signals = self.monitor, self.settings, self.signals(x)
        judgement = self._judge(signals, groups, monitor)
        verdict, reference = judgement.verdict, monitor.reference
        is_drift = verdict.is_drift(settings.p_val, settings.min_distance)
        data: dict[str, Any] = {
            "is_drift": int(is_drift),
            "distance": verdict.distance if return_distance else None,
            "p_val": verdict.p_val if return_p_val else None,
            "threshold": settings.p_val if return_p_val else None,
            "family": verdict.strongest if is_drift else None,
            "n_images": len(signals),
            "n_counted": len(judgement.counted),
        }
        if return_p_val:
            data["families"] = np.array(list(verdict.families))
            data["family_p_vals"] = np.array(list(verdict.families.values()))
        if return_probs:
            data["probs_ref"] = expit(reference.rows["perception"])
            data["probs_test"] = expit(signals["perception"])
        if return_model:
            data["model"] = monitor.extractor.network.model
        if return_tests and len(judgement.counted):
            for family in reference.ks_families:
                data[f"{family}_distances"], data[f"{family}_p_vals"] = reference.columns(
                    family, judgement.counted
                )
        if return_attention:
            data["attention_maps"] = expit(signals["attention_map"])
        if return_instance_score:
            data["instance_score"] = signals["score"].copy()
            data["instance_p_val"] = reference.conformal(signals)
        if settings.update_x_ref and not judgement.frozen:
            updated = reference.updated(judgement.counted, settings.update_x_ref, settings.seed)
            self._before_update = signals["digest"], monitor
            self.monitor = replace(monitor, reference=updated)
        return {"meta": copy.deepcopy(self.meta), "data": data}

    def set_reference(self, x: Any, groups: Any = None) -> None:
        reference = self.monitor.as_reference(self.signals(x), groups, self.settings.seed)
        self.monitor, self._before_update = replace(self.monitor, reference=reference), None

    def explain(self, x: Any, groups: Any = None) -> Explanation:
        monitor, settings = self.monitor, self.settings
        strangeness = partial(self.causes.strangeness, monitor.extractor)
        signals, pictures = monitor.extractor.observe_keeping(
            x, settings.batch_size, settings.verbose, KEPT_PICTURES, strangeness
        )
        if self._before_update and np.array_equal(signals["digest"], self._before_update[0]):
            monitor = self._before_update[1]
        judgement = self._judge(signals, groups, monitor)
        is_drift = judgement.verdict.is_drift(settings.p_val, settings.min_distance)
        return explain(monitor, self.causes, signals, pictures, judgement, is_drift, settings.p_val)


class ABNDriftTF(BaseABNDrift):
    """`ABNDrift` on TensorFlow."""

    backend = "tensorflow"


class ABNDriftTorch(BaseABNDrift):
    """`ABNDrift` on PyTorch."""

    backend = "pytorch"


BACKENDS = {cls.backend: cls for cls in (ABNDriftTF, ABNDriftTorch)}
