"""The exact test of independent images, on hand-made tables."""

import numpy as np
import pytest
from scipy.stats import ks_2samp
from support.rows import TESTED, marginals_of, normal_rows, scenes_of, shifted

from abn_drift.calibration.batch import ScaledBatch
from abn_drift.calibration.exact import ExactTest
from abn_drift.calibration.weights import Weights
from abn_drift.signals.families import EMBEDDING, SPECTRUM

ROWS = normal_rows(300, seed=0)
NEW = normal_rows(30, seed=1)
SCENES = scenes_of(ROWS)
TEST = ExactTest(marginals_of(ROWS), TESTED)


def run(signals, is_known=None):
    if is_known is None:
        is_known = np.zeros(len(signals), bool)
    return TEST.run(ScaledBatch(signals, SCENES, SCENES.units(signals), is_known), 0.05, seed=0)


def test_a_p_value_is_scipys_adjusted_for_the_columns_and_the_familys_share():
    weights = {"embedding": Weights({"ks": 1}), "spectrum": Weights({"ks": 3})}
    batch = shifted(NEW, "spectrum", 1)
    found = ExactTest(marginals_of(ROWS), [EMBEDDING, SPECTRUM], weights).p_values(batch)
    least = ks_2samp(ROWS["spectrum"], batch["spectrum"], method="exact").pvalue.min()
    assert found["spectrum"] == pytest.approx(least * 6 / 0.75, rel=1e-3)


@pytest.mark.parametrize("family", TESTED, ids=lambda family: family.name)
def test_only_the_family_that_changed_alarms(family):
    found = TEST.p_values(shifted(NEW, family.column, 3))
    assert [name for name, p in found.items() if p < 1e-3] == [family.name]


def test_the_order_of_a_batch_does_not_matter():
    batch = shifted(NEW, "spectrum", 0.4)
    assert TEST.p_values(batch.take(np.arange(30)[::-1])) == TEST.p_values(batch)


@pytest.mark.parametrize("n", [1, 2, 5, 30])
def test_no_batch_gets_under_the_smallest_p_value(n):
    batch = NEW.take(slice(n))
    for family in TESTED:
        batch = shifted(batch, family.column, 100)
    assert min(TEST.p_values(batch).values()) >= min(0.999 * TEST.smallest_p(n), 1)


def test_a_held_scene_counts_once():
    picture = np.arange(10).repeat(5)
    assert picture[run(NEW.take(picture)).evidence].tolist() == list(range(10))


def test_a_fault_in_the_last_frames_of_a_held_scene_is_found():
    found = run(shifted(NEW.take([0] * 40), "faults", 20, where=slice(35, None)))
    assert found.p_values["faults"] < 1e-3
    assert len(found.evidence) == 40


def test_images_that_were_fitted_on_are_left_out():
    is_known = np.arange(30) < 20
    found = run(shifted(NEW, "faults", 20, where=is_known), is_known)
    assert found.p_values == TEST.p_values(NEW.take(~is_known))


def test_a_batch_of_only_such_images_cannot_alarm():
    assert not run(NEW, np.ones(30, bool)).can_alarm


def test_a_batch_over_half_the_references_size_gets_a_caution():
    assert not run(normal_rows(150, seed=1)).cautions
    assert "large beside the reference" in run(normal_rows(151, seed=1)).cautions[0]
