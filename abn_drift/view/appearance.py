"""The part of the raw signals that describes what a camera sees, in log units.

In log units a change of exposure moves every place alike, and one threshold serves all cameras.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..signals import picture, sketch
from ..signals.families import LAYOUT, SKETCH, TEXTURE, TONE
from ..signals.family import Shape
from ..signals.pixels import LEVEL_UNIT
from ..table import Table

# The columns of `Appearance.picture`. Blue and red say which way the mean colour leans.
ASPECTS = ("brightness", "blue", "red", "contrast", "saturation", "sharpness", "noise")
BRIGHTNESS = ASPECTS.index("brightness")
LIGHT = slice(3)  # The aspects that tell one light from another.
COLOUR = slice(1, 3)
SATURATION = ASPECTS.index("saturation")

_BLACK_LEVEL = 8  # In levels of 255. It is added before a logarithm, to quieten the dark.
_COLOUR_GAIN = 3  # With it, a step in colour is about as visible as the same step in brightness.


class Appearance(NamedTuple):
    """What n frames look like, as a whole and in each cell of a grid of at most 8x8.

    Attributes
    ----------
    picture : ndarray of shape (n, len(ASPECTS))
    levels : ndarray of shape (n, rows, columns)
        Each cell's log luminance, less the mean over the cells.
    detail : ndarray of shape (n, rows, columns)
        The log amplitude of each cell's fine detail, relative to its luminance.
    edges : ndarray of shape (n, height, width)
        The sketch, in which an edge of full strength is about 1.
    """

    picture: np.ndarray
    levels: np.ndarray
    detail: np.ndarray
    edges: np.ndarray

    @classmethod
    def of(cls, raw: Table, shape: Shape) -> Appearance:
        """Take the appearance from raw signals of frames with this working shape."""
        layout = LAYOUT.named(LAYOUT.of(raw), shape)
        levels = _log_level(LEVEL_UNIT * layout["means"])
        brightness = levels.mean((1, 2))
        return cls(
            picture=np.column_stack([brightness, *_other_aspects(raw, shape)]),
            levels=levels - brightness[:, None, None],
            detail=layout["energies"] - levels,
            edges=SKETCH.of(raw) / np.float32(sketch.UNIT),
        )

    def take(self, rows: np.ndarray) -> Appearance:
        """Return the appearance of some of the frames."""
        return Appearance(*(part[rows] for part in self))


def _other_aspects(raw: Table, shape: Shape) -> list[np.ndarray]:
    """Return the `ASPECTS` that follow the brightness."""
    tone = TONE.named(TONE.of(raw), shape)
    brightness, contrast, sharpness, noise = picture.readings(tone, TEXTURE.of(raw)).T[:4]
    log_brightness = _log_level(brightness)

    # A grey picture has no colour, and of many channels the first two colour planes stand for all.
    cast, colour_spread = np.zeros((2, len(raw), 2), np.float32)
    n_colours = min(tone["means"].shape[1] - 1, 2)
    cast[:, :n_colours] = LEVEL_UNIT * tone["means"][:, 1:3]
    colour_spread[:, :n_colours] = np.exp(tone["spreads"][:, 1:3])
    return [
        _COLOUR_GAIN * cast / (np.exp(log_brightness)[:, None] + _BLACK_LEVEL),
        np.log(contrast) - log_brightness,
        np.log(colour_spread.mean(1) + 0.5) - log_brightness,
        np.log(sharpness),
        np.log(noise),
    ]


def _log_level(levels: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(levels, 0) + np.float32(_BLACK_LEVEL))
