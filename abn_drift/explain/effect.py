"""How the answers of a detector, a segmenter or a regression have changed, in numbers and in words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..networks.finds import FOUND, THIRDS
from ..networks.heads import DETECTION, REGRESSION
from ..reference.reference import Reference
from ..signals.encoder import Encoder
from ..signals.tasks import AMOUNTS, SIZE
from ..table import Table
from .mix import distinct
from .yardstick import Pair, Yardstick

_NOTABLE = 0.1  # A smaller change of number or size is not worth the words.
_MOST = 0.55  # The share of a change that makes one part of the frame its place.
_CELLS = np.arange(THIRDS**2).reshape(THIRDS, THIRDS)
_ROWS, _COLUMNS = ("top", "middle", "bottom"), ("left", "centre", "right")
_BANDS = {**dict(zip(_COLUMNS, _CELLS.T)), **dict(zip(_ROWS, _CELLS))}


class Effect(NamedTuple):
    """`outputs` has each name's mean in the reference and in the batch, the most changed first."""

    words: str | None
    outputs: dict[str, tuple[float, float]]


def _shift(yardstick: Yardstick, cells: Pair, tests: int = 1) -> str:
    """A clear move between the thirds of the frame."""
    old, new = (np.column_stack([p[:, band].sum(1) for band in _BANDS.values()]) for p in cells)
    scores = yardstick.scores((old, new))
    way = int(np.abs(scores).argmax())
    words = f"{'more' if scores[way] > 0 else 'less'} at the {list(_BANDS)[way]}"
    return words * yardstick.is_clear(scores[way], tests * len(_BANDS))


def effect_on(encoder: Encoder, batch: Table, baseline: Reference, differs: bool) -> Effect:
    if AMOUNTS not in batch:
        return Effect(None, {})
    reference, yardstick = baseline.rows, Yardstick(differs, baseline.calibration)
    amounts = reference[AMOUNTS].astype(float), batch[AMOUNTS].astype(float)
    if encoder.task == REGRESSION:
        totals, names = (_mended(amounts[0]), _mended(amounts[1])), distinct(encoder.classes)
    else:
        totals = amounts[0].sum(2), amounts[1].sum(2)
        names = distinct([*encoder.tested_classes, "other classes"])
    (before, after), scores = (part.mean(0) for part in totals), yardstick.scores(totals)
    order = [i for i in np.argsort(-np.abs(scores), kind="stable") if before[i] or after[i]]
    clear = [i for i in order if yardstick.is_clear(scores[i], len(order))]
    # Counts and areas share a unit, and a rare class would else come before a common one.
    listed = (
        order
        if encoder.task == REGRESSION
        else sorted(order, key=lambda i: -abs(after[i] - before[i]))
    )
    outputs = {names[i]: (float(before[i]), float(after[i])) for i in listed}
    if encoder.task == REGRESSION:
        broken = (~np.isfinite(amounts[1])).any(1).mean()
        parts = [f"gives NaN or infinity for {broken:.0%} of the images"] * bool(broken)
        parts += [_moved(names[i], totals, i, baseline.errors) for i in clear[:2]]
        parts += [f"{len(clear) - 2} more moved"] * (len(clear) > 2)
        return Effect("; ".join(parts) or "its outputs have not clearly moved", outputs)
    if encoder.task == DETECTION:
        parts = list(_of_boxes(names, amounts, clear, (reference[SIZE], batch[SIZE]), yardstick))
        every = {"all boxes": (float(before.sum()), float(after.sum()))}
        return Effect(f"finds {'; '.join(parts)}", {**every, **outputs})
    shrunk, grown = ([i for i in clear if sign * scores[i] > 0][:1] for sign in (-1, 1))
    parts = [
        f'"{names[i]}" {"shrank" if i in shrunk else "grew"} from {before[i]:.1%} to {after[i]:.1%} of '
        f"the frame{_place(_of_class(amounts, i))}"
        for i in (*shrunk, *grown)
    ]
    if not parts:
        moves = (
            (i, _shift(yardstick, _of_class(amounts, i), len(order)))
            for i in sorted(order, key=before.item)
        )
        parts = [f'"{names[i]}" lies {shift}' for i, shift in moves if shift][:1]
    return Effect("; ".join(parts) or "no class has clearly shrunk, grown or moved", outputs)


def _of_boxes(
    names: list[str], amounts: Pair, clear: list[int], sizes: Pair, yardstick: Yardstick
) -> Iterator[str]:
    def found(what: str, cells: Pair, place: str | None = None) -> str:
        before, after = (part.sum(1).mean() for part in cells)
        ratio = after / max(before, 1e-9)
        change = f"{1 - ratio:.0%} fewer" if ratio < 1 else f"{ratio - 1:.0%} more"
        change = "more" if ratio > 10 else "no" if not after else change
        means = f"{_two_digits(before)} to {_two_digits(after)} an image"
        return f"{change} {what} ({means}){place or _place(cells)}"

    cells = amounts[0].sum(1), amounts[1].sum(1)
    counts = cells[0].sum(1), cells[1].sum(1)
    if not (counts[0].any() or counts[1].any()):
        yield f"no box with a score of {FOUND} or more, here or in the reference"
        return
    is_changed = yardstick.is_clear(yardstick.scores(counts))
    kinds = np.count_nonzero(amounts[0].sum((0, 2)) + amounts[1].sum((0, 2)))
    if is_changed and kinds > 1:
        yield found("boxes", cells)
    yield from (found(f'"{names[i]}"', _of_class(amounts, i)) for i in clear[:2])
    if not (is_changed or clear):
        before, after = (count.mean() for count in counts)
        if abs(after - before) >= _NOTABLE * before:
            yield found("boxes", cells, ", which may be chance")
        else:
            yield f"about as many boxes ({_two_digits(before)} to {_two_digits(after)} an image)"
        yield from [f"they lie {shift}" for shift in [_shift(yardstick, cells)] if shift]
    old, new = (size[count > 0] for size, count in zip(sizes, counts))
    if len(old) and len(new) and yardstick.is_clear(yardstick.scores((old, new))):
        change = new.mean() / max(old.mean(), 1e-9) - 1
        if abs(change) >= _NOTABLE:
            yield f"the boxes are {abs(change):.0%} {'larger' if change > 0 else 'smaller'} across"


def _two_digits(count: float) -> str:
    return f"{count:.2g}" if count < 10 else f"{count:.0f}"


def _moved(name: str, values: Pair, i: int, errors: np.ndarray | None) -> str:
    old, new = (part[:, i] for part in values)
    change = new.mean() - old.mean()
    words = f'"{name}" {"rose" if change > 0 else "fell"} from {old.mean():.4g} to {new.mean():.4g}'
    unit, what = (old.std(), "spread") if errors is None else (errors[i], "error")
    return words + (f", by {abs(change) / unit:.1f} times its usual {what}" if unit else "")


def _mended(values: np.ndarray) -> np.ndarray:
    """With each column's mean in place of NaN and infinity."""
    masked = np.ma.masked_invalid(values)
    return np.where(np.isfinite(values), values, masked.mean(0).filled(0))


def _of_class(amounts: Pair, i: int) -> Pair:
    return amounts[0][:, i], amounts[1][:, i]


def _place(cells: Pair) -> str:
    """Where most of a change lies, if that is in one ninth or one third of the frame."""
    change = cells[1].mean(0) - cells[0].mean(0)
    shares = (change * np.sign(change.sum())).clip(0)
    shares = shares / max(shares.sum(), 1e-30)
    if shares.max() > _MOST:
        row, column = divmod(int(shares.argmax()), THIRDS)
        return f", most at the {_ROWS[row]} {_COLUMNS[column]}".replace("middle centre", "centre")
    band = max(_BANDS, key=lambda name: shares[_BANDS[name]].sum())
    return f", most at the {band}" if shares[_BANDS[band]].sum() > _MOST else ""
