"""Brings what was saved in format 1 to format 2. The keys here are those of the old files."""

from __future__ import annotations

import numpy as np

from ..diagnosis import fault_scores
from ..images import times
from ..images.context import group_id
from ..images.labels import UNKNOWN
from ..reference.reference import Reference
from ..signals.family import Shape
from ..signals.identity import TILES
from ..signals.tasks import class_places
from ..state import State
from ..table import Columns, Table

_SHORTEST_STALL = 50
_FOR_EVER = 2**60  # Format 1 never took a frame that its reference repeats for a frozen one.


def upgrade_detector(reference: State, fitted: State, digest: str) -> tuple[State, State]:
    """Format 1's two files as format 2's: an independent baseline that tests what it did."""
    monitor, causes = fitted["monitor"], fitted["causes"]
    extractor, scenes = monitor["extractor"], monitor["scenes"]
    shape = (*extractor["reader"]["size"], extractor["reader"]["channels"])
    measured = ["attention", "perception", "attention_map", *extractor["whitenings"]]
    encoder = {
        "identity": digest[:16],
        "kept": extractor["kept"],
        "classes": monitor["classes"],
        "families": [[name, 1] for name in measured],
        "labels": extractor["labels"],
        "spec": _spec(extractor["reader"]),
        "network": _network(extractor["network"], len(monitor["classes"])),
    }
    weights = _fault_weights(causes, Table(reference["rows"]), shape)
    rows = _rows(reference["rows"], extractor["kept"], weights, shape).without(["group"])
    baseline = {
        "rows": rows.columns,
        "families": [[name, 1] for name in reference["families"]],
        "periods": None,
        "scaling": {
            "shape": shape,
            "whitenings": extractor["whitenings"],
            "score_scale": extractor["score_scale"],
            "fault_weights": weights,
            "template": None,
        },
        "scenes": {
            "near": scenes["near"],
            "spread": scenes["contrast"],
            "featureless": -1.0,
            "copy_radius": None,
            "has_copies": False,
            "frozen_run": scenes["frozen_run"],
            "by_tiles": False,
            "repeats": scenes["repeats"],
            "repeat_counts": np.full(len(scenes["repeats"]), _FOR_EVER, np.int64),
        },
        "causes": {
            "shape": shape,
            "kinds": causes["looks"],
            "extents": causes["clouds"],
            **{key: causes[key] for key in ("hidden", "output", "sizes")},
        },
        "ceiling": fault_scores.ceiling_of(rows),
        "labelled": reference["labelled"],
        "known": monitor["known"],
        "seen": reference["seen"],
        "picture": None,
        "trained_here": False,
        "errors": None,
        "accepted": [],
        # Format 1 took any subfolders as classes. It did not note that, but dates give it away.
        "guessed_labels": any(
            np.isfinite(times.from_path(text)) for text, _ in extractor["labels"]
        ),
    }
    kept = {key: fitted[key] for key in ("canary", "seed", "device", "data_type")}
    own = dict(fitted["own"] or {})
    return baseline, {
        "encoder": encoder,
        "stream": {"alarms": [own.pop("alarm")], **own} if own else None,
        "assumption": None,
        "archive": None,
        **kept,
    }


def _network(network: State, classes: int) -> State:
    """Every model of a user's was a classifier."""
    if "plan" not in network:
        return network
    plan, named = network["plan"], network["named"]
    scales = ["probabilities" if squashed else "logits" for squashed in plan["probabilities"]]
    form = {key: plan["form"][key] for key in ("height", "width", "channels", "channel_axis")}
    return {
        "named": named and {**named, "loader": "AutoModelForImageClassification"},
        "plan": {
            "activation_only": True,
            **{key: plan[key] for key in ("taps", "branch", "weights") if key in plan},
            "feeding": {**form, "fewest": 1 if named else 2},
            "head": {"task": "classification", "outputs": None, "scales": scales, "width": classes},
        },
    }


def _spec(reader: State) -> State:
    """Its forms keep their `file_unit`, and drop alpha, so that files are read as the reference's were."""
    return {
        **{key: reader[key] for key in ("own_model", "channels", "detail", "size")},
        **{key: reader[key] and {**reader[key], "backdrop": None} for key in ("given", "form")},
        "subfolders": "auto",
        "input_size": (),
        "transform": None,
        "takes_files": True,
        "given_type": "uint8" if reader["given_bytes"] else "float32",
        "model_range": (0.0, reader["prepared_white"]),
    }


def upgrade_stream(state: State, baseline: Reference, kept: np.ndarray | None) -> State:
    """A stall that was an alarm stays one. A scene that was only strange starts to count afresh."""
    anchor, digest, run = state["position"]
    tiles, recent = np.zeros(TILES**2, np.uint8), state["recent"]
    if recent:
        rows = _rows(recent, kept, baseline.scaler.fault_weights, baseline.scaler.shape)
        n = len(rows)
        added = {"contrast": np.zeros(n, np.float32), "tiles": np.tile(tiles, (n, 1))}
        recent = {**rows.columns, **added, "time": np.full(n, np.nan), "group": np.full(n, UNKNOWN)}
    stalled = state["change_time"] is not None and state["strange_for"] >= _SHORTEST_STALL
    evidence = {"sums": state["sums"], "began": state["began"], "earned": 1e30 * stalled}
    return {
        **{key: state[key] for key in ("time", "counted", "change_time")},
        "group": UNKNOWN if state["group"] is None else group_id(state["group"]),
        "status": "normal" if state["change_time"] is None else "changed",
        "position": {"anchor": anchor, "digest": digest, "run": run, "tiles": tiles},
        "odds": np.zeros(1),
        "evidence": [
            {
                **evidence,
                "since": state["time"] - state["strange_for"] + 1,
                "in_scene": 0,
                "in_group": 0,
                "window": np.zeros((0, 0), np.float32),
            }
        ],
        "recent": recent,
    }


def _rows(columns: Columns, kept: np.ndarray | None, weights: np.ndarray, shape: Shape) -> Table:
    rows = Table(columns).without(["score"])
    scores = fault_scores.scores(fault_scores.fault_features(rows, shape), weights)
    return rows.with_columns({"class": class_places(rows["predicted"], kept), "faults": scores})


def _fault_weights(causes: State, rows: Table, shape: Shape) -> np.ndarray:
    """Format 1 has no fault scores, and no images to learn them from. They only give its status.

    Each is the slope of its classifier's odds for one fault, between clean images and that fault's.
    """
    hidden, output, centres = causes["hidden"], causes["output"], causes["clouds"][:, 0]
    kinds = [i for i, name in enumerate(causes["looks"]) if i and name != "unfamiliar content"]
    weights = np.zeros(
        (fault_scores.fault_features(rows.take([0]), shape).shape[1] + 1, len(kinds)), "f"
    )
    for column, kind in enumerate(kinds):
        path = np.linspace(centres[0], centres[kind], 9)
        active = (path @ hidden[:-1] + hidden[-1] > 0).mean(0)
        weights[: len(hidden) - 1, column] = (
            hidden[:-1] * active @ (output[:-1, kind] - output[:-1, 0])
        )
    return weights
