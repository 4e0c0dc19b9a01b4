"""The spool keeps images in order, and a uniform sample of them past its capacity."""

import numpy as np
import pytest

from abn_drift.images.spool import Spool


@pytest.fixture(scope="module")
def overfilled():
    """A spool for 200 images that was given 5,000. Each one's value and note are its index."""
    with Spool(0, max_images=200) as spool:
        for part in np.arange(5000.0).reshape(50, 100):
            spool.add({"value": part[:, None]}, part.tolist())
        yield spool


def test_the_sample_is_uniform(overfilled):
    assert len(overfilled) == 200
    assert 2200 < overfilled.arrived.mean() < 2800


def test_images_and_notes_come_in_order_of_arrival(overfilled):
    kept = overfilled.take(np.arange(200), "value")[:, 0].tolist()
    assert kept == sorted(set(kept))
    assert kept == overfilled.notes
    assert kept == overfilled.arrived.tolist()


def test_batches_hold_every_view_of_the_chosen_images():
    pixels = np.arange(24).reshape(6, 2, 2)
    with Spool() as spool:
        spool.add({"pixels": pixels, "detail": -pixels[:, 0]}, [None] * 6)
        first, second = spool.batches(np.array([5, 0, 3]), 2)
    np.testing.assert_array_equal(first["pixels"], pixels[[5, 0]])
    np.testing.assert_array_equal(second["detail"], -pixels[[3], 0])


def test_bytes_and_floats_come_back_as_they_were_given_in_any_order():
    whole = np.arange(12, dtype=np.uint8).reshape(3, 2, 2)
    batches = [whole, whole + 1.0, whole + 0.5, whole - 300.0, whole + 200]
    with Spool() as spool:
        for batch in batches:
            spool.add({"pixels": batch, "detail": whole}, [None] * 3)
        (found,) = spool.batches(np.arange(15), 15)
    np.testing.assert_array_equal(found["pixels"], np.concatenate(batches))
    np.testing.assert_array_equal(found["detail"], np.concatenate([whole] * 5))
    assert {view.dtype.name for view in found.values()} == {"float32"}
