"""Counts for how many frames a feed's picture has stood still, which shows a frozen feed.

It reads the digests and the tile hashes of `signals.identity.identify`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from ..signals.identity import FINGERPRINT, TILES
from ..table import Table

FROZEN = "frozen"  # What fires, in place of a family, when the picture has stopped changing.

FROZEN_RUN = 5  # A feed is frozen after at least this many identical frames.
# They must also be this many times as many as the healthy reference itself shows.
FROZEN_MARGIN = 3
# A decoder that is stuck may show the frames in its buffer in turn. A loop up to this long stands still.
_LONGEST_LOOP = 4
# Frames count as identical if this share of their tiles with any detail is. A ticking clock changes
# far less than the other quarter. The identical tiles must be at least as many as one row has.
_STILL_TILES = 0.75
_FEWEST_STILL_TILES = TILES
# Tiles are compared only if they make less than this share of the reference's own frames stand still.
_RARELY_STILL = 0.02


class Position(NamedTuple):
    """What `Scenes.follow` must remember of a stream. The default is the start of one.

    Attributes
    ----------
    anchor : ndarray of shape (1 + FINGERPRINT,)
        The fingerprint of the first frame of the present scene.
    digest : int
        The digest of the last frame.
    run : int
        For how many frames, up to and including the last, the picture has stood still.
    tiles : ndarray of shape (TILES**2,)
        The hashes of the last frame's tiles.
    earlier : ndarray of shape (_LONGEST_LOOP - 1,)
        The digests of the frames before the last, the latest first.
    """

    anchor: np.ndarray = np.full(FINGERPRINT + 1, np.inf, np.float32)
    digest: int = -1
    run: int = 0
    tiles: np.ndarray = np.zeros(TILES**2, np.uint8)
    earlier: np.ndarray = np.full(_LONGEST_LOOP - 1, -1, np.int64)

    def after(self, signals: Table, runs: np.ndarray, anchor: np.ndarray) -> Position:
        """Return the position after further frames, given their `still_runs` and the new anchor."""
        latest = np.concatenate(
            [signals["digest"][::-1][:_LONGEST_LOOP], [self.digest], self.earlier]
        )
        tiles = signals["tiles"][-1].copy()
        return Position(anchor, int(latest[0]), int(runs[-1]), tiles, latest[1:_LONGEST_LOOP])


def fit_frozen_rule(identities: Table) -> tuple[int, bool]:
    """Return the `frozen_run` and `by_tiles` of `Scenes` under which a reference is far from frozen."""
    exact_runs = still_runs(identities, Position(), by_tiles=False, in_loops=False)
    tile_runs = still_runs(identities, Position(), by_tiles=True, in_loops=False)
    by_tiles = bool(np.mean(tile_runs > exact_runs) < _RARELY_STILL)
    runs = tile_runs if by_tiles else exact_runs
    return max(FROZEN_RUN, FROZEN_MARGIN * int(runs.max())), by_tiles


def still_runs(
    signals: Table, position: Position, by_tiles: bool, in_loops: bool = True
) -> np.ndarray:
    """Return, at each frame, for how many frames the picture has stood still. A new picture has 1.

    With `in_loops`, a frame that repeats any of the last few stands still too.
    """
    digests = np.concatenate([position.earlier[::-1], [position.digest], signals["digest"]])
    is_repeat = np.zeros(len(signals), bool)
    for lag in range(1, _LONGEST_LOOP + 1 if in_loops else 2):
        is_repeat |= signals["digest"] == digests[_LONGEST_LOOP - lag : -lag]
    return _count_still(is_repeat, signals["tiles"], position.tiles, position.run, by_tiles)


@njit(cache=True, nogil=True)
def _count_still(
    is_repeat: np.ndarray,
    tiles: np.ndarray,
    last_tiles: np.ndarray,
    run: int,
    by_tiles: bool,
) -> np.ndarray:
    """Return `still_runs`, given the tiles of the frame before these and the `run` that it had."""
    runs = np.empty(len(tiles), np.int64)
    previous_tiles = last_tiles.copy()
    for frame in range(len(tiles)):
        is_still = is_repeat[frame]
        if by_tiles and not is_still:
            is_still = _tiles_agree(tiles[frame], previous_tiles)
        run = run + 1 if is_still else 1
        runs[frame] = run
        previous_tiles[:] = tiles[frame]
    return runs


@njit(cache=True, nogil=True, inline="always")
def _tiles_agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two frames differ in only a small part. Tiles blank in both do not count."""
    n_detailed = 0
    n_same = 0
    for i in range(len(first)):
        if first[i] > 0 or second[i] > 0:
            n_detailed += 1
            if first[i] == second[i]:
                n_same += 1
    return n_same >= max(_STILL_TILES * n_detailed, _FEWEST_STILL_TILES)
