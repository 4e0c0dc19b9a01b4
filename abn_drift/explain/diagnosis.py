"""Names the cause of an alarm, with its direction and size."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..detect.baseline import Baseline
from ..detect.fault_kinds import OBSTRUCTION, UNFAMILIAR
from ..signals.encoder import Encoder
from ..signals.families import DETAIL, EMBEDDING, LAYOUT, MARKS, SPECTRUM, TONE, Family
from ..stats import counts
from ..table import Table
from .place import Place

CLASS_MIX, FROZEN_FEED = "class mix", "frozen feed"
_CLEAR, _LIKELY = 4.5, 2.5  # Standard errors.
_USUAL = 3  # Standard deviations.
_HUES = ["blue", "magenta", "red", "yellow", "green", "cyan"]


class Diagnosis(NamedTuple):
    kind: str
    words: str
    runners_up: list[str]


def diagnose(
    encoder: Encoder, baseline: Baseline, batch: Table, reference: Table, place: Place, share: float
) -> Diagnosis:
    """`reference` is a sample of the reference's rows, and `share` the estimate of those affected."""
    if baseline.scenes.is_featureless(batch).mean() > 0.5:
        return Diagnosis(OBSTRUCTION, f"{OBSTRUCTION}: the whole view is blank, as if covered", [])
    causes = baseline.causes
    # Each image is compared with reference images of its predicted class, so that a change in the
    # mix of classes explains itself and looks like no fault.
    chances = [np.exp(causes.log_chances(s)) for s in (batch, reference)]
    classes = [s["class"] for s in (batch, reference)]
    gain, errors = _excess(chances[0], chances[1], classes[0], classes[1])
    novel = [np.square(EMBEDDING.of(s)).mean(1, keepdims=True) for s in (batch, reference)]
    novelty = _excess(np.log1p(novel[0]), np.log1p(novel[1]), classes[0], classes[1])[1][0]
    order = [i for i in np.argsort(-gain) if i and errors[i] > _LIKELY]
    clear = [causes.kinds[i] for i in order if errors[i] > _CLEAR]
    before, after = (baseline.exact.class_counts(s) for s in (baseline.exact.rows, batch))
    each, mix_p = counts.p_values(before, after)
    mixed = [CLASS_MIX] if mix_p < 0.2 and encoder.classes else []
    placed = [np.hstack([LAYOUT.of(s), MARKS.of(s)]).clip(-3, 3) for s in (batch, reference)]
    beyond_classes = (
        np.abs(_excess(placed[0], placed[1], classes[0], classes[1])[1]).max() > 1.3 * _CLEAR
    )
    local = [OBSTRUCTION] if place.is_local and beyond_classes else []
    kinds = [
        *(local if place.stands_out else []),
        *clear,
        *local,
        *([UNFAMILIAR] if novelty > 1.5 * _CLEAR else []),
        *(mixed if mix_p < 0.05 or not order else []),
        *(causes.kinds[i] for i in order),
    ]
    if kinds[:1] == ["contrast"] and _only_level_moved(baseline, batch, reference):
        kinds.insert(0, "brightness")
    count = max(round(share * len(batch)), 1)

    def worst(kind: str) -> Table:
        return batch.take(np.argsort(-chances[0][:, causes.kinds.index(kind)])[:count])

    if (
        kinds
        and kinds[0] in clear
        and kinds[0] not in local
        and not causes.fits(worst(kinds[0]), kinds[0])
    ):
        kinds.insert(0, UNFAMILIAR)
    kind, *others = dict.fromkeys(kinds or [UNFAMILIAR])
    if kind == CLASS_MIX:
        words = _class_words(encoder, before / before.sum(), after / after.sum(), each)
    else:
        words = _words(kind, baseline, batch, worst(kind), reference, place)
    return Diagnosis(kind, f"{kind}: {words}", others[:3])


def _excess(
    new: np.ndarray, old: np.ndarray, new_class: np.ndarray, old_class: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean above the reference's for the same classes, and that in standard errors."""
    size = max(new_class.max(), old_class.max()) + 1
    number = np.bincount(old_class, minlength=size)[:, None] + 1

    def by_class(values: np.ndarray) -> np.ndarray:
        sums = np.tile(values.mean(0), (size, 1))  # One average image steadies the rare classes.
        np.add.at(sums, old_class, values)
        return sums / number

    means = by_class(old)
    variance = by_class((old - means[old_class]) ** 2)[new_class].mean(0) + 1e-3
    gain = (new - means[new_class]).mean(0)
    return gain, gain / np.sqrt(variance * (1 / len(new) + 1 / len(old)))


def _change(
    baseline: Baseline, family: Family, batch: Table, reference: Table, factor: float = 1.0
) -> dict[str, np.ndarray]:
    """The shift of a family's means in its raw units, times `factor`, by the names of its parts."""
    undo = baseline.scaling.whitenings[family.name].undo
    rows = family.of(reference)
    if (
        baseline.periods
    ):  # Each fold had a whitening of its own, in which an odd period can be vast.
        rows = rows.clip(-_USUAL, _USUAL)
    shift = undo(family.of(batch).mean(0)) - undo(rows.mean(0))
    return family.named(factor * shift, baseline.scaling.shape)


def _only_level_moved(baseline: Baseline, batch: Table, reference: Table) -> bool:
    """A lifted black is the classifier's sign of lost contrast, but a faint offset lifts it too."""
    tone = _change(baseline, TONE, batch, reference)
    level, spread = tone["means"][0], tone["spreads"][0]
    return bool(
        32 * abs(level) > 0.3 and abs(spread) < 0.02 and 32 * tone["darkest"] > 100 * -spread
    )


def _class_words(
    encoder: Encoder, before: np.ndarray, after: np.ndarray, p_values: np.ndarray
) -> str:
    kept = encoder.kept
    names = [
        *(encoder.classes if kept is None else [encoder.classes[i] for i in kept]),
        "other classes",
    ]
    first, *rest = np.argsort(p_values)[:3]
    return "; ".join(
        f'{"more" if after[c] > before[c] else "fewer"} "{names[c]}" ({before[c]:.0%} to {after[c]:.0%})'
        for c in (first, *(c for c in rest if p_values[c] < 0.05 / len(before)))
    )


def _words(
    kind: str, baseline: Baseline, batch: Table, worst: Table, reference: Table, place: Place
) -> str:
    shape = baseline.scaling.shape

    def change(family: Family) -> dict[str, np.ndarray]:
        """Per affected image. The whole batch's mean is free of the bias of picking the worst."""
        return _change(baseline, family, batch, reference, len(batch) / len(worst))

    tone, size = change(TONE), baseline.causes.strength(worst, kind)
    (level, *cast), (spread, *saturation) = 32 * tone["means"], tone["spreads"]
    if kind == "blur":
        if change(DETAIL if DETAIL.name in batch else SPECTRUM)["tiles"][0, 1:3, 1:3].mean() > 0:
            return "less of it, the images are sharper than the reference"
        return f"softer than the reference, as if smoothed over about {size:.1f} pixels"
    if kind == "noise":
        return f"grainier than the reference, by about {size:.0f} in 255 levels"
    if kind == "brightness":
        return f"{'brighter' if level > 0 else 'darker'} by about {abs(level):.0f} in 255 levels"
    if kind == "contrast":
        way = "higher" if spread > 0 else "lower"
        return f"{way}, about {np.exp(spread):.2f} times the reference's"
    if kind == "colour" and np.mean(saturation) < -0.5:
        return "washed out, with little or no saturation"
    if kind == "colour":
        hue = "some channels"
        if shape[2] == 3:
            hue = _HUES[round(np.arctan2(cast[1], cast[0]) / np.pi * 3) % 6]
        return f"a cast toward {hue}, of about {np.linalg.norm(cast):.0f} in 255 levels"
    if kind == "compression":
        return f"heavier than the reference's, like JPEG at a quality of about {min(size, 95):.0f}"
    if kind == "geometry":
        moved = np.abs(LAYOUT.named(LAYOUT.of(worst), shape)["means"]).mean()
        return f"moved, turned, zoomed or mirrored, {'by a lot' if moved > 1.5 else 'slightly to moderately'}"
    if kind == OBSTRUCTION:
        return (
            place.words()
            if place.is_local
            else f"patches that hide about {min(size, 1) ** 2:.0%} of the frame"
        )
    return "unlike the reference, in a way that fits no known fault"
