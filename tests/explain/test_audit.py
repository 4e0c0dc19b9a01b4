from types import SimpleNamespace

import numpy as np
import pytest
from support import scenes

from abn_drift import ABNDrift, shifts
from abn_drift.explain.audit import FalseAlarms
from abn_drift.networks import train_abn

X, _ = scenes(200, seed=9)


def false_alarms(rate, n_separate):
    return FalseAlarms([SimpleNamespace(is_drift=i < 100 * rate) for i in range(100)], n_separate)


@pytest.mark.parametrize(
    "rate, n_separate, expected", [(0.05, 100, False), (0.2, 100, True), (0.2, 5, False)]
)
def test_only_separate_batches_count_toward_too_many_alarms(rate, n_separate, expected):
    assert false_alarms(rate, n_separate).are_too_many(p_val=0.05) == expected


@pytest.mark.parametrize("n_separate, expected", [(4, True), (5, False)])
def test_five_quiet_batches_rule_out_alarms_on_half_of_all(n_separate, expected):
    assert false_alarms(0, n_separate).is_undecided == expected


@pytest.mark.parametrize("options", [{"trials": 0}, {"batch_sizes": []}, {"batch_sizes": [0, 5]}])
def test_options_under_one_are_refused(scene_cd, options):
    with pytest.raises(ValueError, match="trials and batch_sizes of 1 or more"):
        scene_cd.audit(X, **options)


def test_the_references_own_images_do_not_count(scene_cd):
    with pytest.raises(ValueError, match="at least 20 separate images .* got 0"):
        scene_cd.audit(scenes(1600, seed=0)[0][:50])


@pytest.fixture(scope="module")
def sound(scene_cd):
    return scene_cd.audit(X, batch_sizes=(5, 50, 500), trials=20)


def test_a_sound_detector_is_trustworthy(sound):
    assert sound.trustworthy


def test_a_size_that_the_images_cannot_fill_twice_is_left_out(sound):
    assert list(sound.false_alarms) == [5, 50]


def test_power_is_measured_and_printed(sound):
    assert sound.power["medium blur"] == {5: 1, 50: 1}
    assert "medium blur" in str(sound)


@pytest.fixture(scope="module")
def another_day(scene_cd):
    """Clean images that are brighter than any of the reference's days, and their audit."""
    x = shifts.apply(X, "brightness", 12)
    return x, scene_cd.audit(x, batch_sizes=[50], trials=20)


def test_a_narrow_reference_is_blamed(another_day):
    _, audit = another_day
    assert audit.trustworthy is False
    assert "too few days" in audit.reason


def test_the_suggested_distance_quietens_the_alarms(scene_cd, another_day):
    x, audit = another_day
    config = {**scene_cd.get_config(), "min_distance": audit.suggested_min_distance}
    tolerant = ABNDrift.from_config(config)
    assert sum(tolerant.predict(batch)["data"]["is_drift"] for batch in np.split(x, 4)) <= 1


@pytest.fixture(scope="module")
def overfitted():
    """A detector whose model has learnt arbitrary labels of its reference by heart."""
    x, y = scenes(200, 0)[0], np.arange(200) % 4
    return ABNDrift(x, model=train_abn(x, y, backend="pytorch", verbose=0), verbose=0)


def test_audit_blames_a_model_that_trained_on_the_reference(overfitted):
    assert "trained on the reference" in overfitted.audit(X, batch_sizes=[50], trials=10).reason


def test_explain_blames_it_too(overfitted):
    explanation = overfitted.explain(X)
    assert (explanation.status, explanation.cause_kind) == ("changed", "reference seen in training")
