"""What tells one image from another, and holds too little to rebuild it."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import xxhash
from numba import njit

from ..images.pictures import Views
from ..images.resize import resize, working_size
from ..stats.whitening import project
from ..table import Columns

FINGERPRINT = 32
TILES = 8  # A side. A burnt-in clock ticks in a few of the 64.
IDENTITY = ("digest", "fingerprint", "contrast", "tiles")


def identify(views: Views) -> Columns:
    """Each image's digest, fingerprint, contrast and tiles.

    A fingerprint is a thumbnail's spread of values, then a random projection of it, which keeps the
    distances between images. Contrast leaves out the differences between channels, so that a frame
    of one colour has none. Each tile has a hash of one byte, or 0 if it is of one colour.
    """
    n, height, width, channels = views["pixels"].shape
    hashed = [
        np.ascontiguousarray(views[k], np.float32) for k in ("pixels", "detail") if k in views
    ]
    digests = [sum(xxhash.xxh3_64_intdigest(v[i].data) for v in hashed) % 2**63 for i in range(n)]
    small = resize(hashed[0], *working_size(height, width, 16)).reshape(n, -1).clip(-1e15, 1e15)
    planes = np.ascontiguousarray(small.reshape(n, -1, channels).transpose(0, 2, 1))
    return {
        "digest": np.array(digests, np.int64),
        "fingerprint": np.column_stack([small.std(1), project(small, _projection(small.shape[1]))]),
        "contrast": planes.std(2).mean(1),
        "tiles": _tiles(np.require(hashed[0], requirements="W").view(np.uint32)),
    }


@lru_cache(maxsize=8)
def _projection(size: int) -> np.ndarray:
    """Signs from a hash, so that saved fingerprints outlive any change to NumPy's generators."""
    bits = np.array([xxhash.xxh3_64_intdigest(b"%d" % i) for i in range(size)], "<u8")
    signs = np.unpackbits(bits.view(np.uint8).reshape(size, 8), axis=1)[:, :FINGERPRINT] * 2.0 - 1
    return np.ascontiguousarray(signs / np.sqrt(size * FINGERPRINT), np.float32)


@njit(cache=True, nogil=True)
def _tiles(bits: np.ndarray) -> np.ndarray:
    n, height, width, channels = bits.shape
    down, across = min(TILES, height // 2), min(TILES, width // 2)
    out = np.zeros((n, TILES * TILES), np.uint8)
    for k in range(n):
        for tile in range(down * across):
            i, j = divmod(tile, across)
            top, left = i * height // down, j * width // across
            total, varies = np.uint64(0), False
            for r in range(top, (i + 1) * height // down):
                for s in range(left, (j + 1) * width // across):
                    for c in range(channels):
                        varies |= bits[k, r, s, c] != bits[k, top, left, c]
                        total = (total ^ np.uint64(bits[k, r, s, c])) * np.uint64(0x100000001B3)
            out[k, tile] = total % np.uint64(251) + np.uint64(1) if varies else 0
    return out
