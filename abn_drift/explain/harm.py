"""The watched model's accuracy on a batch, without the batch's labels.

A model that fails either loses confidence, or stays sure and drives images into the wrong classes.
Both are measured. The constants were chosen on the design part of `examples/benchmarks/harm.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from ..signals.families import content_of
from ..stats import counts
from ..stats.tails import affected_share
from ..table import Table

Level = Literal["harmless", "harmful", "unclear"]

FEWEST_LABELLED = 10
HARMLESS = 0.02  # No smaller loss is called harmful.
_NEIGHBOURS, _ANCHORS = 5, 1500
_FEWEST_IN_CLASS = 10  # With fewer, a class's images are ranked among all the reference's.
_OVERLAP = 0.6  # How much of the smaller of the two losses falls on other images than the larger.
# To be harmless, doubt and its error stay under the first, and the odd images cost under the second.
_QUIET, _NEGLIGIBLE = 0.03, 0.01
_SAME_MIX = 0.2  # The p-value of the class counts: a harmless batch must show no hint of a change.
_MATTERS = 0.005  # The share of the reference from which a class must be seen to survive a change.


class Harm(NamedTuple):
    accuracy: float
    interval: tuple[float, float]
    reference: float | None
    level: Level


def estimate(
    batch: Table, reference: Table, labelled: Table, strangeness: tuple[np.ndarray, np.ndarray]
) -> Harm | None:
    """None without labels. `strangeness` scores the batch's images, then the reference's."""
    if len(labelled) < FEWEST_LABELLED:
        return None
    n, m = len(batch), len(labelled)
    accuracy = float((labelled["predicted"] == labelled["label"]).mean())
    sure = _sureness(labelled["confidence"], accuracy)
    before, after = sure(labelled["confidence"]), sure(batch["confidence"])
    doubt = max(before.mean() - after.mean(), 0)
    error = np.sqrt(before.var() / m + max(before.var(), after.var()) / n + 1 / n**2)
    old, new = counts.of(reference["predicted"], batch["predicted"])
    moved = _moved(old, new)

    # Classes can move because the world did. Only images that look changed are taken to be wrong.
    changed, odd = _changed(batch, reference, [strangeness, _remoteness(batch, reference)])
    # A few ruined images are lost in the noise of the whole batch, so they are also judged alone.
    among_odd = 0.0
    if odd.sum() > 2:
        own = np.bincount(batch["predicted"][odd], minlength=len(old))
        among_odd = odd.mean() * _joined(
            max(before.mean() - after[odd].mean(), 0), _moved(old, own)
        )
    loss = max(_joined(doubt, min(moved, changed)), among_odd)
    value = max(accuracy - loss, 0)

    # The lower end takes every move to be a mistake, and a model in deep trouble to hide much of it.
    worst = max(_joined(doubt, moved), among_odd)
    noise = 2 * np.sqrt((value * (1 - value) + 1 / n) / n + (accuracy * (1 - accuracy) + 1 / m) / m)
    low, high = accuracy - worst * (1.1 + worst) - noise, value + loss / 2 + noise
    unseen = ((new == 0) & (old >= _MATTERS * old.sum())).any()
    is_harmless = (
        doubt < min(_QUIET - error, max(error, _NEGLIGIBLE))
        and among_odd < _NEGLIGIBLE
        and (
            counts.p_values(old, new)[1] > _SAME_MIX or counts.distance(old, new) < _NEGLIGIBLE / 2
        )
        and not (unseen and changed > 0.5)
    )
    level: Level = "harmless" if is_harmless else "unclear"
    if high < accuracy and loss > HARMLESS:
        level = "harmful"
    return Harm(float(value), (float(max(low, 0)), float(min(high, 1))), accuracy, level)


def _sureness(confidence: np.ndarray, accuracy: float) -> Callable[[np.ndarray], np.ndarray]:
    """From log-odds to the mean of two chances of being right.

    One is the model's own (Guillory et al. 2021). The other needs no calibrated model: a soft step at
    the confidence that gives the reference its true accuracy (Garg et al. 2022).
    """
    threshold, low, high = np.quantile(confidence, [1 - accuracy, 0.25, 0.75])
    width = 0.3 * (high - low) + 0.01
    return lambda odds: (expit(odds) + expit((odds - threshold) / width)) / 2


def _moved(old: np.ndarray, new: np.ndarray) -> float:
    """The share of images that must change class to restore the old counts' mix, less what chance moves."""
    m, n = old.sum(), new.sum()
    pooled = (old + new) / (m + n)
    spread = np.sqrt(pooled * (1 - pooled) * (1 / n + 1 / m))
    by_chance = 0.4 * spread.sum() + 0.45 * np.linalg.norm(spread)  # Its mean, and 1.5 deviations.
    return float(np.sqrt(max(counts.distance(old, new) ** 2 - by_chance**2, 0)))


def _joined(doubt: float, moved: float) -> float:
    return max(doubt, moved) + _OVERLAP * min(doubt, moved)


def _changed(
    batch: Table, reference: Table, scores: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[float, np.ndarray]:
    """The share of images that look changed for their predicted class, and those that plainly do."""
    share, odd = 0.0, np.zeros(len(batch), bool)
    for new, old in scores:
        ranks = np.searchsorted(np.sort(old), new) / len(old)
        for each in np.unique(batch["predicted"]):
            own, members = np.sort(old[reference["predicted"] == each]), batch["predicted"] == each
            if len(own) >= _FEWEST_IN_CLASS:
                ranks[members] = (np.searchsorted(own, new[members]) + 0.5) / (len(own) + 1)
        share = max(share, affected_share(ranks, np.linspace(0, 1, len(old))))
        odd |= (ranks > 0.9) & (new > np.quantile(old, 0.995))
    return share, odd


def _remoteness(batch: Table, reference: Table) -> tuple[np.ndarray, np.ndarray]:
    """Each image's squared distance, in the embedding, to its fifth neighbour in the reference."""
    step = -(-len(reference) // _ANCHORS)
    anchors = content_of(reference)[::step].astype(float)
    lengths, rank = np.square(anchors).sum(1), min(_NEIGHBOURS - 1, len(anchors) - 2)

    def apart(rows: np.ndarray, is_anchor: np.ndarray) -> np.ndarray:
        found = []
        for start in range(0, len(rows), 1000):
            block = rows[start : start + 1000].astype(float)
            squares = np.square(block).sum(1)[:, None] + lengths - 2 * block @ anchors.T
            found.append(np.partition(squares, [rank, rank + 1])[:, rank : rank + 2])
        nearer, farther = np.concatenate(found).T  # An anchor is its own first neighbour.
        return np.where(is_anchor, farther, nearer)

    return (
        apart(content_of(batch), np.zeros(len(batch), bool)),
        apart(content_of(reference), np.arange(len(reference)) % step == 0),
    )
