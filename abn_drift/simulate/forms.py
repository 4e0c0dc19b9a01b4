"""The forms that faults of a camera take.

Each function takes float32 images of shape (n, height, width, channels) on a 0-255 scale, a strength
and a random generator, and returns new images of the same shape. The caller clips them. The ranges
that are drawn from within a function only describe how varied that fault is.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..images.resize import resize
from .sampling import Rng, log_uniform, smooth_field

_LINE_REACH = 2.2  # Half the length of a motion blur, in units of its strength.
_IMPULSE_SIZE = 250  # The standard deviation of one impulse, in levels: most end black or white.


class Warp(NamedTuple):
    """The bounds of a random affine map. Each image gets a map of its own, drawn uniformly within them.

    Attributes
    ----------
    rotation : float
        The largest turn either way, in degrees.
    shift : float
        The largest move along each axis, as a fraction of the frame's side.
    shear : float
        The largest shear either way, in degrees.
    zoom : float
        The largest change of scale along each axis, as a fraction.
    flip_horizontal, flip_vertical : bool
        Whether about half of the images are mirrored that way.
    """

    rotation: float = 0.0
    shift: float = 0.0
    shear: float = 0.0
    zoom: float = 0.0
    flip_horizontal: bool = False
    flip_vertical: bool = False


# Focus


def gaussian_blur(x: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    """Blur as a lens that is out of focus does. `sigma` is in pixels."""
    return ndimage.gaussian_filter(x, (0, sigma, sigma, 0))


def motion_blur(x: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    """Blur along one direction, over about `sigma` pixels each way."""
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    distances = np.linspace(-_LINE_REACH, _LINE_REACH, 25) * sigma
    radius = int(_LINE_REACH * sigma) + 1
    rows = np.rint(radius + distances * np.sin(angle)).astype(int)
    columns = np.rint(radius + distances * np.cos(angle)).astype(int)
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1))
    np.add.at(kernel, (rows, columns), 1 / len(distances))
    return ndimage.convolve(x, kernel[None, ..., None])


def unsharp_mask(x: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    """Sharpen, by adding back what a blur of `sigma` pixels removes."""
    return 2 * x - gaussian_blur(x, sigma, rng)


# Noise


def gaussian_noise(x: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    """Add noise with a standard deviation of `sigma` levels."""
    return x + sigma * rng.standard_normal(x.shape, np.float32)


def impulse_noise(x: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    """Add about as much noise as `gaussian_noise` does, but to a few pixels only."""
    noise = np.zeros((*x.shape[:3], rng.choice([1, x.shape[3]])), np.float32)
    share = np.clip((sigma / 150) ** 2, 0.003, 0.3)
    hit = rng.integers(noise.size, size=rng.binomial(noise.size, share))
    noise.flat[hit] = _IMPULSE_SIZE * rng.standard_normal(len(hit), np.float32)
    return x + noise


# Brightness and contrast


def offset(x: np.ndarray, levels: float, rng: Rng) -> np.ndarray:
    """Add the same number of levels to every value."""
    return x + levels


def gain(x: np.ndarray, factor: float, rng: Rng) -> np.ndarray:
    """Multiply every value, as another exposure does."""
    return x * factor


def tone_curve(x: np.ndarray, levels: float, rng: Rng) -> np.ndarray:
    """Move middle grey by `levels`, through a random mix of gain, offset and gamma."""
    by_gain, by_offset, by_gamma = levels * rng.dirichlet([0.7] * 3).astype(np.float32)
    gamma = np.float32(-np.log2(0.5 + 0.7 * by_gamma / 255))
    curved = 255 * (x.clip(0) / 255) ** gamma
    return curved * np.float32(1 + by_gain / 128) + np.float32(by_offset)


def contrast(x: np.ndarray, factor: float, rng: Rng) -> np.ndarray:
    """Multiply each value's distance from its image's mean."""
    return factor * x + (1 - factor) * x.mean((1, 2, 3), keepdims=True)


# Haze


def veil(x: np.ndarray, clear_share: float, rng: Rng) -> np.ndarray:
    """Replace all but a share of the light with scattered light of the scene's own colour."""
    return clear_share * x + (1 - clear_share) * _mean_colour(x)


def bright_veil(x: np.ndarray, clear_share: float, rng: Rng) -> np.ndarray:
    """Do as `veil` does, with light from a source that is brighter than the scene."""
    scene = _mean_colour(x)
    light = scene + rng.uniform(0.3, 0.9) * (255 - scene)
    return clear_share * x + (1 - clear_share) * light


def misted_glass(x: np.ndarray, clear_share: float, rng: Rng) -> np.ndarray:
    """Scatter light unevenly, as drops or a film on the glass do, and leave clear streaks."""
    height, width = x.shape[1:3]
    streaks = rng.normal(size=(1, rng.integers(2, 16), rng.integers(8, 64), 1)).astype(np.float32)
    streaks = resize(streaks, height, width)[0] * rng.uniform(0, 1)
    unevenness = rng.uniform(0, 0.6) * smooth_field(height, width, rng)
    thickness = np.exp(0.5 + unevenness - streaks.clip(0) ** 2)

    # The scattered light is a mix of three ever wider blurs.
    scattered = np.zeros_like(x)
    blurred = x
    for share_of_width, weight in zip((0.012, 0.035, 0.1), rng.dirichlet([1, 1, 1]).tolist()):
        side = 2 * round(share_of_width * rng.uniform(0.3, 0.8) * width) + 3
        blurred = ndimage.uniform_filter(blurred, (0, side, side, 0))
        scattered += weight * blurred
    return scattered + clear_share**thickness * (x - scattered)


def _mean_colour(x: np.ndarray) -> np.ndarray:
    """Return each image's mean, of shape (n, 1, 1, channels). One axis at a time is far faster."""
    return x.mean(1, keepdims=True).mean(2, keepdims=True)


# Colour


def colour_cast(x: np.ndarray, extra_gain: Any, rng: Rng) -> np.ndarray:
    """Amplify each channel by its own extra gain.

    One number stands for that gain on the first channel, falling to its opposite on the last.
    """
    if x.shape[3] < 2:
        raise ValueError("Expected colour images for a colour cast, got one channel.")
    if np.ndim(extra_gain) == 0:
        extra_gain = extra_gain * np.linspace(1, -1, x.shape[3])
    return x * (1 + extra_gain)


def wrong_channels(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Reverse the order of the channels, or take away most or all of the saturation."""
    if rng.random() < 0.4:
        return x[..., ::-1]
    saturation = float(rng.choice([0, 0.4]))
    return saturation * x + (1 - saturation) * x.mean(3, keepdims=True)


# Geometry


def affine_warp(x: np.ndarray, warp: Warp, rng: Rng) -> np.ndarray:
    """Turn, shear, move, zoom and flip each image at random, within the bounds of `warp`."""
    out = np.empty_like(x)
    size = np.array(x.shape[1:3])
    may_flip = [warp.flip_vertical, warp.flip_horizontal]
    for i, (turn, shear, *by_axis) in enumerate(rng.uniform(-1, 1, (len(x), 8))):
        move, zoom, coins = np.reshape(by_axis, (3, 2))
        turn, shear = np.radians([turn * warp.rotation, shear * warp.shear])
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        shearing = [[1, -np.sin(shear)], [0, np.cos(shear)]]
        flips = np.where((coins < 0) & may_flip, -1, 1)
        matrix = rotation @ shearing * (1 + zoom * warp.zoom) * flips
        origin = (size - 1) / 2 - matrix @ (size - 1) / 2 + rotation @ (move * warp.shift * size)
        for channel in range(x.shape[3]):
            source, target = x[i, ..., channel], out[i, ..., channel]
            ndimage.affine_transform(source, matrix, origin, output=target, order=1, mode="nearest")
    return out


def whole_pixel_move(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Move the picture by whole pixels, which leaves no blur of interpolation to be learnt."""
    height, width = x.shape[1:3]
    angle = rng.uniform(0, 2 * np.pi)
    length = max(log_uniform(0.008, 0.15, rng) * max(height, width), 1)
    rows = np.arange(height) + round(length * np.sin(angle))
    columns = np.arange(width) + round(length * np.cos(angle))
    return x.take(rows, axis=1, mode="clip").take(columns, axis=2, mode="clip")


def flip(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Mirror the picture, which is the commonest, or turn it upside down or on its side."""
    mirrored = x[:, :, ::-1]
    ways = [mirrored, mirrored, x[:, ::-1], x[:, ::-1, ::-1]]
    if x.shape[1] == x.shape[2]:
        ways.append(np.rot90(x, 1, (1, 2)))
    return ways[rng.integers(len(ways))]


# Obstructions


def flat_patch(x: np.ndarray, side: float, rng: Rng) -> np.ndarray:
    """Hide the same rectangle in every image. `side` is a fraction of the frame's."""
    height, width = (max(1, round(side * size)) for size in x.shape[1:3])
    room = np.subtract(x.shape[1:3], (height, width))
    top, left = (rng.uniform(0.2, 0.8, 2) * room).astype(int)
    out = x.copy()
    out[:, top : top + height, left : left + width] = rng.uniform(40, 215)
    return out


def covered_edge(x: np.ndarray, side: float, rng: Rng) -> np.ndarray:
    """Hide all that lies beyond a line, as something flat does, or a file that was cut short."""
    angle = rng.integers(4) * np.pi / 2
    if rng.random() < 0.4:
        angle += rng.normal(0, 0.5)
    rows, columns = np.ogrid[: x.shape[1], : x.shape[2]]
    depth = rows * np.sin(angle) + columns * np.cos(angle)
    out = x.copy()
    out[:, depth >= np.quantile(depth, 1 - 1.4 * side)] = rng.choice([0, 128, rng.uniform(0, 255)])
    return out


def smudge(x: np.ndarray, side: float, rng: Rng) -> np.ndarray:
    """Add a soft blot that blurs, and shades or glares. It lies on detail, where it can be seen."""
    height, width = x.shape[1:3]
    grey = x[0].mean(2)
    detail = np.square(np.diff(grey, axis=0, append=grey[-1:])).ravel() + 1e-3
    row, column = divmod(rng.choice(len(detail), p=detail / detail.sum()), width)
    distance = np.hypot(*np.ogrid[-row : height - row, -column : width - column])
    radius = 0.7 * side * np.sqrt(height * width)
    opacity = np.exp(-np.square(distance / radius)).astype(np.float32)[..., None]

    blur = max(round(log_uniform(0.015, 0.08, rng) * width), 3)
    blot = ndimage.uniform_filter(x, (0, blur, blur, 0)) * rng.uniform(0.4, 1.1)
    return x + opacity * (blot - x)


# Artefacts that no kind names


def posterise(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Round to too few levels."""
    step = log_uniform(10, 60, rng)
    return np.floor(x / step + rng.random()) * step


def damaged_lines(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Put stripes on bands of rows or of columns, lose a few of them, or put them out of step."""
    axis = rng.integers(1, 3)
    x = np.moveaxis(x, axis, 1).copy()
    count, length = x.shape[1:3]
    band = np.arange(count) // max(int(count * log_uniform(0.003, 0.06, rng)), 1)
    by_line = log_uniform(8, 80, rng) * rng.normal(size=count)[band]

    way = rng.choice(["striped", "lost", "out of step"])
    if way == "striped":
        x += (by_line / 3).astype(np.float32)[:, None, None]
    elif way == "lost":
        lost = rng.choice(band, rng.integers(1, 4))
        x[:, np.isin(band, lost)] = rng.choice([0, 128, 255])
    else:
        moves = np.rint(by_line / 800 * length).astype(int)
        x = x[:, np.arange(count)[:, None], (np.arange(length) + moves[:, None]) % length]
    return np.moveaxis(x, 1, axis)
