"""The methods of the batch detectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from ..explain.audit import BATCH_SIZES, TRIALS, Audit, audit
from ..explain.explainer import explain_batch
from ..explain.explanation import Explanation
from ..signals.families import ATTENTION_MAP, OUTLIERS, PERCEPTION
from ..signals.table import Signals
from .arguments import without_foreign
from .face import Face, Result


class BatchFace(Face):
    @property
    def p_val(self) -> float:
        """The largest chance of a false alarm on one batch. It can be set, with no new fit."""
        return self._core.settings.p_val

    @p_val.setter
    def p_val(self, value: float) -> None:
        self._core.settings = replace(self._core.settings, p_val=value)

    @property
    def min_distance(self) -> float:
        """The `distance` that an alarm also needs. It can be set."""
        return self._core.settings.min_distance

    @min_distance.setter
    def min_distance(self, value: float) -> None:
        self._core.settings = replace(self._core.settings, min_distance=value)

    def predict(
        self,
        x: Any,
        return_p_val: bool = True,
        return_distance: bool = True,
        return_probs: bool = False,
        return_model: bool = False,
        *,
        groups: Any = None,
        times: Any = None,
        return_tests: bool = False,
        return_attention: bool = False,
        return_instance_score: bool = False,
        **foreign: Any,
    ) -> Result:
        """Test a batch, then add it to the reference if `update_x_ref` says so.

        Parameters
        ----------
        x : images from any source, or their `signals`
        return_p_val, return_distance : bool, default True
        return_probs : bool, default False
            Adds `probs_ref` and `probs_test`, the model's class probabilities.
        return_model : bool, default False
            Adds `model`.
        groups : array of shape (n,), optional
            Which images belong together. Each group counts once, and any of its images can alarm.
        times : array of shape (n,), optional
            Each image's time, which puts the batch in order.
        return_tests : bool, default False
            Adds `<family>_distances` and `<family>_p_vals`: every class's, pixel's or feature's own
            KS test, unadjusted. Those p-values take the images to be independent.
        return_attention : bool, default False
            Adds `attention_maps`, (n, height, width) within 0-1.
        return_instance_score : bool, default False
            Adds each image's `instance_score` (higher is stranger) and conformal `instance_p_val`.

        Returns
        -------
        dict
            `meta`, and `data` with `is_drift`; `status`, which is "normal", "changed", "fault" or
            "unknown"; `calibration`, "independent" or "periods"; `p_val`, adjusted for every test,
            and `threshold`; `distance`, the largest KS distance among the model's outputs;
            `family`, the set of signals that fired most strongly, or None; `families` and their adjusted
            `family_p_vals`; `n_images`, and `n_counted`, where each held scene or group counts once.
        """
        if isinstance(return_p_val, str):
            raise TypeError(
                f"Expected return_p_val as the second argument, got {return_p_val!r}. Name KSDrift's "
                "arguments: predict(x, drift_type='batch', return_p_val=True)."
            )
        if unknown := without_foreign(foreign):
            raise TypeError(f"Expected the arguments of predict, got {sorted(unknown)}.")
        gives = self._core.encoder.network.gives
        if return_probs and PERCEPTION.needs not in gives:
            raise ValueError(
                "Expected a model with class scores, for return_probs. Use explain instead."
            )
        if return_attention and ATTENTION_MAP.needs not in gives:
            raise ValueError(
                "Expected a model with a feature map, for return_attention. Leave it out."
            )
        _, baseline, scaled, verdict = self._core.predict(self._core.observe(x, groups, times))
        data: dict[str, Any] = {
            "is_drift": int(verdict.is_drift),
            "status": verdict.status,
            "calibration": verdict.calibration,
            "distance": verdict.distance if return_distance else None,
            "p_val": verdict.p_val if return_p_val else None,
            "threshold": verdict.threshold if return_p_val else None,
            "family": verdict.family,
            "n_images": verdict.n_images,
            "n_counted": verdict.n_counted,
        }
        if return_p_val:
            data["families"] = np.array(list(verdict.families))
            data["family_p_vals"] = np.array(list(verdict.families.values()))
        if return_probs:
            data["probs_ref"] = expit(PERCEPTION.of(baseline.marginals.rows))
            data["probs_test"] = expit(PERCEPTION.of(scaled))
        if return_model:
            data["model"] = self.model
        if return_tests and len(verdict.evidence):
            evidence = scaled.take(verdict.evidence)
            for family in baseline.families:
                if "ks" in baseline.calibration.weights[family.name].exact:
                    columns = baseline.marginals.ks_tests(family, evidence)
                    data[f"{family.name}_distances"], data[f"{family.name}_p_vals"] = columns
        if return_attention:
            data["attention_maps"] = expit(ATTENTION_MAP.of(scaled))
        if return_instance_score:
            data["instance_score"] = OUTLIERS.tested(scaled)[:, 0]
            data["instance_p_val"] = baseline.marginals.outlier_p_values(scaled)
        return self._result(data)

    def score(self, x: Any, groups: Any = None, times: Any = None) -> tuple[float, float]:
        """Return the p-value and the distance, with no decision and no reference update."""
        core = self._core
        verdict = core.test(core.observe(x, groups, times)).verdict
        return verdict.p_val, verdict.distance

    def explain(self, x: Any, groups: Any = None, times: Any = None) -> Explanation:
        """Say what changed in a batch, where, in which images and at what cost.

        Straight after `predict(x)`, it uses the reference as it was before that call's update.
        """
        return explain_batch(self._core, x, groups, times)

    def audit(
        self,
        x: Any,
        *,
        batch_sizes: Sequence[int] = BATCH_SIZES,
        trials: int = TRIALS,
        groups: Any = None,
        times: Any = None,
    ) -> Audit:
        """Measure the false-alarm rate, and the power by shift and batch size, on held-out images.

        Parameters
        ----------
        x : images from any source
            Clean images that were not in `x_ref`, in their real order. If they come in runs, those are
            replayed as they came. At most 2,000 are used for the power.
        batch_sizes : sequence of int, default (10, 100, 1000)
            Sizes over half the number of images are left out.
        trials : int, default 100
            Batches for each false-alarm rate. Each rate of detection gets a fifth as many.
        groups, times : array of shape (n,), optional
        """
        return audit(self._core, x, groups, times, batch_sizes, trials)

    def set_reference(self, x: Any, groups: Any = None, times: Any = None) -> None:
        """Replace the reference with other images, or their `signals`, and keep all that is fitted.

        Their periods are found afresh. Labels that come with them serve the accuracy estimate; without
        any, it rests on the old reference's. Accepted conditions are forgotten.
        """
        signals, mean = self._with_mean(x, groups, times)
        self._core.set_reference([signals], mean)

    def accept(self, x: Any, groups: Any = None, times: Any = None) -> None:
        """Make the condition that these images, or their `signals`, show normal beside all that was.

        Later batches are quiet in either condition, and a fault in either is found. It takes 30
        independent images or more, or 10 frames of a camera, and best four periods or more.
        Labels that come with a new condition serve its accuracy estimate; without any, that rests on
        the reference's.
        """
        self._core.accept(*self._with_mean(x, groups, times))

    def signals(self, x: Any) -> Signals:
        """Run the network once, and return the per-image signals that `predict` also takes."""
        return self._core.observe(x)
