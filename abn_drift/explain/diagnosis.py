"""Names the cause of an alarm, with its direction and size."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..signals.monitor import Monitor
from ..signals.pixels import Grids
from ..signals.table import Signals
from ..stats import counts
from .causes import Causes
from .place import Place
from .simulation import OBSTRUCTION, UNFAMILIAR

CLASS_MIX, FROZEN = "class mix", "frozen feed"
_CLEAR, _LIKELY = 4.5, 2.5  # Standard errors.
_HUES = ["blue", "magenta", "red", "yellow", "green", "cyan"]


class Diagnosis(NamedTuple):
    kind: str
    words: str
    runners_up: list[str]


def diagnose(
    monitor: Monitor, causes: Causes, batch: Signals, reference: Signals, place: Place, share: float
) -> Diagnosis:
    """`reference` is a sample of the reference's rows, and `share` the estimate of those affected."""
    # Each image is compared with reference images of its predicted class, so that a change in the
    # mix of classes explains itself and looks like no fault.
    chances = [np.exp(causes.log_chances(monitor.extractor, s)) for s in (batch, reference)]
    classes = [monitor.reference.class_index(s) for s in (batch, reference)]
    gain, errors = _excess(chances[0], chances[1], classes[0], classes[1])
    novel = [np.square(s["embedding"]).mean(1, keepdims=True) for s in (batch, reference)]
    novelty = _excess(np.log1p(novel[0]), np.log1p(novel[1]), classes[0], classes[1])[1][0]
    order = [i for i in np.argsort(-gain) if i and errors[i] > _LIKELY]
    clear = [causes.looks[i] for i in order if errors[i] > _CLEAR]
    before, after = (monitor.reference.class_counts(s) for s in (monitor.reference.rows, batch))
    each, mix_p = counts.p_values(before, after)
    mixed = [CLASS_MIX] if mix_p < 0.2 and monitor.classes else []
    placed = [np.hstack([s["layout"], s["marks"]]).clip(-3, 3) for s in (batch, reference)]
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
        *(causes.looks[i] for i in order),
    ]
    if kinds[:1] == ["contrast"] and _only_level_moved(monitor, batch, reference):
        kinds.insert(0, "brightness")
    count = max(round(share * len(batch)), 1)

    def worst(kind: str) -> Signals:
        return batch.take(np.argsort(-chances[0][:, causes.looks.index(kind)])[:count])

    if (
        kinds
        and kinds[0] in clear
        and kinds[0] not in local
        and not causes.fits(monitor.extractor, worst(kinds[0]), kinds[0])
    ):
        kinds.insert(0, UNFAMILIAR)
    kind, *others = dict.fromkeys(kinds or [UNFAMILIAR])
    if kind == CLASS_MIX:
        words = _class_words(monitor, before / before.sum(), after / after.sum(), each)
    else:
        words = _words(kind, monitor, causes, batch, worst(kind), reference, place)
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


def _change(monitor: Monitor, name: str, batch: Signals, reference: Signals) -> np.ndarray:
    """The shift of a family's means, in its raw units."""
    undo = monitor.extractor.whitenings[name].undo
    return undo(batch[name].mean(0)) - undo(reference[name].mean(0))


def _only_level_moved(monitor: Monitor, batch: Signals, reference: Signals) -> bool:
    """A lifted black is the classifier's sign of lost contrast, but a faint offset lifts it too."""
    tone = _change(monitor, "tone", batch, reference)
    spread = tone[(len(tone) - 4) // 2]
    return bool(32 * abs(tone[0]) > 0.3 and abs(spread) < 0.02 and 32 * tone[-4] > 100 * -spread)


def _class_words(
    monitor: Monitor, before: np.ndarray, after: np.ndarray, p_values: np.ndarray
) -> str:
    kept = monitor.reference.kept
    names = [
        *(monitor.classes if kept is None else [monitor.classes[i] for i in kept]),
        "other classes",
    ]
    first, *rest = np.argsort(p_values)[:3]
    return "; ".join(
        f'{"more" if after[c] > before[c] else "fewer"} "{names[c]}" ({before[c]:.0%} to {after[c]:.0%})'
        for c in (first, *(c for c in rest if p_values[c] < 0.05 / len(before)))
    )


def _words(
    kind: str,
    monitor: Monitor,
    causes: Causes,
    batch: Signals,
    worst: Signals,
    reference: Signals,
    place: Place,
) -> str:
    extractor = monitor.extractor

    def change(name: str) -> np.ndarray:
        """Per affected image. The whole batch's mean is free of the bias of picking the worst."""
        return _change(monitor, name, batch, reference) * len(batch) / len(worst)

    tone, size = change("tone"), causes.strength(extractor, worst, kind)
    planes = (len(tone) - 4) // 2
    if kind == "blur":
        if change("detail" if extractor.spec.detail else "spectrum")[[5, 6, 9, 10]].mean() > 0:
            return "less of it, the images are sharper than the reference"
        return f"softer than the reference, as if smoothed over about {size:.1f} pixels"
    if kind == "noise":
        return f"grainier than the reference, by about {size:.0f} in 255 levels"
    if kind == "brightness":
        return f"{'brighter' if tone[0] > 0 else 'darker'} by about {abs(32 * tone[0]):.0f} in 255 levels"
    if kind == "contrast":
        way = "higher" if tone[planes] > 0 else "lower"
        return f"{way}, about {np.exp(tone[planes]):.2f} times the reference's"
    if kind == "colour" and tone[planes + 1 : 2 * planes].mean() < -0.5:
        return "washed out, with little or no saturation"
    if kind == "colour":
        hue = (
            _HUES[round(np.arctan2(tone[2], tone[1]) / np.pi * 3) % 6]
            if extractor.spec.form.channels == 3
            else "some channels"
        )
        return (
            f"a cast toward {hue}, of about {32 * np.linalg.norm(tone[1:planes]):.0f} in 255 levels"
        )
    if kind == "compression":
        return f"heavier than the reference's, like JPEG at a quality of about {min(size, 95):.0f}"
    if kind == "geometry":
        moved = np.abs(Grids.of(*extractor.spec.size).split(worst["layout"])[2]).mean()
        return f"moved, turned, zoomed or mirrored, {'by a lot' if moved > 1.5 else 'slightly to moderately'}"
    if kind == OBSTRUCTION:
        return (
            place.words()
            if place.is_local
            else f"patches that hide about {min(size, 1) ** 2:.0%} of the frame"
        )
    return "unlike the reference, in a way that fits no known fault"
