"""Measures a detector on the user's own clean images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.stats import binomtest, mannwhitneyu
from tqdm.auto import tqdm

from .. import shifts
from ..images.labels import per_image
from ..images.pictures import Views
from ..images.reading import read
from ..images.spool import Spool
from ..signals.extractor import Extractor
from ..signals.monitor import Monitor
from ..signals.reference import Verdict
from ..signals.table import Signals

MAX_IMAGES = 2000


@dataclass(frozen=True, repr=False)
class Audit:
    """Rates within 0-1, by batch size. `print` it for a table.

    Attributes
    ----------
    false_alarms : dict
        The rate of alarms on clean batches.
    power : dict
        For each shift, such as "small blur", the rate of alarms when it hits a whole batch.
    trials, power_trials : int
        The batches behind each rate. They are drawn from the same `n_images`, so they overlap.
    trustworthy : bool
        False if clean images alarm clearly more often than `p_val`.
    reason : str or None
        Then, the likely reason,
    suggested_min_distance : float or None
        and a `min_distance` that would have quietened them.
    """

    n_images: int
    p_val: float
    trials: int
    power_trials: int
    false_alarms: dict[int, float]
    power: dict[str, dict[int, float]]
    trustworthy: bool
    reason: str | None
    suggested_min_distance: float | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        def row(name: str, rates: dict[int, float]) -> str:
            return f"{name:<24}" + "".join(f"{rate:>8.0%}" for rate in rates.values())

        verdict = f"Clean images alarm at a rate consistent with p_val={self.p_val:g}."
        if not self.trustworthy:
            verdict = (
                f"Clean images alarm too often. {self.reason}\nTo alarm only on drift that moves the "
                f"model more than these images do, set min_distance={self.suggested_min_distance:g}."
            )
        return "\n".join(
            [
                verdict,
                "",
                f"{'Alarms, by batch size':<24}" + "".join(f"{n:>8,}" for n in self.false_alarms),
                row("clean", self.false_alarms),
                *(row(name, rates) for name, rates in self.power.items()),
                "",
                f"{self.trials} clean and {self.power_trials} shifted batches for each rate, "
                f"from {self.n_images:,} images.",
            ]
        )


def audit(
    monitor: Monitor, x: Any, groups: Any, batch_sizes: Sequence[int], trials: int, settings: Any
) -> Audit:
    """`settings` has the detector's `p_val`, `min_distance`, `batch_size`, `seed` and `verbose`."""
    if trials < 1 or min(batch_sizes, default=0) < 1:
        raise ValueError(
            f"Expected trials and batch_sizes of 1 or more, got {trials} and {batch_sizes}."
        )
    extractor, rng = monitor.extractor, np.random.default_rng(settings.seed)
    power_trials = max(trials // 5, 1)

    def verdicts(pool: Signals, n: int, count: int) -> list[Verdict]:
        picks = (rng.permutation(len(pool))[:n] for _ in range(count))
        return [monitor.reference.test(pool.take(pick), settings.seed) for pick in picks]

    def rate(found: list[Verdict]) -> float:
        return float(np.mean([v.is_drift(settings.p_val, settings.min_distance) for v in found]))

    with Spool(settings.seed, MAX_IMAGES) as spool:
        for batch in read(x, extractor.spec, settings.batch_size, settings.verbose):
            spool.add(batch.views, batch.context["label"])
        everything = extractor.of_views(spool.batches(np.arange(len(spool)), settings.batch_size))
        groups = None if groups is None else per_image(groups, spool.seen, "groups")[spool.arrived]
        usable = monitor.count(everything, groups)[0]
        usable = usable[~np.isin(everything["digest"][usable], monitor.reference.rows["digest"])]
        sizes = [n for n in sorted(batch_sizes) if 2 * n <= len(usable)]
        if not sizes:
            raise ValueError(
                f"Expected at least {2 * min(batch_sizes)} separate images that were not in x_ref, got "
                f"{len(usable)}. Pass more held-out images."
            )
        clean = everything.take(usable)
        quiet = {n: verdicts(clean, n, trials) for n in sizes}
        power = {}
        cases = [
            (k, s)
            for k in shifts.kinds_for(extractor.spec.form.channels)
            for s in ("small", "medium")
        ]
        some = rng.permutation(usable)[: max(3 * sizes[-1] // 2, 100)]
        for kind, strength in tqdm(
            cases, desc="Auditing", unit="shift", disable=not settings.verbose
        ):
            pool = extractor.of_views(
                _shifted(spool.batches(some, settings.batch_size), kind, strength, extractor)
            )
            power[f"{strength} {kind}"] = {n: rate(verdicts(pool, n, power_trials)) for n in sizes}
    false_alarms = {n: rate(found) for n, found in quiet.items()}
    # Overlapping batches are worth no more than the separate ones that the images could make.
    worth = {n: min(trials, len(clean) // n) for n in sizes}
    excess = min(
        binomtest(round(false_alarms[n] * k), k, settings.p_val, "greater").pvalue
        for n, k in worth.items()
    )
    reason = suggestion = None
    if excess < 0.01:
        reason = _reason(clean, monitor.reference.rows)
        noisy = [n for n in sizes if false_alarms[n] > 2 * settings.p_val]
        moved = [
            v.distance if v.p_val < settings.p_val else 0
            for v in quiet[max(noisy, default=sizes[-1])]
        ]
        suggestion = float(np.ceil(100 * np.quantile(moved, 1 - settings.p_val / 2)) / 100)
    return Audit(
        len(clean),
        settings.p_val,
        trials,
        power_trials,
        false_alarms,
        power,
        reason is None,
        reason,
        suggestion,
    )


def _shifted(
    batches: Iterator[Views], kind: str, strength: str, extractor: Extractor
) -> Iterator[Views]:
    """Each view is shifted at its own scale. A `preprocess_fn`'s vectors cannot be, and stay clean."""
    for i, views in enumerate(batches):
        seed = 0 if kind == "occlusion" else i
        ranges = {name: extractor.spec.range_of(name) for name in views}
        if extractor.spec.prepare:
            ranges["inputs"] = float(views["inputs"].min()), float(views["inputs"].max()) + 1e-6
        yield {
            name: x
            if name == "vectors"
            else shifts.apply(x, kind, strength, seed=seed, value_range=ranges[name])
            for name, x in views.items()
        }


def _reason(clean: Signals, reference: Signals) -> str:
    """A model that trained on the reference is surer of it, while the pixels themselves are alike."""
    surer = (
        mannwhitneyu(reference["confidence"], clean["confidence"], alternative="greater").pvalue
        < 1e-3
    )
    shift = np.hstack(
        [
            clean[k].clip(-4, 4).mean(0) - reference[k].clip(-4, 4).mean(0)
            for k in ("spectrum", "tone")
        ]
    )
    pixels_alike = np.square(shift).mean() < 2.5 * (1 / len(clean) + 1 / len(reference))
    if surer and pixels_alike:
        return (
            "The model is surer of the reference than of these images, though their pixels are alike: "
            "it was probably trained on the reference. Use images that it never saw."
        )
    return (
        "These images differ from the reference in their pixels: the reference probably spans too few "
        "days, lots or cameras. Draw it from all the conditions that count as normal."
    )
