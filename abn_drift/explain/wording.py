"""The cause of an alarm in words, with its direction and size."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..diagnosis.result import Diagnosis
from ..reference.reference import Reference
from ..signals.encoder import Encoder
from ..signals.families import ATTENDED, DETAIL, LAYOUT, SPECTRUM, TONE
from ..signals.family import Family
from ..simulate.kinds import (
    CLASS_MIX,
    FROZEN_FEED,
    GEOMETRY,
    HAZE,
    NEW_CONDITIONS,
    SEEN_REFERENCE,
    UNFAMILIAR,
    UNSURE,
)
from ..stats import counts
from ..table import Table
from .place import Place
from .yardstick import usual_values

_HUES = ["blue", "magenta", "red", "yellow", "green", "cyan"]
_FIXED = {
    FROZEN_FEED: "the picture has stopped changing",
    NEW_CONDITIONS: "light, weather or a season that the reference does not show",
    UNFAMILIAR: "unlike the reference, in a way that fits no known fault",
    SEEN_REFERENCE: (
        "the model is surer of the reference than of these images, though their pixels are alike, "
        "so it was probably trained on the reference"
    ),
}


class Cause(NamedTuple):
    kind: str
    words: str
    runners_up: list[str]


def describe(
    encoder: Encoder,
    baseline: Reference,
    diagnosis: Diagnosis,
    batch: Table,
    reference: Table,
    place: Place,
    share: float,
) -> Cause:
    """`reference` is a sample of the reference's rows, and `share` the estimate of those affected."""
    kinds = [diagnosis.kind, *diagnosis.runners_up]
    if kinds[0] == "contrast" and _only_level_moved(baseline, batch, reference):
        kinds.insert(0, "brightness")
    if not encoder.classifies:
        kinds = [UNFAMILIAR if kind == CLASS_MIX else kind for kind in kinds]
    if (
        not diagnosis.is_fault
        and baseline.calibration.is_exchangeable
        and seems_trained_on(encoder, baseline, batch)
    ):
        kinds.insert(0, SEEN_REFERENCE)
    kind, *others = dict.fromkeys([kinds[0], *(k for k in kinds if k != UNSURE)])
    if diagnosis.is_blank:
        words = "the whole view is blank, as if covered"
    elif kind in _FIXED:
        words = _FIXED[kind]
    elif kind == UNSURE:
        words = "a fault of no known kind" if diagnosis.is_fault else "a change with no clear cause"
    elif kind == CLASS_MIX:
        words = _class_words(encoder, baseline, batch)
    elif kind == GEOMETRY and diagnosis.move:
        words = _move_words(encoder, diagnosis.move)
    else:
        chances = baseline.cause_classifier.log_probabilities(batch)[
            :, baseline.cause_classifier.kinds.index(kind)
        ]
        worst = batch.take(np.argsort(-chances)[: max(round(share * len(batch)), 1)])
        words = _words(kind, baseline, batch, worst, reference, place)
    if diagnosis.move and kind != GEOMETRY:
        words += f"; also, {_move_words(encoder, diagnosis.move)}"
    return Cause(kind, f"{kind}: {words}", others[:2])


def seems_trained_on(encoder: Encoder, baseline: Reference, batch: Table) -> bool:
    """A model that trained on the reference is surer of it, while the pixels themselves are alike.

    A detector is also less sure of scenes with fewer objects, so only a classifier can show this.
    """
    rows = baseline.marginals.rows
    if baseline.trained_here or not encoder.classifies:
        return False
    from scipy.stats import mannwhitneyu

    surer = mannwhitneyu(rows["confidence"], batch["confidence"], alternative="greater").pvalue

    def are_alike(*families: Family) -> bool:
        old, new = (np.hstack([f.of(x) for f in families]).clip(-4, 4) for x in (rows, batch))
        return np.square(new.mean(0) - old.mean(0)).mean() < 2.5 * (1 / len(new) + 1 / len(old))

    # A change of the object alone hardly moves the whole frame's pixels.
    is_same_object = not (encoder.attends and ATTENDED.name in batch) or are_alike(ATTENDED)
    return bool(surer < 1e-3 and are_alike(SPECTRUM, TONE) and is_same_object)


def _move_words(encoder: Encoder, move: tuple[float, float]) -> str:
    """In pixels of the images as they come."""
    form = encoder.spec.form
    down, right = np.multiply(move, (form.height, form.width)) / encoder.spec.size
    ways = [(right, "right" if right > 0 else "left"), (down, "down" if down > 0 else "up")]
    parts = [f"{abs(size):.0f} {way}" for size, way in ways if round(size)]
    length = f"the picture has moved by about {np.hypot(down, right):.0f} pixels"
    return f"{length} ({', '.join(parts)})" if len(parts) > 1 else f"{length} {parts[0].split()[1]}"


def _change(
    baseline: Reference, family: Family, batch: Table, reference: Table, factor: float = 1.0
) -> dict[str, np.ndarray]:
    """The shift of a family's means in its raw units, times `factor`, by the names of its parts."""
    undo = baseline.scaler.whitenings[family.name].undo
    shift = undo(family.of(batch).mean(0)) - undo(usual_values(baseline, family, reference).mean(0))
    return family.named(factor * shift, baseline.scaler.shape)


def _only_level_moved(baseline: Reference, batch: Table, reference: Table) -> bool:
    """A lifted black is the classifier's sign of lost contrast, but a faint offset lifts it too."""
    tone = _change(baseline, TONE, batch, reference)
    level, spread = tone["means"][0], tone["spreads"][0]
    return bool(
        32 * abs(level) > 0.3 and abs(spread) < 0.02 and 32 * tone["darkest"] > 100 * -spread
    )


def _class_words(encoder: Encoder, baseline: Reference, batch: Table) -> str:
    old, new = map(baseline.marginals.class_counts, (baseline.marginals.rows, batch))
    before, after, p_values = old / old.sum(), new / new.sum(), counts.p_values(old, new)[0]
    names = [*encoder.tested_classes, "other classes"]
    first, *rest = np.argsort(p_values)[:3]
    return "; ".join(
        f'{"more" if after[c] > before[c] else "fewer"} "{names[c]}" ({before[c]:.0%} to {after[c]:.0%})'
        for c in (first, *(c for c in rest if p_values[c] < 0.05 / len(before)))
    )


def _words(
    kind: str, baseline: Reference, batch: Table, worst: Table, reference: Table, place: Place
) -> str:
    shape = baseline.scaler.shape

    def change(family: Family) -> dict[str, np.ndarray]:
        """Per affected image. The whole batch's mean is free of the bias of picking the worst."""
        return _change(baseline, family, batch, reference, len(batch) / len(worst))

    tone, size = change(TONE), baseline.cause_classifier.strength(worst, kind)
    (level, *cast), (spread, *saturation) = 32 * tone["means"], tone["spreads"]
    if kind == "blur":
        if change(DETAIL if DETAIL.name in batch else SPECTRUM)["tiles"][0, 1:3, 1:3].mean() > 0:
            return "less of it, the images are sharper than the reference"
        return f"softer than the reference, as if smoothed over about {size:.1f} pixels"
    if kind == "noise":
        return f"grainier than the reference, by about {size:.0f} in 255 levels"
    if kind == "brightness":
        return f"{'brighter' if level > 0 else 'darker'} by about {abs(level):.0f} in 255 levels"
    if kind == HAZE:
        veil = "a veil over the picture, as from fogged or dirty glass"
        return f"{veil}, that leaves about {min(size, 0.9):.0%} of its contrast"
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
    if kind == GEOMETRY:
        moved = np.abs(LAYOUT.named(LAYOUT.of(worst), shape)["means"]).mean()
        return "moved, turned, zoomed or mirrored" + ", by a lot" * bool(moved > 1.5)
    if place.is_local:
        return place.words()
    return f"patches that hide about {min(size, 1) ** 2:.0%} of the frame"
