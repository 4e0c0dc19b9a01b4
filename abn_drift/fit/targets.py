"""What a reference's labels say of a model's task, and of the errors of one that is no classifier."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..images.form import as_array
from ..networks.heads import CLASSIFICATION, MULTILABEL, REGRESSION, Head
from ..networks.tasks import contradicted
from ..signals.families import PERCEPTION
from ..signals.tasks import AMOUNTS
from ..table import Table

_FEWEST, _STRAY = (
    20,
    0.9,
)  # Of so many predictions, a classifier never puts this share outside the labels.


def require_classes(head: Head, y_ref: Any, found: np.ndarray) -> None:
    """Refuse labels that are no classes, if classes were only assumed. `found` are a source's first."""
    if not (head.is_assumed and head.task == CLASSIFICATION):
        return
    if y_ref is None and any(label is None for label in found):
        if any(label is not None for label in found):
            raise contradicted("only some images have exactly one label")
        return
    y = np.array(found.tolist()) if y_ref is None else as_array(y_ref)
    if y.dtype.kind not in "buif" or not y.ndim:
        return
    if y.ndim == 2 and y.shape[1] > 1:
        if not np.allclose(y.sum(1), 1, atol=0.01):
            raise contradicted("the labels give each image several values, or none")
    elif y.dtype.kind == "f" and (np.nan_to_num(y) % 1).any():
        raise contradicted("the labels are not whole numbers")
    elif head.width == 2 and len(np.unique(y)) > _FEWEST / 2:
        raise contradicted(
            f"it has two classes at most, and the labels take {len(np.unique(y))} values"
        )


def require_agreement(head: Head, labelled: Table) -> None:
    """The widest of a backbone's features is hardly ever the index of a label."""
    strays = ~np.isin(labelled["predicted"], labelled["label"])
    is_wide = head.width > 4 * len(np.unique(labelled["label"]))
    if head.is_assumed and is_wide and len(labelled) >= _FEWEST and strays.mean() > _STRAY:
        raise contradicted(f"the greatest of its {head.width} values is hardly ever a label's")


def checked(head: Head, y_ref: Any, n: int) -> np.ndarray:
    """The true values of `n` images, as (n, outputs)."""
    if head.task not in (MULTILABEL, REGRESSION):
        raise ValueError(
            f"y_ref= would have no effect, because task={head.task!r} needs no labels. Leave it out."
        )
    y, what = as_array(y_ref), "0 or 1" if head.task == MULTILABEL else "a finite number"
    if y.dtype.kind in "buif" and y.shape[:1] == (n,) and y.size == n * head.width:
        values = y.reshape(n, -1).astype(float)
        if (np.isin(values, (0, 1)) if head.task == MULTILABEL else np.isfinite(values)).all():
            return values
    raise ValueError(
        f"Expected y_ref with {what} for each of the {n} images and {head.width} outputs, got "
        f"{y.dtype} of shape {y.shape}. Mend it, or leave it out."
    )


def errors(head: Head, rows: Table, truth: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
    """Each tested label's share of mistakes, or each output's mean absolute error."""
    if head.task == REGRESSION:
        return np.abs(np.ma.masked_invalid(rows[AMOUNTS]) - truth).mean(0).filled(0)
    return ((PERCEPTION.of(rows) > 0) != truth[:, slice(None) if kept is None else kept]).mean(0)
