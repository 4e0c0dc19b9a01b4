"""Every form that a registered kind takes, on a few small images."""

import numpy as np
import pytest
from support import scenes

from abn_drift.simulate import forms
from abn_drift.simulate.kinds import KINDS

# Each form, with the simulations that draw its strength.
SIMULATIONS = {}
for kind in KINDS.values():
    for simulation in kind.simulations:
        for form in simulation.forms:
            SIMULATIONS.setdefault(form, []).append(simulation)

X = scenes(3, seed=0, height=20, width=28)[0].astype(np.float32)
IMAGES = {
    "colour": X,
    "grey": X[..., :1],
    "five channels": np.concatenate([X, X[..., :2]], axis=3),
    "tiny": X[:, :4, :4],
    "one image": X[:1],
    "black": 0 * X,
}
each_form = pytest.mark.parametrize("form", SIMULATIONS, ids=lambda form: form.__name__)


def results(form, x, seeds=range(6)):
    """Yield what a form makes of a read-only copy of `x`, at strengths that its simulations draw."""
    x = x.copy()
    x.setflags(write=False)
    for simulation in SIMULATIONS[form]:
        if simulation.min_channels <= x.shape[3]:
            for rng in map(np.random.default_rng, seeds):
                yield form(x, simulation.strength(rng, x.shape[3]), rng)


@each_form
def test_a_form_gives_finite_images_of_the_same_shape(form):
    for name, x in IMAGES.items():
        for faulty in results(form, x):
            assert faulty.shape == x.shape, name
            assert np.isfinite(faulty).all(), name


@each_form
def test_a_form_changes_the_images(form):
    assert np.mean([np.abs(faulty - X).max() > 2 for faulty in results(form, X)]) > 0.5


@each_form
def test_the_seed_decides_what_a_form_does(form):
    np.testing.assert_array_equal(list(results(form, X)), list(results(form, X)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_noise_has_the_stated_standard_deviation(rng):
    assert (forms.gaussian_noise(X, 7, rng) - X).std() == pytest.approx(7, rel=0.05)


def test_contrast_scales_the_spread_and_keeps_the_mean(rng):
    faulty = forms.contrast(X, 0.5, rng)
    assert faulty[0].std() == pytest.approx(X[0].std() / 2, rel=1e-4)
    assert faulty[0].mean() == pytest.approx(X[0].mean(), rel=1e-4)


def test_a_warp_with_no_bounds_changes_nothing(rng):
    np.testing.assert_allclose(forms.affine_warp(X, forms.Warp(), rng), X, atol=1e-3)


def test_a_flat_patch_hides_the_same_part_of_every_image(rng):
    is_hidden = (forms.flat_patch(X, 0.5, rng) != X).all(3)
    assert is_hidden.mean() == 0.25
    assert (is_hidden == is_hidden[0]).all()


def test_a_colour_cast_of_grey_images_is_refused(rng):
    with pytest.raises(ValueError, match="Expected colour images"):
        forms.colour_cast(IMAGES["grey"], 0.1, rng)
