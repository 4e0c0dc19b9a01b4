"""Which of a batch's images to label, and the accuracy that their labels guarantee."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..signals.encoder import Encoder
from ..stats import strata
from ..table import Table
from ..validation import is_count, require
from .harm import HARMLESS, Harm, Level

# The least confident images, and how much likelier each is to be drawn. More gains little where
# confidence is telling, and costs where a fault has made it worthless.
_DOUBTFUL, _FAVOUR = 0.3, 1.5
_TOLERABLE = 0.05  # Labels call a batch harmless only if they rule out a loss of this much.


@dataclass(frozen=True)
class Labelling:
    """`strata` hold the doubtful images and then the others, each in random order.

    `outputs` maps the text of a label to the model's output.
    """

    strata: tuple[np.ndarray, np.ndarray]
    predicted: np.ndarray
    outputs: dict[str, int]

    @classmethod
    def of(cls, encoder: Encoder, signals: Table, seed: int) -> Labelling:
        """The order comes from the images themselves, so another process draws the same."""
        content = int(np.bitwise_xor.reduce(np.unique(signals["digest"])))
        order = np.random.default_rng([seed, content]).permutation(len(signals))
        doubtful = np.argsort(signals["confidence"], kind="stable")[: int(_DOUBTFUL * len(order))]
        is_doubtful = np.isin(order, doubtful)
        outputs = {name: i for i, name in enumerate(encoder.classes)} | encoder.labels
        # A number is an index, unless the reference's own numbers were not.
        if all(int(text) == i for text, i in outputs.items() if text.isdecimal()):
            outputs = {str(i): i for i in range(len(encoder.classes))} | outputs
        outputs = outputs if encoder.classifies else {}
        return cls((order[is_doubtful], order[~is_doubtful]), signals["predicted"], outputs)

    def draw(self, k: int) -> list[np.ndarray]:
        """From each stratum. A larger draw holds every smaller one."""
        if not self.outputs:
            raise ValueError(
                "Expected a network that predicts one class for each image, but this one has another task, "
                "or was trained without labels. Fit with y_ref=, or with your own classifier as model=."
            )
        require(is_count(k, 2), "k to be a whole number of 2 or more", k)
        doubtful, others = map(len, self.strata)
        k = min(int(k), doubtful + others)
        fair = round(k * _FAVOUR * doubtful / (_FAVOUR * doubtful + others))
        first = min(max(fair, 1, k - others), doubtful)
        return [self.strata[0][:first], self.strata[1][: k - first]]

    def harm(self, labels: Mapping[int, Any], reference: float | None) -> Harm:
        given = {int(index): label for index, label in labels.items()}
        parts = self.draw(max(len(given), 2))
        if set(given) != set(np.concatenate(parts).tolist()):
            raise ValueError(
                f"Expected a label for each index from to_label({len(given)}), got others: chosen or "
                "skipped images would void the guarantee. Give None for an image of no known class."
            )
        first, second = (
            strata.Sample(len(whole), len(part), sum(self._is_right(i, given[i]) for i in part))
            for whole, part in zip(self.strata, parts)
        )
        accuracy, (low, high) = strata.estimate((first, second)), strata.interval((first, second))
        level: Level = "unclear"
        if reference is not None and high < reference and accuracy < reference - HARMLESS:
            level = "harmful"
        elif reference is not None and low > reference - _TOLERABLE:
            level = "harmless"
        return Harm(accuracy, (min(low, accuracy), max(high, accuracy)), reference, level)

    def _is_right(self, index: int, label: Any) -> bool:
        if label is None:
            return False
        text = str(label.item() if hasattr(label, "item") else label)
        output = self.outputs.get(text, self.outputs.get(text.removesuffix(".0")))
        if output is None:
            raise ValueError(
                f"Expected a label such as {list(self.outputs)[-3:]}, got {label!r} for image {index}. "
                "Give None for an image of no known class."
            )
        return bool(output == self.predicted[index])
