"""Readings such as brightness and sharpness, in units that a user knows, from raw `tone` and `texture`."""

from __future__ import annotations

import numpy as np

from .pixels import LEVEL_UNIT

# In the order of their columns. A grey picture lacks the last.
NAMES = ("brightness", "contrast", "sharpness", "noise", "colour_cast")
# The tests take each reading on a log scale, which turns linear under about these values.
_LINEAR_BELOW = np.array([8, 2, 0.1, 0.5, 4], np.float32)

_STEPS = (
    6  # `texture` has this many columns for each band, from the quietest blocks to the busiest.
)
_QUIET, _BUSY = slice(1, 3), slice(3, None)
_LOW_BAND, _HIGH_BAND = 0, 2


def readings(tone: dict[str, np.ndarray], texture: np.ndarray) -> np.ndarray:
    """Return the readings of n images, with a column for each of the `NAMES` that applies.

    Brightness and contrast are the mean and the standard deviation of the luminance. Noise is the
    amplitude of the finest detail in the quiet parts, and the colour cast is the distance of the mean
    colour from grey. Those four are in levels of 255. Sharpness is the ratio of the finest detail to
    the coarsest in the busy parts, which is near 0 for a blurred picture and 1 for pure noise.

    Parameters
    ----------
    tone : dict
        The named parts of the family `tone`.
    texture : ndarray of shape (n, 6 * n_bands)
    """
    bands = texture.reshape(len(texture), -1, _STEPS)
    fine, coarse = bands[:, _HIGH_BAND], bands[:, _LOW_BAND]
    columns = [
        LEVEL_UNIT * tone["means"][:, 0],
        np.exp(tone["spreads"][:, 0]),
        np.exp((fine - coarse)[:, _BUSY].mean(1)),
        np.exp(fine[:, _QUIET].mean(1)),
    ]
    colours = tone["means"][:, 1:]
    if colours.size:
        columns.append(LEVEL_UNIT * np.linalg.norm(colours, axis=1))
    return np.column_stack(columns).astype(np.float32)


def on_log_scale(values: np.ndarray) -> np.ndarray:
    """Return `readings` on a scale on which a change by some factor is alike for each of them."""
    return np.arcsinh(values / _LINEAR_BELOW[: values.shape[1]])
