"""Pickles a user's functions and models, which the standard pickle often cannot name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dill


def reduced(build: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
    """Return a result for `__reduce__` by which an object is unpickled as `build(*arguments)`.

    The arguments are pickled by dill. So they may hold lambdas and a script's own classes, which are
    stored by value, together with the global names that they use.
    """
    return _rebuilt, (build, dill.dumps(arguments, recurse=True))


def _rebuilt(build: Callable[..., Any], arguments: bytes) -> Any:
    return build(*dill.loads(arguments))
