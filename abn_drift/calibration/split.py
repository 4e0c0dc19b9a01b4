"""Keeps what is fitted apart from the rows that calibrate it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .scenes import Draws

FOLDS = 10


def require_images(left: int, draws: int, images: int) -> None:
    if left < 2:
        raise ValueError(
            f"Expected enough separate images to leave 2 or more for the reference, got {draws} "
            f"(of {images}; a group or a held scene counts once). Pass more, or a lower train_size."
        )


def split(
    draws: Draws, codes: np.ndarray, share: float, most: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The images to fit on, and one image of each other draw. Both are stratified and shuffled."""
    rng, total = np.random.default_rng(seed), len(draws.counted)
    count = min(max(round(share * total), 1), most) if share else 0
    require_images(total - count, total, len(codes))
    is_fitted = _stratified(codes[draws.counted], count, rng)
    fitted = rng.permutation(np.flatnonzero(is_fitted[draws.of_image]))
    return fitted, rng.permutation(draws.counted[~is_fitted])


def split_periods(
    period: np.ndarray, codes: np.ndarray, share: float, most: int, seed: int
) -> np.ndarray:
    """The rows of the whole periods that the network trains on, shuffled."""
    rng, firsts = np.random.default_rng(seed), np.unique(period, return_index=True)[1]
    total = len(firsts)
    require_images(total, total, len(codes))
    count = (
        int(np.clip(round(min(share, most / len(period)) * total), 1, total - 1)) if share else 0
    )
    trained = np.flatnonzero(_stratified(codes[firsts], count, rng)[period])
    require_images(len(period) - len(trained), total, len(codes))
    return rng.permutation(trained)


def _stratified(codes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Whether each is among `count` that are chosen at random, in proportion to their classes."""
    # Unlike `train_test_split`, this takes a class with one member.
    from sklearn.utils import resample

    is_chosen = np.zeros(len(codes), bool)
    if count:
        seed = int(rng.integers(2**31))
        everyone = np.arange(len(codes))
        chosen = resample(
            everyone, replace=False, n_samples=count, stratify=codes, random_state=seed
        )
        is_chosen[chosen] = True
    return is_chosen


def folds(period: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each stretch of whole periods in turn: the rows to fit on, and the stretch's own.

    Neighbouring periods resemble each other, so one is left out on each side where they can be spared.
    """
    count = int(period[-1]) + 1
    gap = int(count >= 8)
    for members in np.array_split(np.arange(count), min(FOLDS, count)):
        first, last = members[0], members[-1]
        yield (
            np.flatnonzero((period < first - gap) | (period > last + gap)),
            np.flatnonzero((period >= first) & (period <= last)),
        )
