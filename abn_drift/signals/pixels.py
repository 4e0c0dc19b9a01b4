"""General statistics of an image's pixels. No network and no fitting is involved.

Saved detectors hold these signals of their reference, and cannot compute them again. So every
constant here, and the order of the sums, is fixed: a change needs a new version of the family.

An argument `x` is the result of `planes`, with shape (n, n_planes, height, width). An argument
`pixels` is the images as they came, with shape (n, height, width, channels), in which the values
`black` and `white` are the ends of the usual range. An *energy* is a mean square.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..stats.sorting import sorted_rows
from . import matrices
from .matrices import Size

# From red, green and blue to Y, Cb and Cr.
_LUMA_CHROMA = [[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]]
# Images of many channels keep this many planes.
_MAX_PLANES = 8
# Values are clipped here, far outside the reference's range, so that their squares stay finite.
_EXTREME = 1e9
# Mean levels are given in units of this many of the 255, so that they vary about as logarithms do.
LEVEL_UNIT = 32

# Floors that are added to an energy before its logarithm is taken, in squared levels. The first four
# are near the energy of rounding to 8 bits, which is 1/12.
_BAND_FLOOR = 0.02
_TEXTURE_FLOOR = 0.05
_FINE_FLOOR = 0.1
_CELL_FLOOR = 0.5
_EDGE_FLOOR = 4.0
# These are added to a share of clipped pixels, and to a level, before their logarithms are taken.
_CLIPPED_FLOOR = 0.003
_LEVEL_FLOOR = 8

# The sides of the square pieces whose spectrum is taken, in pixels. A block is as large as JPEG's.
_TILE = 32
_BLOCK = 8
_TEXTURE_BLOCK = 4
# A piece's frequencies are pooled into this grid of bands.
_BANDS = (4, 4)

# `texture` keeps the three bands of the luminance, and the lower two of the colours.
_TEXTURE_BANDS = 5
# It reads each band's blocks at this many quantiles, and averages those between the following
# bounds. The quietest and the busiest are resolved most finely.
_TEXTURE_QUANTILES = 64
_QUIET_TO_BUSY = np.array([0, 4, 13, 29, 48, 60, 64])

# `levels` gives these quantiles, of a grid of at most so many pixels a side.
_LEVEL_QUANTILES = np.array([0.005, 0.03, 0.15, 0.5, 0.85, 0.97, 0.995])
_LEVEL_SAMPLE_SIDE = 64

# Up to this many pixels, one product with a small matrix is faster than two for every little image.
_TINY_IMAGE = 64


class Grids(NamedTuple):
    """The numbers of bins, down and across, into which `layout_and_marks` divides a frame.

    Attributes
    ----------
    lines : (rows, columns)
        The layout's rows and columns, at most 32 of each.
    cells : (rows, columns)
        The layout's grid, at most 8x8.
    marks : (rows, columns)
        The marks' grid, at most 16x16.
    """

    lines: Size
    cells: Size
    marks: Size

    @classmethod
    def of(cls, height: int, width: int) -> Grids:
        """Return the grids for frames of this size."""

        def bins(most: int, least_pixels: int) -> Size:
            down = min(most, height // least_pixels)
            across = min(most, width // least_pixels)
            return max(down, 1), max(across, 1)

        return cls(
            lines=bins(32, least_pixels=1),
            cells=bins(8, least_pixels=2),
            marks=bins(16, least_pixels=2),
        )


def plane_count(channels: int) -> int:
    """Return the number of `planes` that an image with so many channels has."""
    return len(_channels_to_planes(channels))


def planes(x: np.ndarray, black: float, white: float) -> np.ndarray:
    """Convert images to luminance and opponent colours, on a scale of 0 to 255.

    Parameters
    ----------
    x : ndarray of shape (n, height, width, channels)
    black, white : float
        The values that become 0 and 255. Values beyond them are kept.

    Returns
    -------
    float32 ndarray of shape (n, n_planes, height, width)
        The first plane is the luminance.
    """
    n, height, width, channels = x.shape
    flat = np.array(x, np.float32, order="C").reshape(n, -1, channels)
    if (black, white) != (0, 255):
        with np.errstate(over="ignore"):
            flat -= np.float32(black)
            flat *= np.float32(255 / (white - black))
    if x.dtype != np.uint8:
        flat.clip(-_EXTREME, _EXTREME, out=flat)
    return (_channels_to_planes(channels) @ flat.transpose(0, 2, 1)).reshape(n, -1, height, width)


def spectrum(x: np.ndarray) -> np.ndarray:
    """Return the log amplitude by spatial frequency, with shape (n, columns).

    First come 16 bands of each plane, averaged over 32x32 tiles. The rest is from 8x8 blocks: each
    DCT coefficient of the luminance but its mean, and 16 bands of each colour. There the logarithm is
    taken before the blocks are averaged, so that quiet blocks count as much as busy ones.
    """
    n, n_planes = x.shape[:2]
    tiles, tile_size = _dct_energies(x, _TILE, cover=True)
    blocks, block_size = _dct_energies(x, _BLOCK, cover=False)

    tile_bands = _log_amplitude(_mean_piece(tiles, tile_size, _BANDS), _BAND_FLOOR)
    luminance = _mean_piece(_log_amplitude(blocks[:, 0], _FINE_FLOOR), block_size, block_size)
    parts = [tile_bands, luminance.reshape(n, -1)[:, 1:]]
    if n_planes > 1:
        down, across = map(matrices.averaging, block_size, _BANDS)
        colour_bands = _transform_pieces(blocks[:, 1:], down, across)
        parts.append(_mean_piece(_log_amplitude(colour_bands, _BAND_FLOOR), _BANDS, _BANDS))
    return _side_by_side(parts)


def tone(x: np.ndarray, pixels: np.ndarray, black: float, white: float) -> np.ndarray:
    """Return statistics of brightness and colour, with shape (n, 2 * n_planes + 4).

    They are each plane's mean, each plane's log standard deviation, the least and the greatest
    luminance, and the log shares of values that are clipped to black and to white.
    """
    flat = x.reshape(*x.shape[:2], -1)
    luminance = flat[:, 0]
    values = pixels.reshape(len(x), -1)
    n_clipped = [
        np.count_nonzero(clipped, axis=1) for clipped in (values <= black, values >= white)
    ]
    parts = [
        flat.mean(2) / LEVEL_UNIT,
        _log_amplitude(flat.var(2), _BAND_FLOOR),
        luminance.min(1) / LEVEL_UNIT,
        luminance.max(1) / LEVEL_UNIT,
        np.log(np.divide(n_clipped, values.shape[1]) + _CLIPPED_FLOOR).T,
    ]
    return _side_by_side(parts).astype(np.float32)


def layout_and_marks(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the signals that belong to a place in the frame, on the `Grids` for its size.

    Both are made from the second differences of the luminance.

    Returns
    -------
    layout : ndarray of shape (n, rows + columns + 2 * cells)
        Their log amplitude in each row, column and cell, and then each cell's mean luminance.
    marks : ndarray of shape (n, marks)
        Their signed mean on a finer grid, over their amplitude nearby. It shows what dust or a stuck
        pixel adds to every image.
    """
    luminance = x[:, 0]
    n, height, width = luminance.shape
    grids = Grids.of(height, width)
    down = matrices.curvature(height) @ luminance
    across = luminance @ matrices.curvature(width).T
    down_squared = down * down
    across_squared = across * across

    n_rows, n_columns = grids.lines
    cell_energy = _grid_means(down_squared + across_squared, grids.cells)
    layout = [
        _log_amplitude(_grid_means(down_squared, (n_rows, 1)), _FINE_FLOOR),
        _log_amplitude(_grid_means(across_squared, (1, n_columns)), _FINE_FLOOR),
        _log_amplitude(cell_energy, _CELL_FLOOR),
        _grid_means(luminance, grids.cells) / LEVEL_UNIT,
    ]
    amplitude_nearby = np.sqrt(_grid_means(cell_energy, grids.marks) + _EDGE_FLOOR)
    marks = _grid_means(down + across, grids.marks) / amplitude_nearby
    return _side_by_side(layout), marks.reshape(n, -1)


def cell_summaries(x: np.ndarray, grid: Size) -> np.ndarray:
    """Summarise each cell of a grid, with shape (n, n_planes + 3, *grid).

    The summaries are each plane's mean, the log amplitude of the luminance's first differences down
    and across, and that of its grain.
    """
    luminance = x[:, 0]
    height, width = luminance.shape[1:]
    details = []
    for axis in (1, 2):
        edges = np.diff(luminance, axis=axis, append=luminance.take([-1], axis))
        details.append(_log_amplitude(_grid_means(np.square(edges), grid), _EDGE_FLOOR))
    grain = matrices.curvature(height) @ luminance @ matrices.curvature(width).T
    # Here the logarithm comes before the mean, so that quiet pixels count as much as busy ones.
    details.append(_grid_means(_log_amplitude(np.square(grain), _EDGE_FLOOR), grid))
    return np.concatenate([_grid_means(x, grid) / LEVEL_UNIT, np.stack(details, 1)], 1)


def texture(x: np.ndarray) -> np.ndarray:
    """Return the log amplitude of 4x4 blocks by band, from the quietest blocks to the busiest.

    The quiet blocks show the sensor's noise whatever the scene, and the busy ones show the focus.

    Returns
    -------
    ndarray of shape (n, 6 * n_bands)
        Six steps for each band. Grey images have three bands, and colour images five.
    """
    energies = _block_band_energies(x)[:, :_TEXTURE_BANDS]
    n_blocks = energies.shape[2]
    midpoints = (2 * np.arange(_TEXTURE_QUANTILES) + 1) * n_blocks // (2 * _TEXTURE_QUANTILES)
    quantiles = _log_amplitude(sorted_rows(energies).take(midpoints, 2), _TEXTURE_FLOOR)
    means = np.add.reduceat(quantiles, _QUIET_TO_BUSY[:-1], 2) / np.diff(_QUIET_TO_BUSY)
    return means.reshape(len(x), -1).astype(np.float32)


def levels(pixels: np.ndarray, black: float, white: float) -> np.ndarray:
    """Return log quantiles of each pixel's darkest channel, its brightest, and their difference.

    Haze lifts the first and narrows the last. The shape is (n, 21), or (n, 7) for one channel.
    """
    n, height, width, channels = pixels.shape
    step = math.ceil(max(height, width) / _LEVEL_SAMPLE_SIDE)
    by_channel = np.ascontiguousarray(np.moveaxis(pixels[:, ::step, ::step], 3, 0))
    darkest = by_channel.min(0).reshape(n, -1)
    measures = [darkest]
    if channels > 1:
        brightest = by_channel.max(0).reshape(n, -1)
        with np.errstate(over="ignore"):
            measures += [brightest, brightest - darkest]

    ranks = (_LEVEL_QUANTILES * darkest.shape[1]).astype(int)
    ordered = sorted_rows(np.stack(measures, 1).astype(np.float32))
    quantiles = ordered.take(ranks, 2).astype(np.float64)
    quantiles[:, :2] -= black  # The difference needs no offset.
    scaled = (quantiles * (255 / (white - black))).clip(0, _EXTREME).astype(np.float32)
    return np.log(scaled + _LEVEL_FLOOR).reshape(n, -1)


def _log_amplitude(energy: np.ndarray, floor: float) -> np.ndarray:
    return np.float32(0.5) * np.log(energy + np.float32(floor))


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    """Flatten each image's values in each part, and join them into one row for each image."""
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def _dct_energies(x: np.ndarray, side: int, cover: bool) -> tuple[np.ndarray, Size]:
    """Cut the planes into square pieces, and return their squared DCT coefficients and their size.

    Each piece's coefficients lie where its pixels did, and that of its mean is set to 0. Pieces are
    smaller than `side` where the frame is.
    """
    height = min(side, x.shape[2])
    width = min(side, x.shape[3])
    x = _whole_pieces(x, height, axis=2, cover=cover)
    x = _whole_pieces(x, width, axis=3, cover=cover)
    energies = _transform_pieces(x, matrices.dct(height), matrices.dct(width))
    energies *= energies
    energies[..., ::height, ::width] = 0
    return energies, (height, width)


def _whole_pieces(x: np.ndarray, piece: int, axis: int, cover: bool) -> np.ndarray:
    """Make an axis a whole number of pieces long.

    What is left over is dropped. With `cover`, it gets a last piece, which overlaps its neighbour.
    """
    left_over = x.shape[axis] % piece
    if not left_over:
        return x
    whole, _ = np.split(x, [-left_over], axis)
    if not cover:
        return whole
    _, last = np.split(x, [-piece], axis)
    return np.concatenate([whole, last], axis)


def _transform_pieces(x: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Replace each piece of the planes by `down @ piece @ across.T`."""
    n, n_planes, height, width = x.shape
    piece_height, piece_width = down.shape[1], across.shape[1]
    strips = down @ x.reshape(n, n_planes, -1, piece_height, width)
    pieces = strips.reshape(n, -1, piece_width) @ across.T
    return pieces.reshape(n, n_planes, height // piece_height * len(down), -1)


def _mean_piece(x: np.ndarray, piece: Size, bins: Size) -> np.ndarray:
    """Average all the pieces on the last two axes into one, and pool that into `bins`."""
    down, across = map(matrices.folding, x.shape[-2:], piece, bins)
    return down @ x @ across.T


def _grid_means(x: np.ndarray, bins: Size) -> np.ndarray:
    """Do as `matrices.cell_means` does, by a faster way for tiny images."""
    height, width = x.shape[-2:]
    if height * width <= _TINY_IMAGE:
        means = x.reshape(len(x), -1, height * width) @ matrices.grid_averaging(height, width, bins)
        return means.reshape(*x.shape[:-2], *bins)
    return matrices.cell_means(x, bins)


def _block_band_energies(x: np.ndarray) -> np.ndarray:
    """Return each 4x4 block's energy at low, middle and high frequencies.

    The shape is (n, 3, n_blocks) for the luminance. Any colours together add three more bands.
    """
    n, n_planes = x.shape[:2]
    energies, (height, width) = _dct_energies(x, _TEXTURE_BLOCK, cover=False)
    if n_planes > 1:
        energies = np.stack([energies[:, 0], energies[:, 1:].sum(1)], 1)
    n_kept_planes = energies.shape[1]

    # Each row of coefficients within the blocks adds its part to every band.
    strips = energies.reshape(n, n_kept_planes, -1, height, energies.shape[3])
    weights = _band_weights(height, width)
    bands = sum(strips[:, :, :, row].reshape(n, -1, width) @ weights[row] for row in range(height))
    by_band = np.moveaxis(np.reshape(bands, (n, n_kept_planes, -1, 3)), 3, 2)
    return by_band.reshape(n, 3 * n_kept_planes, -1)


@lru_cache(maxsize=16)
def _band_weights(height: int, width: int) -> np.ndarray:
    """Return the weights that average a block's low, middle and high frequencies, as (h, w, 3)."""
    frequency = np.add.outer(np.arange(height), np.arange(width)).ravel()
    in_band = np.array([frequency == 1, np.isin(frequency, (2, 3)), frequency > 3], np.float32).T
    return (in_band / in_band.sum(0).clip(1)).reshape(height, width, 3)


@lru_cache(maxsize=16)
def _channels_to_planes(channels: int) -> np.ndarray:
    """Return the matrix of shape (n_planes, channels) that `planes` applies to each pixel.

    Unless the channels are three, it is a DCT over them, whose first plane is their mean.
    """
    if channels == 3:
        return np.array(_LUMA_CHROMA, np.float32)
    return (matrices.dct(channels)[:_MAX_PLANES] / np.sqrt(channels)).astype(np.float32)
