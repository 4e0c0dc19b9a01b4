"""Checks of a user's arguments."""

from __future__ import annotations

from numbers import Integral
from typing import Any


def require(holds: Any, expected: str, got: Any) -> None:
    """Raise a `ValueError` that says what was expected and what came, unless a condition holds."""
    if not holds:
        raise ValueError(f"Expected {expected}, got {got!r}.")


def is_count(value: Any, least: int = 1) -> bool:
    """Return whether a value is a whole number of at least `least`."""
    return isinstance(value, Integral) and int(value) >= least
