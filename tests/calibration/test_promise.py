"""False alarms and power, by counting over fresh splits of cached signals."""

import numpy as np
import pytest
from support import assert_rate, digits, p_of, scenes

from abn_drift import ABNDrift, shifts
from abn_drift.calibration.exact import ExactTest
from abn_drift.calibration.marginals import Marginals
from abn_drift.networks import build_abn
from abn_drift.signals.families import PAPER
from abn_drift.signals.table import Signals

pytestmark = pytest.mark.usefixtures("rough_causes")


def clean_p_values(detector, pool, m, n, trials, families=None, replace=False):
    rng, own = np.random.default_rng([m, n]), detector._core.reference
    pool, found = own.scale(pool), []
    for _ in range(trials):
        order = rng.choice(len(pool), m + n, replace)
        test = ExactTest(
            Marginals(pool.take(order[:m]), own.scaler.tolerances), families or own.families
        )
        found.append(min(test.p_values(pool.take(order[m:])).values()))
    return np.array(found)


@pytest.mark.parametrize("families", [None, PAPER], ids=["all", "paper"])
@pytest.mark.parametrize(
    "m, n", [(20, 1), (20, 10), (20, 200), (100, 1), (100, 30), (500, 2), (500, 100)]
)
def test_false_alarms(scene_cd, scene_pool, m, n, families):
    found = clean_p_values(scene_cd, scene_pool, m, n, 300, families)
    assert_rate(found < 0.05)
    assert_rate(found < 0.3, 0.3)
    assert np.all((found > 1e-6) & (found <= 1))


def test_false_alarms_with_duplicates(scene_cd, scene_pool):
    assert_rate(
        clean_p_values(scene_cd, scene_pool.take(slice(7)), 100, 40, 300, replace=True) < 0.05
    )


@pytest.mark.parametrize("classes", [2, 200])
def test_false_alarms_with_constant_features_and_any_number_of_classes(classes):
    x = scenes(900, seed=2)[0]
    x[:, :9] = 0
    cd = ABNDrift(x[:300], model=build_abn((16, 16, 3), classes, backend="pytorch"), verbose=0)
    assert_rate(clean_p_values(cd, cd.signals(x[300:]), 100, 30, 300) < 0.05)


def test_whole_detectors_with_a_reference_of_20(abn):
    x = np.concatenate([digits("reference")[0], digits("new")[0]])
    alarms = []
    for part in x[: 12 * 90].reshape(12, 90, 8, 8):
        cd = ABNDrift(part[:20], model=abn, verbose=0)
        alarms += [p_of(cd, batch) < 0.05 for batch in part[20:].reshape(7, 10, 8, 8)]
    assert_rate(alarms)


def test_a_batch_sorted_by_class_gets_the_same_p_value(cd):
    x, y = digits("new")
    result = cd.predict(x[np.argsort(y)])["data"]
    assert result["n_counted"] == len(x)
    assert result["p_val"] == pytest.approx(p_of(cd, x), rel=0.05)
    assert not result["is_drift"]


def test_instance_p_values_are_valid_and_find_the_odd_image(scene_cd):
    x = scenes(600, seed=3)[0]
    x[7] = shifts.apply(x[7:8], "noise", "large")
    data = scene_cd.predict(x, return_instance_score=True)["data"]
    assert data["instance_score"].argmax() == 7
    assert data["instance_p_val"][7] == 1 / (scene_cd.n_ref + 1)
    assert 0.4 < data["instance_p_val"].mean() < 0.6
    assert (data["instance_p_val"] <= 0.1).mean() < 0.15


def stuck_pixel(x):
    x[:, 5, 9] = 255
    return x


@pytest.mark.parametrize(
    "shift, share",
    [
        (lambda x: shifts.apply(x, "blur", 0.38), 1.0),
        (lambda x: shifts.apply(x, "noise", "medium"), 0.1),
        (stuck_pixel, 0.5),
    ],
    ids=["faint", "a tenth", "local"],
)
def test_default_signals_find_what_the_paper_misses(scene_cd, scene_pool, shift, share):
    own = scene_cd._core.reference
    paper = ExactTest(Marginals(own.rows, own.scaler.tolerances), PAPER)
    shifted, hit = scene_cd.signals(shift(scenes(600, seed=4)[0])), round(30 * share)
    batches = [
        Signals.concatenate(
            [scene_pool.take(slice(i, i + 30 - hit)), shifted.take(slice(i, i + hit))]
        )
        for i in range(0, 600, 30)
    ]
    assert np.mean([p_of(scene_cd, batch) < 0.05 for batch in batches]) >= 0.9
    assert (
        np.mean([min(paper.p_values(own.scale(batch)).values()) < 0.05 for batch in batches]) <= 0.5
    )


def test_alarms_are_possible_at_one_in_a_million(scene_cd):
    assert p_of(scene_cd, shifts.apply(scenes(10, seed=5)[0], "blur", "medium")) < 1e-6
