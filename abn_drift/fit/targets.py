"""Checks a reference's labels against a model's task, and measures the errors of a non-classifier.

Where the user states no task, a model that gives a vector is assumed to be a classifier. The labels
can contradict that assumption, and then the user is asked to state the task.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..images.form import as_array
from ..networks.heads import CLASSIFICATION, MULTILABEL, REGRESSION, Head
from ..networks.tasks import contradicted
from ..signals.families import PERCEPTION
from ..signals.tasks import AMOUNTS
from ..table import Table

# NumPy's codes for booleans, integers and floats.
_NUMERIC_KINDS = "buif"
# One-hot or soft labels add up to 1 within this.
_SUM_TOLERANCE = 0.01
# Labels with more distinct values than this are not those of a model with two classes.
_MOST_BINARY_LABELS = 10
# A model is taken for a backbone if it has over this many outputs for each distinct label, and if, of
# at least this many predictions, over this share are no label at all. A classifier's never are.
_OUTPUTS_PER_LABEL = 4
_FEWEST_PREDICTIONS = 20
_STRAY_SHARE = 0.9


def require_classes(head: Head, y_ref: Any, found: np.ndarray) -> None:
    """Raise ValueError if the model was only assumed to be a classifier, and the labels are no classes.

    Parameters
    ----------
    y_ref : array-like or None
        The labels that the user gave.
    found : object ndarray of shape (n,)
        The labels that came with the source's first images, with None for an image without one. They
        are checked if there is no `y_ref`.
    """
    if not head.is_assumed or head.task != CLASSIFICATION:
        return
    if y_ref is not None:
        _require_class_values(head, as_array(y_ref))
        return
    is_labelled = [label is not None for label in found]
    if all(is_labelled):
        _require_class_values(head, np.array(found.tolist()))
    elif any(is_labelled):
        raise contradicted("only some images have exactly one label")


def _require_class_values(head: Head, labels: np.ndarray) -> None:
    """Refuse numeric labels that look like those of a multilabel model or of a regression."""
    if labels.dtype.kind not in _NUMERIC_KINDS or labels.ndim == 0:
        return
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not np.allclose(labels.sum(1), 1, atol=_SUM_TOLERANCE):
            raise contradicted("the labels give each image several values, or none")
        return
    if labels.dtype.kind == "f" and (np.nan_to_num(labels) % 1).any():
        raise contradicted("the labels are not whole numbers")
    if head.width == 2:
        n_values = len(np.unique(labels))
        if n_values > _MOST_BINARY_LABELS:
            raise contradicted(f"it has two classes at most, and the labels take {n_values} values")


def require_agreement(head: Head, labelled: Table) -> None:
    """Raise ValueError if a model that was assumed to be a classifier behaves like a backbone.

    The index of a backbone's largest feature is hardly ever that of a label. `labelled` holds the
    "predicted" output and the true "label" of some reference images.
    """
    if not head.is_assumed or len(labelled) < _FEWEST_PREDICTIONS:
        return
    is_wide = head.width > _OUTPUTS_PER_LABEL * len(np.unique(labelled["label"]))
    is_stray = ~np.isin(labelled["predicted"], labelled["label"])
    if is_wide and is_stray.mean() > _STRAY_SHARE:
        raise contradicted(f"the greatest of its {head.width} values is hardly ever a label's")


def checked(head: Head, y_ref: Any, n: int) -> np.ndarray:
    """Return the true values of n images for a multilabel model or a regression, as (n, outputs).

    It raises ValueError for any other task, and for values that do not fit the model.
    """
    if head.task not in (MULTILABEL, REGRESSION):
        raise ValueError(
            f"y_ref= would have no effect, because task={head.task!r} needs no labels. Leave it out."
        )
    given = as_array(y_ref)
    is_multilabel = head.task == MULTILABEL
    has_right_shape = given.shape[:1] == (n,) and given.size == n * head.width
    if has_right_shape and given.dtype.kind in _NUMERIC_KINDS:
        values = given.reshape(n, -1).astype(float)
        is_valid = np.isin(values, (0, 1)) if is_multilabel else np.isfinite(values)
        if is_valid.all():
            return values
    expected = "0 or 1" if is_multilabel else "a finite number"
    raise ValueError(
        f"Expected y_ref with {expected} for each of the {n} images and {head.width} outputs, got "
        f"{given.dtype} of shape {given.shape}. Mend it, or leave it out."
    )


def errors(head: Head, rows: Table, truth: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
    """Measure how wrong a multilabel model or a regression is on some images.

    Parameters
    ----------
    rows : Table
        The images' signals.
    truth : ndarray of shape (n, outputs)
        Their true values, from `checked`.
    kept : ndarray or None
        The labels that are tested, if not all are.

    Returns
    -------
    ndarray of shape (outputs,) or (len(kept),)
        Each label's share of mistakes, or each output's mean absolute error where it is finite.
    """
    if head.task == REGRESSION:
        outputs = np.ma.masked_invalid(rows[AMOUNTS])
        return np.abs(outputs - truth).mean(0).filled(0)
    if kept is not None:
        truth = truth[:, kept]
    is_predicted = PERCEPTION.of(rows) > 0
    return (is_predicted != truth).mean(0)
