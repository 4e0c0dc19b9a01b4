"""Explicit schemas: which fields of an object are saved, under which keys, and how."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..state import State


class Codec(NamedTuple):
    """Converts between a value and the plain values and arrays that stand for it in a save.

    As a field of a `record`, it is saved under `key`, which by default is the field's name. If it
    `may_be_absent`, a state that lacks that key gives the field its default.
    """

    dump: Callable[[Any], Any]
    load: Callable[..., Any]
    key: str | None = None
    may_be_absent: bool = False


PLAIN = Codec(lambda value: value, lambda value: value)
TUPLE = Codec(list, tuple)


def record(cls: Callable[..., Any], *plain: str, **coded: Codec) -> Codec:
    """Return the codec of a class, which saves only the fields that are named here.

    Those in `plain` are saved as they are. The codec's `load` takes any other fields as keywords.
    """
    fields = {**dict.fromkeys(plain, PLAIN), **coded}

    def dump(value: Any) -> State:
        return {
            codec.key or name: codec.dump(getattr(value, name)) for name, codec in fields.items()
        }

    def load(state: State, **others: Any) -> Any:
        saved = {
            name: codec.load(state[codec.key or name])
            for name, codec in fields.items()
            if (codec.key or name) in state or not codec.may_be_absent
        }
        return cls(**saved, **others)

    return Codec(dump, load)


def saved_as(key: str, codec: Codec = PLAIN) -> Codec:
    """Return the codec for a field that is saved under another key, so a rename needs no migration."""
    return codec._replace(key=key)


def added(codec: Codec = PLAIN) -> Codec:
    """Return the codec for a field that earlier saves lack, and whose default says what they did."""
    return codec._replace(may_be_absent=True)


def optional(codec: Codec) -> Codec:
    """Return the codec of a value that may be None."""
    return Codec(
        lambda value: None if value is None else codec.dump(value),
        lambda state: None if state is None else codec.load(state),
    )


def listed(codec: Codec) -> Codec:
    """Return the codec of a list of such values."""
    return Codec(
        lambda values: [codec.dump(value) for value in values],
        lambda states: [codec.load(state) for state in states],
    )


def mapping(codec: Codec) -> Codec:
    """Return the codec of a dictionary from texts to such values."""
    return Codec(
        lambda values: {key: codec.dump(value) for key, value in values.items()},
        lambda states: {key: codec.load(state) for key, state in states.items()},
    )
