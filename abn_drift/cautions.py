"""Warnings for the user."""

from __future__ import annotations

import inspect
import warnings


class DriftWarning(UserWarning):
    """A result that needs care in the reading, or input that was left out."""


def caution(message: str) -> None:
    """Warn at the line where the user's code called the package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("abn_drift."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DriftWarning, stacklevel=level)
