"""Measures a detector's false alarms and power on the user's own clean images."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom, binomtest

from ..images.spool import Spool
from ..reference.detector import Detector
from ..reference.verdict import Verdict
from ..signals.table import Signals
from .cause import seems_trained_on
from .replay import Replay, alarm_rate

# The defaults of `audit`.
BATCH_SIZES = (10, 100, 1000)
TRIALS = 100

_MAX_KEPT_IMAGES = 2000  # The pixels of at most this many images are kept to be shifted.
_CLEAN_PER_SHIFTED = 5  # There are many shifts, so each gets this many times fewer batches.
_MIN_SEPARATE_BATCHES = 2  # A size is tried only if the images fill this many batches of it.
# A size is undecided unless its clean batches rule out this rate of alarms, at this level.
_USELESS_RATE = 0.5
_USELESS_LEVEL = 0.05
# Alarms are too many if a binomial test against `p_val` is significant at this level, for any size.
_TOO_MANY_LEVEL = 0.01
_NOISY_FACTOR = 2  # A `min_distance` is suggested for a size with over this multiple of `p_val`.


@dataclass(frozen=True, repr=False)
class Audit:
    """How often a detector alarms on clean and on shifted batches. `print` it for a table.

    Rates lie within 0-1, and are keyed by batch size.

    Attributes
    ----------
    false_alarms : dict
        The rate of alarms on clean batches.
    power : dict
        For each shift, such as "small blur", the rate of alarms when it hits a whole batch.
    trials, power_trials : int
        The batches behind each rate. They are taken from the same `n_images`, so they overlap.
    separate : dict
        The effective number of clean batches: how many would share no image, and no period.
    undecided : list
        The sizes at which there is not enough data to rule out even alarms on half of all batches.
    in_order : bool
        Whether the images come in runs, which were replayed as they came.
    trustworthy : bool or None
        False if clean images alarm significantly more often than `p_val`. None if every size is
        undecided, or the reference is too short.
    reason : str or None
        Unless `trustworthy`, the likely reason for the alarms, or what is lacking.
    suggested_min_distance : float or None
        After too many alarms, a `min_distance` that would have quietened them.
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
        """Return all the attributes, ready for JSON."""
        return asdict(self)

    def __repr__(self) -> str:
        table = [
            _table_row("Alarms, by batch size", self.false_alarms, ","),
            _table_row("clean", self.false_alarms.values(), ".0%"),
            *(_table_row(shift, rates.values(), ".0%") for shift, rates in self.power.items()),
            _table_row("separate clean batches", self.separate.values(), ","),
        ]
        source = f"{self.n_images:,} images"
        if self.in_order:
            source += ", as runs in their order"
        batches = f"{self.trials} clean and {self.power_trials} shifted batches for each rate"
        note = (
            f"{batches}, from {source}.\n"
            "Those batches overlap. The last row counts how many could be drawn that would not."
        )
        return "\n".join([self._conclusion(), "", *table, "", note])

    def _conclusion(self) -> str:
        if self.trustworthy is False:
            return (
                f"Clean images alarm too often. {self.reason}\nTo alarm only on drift that moves the "
                f"model more than these images do, set min_distance={self.suggested_min_distance:g}."
            )
        if self.reason:
            return self.reason
        words = f"Clean images alarm at a rate consistent with p_val={self.p_val:g}."
        if self.undecided:
            sizes = " or ".join(f"{size:,}" for size in self.undecided)
            words += f" There is not enough data to tell for batches of {sizes}."
        return words


class FalseAlarms(NamedTuple):
    """The clean batches of one size.

    Attributes
    ----------
    verdicts : list of Verdict
    n_separate : int
        Their effective number. They overlap, so the binomial tests count only this many trials.
    """

    verdicts: list[Verdict]
    n_separate: int

    @property
    def rate(self) -> float:
        """The share of the batches that alarmed."""
        return alarm_rate(self.verdicts)

    @property
    def is_undecided(self) -> bool:
        """Whether even alarms on half of all batches cannot be ruled out."""
        return bool(binom.cdf(self._n_alarms, self.n_separate, _USELESS_RATE) > _USELESS_LEVEL)

    def are_too_many(self, p_val: float) -> bool:
        """Return whether the rate is significantly above `p_val`."""
        test = binomtest(self._n_alarms, self.n_separate, p_val, alternative="greater")
        return bool(test.pvalue < _TOO_MANY_LEVEL)

    @property
    def _n_alarms(self) -> int:
        return round(self.rate * self.n_separate)


class _Conclusion(NamedTuple):
    """The attributes of an `Audit` that say whether to trust the detector."""

    trustworthy: bool | None
    reason: str | None = None
    suggested_min_distance: float | None = None


def audit(
    detector: Detector,
    x: Any,
    groups: Any = None,
    times: Any = None,
    batch_sizes: Sequence[int] = BATCH_SIZES,
    trials: int = TRIALS,
) -> Audit:
    """Test `trials` batches of each size from clean images, and fewer under each simulated shift.

    `x` is any source of images, with its `groups` and `times`. Images that the detector was fitted on
    are left out, and so are the sizes that the rest cannot fill twice.
    """
    if trials < 1 or min(batch_sizes, default=0) < 1:
        raise ValueError(
            f"Expected trials and batch_sizes of 1 or more, got {trials} and {batch_sizes}."
        )
    power_trials = max(trials // _CLEAN_PER_SHIFTED, 1)
    with Spool(detector.settings.seed, _MAX_KEPT_IMAGES) as spool:
        replay = Replay.of(detector, x, groups, times, spool)
        clean = replay.signals.take(replay.usable)
        sizes = _sizes_that_fit(batch_sizes, len(clean))
        by_size = {size: _count_false_alarms(replay, clean, size, trials) for size in sizes}
        power = replay.power(sizes, power_trials)

    conclusion = _conclude(detector, clean, replay.in_order, by_size)
    return Audit(
        n_images=len(clean),
        p_val=detector.settings.p_val,
        trials=trials,
        power_trials=power_trials,
        separate={size: alarms.n_separate for size, alarms in by_size.items()},
        undecided=[size for size, alarms in by_size.items() if alarms.is_undecided],
        in_order=replay.in_order,
        false_alarms={size: alarms.rate for size, alarms in by_size.items()},
        power=power,
        trustworthy=conclusion.trustworthy,
        reason=conclusion.reason,
        suggested_min_distance=conclusion.suggested_min_distance,
    )


def _sizes_that_fit(batch_sizes: Sequence[int], n_images: int) -> list[int]:
    sizes = [size for size in sorted(batch_sizes) if _MIN_SEPARATE_BATCHES * size <= n_images]
    if not sizes:
        needed = _MIN_SEPARATE_BATCHES * min(batch_sizes)
        raise ValueError(
            f"Expected at least {needed} separate images that were not in x_ref, got "
            f"{n_images}: not enough data. Pass more held-out images."
        )
    return sizes


def _count_false_alarms(replay: Replay, clean: Signals, size: int, trials: int) -> FalseAlarms:
    images_per_separate_batch = max(size, replay.calibration.span)
    n_separate = max(int(len(clean) / images_per_separate_batch), 1)
    return FalseAlarms(replay.verdicts(clean, size, trials), min(n_separate, trials))


def _conclude(
    detector: Detector, clean: Signals, in_order: bool, by_size: dict[int, FalseAlarms]
) -> _Conclusion:
    p_val, reference = detector.settings.p_val, detector.reference
    if any(alarms.are_too_many(p_val) for alarms in by_size.values()):
        reason = _reason_for_alarms(detector, clean, in_order)
        return _Conclusion(False, reason, _suggest_min_distance(by_size, p_val))

    not_enough = "There is not enough data to tell how often clean images alarm."
    if reference.calibration.is_too_short:
        return _Conclusion(None, f"{not_enough} {reference.shortfall}")
    if all(alarms.is_undecided for alarms in by_size.values()):
        n_separate = by_size[min(by_size)].n_separate
        lacking = f"These are worth {n_separate} separate batch(es): pass 20 or more."
        return _Conclusion(None, f"{not_enough} {lacking}")
    return _Conclusion(True)


def _reason_for_alarms(detector: Detector, clean: Signals, in_order: bool) -> str:
    reference = detector.reference
    if in_order and reference.calibration.is_exchangeable:
        return (
            "These images come in runs, such as days or lots, and the reference's do not: it is shuffled, "
            "or spans too few days or lots. Fit on many of them, in their real order."
        )
    if seems_trained_on(detector.encoder, reference, reference.scale(clean)):
        return (
            "The model is surer of the reference than of these images, though their pixels are alike: "
            "it was probably trained on the reference. Use images that it never saw."
        )
    return (
        "These images differ from the reference in their pixels: the reference probably spans too few "
        "days, lots or cameras. Draw it from all the conditions that count as normal."
    )


def _suggest_min_distance(by_size: dict[int, FalseAlarms], p_val: float) -> float:
    """Return a distance that leaves alarms on half of `p_val` of the batches of the largest noisy size.

    It is rounded up to two decimals.
    """
    noisy_sizes = [size for size, alarms in by_size.items() if alarms.rate > _NOISY_FACTOR * p_val]
    verdicts = by_size[max(noisy_sizes, default=max(by_size))].verdicts
    distances = [verdict.distance if verdict.fired else 0.0 for verdict in verdicts]
    return float(np.ceil(100 * np.quantile(distances, 1 - p_val / 2)) / 100)


def _table_row(heading: str, values: Iterable[float], number_format: str) -> str:
    return f"{heading:<24}" + "".join(f"{value:>8{number_format}}" for value in values)
