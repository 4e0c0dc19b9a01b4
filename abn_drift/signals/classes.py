"""Matches a user's labels with a model's outputs."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.stats import binom

from ..cautions import caution
from ..networks.heads import MULTILABEL, REGRESSION, Head
from ..stats import counts

_BY_LUCK = 0.01


def beats_chance(labels: np.ndarray, predicted: np.ndarray) -> bool:
    """Whether predictions agree with labels more than they would with the same labels shuffled."""
    shares = np.divide(counts.of(labels, predicted), max(len(labels), 1))
    right = int((labels == predicted).sum())
    return bool(binom.sf(right - 1, len(labels), min(shares[0] @ shares[1], 1)) < _BY_LUCK)


def output_names(head: Head, names: list[str], kept: np.ndarray | None) -> list[str]:
    """For a model that is no classifier: its own names, and numbers for the rest."""
    word = {MULTILABEL: "label", REGRESSION: "output"}.get(head.task, "class")
    count = max(head.width, 0 if kept is None else kept.max(initial=-1) + 1)
    if head.task == REGRESSION and names[:1] == ["LABEL_0"]:
        names = []
    return [*names, *(f"{word} {i}" for i in range(len(names), count))]


def match_classes(
    values: list[Any],
    codes: np.ndarray,
    predicted: np.ndarray,
    outputs: int,
    names: list[str],
    trained_here: bool,
) -> tuple[list[str], dict[str, int]]:
    """The name of each output, and the output for the text of each label.

    A label may be an output's name, its index, or take its place in sorted order (as values, or as
    folder names sort). The reading that agrees best with the model's predictions wins.
    """
    texts = [str(value) for value in values]
    if trained_here:
        return (texts, {text: i for i, text in enumerate(texts)}) if len(texts) > 1 else ([], {})
    given = names or [f"class {i}" for i in range(outputs)]
    if not values:
        return given, {}
    index = {
        name.strip().lower(): i for i, full in enumerate(names) for name in (full, *full.split(","))
    }
    readings = [
        [index.get(text.lower(), -1) for text in texts],
        [int(float(v)) if str(v).removesuffix(".0").isdecimal() else -1 for v in values],
        list(range(len(values))) if len(values) == outputs else [-1],
    ]
    valid = [np.array(r) for r in readings if min(r) >= 0 and max(r) < outputs]
    if not valid:
        caution(
            f"The {len(values)} labels ({texts[0]!r}, ...) are neither names nor indices of the model's "
            f"{outputs} outputs, so accuracy cannot be estimated. To get it, pass indices as y_ref."
        )
        return given, {}
    best = max(valid, key=lambda reading: (reading[codes] == predicted).mean())
    labels = dict(zip(texts, best.tolist()))
    return names or [
        {i: text for text, i in labels.items()}.get(i, name) for i, name in enumerate(given)
    ], labels
