"""Sorts many rows at once. Without AVX-512, NumPy 1 takes about ten times as long."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

_LANES = 8  # Rows that are sorted side by side: the float32s in an AVX2 register.


def sorted_rows(x: np.ndarray) -> np.ndarray:
    """`np.sort(x)`, as floats. There must be no NaN."""
    out = np.array(x, np.promote_types(x.dtype, np.float32), order="C")
    _sort(out.reshape(-1, x.shape[-1]))
    return out


@njit(cache=True, nogil=True)
def _sort(rows: np.ndarray) -> None:
    """Batcher's merge exchange (Knuth's algorithm 5.2.2M), which compares the same places in every row."""
    n, top = rows.shape[1], 1
    while 2 * top < n:
        top *= 2
    block = np.zeros((n, _LANES), rows.dtype)
    for first in range(0, len(rows), _LANES):
        some = rows[first : first + _LANES]
        for i in range(n):
            for lane in range(len(some)):
                block[i, lane] = some[lane, i]
        p = top
        while p:
            q, r, d = top, 0, p
            while d:
                i, count = r, 0
                while i < n - d:
                    _exchange(block, i, i + d)
                    count += 1
                    i = count + (count & -p) + r  # The next place for which i & p is r.
                q, r, d = q // 2, p, q - p
            p //= 2
        for lane in range(len(some)):
            for i in range(n):
                some[lane, i] = block[i, lane]


@intrinsic
def _exchange(_: Any, block: Any, i: Any, j: Any) -> Any:
    """In every lane, put the lesser of two places first. Numba would not vectorise so short a loop."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        vector = ir.VectorType(context.get_data_type(block.dtype), _LANES)
        data = context.make_array(block)(context, builder, arguments[0]).data
        vectors = builder.bitcast(data, vector.as_pointer())
        places = [builder.gep(vectors, [index]) for index in arguments[1:]]
        a, b = (builder.load(place, align=4) for place in places)
        swap = builder.fcmp_ordered("<", b, a)
        for place, pair in zip(places, ((b, a), (a, b))):
            builder.store(builder.select(swap, *pair), place, align=4)

    return types.void(block, types.intp, types.intp), emit
