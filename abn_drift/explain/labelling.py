"""Which of a batch's images to label, and the accuracy that their labels guarantee."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..cautions import caution
from ..images.labels import UNKNOWN
from ..reference.harm import MIN_HARMFUL_LOSS, Harm, HarmLevel
from ..signals.classes import class_index
from ..signals.encoder import Encoder
from ..stats import strata
from ..table import Table
from ..validation import is_count, require

_DOUBTFUL_SHARE = 0.3  # The least confident images, which make the first stratum.
# Each of those is this much likelier to be sampled. More gains little where confidence is informative, and
# costs where a fault has made it misleading.
_OVERSAMPLING = 1.5
_MIN_SAMPLE = 2  # One image of each stratum.
_TOLERABLE_LOSS = 0.05  # Labels call a batch harmless only if they rule out a loss of this much.


@dataclass(frozen=True)
class Labelling:
    """A plan for labelling a stratified random sample of a batch, of any size.

    Attributes
    ----------
    doubtful, confident : ndarray
        The indices of the images in the two strata, each in random order.
    predicted : ndarray of shape (n_images,)
        The index of each image's predicted class.
    class_indices : dict
        As the `Encoder` gives them.
    """

    doubtful: np.ndarray
    confident: np.ndarray
    predicted: np.ndarray
    class_indices: dict[str, int]

    @classmethod
    def of(cls, encoder: Encoder, signals: Table, seed: int) -> Labelling:
        """Make the plan for a batch. Its order comes from the images, so every process gets the same."""
        batch_digest = int(np.bitwise_xor.reduce(np.unique(signals["digest"])))
        shuffled = np.random.default_rng([seed, batch_digest]).permutation(len(signals))
        least_confident_first = np.argsort(signals["confidence"], kind="stable")
        n_doubtful = int(_DOUBTFUL_SHARE * len(signals))
        is_doubtful = np.isin(shuffled, least_confident_first[:n_doubtful])
        return cls(
            doubtful=shuffled[is_doubtful],
            confident=shuffled[~is_doubtful],
            predicted=signals["predicted"],
            class_indices=encoder.class_indices,
        )

    def sample(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of `k` images in all, from each stratum. A larger sample holds a smaller one."""
        if not self.class_indices:
            raise ValueError(
                "Expected a network that predicts one class for each image, but this one has another task, "
                "or was trained without labels. Fit with y_ref=, or with your own classifier as model=."
            )
        require(is_count(k, _MIN_SAMPLE), f"k to be a whole number of {_MIN_SAMPLE} or more", k)
        n_doubtful, n_confident = len(self.doubtful), len(self.confident)
        k = min(int(k), n_doubtful + n_confident)
        quota = round(k * _OVERSAMPLING * n_doubtful / (_OVERSAMPLING * n_doubtful + n_confident))
        at_least = max(1, k - n_confident)
        from_doubtful = min(max(quota, at_least), n_doubtful)
        return self.doubtful[:from_doubtful], self.confident[: k - from_doubtful]

    def harm(self, labels: Mapping[int, Any], reference_accuracy: float | None) -> Harm:
        """Return the batch's accuracy with an exact interval, given a label for each index of a `sample`."""
        labels = {int(index): label for index, label in labels.items()}
        doubtful, confident = self.sample(max(len(labels), _MIN_SAMPLE))
        if set(labels) != {*doubtful.tolist(), *confident.tolist()}:
            raise ValueError(
                f"Expected a label for each index from to_label({len(labels)}), got others: chosen or "
                "skipped images would void the guarantee. Give None for an image of no known class."
            )
        if unknown := {str(each) for each in labels.values() if self._is_of_no_class(each)}:
            caution(
                f"The model has no class for the labels {sorted(unknown)}, so their images count as "
                f"misclassified. It knows labels such as {list(self.class_indices)[-3:]}."
            )
        samples = (
            strata.Sample(len(self.doubtful), len(doubtful), self._count_right(doubtful, labels)),
            strata.Sample(
                len(self.confident), len(confident), self._count_right(confident, labels)
            ),
        )
        accuracy = strata.estimate(samples)
        low, high = strata.interval(samples)
        level = _harm_level(accuracy, low, high, reference_accuracy)
        return Harm(accuracy, (min(low, accuracy), max(high, accuracy)), reference_accuracy, level)

    def _count_right(self, indices: np.ndarray, labels: Mapping[int, Any]) -> int:
        classes = [class_index(self.class_indices, labels[index]) for index in indices]
        return np.count_nonzero(self.predicted[indices] == classes)

    def _is_of_no_class(self, label: Any) -> bool:
        return label is not None and class_index(self.class_indices, label) == UNKNOWN


def _harm_level(
    accuracy: float, low: float, high: float, reference_accuracy: float | None
) -> HarmLevel:
    if reference_accuracy is None:
        return "unclear"
    if high < reference_accuracy and accuracy < reference_accuracy - MIN_HARMFUL_LOSS:
        return "harmful"
    if low > reference_accuracy - _TOLERABLE_LOSS:
        return "harmless"
    return "unclear"
