"""Faults beside those of `abn_drift.shifts`.

Lengths and places are for a width of 32 pixels, and grow with the frame. The fault scores are fitted on
faults like those in `SIMULATED`, and on none of the rest. But `OTHER` shaped the causes and the filter for
glare, so those are no held-out test. `held_out_faults.py` has faults that are.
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


def _blobs(x, count, radius):
    """Return a mask within 0-1 of soft spots at fixed places."""
    places = np.random.default_rng(count).uniform(0.1, 0.9, (count, 2)) * x.shape[1:3]
    apart = np.linalg.norm(np.moveaxis(np.indices(x.shape[1:3]), 0, 2)[:, :, None] - places, axis=3)
    return np.exp(-((apart / (radius * _scale(x))) ** 4)).max(2, keepdims=True)


def skew(x):
    """A rolling shutter on a shaking mast."""
    rows = np.arange(x.shape[1])[:, None]
    columns = np.arange(x.shape[2]) + np.rint(0.05 * (rows - x.shape[1] / 2)).astype(int)
    return x[:, rows, columns.clip(0, x.shape[2] - 1)]


def raindrops(x):
    drops = _blobs(x, 25, 0.9)
    return _bytes(x + drops * (ndimage.uniform_filter(x[:, ::-1] * 1.0, (0, 5, 5, 0)) - x) * 0.6)


def dust(x):
    return _bytes(x * (1 - 0.5 * _blobs(x, 4, 0.6)))


def combing(x):
    """Every other line is of the last frame."""
    out = x.copy()
    out[:, ::2] = np.roll(x, (1, 2), (0, 2))[:, ::2]
    return out


def overflow(x):
    """The brightest values wrap round."""
    return np.where(x > np.quantile(x[:, ::4, ::4], 0.97), 0, x).astype(np.uint8)


def blotches(x):
    """Coarse noise in the colours alone."""
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=x.shape), (0, 3, 3, 0))
    return _bytes(x + 70 * (noise - noise.mean(3, keepdims=True)))


def double_image(x):
    return _bytes(0.5 * x + 0.5 * np.roll(x, (2, 2), (1, 2)))


def soft_edges(x):
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, side) for side in x.shape[1:3]), indexing="ij")
    outer = (rows**2 + columns**2).clip(0, 1)[..., None]
    return _bytes(x + outer * (ndimage.gaussian_filter(x * 1.0, (0, 2, 2, 0)) - x))


def lost_blocks(x):
    blocks = len(x), x.shape[1] // 16 + 1, x.shape[2] // 16 + 1
    lost = np.random.default_rng(0).random(blocks) < 0.03
    lost = lost.repeat(16, 1).repeat(16, 2)[:, : x.shape[1], : x.shape[2], None]
    return np.where(lost, np.uint8([0, 135, 0]), x)


def watermark(x):
    rows, columns = np.mgrid[: x.shape[1], : x.shape[2]] // max(_scale(x) // 4, 1)
    letters = np.random.default_rng(0).random(x.shape[1:3])[rows, columns] < 0.4
    inside = (np.abs(rows - rows.mean()) < 4) & (np.abs(columns - columns.mean()) < 35)
    return _bytes(x + 0.7 * (letters & inside)[..., None] * (255.0 - x))


# Faults that no cause is named after, each with the causes that would lead a user to it. Those were listed
# before any was tried.
UNNAMED = {
    skew: ("geometry",),
    raindrops: ("local obstruction", "haze"),
    dust: ("local obstruction",),
    combing: ("compression", "noise"),
    overflow: ("brightness", "contrast", "colour"),
    blotches: ("noise", "colour"),
    double_image: ("blur", "geometry"),
    soft_edges: ("blur", "haze"),
    lost_blocks: ("compression", "local obstruction"),
    watermark: ("local obstruction",),
}
SIMULATED = (motion_blur, salt_and_pepper, tilt)
OTHER = (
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


def marked(fault):
    """Return a fault's title, with a star if fitting simulates faults like it."""
    title = fault.__name__.replace("_", " ")
    return f"{title}*" if fault in SIMULATED else title
