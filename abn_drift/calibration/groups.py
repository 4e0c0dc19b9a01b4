"""Finds out whether the images of a stated group are more alike than others.

Groups that are not, such as lots that were filled from one bin, say nothing of how the images depend on each
other. To count each of them once would only throw power away.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from ..images.labels import UNKNOWN
from ..signals.families import FAMILIES
from ..stats import dependence
from ..table import Table

T = TypeVar("T", bound=Table)

# To miss a likeness would cause false alarms, whereas to find one by chance only costs power. So the
# level is lax.
_LEVEL = 0.03
# With fewer images, or smaller groups, the test could miss a likeness. The groups then always count.
_MIN_IMAGES = 40
_MIN_GROUP_SIZE = 8
_MAX_IMAGES = 5000  # A sample of this size is enough, and bounds the time.
# The test is approximate, and a rarer class is too far from a normal law for it.
_MIN_CLASS_SHARE = 0.05


def may_be_unrelated(
    features: np.ndarray, classes: Iterable[np.ndarray], group: np.ndarray
) -> bool:
    """Return whether n images, whose groups `can_be_tested`, show no sign that those matter.

    Parameters
    ----------
    features : ndarray of shape (n, d)
        Whitened signals.
    classes : iterable of ndarray of shape (n,)
        Labels or predictions, whose mix may differ from group to group though the features do not show it.
        They are read only if the features show no likeness.
    group : ndarray of shape (n,)
    """
    some = np.random.default_rng(0).permutation(len(group))[:_MAX_IMAGES]
    _, numbers = np.unique(group[some], return_inverse=True)
    scores = dependence.normal_scores(features[some], np.zeros(len(some), int), seed=0)
    if dependence.groups_p_value(scores, numbers, seed=0) < _LEVEL:
        return False
    return not any(_does_mix_differ(each[some], numbers) for each in classes)


def can_be_tested(group: np.ndarray) -> bool:
    """Return whether images have several groups that are large enough for `may_be_unrelated`."""
    _, sizes = np.unique(group, return_counts=True)
    is_enough = min(len(group), _MAX_IMAGES) >= max(_MIN_IMAGES, _MIN_GROUP_SIZE * len(sizes))
    return is_enough and np.count_nonzero(sizes >= _MIN_GROUP_SIZE) > 1


def are_unrelated_in_batch(scaled: Table) -> bool:
    """Return `may_be_unrelated` for the scaled signals of a batch."""
    whitened = [name for name, family in FAMILIES.items() if family.whitened and name in scaled]
    features = np.hstack([scaled[name] for name in whitened])
    return may_be_unrelated(features, [scaled["class"]], scaled["group"])


def ungrouped(signals: T) -> T:
    """Return the signals without their stated groups."""
    return signals.with_columns({"group": np.full(len(signals), UNKNOWN)})


def _does_mix_differ(classes: np.ndarray, group: np.ndarray) -> bool:
    """Return whether the shares of the common classes differ significantly from group to group."""
    is_member = classes[:, None] == np.unique(classes)
    shares = is_member.mean(0)
    is_member = is_member[:, np.minimum(shares, 1 - shares) >= _MIN_CLASS_SHARE]
    if not is_member.size:
        return False
    scores = (is_member - is_member.mean(0)) / is_member.std(0)
    return dependence.groups_p_value(scores, group, seed=0) < _LEVEL
