"""What a backend hands back for a batch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Outputs(NamedTuple):
    """Channels-last arrays.

    `logits` holds (n, classes) for each head. `map` is (n, h, w, channels). `early` holds, for each
    early layer, the mean and mean square of every channel as (n, 2, channels).
    """

    logits: list[np.ndarray]
    map: np.ndarray
    early: list[np.ndarray]
    embedding: np.ndarray
