"""Reservoir sampling of tables."""

import numpy as np
import pytest
from support.rows import numbered

from abn_drift.calibration.sampling import merge_samples, merge_stretches, sample


def parts(total, size):
    return (numbered(start, min(start + size, total)) for start in range(0, total, size))


def test_all_rows_are_kept_while_they_fit():
    kept, n_seen = sample(parts(90, 7), seed=0, size=100)
    assert kept["number"].tolist() == list(range(90))
    assert n_seen == 90


def test_a_sample_is_in_order_and_repeats_no_row():
    kept, n_seen = sample(parts(1000, 7), seed=0, size=100)
    assert (len(kept), n_seen) == (100, 1000)
    assert (np.diff(kept["number"]) > 0).all()


@pytest.mark.parametrize("part_size", [3, 200])
def test_early_and_late_rows_are_equally_likely(part_size):
    """Each fifth should hold 2000 of the 10,000 sampled rows, give or take 40."""
    samples = [sample(parts(500, part_size), seed, size=100)[0]["number"] for seed in range(100)]
    assert np.bincount(np.concatenate(samples) // 100) == pytest.approx([2000] * 5, abs=160)


def test_the_seed_decides_the_sample():
    first, again, other = (sample(parts(500, 50), s, 20)[0]["number"].tolist() for s in (0, 0, 1))
    assert first == again
    assert first != other


def test_new_rows_enter_by_their_share_of_all_that_was_seen():
    merged = merge_samples(numbered(0, 1000), 9000, numbered(1000, 2000), 1000, seed=0)
    assert np.mean(merged["number"] >= 1000) == pytest.approx(0.1, abs=0.04)


def test_a_count_too_large_for_numpys_sampler_is_taken():
    assert len(merge_samples(numbered(0, 10), 10**12, numbered(10, 20), 10, seed=0)) == 10


def test_stretches_enter_by_their_share_too():
    merged = merge_stretches(numbered(0, 4000), 12_000, numbered(4000, 8000), 4000, 0, length=4)
    assert len(merged) == 4000
    assert np.mean(merged["number"] >= 4000) == pytest.approx(0.25, abs=0.06)


def test_stretches_stay_in_order():
    merged = merge_stretches(numbered(0, 100), 100, numbered(100, 200), 100, 0, length=10)
    assert (np.diff(merged["number"]) > 0).all()


def test_a_long_stream_leaves_a_bounded_uniform_sample(scene_pool):
    kept, seen = sample(
        (scene_pool.take(slice(i, i + 100)) for i in range(0, 5000, 100)), 0, size=400
    )
    places = np.flatnonzero(np.isin(scene_pool["digest"], kept["digest"]))
    assert np.array_equal(scene_pool["digest"][places], kept["digest"])
    assert (len(kept), seen) == (400, 5000)
    assert 2300 < places.mean() < 2700
