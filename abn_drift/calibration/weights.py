"""How the false-alarm rate is divided among the families and their tests.

A fit copies these into its calibration, and a save records them. So changing them here changes new
fits only, and never the p-values of a saved detector.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Weights:
    """One family's shares of the false-alarm rate, and the tails of its null distribution.

    The shares are relative: they are scaled to add up to 1 among the families in use. On independent
    images any choice keeps false alarms within `p_val`, and only moves power between kinds of drift.

    Attributes
    ----------
    exact : mapping of str to float
        For independent images, the share of each test: "ks" on every column, "counts" of the predicted
        classes, the upper "tail" of a score, and its most "extreme" image.
    pooled : mapping of str to float
        For independent images, the share of each statistic in the joint permutation test: the "sum"
        over the family's columns, and their "peak".
    runs : float
        The share in the test against periods.
    tail_degrees : float
        Real periods have heavier tails than a normal law, however many there are. So their null
        distribution is a Student's t with at most this many degrees of freedom.
    min_scale : float
        Against periods, a score that is mostly zero is kept in its own units, and the spread of its
        mean over a run is taken to be at least this. It is 0 for all other families.
    ranks : sequence of float
        For independent images, the share of the test of log ranks on each of a score's columns in turn.
    readings : float
        Against periods, a further share for a family whose columns are readings. The mean of each is
        tested on its own, for a rise and for a fall.
    """

    exact: Mapping[str, float] = field(default_factory=dict)
    pooled: Mapping[str, float] = field(default_factory=dict)
    runs: float = 0.0
    tail_degrees: float = 20
    min_scale: float = 0.0
    ranks: Sequence[float] = ()
    readings: float = 0.0


_POOLED = 0.065  # Every statistic in the permutation test has this same share.
_SUM = {"sum": _POOLED}
_PEAK = {"peak": _POOLED}
_SUM_AND_PEAK = {**_SUM, **_PEAK}

# A family's share follows what it finds that the others miss (docs/figures/shuffled.md). Against
# periods that is mostly the fault scores, which are learnt to ignore how healthy days differ.
DEFAULT_WEIGHTS: Mapping[str, Weights] = {
    "attention": Weights({"ks": 0.015}, runs=0.01),
    "perception": Weights({"ks": 0.015}, runs=0.01),
    "attention_map": Weights({"ks": 0.015}, runs=0.01),
    "classes": Weights({"counts": 0.19}, _PEAK, runs=0.03),
    "confidence": Weights({"ks": 0.015}, runs=0.01),
    # Each other task's family takes the place of "classes", and about its share.
    "labels": Weights({"ks": 0.05}, _SUM_AND_PEAK, runs=0.03),
    "boxes": Weights({"ks": 0.1}, _SUM_AND_PEAK, runs=0.04),
    "masks": Weights({"ks": 0.1}, _SUM_AND_PEAK, runs=0.04),
    "outputs": Weights({"ks": 0.1}, _SUM_AND_PEAK, runs=0.04),
    "embedding": Weights({"ks": 0.01}, _SUM, runs=0.02),
    "layers": Weights({"ks": 0.015}, _SUM, runs=0.02),
    "attended": Weights({"ks": 0.02}, _SUM, runs=0.01),
    "spectrum": Weights({"ks": 0.02}, _SUM, runs=0.04),
    "tone": Weights({"ks": 0.01}, _SUM, runs=0.04),
    "layout": Weights({"ks": 0.02}, _SUM_AND_PEAK, runs=0.05),
    "marks": Weights({"ks": 0.02}, _PEAK, runs=0.04),
    "detail": Weights({"ks": 0.02}, _SUM, runs=0.04),
    "vectors": Weights({"ks": 0.015}, _SUM, runs=0.03),
    # A few images of a new class can do no more than take the top ranks, so the whole image needs most.
    "novelty": Weights(ranks=(0.3, 0.5, 0.2), runs=0.2),
    "standout": Weights(runs=0.3),
    "picture": Weights({"ks": 0.04}, runs=0.1, readings=0.25),
    # The view's scores are near 0 on most days, and high on a rare one of snow, so their tails are heavy.
    "view": Weights({"tail": 0.15}, runs=0.3, tail_degrees=10, min_scale=0.06),
    "outliers": Weights({"tail": 0.05, "extreme": 0.10}, runs=0.02),
    # On real feeds the fault scores have lighter tails than the rest, and the patch filters heavier.
    "faults": Weights({"ks": 0.03, "tail": 0.09}, runs=1.1, tail_degrees=60),
    "patches": Weights(runs=0.17, tail_degrees=10),
    "moves": Weights(runs=0.01, min_scale=0.12),
}

# The `readings` shares of the families that hold a model's answers.
_READINGS_OF_ANSWERS = {
    "classes": 0.5,
    "labels": 0.5,
    "boxes": 0.5,
    "masks": 0.5,
    "outputs": 0.5,
    "confidence": 0.1,
}
# Against lots, a family that describes texture gets one degree of freedom for this many of them.
_LOTS_PER_DEGREE = 3
_FEWEST_DEGREES = 3  # With fewer, Student's t has no finite variance.
_NOVELTY_FAMILIES = ("novelty", "standout")


def weights_for(has_real_answers: bool, n_lots: float | None = None) -> Mapping[str, Weights]:
    """Return the weights of a new fit: the default ones, adapted to its model and its reference.

    Parameters
    ----------
    has_real_answers : bool
        Whether the model's outputs mean something, so that their means are worth testing as readings.
        Those of a network that was trained without labels do not.
    n_lots : float, optional
        The number of periods, if they are lots: groups that the user stated, and not of one fixed view.
    """
    weights = dict(DEFAULT_WEIGHTS)
    if has_real_answers:
        for name, share in _READINGS_OF_ANSWERS.items():
            weights[name] = replace(weights[name], readings=share)
    if n_lots is None:
        return weights
    return _adapted_to_lots(weights, n_lots)


def _adapted_to_lots(weights: Mapping[str, Weights], n_lots: float) -> dict[str, Weights]:
    """Allow for each lot's having a texture of its own, which can lie far from that of a few others.

    The families that describe texture get heavier tails. Those are all but the readings and the novelty.
    """
    max_degrees = max(n_lots / _LOTS_PER_DEGREE, _FEWEST_DEGREES)
    adapted = dict(weights)
    for name, own in weights.items():
        if not own.readings and name not in _NOVELTY_FAMILIES:
            adapted[name] = replace(own, tail_degrees=min(own.tail_degrees, max_degrees))

    # With such tails the fault scores find little, so they swap shares with the picture's readings.
    faults, picture = adapted["faults"], adapted["picture"]
    adapted["faults"] = replace(faults, runs=picture.readings)
    adapted["picture"] = replace(picture, readings=faults.runs)
    return adapted
