"""Pickling for a user's functions and models, which the standard pickle often cannot name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dill


def reduced(build: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
    """A `__reduce__` that takes lambdas and a script's classes along, with the names that they use."""
    return _rebuilt, (build, dill.dumps(arguments, recurse=True))


def _rebuilt(build: Callable[..., Any], arguments: bytes) -> Any:
    return build(*dill.loads(arguments))
