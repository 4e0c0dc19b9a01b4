"""`update_x_ref` and `set_reference` change a reference's rows, and keep its promise."""

import numpy as np
import pytest
from support import assert_rate, scenes, slow
from support.detectors import alarms, copy_of, statuses, untrained
from support.feeds import DAY, days

from abn_drift import shifts

NEW = days(60, seed=1)
BLURRED = shifts.apply(NEW[-10 * DAY :], "blur")


@pytest.fixture(scope="module")
def updating(pictures):
    return untrained(pictures[:1000], update_x_ref={"last": 300})


@pytest.mark.parametrize("sigmas", [[2] * 12, np.linspace(0.2, 2, 40)], ids=["sudden", "slow"])
def test_a_fault_is_never_learnt_as_normal(updating, new_pictures, sigmas):
    cd = copy_of(updating)
    results = [
        cd.predict(shifts.apply(batch, "blur", sigma))["data"]
        for batch, sigma in zip(np.split(new_pictures, 40), sigmas)
    ]
    assert {(result["is_drift"], result["status"]) for result in results[-12:]} == {(1, "fault")}


@pytest.mark.parametrize(
    "rule, n_days", [("last", 35), slow("last", 100), slow("reservoir_sampling", 100)]
)
def test_updates_keep_runs_whole(camera, rule, n_days):
    cd = copy_of(camera, update_x_ref={rule: 360})
    assert_rate(alarms(cd, days(n_days, seed=3), DAY))
    assert (cd.calibration, cd.n_ref) == ("periods", 360)
    assert all(alarms(cd, BLURRED, DAY))


@pytest.mark.slow
def test_a_reservoir_does_not_favour_short_batches(camera):
    cd = copy_of(camera, update_x_ref={"reservoir_sampling": 480})
    alarms(cd, NEW[:480], 2)
    is_old = np.isin(cd._core.reference.rows["digest"], camera._core.reference.rows["digest"])
    assert len(is_old) == 480
    assert 0.4 < is_old.mean() < 0.62


def test_a_rolling_reference_keeps_its_cross_fitted_days(camera):
    cd = copy_of(camera)
    cd.set_reference(np.concatenate([days(40, seed=0)[10 * DAY :], NEW[: 10 * DAY]]))
    assert (cd.calibration, cd.n_ref) == ("periods", 40 * DAY)
    assert_rate(alarms(cd, NEW[10 * DAY :], DAY))
    assert all(alarms(cd, BLURRED, DAY))


def test_updates_go_to_the_batchs_own_condition(scene_cd):
    cd, dim = copy_of(scene_cd, update_x_ref={"last": 300}), scenes(800, seed=4)[0] // 2
    cd.accept(dim[:200])
    assert_rate(statuses(cd, dim[200:], 10) != "normal")
    assert [len(each.rows) for each in cd._core.references.conditions] == [scene_cd.n_ref, 300]


def test_set_reference_forgets_the_accepted_conditions(scene_cd):
    cd, x = copy_of(scene_cd), scenes(500, seed=4)[0]
    cd.accept(x[:100] // 2)
    cd.set_reference(x[100:400])
    assert cd.predict(x[400:] // 2)["data"]["is_drift"]
