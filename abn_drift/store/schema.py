"""The present save format of references and of signals. docs/saving.md describes it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .. import __version__
from ..calibration.base import Calibration
from ..calibration.frozen import Position
from ..calibration.independent import Independent
from ..calibration.periodic import Periodic
from ..calibration.periods import Periods
from ..calibration.scenes import Scenes
from ..calibration.weights import Weights
from ..diagnosis.classifier import CauseClassifier
from ..reference.reference import Reference
from ..reference.reference_set import ReferenceSet
from ..reference.scaler import Scaler
from ..signals.table import Signals
from ..state import State
from ..stats.sequential import Alarm
from ..stats.whitening import Whitening
from ..table import Table
from ..view.light import Light
from ..view.model import View
from .codec import TUPLE, Codec, listed, mapping, optional, record
from .families import FAMILIES
from .migrations import format2

FORMAT = 3
# Every saved state starts with this, so that it says which format it has and which release wrote it.
HEADER = {"format": FORMAT, "written_by": __version__}

TABLE = Codec(lambda table: table.columns, Table)
ALARMS = listed(record(Alarm, "column", "sign", "weight", "edges", "payoffs", "threshold"))
POSITION = record(Position, "anchor", "digest", "run", "tiles", "earlier")

_WEIGHTS = mapping(
    record(Weights, "exact", "pooled", "runs", "tail_degrees", "min_scale", "readings", ranks=TUPLE)
)
_PERIODS = record(
    Periods, "source", "count", "span", "longest", "scene", "longest_scene", "density"
)
_CALIBRATIONS = {
    Independent.name: record(Independent, "ignores_groups", weights=_WEIGHTS),
    Periodic.name: record(Periodic, weights=_WEIGHTS, periods=_PERIODS),
}


def require_known_format(state: State, what: str) -> None:
    """Raise a `ValueError` if a later release saved this state in a format that this one cannot read.

    `what` names the state in the message. A state that names no format is of format 1 or 2.
    """
    found = state.get("format")
    if isinstance(found, int) and not 1 <= found <= FORMAT:
        writer = f", written by abn-drift {state['written_by']}" if state.get("written_by") else ""
        raise ValueError(
            f"Expected {what} in format {FORMAT} or earlier, got format {found}{writer}. "
            "Upgrade abn-drift."
        )


def _dump_calibration(calibration: Calibration) -> State:
    return {"name": calibration.name, **_CALIBRATIONS[calibration.name].dump(calibration)}


_LIGHT = record(
    Light,
    *("edges", "strength", "picture", "levels", "detail", "spreads"),
    *("colour_whitening", "level_whitening", "detail_whitening"),
)
_SCALER = record(
    Scaler,
    "score_scale",
    "fault_weights",
    "template",
    "novelty_scale",
    shape=TUPLE,
    whitenings=mapping(record(Whitening, "mean", "matrix")),
    view=optional(record(View, shape=TUPLE, lights=listed(_LIGHT))),
)
_SCENES = record(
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
_REFERENCE = record(
    Reference,
    "ceiling",
    "fitted_digests",
    "n_seen",
    "guessed_labels",
    "trained_here",
    "picture",
    "errors",
    rows=TABLE,
    families=FAMILIES,
    calibration=Codec(_dump_calibration, lambda state: _CALIBRATIONS[state["name"]].load(state)),
    scaler=_SCALER,
    scenes=_SCENES,
    cause_classifier=record(
        CauseClassifier, "kinds", "hidden", "output", "sizes", "extents", shape=TUPLE
    ),
    labelled=TABLE,
)
# An accepted condition has its own values of these fields, and its scaler has its own centres, template and
# view. All else it shares with the first reference, and that is saved only once.
_CONDITION_FIELDS = ("rows", "calibration", "ceiling", "labelled", "picture", "n_seen")


def dump_references(references: ReferenceSet) -> State:
    """Return the state of the first reference, with what differs from it in each accepted condition."""
    first, *others = (_REFERENCE.dump(reference) for reference in references.conditions)
    accepted = []
    for state in others:
        scaler = state["scaler"]
        centres = {name: whitening["mean"] for name, whitening in scaler["whitenings"].items()}
        own = {key: state[key] for key in _CONDITION_FIELDS}
        accepted.append(
            {**own, "template": scaler["template"], "view": scaler["view"], "centres": centres}
        )
    return {**HEADER, **first, "accepted": accepted}


def load_references(state: State) -> ReferenceSet:
    """Undo `dump_references`, of this release or of an earlier one."""
    require_known_format(state, "a reference")
    if "format" not in state:  # Up to format 2, only the file around this state said which it had.
        state = format2.upgrade_references(state)
    first = _REFERENCE.load(state)
    conditions = [first]
    for own in state["accepted"]:
        whitenings = {
            name: {**whitening, "mean": own["centres"][name]}
            for name, whitening in state["scaler"]["whitenings"].items()
        }
        scaler = {
            **state["scaler"],
            "whitenings": whitenings,
            "template": own["template"],
            "view": own["view"],
        }
        conditions.append(_REFERENCE.load({**state, **own, "scaler": scaler}))
    return ReferenceSet(conditions)


def dump_signals(parts: Iterable[Signals]) -> State:
    """Return the state of some tables of signals as one table, without the images' names."""
    unnamed = [part.without(["name"]) for part in parts]
    return Signals.concatenate(unnamed).columns if unnamed else {}


def load_signals(state: State) -> list[Signals]:
    """Undo `dump_signals`. The result is a list of one table, or an empty list if none was saved."""
    if not state:
        return []
    signals = Signals(state)
    return [signals.with_columns({"name": np.zeros(len(signals), object)})]
