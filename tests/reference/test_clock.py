"""Finding a burnt-in clock, in hand-made cells."""

import numpy as np

from abn_drift.reference.clock import still_columns_beside_clock
from abn_drift.signals.families import LAYOUT, MARKS
from abn_drift.table import Table

SHAPE = 64, 64, 3
N_FRAMES = 240


def feed(ticking=None):
    """Return the signals of a noisy scene. The marks at `ticking` change every ten frames, as digits do."""
    rng = np.random.default_rng(0)
    marks = rng.normal(size=(N_FRAMES, *MARKS.parts(SHAPE)["cells"]))
    if ticking:
        digits = 5 * rng.normal(size=marks.shape)[::10].repeat(10, 0)
        marks[(..., *ticking)] += digits[(..., *ticking)]
    layout_width = sum(np.prod(part) for part in LAYOUT.parts(SHAPE).values())
    layout = rng.normal(size=(N_FRAMES, layout_width))
    return Table({"marks": marks.reshape(N_FRAMES, -1), "layout": layout})


def muted_marks(ticking):
    mask = still_columns_beside_clock(feed(ticking), SHAPE)[MARKS]
    return MARKS.named(mask, SHAPE)["cells"]


def test_a_scene_without_a_clock_mutes_nothing():
    assert still_columns_beside_clock(feed(), SHAPE) == {}


def test_something_that_changes_in_the_middle_of_the_frame_is_no_clock():
    middle = MARKS.parts(SHAPE)["cells"][0] // 2
    assert still_columns_beside_clock(feed(np.s_[middle, 3:6]), SHAPE) == {}


def test_the_still_places_on_a_clocks_line_are_muted_and_the_digits_are_not():
    line = muted_marks(np.s_[0, 3:6])[0]
    assert np.flatnonzero(~line).tolist() == [3, 4, 5]


def test_the_rest_of_the_frame_is_not_muted():
    assert not muted_marks(np.s_[0, 3:6])[2:].any()


def test_a_clock_at_the_bottom_is_found_too():
    assert muted_marks(np.s_[-1, 3:6])[-1, :3].all()
