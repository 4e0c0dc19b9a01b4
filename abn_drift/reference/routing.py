"""Tells which of several conditions each image is from, and moves signals between their scales."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from ..stats.pooled import CLIP
from ..stats.switching import Discriminant
from ..table import Table
from .reference import CONDITION, Reference

T = TypeVar("T", bound=Table)

_MAX_FITTED = 2000  # This many of a condition's rows are enough to learn where it lies.
# A batch needs no mixtures if fewer of its images than this are expected to be routed wrongly, since
# that adds less than this to its probability of a false alarm.
_NEGLIGIBLE_MISROUTED = 0.01
_MAX_MIXTURE_ROWS = 10_000  # A mixture is made for one batch, so it must be quick to make.


class Router:
    """A linear discriminant between two or more conditions, whose scalers differ only in their centres."""

    def __init__(self, conditions: Sequence[Reference]) -> None:
        self._conditions = conditions

    def positions(self, scaled: Table) -> np.ndarray:
        """Return how far images lie along the way from the first condition to each other one.

        `scaled` is on the first condition's scale, and the result has shape (n_images, n_conditions - 1).
        """
        total = np.zeros((len(scaled), len(self._conditions) - 1))
        for name, centres in self._centres.items():
            # The values are clipped, so that no one column outweighs the rest.
            values = scaled[name].clip(centres.min(0) - CLIP, centres.max(0) + CLIP)
            total += values @ centres[1:].T.astype(float)
        return total

    def route(self, positions: np.ndarray, log_odds: np.ndarray | None = None) -> np.ndarray:
        """Return the index of each image's likeliest condition, given the images before it too.

        `log_odds` carries the conditions' odds over from earlier images, and is updated in place.
        """
        if log_odds is None:
            log_odds = np.zeros(len(self._conditions))
        return self._discriminant.follow(positions, log_odds)

    def possible(self, positions: np.ndarray) -> np.ndarray:
        """Return whether each image could be from each condition, with shape (n_images, n_conditions)."""
        return self._discriminant.possible(positions)

    def on_scale(self, scaled: T, condition: int) -> T:
        """Move signals from the scales that their column `CONDITION` names to that of one condition."""
        moved = {
            name: scaled[name] + (centres - centres[condition])[scaled[CONDITION]]
            for name, centres in self._centres.items()
        }
        return self._conditions[0].scaler.add_scores(scaled.with_columns(moved))

    def mixtures(self, positions: np.ndarray, seed: int) -> Iterator[tuple[int, Table]]:
        """Yield references for a batch of independent images whose conditions cannot be told apart well.

        If some images are routed wrongly, the parts of a batch are like neither condition, and an exact
        test would see that. So each of these mixes the conditions' rows in shares that the batch could
        have. It comes after the index of its commonest condition, on whose scale it is.
        """
        rng = np.random.default_rng(seed)
        error_rates = 1 - self._discriminant.confusion.diagonal()
        sizes = np.array([len(reference.rows) for reference in self._conditions])
        shuffled = [rng.permutation(size) for size in sizes]
        for shares in self._discriminant.shares(positions, rng):
            # As many rows as the scarcest condition allows.
            total = 1 / max((shares / sizes).max(), 1 / _MAX_MIXTURE_ROWS)
            counts = np.rint(shares * total).astype(int)
            n_misrouted = len(positions) * shares @ error_rates
            if np.count_nonzero(counts) > 1 and n_misrouted > _NEGLIGIBLE_MISROUTED:
                parts = [self._rows(k).take(shuffled[k][:count]) for k, count in enumerate(counts)]
                commonest = int(shares.argmax())
                yield commonest, self.on_scale(Table.concatenate(parts), commonest)

    @cached_property
    def _centres(self) -> dict[str, np.ndarray]:
        """For each whitened family, the conditions' centres on the first's scale, one in each row."""
        scalers = [reference.scaler for reference in self._conditions]
        return {
            name: whitening(np.array([scaler.whitenings[name].mean for scaler in scalers]))
            for name, whitening in scalers[0].whitenings.items()
        }

    @cached_property
    def _discriminant(self) -> Discriminant:
        samples = [self._rows(k).thinned(_MAX_FITTED) for k in range(len(self._conditions))]
        return Discriminant.fit([self.positions(self.on_scale(rows, 0)) for rows in samples])

    def _rows(self, condition: int) -> Table:
        rows = self._conditions[condition].rows
        return rows.with_columns({CONDITION: np.full(len(rows), condition)})


def on_own_scales(by_condition: Sequence[T], route: np.ndarray) -> T:
    """Given the same images on each condition's scale, return each on the one that `route` names."""
    if len(by_condition) == 1:
        return by_condition[0]
    n_images = len(route)
    return Table.concatenate(by_condition).take(route * n_images + np.arange(n_images))
