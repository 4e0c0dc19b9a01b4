"""Order statistics of many short rows."""

from __future__ import annotations

import numpy as np
from numba import njit

_SIGN = np.uint32(2**31)


def order_statistics(x: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """`np.sort(x)[..., ranks]`, in float32. Without AVX-512, NumPy 1 takes several times as long."""
    bits = np.array(x, np.float32, order="C").reshape(-1, x.shape[-1]).view(np.uint32)
    return _radix_sorted(bits, ranks).view(np.float32).reshape(*x.shape[:-1], -1)


@njit(cache=True, nogil=True)
def _radix_sorted(bits: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """A float's bits sort as it does, once the sign is flipped, and the rest too if it was set."""
    out, size = np.empty((len(bits), len(ranks)), np.uint32), bits.shape[1]
    keys, spare = np.empty(size, np.uint32), np.empty(size, np.uint32)
    places = np.empty((4, 256), np.uint32)
    for row in range(len(bits)):
        places[:] = 0
        for i in range(size):
            keys[i] = ~bits[row, i] if bits[row, i] & _SIGN else bits[row, i] | _SIGN
            for byte in range(4):
                places[byte, (keys[i] >> 8 * byte) & 255] += 1
        for byte in range(4):
            place, total = places[byte], 0
            if place[(keys[0] >> 8 * byte) & 255] == size:  # All have this byte.
                continue
            for value in range(256):
                place[value], total = total, total + place[value]
            for key in keys:
                value = (key >> 8 * byte) & 255
                spare[place[value]] = key
                place[value] += 1
            keys, spare = spare, keys
        for i, rank in enumerate(ranks):
            out[row, i] = keys[rank] ^ _SIGN if keys[rank] & _SIGN else ~keys[rank]
    return out
