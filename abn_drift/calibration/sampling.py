"""Reservoir sampling of tables: a uniform sample of all that was seen, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from ..images.spool import MAX_IMAGES
from ..table import Table

T = TypeVar("T", bound=Table)

_MAX_POPULATION = 10**9 - 1  # NumPy's hypergeometric sampler takes no more.


def merge_samples(kept: T, n_seen: int, new: T, size: int, seed: int) -> T:
    """Return a uniform sample, in order, of `new` and of the `n_seen` rows that `kept` is a sample of."""
    rng = np.random.default_rng([seed, n_seen])
    size = min(size, len(kept) + len(new))
    n_new = rng.hypergeometric(len(new), min(n_seen, _MAX_POPULATION), size)
    n_new = max(n_new, size - len(kept))

    def some(rows: T, count: int) -> T:
        return rows.take(np.sort(rng.permutation(len(rows))[:count]))

    return Table.concatenate([some(kept, size - n_new), some(new, n_new)])


def merge_stretches(kept: T, n_seen: int, new: T, size: int, seed: int, length: int) -> T:
    """Do as `merge_samples` does, but let rows come and go in stretches of `length`, to keep runs whole."""
    rng = np.random.default_rng([seed, n_seen])

    def random_keys(rows: Table) -> np.ndarray:
        """Draw a number from 0 to 1 for each stretch, and give it to all its rows."""
        return rng.random(math.ceil(len(rows) / length)).repeat(length)[: len(rows)]

    entering = new.take(random_keys(new) < size / (n_seen + len(new))).take(slice(size))
    staying = np.argsort(random_keys(kept), kind="stable")[: size - len(entering)]
    return Table.concatenate([kept.take(np.sort(staying)), entering])


def sample(parts: Iterable[T], seed: int, size: int = MAX_IMAGES) -> tuple[T, int]:
    """Return a uniform sample of one or more tables' rows, in order, and the number of them all."""
    kept = None
    n_seen = 0
    # Each merge copies the sample, so small parts are gathered first.
    for new in _gathered(parts, size // 2):
        kept = merge_samples(new.take(slice(0)) if kept is None else kept, n_seen, new, size, seed)
        n_seen += len(new)
    assert kept is not None
    return kept, n_seen


def _gathered(parts: Iterable[T], least: int) -> Iterator[T]:
    """Join consecutive tables until they have `least` rows. The last may have fewer."""
    waiting = []
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting)) >= least:
            joined, waiting = Table.concatenate(waiting), []
            yield joined
    if waiting:
        yield Table.concatenate(waiting)
