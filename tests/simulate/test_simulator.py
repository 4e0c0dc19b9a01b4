"""Putting hand-made faults on a few images."""

from dataclasses import replace

import numpy as np
import pytest
from support import scenes

from abn_drift.images.form import Form
from abn_drift.images.spec import ImageSpec
from abn_drift.images.spool import Spool
from abn_drift.signals.encoder import measure_pixels
from abn_drift.signals.families import DETAIL, TEXTURE, TONE
from abn_drift.simulate import forms
from abn_drift.simulate.base import Extent, Simulation
from abn_drift.simulate.simulator import Simulator
from abn_drift.table import Table

X = scenes(40, seed=0)[0].astype(np.float32)
SPEC = ImageSpec(form=Form(16, 16, 3), size=(16, 16), channels=3)
ALLOWED = np.arange(110, 134)  # The 40 images are those from 100 to 139 in their reference.


def originals(count):
    return Table({"name": np.arange(count)})


@pytest.fixture
def simulator():
    with Spool() as sample:
        sample.add({"frame": X}, [None] * 40)
        yield Simulator(sample, 100 + np.arange(40), ALLOWED, originals(140), SPEC, [TONE])


def tone_of(x):
    return measure_pixels({"pixels": x}, SPEC, [TONE])["tone"]


def darker_by(levels):
    return Simulation({forms.offset: 1}, lambda rng, channels: -levels)


def test_the_allowed_images_are_used_equally_often_and_no_others(simulator):
    sources = simulator.run([darker_by(20.0)], seed=0)["source"]
    assert sorted(sources) == ALLOWED.repeat(2).tolist()


def test_each_row_holds_the_signals_of_its_source_under_its_own_fault(simulator):
    found = simulator.run([darker_by(20.0), darker_by(90.0)], seed=0)
    np.testing.assert_array_equal(found["strength"], np.take([20, 90], found["simulation"]))
    faulty = X[found["source"] - 100] - np.float32(found["strength"])[:, None, None, None]
    np.testing.assert_allclose(found["tone"], tone_of(faulty.clip(0)), atol=1e-4)


def test_forms_come_in_their_stated_proportions(simulator):
    mostly_black = Simulation({(lambda x, *_: 0 * x): 3, (lambda x, *_: x): 1})
    is_black = np.isclose(simulator.run([mostly_black], seed=0)["tone"], tone_of(0 * X[:1])).all(1)
    assert is_black.mean() == 0.75


def test_the_seed_decides_the_faults(simulator):
    noise = Simulation({forms.gaussian_noise: 1}, lambda rng, channels: rng.uniform(5, 20))
    first, again, other = (simulator.run([noise], seed)["tone"].tolist() for seed in (0, 0, 1))
    assert first == again
    assert first != other


@pytest.mark.parametrize("n_reference, n_simulated", [(400, 76), (4000, 152), (100_000, 480)])
def test_a_larger_reference_gets_more_images_for_its_causes(n_reference, n_simulated):
    with Spool() as sample:
        sample.add({"frame": np.tile(X, (10, 1, 1, 1))}, [None] * 400)
        every = np.arange(400)
        simulator = Simulator(sample, every, every, originals(n_reference), SPEC, [TONE])
        assert len(simulator.run([darker_by(20.0)], seed=0)) == n_simulated


def test_crops_that_a_fault_spares_keep_the_signals_of_their_originals():
    spec = ImageSpec(form=Form(64, 64, 3), size=(16, 16), channels=3, detail="form")
    views = spec.views(X.repeat(4, 1).repeat(4, 2), frames=True)
    families = [TONE, DETAIL, TEXTURE]
    before = Table(measure_pixels(views, spec, families))
    with Spool() as sample:
        sample.add(views, [None] * 40)
        simulator = Simulator(sample, np.arange(40), np.arange(40), before, spec, families)
        found = simulator.run([replace(darker_by(20.0), extent=Extent.REGION)], seed=0)
    is_kept = [np.array_equal(f.of(found), f.of(before)[found["source"]]) for f in families]
    assert is_kept == [False, True, True]
