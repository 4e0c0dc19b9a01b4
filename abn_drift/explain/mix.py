"""The predicted share of each class, before and after, and the classes that flooded or vanished."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..networks.heads import MULTILABEL
from ..signals.classes import distinct_names
from ..signals.encoder import Encoder
from ..signals.families import PERCEPTION
from ..stats import counts
from ..table import Table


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
    has_flooded, has_vanished = counts.flooded_and_vanished(
        old, new, len(rows), len(batch), are_exclusive=encoder.classifies
    )
    return ClassMix(
        shares={names[i]: (float(before[i]), float(after[i])) for i in most_changed_first},
        flooded=[names[i] for i in most_changed_first if has_flooded[i]],
        vanished=[names[i] for i in most_changed_first if has_vanished[i]],
    )
