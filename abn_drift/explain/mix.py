"""The predicted share of each class, before and after, and the classes that flooded or vanished."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..stats import counts
from ..table import Table

_LEVEL = 0.05


class Mix(NamedTuple):
    shares: dict[str, tuple[float, float]]
    flooded: list[str]
    vanished: list[str]


def class_mix(batch: Table, reference: Table, classes: Sequence[str]) -> Mix:
    """A class floods if its odds treble, and vanishes if they fall to a third, beyond chance.

    Classes that are predicted on neither side are left out. The most changed come first.
    """
    if not classes:
        return Mix({}, [], [])
    old, new = (np.bincount(s["predicted"], minlength=len(classes)) for s in (reference, batch))
    before, after, present = old / old.sum(), new / new.sum(), np.flatnonzero(old + new)
    order = present[np.argsort(-np.abs(after - before)[present], kind="stable")]
    # With two classes, one's test is the other's.
    is_clear = counts.p_values(old, new)[0] * max(len(present) - 1, 1) < _LEVEL
    rose, fell = after * (1 - before), before * (1 - after)
    flooded = is_clear & (rose >= 3 * fell) & (before < 0.5)
    vanished = is_clear & (fell >= 3 * rose) & (after <= before / 3)
    repeats = Counter(classes)
    names = {c: classes[c] if repeats[classes[c]] == 1 else f"{classes[c]} ({c})" for c in order}
    return Mix(
        {names[c]: (float(before[c]), float(after[c])) for c in order},
        [names[c] for c in order if flooded[c]],
        [names[c] for c in order if vanished[c]],
    )
