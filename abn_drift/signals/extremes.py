"""Keeps the values of a network that has overflowed within bounds."""

from __future__ import annotations

import numpy as np

_EXTREME = 1e6  # It is far beyond any usual value.


def finite(x: np.ndarray) -> np.ndarray:
    """Clip a network's outputs, and replace NaN by the upper limit.

    Pixels far out of range can overflow a network. That must read as extreme, not as missing.
    """
    return np.maximum(np.fmin(x, np.float32(_EXTREME)), np.float32(-_EXTREME))
