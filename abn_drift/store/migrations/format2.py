"""Brings what was saved in format 2 to format 3. The keys that it reads are those of the old files."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...calibration.frozen import Position
from ...diagnosis.classifier import cause_features
from ...reference.scaler import Scaler
from ...signals import picture
from ...signals.families import PICTURE, TEXTURE, TONE
from ...state import State
from ...stats.whitening import Whitening
from ...table import Columns, Table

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
        "ranks": [],
        "readings": 0.0,
    }
    for name, (exact, pooled, runs) in _SHARES.items()
}
_NEW_REFERENCE_KEYS = {
    "scaling": "scaler",
    "causes": "cause_classifier",
    "known": "fitted_digests",
    "seen": "n_seen",
}
_NEW_STREAM_KEYS = {"counted": "n_counted", "odds": "log_odds", "evidence": "states"}


def upgrade_references(state: State) -> State:
    """Return the state of a reference and its accepted conditions in format 3."""
    upgraded = _upgrade_condition(state)
    upgraded["cause_classifier"] = _with_every_input(state["causes"], state["rows"])
    scaling = state["scaling"]
    upgraded["scaler"] = {**scaling, "view": None, "novelty_scale": None}
    upgraded["rows"] = _with_readings(upgraded["rows"], scaling["whitenings"], scaling["shape"])
    upgraded["accepted"] = []
    for old in state["accepted"]:
        condition: State = {**_upgrade_condition(old), "view": None}
        whitenings = {
            name: {**whitening, "mean": old["centres"][name]}
            for name, whitening in scaling["whitenings"].items()
        }
        condition["rows"] = _with_readings(condition["rows"], whitenings, scaling["shape"])
        upgraded["accepted"].append(condition)
    return upgraded


def upgrade_fit(state: State) -> State:
    """Return the state in a save's `c_ref` in format 3."""
    return {**state, "encoder": upgrade_encoder(state["encoder"]), "keep_pictures": True}


def upgrade_encoder(state: State) -> State:
    """Return the state of an encoder in format 3."""
    spec: State = {**state["spec"], "format_1_file_unit": None}
    # In format 2, only a detector that was fitted in format 1 has a "file_unit" in its forms.
    if spec["form"]["file_unit"] is not None:
        spec["format_1_file_unit"] = spec["given"]["file_unit"] if spec["given"] else 1.0
        for key in "given", "form":
            if spec[key]:  # Such a form has no backdrop, and its reader needs none.
                spec[key] = {**spec[key], "backdrop": 1.0}
    return {**state, "spec": spec, "memory": None}


def upgrade_stream(state: State, scaler: Scaler) -> State:
    """Return the state of a stream in format 3. `scaler` is that of its first reference."""
    upgraded = _renamed(state, _NEW_STREAM_KEYS)
    # Format 2 had one record for both kinds of sequential test, and each kind gave "since" its own meaning.
    upgraded["states"] = [
        {
            **old,
            "stall_sum": old["earned"],
            "stall_began": old["since"],
            "change_time": old["since"],
        }
        for old in upgraded["states"]
    ]
    upgraded["position"] = upgrade_position(state["position"])
    whitenings = {
        name: {"mean": each.mean, "matrix": each.matrix} for name, each in scaler.whitenings.items()
    }
    upgraded["recent"] = _with_readings(state["recent"], whitenings, scaler.shape)
    return upgraded


def upgrade_position(state: State) -> State:
    """Return the state of a `Position` in format 3. It remembers no earlier digests."""
    return {**state, "earlier": Position().earlier}


def _renamed(state: State, new_keys: dict[str, str]) -> State:
    return {new_keys.get(key, key): value for key, value in state.items()}


def _with_readings(scaled: Columns, whitenings: State, shape: Sequence[int]) -> Columns:
    """Return scaled signals with the readings of the picture, which are found by undoing their whitening.

    Format 1 did not measure the texture, so the signals of a detector from then get no readings.
    """
    if TEXTURE.name not in scaled or PICTURE.name in scaled:
        return scaled
    tone, texture = (
        Whitening(**whitenings[name]).undo(scaled[name]) for name in (TONE.name, TEXTURE.name)
    )
    height, width, channels = shape
    named_tone = TONE.named(tone, (height, width, channels))
    return {**scaled, PICTURE.name: picture.readings(named_tone, texture)}


def _upgrade_condition(state: State) -> State:
    """Upgrade the fields that both the first reference and an accepted condition have."""
    upgraded = _renamed(state, _NEW_REFERENCE_KEYS)
    periods = upgraded.pop("periods")
    if periods:
        upgraded["calibration"] = {"name": "periods", "weights": _WEIGHTS, "periods": periods}
    else:  # Independent rows were all held out, and did not say so.
        upgraded["calibration"] = {
            "name": "independent",
            "weights": _WEIGHTS,
            "ignores_groups": False,
        }
        upgraded["rows"] = {**state["rows"], "held_out": np.ones(len(Table(state["rows"])), bool)}
    return upgraded


def _with_every_input(classifier: State, rows: Columns) -> State:
    """Return a classifier of causes that takes all of today's features.

    One that was fitted in format 1 knows only the leading features, and is made to ignore the others.
    """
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
