"""Compares a batch's mix of classes with the reference's, by Fisher's exact test.

The test assumes independent images.
"""

from __future__ import annotations

import numpy as np

from . import hypergeometric
from .significance import SAME_P, SMALLEST_P

_LEVEL = 0.05  # The significance level for a flooded or vanished class, over all classes together.
_FACTOR = 3  # A class floods if its odds grow by this factor, and vanishes if they shrink by it.
_MAJORITY = 0.5  # A class that already had this share cannot flood.


def per_class(reference: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count each class in two arrays of class numbers. Both results have shape (n_classes,)."""
    n_classes = max(reference.max(initial=0), batch.max(initial=0)) + 1
    return np.bincount(reference, minlength=n_classes), np.bincount(batch, minlength=n_classes)


def p_values(reference: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, float]:
    """Test whether each class has become commoner or rarer.

    Parameters
    ----------
    reference, batch : ndarray of shape (n_classes,)
        The number of images of each class.

    Returns
    -------
    of_each_class : ndarray of shape (n_classes,)
        The one-sided p-value in the direction in which the class moved, not adjusted.
    adjusted : float
        The smallest of those, under Bonferroni's correction for discrete tests. Each class and
        direction adds its true probability of a p-value as small, so a class that is too rare to
        reach that p-value costs nothing.
    """
    n, m = int(batch.sum()), int(reference.sum())
    of_each_class = np.ones(len(batch))
    attainable = []
    for c in np.flatnonzero(reference + batch):
        null = hypergeometric.probabilities(n, m, int(reference[c] + batch[c]))
        at_most = np.cumsum(null)
        at_least = hypergeometric.upper_tails(null)
        of_each_class[c] = min(at_most[batch[c]], at_least[batch[c]], 1.0)
        attainable += [at_most, at_least]
    smallest = of_each_class.min() * SAME_P
    adjusted = sum(tail[tail <= smallest].max(initial=0.0) for tail in attainable)
    return np.maximum(of_each_class, SMALLEST_P), float(np.clip(adjusted, SMALLEST_P, 1.0))


def flooded_and_vanished(
    reference: np.ndarray, batch: np.ndarray, m: int, n: int, are_exclusive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Find the classes that have become far commoner, and far rarer, beyond what chance explains.

    Parameters
    ----------
    reference, batch : ndarray of shape (n_classes,)
        The number of images of each class.
    m, n : int
        The numbers of all their images.
    are_exclusive : bool
        Whether each image has one class. The last one's test then follows from the others'.

    Returns
    -------
    has_flooded, has_vanished : bool ndarray of shape (n_classes,)
        Whether each class's odds have at least trebled, and whether they have fallen to a third.
    """
    before, after = reference / m, batch / n
    # The odds ratio is `gain / loss`. It is compared without dividing, since either can be 0.
    gain = after * (1 - before)
    loss = before * (1 - after)
    is_present = reference + batch > 0
    has_flooded = is_present & (gain >= _FACTOR * loss) & (before < _MAJORITY)
    has_vanished = is_present & (loss >= _FACTOR * gain) & (after <= before / _FACTOR)

    n_tests = is_present.sum()
    if are_exclusive:
        n_tests = max(n_tests - 1, 1)
    is_significant = np.zeros(len(batch), bool)
    for c in np.flatnonzero(has_flooded | has_vanished):
        old_table = np.array([reference[c], m - reference[c]])
        new_table = np.array([batch[c], n - batch[c]])
        of_each_class, _ = p_values(old_table, new_table)
        is_significant[c] = of_each_class[0] * n_tests < _LEVEL
    return has_flooded & is_significant, has_vanished & is_significant


def distance(reference: np.ndarray, batch: np.ndarray) -> float:
    """Return the total variation distance between two arrays of class counts, from 0 to 1.

    It is the share of the batch that would have to change class to have the reference's mix.
    """
    return float(np.abs(batch / batch.sum() - reference / reference.sum()).sum() / 2)
