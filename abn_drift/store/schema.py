"""Save format 2. docs/saving.md describes it, and `migration` brings earlier formats to it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..calibration.periods import Periods
from ..calibration.scenes import Position, Scenes
from ..diagnosis.classifier import CauseClassifier
from ..images.form import Form
from ..images.preprocess import Preprocess
from ..images.spec import ImageSpec
from ..images.transform import Transform
from ..networks import network as networks
from ..online.alarms import Evidence
from ..reference.reference import Reference
from ..reference.reference_set import ReferenceSet
from ..reference.scaler import Scaler
from ..signals import families
from ..signals.encoder import Encoder
from ..signals.table import Signals
from ..state import State
from ..stats.sequential import Alarm
from ..stats.whitening import Whitening
from ..table import Table
from .records import TUPLE, Codec, listed, mapping, optional, record

FORMAT = 2


def _families(saved: Sequence[Sequence[Any]]) -> list[families.Family]:
    for name, version in saved:
        if name not in families.FAMILIES or families.FAMILIES[name].version != version:
            raise ValueError(
                f"Expected families that this release computes, got version {version} of {name!r}. "
                "Upgrade abn-drift."
            )
    return [families.FAMILIES[name] for name, _ in saved]


FAMILIES = Codec(lambda each: [[family.name, family.version] for family in each], _families)
TABLE = Codec(lambda table: table.columns, Table)
FORM = record(
    Form,
    *("height", "width", "channels", "channel_axis", "black", "white", "scale"),
    *("backdrop", "file_unit"),
)
SPEC = record(
    ImageSpec,
    "own_model",
    "subfolders",
    "channels",
    "detail",
    "given_type",
    "takes_files",
    given=optional(FORM),
    form=FORM,
    size=TUPLE,
    model_range=TUPLE,
    input_size=TUPLE,
)
TRANSFORM = record(Transform, "decoder", "channels", size=TUPLE, rescaling=TUPLE)
# Pairs, since a user's label could be taken for one of the packing's own keys.
LABELS = Codec(lambda labels: list(labels.items()), dict)
ENCODER = record(Encoder, "identity", "kept", "classes", families=FAMILIES, labels=LABELS)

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


def dump_encoder(encoder: Encoder, with_network: bool = True) -> State:
    """All but a user's own model and functions."""
    transform = encoder.spec.transform
    spec = {**SPEC.dump(encoder.spec), "transform": transform and TRANSFORM.dump(transform)}
    return {
        **ENCODER.dump(encoder),
        "spec": spec,
        "network": encoder.network.state() if with_network else None,
    }


def functions_of(encoder: Encoder) -> Preprocess:
    """A transform comes with neither of the other functions, and travels in the place of the second."""
    transform = encoder.spec.transform
    return Preprocess(None, transform.function) if transform else encoder.spec.preprocess


def load_encoder(
    state: State, functions: Preprocess, model: Any, backend: str, device: Any
) -> Encoder:
    return encoder_on(networks.restore(state["network"], model, backend, device), state, functions)


def encoder_on(network: networks.Network, state: State, functions: Preprocess) -> Encoder:
    transform = None
    if saved := state["spec"]["transform"]:
        transform = TRANSFORM.load(saved, function=functions.batch_function)
    spec = SPEC.load(
        state["spec"],
        preprocess=Preprocess() if transform else functions,
        transform=transform,
        processor=None if transform else network.processor,
    )
    return ENCODER.load(state, spec=spec, network=network)
