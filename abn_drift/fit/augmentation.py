"""Makes many training rows for the classifier of causes out of few simulated images."""

from __future__ import annotations

import numpy as np

from ..reference.scaler import Scaler
from ..signals.families import MARKS, REGISTRATION
from ..simulate.kinds import CLEAN, GEOMETRY, NO_FAULT, OBSTRUCTION, UNSURE
from ..table import Table

_MAX_LOG_STRETCH = 0.3  # A fault's trace is made weaker or stronger by up to this, on a log scale.
_MAX_SECOND_FAULT = 0.3  # Up to this share of another fault's trace is added.
_MOVED_SHARE = 0.25  # In this share of the faults of the whole picture, the view has moved too.
_MAX_FADING = 0.4  # With the seasons, a view matches its reference worse by up to this share.
_NOISE_ROWS = 1024  # This many rows of noise are whitened, and then used again with either sign.


class Augmenter:
    """Varies examples as real faults vary: in strength, on other days, and beside other faults.

    A fault's trace, which is the faulty image's signals less its original's, is nearly additive. So this
    needs no more images. Whitening is linear, so it is done first, while the rows are still few.

    Parameters
    ----------
    examples : Table
        Whitened signals of faulty and of clean images, with their registration.
    originals : Table
        The raw signals of the reference's images. The "source" column of `examples` indexes them.
    kinds : ndarray of shape (n_examples,)
        The name of each example's kind.
    scaler : Scaler
    rng : Generator
    """

    def __init__(
        self,
        examples: Table,
        originals: Table,
        kinds: np.ndarray,
        scaler: Scaler,
        rng: np.random.Generator,
    ) -> None:
        self._rng = rng
        self._examples = examples
        sources, self._original = np.unique(examples["source"], return_inverse=True)
        families = [name for name in scaler.whitenings if name in examples]
        originals = originals.only(families).take(sources)
        self._clean = scaler.whiten(originals).columns
        self._traces = {
            name: examples[name] - clean[self._original] for name, clean in self._clean.items()
        }
        self._deviations = {name: clean - clean.mean(0) for name, clean in self._clean.items()}
        # This noise is independent between the raw columns, and as wide as each of them.
        self._noise = {}
        for name, raw in originals.columns.items():
            whitening = scaler.whitenings[name]
            noise = rng.standard_normal((_NOISE_ROWS, raw.shape[1]), np.float32) * raw.std(0)
            self._noise[name] = whitening(whitening.mean + noise)

        is_named_fault = ~np.isin(kinds, [*NO_FAULT, UNSURE])
        self._is_clean = kinds == CLEAN
        self._is_everywhere = is_named_fault & ~np.isin(kinds, [GEOMETRY, OBSTRUCTION])
        self._named_faults = np.flatnonzero(is_named_fault)
        self._moves = np.flatnonzero(kinds == GEOMETRY)

    def vary(self, chosen: np.ndarray, jitter: float) -> Table:
        """Return whitened signals of a new variant of each example at the indices `chosen`.

        Each gets noise of up to `jitter` standard deviations of the reference.
        """
        rng, count = self._rng, len(chosen)

        def uniform(low: float, high: float) -> np.ndarray:
            return rng.uniform(low, high, (count, 1)).astype(np.float32)

        stretch = np.exp(uniform(-_MAX_LOG_STRETCH, _MAX_LOG_STRETCH))
        second_fault = rng.choice(self._named_faults, count)
        second_share = uniform(0, _MAX_SECOND_FAULT)
        second_share[self._is_clean[chosen]] = 0
        other_day = rng.choice(self._original, count)
        noise_row = rng.integers(_NOISE_ROWS, size=count)
        other_day_share = uniform(-1, 1)
        noise_level = uniform(-jitter, jitter)

        columns = {}
        for name, clean in self._clean.items():
            values = clean[self._original[chosen]]
            values += stretch * self._traces[name][chosen]
            values += second_share * self._traces[name][second_fault]
            values += other_day_share * self._deviations[name][other_day]
            values += noise_level * self._noise[name][noise_row]
            columns[name] = values

        # A fault of the whole picture must be named whether or not the view has moved as well.
        columns[REGISTRATION.name] = REGISTRATION.of(self._examples)[chosen]
        moved = np.flatnonzero(self._is_everywhere[chosen] & (rng.random(count) < _MOVED_SHARE))
        moves = rng.choice(self._moves, len(moved))
        for name in MARKS.name, REGISTRATION.name:
            columns[name][moved] = self._examples[name][moves]
        columns[REGISTRATION.name] *= uniform(1 - _MAX_FADING, 1)
        return Table(columns)
