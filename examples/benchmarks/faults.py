"""Faults that played no part in the design of the signals.

Lengths and places are for a width of 32 pixels, and grow with the frame. Fitting simulates faults like
those in `SIMULATED`, and none of the rest.
"""

import numpy as np
from scipy import ndimage

from abn_drift import shifts


def _bytes(x):
    return np.rint(x).clip(0, 255).astype(np.uint8)


def _scale(x):
    return max(x.shape[2] // 32, 1)


def motion_blur(x):
    return _bytes(ndimage.uniform_filter1d(x.astype("f"), 3 * _scale(x), axis=2))


def salt_and_pepper(x):
    draws = np.random.default_rng(0).random((*x.shape[:3], 1))
    return _bytes(np.where(draws < 0.005, 0, np.where(draws > 0.995, 255, x)))


def dead_column(x):
    return x * (np.arange(x.shape[2]) // _scale(x) != 17)[:, None].astype(np.uint8)


def glare_spot(x):
    rows, columns = np.mgrid[: x.shape[1], : x.shape[2]] / _scale(x)
    return _bytes(x + 50 * np.exp(-((rows - 9) ** 2 + (columns - 19) ** 2) / 8)[..., None])


def vignette(x):
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, side) for side in x.shape[1:3]), indexing="ij")
    return _bytes(x * (1 - 0.15 * (rows**2 + columns**2))[..., None])


def gamma(x):
    return _bytes(255 * (x / 255) ** 1.25)


def banding(x):
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (len(x), 1, 1, 1))
    return _bytes(x + 4 * np.sin(np.arange(x.shape[1])[:, None, None] / _scale(x) + phases))


def posterise(x):
    return x & 0xF0


def tilt(x):
    return _bytes(ndimage.rotate(x.astype("f"), 3, (1, 2), reshape=False, order=1, mode="nearest"))


def ghost(x):
    """A tenth of the previous frame lingers."""
    return _bytes(0.9 * x + 0.1 * np.roll(x, 1, 0))


def disc_defocus(x):
    disc = np.hypot(*np.mgrid[-2:3, -2:3]) <= 2
    return _bytes(ndimage.convolve(x.astype("f"), disc[None, ..., None] / disc.sum()))


def shot_noise(x):
    return _bytes(np.random.default_rng(0).poisson(x))


def haze(x):
    return _bytes(0.6 * x + 0.4 * 150)


def smudge(x):
    out = x.copy()
    out[:, 8:16, 12:20] = 0.8 * shifts.apply(x, "blur", 2)[:, 8:16, 12:20]
    return out


SIMULATED = (motion_blur, salt_and_pepper, tilt)
UNSEEN = (
    motion_blur,
    salt_and_pepper,
    dead_column,
    glare_spot,
    vignette,
    gamma,
    banding,
    posterise,
    tilt,
    ghost,
)
