"""How a save holds an encoder and its image spec."""

from __future__ import annotations

from typing import Any

from ..images.form import Form
from ..images.preprocess import Preprocess
from ..images.spec import ImageSpec
from ..images.transform import Transform
from ..networks import network as networks
from ..signals.encoder import Encoder
from ..state import State
from .families import FAMILIES
from .records import TUPLE, Codec, optional, record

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
