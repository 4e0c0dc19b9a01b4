"""The registry of families. docs/method.md says what each measures.

How much each counts in a test is a matter for `calibration.weights`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from ..overrides import one_blas_thread
from ..table import Table
from . import picture, pixels
from .attended import inside_and_outside
from .extremes import finite
from .family import VERSIONS, Family, Parts, Shape
from .inputs import Inputs
from .phases import phases
from .sketch import sketch

# The latest version of each family, which new fits use.
FAMILIES: dict[str, Family] = {}


def register(family: Family) -> Family:
    """Make a family known to fits and to saves, and return it. Register versions in rising order."""
    VERSIONS[family.name, family.version] = family
    FAMILIES[family.name] = family
    return family


def _whitened(name: str, source: Any, **options: Any) -> Family:
    """Register a family that is whitened, and that adds to the outlier score unless `options` say not."""
    options = {"whitened": True, "in_outlier_score": True, **options}
    return register(Family(name, source, **options))


def _of_task(name: str, task: str, min_spread: float) -> Family:
    """Register the family that holds the answers of one task.

    Each of its columns has a meaning, and many are mostly zero, so they are standardised and not mixed.
    """
    family = Family(name, "network", needs=task, whitened=True, decorrelated=False)
    return register(replace(family, min_spread=min_spread))


def _score(name: str, **options: Any) -> Family:
    """Register a family that the scaler derives, and in which only high values are drift."""
    return register(Family(name, "scaler", is_score=True, **options))


# What the network gives.


def _part(values: np.ndarray | None) -> np.ndarray:
    """Return one part of a network's response, with any overflow clipped."""
    assert values is not None, "A family is only computed if the network gives what it needs."
    return finite(values)


def _layers(inputs: Inputs) -> np.ndarray:
    """Return the log mean and the log root mean square of each channel of the early layers."""
    means, mean_squares = np.moveaxis(_part(inputs.response.early), 1, 0)
    return np.hstack([np.log(means + 1e-3), 0.5 * np.log(mean_squares + 1e-6)])


@one_blas_thread
def _attended(inputs: Inputs) -> np.ndarray:
    rows, columns = inputs.spec.seen
    planes = pixels.planes(inputs.pixels[:, rows, columns], *inputs.black_and_white)
    return inside_and_outside(planes, _part(inputs.response.map))


def _spread_probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Return probabilities, multiplied so that they vary about as widely as whitened signals do."""
    return 3 * expit(log_odds)


ATTENTION = register(Family("attention", "network", needs="attention", of_branch=True))
PERCEPTION = register(Family("perception", "network", needs="scores"))
ATTENTION_MAP = register(
    Family(
        "attention_map",
        "network",
        needs="map",
        of_branch=True,
        compute=lambda x: _part(x.response.map),
    )
)
CLASSES = register(
    Family(
        "classes",
        "network",
        needs="classification",
        column="perception",
        transform=_spread_probabilities,
    )
)
CONFIDENCE = register(
    Family("confidence", "network", needs="scores", transform=_spread_probabilities)
)
LABELS = register(replace(CLASSES, name="labels", needs="multilabel"))
BOXES = _of_task("boxes", "detection", min_spread=0.2)
MASKS = _of_task("masks", "segmentation", min_spread=0.1)
OUTPUTS = _of_task("outputs", "regression", min_spread=1e-3)
EMBEDDING = _whitened(
    "embedding",
    "network",
    needs="embedding",
    own_units=True,
    of_branch=True,
    compute=lambda x: _part(x.response.embedding),
)
LAYERS = _whitened("layers", "network", needs="layers", compute=_layers)
ATTENDED = _whitened(
    "attended",
    "network",
    needs="evidence",
    in_outlier_score=False,
    of_branch=True,
    compute=_attended,
)
# An encoder's `Memory` gives this. Its first column needs only the pixels.
NOVELTY = register(Family("novelty", "network", is_score=True, of_network=slice(1, None)))


# What the pixels give.


def _spectrum_parts(shape: Shape) -> Parts:
    return {"tiles": (pixels.plane_count(shape[2]), 4, 4), "blocks": (-1,)}


def _tone_parts(shape: Shape) -> Parts:
    by_plane = (pixels.plane_count(shape[2]),)
    return {"means": by_plane, "spreads": by_plane, "darkest": (), "brightest": (), "clipped": (2,)}


def _layout_parts(shape: Shape) -> Parts:
    (rows, columns), cells, _ = pixels.Grids.of(*shape[:2])
    return {"rows": (rows,), "columns": (columns,), "energies": cells, "means": cells}


SPECTRUM = _whitened(
    "spectrum", "pixels", parts=_spectrum_parts, compute=lambda x: pixels.spectrum(x.planes)
)
TONE = _whitened(
    "tone",
    "pixels",
    parts=_tone_parts,
    in_outlier_score=False,
    compute=lambda x: pixels.tone(x.planes, x.pixels, *x.black_and_white),
)
LAYOUT = _whitened("layout", "pixels", parts=_layout_parts, compute=lambda x: x.layout_and_marks[0])
MARKS = _whitened(
    "marks",
    "pixels",
    parts=lambda shape: {"cells": pixels.Grids.of(*shape[:2]).marks},
    decorrelated=False,
    in_outlier_score=False,
    compute=lambda x: x.layout_and_marks[1],
)
DETAIL = _whitened(
    "detail",
    "pixels",
    view="detail",
    # The crops may have the channels from before a user's function, so only the luminance is named.
    parts=lambda shape: {"tiles": (1, 4, 4), "rest": (-1,)},
    compute=lambda x: pixels.spectrum(x.native_planes),
)
VECTORS = _whitened(
    "vectors", "function", view="vectors", own_units=True, compute=lambda x: x.views["vectors"]
)

# What the scaler derives. The column of `outliers` holds a distance for each family that adds to it.
OUTLIERS = _score(
    "outliers",
    column="scores",
    of_network=slice(None),
    of_branch=True,
    transform=lambda scores: scores.max(1),
)
FAULTS = _score("faults", is_fault=True)
PICTURE = register(Family("picture", "scaler", transform=picture.on_log_scale))

# The remaining families cannot be chosen with `signals=`.

# This is tested with `faults`, where the view is fixed.
VIEW = _score("view", is_fault=True)
# These two are tested with `faults`, where the reference comes in periods.
PATCHES = _score("patches", is_fault=True)
MOVES = _score("moves", is_fault=True)
# This is tested with `novelty`, where the reference comes in periods. It is how far an image's strangest
# patches stand out from its usual ones, which a lot's own texture or a day's own light leaves alone.
STANDOUT = register(Family("standout", "network", is_score=True, of_network=slice(1, None)))
# These are not tested themselves, but feed the fault scores and the causes.
TEXTURE = register(
    Family("texture", "pixels", whitened=True, compute=lambda x: pixels.texture(x.native_planes))
)
LEVELS = register(
    Family(
        "levels",
        "pixels",
        whitened=True,
        compute=lambda x: pixels.levels(x.pixels, *x.black_and_white),
    )
)
PHASES = register(Family("phases", "pixels", compute=lambda x: phases(x.planes[:, 0])))
# Only an encoder of a fixed view computes this, and the scaler replaces it with its comparison.
SKETCH = register(Family("sketch", "pixels", compute=lambda x: sketch(x.planes[:, 0])))
# The scaler replaces `phases` with this: the match in place, the best match, and its move down and right.
REGISTRATION = Family("registration", "scaler")

PAPER = [ATTENTION, PERCEPTION, ATTENTION_MAP]
_NOT_SELECTABLE = (VIEW, PATCHES, MOVES, STANDOUT, TEXTURE, LEVELS, PHASES, SKETCH)
_ANSWERS = (PERCEPTION, BOXES, MASKS, OUTPUTS, EMBEDDING)


def answer_of(signals: Table) -> Family:
    """Return the family that holds what the model answers."""
    return next(family for family in _ANSWERS if family.name in signals)


def content_of(signals: Table) -> np.ndarray:
    """Return what the model makes of each image: its embedding if there is one, else its answer."""
    family = EMBEDDING if EMBEDDING.name in signals else answer_of(signals)
    return family.of(signals)


def measurable(offered: Collection[str]) -> list[Family]:
    """Return the families that every encoder computes, given its views and what its network gives."""
    return [
        family
        for family in FAMILIES.values()
        if family.source != "scaler" and family != SKETCH and family.can_use(offered)
    ]


def resolve(signals: Any, offered: Collection[str] | None = None) -> list[Family]:
    """Return the families to test, for a user's `signals=` argument.

    `offered` holds the views and what the network gives. Without it, only the names are checked. A
    `preprocess_fn`'s vectors are always tested.
    """
    available = {
        name: family
        for name, family in FAMILIES.items()
        if family not in _NOT_SELECTABLE and (offered is None or family.can_use(offered))
    }
    if isinstance(signals, str):
        presets = {"all": list(available), "paper": [family.name for family in PAPER]}
        names = presets.get(signals, [signals])
    else:
        names = list(signals)
    if not names or not set(names) <= set(available):
        raise ValueError(
            f"Expected signals to be 'all', 'paper' for a model with its three families, or a list from "
            f"{list(available)}, got {signals!r}."
        )
    if offered is not None:
        names = [*names, VECTORS.name]
    return [family for name, family in available.items() if name in names]


def is_ks_only(families: Sequence[Family]) -> bool:
    """Return whether these are only the paper's families and a `preprocess_fn`'s vectors.

    Those are tested as in the paper, by Kolmogorov-Smirnov tests alone.
    """
    return set(families) <= {*PAPER, VECTORS}


def needs_fitting(families: Sequence[Family]) -> bool:
    """Return whether testing these needs whitening, and so images that are never tested against."""
    if is_ks_only(families):
        return False
    return not set(families) <= {*PAPER, CLASSES}
