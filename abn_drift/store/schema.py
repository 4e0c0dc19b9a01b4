"""Save format 2. docs/saving.md describes it, and `migration` brings earlier formats to it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..calibration.periods import Periods
from ..calibration.scenes import Position, Scenes
from ..diagnosis.classifier import CauseClassifier
from ..online.alarms import Evidence
from ..reference.reference import Reference
from ..reference.reference_set import ReferenceSet
from ..reference.scaler import Scaler
from ..signals.table import Signals
from ..state import State
from ..stats.sequential import Alarm
from ..stats.whitening import Whitening
from ..table import Table
from .families import FAMILIES
from .records import TUPLE, Codec, listed, mapping, optional, record

FORMAT = 2


TABLE = Codec(lambda table: table.columns, Table)

SCALING = record(
    Scaler,
    "score_scale",
    "fault_weights",
    "template",
    shape=TUPLE,
    whitenings=mapping(record(Whitening, "mean", "matrix")),
)
SCENES = record(
    Scenes,
    "near",
    "spread",
    "featureless",
    "copy_radius",
    "has_copies",
    "frozen_run",
    "by_tiles",
    "repeats",
    "repeat_counts",
)
BASELINE = record(
    Reference,
    "ceiling",
    "known",
    "seen",
    "guessed_labels",
    "trained_here",
    "picture",
    "errors",
    rows=TABLE,
    families=FAMILIES,
    periods=optional(
        record(Periods, "source", "count", "span", "longest", "scene", "longest_scene", "density")
    ),
    scaler=SCALING._replace(key="scaling"),
    scenes=SCENES,
    causes=record(CauseClassifier, "kinds", "hidden", "output", "sizes", "extents", shape=TUPLE),
    labelled=TABLE,
)

ALARMS = listed(record(Alarm, "column", "sign", "weight", "edges", "payoffs", "threshold"))
POSITION = record(Position, "anchor", "digest", "run", "tiles")
EVIDENCE = listed(
    record(Evidence, "sums", "began", "earned", "since", "window", "in_scene", "in_group")
)
_OWN = ("rows", "periods", "ceiling", "labelled", "picture", "seen")


def dump_references(normal: ReferenceSet) -> State:
    """The reference's baseline, and of each accepted condition only what differs from it."""
    first, *others = map(BASELINE.dump, normal.conditions)
    accepted = [
        {
            **{key: state[key] for key in _OWN},
            "template": state["scaling"]["template"],
            "centres": {
                name: each["mean"] for name, each in state["scaling"]["whitenings"].items()
            },
        }
        for state in others
    ]
    return {**first, "accepted": accepted}


def load_references(state: State) -> ReferenceSet:
    states, scaling = [state], state["scaling"]
    for own in state["accepted"]:
        whitenings = {k: {**w, "mean": own["centres"][k]} for k, w in scaling["whitenings"].items()}
        centred = {**scaling, "whitenings": whitenings, "template": own["template"]}
        states.append({**state, **own, "scaling": centred})
    return ReferenceSet([BASELINE.load(each) for each in states])


def dump_signals(parts: Iterable[Signals]) -> State:
    """One after another, without their names."""
    unnamed = [part.without(["name"]) for part in parts]
    return Signals.concatenate(unnamed).columns if unnamed else {}


def load_signals(state: State) -> list[Signals]:
    """As one part, or as none if there were none."""
    parts = [Signals(state)] if state else []
    return [part.with_columns({"name": np.zeros(len(part), object)}) for part in parts]
