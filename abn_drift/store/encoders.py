"""How a save holds an encoder and its image spec."""

from __future__ import annotations

from typing import Any

from ..images.form import Form
from ..images.preprocess import Preprocess
from ..images.spec import ImageSpec, Processor
from ..images.transform import Transform
from ..networks import network as networks
from ..signals.encoder import Encoder
from ..signals.memory import Memory
from ..state import State
from .codec import TUPLE, Codec, optional, record
from .families import FAMILIES
from .migrations.format1_files import Format1Spec

_FORM = record(
    Form, "height", "width", "channels", "channel_axis", "black", "white", "scale", "backdrop"
)


def _make_spec(format_1_file_unit: float | None, **fields: Any) -> ImageSpec:
    if format_1_file_unit is None:
        return ImageSpec(**fields)
    return Format1Spec(**fields, file_unit=format_1_file_unit)


_SPEC = record(
    _make_spec,
    *("own_model", "subfolders", "channels", "detail", "given_type", "takes_files"),
    given=optional(_FORM),
    form=_FORM,
    size=TUPLE,
    model_range=TUPLE,
    input_size=TUPLE,
)
_TRANSFORM = record(Transform, "decoder", "channels", size=TUPLE, rescaling=TUPLE)
# Labels are saved as pairs, since a user's label could be taken for a key that `pack` reserves.
_LABELS = Codec(lambda labels: list(labels.items()), dict)
_ENCODER = record(
    Encoder,
    "identity",
    "kept",
    "classes",
    families=FAMILIES,
    labels=_LABELS,
    memory=optional(record(Memory, "banks")),
)


def dump_encoder(encoder: Encoder, with_network: bool = True) -> State:
    """Return the state of an encoder, without a user's own model and functions."""
    return {
        **_ENCODER.dump(encoder),
        "spec": dump_spec(encoder.spec),
        "network": encoder.network.state() if with_network else None,
    }


def functions_of(encoder: Encoder) -> Preprocess:
    """Return the user's functions, which are saved apart from the state.

    A detector with a transform has neither of the other two functions. So the transform is saved in the
    place of `batch_function`.
    """
    transform = encoder.spec.transform
    return Preprocess(None, transform.function) if transform else encoder.spec.preprocess


def load_encoder(
    state: State, functions: Preprocess, model: Any, backend: str, device: Any
) -> Encoder:
    """Rebuild an encoder from its state, the result of `functions_of`, and any model of the user's."""
    network = networks.restore(state["network"], model, backend, device)
    return encoder_on(network, state, functions)


def encoder_on(network: networks.Network, state: State, functions: Preprocess) -> Encoder:
    """Rebuild an encoder around a network that is loaded already."""
    spec = load_spec(state["spec"], functions, network.processor)
    return _ENCODER.load(state, spec=spec, network=network)


def dump_spec(spec: ImageSpec) -> State:
    """Return the state of an image spec, without its functions and its processor.

    Its "format_1_file_unit" is None unless the detector was fitted in format 1, and so reads files as then.
    """
    return {
        **_SPEC.dump(spec),
        "transform": optional(_TRANSFORM).dump(spec.transform),
        "format_1_file_unit": spec.file_unit if isinstance(spec, Format1Spec) else None,
    }


def load_spec(state: State, functions: Preprocess, processor: Processor | None) -> ImageSpec:
    """Rebuild an image spec. A saved transform replaces both the functions and the processor."""
    others: dict[str, Any] = {"format_1_file_unit": state["format_1_file_unit"]}
    if state["transform"]:
        others["transform"] = _TRANSFORM.load(state["transform"], function=functions.batch_function)
    else:
        others |= {"preprocess": functions, "processor": processor}
    return _SPEC.load(state, **others)
