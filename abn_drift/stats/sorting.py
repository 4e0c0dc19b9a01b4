"""Sorts many rows of one length at once, with a sorting network.

This stands in for `np.sort`, which in NumPy 1 takes up to ten times as long on a processor without
AVX-512. It rests on numba's internals, so it should go once alibi-detect allows NumPy 2.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

# The number of rows that are sorted side by side: an AVX2 register holds this many float32s.
_LANES = 8


def sorted_rows(x: np.ndarray) -> np.ndarray:
    """Return a copy of `x` that is sorted along its last axis, as floats. It must hold no NaN."""
    out = np.array(x, np.promote_types(x.dtype, np.float32), order="C")
    _sort_in_place(out.reshape(-1, x.shape[-1]))
    return out


@njit(cache=True, nogil=True)
def _sort_in_place(rows: np.ndarray) -> None:
    length = rows.shape[1]
    lanes = np.zeros((length, _LANES), rows.dtype)
    for first in range(0, len(rows), _LANES):
        chunk = rows[first : first + _LANES]
        for i in range(length):
            for lane in range(len(chunk)):
                lanes[i, lane] = chunk[lane, i]
        _merge_exchange(lanes)
        for lane in range(len(chunk)):
            for i in range(length):
                chunk[lane, i] = lanes[i, lane]


@njit(cache=True, nogil=True)
def _merge_exchange(lanes: np.ndarray) -> None:
    """Sort each column of shape (n, _LANES) by Batcher's method, which compares fixed places.

    This is Knuth's algorithm 5.2.2M, with his letters p, q, r and d.
    """
    n = len(lanes)
    top_bit = 1
    while 2 * top_bit < n:
        top_bit *= 2
    p = top_bit
    while p > 0:
        q, r, d = top_bit, 0, p
        while d > 0:
            i = r
            n_compared = 0
            while i < n - d:
                _compare_exchange(lanes, i, i + d)
                n_compared += 1
                i = n_compared + (n_compared & -p) + r  # The next place for which i & p is r.
            q, r, d = q // 2, p, q - p
        p //= 2


@intrinsic
def _compare_exchange(typing_context: Any, lanes: Any, i: Any, j: Any) -> Any:
    """Put the lesser of `lanes[i]` and `lanes[j]` at i and the greater at j, in every lane.

    It is written in LLVM's vector instructions, because numba would not vectorise so short a loop.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, first_index, second_index = arguments
        vector = ir.VectorType(context.get_data_type(lanes.dtype), _LANES)
        data = context.make_array(lanes)(context, builder, array).data
        vectors = builder.bitcast(data, vector.as_pointer())
        first_place = builder.gep(vectors, [first_index])
        second_place = builder.gep(vectors, [second_index])
        first = builder.load(first_place, align=4)
        second = builder.load(second_place, align=4)
        is_reversed = builder.fcmp_ordered("<", second, first)
        builder.store(builder.select(is_reversed, second, first), first_place, align=4)
        builder.store(builder.select(is_reversed, first, second), second_place, align=4)

    return types.void(lanes, types.intp, types.intp), emit
