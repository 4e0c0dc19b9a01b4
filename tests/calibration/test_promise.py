"""False alarms and power on independent images, counted over fresh splits of cached signals."""

import numpy as np
import pytest
from support import assert_rate, digits, p_of, scenes, slow
from support.detectors import alarms, batches, copy_of

from abn_drift import ABNDrift, shifts
from abn_drift.calibration.exact import ExactTest
from abn_drift.calibration.marginals import Marginals
from abn_drift.networks import build_abn
from abn_drift.signals.families import PAPER
from abn_drift.signals.table import Signals


def exact_test(cd, rows, signals="all"):
    """Return the test against these scaled rows, on the detector's own families or the paper's."""
    reference = cd._core.reference
    families = PAPER if signals == "paper" else reference.families
    return ExactTest(Marginals(rows, reference.scaler.tolerances), families)


def least_p(test, batch):
    return min(test.p_values(batch).values())


def clean_p_values(cd, scaled, m, n, signals="all", replace=False):
    """Return the p-values of 300 batches of `n` images, each against a fresh reference of `m`."""
    rng = np.random.default_rng([m, n])
    found = []
    for _ in range(300):
        order = rng.choice(len(scaled), m + n, replace)
        test = exact_test(cd, scaled.take(order[:m]), signals)
        found.append(least_p(test, scaled.take(order[m:])))
    return np.array(found)


@pytest.fixture(scope="module")
def scaled(scene_cd, scene_pool):
    return scene_cd._core.reference.scale(scene_pool)


def far_away(scaled):
    """Return signals that lie beyond those of every image."""
    measured = [name for name, values in scaled.columns.items() if values.dtype == np.float32]
    return scaled.with_columns({name: scaled[name] + 1000 for name in measured})


BOTH = 0.05, 0.3


@pytest.mark.parametrize(
    "signals, m, n, levels",
    [
        ("all", 20, 1, [0.3]),
        ("all", 20, 10, BOTH),
        ("all", 20, 200, BOTH),
        ("all", 100, 1, BOTH),
        ("all", 100, 30, BOTH),
        slow("all", 500, 2, BOTH),
        slow("all", 500, 100, BOTH),
        ("paper", 20, 10, BOTH),
        ("paper", 20, 200, BOTH),
        ("paper", 100, 1, [0.3]),
        ("paper", 100, 30, BOTH),
        ("paper", 500, 2, BOTH),
        slow("paper", 500, 100, BOTH),
    ],
)
def test_false_alarms(scene_cd, scaled, signals, m, n, levels):
    test = exact_test(scene_cd, scaled.take(slice(m)), signals)
    floor = least_p(test, far_away(scaled.take(slice(m, m + n))))
    assert floor < min(levels), "No batch of this size can alarm, so the rate could not fail."

    found = clean_p_values(scene_cd, scaled, m, n, signals)
    for level in levels:
        assert_rate(found < level, level)
    assert found.min() > 1e-6
    assert found.max() <= 1


@pytest.mark.parametrize("signals, m", [("all", 20), ("paper", 20), ("paper", 100)])
def test_one_image_is_known_to_be_too_few_for_a_small_reference(scene_cd, scaled, signals, m):
    test = exact_test(scene_cd, scaled.take(slice(m)), signals)
    assert least_p(test, far_away(scaled.take([m]))) > 0.05
    assert test.smallest_p(1) > 0.05


def test_a_batch_that_cannot_alarm_is_unknown(scene_cd, scene_pool):
    cd = copy_of(scene_cd)
    cd.set_reference(scene_pool.take(slice(20)))
    with pytest.warns(UserWarning, match="No alarm is possible"):
        assert cd.predict(scene_pool.take([20]))["data"]["status"] == "unknown"


def test_false_alarms_with_duplicates(scene_cd, scaled):
    assert_rate(clean_p_values(scene_cd, scaled.take(slice(7)), 100, 40, replace=True) < 0.05)


@pytest.mark.parametrize("classes", [2, slow(200)])
def test_false_alarms_with_constant_features_and_any_number_of_classes(classes):
    x = scenes(900, seed=2)[0]
    x[:, :9] = 0
    cd = ABNDrift(x[:300], model=build_abn((16, 16, 3), classes, backend="pytorch"), verbose=0)
    scaled = cd._core.reference.scale(cd.signals(x[300:]))
    assert_rate(clean_p_values(cd, scaled, 100, 30) < 0.05)


@pytest.mark.slow
def test_whole_detectors_with_a_reference_of_20(abn):
    x = np.concatenate([digits("reference")[0], digits("new")[0]])
    found = []
    for part in x[: 12 * 90].reshape(12, 90, 8, 8):
        found += alarms(ABNDrift(part[:20], model=abn, verbose=0), part[20:], 10)
    assert_rate(found)


def test_a_batch_sorted_by_class_gets_the_same_p_value(cd):
    x, y = digits("new")
    result = cd.predict(x[np.argsort(y)])["data"]
    assert result["n_counted"] == len(x)
    assert result["p_val"] == pytest.approx(p_of(cd, x), rel=0.05)
    assert result["p_val"] > 1e-3


@pytest.fixture(scope="module")
def with_one_odd_image(scene_cd):
    x = scenes(600, seed=3)[0]
    x[7] = shifts.apply(x[7:8], "noise", "large")
    return scene_cd.predict(x, return_instance_score=True)["data"]


def test_instance_scores_find_the_odd_image(scene_cd, with_one_odd_image):
    assert with_one_odd_image["instance_score"].argmax() == 7
    assert with_one_odd_image["instance_p_val"][7] == 1 / (scene_cd.n_ref + 1)


def test_instance_p_values_are_valid(with_one_odd_image):
    p_values = with_one_odd_image["instance_p_val"]
    assert 0.4 < p_values.mean() < 0.6
    assert (p_values <= 0.1).mean() < 0.15


def stuck_pixel(x):
    x[:, 5, 9] = 255
    return x


@pytest.mark.parametrize(
    "shift, n_shifted",
    [
        (lambda x: shifts.apply(x, "blur", 0.38), 30),
        (lambda x: shifts.apply(x, "noise", "medium"), 3),
        (stuck_pixel, 15),
    ],
    ids=["faint", "a tenth", "local"],
)
def test_default_signals_find_what_the_paper_misses(scene_cd, scene_pool, shift, n_shifted):
    reference = scene_cd._core.reference
    paper = exact_test(scene_cd, reference.rows, "paper")
    shifted = scene_cd.signals(shift(scenes(600, seed=4)[0]))
    by_default, by_paper = [], []
    for clean, faulty in zip(batches(scene_pool, 30), batches(shifted, 30)):
        parts = clean.take(slice(30 - n_shifted)), faulty.take(slice(n_shifted))
        batch = Signals.concatenate(parts)
        by_default.append(p_of(scene_cd, batch) < 0.05)
        by_paper.append(least_p(paper, reference.scale(batch)) < 0.05)
    assert np.mean(by_default) >= 0.9
    assert np.mean(by_paper) <= 0.5


def test_alarms_are_possible_at_one_in_a_million(scene_cd):
    assert p_of(scene_cd, shifts.apply(scenes(10, seed=5)[0], "blur", "medium")) < 1e-6


def test_power_falls_gradually_with_p_val(pictures_cd, new_pictures):
    partly = [shifts.apply(x, "blur", 0.6, share=0.2) for x in np.split(new_pictures[:1000], 20)]
    found = np.array([p_of(pictures_cd, batch) for batch in partly])
    assert np.sum(found < 0.01) >= 18
    assert np.sum(found < 0.005) >= np.sum(found < 0.01) - 2
    assert np.sum(found < 1e-6) >= 3
