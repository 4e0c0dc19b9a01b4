"""Measures a detector on the user's own clean images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.stats import binom, binomtest
from tqdm.auto import tqdm

from .. import shifts
from ..calibration.infer import arrange
from ..images import context
from ..images.pictures import Views
from ..images.reading import read
from ..images.spec import ImageSpec
from ..images.spool import Spool
from ..reference.detector import Detector
from ..reference.reference import Reference
from ..reference.verdict import Verdict
from ..signals.encoder import Encoder
from ..signals.table import Signals
from ..table import Table
from .wording import seems_trained_on

MAX_SHIFTED = 2000
BATCH_SIZES, TRIALS = (10, 100, 1000), 100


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
    separate : dict
        How many batches that share no image, and no period, those are worth.
    undecided : list
        The sizes at which there is not enough data to rule out even alarms on half of all batches.
    in_order : bool
        Whether the images come in runs, which were replayed as they came.
    trustworthy : bool or None
        False if clean images alarm clearly more often than `p_val`. None if every size is undecided,
        or the reference is too short.
    reason : str or None
        Then, the likely reason or what is lacking,
    suggested_min_distance : float or None
        and after too many alarms, a `min_distance` that would have quietened them.
    """

    n_images: int
    p_val: float
    trials: int
    power_trials: int
    separate: dict[int, int]
    undecided: list[int]
    in_order: bool
    false_alarms: dict[int, float]
    power: dict[str, dict[int, float]]
    trustworthy: bool | None
    reason: str | None
    suggested_min_distance: float | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        def row(name: str, values: Any, form: str = ".0%") -> str:
            return f"{name:<24}" + "".join(f"{value:>8{form}}" for value in values)

        verdict = (
            self.reason or f"Clean images alarm at a rate consistent with p_val={self.p_val:g}."
        )
        if self.trustworthy and self.undecided:
            sizes = " or ".join(f"{n:,}" for n in self.undecided)
            verdict += f" There is not enough data to tell for batches of {sizes}."
        if self.trustworthy is False:
            verdict = (
                f"Clean images alarm too often. {self.reason}\nTo alarm only on drift that moves the "
                f"model more than these images do, set min_distance={self.suggested_min_distance:g}."
            )
        return "\n".join(
            [
                verdict,
                "",
                row("Alarms, by batch size", self.false_alarms, ","),
                row("clean", self.false_alarms.values()),
                *(row(name, rates.values()) for name, rates in self.power.items()),
                row("separate clean batches", self.separate.values(), ","),
                "",
                f"{self.trials} clean and {self.power_trials} shifted batches for each rate, "
                f"from {self.n_images:,} images{', as runs in their order' * self.in_order}.",
            ]
        )


def audit(
    detector: Detector,
    x: Any,
    groups: Any = None,
    times: Any = None,
    batch_sizes: Sequence[int] = BATCH_SIZES,
    trials: int = TRIALS,
) -> Audit:
    if trials < 1 or min(batch_sizes, default=0) < 1:
        raise ValueError(
            f"Expected trials and batch_sizes of 1 or more, got {trials} and {batch_sizes}."
        )
    encoder, normal, settings = detector.encoder, detector.references, detector.settings
    baseline = normal.first
    rng, power_trials = np.random.default_rng(settings.seed), max(trials // 5, 1)

    def verdicts(pool: Signals, n: int, count: int) -> list[Verdict]:
        n = min(n, len(pool))
        if arranged:
            starts = np.linspace(0, len(pool) - n, count).round().astype(int)
            picks = [np.arange(start, start + n) for start in starts]
        else:
            picks = [rng.permutation(len(pool))[:n] for _ in range(count)]
        return [normal.test(pool.take(pick), settings).verdict for pick in picks]

    def rate(found: list[Verdict]) -> float:
        return float(np.mean([verdict.is_drift for verdict in found]))

    with Spool(settings.seed, MAX_SHIFTED) as spool:
        parts = []
        for batch in read(x, encoder.spec, settings.batch_size, settings.verbose):
            spool.add(batch.views, [None] * len(batch.context))
            parts.append(encoder.encode(batch.views, batch.context))
        raw = Signals.concatenate(parts)
        raw = raw.with_columns(context.stated(len(raw), groups, times))
        kept = np.concatenate([each.rows["digest"] for each in normal.conditions])
        new = np.flatnonzero(~baseline.is_known(raw) & ~np.isin(raw["digest"], kept))
        arranged, usable, span = False, new, 1.0
        if len(new) > 1:
            unseen = raw.take(new)
            calibration, order, _ = arrange(
                unseen,
                baseline.scenes,
                lambda: unseen["predicted"],
                1,
                settings.seed,
                lambda _: None,
            )
            arranged, span = not calibration.is_exchangeable, calibration.span
            usable = new[order if arranged else np.sort(order)]
        sizes = [n for n in sorted(batch_sizes) if 2 * n <= len(usable)]
        if not sizes:
            raise ValueError(
                f"Expected at least {2 * min(batch_sizes)} separate images that were not in x_ref, got "
                f"{len(usable)}: not enough data. Pass more held-out images."
            )
        clean = raw.take(usable)
        quiet = {n: verdicts(clean, n, trials) for n in sizes}

        some = _some(usable[np.isin(usable, spool.arrived)], sizes[-1], bool(arranged), rng)
        places, power = np.searchsorted(spool.arrived, some), {}
        kinds = shifts.kinds_for(encoder.spec.channels)
        cases = [(kind, strength) for kind in kinds for strength in ("small", "medium")]
        for kind, strength in tqdm(cases, "Auditing", unit="shift", disable=not settings.verbose):
            views = _shifted(
                spool.batches(places, settings.batch_size), kind, strength, encoder.spec
            )
            pool = Signals.concatenate(encoder.encode(part, _unnamed(part)) for part in views)
            pool = pool.with_columns(raw.only(context.CONTEXT).take(some).columns)
            power[f"{strength} {kind}"] = {n: rate(verdicts(pool, n, power_trials)) for n in sizes}

    false_alarms = {n: rate(found) for n, found in quiet.items()}
    separate = {n: min(trials, max(int(len(clean) / max(n, span)), 1)) for n in sizes}
    alarms = [(round(false_alarms[n] * count), count) for n, count in separate.items()]
    undecided = [n for n, counts in zip(sizes, alarms) if binom.cdf(*counts, 0.5) > 0.05]
    trustworthy, reason, suggestion = True, None, None
    if min(binomtest(*counts, settings.p_val, "greater").pvalue for counts in alarms) < 0.01:
        trustworthy, reason = (
            False,
            _reason(
                encoder,
                baseline.scale(clean),
                baseline,
                bool(arranged and baseline.calibration.is_exchangeable),
            ),
        )
        noisy = [n for n in sizes if false_alarms[n] > 2 * settings.p_val]
        moved = [v.distance * bool(v.fired) for v in quiet[max(noisy, default=sizes[-1])]]
        suggestion = float(np.ceil(100 * np.quantile(moved, 1 - settings.p_val / 2)) / 100)
    elif baseline.calibration.is_too_short or undecided == sizes:
        trustworthy = None  # type: ignore[assignment]
        lacking = baseline.calibration.is_too_short and baseline.shortfall
        reason = "There is not enough data to tell how often clean images alarm. " + (
            lacking or f"These are worth {separate[sizes[0]]} separate batch(es): pass 20 or more."
        )
    return Audit(
        len(clean),
        settings.p_val,
        trials,
        power_trials,
        separate,
        undecided,
        bool(arranged),
        false_alarms,
        power,
        trustworthy,
        reason,
        suggestion,
    )


def _some(usable: np.ndarray, largest: int, in_order: bool, rng: np.random.Generator) -> np.ndarray:
    """The images to shift: a random few, or a few whole runs."""
    count = max(3 * largest // 2, 100)
    if not in_order:
        return rng.permutation(usable)[:count]
    runs = np.array_split(usable, max(len(usable) // largest, 1))
    return np.concatenate(runs[:: max(len(usable) // (2 * count), 1)])


def _unnamed(views: Views) -> Table:
    blanks = [None] * len(views["pixels"])
    return context.found(blanks, blanks)


def _shifted(
    batches: Iterator[Views], kind: str, strength: str, spec: ImageSpec
) -> Iterator[Views]:
    """Each view is shifted at its own scale. A `preprocess_fn`'s vectors cannot be, and stay clean."""
    for i, views in enumerate(batches):
        seed = 0 if kind == "occlusion" else i
        yield {
            name: shifts.apply(x, kind, strength, seed=seed, value_range=spec.range_of(name))
            if x.ndim == 4 and kind in shifts.kinds_for(x.shape[3])
            else x
            for name, x in views.items()
        }


def _reason(encoder: Encoder, clean: Table, baseline: Reference, only_these_in_runs: bool) -> str:
    if only_these_in_runs:
        return (
            "These images come in runs, such as days or lots, and the reference's do not: it is shuffled, "
            "or spans too few days or lots. Fit on many of them, in their real order."
        )
    if seems_trained_on(encoder, baseline, clean):
        return (
            "The model is surer of the reference than of these images, though their pixels are alike: "
            "it was probably trained on the reference. Use images that it never saw."
        )
    return (
        "These images differ from the reference in their pixels: the reference probably spans too few "
        "days, lots or cameras. Draw it from all the conditions that count as normal."
    )
