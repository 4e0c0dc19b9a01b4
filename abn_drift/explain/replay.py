"""Plays a user's clean images to a detector in batches, as they are and under simulated shifts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .. import shifts
from ..calibration.base import Calibration
from ..calibration.independent import Independent
from ..calibration.infer import arrange
from ..images import context
from ..images.pictures import Views
from ..images.reading import read
from ..images.spec import ImageSpec
from ..images.spool import Spool
from ..reference.detector import Detector
from ..reference.verdict import Verdict
from ..signals.table import Signals

_STRENGTHS = ("small", "medium")
# Each shift has to be encoded anew, so it is put on only this multiple of the largest batch size.
_POOL_FACTOR = 1.5
_MIN_POOL = 100  # With fewer images, small batches would be too much alike.


@dataclass(frozen=True)
class Replay:
    """A user's clean images, from which batches are taken and tested.

    Attributes
    ----------
    detector : Detector
    signals : Signals
        The raw signals of all the images, in the order in which they came.
    spool : Spool
        It holds the pixels of a sample of them.
    usable : ndarray
        The indices of the images that are new to the detector: with periods all of them in their real
        order, and otherwise one of each unit.
    calibration : Calibration
        How these images depend on each other, which need not be how the reference's do.
    rng : Generator
    """

    detector: Detector
    signals: Signals
    spool: Spool
    usable: np.ndarray
    calibration: Calibration
    rng: np.random.Generator

    @classmethod
    def of(cls, detector: Detector, x: Any, groups: Any, times: Any, spool: Spool) -> Replay:
        """Read images from any source once, and keep a sample of their pixels in an empty `spool`."""
        encoder, settings = detector.encoder, detector.settings
        parts = []
        for batch in read(x, encoder.spec, settings.batch_size, settings.verbose):
            spool.add(batch.views, [None] * len(batch.context))
            parts.append(encoder.encode(encoder.run(batch.views), batch.context))
        signals = Signals.concatenate(parts)
        signals = signals.with_columns(context.stated(len(signals), groups, times))
        usable, calibration = _find_usable(detector, signals)
        rng = np.random.default_rng(settings.seed)
        return cls(detector, signals, spool, usable, calibration, rng)

    @property
    def in_order(self) -> bool:
        """Whether the images come in runs, so that a batch must be a stretch of them."""
        return not self.calibration.is_exchangeable

    def verdicts(self, pool: Signals, size: int, trials: int) -> list[Verdict]:
        """Test `trials` batches of `size` images from a pool of raw signals. The batches may overlap."""
        size = min(size, len(pool))
        if self.in_order:
            starts = np.linspace(0, len(pool) - size, trials).round().astype(int)
            batches = [np.arange(start, start + size) for start in starts]
        else:
            batches = [self.rng.permutation(len(pool))[:size] for _ in range(trials)]
        references, settings = self.detector.references, self.detector.settings
        return [
            references.test(pool.take(batch), settings, needs_cause=False).verdict
            for batch in batches
        ]

    def power(self, sizes: Sequence[int], trials: int) -> dict[str, dict[int, float]]:
        """Return the rate of alarms for each shift, such as "small blur", and each batch size."""
        indices = self._choose_for_shifts(max(sizes))
        kinds = shifts.kinds_for(self.detector.encoder.spec.channels)
        cases = [(kind, strength) for kind in kinds for strength in _STRENGTHS]
        is_quiet = not self.detector.settings.verbose
        power = {}
        for kind, strength in tqdm(cases, "Auditing", unit="shift", disable=is_quiet):
            pool = self._shifted_signals(indices, kind, strength)
            power[f"{strength} {kind}"] = {
                size: alarm_rate(self.verdicts(pool, size, trials)) for size in sizes
            }
        return power

    def _choose_for_shifts(self, largest_batch: int) -> np.ndarray:
        """Return the indices of some images whose pixels were kept: a random few, or a few whole runs."""
        kept = self.usable[np.isin(self.usable, self.spool.arrived)]
        pool_size = max(int(_POOL_FACTOR * largest_batch), _MIN_POOL)
        if not self.in_order:
            return self.rng.permutation(kept)[:pool_size]
        runs = np.array_split(kept, max(len(kept) // largest_batch, 1))
        step = max(len(kept) // (2 * pool_size), 1)
        return np.concatenate(runs[::step])

    def _shifted_signals(self, indices: np.ndarray, kind: str, strength: str) -> Signals:
        """Return the raw signals of some images under a shift, with their own times and groups."""
        encoder = self.detector.encoder
        places = np.searchsorted(self.spool.arrived, indices)
        batches = self.spool.batches(places, self.detector.settings.batch_size)
        parts = []
        for views in _shifted(batches, kind, strength, encoder.spec):
            unknown = [None] * len(views["pixels"])
            parts.append(encoder.encode(encoder.run(views), context.from_source(unknown, unknown)))
        own_context = self.signals.only(context.CONTEXT).take(indices)
        return Signals.concatenate(parts).with_columns(own_context.columns)


def alarm_rate(verdicts: Sequence[Verdict]) -> float:
    """Return the share of verdicts that found drift."""
    return float(np.mean([verdict.is_drift for verdict in verdicts]))


def _find_usable(detector: Detector, signals: Signals) -> tuple[np.ndarray, Calibration]:
    """Return `Replay.usable` and `Replay.calibration`."""
    references = detector.references
    in_rows = np.concatenate([reference.rows["digest"] for reference in references.conditions])
    is_known = references.first.is_known(signals) | np.isin(signals["digest"], in_rows)
    new = np.flatnonzero(~is_known)
    if len(new) <= 1:
        return new, Independent()
    unseen = signals.take(new)
    calibration, order, _ = arrange(
        unseen,
        references.first.scenes,
        predict=lambda: unseen["predicted"],
        density=1,
        seed=detector.settings.seed,
        # Its warnings are about a reference, which these images are not.
        warn=lambda message: None,
    )
    if calibration.is_exchangeable:
        order = np.sort(order)
    return new[order], calibration


def _shifted(
    batches: Iterator[Views], kind: str, strength: str, spec: ImageSpec
) -> Iterator[Views]:
    """Shift each view at its own scale. A `preprocess_fn`'s vectors cannot be shifted, and stay clean."""
    for number, views in enumerate(batches):
        # An occlusion keeps its place from batch to batch, as dirt on a lens does.
        seed = 0 if kind == "occlusion" else number
        shifted = dict(views)
        for name, view in views.items():
            if view.ndim == 4 and kind in shifts.kinds_for(view.shape[3]):
                value_range = spec.range_of(name)
                shifted[name] = shifts.apply(
                    view, kind, strength, seed=seed, value_range=value_range
                )
        yield shifted
