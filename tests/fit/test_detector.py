"""What a fit simulates, and what it keeps apart."""

from typing import NamedTuple

import numpy as np
import pytest
from support import scenes
from support.detectors import untrained
from support.feeds import DAY, days

from abn_drift import ABNDrift
from abn_drift.networks import build_abn
from abn_drift.networks.network import BuiltIn
from abn_drift.simulate.kinds import CLEAN, simulations_for
from abn_drift.simulate.simulator import Simulator

X = scenes(100, seed=0)[0]


class Fit(NamedTuple):
    """A detector, and the table that each run of the simulator gave while it was fitted."""

    cd: ABNDrift
    simulated: list


def recorded_fit(x, **options):
    simulated = []
    run = Simulator.run

    def recording(*arguments):
        simulated.append(run(*arguments))
        return simulated[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Simulator, "run", recording)
        return Fit(untrained(x, **options), simulated)


@pytest.fixture(scope="module")
def fits():
    of_days = recorded_fit(days(8, seed=0, size=16), groups=np.arange(8).repeat(DAY))
    return {"independent": recorded_fit(X), "periods": of_days}


each_calibration = pytest.mark.parametrize("calibration", ["independent", "periods"])


@each_calibration
def test_a_fit_runs_the_simulator_once(fits, calibration):
    assert fits[calibration].cd.calibration == calibration
    assert len(fits[calibration].simulated) == 1


@each_calibration
def test_every_simulation_that_applies_is_run(fits, calibration):
    counts = np.bincount(fits[calibration].simulated[0]["simulation"])
    assert np.count_nonzero(counts) == len(simulations_for(calibration, 3))


@each_calibration
def test_the_fit_has_a_cause_for_each_simulated_kind_and_each_score(fits, calibration):
    reference, simulations = fits[calibration].cd._core.reference, simulations_for(calibration, 3)
    assert set(reference.cause_classifier.kinds) == {CLEAN, *simulations.values()}
    assert reference.rows["faults"].shape[1] == len([each for each in simulations if each.score])


def test_no_fault_is_simulated_on_an_independent_row(fits):
    cd, (simulated,) = fits["independent"]
    sources = cd.signals(X)["digest"][simulated["source"]]
    assert not np.isin(sources, cd._core.reference.rows["digest"]).any()


def test_every_independent_image_is_either_a_row_or_known(fits):
    cd = fits["independent"].cd
    reference, signals = cd._core.reference, cd.signals(X)
    is_row = np.isin(signals["digest"], reference.rows["digest"])
    np.testing.assert_array_equal(reference.is_known(signals), ~is_row)


def test_the_same_seed_gives_the_same_fit(fits):
    first, again = (cd._core.reference for cd in (fits["independent"].cd, untrained(X)))
    np.testing.assert_array_equal(first.rows["faults"], again.rows["faults"])
    np.testing.assert_array_equal(first.cause_classifier.output, again.cause_classifier.output)


def test_no_row_is_scored_by_a_fit_that_saw_it(camera):
    """Scores that had seen their rows would be tighter on them than on new days."""
    reference = camera._core.reference
    seen, new = (reference.scale(camera.signals(days(40, seed))) for seed in (0, 1))
    of_seen, of_new, of_rows = (np.square(t["layout"]).mean() for t in (seen, new, reference.rows))
    assert of_seen < 0.8 * of_new
    assert of_new <= 1.05 * of_rows


def test_about_half_of_a_cameras_days_are_held_out_from_training(camera):
    assert 0.4 < camera._core.reference.rows["held_out"].mean() < 0.6


def test_a_feed_with_no_labels_passes_through_a_given_network_once(monkeypatch):
    """Its predicted classes are needed early, to see whether they explain the order."""
    counts = []
    call = BuiltIn.__call__

    def counting(network, x):
        counts.append(len(x))
        return call(network, x)

    monkeypatch.setattr(BuiltIn, "__call__", counting)
    x = days(8, seed=0, size=16)
    assert untrained(x).calibration == "periods"
    assert sum(counts) == len(x)


def test_one_image_is_no_reference():
    with pytest.raises(ValueError, match="2 or more for the reference, got 1"):
        untrained(X[:1])


def test_the_tested_classes_of_a_large_model_are_chosen_on_other_images():
    x = scenes(300, 0)[0]
    model = build_abn((16, 16, 3), 300, backend="pytorch")
    cd = ABNDrift(x, model=model, signals="paper", verbose=0)
    assert cd.n_ref == 210
    assert cd.predict(x[:5], return_probs=True)["data"]["probs_ref"].shape == (210, 64)
