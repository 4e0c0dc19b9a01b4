"""Chooses the patches that an encoder remembers, and scores the reference's own images against them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..calibration.split import FOLDS, Split
from ..images.spool import Spool
from ..signals.memory import Memory, for_search, nearest, summarise
from ..signals.patches import Patches
from ..stats.cover import farthest_points
from ..table import Table

# This many descriptors of each kind are remembered, which bounds the size of a save and a search's time.
_MAX_REMEMBERED = 1024
# They are chosen from a sample of the images, and of their patches, which bounds the time of a fit.
_MAX_IMAGES = 1024
_MAX_CANDIDATES = 30_000
# At most one in this many of an image's patches is remembered. So no image can be put together again, and an
# odd one cannot fill the memory.
_PATCHES_PER_REMEMBERED = 16
_BATCH_SIZE = 64


class PatchSpool:
    """Keeps the patches of a reference's images on disk, from the network's one pass until they are scored.

    Use it in a `with` block.
    """

    def __init__(self) -> None:
        self._spool = Spool(max_bytes=2**62)  # It must not sample. The images' own spool bounds it.
        self._centres: dict[str, np.ndarray] = {}
        self._positions: dict[int, int] = {}

    def __enter__(self) -> PatchSpool:
        return self

    def __exit__(self, *error: object) -> None:
        self._spool.__exit__(*error)

    def expect(self, indices: np.ndarray) -> None:
        """Say which of the reference's images are going to be added, in their order."""
        self._positions = {index: position for position, index in enumerate(indices.tolist())}

    def add(self, patches: Mapping[str, Patches]) -> None:
        """Add the patches of the next images."""
        self._centres = {kind: each.centres for kind, each in patches.items()}
        descriptors = {kind: each.descriptors for kind, each in patches.items()}
        self._spool.add(descriptors, [None] * len(Table(descriptors)))

    def take(self, indices: np.ndarray) -> dict[str, Patches]:
        """Read the patches of the reference's images at these indices."""
        positions = [self._positions[index] for index in indices.tolist()]
        return {
            kind: Patches(self._spool.take(positions, kind), centres)
            for kind, centres in self._centres.items()
        }


class _Bank(NamedTuple):
    """Remembered descriptors, and the index of the image that each came from, which only the fit knows."""

    descriptors: np.ndarray
    sources: np.ndarray


def fit_memory(
    spool: PatchSpool, split: Split, block: np.ndarray, seed: int
) -> tuple[Memory, Table]:
    """Remember patches of the images that a split fits on, and score all the images that it measures.

    Those images are divided into parts of whole blocks, and each part chooses its patches alone. So the
    memory without one part's patches knows nothing of that part, and can score it as it will new images.

    Parameters
    ----------
    spool : PatchSpool
    split : Split
    block : ndarray of shape (n_images,)
        The period or the unit of each of the reference's images.
    seed : int

    Returns
    -------
    memory : Memory
    columns : Table
        Those of `Memory.compare`, with a row for each of `split.measured`.
    """
    rng = np.random.default_rng(seed)
    fitted = split.folds[-1].whitened_on
    blocks = np.unique(block[fitted])
    parts = [
        fitted[np.isin(block[fitted], own)]
        for own in np.array_split(blocks, min(FOLDS, len(blocks)))
    ]
    chosen = [_choose(spool, part, len(parts), rng) for part in parts]
    banks = {kind: _shuffled([each[kind] for each in chosen], rng) for kind in chosen[0]}

    # Each of these pairs holds some images, and those whose patches they may be compared with.
    comparisons = [(fold.scaled, fold.simulated_on) for fold in split.folds]
    for part in parts:
        comparisons.append((np.setdiff1d(part, split.rows), np.setdiff1d(fitted, part)))
    scored = np.concatenate([images for images, _ in comparisons])
    columns = Table.concatenate(
        table for images, allowed in comparisons for table in _score(spool, images, banks, allowed)
    )
    row_of = np.zeros(len(block), int)
    row_of[scored] = np.arange(len(scored))
    memory = Memory({kind: bank.descriptors for kind, bank in banks.items()})
    return memory, columns.take(row_of[split.measured])


def _choose(
    spool: PatchSpool, part: np.ndarray, n_parts: int, rng: np.random.Generator
) -> dict[str, _Bank]:
    """Choose one part's share of the memory, for each kind of descriptor."""
    images = rng.permutation(part)[: _MAX_IMAGES // n_parts]
    banks = {}
    for kind, (descriptors, _) in spool.take(images).items():
        n_images, n_patches, width = descriptors.shape
        candidates = rng.permutation(n_images * n_patches)[: _MAX_CANDIDATES // n_parts]
        points, owners = descriptors.reshape(-1, width)[candidates], candidates // n_patches
        quota = max(n_patches // _PATCHES_PER_REMEMBERED, 1)
        picks = farthest_points(points, _MAX_REMEMBERED // n_parts, owners, quota)
        banks[kind] = _Bank(points[picks].astype(np.float16), images[owners[picks]])
    return banks


def _shuffled(banks: list[_Bank], rng: np.random.Generator) -> _Bank:
    """Join the parts' banks in a random order, so that a save does not show which patches go together."""
    descriptors, sources = map(np.concatenate, zip(*banks))
    order = rng.permutation(len(sources))
    return _Bank(descriptors[order], sources[order])


def _score(
    spool: PatchSpool, images: np.ndarray, banks: Mapping[str, _Bank], allowed: np.ndarray
) -> list[Table]:
    """Compare some images, batch by batch, with what is remembered of the `allowed` ones."""
    searched = {}
    for kind, bank in banks.items():
        is_allowed = np.isin(bank.sources, allowed)
        # A single part has no others. Then it only sets a scale, or the reference is too short for a verdict.
        searched[kind] = for_search(
            bank.descriptors[is_allowed] if is_allowed.any() else bank.descriptors
        )
    tables = []
    for start in range(0, len(images), _BATCH_SIZE):
        patches = spool.take(images[start : start + _BATCH_SIZE])
        distances = {kind: nearest(patches[kind].descriptors, searched[kind]) for kind in banks}
        tables.append(Table(summarise(patches, distances)))
    return tables
