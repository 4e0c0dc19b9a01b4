"""Brings references that were saved in format 2 to format 3. The keys here are those of the old files."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..calibration.scenes import Position
from ..diagnosis.classifier import cause_features
from ..signals import picture
from ..signals.families import PICTURE, TEXTURE, TONE
from ..state import State
from ..stats.whitening import Whitening
from ..table import Columns, Table

# Format 2 did not record the weights of its tests, and these are the ones that it had. For each family:
# its shares of the exact tests, its pooled statistics, and its share against periods.
_SHARES: dict[str, tuple[dict[str, float], list[str], float]] = {
    "attention": ({"ks": 0.015}, [], 0.01),
    "perception": ({"ks": 0.015}, [], 0.01),
    "attention_map": ({"ks": 0.015}, [], 0.01),
    "classes": ({"counts": 0.19}, ["peak"], 0.03),
    "labels": ({"ks": 0.05}, ["sum", "peak"], 0.03),
    "boxes": ({"ks": 0.1}, ["sum", "peak"], 0.04),
    "masks": ({"ks": 0.1}, ["sum", "peak"], 0.04),
    "outputs": ({"ks": 0.1}, ["sum", "peak"], 0.04),
    "embedding": ({"ks": 0.01}, ["sum"], 0.02),
    "layers": ({"ks": 0.015}, ["sum"], 0.02),
    "attended": ({"ks": 0.02}, ["sum"], 0.01),
    "spectrum": ({"ks": 0.02}, ["sum"], 0.04),
    "tone": ({"ks": 0.01}, ["sum"], 0.04),
    "layout": ({"ks": 0.02}, ["sum", "peak"], 0.05),
    "marks": ({"ks": 0.02}, ["peak"], 0.04),
    "detail": ({"ks": 0.02}, ["sum"], 0.04),
    "vectors": ({"ks": 0.015}, ["sum"], 0.03),
    "outliers": ({"tail": 0.05, "extreme": 0.10}, [], 0.02),
    "faults": ({"ks": 0.03, "tail": 0.09}, [], 0.55),
    "patches": ({}, [], 0.17),
    "moves": ({}, [], 0.01),
}
_WEIGHTS = {
    name: {
        "exact": exact,
        "pooled": dict.fromkeys(pooled, 0.065),
        "runs": runs,
        "tail_degrees": {"faults": 60, "patches": 10}.get(name, 20),
        "min_scale": 0.12 if name == "moves" else 0.0,
    }
    for name, (exact, pooled, runs) in _SHARES.items()
}
_RENAMED = {
    "scaling": "scaler",
    "causes": "cause_classifier",
    "known": "fitted_digests",
    "seen": "n_seen",
}


def upgrade_references(state: State) -> State:
    """Return the state of a reference and its accepted conditions in format 3."""
    upgraded = _upgrade_condition(state)
    upgraded["cause_classifier"] = _with_every_input(state["causes"], state["rows"])
    scaling = state["scaling"]
    upgraded["scaler"] = {**scaling, "view": None}
    upgraded["rows"] = with_readings(upgraded["rows"], scaling["whitenings"], scaling["shape"])
    upgraded["accepted"] = []
    for old in state["accepted"]:
        condition: State = {**_upgrade_condition(old), "view": None}
        whitenings = {
            name: {**whitening, "mean": old["centres"][name]}
            for name, whitening in scaling["whitenings"].items()
        }
        condition["rows"] = with_readings(condition["rows"], whitenings, scaling["shape"])
        upgraded["accepted"].append(condition)
    return upgraded


def upgrade_position(state: State) -> State:
    """Return the state of a stream's position, of any format, with the digests that format 2 lacks."""
    return {"earlier": Position().earlier, **state}


def with_readings(scaled: Columns, whitenings: State, shape: Sequence[int]) -> Columns:
    """Return scaled signals with the readings of the picture, which undoing their whitening gives.

    Format 1 did not measure the texture, so what comes from it has no readings.
    """
    if TEXTURE.name not in scaled or PICTURE.name in scaled:
        return scaled
    tone, texture = (
        Whitening(**whitenings[name]).undo(scaled[name]) for name in (TONE.name, TEXTURE.name)
    )
    height, width, channels = shape
    return {
        **scaled,
        PICTURE.name: picture.readings(TONE.named(tone, (height, width, channels)), texture),
    }


def _upgrade_condition(state: State) -> State:
    upgraded = {_RENAMED.get(key, key): value for key, value in state.items()}
    periods = upgraded.pop("periods")
    if periods:
        upgraded["calibration"] = {"name": "periods", "weights": _WEIGHTS, "periods": periods}
    else:  # Independent rows were all held out, and did not say so.
        upgraded["calibration"] = {"name": "independent", "weights": _WEIGHTS}
        upgraded["rows"] = {**state["rows"], "held_out": np.ones(len(Table(state["rows"])), bool)}
    return upgraded


def _with_every_input(classifier: State, rows: Columns) -> State:
    """A classifier from format 1 knows only the first of the features. Let it ignore the others."""
    n_features = cause_features(Table(rows).take([0]), tuple(classifier["shape"])).shape[1]
    n_known = len(classifier["hidden"]) - 1
    if n_known == n_features:
        return classifier
    before_intercept = [n_known] * (n_features - n_known)
    centres, spreads = np.moveaxis(classifier["extents"], 1, 0)
    # A distance is a mean over the features, so the known ones must count for the ignored ones too.
    spreads = spreads * np.sqrt(n_known / n_features)
    return {
        **classifier,
        "hidden": np.insert(classifier["hidden"], before_intercept, 0, axis=0),
        "sizes": np.insert(classifier["sizes"], before_intercept, 0, axis=1),
        "extents": np.stack(
            [
                np.insert(centres, before_intercept, 0, axis=1),
                np.insert(spreads, before_intercept, np.inf, axis=1),
            ],
            axis=1,
        ),
    }
