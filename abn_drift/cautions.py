"""Warnings for the user."""

from __future__ import annotations

import inspect
import warnings


class DriftWarning(UserWarning):
    """Warns that a result must be read with care, or that some input was left out."""


def caution(message: str) -> None:
    """Issue a `DriftWarning` that points at the line where the user's code called the package."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("abn_drift."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, DriftWarning, stacklevel=level)
