"""Divides a reference into a part to fit on and a part to test against."""

from __future__ import annotations

import numpy as np

from .scenes import Units


def split(
    units: Units, codes: np.ndarray, share: float, most: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The images to fit on, and one image of each other unit. Both are stratified and shuffled."""
    rng, total = np.random.default_rng(seed), len(units.counted)
    count = min(max(round(share * total), 1), most) if share else 0
    if total - count < 2:
        raise ValueError(
            f"Expected enough separate images to leave 2 or more for the reference, got {total} "
            f"(of {len(codes)}; a group or a held scene counts once). Pass more, or a lower train_size."
        )
    order = rng.permutation(total)
    order = order[np.argsort(codes[units.counted[order]], kind="stable")]
    is_fitted = np.zeros(total, bool)
    is_fitted[order[((np.arange(count) + rng.random()) * total / max(count, 1)).astype(int)]] = True
    return rng.permutation(np.flatnonzero(is_fitted[units.of_image])), rng.permutation(
        units.counted[~is_fitted]
    )
