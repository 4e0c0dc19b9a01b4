"""The predicted share of each class, before and after, and the classes that flooded or vanished."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..networks.heads import MULTILABEL
from ..signals.encoder import Encoder
from ..signals.families import PERCEPTION
from ..stats import counts
from ..table import Table

_LEVEL = 0.05  # Of the test that a class has moved, over all classes together.
_FACTOR = 3  # A class floods if its odds grow by this factor, and vanishes if they shrink by it.
_MAJORITY = 0.5  # A class that already had this share cannot flood.


class ClassMix(NamedTuple):
    """How the predicted classes or labels have moved. In each attribute, the most changed come first.

    Attributes
    ----------
    shares : dict
        Each one's share of the reference and of the batch. Those that neither has are left out.
    flooded, vanished : list of str
        Those whose odds have trebled, and those that have fallen to a third, significantly.
    """

    shares: dict[str, tuple[float, float]]
    flooded: list[str]
    vanished: list[str]


def distinct_names(names: Sequence[str]) -> list[str]:
    """Return the names of classes, with its index added to each one that several classes share."""
    repeats = Counter(names)
    return [name if repeats[name] == 1 else f"{name} ({i})" for i, name in enumerate(names)]


def class_mix(encoder: Encoder, rows: Table, batch: Table) -> ClassMix:
    """Compare the predictions on a reference's rows and on a batch. Other tasks give an empty mix."""
    if encoder.task == MULTILABEL:
        names = distinct_names(encoder.tested_classes)
        old, new = ((PERCEPTION.of(table) > 0).sum(0) for table in (rows, batch))
    elif encoder.classifies:
        names = distinct_names(encoder.classes)
        old, new = (
            np.bincount(table["predicted"], minlength=len(names)) for table in (rows, batch)
        )
    else:
        return ClassMix({}, [], [])

    before, after = old / len(rows), new / len(batch)
    present = np.flatnonzero(old + new)
    most_changed_first = present[np.argsort(-np.abs(after - before)[present], kind="stable")]
    # The shares of classes add up to 1, so the last one's test follows from the others'.
    n_tests = max(len(present) - 1, 1) if encoder.classifies else len(present)

    def is_significant(i: int) -> bool:
        old_table = np.array([old[i], len(rows) - old[i]])
        new_table = np.array([new[i], len(batch) - new[i]])
        p_values, _ = counts.p_values(old_table, new_table)
        return p_values[0] * n_tests < _LEVEL

    # The odds ratio is `gain / loss`. It is compared without dividing, since either can be 0.
    gain = after * (1 - before)
    loss = before * (1 - after)
    has_flooded = (gain >= _FACTOR * loss) & (before < _MAJORITY)
    has_vanished = (loss >= _FACTOR * gain) & (after <= before / _FACTOR)
    return ClassMix(
        shares={names[i]: (float(before[i]), float(after[i])) for i in most_changed_first},
        flooded=[names[i] for i in most_changed_first if has_flooded[i] and is_significant(i)],
        vanished=[names[i] for i in most_changed_first if has_vanished[i] and is_significant(i)],
    )
