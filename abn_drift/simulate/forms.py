"""The forms that simulated faults take, beside those of `shifts`.

Each maps channels-last images on a 0-255 scale, and a strength, to such images.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import fft, ndimage

from ..images.resize import resize

Rng = np.random.Generator


def between(low: float, high: float, rng: Rng) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def field(x: np.ndarray, rng: Rng) -> np.ndarray:
    """A smooth random surface over the frame, with a mean of 0 and a spread of 1."""
    waves = [np.cos(np.outer(np.linspace(0, np.pi, side), np.arange(5))) for side in x.shape[:2]]
    weights = rng.normal(size=(5, 5)) / (1 + np.add.outer(np.arange(5), np.arange(5))) ** 1.5
    surface = (waves[0] @ weights @ waves[1].T).astype(np.float32)[..., None]
    return (surface - surface.mean()) / (surface.std() + 1e-6)


def smeared(x: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    """Blur along one direction, as motion leaves it."""
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    reach = int(2.2 * sigma) + 1
    path = np.outer([np.sin(angle), np.cos(angle)], np.linspace(-2.2, 2.2, 25) * sigma)
    kernel = np.histogram2d(path[0], path[1], 2 * reach + 1, [[-reach - 0.5, reach + 0.5]] * 2)[0]
    return ndimage.convolve(x, kernel[None, ..., None] / kernel.sum())


def sharpened(x: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    return 2 * x - ndimage.gaussian_filter(x, (0, sigma, sigma, 0))


def impulses(x: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    """Noise of about the same energy, in few pixels."""
    shape = (*x.shape[:3], rng.choice([1, x.shape[3]]))
    hit = rng.random(shape) < np.clip((sigma / 150) ** 2, 0.003, 0.3)
    return x + hit * 250 * rng.standard_normal(shape, np.float32)


def gained(x: np.ndarray, gain: float, rng: Rng) -> np.ndarray:
    return x * gain


def exposed(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    return x * (rng.uniform(0.1, 0.8) if rng.random() < 0.4 else between(1.2, 2.5, rng))


def veiled(x: np.ndarray, factor: float, rng: Rng) -> np.ndarray:
    """Scattered light, which takes the scene's own colour."""
    return factor * x + (1 - factor) * x.mean((1, 2), keepdims=True)


def whitened(x: np.ndarray, factor: float, rng: Rng) -> np.ndarray:
    """Scattered light from a source that is brighter than the scene."""
    light = x.mean((1, 2), keepdims=True)
    return factor * x + (1 - factor) * (light + rng.uniform(0.3, 0.9) * (255 - light))


def misted(x: np.ndarray, factor: float, rng: Rng) -> np.ndarray:
    """Drops or a film on the glass scatter some of the light, unevenly, and leave clear runs."""
    height, width = x.shape[1:3]
    runs = rng.normal(size=(rng.integers(2, 16), rng.integers(8, 64), 1, 1)).astype(np.float32)
    runs = resize(runs[None, ..., 0], height, width)[0] * rng.uniform(0, 1)
    clear = factor ** np.exp(0.5 + rng.uniform(0, 0.6) * field(x[0], rng) - runs.clip(0) ** 2)
    scattered, spread = 0 * x, x
    for share, weight in zip((0.012, 0.035, 0.1), rng.dirichlet([1, 1, 1]).tolist()):
        side = 2 * round(share * rng.uniform(0.3, 0.8) * width) + 3
        spread = ndimage.uniform_filter(spread, (0, side, side, 0))
        scattered += weight * spread
    return scattered + clear * (x - scattered)


def toned(x: np.ndarray, levels: float, rng: Rng) -> np.ndarray:
    """Gain, offset and gamma together, as a camera's settings act. Middle grey moves by `levels`."""
    gain, offset, gamma = levels * rng.dirichlet([0.7] * 3).astype(np.float32)
    curved = 255 * (x.clip(0) / 255) ** np.float32(-np.log2(0.5 + 0.7 * gamma / 255))
    return curved * np.float32(1 + gain / 128) + np.float32(offset)


def corrupted(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Artefacts that no other kind names, so that a new one need not be given the nearest name."""
    way, axis, size = rng.integers(4), rng.integers(1, 3), between(8, 80, rng)
    if way == 0:  # Too few levels.
        step = between(10, 60, rng)
        return np.floor(x / step + rng.random()) * step
    x, side = np.moveaxis(x, axis, 1).copy(), x.shape[axis]
    lines = np.arange(side) // max(int(side * between(0.003, 0.06, rng)), 1)
    if way == 1:  # Stripes.
        x += (size / 3 * rng.normal(size=side)[lines])[:, None, None]
    elif way == 2:  # Lost lines.
        x[:, np.isin(lines, rng.choice(lines, rng.integers(1, 4)))] = rng.choice([0, 128, 255])
    else:  # Lines out of step.
        moves = (rng.normal(size=side) * size / 800 * x.shape[2]).round().astype(int)[lines]
        x = x[:, np.arange(side)[:, None], (np.arange(x.shape[2]) + moves[:, None]) % x.shape[2]]
    return np.moveaxis(x, 1, axis)


def predicted(x: np.ndarray, quality: float, rng: Rng) -> np.ndarray:
    """A video codec. It codes the colours at half the size, and players often just repeat them."""
    height, width, channels = x.shape[1:]
    x = np.pad(x, ((0, 0), (0, -height % 16), (0, -width % 16), (0, 0)), "edge")
    weights = np.array([0.299, 0.587, 0.114] if channels == 3 else [1 / channels] * channels, "f")
    grey, step = x @ weights[:, None], 1800 / quality
    colours = _coded(resize(x - grey, x.shape[1] // 2, x.shape[2] // 2), 4, 1.5 * step, rng)
    colours = (colours - colours @ weights[:, None]).repeat(2, 1).repeat(2, 2)
    if rng.random() < 0.3:
        colours = ndimage.uniform_filter(colours, (0, 3, 3, 0))
    return (_coded(grey, rng.choice([4, 8, 8]), step, rng) + colours)[:, :height, :width]


def _coded(x: np.ndarray, side: int, step: float, rng: Rng) -> np.ndarray:
    """Each block is guessed from a neighbour or the last frame, and the rest rounded. Seams are smoothed."""
    shape = len(x), x.shape[1] // side, side, x.shape[2] // side, side, -1
    blocks, moves = x.reshape(shape), [(0, 0), *rng.integers(-6, 7, (2, 2))]
    edges = np.roll(blocks, 1, 1)[:, :, -1:], np.roll(blocks, 1, 3)[:, :, :, :, -1:]
    earlier = (np.roll(x, (1, *move), (0, 1, 2)).reshape(shape) for move in moves)
    guesses = np.stack(np.broadcast_arrays(*edges, *earlier))
    best = np.abs(guesses - blocks).sum((3, 5), keepdims=True).argmin(0, keepdims=True)
    guess = np.take_along_axis(guesses, best, 0)[0]
    rest = fft.dctn(blocks - guess, axes=(2, 4), norm="ortho")
    rest = step * np.trunc(rest / step + 0.25 * np.sign(rest))
    out = (guess + fft.idctn(rest, axes=(2, 4), norm="ortho")).reshape(x.shape)
    for lines in (out, out.swapaxes(1, 2)):
        jump = lines[:, side::side] - lines[:, side - 1 : -1 : side]
        jump *= 0.3 * (np.abs(jump) < step)
        lines[:, side::side] -= jump
        lines[:, side - 1 : -1 : side] += jump
    return out


def covered(x: np.ndarray, side: float, rng: Rng) -> np.ndarray:
    """Something flat hides all that lies beyond a line, or the file's last lines never came."""
    angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.5) * (rng.random() < 0.4)
    rows, columns = np.ogrid[: x.shape[1], : x.shape[2]]
    along = rows * np.sin(angle) + columns * np.cos(angle)
    hidden = along >= np.quantile(along, 1 - 1.4 * side)
    return np.where(hidden[..., None], np.float32(rng.choice([0, 128, rng.uniform(0, 255)])), x)


def smudged(x: np.ndarray, side: float, rng: Rng) -> np.ndarray:
    """A soft blot that blurs, and shades or glares. It lies on detail, where it can be seen."""
    height, width = x.shape[1:3]
    detail = np.square(np.diff(x[0].mean(2), axis=0, append=x[0, -1:].mean(2))).ravel() + 1e-3
    row, column = divmod(rng.choice(len(detail), p=detail / detail.sum()), width)
    apart = np.hypot(*np.ogrid[-row : height - row, -column : width - column])
    mask = np.exp(-np.square(apart / (0.7 * side * np.sqrt(height * width)))).astype("f")[..., None]
    blur = max(round(between(0.015, 0.08, rng) * width), 3)
    blot = ndimage.uniform_filter(x, (0, blur, blur, 0)) * rng.uniform(0.4, 1.1)
    return x + mask * (blot - x)


def remixed(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Channels in the wrong order, or a loss of saturation."""
    kept = rng.choice([0, 0.4])
    return x[..., ::-1] if rng.random() < 0.4 else kept * x + (1 - kept) * x.mean(3, keepdims=True)


def nudged(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """A move by whole pixels, which leaves none of the blur of interpolation to be learnt."""
    angle, size = rng.uniform(0, 2 * np.pi), np.array(x.shape[1:3])
    length = max(between(0.008, 0.15, rng) * size.max(), 1)
    moves = np.rint(length * np.array([np.sin(angle), np.cos(angle)])).astype(int)
    rows, columns = ((np.arange(side) + move).clip(0, side - 1) for side, move in zip(size, moves))
    return x[:, rows][:, :, columns]


def flipped(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Mirrored, upside down or, if square, on its side."""
    ways = [x[:, :, ::-1], x[:, :, ::-1], x[:, ::-1], x[:, ::-1, ::-1], np.rot90(x, 1, (1, 2))]
    return ways[rng.integers(len(ways) - (x.shape[1] != x.shape[2]))]


def unfamiliar(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Pictures with no camera fault, of things that the reference does not show."""
    n, height, width, _ = x.shape
    way = rng.integers(4)
    if way == 0:
        return 255 - x
    if way == 1:
        return np.maximum(x, np.roll(x, 1, 0)[:, ::-1])
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    frequency += 1 / max(height, width)
    noise = rng.normal(size=(n, height, width, 1)) + rng.uniform(0, 0.5) * rng.normal(size=x.shape)
    spectrum = np.fft.rfft2(noise, axes=(1, 2)) / frequency[..., None] ** rng.uniform(1, 2.2)
    pattern = np.fft.irfft2(spectrum, (height, width), axes=(1, 2))
    depth = rng.uniform(0.1, 0.3) if way == 2 else 1
    return 255 * (rng.uniform(0, 0.7) + pattern / pattern.std() * depth)
