"""Faults that played no part in the design of the signals.

Lengths and places are for a width of 32 pixels, and grow with the frame. The fault scores are fitted on
faults like those in `SIMULATED`, and none of the rest. `UNSEEN` did play a part in the design of the causes,
and `UNNAMED` did not.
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


def fringes(x):
    """The colours no longer focus on one place."""
    step = max(_scale(x) // 4, 1)
    return np.stack([np.roll(x[..., c], step * (c - 1), 2) for c in range(3)], 3)


def barrel(x):
    centre = (np.array(x.shape[1:3])[:, None, None] - 1) / 2
    offsets = np.indices(x.shape[1:3]) - centre
    rows, columns = np.rint(
        centre + offsets * (1 - 0.06 * np.square(offsets / centre).sum(0))
    ).astype(int)
    return x[:, rows, columns]


def pixelated(x):
    rows, columns = (np.arange(side) // 3 * 3 for side in x.shape[1:3])
    return x[:, rows][:, :, columns]


def cobweb(x):
    rows, columns = np.mgrid[: x.shape[1], : x.shape[2]] / _scale(x)
    threads = (
        np.abs(np.sin(9 * np.arctan2(rows + 2, columns - 6))) * np.hypot(rows + 2, columns - 6)
        < 1.2
    )
    return _bytes(x + 0.5 * ndimage.gaussian_filter(threads * 1.0, 1)[..., None] * (230.0 - x))


def hot_pixels(x):
    return np.where(np.random.default_rng(0).random(x.shape[1:]) < 0.001, 255, x).astype(np.uint8)


def cut_short(x):
    """The file's last lines never came."""
    return np.where(np.arange(x.shape[1])[:, None, None] < 0.85 * x.shape[1], x, 128).astype(
        np.uint8
    )


def flare(x):
    rows, columns = np.mgrid[: x.shape[1], : x.shape[2]] / _scale(x)
    return _bytes(x + np.exp(-((rows + columns - 26) ** 2) / 10)[..., None] * [70, 55, 30])


def dithered(x):
    pattern = np.tile([[0, 2], [3, 1]], x.shape[1:3])[: x.shape[1], : x.shape[2], None]
    return _bytes((x + 8.0 * pattern + 4) // 32 * 32)


def denoised(x):
    def middle(x, axis):
        a, b = np.roll(x, 1, axis), np.roll(x, -1, axis)
        return np.clip(x, np.minimum(a, b), np.maximum(a, b))

    return middle(middle(x, 1), 2)


def infrared(x):
    """The filter is stuck open, so leaves and other dark things turn pink."""
    return _bytes(x + (255.0 - x[..., 1:2]) * np.float32([0.2, 0.05, 0.12]))


# With the causes that would lead a user to each. They were listed before any was tried.
UNNAMED = {
    fringes: ("colour", "blur"),
    barrel: ("geometry",),
    pixelated: ("compression", "blur"),
    cobweb: ("local obstruction", "haze"),
    hot_pixels: ("noise",),
    cut_short: ("local obstruction",),
    flare: ("local obstruction", "haze", "brightness"),
    dithered: ("noise", "compression"),
    denoised: ("blur", "compression"),
    infrared: ("colour",),
}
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
