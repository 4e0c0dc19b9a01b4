"""How a save holds an encoder and its image spec.

Each saved form has a "file_unit". It is None, unless the detector was fitted in format 1. Such a
detector loads with a `Format1Spec`, and its forms have no "backdrop".
"""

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
from .families import FAMILIES
from .format1_files import Format1Spec
from .records import TUPLE, Codec, added, optional, record

_FORM_FIELDS = ("height", "width", "channels", "channel_axis", "black", "white", "scale")
_SPEC_FIELDS = ("own_model", "subfolders", "channels", "detail", "given_type", "takes_files")


def _spec_codec(cls: type[ImageSpec], form: Codec) -> Codec:
    return record(
        cls,
        *_SPEC_FIELDS,
        given=optional(form),
        form=form,
        size=TUPLE,
        model_range=TUPLE,
        input_size=TUPLE,
    )


SPEC = _spec_codec(ImageSpec, record(Form, *_FORM_FIELDS, "backdrop"))
FORMAT_1_SPEC = _spec_codec(Format1Spec, record(Form, *_FORM_FIELDS))
TRANSFORM = record(Transform, "decoder", "channels", size=TUPLE, rescaling=TUPLE)
# Labels are saved as pairs, since a user's label could be taken for one of the packing's own keys.
LABELS = Codec(lambda labels: list(labels.items()), dict)
ENCODER = record(
    Encoder,
    "identity",
    "kept",
    "classes",
    families=FAMILIES,
    labels=LABELS,
    memory=added(optional(record(Memory, "banks"))),
)


def dump_encoder(encoder: Encoder, with_network: bool = True) -> State:
    """Return the state of an encoder, without a user's own model and functions."""
    return {
        **ENCODER.dump(encoder),
        "spec": dump_spec(encoder.spec),
        "network": encoder.network.state() if with_network else None,
    }


def functions_of(encoder: Encoder) -> Preprocess:
    """Return the user's functions, which are saved apart from the state.

    A transform never comes with the other two functions, and takes the place of `batch_function`.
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
    return ENCODER.load(state, spec=spec, network=network)


def dump_spec(spec: ImageSpec) -> State:
    """Return the state of an image spec, without its functions and its processor."""
    if isinstance(spec, Format1Spec):
        state = FORMAT_1_SPEC.dump(spec)
        extras = {
            "given": {"backdrop": None, "file_unit": spec.given_file_unit},
            "form": {"backdrop": None, "file_unit": spec.form_file_unit},
        }
    else:
        state = SPEC.dump(spec)
        extras = {"given": {"file_unit": None}, "form": {"file_unit": None}}
    for key, extra in extras.items():
        if state[key] is not None:
            state[key].update(extra)
    return {**state, "transform": optional(TRANSFORM).dump(spec.transform)}


def load_spec(state: State, functions: Preprocess, processor: Processor | None) -> ImageSpec:
    """Rebuild an image spec. A saved transform replaces both the functions and the processor."""
    unsaved: dict[str, Any]
    if state["transform"]:
        unsaved = {
            "transform": TRANSFORM.load(state["transform"], function=functions.batch_function)
        }
    else:
        unsaved = {"preprocess": functions, "processor": processor}
    if state["form"]["file_unit"] is None:
        return SPEC.load(state, **unsaved)
    return FORMAT_1_SPEC.load(
        state,
        given_file_unit=state["given"]["file_unit"] if state["given"] else 1.0,
        form_file_unit=state["form"]["file_unit"],
        **unsaved,
    )
