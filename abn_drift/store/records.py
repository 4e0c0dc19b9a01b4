"""Explicit schemas: which fields of an object are saved, and how."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..state import State


class Codec(NamedTuple):
    """Between a value and the plain values and arrays that stand for it."""

    dump: Callable[[Any], Any]
    load: Callable[..., Any]
    key: str | None = None


PLAIN = Codec(lambda value: value, lambda value: value)
TUPLE = Codec(list, tuple)


def record(cls: Callable[..., Any], *plain: str, **coded: Codec) -> Codec:
    """Only the fields that are named here are saved. `load` takes any others as keywords."""
    fields = {**dict.fromkeys(plain, PLAIN), **coded}

    def dump(value: Any) -> State:
        return {
            codec.key or name: codec.dump(getattr(value, name)) for name, codec in fields.items()
        }

    def load(state: State, **others: Any) -> Any:
        return cls(
            **{name: codec.load(state[codec.key or name]) for name, codec in fields.items()},
            **others,
        )

    return Codec(dump, load)


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else codec.dump(value),
        lambda state: None if state is None else codec.load(state),
    )


def listed(codec: Codec) -> Codec:
    return Codec(
        lambda values: [codec.dump(value) for value in values],
        lambda states: [codec.load(state) for state in states],
    )


def mapping(codec: Codec) -> Codec:
    return Codec(
        lambda values: {key: codec.dump(value) for key, value in values.items()},
        lambda states: {key: codec.load(state) for key, state in states.items()},
    )
