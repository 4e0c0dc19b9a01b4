"""The families of signals: what each needs, what its columns are called, and how it is tested."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit

from ..table import Table
from .pixels import Grids, plane_count

Shape = tuple[int, int, int]  # The working height, width and channels.
Parts = dict[str, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Family:
    """One kind of signal. A change to what it computes needs a new `version`.

    `source` is what computes it: the "network", the "pixels" of `view`, the user's "function" or the
    "baseline". A network's family `needs` a task or a part that not every model gives. `parts` names its
    columns, in order, with their shapes.

    `exact` and `runs` are its shares of the false-alarm rate, by kind of exact test and against
    periods. Real periods have heavier tails than a normal law, however many they are; `tail_degrees`
    is the Student's t that kept the design feeds' false alarms under `p_val`. A score that is mostly
    zero comes in its own units, and has a `least_scale` for its mean over a run.

    `pooled` names its statistics in the permutation test, which `transform` prepares. A
    `whitened` family has its columns `mixed`, or only scaled, and may come in `own_units` rather than
    on a log scale; no column is taken to vary by less than `least_spread`. A `scored` family adds to the
    outlier score. `is_score` says that only high values are drift, and `is_fault` that they mean a fault.
    """

    name: str
    source: str
    version: int = 1
    view: str = "pixels"
    needs: str = ""
    column: str = ""
    parts: Callable[[Shape], Parts] | None = None
    exact: dict[str, float] = field(default_factory=dict)
    pooled: tuple[str, ...] = ()
    runs: float = 0.0
    tail_degrees: float = 20
    least_scale: float = 0.0
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray
    whitened: bool = False
    mixed: bool = True
    own_units: bool = False
    least_spread: float = 0.01
    scored: bool = False
    is_score: bool = False
    is_fault: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is the family itself, since they are told apart by identity."""
        return _named, (self.name,)

    @property
    def sees_network(self) -> bool:
        """Whether images that the network trained on look different in it."""
        return self.source == "network" or self is OUTLIERS

    def can_use(self, offered: Collection[str]) -> bool:
        return all(each in offered for each in (self.view, self.needs) if each)

    def of(self, signals: Table) -> np.ndarray:
        return signals[self.column or self.name]

    def tested(self, signals: Table) -> np.ndarray:
        """What the batch tests read, as (n, columns)."""
        values = self.transform(self.of(signals))
        return values.reshape(len(values), math.prod(values.shape[1:]))

    def named(self, values: np.ndarray, shape: Shape) -> dict[str, np.ndarray]:
        """The last axis of the family's values, as its parts."""
        assert self.parts
        found, rest = {}, values
        for name, size in self.parts(shape).items():
            count = rest.shape[-1] if -1 in size else math.prod(size)
            found[name] = rest[..., :count].reshape((*values.shape[:-1], *size))
            rest = rest[..., count:]
        return found


def _named(name: str) -> Family:
    return FAMILIES[name]


def _spectrum(shape: Shape) -> Parts:
    return {"tiles": (plane_count(shape[2]), 4, 4), "blocks": (-1,)}


def _detail(shape: Shape) -> Parts:
    """The crops' channels may be those from before a user's function, so only luminance is named."""
    return {"tiles": (1, 4, 4), "rest": (-1,)}


def _tone(shape: Shape) -> Parts:
    each = (plane_count(shape[2]),)
    return {"means": each, "spreads": each, "darkest": (), "brightest": (), "clipped": (2,)}


def _layout(shape: Shape) -> Parts:
    (rows, columns), cells, _ = Grids.of(*shape[:2])
    return {"rows": (rows,), "columns": (columns,), "energies": cells, "means": cells}


def _marks(shape: Shape) -> Parts:
    return {"cells": Grids.of(*shape[:2]).marks}


def _whitened(name: str, source: str, ks: float, runs: float, **options: Any) -> Family:
    options = {"pooled": ("sum",), "scored": True, **options}
    return Family(name, source, exact={"ks": ks}, runs=runs, whitened=True, **options)


def _of_task(name: str, task: str, least_spread: float) -> Family:
    """Its columns mean something each, and many are mostly zero, so they are neither mixed nor scored."""
    options = {"mixed": False, "scored": False, "pooled": ("sum", "peak")}
    return _whitened(name, "network", 0.1, 0.04, needs=task, least_spread=least_spread, **options)


# The shares were chosen on validation images and on the design part of the real feeds, by what each
# family finds that the others miss. They are scaled to add up to 1 among the families in use.
POOLED_SHARE = 0.065  # For each statistic of the permutation test.

ATTENTION = Family("attention", "network", needs="attention", exact={"ks": 0.015}, runs=0.01)
PERCEPTION = Family("perception", "network", needs="scores", exact={"ks": 0.015}, runs=0.01)
ATTENTION_MAP = Family("attention_map", "network", needs="map", exact={"ks": 0.015}, runs=0.01)
CLASSES = Family(
    "classes",
    "network",
    needs="classification",
    column="perception",
    exact={"counts": 0.19},
    pooled=("peak",),
    runs=0.03,
    transform=lambda odds: 3 * expit(odds),  # Probabilities, spread about as widely as the rest.
)
# Each other task's family takes the place of `classes`, and about its share.
LABELS = replace(
    CLASSES, name="labels", needs="multilabel", exact={"ks": 0.05}, pooled=("sum", "peak")
)
BOXES = _of_task("boxes", "detection", 0.2)
MASKS = _of_task("masks", "segmentation", 0.1)
OUTPUTS = _of_task("outputs", "regression", 1e-3)
EMBEDDING = _whitened("embedding", "network", 0.01, 0.02, needs="embedding", own_units=True)
LAYERS = _whitened("layers", "network", 0.015, 0.02, needs="layers")
ATTENDED = _whitened("attended", "network", 0.02, 0.01, needs="evidence", scored=False)
SPECTRUM = _whitened("spectrum", "pixels", 0.02, 0.04, parts=_spectrum)
TONE = _whitened("tone", "pixels", 0.01, 0.04, parts=_tone, scored=False)
LAYOUT = _whitened("layout", "pixels", 0.02, 0.05, parts=_layout, pooled=("sum", "peak"))
MARKS = _whitened(
    "marks", "pixels", 0.02, 0.04, parts=_marks, pooled=("peak",), scored=False, mixed=False
)
DETAIL = _whitened("detail", "pixels", 0.02, 0.04, parts=_detail, view="detail")
VECTORS = _whitened("vectors", "function", 0.015, 0.03, view="vectors", own_units=True)
OUTLIERS = Family(
    "outliers",
    "baseline",
    column="scores",
    exact={"tail": 0.05, "extreme": 0.10},
    runs=0.02,
    transform=lambda scores: scores.max(1),
    is_score=True,
)
FAULTS = Family(
    "faults",
    "baseline",
    exact={"ks": 0.03, "tail": 0.09},
    runs=0.55,
    tail_degrees=60,
    is_score=True,
    is_fault=True,
)
# These are not chosen by name. The first two join `faults` against periods, and the others feed it.
PATCHES = Family("patches", "baseline", runs=0.17, tail_degrees=10, is_score=True, is_fault=True)
MOVES = Family("moves", "baseline", runs=0.01, least_scale=0.12, is_score=True, is_fault=True)
TEXTURE = Family("texture", "pixels", whitened=True)
LEVELS = Family("levels", "pixels", whitened=True)
# The baseline registers each image's phases against the reference's.
PHASES = Family("phases", "pixels")
REGISTRATION = Family("registration", "baseline", parts=lambda _: {"matches": (2,), "move": (2,)})

FOR_PERIODS = [PATCHES, MOVES]
PAPER = [ATTENTION, PERCEPTION, ATTENTION_MAP]
_CHOICES = [*PAPER, CLASSES, LABELS, BOXES, MASKS, OUTPUTS, EMBEDDING, LAYERS, ATTENDED]
_CHOICES += [SPECTRUM, TONE, LAYOUT, MARKS, DETAIL, VECTORS, OUTLIERS, FAULTS]
_ANSWERS = [PERCEPTION, BOXES, MASKS, OUTPUTS, EMBEDDING]
FAMILIES = {family.name: family for family in (*_CHOICES, PATCHES, MOVES, TEXTURE, LEVELS, PHASES)}


def answer_of(signals: Table) -> Family:
    """The family that holds what the model answers."""
    return next(family for family in _ANSWERS if family.name in signals)


def content_of(signals: Table) -> np.ndarray:
    """What the model makes of each image: its embedding where there is one, else its answer."""
    return (EMBEDDING if EMBEDDING.name in signals else answer_of(signals)).of(signals)


def measurable(offered: Collection[str]) -> list[Family]:
    """The families that an encoder computes, given its views and what its network gives."""
    return [f for f in FAMILIES.values() if f.source != "baseline" and f.can_use(offered)]


def resolve(signals: Any, offered: Collection[str] | None = None) -> list[Family]:
    """The families to test. A `preprocess_fn`'s vectors always are. By default, anything may be offered."""
    available = {f.name: f for f in _CHOICES if offered is None or f.can_use(offered)}
    presets = {"all": list(available), "paper": [f.name for f in PAPER]}
    names = presets.get(signals, [signals]) if isinstance(signals, str) else list(signals)
    if not names or not set(names) <= set(available):
        raise ValueError(
            f"Expected signals to be 'all', 'paper' for a model with its three families, or a list from "
            f"{list(available)}, got {signals!r}."
        )
    return [f for f in available.values() if f.name in names or (f is VECTORS and offered)]


def is_ks_only(families: Sequence[Family]) -> bool:
    """The paper's rule, which a `preprocess_fn`'s vectors join as a fourth family."""
    return set(families) <= {*PAPER, VECTORS}


def needs_fitting(families: Sequence[Family]) -> bool:
    """Whether testing these needs whitening, and so images that are never tested against."""
    return not (is_ks_only(families) or set(families) <= {*PAPER, CLASSES})
