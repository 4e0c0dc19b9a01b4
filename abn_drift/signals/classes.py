"""Matches a user's labels with a model's outputs, and names those outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc

from ..cautions import caution
from ..images.labels import UNKNOWN
from ..networks.heads import MULTILABEL, REGRESSION, Head
from ..stats import counts

# The significance level at which predictions count as agreeing with labels.
_AGREEMENT_LEVEL = 0.01
# The level at which they count as fitting worse than chance. That stops a fit, so it is stricter.
_DISAGREEMENT_LEVEL = 1e-4
# What an output with no name is called, by task. For any other task it is a "class".
_OUTPUT_WORDS = {MULTILABEL: "label", REGRESSION: "output"}
# The name that `transformers` gives the first output where a model's author gave none.
_PLACEHOLDER_NAME = "LABEL_0"


def beats_chance(labels: np.ndarray, predicted: np.ndarray) -> bool:
    """Return whether predictions agree with labels significantly more than shuffled ones would.

    Both are class numbers of shape (n,). It is a one-sided binomial test.
    """
    n_right = np.count_nonzero(labels == predicted)
    p_val = bdtrc(n_right - 1, len(labels), _agreement_by_chance(labels, predicted))
    return bool(p_val < _AGREEMENT_LEVEL)


def require_fitting_order(labels: np.ndarray, predicted: np.ndarray, is_guessed: bool) -> None:
    """Raise a `ValueError` if the labels seem to stand for other outputs than they were matched with.

    They do if they fit far worse than chance. If their order `is_guessed`, it is enough that they fit no
    better than chance, and that another order does. Both arrays are class numbers of shape (n,).
    """
    if not len(labels) or beats_chance(labels, predicted):
        return
    n_right = np.count_nonzero(labels == predicted)
    p_val = bdtr(n_right, len(labels), _agreement_by_chance(labels, predicted))
    is_worse_than_chance = p_val < _DISAGREEMENT_LEVEL
    if is_worse_than_chance or (is_guessed and _fits_in_another_order(labels, predicted)):
        raise ValueError(
            f"Expected labels that fit the model's predictions, got {n_right / len(labels):.0%} that do, "
            "which is no better than chance. They seem to be in another order than its outputs. Name those "
            "in the model's order, as in classes=['good', 'defect'], and use the names as labels."
        )


def is_matched_by_order(output_of_label: dict[str, int], names: list[str]) -> bool:
    """Return whether labels are neither the model's `names` nor indices, so that only their order fits."""
    texts = list(output_of_label)
    return bool(texts) and not _stated_mappings(texts, names)


def _agreement_by_chance(labels: np.ndarray, predicted: np.ndarray) -> float:
    label_shares, predicted_shares = np.divide(
        counts.per_class(labels, predicted), max(len(labels), 1)
    )
    return min(label_shares @ predicted_shares, 1)


def _fits_in_another_order(labels: np.ndarray, predicted: np.ndarray) -> bool:
    """Return whether the order of classes that fits half of the images best beats chance on the rest."""
    from scipy.optimize import linear_sum_assignment  # It is slow to import, and seldom needed.

    n_classes = max(labels.max(), predicted.max()) + 1
    confusion = np.zeros((n_classes, n_classes))
    np.add.at(confusion, (labels[::2], predicted[::2]), 1)
    _, best_output = linear_sum_assignment(confusion, maximize=True)
    return beats_chance(best_output[labels[1::2]], predicted[1::2])


def class_index(class_indices: dict[str, int], label: Any) -> int:
    """Look a label up in an encoder's `class_indices`. One that is None or of no class gives `UNKNOWN`."""
    if label is None:
        return UNKNOWN
    text = str(label.item() if hasattr(label, "item") else label)
    # A whole number may come as a float.
    return class_indices.get(text, class_indices.get(text.removesuffix(".0"), UNKNOWN))


def distinct_names(names: Sequence[str]) -> list[str]:
    """Return the names of classes, with its index added to each one that several classes share."""
    repeats = Counter(names)
    return [name if repeats[name] == 1 else f"{name} ({i})" for i, name in enumerate(names)]


def output_names(head: Head, names: list[str], kept: np.ndarray | None) -> list[str]:
    """Name each output of a model that is no classifier.

    The model's own `names` come first. The other outputs are numbered, as far as the last that the
    model is known to have or that is among the `kept` classes.
    """
    if head.task == REGRESSION and names[:1] == [_PLACEHOLDER_NAME]:
        names = []
    n_outputs = head.width
    if kept is not None:
        n_outputs = max(n_outputs, kept.max(initial=-1) + 1)
    word = _OUTPUT_WORDS.get(head.task, "class")
    return [*names, *(f"{word} {i}" for i in range(len(names), n_outputs))]


def match_classes(
    values: list[Any],
    codes: np.ndarray,
    predicted: np.ndarray,
    outputs: int,
    names: list[str],
    trained_here: bool,
    may_sort: bool = True,
) -> tuple[list[str], dict[str, int]]:
    """Work out which of a classifier's outputs each of the user's labels stands for.

    A label may be an output's name, or its index, or take its place in sorted order. Of the mappings
    that fit, the one that agrees best with the predictions wins. If none fits, the user is warned.

    Parameters
    ----------
    values : list
        The distinct labels, sorted as values or as folder names sort.
    codes, predicted : ndarray of shape (n,)
        For each image, the index of its label in `values`, and the output that the model chose.
    outputs : int
        The number of the model's outputs.
    names : list of str
        The model's own names for them, if it has any.
    trained_here : bool
        Whether the network was trained on these labels, so that its outputs are in their order.
    may_sort : bool
        Whether sorted order may be tried. It is not if the user has named the outputs.

    Returns
    -------
    classes : list of str
        The name of each output. It is empty for a network that was trained without classes.
    output_of_label : dict
        The output for the text of each label. It is empty if the labels could not be matched.
    """
    texts = [str(value) for value in values]
    if trained_here:
        if len(texts) < 2:
            return [], {}
        return texts, {text: output for output, text in enumerate(texts)}

    classes = names or [f"class {output}" for output in range(outputs)]
    if not texts:
        return classes, {}
    mappings = [each for each in _stated_mappings(texts, names) if each.max() < outputs]
    if may_sort and len(texts) == outputs:
        mappings.append(np.arange(outputs))
    if not mappings:
        caution(
            f"The {len(values)} labels ({texts[0]!r}, ...) are neither names nor indices of the model's "
            f"{outputs} outputs, so accuracy cannot be estimated. To get it, name the outputs with "
            "classes=, or pass indices as y_ref."
        )
        return classes, {}

    best = max(mappings, key=lambda mapping: (mapping[codes] == predicted).mean())
    output_of_label = dict(zip(texts, best.tolist()))
    if not names:
        for text, output in output_of_label.items():
            classes[output] = text
    return classes, output_of_label


def _stated_mappings(texts: list[str], names: list[str]) -> list[np.ndarray]:
    """List the ways in which the labels themselves give their outputs: by name, and by index."""
    mappings = []

    # A name such as ImageNet's "tabby, tabby cat" answers to each of its parts too.
    output_of_name = {
        alias.strip().lower(): output
        for output, name in enumerate(names)
        for alias in (name, *name.split(","))
    }
    if all(text.lower() in output_of_name for text in texts):
        mappings.append([output_of_name[text.lower()] for text in texts])

    numerals = [text.removesuffix(".0") for text in texts]
    if all(numeral.isdecimal() for numeral in numerals):
        mappings.append([int(numeral) for numeral in numerals])
    return [np.array(mapping) for mapping in mappings]
