"""Brings what was saved in format 1 to format 2. The keys here are those of the old files."""

from __future__ import annotations

import numpy as np

from ...diagnosis import fault_scores
from ...images.context import group_id
from ...images.labels import UNKNOWN
from ...images.names import time_in
from ...reference.reference import Reference
from ...signals.family import Shape
from ...signals.identity import TILES
from ...signals.tasks import class_places
from ...state import State
from ...table import Columns, Table

_SHORTEST_STALL = 50  # Format 1 took no shorter streak of strange repeated frames for a stall.
_STALL_SUM_OF_ALARM = 1e30  # This is above the threshold for any `ert`.
# Format 1 allowed any number of repeats of a frame that its reference repeats, and never called it frozen.
_UNLIMITED_REPEATS = 2**60
_PATH_POINTS = 9  # A slope is averaged over so many points between two centres.


def upgrade_detector(reference: State, fitted: State, digest: str) -> tuple[State, State]:
    """Return the states in a format-1 save's `x_ref` and `c_ref` as format 2 holds them.

    The result is a reference of independent images, which tests the families that it did before.
    """
    stream = None
    if fitted["own"]:
        stream = dict(fitted["own"])
        stream["alarms"] = [stream.pop("alarm")]
    return _reference(reference, fitted), {
        "encoder": _encoder(fitted["monitor"], digest),
        "stream": stream,
        "assumption": None,
        "archive": None,
        **{key: fitted[key] for key in ("canary", "seed", "device", "data_type")},
    }


def _reference(reference: State, fitted: State) -> State:
    monitor = fitted["monitor"]
    causes = fitted["causes"]
    extractor = monitor["extractor"]
    shape = (*extractor["reader"]["size"], extractor["reader"]["channels"])
    weights = _fault_weights(causes, Table(reference["rows"]), shape)
    rows = _rows(reference["rows"], extractor["kept"], weights, shape).without(["group"])
    # Format 1 took any subfolders for classes, and did not record that. Labels that are dates reveal it.
    has_dates_as_labels = any(np.isfinite(time_in(text).time) for text, _ in extractor["labels"])
    return {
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
        "scenes": _scenes(monitor["scenes"]),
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
        "guessed_labels": has_dates_as_labels,
    }


def _scenes(scenes: State) -> State:
    return {
        "near": scenes["near"],
        "spread": scenes["contrast"],
        "featureless": -1.0,
        "copy_radius": None,
        "has_copies": False,
        "frozen_run": scenes["frozen_run"],
        "by_tiles": False,
        "repeats": scenes["repeats"],
        "repeat_counts": np.full(len(scenes["repeats"]), _UNLIMITED_REPEATS, np.int64),
    }


def _encoder(monitor: State, digest: str) -> State:
    extractor = monitor["extractor"]
    measured = ["attention", "perception", "attention_map", *extractor["whitenings"]]
    return {
        "identity": digest[:16],
        "kept": extractor["kept"],
        "classes": monitor["classes"],
        "families": [[name, 1] for name in measured],
        "labels": extractor["labels"],
        "spec": _spec(extractor["reader"]),
        "network": _network(extractor["network"], len(monitor["classes"])),
    }


def _network(network: State, n_classes: int) -> State:
    """Return a network's state. The built-in one's is unchanged, and a user's model is a classifier."""
    if "plan" not in network:
        return network
    plan = network["plan"]
    named = network["named"]
    scales = ["probabilities" if flag else "logits" for flag in plan["probabilities"]]
    form = {key: plan["form"][key] for key in ("height", "width", "channels", "channel_axis")}
    return {
        "named": {**named, "loader": "AutoModelForImageClassification"} if named else None,
        "plan": {
            "activation_only": True,
            **{key: plan[key] for key in ("taps", "branch", "weights") if key in plan},
            "feeding": {**form, "fewest": 1 if named else 2},
            "head": {
                "task": "classification",
                "outputs": None,
                "scales": scales,
                "width": n_classes,
            },
        },
    }


def _spec(reader: State) -> State:
    """Return an image spec's state. Its forms keep their `file_unit`, so files are read as they were."""
    forms = {
        key: {**reader[key], "backdrop": None} if reader[key] else None for key in ("given", "form")
    }
    return {
        **{key: reader[key] for key in ("own_model", "channels", "detail", "size")},
        **forms,
        "subfolders": "auto",
        "input_size": (),
        "transform": None,
        "takes_files": True,
        "given_type": "uint8" if reader["given_bytes"] else "float32",
        "model_range": (0.0, reader["prepared_white"]),
    }


def upgrade_stream(state: State, reference: Reference, kept: np.ndarray | None) -> State:
    """Return the state of a format-1 stream as format 2 holds it. `kept` is its `Encoder.kept`.

    A stall that had raised an alarm stays an alarm. One that had not yet done so starts to count afresh.
    """
    anchor, digest, run = state["position"]
    tiles = np.zeros(TILES**2, np.uint8)
    has_alarm = state["change_time"] is not None
    is_stalled = has_alarm and state["strange_for"] >= _SHORTEST_STALL
    test_state = {
        "sums": state["sums"],
        "began": state["began"],
        "earned": _STALL_SUM_OF_ALARM if is_stalled else 0.0,
        "since": state["time"] - state["strange_for"] + 1,
    }
    return {
        **{key: state[key] for key in ("time", "counted", "change_time")},
        "group": UNKNOWN if state["group"] is None else group_id(state["group"]),
        "status": "changed" if has_alarm else "normal",
        "position": {"anchor": anchor, "digest": digest, "run": run, "tiles": tiles},
        "odds": np.zeros(1),
        "evidence": [test_state],
        "recent": _recent(state["recent"], reference, kept) if state["recent"] else {},
    }


def _recent(columns: Columns, reference: Reference, kept: np.ndarray | None) -> Columns:
    """Return the signals of a stream's recent frames, with blanks for what format 1 did not measure."""
    rows = _rows(columns, kept, reference.scaler.fault_weights, reference.scaler.shape)
    return {
        **rows.columns,
        "contrast": np.zeros(len(rows), np.float32),
        "tiles": np.zeros((len(rows), TILES**2), np.uint8),
        "time": np.full(len(rows), np.nan),
        "group": np.full(len(rows), UNKNOWN),
    }


def _rows(columns: Columns, kept: np.ndarray | None, weights: np.ndarray, shape: Shape) -> Table:
    """Return scaled signals with the two columns that format 2 added: the class and the fault scores."""
    rows = Table(columns).without(["score"])
    scores = fault_scores.scores(fault_scores.fault_features(rows, shape), weights)
    return rows.with_columns({"class": class_places(rows["predicted"], kept), "faults": scores})


def _fault_weights(causes: State, rows: Table, shape: Shape) -> np.ndarray:
    """Return weights of fault scores, of shape (n_features + 1, n_faults), from a classifier of causes.

    Format 1 has no fault scores, and no images to learn them from. So each is the mean slope of the
    classifier's log odds for one fault, on the line from clean images to that fault's. They are not
    tested, and only serve the status.
    """
    hidden_weights, hidden_bias = causes["hidden"][:-1], causes["hidden"][-1]
    output_weights = causes["output"][:-1]
    centres = causes["clouds"][:, 0]
    clean = 0  # The index of the classifier's first kind.
    faults = [
        kind
        for kind, name in enumerate(causes["looks"])
        if kind != clean and name != "unfamiliar content"
    ]
    n_features = fault_scores.fault_features(rows.take([0]), shape).shape[1]
    weights = np.zeros((n_features + 1, len(faults)), np.float32)
    for column, kind in enumerate(faults):
        path = np.linspace(centres[clean], centres[kind], _PATH_POINTS)
        share_active = (path @ hidden_weights + hidden_bias > 0).mean(0)
        contrast = output_weights[:, kind] - output_weights[:, clean]
        weights[: len(hidden_weights), column] = hidden_weights * share_active @ contrast
    return weights
