"""The parts from which explicit schemas are built: which fields of an object are saved, and how."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..state import State


class Codec(NamedTuple):
    """Converts between a value and the plain values and arrays that stand for it in a save."""

    dump: Callable[[Any], Any]
    load: Callable[..., Any]


PLAIN = Codec(lambda value: value, lambda value: value)
TUPLE = Codec(list, tuple)


def record(cls: Callable[..., Any], *plain: str, **coded: Codec) -> Codec:
    """Return the codec of a class, which saves each field that is named here under its own name.

    The fields in `plain` are saved as they are, and those in `coded` by their own codecs. The codec's
    `load` takes any fields that are not saved as keywords.
    """
    fields = {**dict.fromkeys(plain, PLAIN), **coded}

    def dump(value: Any) -> State:
        return {name: codec.dump(getattr(value, name)) for name, codec in fields.items()}

    def load(state: State, **unsaved: Any) -> Any:
        saved = {name: codec.load(state[name]) for name, codec in fields.items()}
        return cls(**saved, **unsaved)

    return Codec(dump, load)


def optional(codec: Codec) -> Codec:
    """Return the codec of a value that may also be None."""
    return Codec(
        lambda value: None if value is None else codec.dump(value),
        lambda state: None if state is None else codec.load(state),
    )


def listed(codec: Codec) -> Codec:
    """Return the codec of a list, given that of its items."""
    return Codec(
        lambda values: [codec.dump(value) for value in values],
        lambda states: [codec.load(state) for state in states],
    )


def mapping(codec: Codec) -> Codec:
    """Return the codec of a dictionary whose keys are strings, given that of its values."""
    return Codec(
        lambda values: {key: codec.dump(value) for key, value in values.items()},
        lambda states: {key: codec.load(state) for key, state in states.items()},
    )
