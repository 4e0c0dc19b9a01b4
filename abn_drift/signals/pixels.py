"""General statistics of an image's pixels. No network and no fitting is involved."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from ..stats.sorting import sorted_rows

Size = tuple[int, int]

_LUMA_CHROMA = [[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]]
# Values are clipped here, far outside the reference's range, so that squares stay finite.
_EXTREME = 1e9
_QUIET_TO_BUSY = np.array(
    [0, 4, 13, 29, 48, 60, 64]
)  # In 64ths: the ends are resolved most finely.
_QUANTILES = np.array([0.005, 0.03, 0.15, 0.5, 0.85, 0.97, 0.995])


class Grids(NamedTuple):
    """How many bins the frame has for `layout`'s lines and cells, and for `marks`."""

    lines: tuple[int, int]
    cells: tuple[int, int]
    marks: tuple[int, int]

    @classmethod
    def of(cls, height: int, width: int) -> Grids:
        def bins(most: int, span: int) -> tuple[int, int]:
            return max(min(most, height // span), 1), max(min(most, width // span), 1)

        return cls(bins(32, 1), bins(8, 2), bins(16, 2))


def plane_count(channels: int) -> int:
    return len(_opponents(channels))


def planes(x: np.ndarray, black: float, white: float) -> np.ndarray:
    """Channels-last images as (n, planes, h, w) on a 0-255 scale: luminance, then opponent colours."""
    n, height, width, channels = x.shape
    flat = np.array(x, np.float32, order="C").reshape(n, -1, channels)
    if (black, white) != (0, 255):
        with np.errstate(over="ignore"):
            flat -= np.float32(black)
            flat *= np.float32(255 / (white - black))
    if x.dtype != np.uint8:
        flat.clip(-_EXTREME, _EXTREME, out=flat)
    return (_opponents(channels) @ flat.transpose(0, 2, 1)).reshape(n, -1, height, width)


def spectrum(x: np.ndarray) -> np.ndarray:
    """Log energy by spatial frequency.

    First 16 bands of each plane, over 32x32 tiles. Then the mean over 8x8 blocks of the log, which
    listens to the quiet blocks: each coefficient of the luminance, and 16 bands of each colour.
    """
    (tiles, tile), (blocks, block) = _energies(x, 32, cover=True), _energies(x, 8, cover=False)
    parts = [
        _log(_over_pieces(tiles, tile, (4, 4)), 0.02),
        _over_pieces(_log(blocks[:, 0], 0.1), block, block).reshape(len(x), -1)[:, 1:],
    ]
    if x.shape[1] > 1:
        bands = _in_pieces(blocks[:, 1:], *(_averaging(side, 4) for side in block))
        parts.append(_over_pieces(_log(bands, 0.02), (4, 4), (4, 4)))
    return np.hstack([part.reshape(len(x), -1) for part in parts])


def tone(x: np.ndarray, pixels: np.ndarray, black: float, white: float) -> np.ndarray:
    """Each plane's mean and log spread, the darkest and brightest pixel, and the shares clipped."""
    flat, raw = x.reshape(*x.shape[:2], -1), pixels.reshape(len(x), -1)
    clipped = [
        np.count_nonzero(beyond, axis=1) / raw.shape[1] for beyond in (raw <= black, raw >= white)
    ]
    ends = [flat[:, 0].min(1) / 32, flat[:, 0].max(1) / 32, *np.log(np.add(clipped, 0.003))]
    return np.hstack([flat.mean(2) / 32, _log(flat.var(2), 0.02), np.transpose(ends)]).astype(
        np.float32
    )


def layout_and_marks(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signals that know their place in the frame, from the luminance's second differences.

    Layout is their log energy in each row, column and cell, and each cell's mean luminance. Marks
    are their signed mean on a finer grid, relative to the energy nearby: what dust or a stuck pixel
    adds to every image.
    """
    luminance = x[:, 0]
    n, height, width = luminance.shape
    grids = Grids.of(height, width)
    down, across = curvature(height) @ luminance, luminance @ curvature(width).T
    down2, across2, both = down * down, across * across, down + across
    rows, columns = _pooled(down2, (grids.lines[0], 1)), _pooled(across2, (1, grids.lines[1]))
    energy = _pooled(down2 + across2, grids.cells)
    parts = [
        _log(rows, 0.1),
        _log(columns, 0.1),
        _log(energy, 0.5),
        _pooled(luminance, grids.cells) / 32,
    ]
    scale = np.sqrt(_pooled(energy, grids.marks) + 4)
    return np.hstack([p.reshape(n, -1) for p in parts]), (
        _pooled(both, grids.marks) / scale
    ).reshape(n, -1)


def cell_summaries(x: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """As (n, summaries, *grid): each plane's mean; the log energy of edges, each way, and of fine detail."""
    luminance = x[:, 0]
    height, width = luminance.shape[1:]
    down, across = (np.diff(luminance, axis=a, append=luminance.take([-1], a)) for a in (1, 2))
    fine = curvature(height) @ luminance @ curvature(width).T
    edges = [_log(_pooled(np.square(each), grid), 4.0) for each in (down, across)]
    # The log comes first, to hear the quiet pixels.
    grain = _pooled(_log(np.square(fine), 4.0), grid)
    return np.concatenate([_pooled(x, grid) / 32, np.stack([*edges, grain], 1)], 1)


def texture(x: np.ndarray) -> np.ndarray:
    """Log energy of 4x4 blocks in three bands, from the quietest blocks to the busiest.

    The quiet ones show the sensor's noise whatever the scene, and the busy ones the focus. The
    colours give two more bands.
    """
    blocks, (height, width) = _energies(x, 4, cover=False)
    n, count = x.shape[:2]
    both = np.stack([blocks[:, 0], blocks[:, 1:].sum(1)], 1) if count > 1 else blocks
    rows = both.reshape(n, both.shape[1], -1, height, both.shape[3])
    weights = _bands(height, width).reshape(height, width, 3)
    energy = sum(rows[:, :, :, i].reshape(n, -1, width) @ weights[i] for i in range(height))
    each = np.moveaxis(np.reshape(energy, (n, both.shape[1], -1, 3)), 3, 2)
    bands = each.reshape(n, -1, each.shape[3])[:, :5]
    ranked = sorted_rows(bands).take((2 * np.arange(64) + 1) * bands.shape[2] // 128, 2)
    sums = np.add.reduceat(_log(ranked, 0.05), _QUIET_TO_BUSY[:-1], 2)
    return (sums / np.diff(_QUIET_TO_BUSY)).reshape(n, -1).astype(np.float32)


def levels(pixels: np.ndarray, black: float, white: float) -> np.ndarray:
    """Log quantiles of each pixel's darkest channel, its brightest, and their difference.

    Haze lifts the first and narrows the last.
    """
    step = -(-max(pixels.shape[1:3]) // 64)
    sample = np.ascontiguousarray(np.moveaxis(pixels[:, ::step, ::step], 3, 0))
    low, high = (x.reshape(len(pixels), -1) for x in (sample.min(0), sample.max(0)))
    with np.errstate(over="ignore"):
        each = np.stack([low, high, high - low] if len(sample) > 1 else [low], 1)
    places = (_QUANTILES * low.shape[1]).astype(int)
    ranked = sorted_rows(each.astype(np.float32)).take(places, 2).astype(np.float64)
    ranked[:, :2] -= black
    scaled = (ranked * (255 / (white - black))).clip(0, _EXTREME).astype(np.float32)
    return np.log(scaled + 8).reshape(len(pixels), -1)


def _log(energy: np.ndarray, floor: float) -> np.ndarray:
    """Log amplitude. The floors are near the energy of rounding to 8 bits."""
    return np.float32(0.5) * np.log(energy + np.float32(floor))


def _energies(x: np.ndarray, side: int, cover: bool) -> tuple[np.ndarray, Size]:
    """Squared DCT coefficients of square pieces, in place and less the mean's; and the pieces' size."""
    h, w = (min(side, size) for size in x.shape[2:])
    for axis, size, piece in zip((2, 3), x.shape[2:], (h, w)):
        if size % piece:  # To `cover` it all, the last piece overlaps its neighbour.
            whole, last = (
                np.split(x, [size - size % piece], axis)[0],
                np.split(x, [-piece], axis)[1],
            )
            x = np.concatenate([whole, last], axis) if cover else whole
    energy = _in_pieces(x, _dct(h), _dct(w))
    energy *= energy
    energy[..., ::h, ::w] = 0
    return energy, (h, w)


def _in_pieces(x: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """`down @ piece @ across.T` for each piece of (n, planes, h, w)."""
    n, count, height, width = x.shape
    strips = down @ x.reshape(n, count, -1, down.shape[1], width)
    pieces = strips.reshape(n, -1, across.shape[1]) @ across.T
    return pieces.reshape(n, count, height // down.shape[1] * len(down), -1)


def _over_pieces(x: np.ndarray, piece: Size, bins: Size) -> np.ndarray:
    """The mean of the pieces on the last two axes, pooled into `bins`."""
    down, across = map(_folding, x.shape[-2:], piece, bins)
    return down @ x @ across.T


def _pooled(x: np.ndarray, bins: tuple[int, int]) -> np.ndarray:
    """Means over a grid on the last two axes."""
    height, width = x.shape[-2:]
    if height * width <= 64:  # One product with a small matrix beats two for every little piece.
        matrix = _grid_averaging(height, width, bins)
        return (x.reshape(len(x), -1, height * width) @ matrix).reshape(*x.shape[:-2], *bins)
    return _averaging(height, bins[0]) @ x @ _averaging(width, bins[1]).T


@lru_cache(maxsize=64)
def _folding(size: int, piece: int, bins: int) -> np.ndarray:
    return np.tile(_averaging(piece, bins), size // piece) / np.float32(size // piece)


@lru_cache(maxsize=64)
def _averaging(size: int, bins: int) -> np.ndarray:
    """The matrix that takes `size` values to `bins`, each the mean of the span that it covers."""
    return np.eye(size, dtype=np.float32).repeat(bins, 0).reshape(bins, size, size).mean(1)


@lru_cache(maxsize=64)
def _grid_averaging(height: int, width: int, bins: tuple[int, int]) -> np.ndarray:
    return np.kron(_averaging(height, bins[0]), _averaging(width, bins[1])).T


@lru_cache(maxsize=16)
def _bands(height: int, width: int) -> np.ndarray:
    """The matrix that averages a block's low, middle and high frequencies."""
    frequency = np.add.outer(np.arange(height), np.arange(width)).ravel()
    member = np.array([frequency == 1, np.isin(frequency, (2, 3)), frequency > 3], np.float32).T
    return member / member.sum(0).clip(1)


@lru_cache(maxsize=16)
def _dct(size: int) -> np.ndarray:
    return dct(np.eye(size), axis=0, norm="ortho").astype(np.float32)


@lru_cache(maxsize=16)
def curvature(size: int) -> np.ndarray:
    mirrored = np.pad(np.eye(size, dtype=np.float32), ((1, 1), (0, 0)), mode="reflect")
    return np.diff(mirrored, 2, axis=0)


@lru_cache(maxsize=16)
def _opponents(channels: int) -> np.ndarray:
    if channels == 3:
        return np.array(_LUMA_CHROMA, np.float32)
    return (_dct(channels)[:8] / np.sqrt(channels)).astype(np.float32)
