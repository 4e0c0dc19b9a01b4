"""How the answers of a detector, a segmenter or a regression have changed, in numbers and in words.

Boxes and masks are summed by the ninth of the frame that they lie in. `cells` is always a pair of such
arrays, the reference's and the batch's, each of shape (n_images, 9).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..networks.detections import FOUND, THIRDS
from ..networks.heads import DETECTION, REGRESSION
from ..reference.reference import Reference
from ..signals.classes import distinct_names
from ..signals.encoder import Encoder
from ..signals.tasks import AMOUNTS, SIZE
from ..table import Table
from .mean_shift import MeanShiftTest, Pair
from .place import COLUMN_NAMES, ROW_NAMES, name_of_ninth

# The number or size of boxes is said to differ only from this relative change.
_NOTABLE_CHANGE = 0.1
_MAX_QUOTED_RATIO = 10  # Beyond this ratio of counts, a percentage says no more than "more".
_DOMINANT_SHARE = 0.55  # A part of the frame is a change's place if it holds more of it than this.
_MAX_NAMED = 2  # The most classes or outputs that the words name, to keep them to a line.
_TINY = 1e-9  # It keeps a mean of 0 from dividing by zero.

_CELLS = np.arange(THIRDS**2).reshape(THIRDS, THIRDS)
# The cells in each third of the frame, by its name.
_BANDS = dict(zip(COLUMN_NAMES, _CELLS.T)) | dict(zip(ROW_NAMES, _CELLS))


class Effect(NamedTuple):
    """The change of a model's answers.

    Attributes
    ----------
    words : str or None
        It is None for a task whose answers are no amounts, such as classification.
    outputs : dict
        Each class's or output's mean in the reference and in the batch, the most changed first.
    """

    words: str | None
    outputs: dict[str, tuple[float, float]]


class _Means(NamedTuple):
    """The mean of each class or output, compared between the reference and the batch.

    Attributes
    ----------
    before, after : ndarray of shape (n_outputs,)
    present : list of int
        The indices of those that are not 0 on both sides, the largest z-score first.
    significant : list of int
        Those of them that have moved significantly.
    """

    before: np.ndarray
    after: np.ndarray
    present: list[int]
    significant: list[int]

    @classmethod
    def compare(cls, values: Pair, test: MeanShiftTest) -> _Means:
        before, after = (side.mean(0) for side in values)
        z_scores = test.z_scores(values)
        largest_first = np.argsort(-np.abs(z_scores), kind="stable")
        present = [i for i in largest_first if before[i] != 0 or after[i] != 0]
        significant = [i for i in present if test.is_significant(z_scores[i], len(present))]
        return cls(before, after, present, significant)

    def by_z_score(self, names: Sequence[str]) -> dict[str, tuple[float, float]]:
        return {names[i]: (float(self.before[i]), float(self.after[i])) for i in self.present}

    def by_difference(self, names: Sequence[str]) -> dict[str, tuple[float, float]]:
        """Return the means by name, the largest difference first.

        That suits counts and areas, which share a unit. By z-score, a rare class would come first.
        """
        order = sorted(self.present, key=lambda i: -abs(self.after[i] - self.before[i]))
        return {names[i]: (float(self.before[i]), float(self.after[i])) for i in order}


def effect_on_answers(
    encoder: Encoder, reference: Reference, batch: Table, drift_detected: bool
) -> Effect:
    """Compare a model's answers on a batch of scaled signals with those on the reference.

    Unless `drift_detected`, no change is called significant.
    """
    if AMOUNTS not in batch:
        return Effect(None, {})
    test = MeanShiftTest(reference.calibration, drift_detected)
    amounts = reference.rows[AMOUNTS].astype(float), batch[AMOUNTS].astype(float)
    if encoder.task == REGRESSION:
        return effect_on_outputs(distinct_names(encoder.classes), amounts, reference.errors, test)
    names = distinct_names([*encoder.tested_classes, "other classes"])
    if encoder.task == DETECTION:
        return effect_on_boxes(names, amounts, (reference.rows[SIZE], batch[SIZE]), test)
    return effect_on_masks(names, amounts, test)


def effect_on_outputs(
    names: Sequence[str], outputs: Pair, errors: np.ndarray | None, test: MeanShiftTest
) -> Effect:
    """Describe a regression's outputs, of shape (n_images, n_outputs).

    `errors` holds each output's mean error on the reference, if the truth was given.
    """
    old, new = _made_finite(outputs[0]), _made_finite(outputs[1])
    means = _Means.compare((old, new), test)
    phrases = []
    broken_share = (~np.isfinite(outputs[1])).any(1).mean()
    if broken_share > 0:
        phrases.append(f"gives NaN or infinity for {broken_share:.0%} of the images")
    for i in means.significant[:_MAX_NAMED]:
        error = None if errors is None else errors[i]
        phrases.append(_describe_output(names[i], old[:, i], new[:, i], error))
    if len(means.significant) > _MAX_NAMED:
        phrases.append(f"{len(means.significant) - _MAX_NAMED} more moved")
    words = "; ".join(phrases) or "its outputs have not clearly moved"
    return Effect(words, means.by_z_score(names))


def effect_on_boxes(names: Sequence[str], boxes: Pair, sizes: Pair, test: MeanShiftTest) -> Effect:
    """Describe a detector's boxes.

    `boxes` counts them, with shape (n_images, n_classes, 9). `sizes` holds the mean side of each image's
    boxes, with shape (n_images,).
    """
    means = _Means.compare(_summed(boxes, axis=2), test)
    total = float(means.before.sum()), float(means.after.sum())
    outputs = {"all boxes": total, **means.by_difference(names)}
    if not means.present:
        words = f"finds no box with a score of {FOUND} or more, here or in the reference"
        return Effect(words, outputs)

    cells = _summed(boxes, axis=1)
    counts = _summed(cells, axis=1)
    has_total_changed = test.has_moved(counts)
    phrases = []
    if has_total_changed and len(means.present) > 1:
        phrases.append(_describe_count("boxes", cells) + _where_most(cells))
    for i in means.significant[:_MAX_NAMED]:
        of_class = _cells_of_class(boxes, i)
        phrases.append(_describe_count(f'"{names[i]}"', of_class) + _where_most(of_class))
    if not has_total_changed and not means.significant:
        phrases.append(_describe_steady_count(cells))
        if move := _describe_move(cells, test):
            phrases.append(f"they lie {move}")
    if resizing := _describe_sizes(sizes, counts, test):
        phrases.append(resizing)
    return Effect(f"finds {'; '.join(phrases)}", outputs)


def effect_on_masks(names: Sequence[str], areas: Pair, test: MeanShiftTest) -> Effect:
    """Describe a segmenter's masks, given their shares of the frame with shape (n_images, n_classes, 9)."""
    means = _Means.compare(_summed(areas, axis=2), test)
    before, after = means.before, means.after
    outputs = means.by_difference(names)

    shrunk = [i for i in means.significant if after[i] < before[i]]
    grown = [i for i in means.significant if after[i] > before[i]]
    phrases = []
    for verb, classes in ("shrank", shrunk), ("grew", grown):
        if classes:
            i = classes[0]
            change = f"{verb} from {before[i]:.1%} to {after[i]:.1%} of the frame"
            phrases.append(f'"{names[i]}" {change}{_where_most(_cells_of_class(areas, i))}')
    if phrases:
        return Effect("; ".join(phrases), outputs)

    # The background moves whenever an object does, so the smallest class that moved is named.
    for i in sorted(means.present, key=before.item):
        if move := _describe_move(_cells_of_class(areas, i), test, len(means.present)):
            return Effect(f'"{names[i]}" lies {move}', outputs)
    return Effect("no class has clearly shrunk, grown or moved", outputs)


def _describe_output(name: str, old: np.ndarray, new: np.ndarray, error: float | None) -> str:
    change = new.mean() - old.mean()
    verb = "rose" if change > 0 else "fell"
    words = f'"{name}" {verb} from {old.mean():.4g} to {new.mean():.4g}'
    unit = old.std() if error is None else error
    if unit == 0:
        return words
    unit_name = "spread" if error is None else "error"
    return f"{words}, by {abs(change) / unit:.1f} times its usual {unit_name}"


def _describe_count(what: str, cells: Pair) -> str:
    before, after = _boxes_per_image(cells)
    ratio = after / max(before, _TINY)
    if ratio > _MAX_QUOTED_RATIO:
        change = "more"
    elif after == 0:
        change = "no"
    elif ratio < 1:
        change = f"{1 - ratio:.0%} fewer"
    else:
        change = f"{ratio - 1:.0%} more"
    return f"{change} {what} ({_from_to(before, after)})"


def _describe_steady_count(cells: Pair) -> str:
    """Describe a number of boxes that has not changed significantly."""
    before, after = _boxes_per_image(cells)
    if abs(after - before) >= _NOTABLE_CHANGE * before:
        return f"{_describe_count('boxes', cells)}, which may be chance"
    return f"about as many boxes ({_from_to(before, after)})"


def _describe_sizes(sizes: Pair, counts: Pair, test: MeanShiftTest) -> str | None:
    """Describe a significant and notable change in the size of boxes, over the images that have any."""
    old, new = (size[count > 0] for size, count in zip(sizes, counts))
    if not len(old) or not len(new):
        return None
    change = new.mean() / max(old.mean(), _TINY) - 1
    if abs(change) >= _NOTABLE_CHANGE and test.has_moved((old, new)):
        direction = "larger" if change > 0 else "smaller"
        return f"the boxes are {abs(change):.0%} {direction} across"
    return None


def _describe_move(cells: Pair, test: MeanShiftTest, n_classes: int = 1) -> str | None:
    """Name the third of the frame that gained or lost most, if that is significant among `n_classes`."""
    old, new = (
        np.column_stack([side[:, band].sum(1) for band in _BANDS.values()]) for side in cells
    )
    z_scores = dict(zip(_BANDS, test.z_scores((old, new))))
    band = max(z_scores, key=lambda name: abs(z_scores[name]))
    if not test.is_significant(z_scores[band], n_classes * len(_BANDS)):
        return None
    direction = "more" if z_scores[band] > 0 else "less"
    return f"{direction} at the {band}"


def _where_most(cells: Pair) -> str:
    """Return a clause on the ninth or the third of the frame that holds most of a change, or else ""."""
    old, new = cells
    change = new.mean(0) - old.mean(0)
    along_the_total = (change * np.sign(change.sum())).clip(0)
    if not along_the_total.any():
        return ""
    shares = along_the_total / along_the_total.sum()
    if shares.max() > _DOMINANT_SHARE:
        row, column = divmod(int(shares.argmax()), THIRDS)
        return f", most at the {name_of_ninth(row, column)}"
    band = max(_BANDS, key=lambda name: shares[_BANDS[name]].sum())
    if shares[_BANDS[band]].sum() > _DOMINANT_SHARE:
        return f", most at the {band}"
    return ""


def _boxes_per_image(cells: Pair) -> tuple[float, float]:
    old, new = _summed(cells, axis=1)
    return old.mean(), new.mean()


def _from_to(before: float, after: float) -> str:
    return f"{_two_digits(before)} to {_two_digits(after)} an image"


def _two_digits(count: float) -> str:
    """Format a count with at least two significant digits."""
    return f"{count:.2g}" if count < 10 else f"{count:.0f}"


def _made_finite(values: np.ndarray) -> np.ndarray:
    """Put each column's mean in place of NaN and infinity."""
    column_means = np.ma.masked_invalid(values).mean(0).filled(0)
    return np.where(np.isfinite(values), values, column_means)


def _summed(values: Pair, axis: int) -> Pair:
    old, new = values
    return old.sum(axis), new.sum(axis)


def _cells_of_class(amounts: Pair, index: int) -> Pair:
    old, new = amounts
    return old[:, index], new[:, index]
