"""Hashes and fingerprints that tell one image from another, and hold too little to rebuild it.

Saved detectors know their reference's images by these, so what they compute is fixed.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import xxhash
from numba import njit

from ..images.pictures import Views
from ..images.resize import resize, working_size
from ..stats.whitening import project
from ..table import Columns

# The names of the columns that `identify` gives.
IDENTITY = ("digest", "fingerprint", "contrast", "tiles")
# The number of random projections in a fingerprint.
FINGERPRINT = 32
# The number of tiles along a side. A burnt-in clock ticks in only a few of the 64.
TILES = 8

# The longer side of the thumbnail that fingerprint and contrast are taken from, in pixels.
_THUMBNAIL_SIDE = 16
# A thumbnail's values are clipped here, so that their squares stay finite in float32.
_EXTREME = 1e15
# A tile's hash is FNV-1a over its 32-bit values, modulo the largest prime that fits in a byte.
_FNV_PRIME = 0x100000001B3
_TILE_HASHES = 251


def identify(views: Views) -> Columns:
    """Compute the columns that identify each of n images.

    Returns
    -------
    dict of ndarrays
        "digest", of shape (n,), is a hash of the values, whatever their dtype.
        "fingerprint", of shape (n, 1 + FINGERPRINT), is a thumbnail's standard deviation, and then a
        random projection of it. Distances between projections estimate the root mean square
        difference between thumbnails.
        "contrast", of shape (n,), is the thumbnail's mean standard deviation within a channel, so a
        frame of one colour has none.
        "tiles", of shape (n, TILES**2), is a one-byte hash of each tile, or 0 for one of one colour.
    """
    pixels = np.ascontiguousarray(views["pixels"], np.float32)
    n, height, width, channels = pixels.shape
    hashed = [pixels]
    if "detail" in views:
        hashed.append(np.ascontiguousarray(views["detail"], np.float32))

    thumbnails = resize(pixels, *working_size(height, width, _THUMBNAIL_SIDE))
    flat = thumbnails.reshape(n, -1).clip(-_EXTREME, _EXTREME)
    by_channel = np.ascontiguousarray(flat.reshape(n, -1, channels).transpose(0, 2, 1))
    # Numba would compile the kernel a second time for a read-only array.
    bits = np.require(pixels, requirements="W").view(np.uint32)
    return {
        "digest": np.array([_digest(image_views) for image_views in zip(*hashed)], np.int64),
        "fingerprint": np.column_stack([flat.std(1), project(flat, _projection(flat.shape[1]))]),
        "contrast": by_channel.std(2).mean(1),
        "tiles": _tile_hashes(bits),
    }


def _digest(image_views: tuple[np.ndarray, ...]) -> int:
    """Hash the views of one image into a number that fits in an int64."""
    return sum(xxhash.xxh3_64_intdigest(view.data) for view in image_views) % 2**63


@lru_cache(maxsize=8)
def _projection(size: int) -> np.ndarray:
    """Return a matrix of scaled random signs, with shape (size, FINGERPRINT).

    The signs come from a hash, so that saved fingerprints outlive any change to NumPy's generators.
    """
    hashes = np.array([xxhash.xxh3_64_intdigest(b"%d" % i) for i in range(size)], "<u8")
    bits = np.unpackbits(hashes.view(np.uint8).reshape(size, 8), axis=1)[:, :FINGERPRINT]
    signs = np.where(bits, 1.0, -1.0)
    return np.ascontiguousarray(signs / np.sqrt(size * FINGERPRINT), np.float32)


@njit(cache=True, nogil=True)
def _tile_hashes(bits: np.ndarray) -> np.ndarray:
    """Hash each tile of images of shape (n, height, width, channels) to a number from 1 to 251.

    A tile of one colour gets 0. Tiles are at least 2 pixels a side, so a tiny image has fewer of them,
    and the rest of its row is 0 too.
    """
    n, height, width, channels = bits.shape
    n_down = min(TILES, height // 2)
    n_across = min(TILES, width // 2)
    out = np.zeros((n, TILES * TILES), np.uint8)
    for image in range(n):
        for tile in range(n_down * n_across):
            i, j = divmod(tile, n_across)
            top, bottom = i * height // n_down, (i + 1) * height // n_down
            left, right = j * width // n_across, (j + 1) * width // n_across
            tile_hash = np.uint64(0)
            varies = False
            for row in range(top, bottom):
                for column in range(left, right):
                    for channel in range(channels):
                        value = bits[image, row, column, channel]
                        varies |= value != bits[image, top, left, channel]
                        tile_hash = (tile_hash ^ np.uint64(value)) * np.uint64(_FNV_PRIME)
            if varies:
                out[image, tile] = tile_hash % np.uint64(_TILE_HASHES) + np.uint64(1)
    return out
