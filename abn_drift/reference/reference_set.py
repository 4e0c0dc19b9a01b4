"""All that is normal for one feed: the condition of its reference, and any that were accepted beside it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ..cautions import caution
from ..diagnosis.fault_scores import is_plainly_faulty
from ..images.spool import MAX_IMAGES
from ..signals.table import Signals
from ..simulate.kinds import CLASS_MIX
from ..table import Table
from .conditions import new_condition, select_images
from .harm import Harm
from .reference import CONDITION, Reference, picture_of
from .routing import Router, on_own_scales
from .settings import Settings
from .verdict import Verdict

T = TypeVar("T", bound=Table)

MAX_CONDITIONS = 16  # Each one adds a test to every batch.
# A condition cannot clear a batch if this share of the images look strange in it. In a clean batch the
# share is far smaller.
_STRANGE_SHARE = 0.05


class Comparison(NamedTuple):
    """A batch after its test.

    Attributes
    ----------
    condition : int
        The index of the condition that the verdict is against.
    reference : Reference
        That condition's.
    scaled : Signals
        The batch, with each image on the scale of its own condition.
    verdict : Verdict
    """

    condition: int
    reference: Reference
    scaled: Signals
    verdict: Verdict


@dataclass(frozen=True)
class ReferenceSet:
    """One `Reference` for each condition that is normal.

    The first is the one that was fitted. The others share all its fitted parts, and are centred elsewhere.
    A set never changes: `accept` and `update` give a new one.
    """

    conditions: Sequence[Reference]

    @property
    def first(self) -> Reference:
        """The reference that was fitted."""
        return self.conditions[0]

    @cached_property
    def router(self) -> Router:
        """The router that tells the conditions apart. It needs two or more."""
        return Router(self.conditions)

    def scale(self, signals: Signals) -> list[Signals]:
        """Return an encoder's raw signals on the scale of each condition in turn."""
        if len(self.conditions) == 1:
            return [self.first.scale(signals)]
        return [
            reference.scale(signals).with_columns({CONDITION: np.full(len(signals), k)})
            for k, reference in enumerate(self.conditions)
        ]

    def on_scale(self, scaled: T, condition: int) -> T:
        """Move signals from the scales of their own conditions to that of one."""
        return self.router.on_scale(scaled, condition) if CONDITION in scaled else scaled

    def looks_strange(self, by_condition: Sequence[Table], route: np.ndarray) -> np.ndarray:
        """Return which images count against each condition, with shape (n_images, n_conditions).

        An image counts against a condition if it looks strange there. But one that looks usual in its own
        condition is no fault, and counts against none.

        `by_condition` is what `scale` gave, and `route` holds the index of each image's own condition.
        """
        pairs = zip(self.conditions, by_condition)
        strange = np.column_stack([each.diagnoser.looks_strange(scaled) for each, scaled in pairs])
        in_own = strange[np.arange(len(route)), route]
        return strange & in_own[:, None]

    def test(self, signals: Signals, settings: Settings, needs_cause: bool = True) -> Comparison:
        """Test a batch of raw signals. Without `needs_cause`, an alarm may be left undiagnosed."""
        by_condition = self.scale(signals)
        comparisons = [
            Comparison(k, reference, scaled, reference.test(scaled, settings))
            for k, (reference, scaled) in enumerate(zip(self.conditions, by_condition))
        ]
        if len(comparisons) == 1:
            return _diagnosed(comparisons[0]) if needs_cause else comparisons[0]
        return self._test_against_several(comparisons, settings)

    def harm(self, comparison: Comparison) -> Harm | None:
        """Estimate what a tested batch costs the model. Return None if there are too few labels.

        Only a batch that alarms is called harmful, so that word is never said more often than `p_val`
        allows, and never of a normal batch.
        """
        reference, batch = self.labelled_for(comparison)
        if reference.harm_estimator is None:
            return None
        diagnosis = comparison.verdict.diagnosis
        is_of_other_condition = reference is not comparison.reference
        is_more_than_a_mix = diagnosis is not None and diagnosis.kind != CLASS_MIX
        harm = reference.harm_estimator.estimate(
            batch,
            have_images_changed=is_more_than_a_mix or is_of_other_condition,
            are_new_things=diagnosis is None or not diagnosis.is_fault,
        )
        if harm.level == "harmful" and diagnosis is None:
            return harm._replace(level="unclear")
        if harm.level == "harmless" and reference.guessed_labels:
            return harm._replace(level="unclear")
        return harm

    def labelled_for(self, comparison: Comparison) -> tuple[Reference, Signals]:
        """Return the reference whose labels serve a tested batch, and the batch on its scale.

        It is the batch's own condition if that has labels, and else the first. So a condition keeps its
        cost after it has been accepted.
        """
        if comparison.reference.harm_estimator is not None:
            return comparison.reference, comparison.scaled
        return self.first, self.on_scale(comparison.scaled, 0)

    def accept(self, signals: Signals, mean: np.ndarray | None, settings: Settings) -> ReferenceSet:
        """Return the set with the condition that these raw signals show as normal too.

        If they are like a condition that is normal already, they join it, because a second and smaller
        one would only let faint faults pass. `mean` is their mean image as it is displayed, within 0-1.
        """
        first, rng = self.first, np.random.default_rng(settings.seed)
        if first.calibration.is_too_short:
            raise ValueError(
                "Expected a reference that shows its own variation, before another is accepted beside it. "
                f"{first.shortfall}"
            )
        new = select_images(first, signals, rng)
        for k, reference in enumerate(self.conditions):
            scaled = reference.scale(new)
            if reference.test(scaled, settings).status == "normal":
                is_new = ~np.isin(scaled["digest"], reference.rows["digest"])
                joined = _learn(reference, scaled.take(is_new), {"last": MAX_IMAGES}, settings.seed)
                return ReferenceSet([*self.conditions[:k], joined, *self.conditions[k + 1 :]])

        if len(self.conditions) >= MAX_CONDITIONS:
            raise ValueError(
                f"Expected at most {MAX_CONDITIONS} conditions, and this would be one more. Fit again, on "
                "images from all that are still normal."
            )
        new = self._without_normal_periods(new, settings)
        if message := first.calibration.caution_for_condition(len(new)):
            caution(message)
        n_rows = math.ceil(len(new) / first.calibration.spacing)
        condition = new_condition(first, new, n_rows, rng)
        condition = replace(condition, picture=picture_of(mean, first.scenes))
        return ReferenceSet([*self.conditions, condition])

    def update(self, comparison: Comparison, rule: dict[str, int], seed: int) -> ReferenceSet:
        """Return the set with a tested batch added by `update_x_ref`'s rule, each image to its condition.

        A batch on which any family fired is never added, since a fault with no name may be the cause. Nor
        is any image that is plainly faulty, so that a slow fault cannot carry the reference along.
        """
        _, reference, scaled, verdict = comparison
        if verdict.fired:
            return self
        scaled, _ = reference.calibration.with_groups_that_count(scaled)
        distinct = reference.calibration.distinct(scaled, reference.scenes)
        new = scaled.take(verdict.evidence[np.isin(verdict.evidence, distinct)])
        route = new[CONDITION] if CONDITION in new else np.zeros(len(new), int)
        return ReferenceSet(
            [
                _learn(each, new.take(route == k), rule, seed)
                for k, each in enumerate(self.conditions)
            ]
        )

    def _test_against_several(self, alone: list[Comparison], settings: Settings) -> Comparison:
        """Decide on a batch, given its comparison with each condition `alone`.

        The batch is normal if it is like any one condition, or if each image is like its own, or if it is
        like a mixture. An alarm needs all those tests to fail, so it is no likelier than in the one that
        is true. But a small condition passes almost anything, so one in which the images look strange
        does not count.
        """
        by_condition = [comparison.scaled for comparison in alone]
        positions = self.router.positions(by_condition[0])
        route = self.router.route(positions)
        is_ruled_out = self.looks_strange(by_condition, route).mean(0) >= _STRANGE_SHARE

        # First, is each image like its own condition, or the whole batch like any one?
        if (route == route[0]).all():
            routed = alone[route[0]]
        else:
            routed = self._test_parts(by_condition, route, settings)
        candidates = [routed, *(each for each in alone if not is_ruled_out[each.condition])]
        conclusive = [each for each in candidates if each.verdict.status != "unknown"]
        if not conclusive:
            conclusive = [routed]
        best_fit = max(conclusive, key=lambda each: each.verdict.p_val)
        if not best_fit.verdict.fired:
            return best_fit
        if not routed.verdict.fired:  # The images are too few for their own condition to tell.
            return routed

        # All of those reject the batch. Is it like a mixture?
        rejections = [each.verdict for each in conclusive]
        for verdict in self._test_mixtures(by_condition, positions, is_ruled_out, settings):
            if verdict.status == "normal":
                return routed._replace(verdict=verdict)
            if verdict.fired:
                rejections.append(verdict)
        return _with_weakest_evidence(_diagnosed(routed), rejections)

    def _test_mixtures(
        self,
        by_condition: list[Signals],
        positions: np.ndarray,
        is_ruled_out: np.ndarray,
        settings: Settings,
    ) -> Iterator[Verdict]:
        """Yield the verdict against each plausible mixture. Rows that come in runs cannot be mixed."""
        if not self.first.calibration.is_exchangeable:
            return
        for k, rows in self.router.mixtures(positions, settings.seed):
            if not is_ruled_out[k]:
                yield replace(self.conditions[k], rows=rows).test(by_condition[k], settings)

    def _test_parts(
        self, by_condition: list[Signals], route: np.ndarray, settings: Settings
    ) -> Comparison:
        """Test each condition's own images, and return the strangest part's verdict, by Bonferroni's rule."""
        parts = {k: np.flatnonzero(route == k) for k in np.unique(route).tolist()}
        stricter = replace(settings, p_val=settings.p_val / len(parts))
        verdicts = {
            k: self.conditions[k].test(by_condition[k].take(indices), stricter)
            for k, indices in parts.items()
        }
        strangest = min(
            verdicts, key=lambda k: (verdicts[k].status == "unknown", verdicts[k].p_val)
        )
        verdict = verdicts[strangest]
        in_evidence = [strangest] if verdict.fired else list(parts)
        verdict = replace(
            verdict,
            threshold=settings.p_val,
            families={name: min(p * len(parts), 1.0) for name, p in verdict.families.items()},
            evidence=np.sort(np.concatenate([parts[k][verdicts[k].evidence] for k in in_evidence])),
            n_images=len(route),
            n_counted=sum(each.n_counted for each in verdicts.values()),
        )
        scaled = on_own_scales(by_condition, route)
        return Comparison(strangest, self.conditions[strangest], scaled, verdict)

    def _without_normal_periods(self, new: Signals, settings: Settings) -> Signals:
        """Leave out the periods that are normal already, since "the last days" may begin too early."""
        periods = self.first.calibration.cut_into_periods(len(new))
        if len(periods) == 1:
            return new
        changed = [each for each in periods if self.test(new.take(each), settings).verdict.fired]
        return new.take(np.concatenate(changed)) if changed else new


def _learn(reference: Reference, scaled: Table, rule: dict[str, int], seed: int) -> Reference:
    """Add the images that are not plainly faulty, as far apart as the reference's own rows lie."""
    healthy = np.flatnonzero(~is_plainly_faulty(scaled, reference.ceiling))
    return reference.with_added(scaled.take(healthy[:: reference.calibration.spacing]), rule, seed)


def _diagnosed(comparison: Comparison) -> Comparison:
    _, reference, scaled, verdict = comparison
    return comparison._replace(verdict=reference.diagnosed(scaled, verdict))


def _with_weakest_evidence(comparison: Comparison, rejections: list[Verdict]) -> Comparison:
    """Keep a comparison's diagnosis, but claim no more than every one of these verdicts shows."""
    weakest = max(rejections, key=lambda verdict: verdict.p_val)
    verdict = replace(
        comparison.verdict,
        # A verdict that fired is still no drift if its distance is under `min_distance`.
        is_drift=all(verdict.is_drift for verdict in rejections),
        distance=min(verdict.distance for verdict in rejections),
        families=weakest.families,
        fired=weakest.fired,
    )
    return comparison._replace(verdict=verdict)
