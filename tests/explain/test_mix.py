from types import SimpleNamespace

import numpy as np
import pytest

from abn_drift.explain.mix import class_mix, distinct_names
from abn_drift.table import Table

CLASSIFIER = SimpleNamespace(task="classification", classifies=True, classes=["a", "b", "c"])


def mix_of(old_counts, new_counts):
    old, new = (Table({"predicted": np.repeat(range(3), n)}) for n in (old_counts, new_counts))
    return class_mix(CLASSIFIER, old, new)


@pytest.mark.parametrize(
    "new_counts, flooded, vanished",
    [
        ((600, 400, 0), ["b"], []),
        ((990, 10, 0), [], ["b"]),
        ((800, 200, 0), [], []),  # The odds have only doubled.
        ((10, 0, 0), [], []),  # Ten images may lack the class by chance.
    ],
)
def test_a_class_floods_or_vanishes_by_a_significant_factor_of_three(new_counts, flooded, vanished):
    mix = mix_of((900, 100, 0), new_counts)
    assert (mix.flooded, mix.vanished) == (flooded, vanished)


def test_the_most_changed_class_comes_first():
    assert list(mix_of((5, 3, 2), (4, 1, 5)).shares) == ["c", "b", "a"]


def test_a_class_that_is_never_predicted_is_left_out():
    assert mix_of((1, 0, 1), (3, 0, 1)).shares == {"a": (0.5, 0.75), "c": (0.5, 0.25)}


def test_classes_of_one_name_are_told_apart():
    assert distinct_names(["crane", "cat", "crane"]) == ["crane (0)", "cat", "crane (2)"]
