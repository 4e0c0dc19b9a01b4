"""Painting over ignored areas."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.feeds import days

from abn_drift.images.held import EncodedPicture
from abn_drift.watch.frames import Frame, pixels_of
from abn_drift.watch.masks import masked, paint_over

AREAS = [(0, 0, 0.5, 0.25), (0.4, 0.2, 0.75, 0.5)]


@pytest.mark.parametrize("size", [32, 200])
def test_nothing_within_the_areas_counts_and_nothing_outside_changes(size):
    one = days(1, 0, size)[5]
    inside = np.zeros((size, size), bool)
    inside[: size // 4, : size // 2] = True
    inside[int(0.2 * size) : size // 2, int(0.4 * size) : 3 * size // 4] = True
    painted, other = one.copy(), np.where(inside[..., None], 255 - one, one)
    paint_over(painted, AREAS)
    paint_over(other, AREAS)
    assert np.array_equal(painted, other)
    assert np.array_equal(painted[~inside], one[~inside])


def test_a_covered_lens_stays_blank():
    pixels = np.full((90, 160, 3), 37, np.uint8)
    paint_over(pixels, [(0, 0, 1, 0.85)])
    assert (pixels == 37).all()


@pytest.mark.parametrize("dtype, channels", [("u1", 1), ("u2", 1), ("u2", 3), ("f4", 1), ("u1", 5)])
def test_a_frame_keeps_its_depth_and_its_bands(dtype, channels):
    pixels = np.random.default_rng(0).integers(250, size=(20, 30, channels)).astype(dtype)
    file = io.BytesIO()
    photometric = "rgb" if channels == 3 else "minisblack"
    tifffile.imwrite(file, pixels.squeeze(), photometric=photometric, planarconfig="contig")
    frame = masked(Frame(EncodedPicture("a.tif", file.getvalue()), 0), AREAS)
    after = pixels_of(frame.picture)
    assert after.dtype == pixels.dtype and np.array_equal(after[10:], pixels[10:])
    assert np.array_equal(pixels_of(frame.shown), pixels)


def test_a_broken_file_is_unreadable_and_a_streams_frame_is_left_as_it_was():
    assert "a.png" in masked(Frame(EncodedPicture("a.png", b"?"), 0), AREAS).problem
    pixels = days(1, 0)[0]
    assert np.array_equal(masked(Frame(Image.fromarray(pixels), 0), AREAS).shown, pixels)
