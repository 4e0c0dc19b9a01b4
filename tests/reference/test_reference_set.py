"""The rules of `ReferenceSet.update` and `accept`, on cached signals and hand-made verdicts."""

from dataclasses import replace

import numpy as np
import pytest
from support import scenes
from support.feeds import DAY, days
from support.rows import shifted

from abn_drift.reference.reference import CONDITION
from abn_drift.reference.reference_set import MAX_CONDITIONS, Comparison, ReferenceSet
from abn_drift.reference.settings import Settings
from abn_drift.reference.verdict import Verdict

SETTINGS = Settings(p_val=1e-4)  # So that chance does not make clean images a new condition.
KEEP_ALL = {"last": 10_000}


@pytest.fixture(scope="module")
def references(scene_cd):
    return scene_cd._core.references


@pytest.fixture(scope="module")
def clean(scene_pool):
    return scene_pool.take(slice(50))


@pytest.fixture(scope="module")
def dim(scene_cd):
    return scene_cd.signals(scenes(100, seed=2)[0] // 2)


def sound(reference, signals):
    """Return scaled signals whose fault scores lie under the reference's ceiling."""
    scaled = reference.scale(signals)
    return scaled.with_columns({"faults": np.minimum(scaled["faults"], reference.ceiling - 1)})


def updated(references, scaled, status="normal", evidence=None, rule=KEEP_ALL):
    """Update the references with a batch, as if its test had given this status."""
    n = len(scaled)
    evidence = np.arange(n) if evidence is None else evidence
    fired = [] if status == "normal" else ["spectrum"]
    verdict = Verdict(status, bool(fired), "", 0.05, fired, n, n, evidence=evidence)
    return references.update(Comparison(0, references.first, scaled, verdict), rule, seed=0)


def added(before, after, signals, condition=0):
    """Return the indices of the images that became rows of a condition."""
    old, new = (each.conditions[condition].rows["digest"] for each in (before, after))
    return np.flatnonzero(np.isin(signals["digest"], np.setdiff1d(new, old))).tolist()


@pytest.mark.parametrize("status, count", [("normal", 50), ("changed", 0), ("fault", 0)])
def test_only_a_normal_batch_is_added(references, clean, status, count):
    after = updated(references, sound(references.first, clean), status)
    assert len(added(references, after, clean)) == count


def test_a_plainly_faulty_image_in_a_normal_batch_is_not_added(references, clean):
    scaled = shifted(sound(references.first, clean), "faults", 1000, where=slice(3, None))
    assert added(references, updated(references, scaled), clean) == [0, 1, 2]


def test_only_the_images_that_were_tested_are_added(references, clean):
    after = updated(references, sound(references.first, clean), evidence=np.array([4, 9]))
    assert added(references, after, clean) == [4, 9]


def test_a_held_scene_is_added_once(references, clean):
    after = updated(references, sound(references.first, clean.take([0] * 10 + [1] * 10)))
    assert len(after.first.rows) == len(references.first.rows) + 2


def test_the_rule_last_drops_the_oldest_rows(references, clean):
    after = updated(references, sound(references.first, clean), rule={"last": 80})
    expected = {*references.first.rows["digest"][-30:], *clean["digest"]}
    assert set(after.first.rows["digest"]) == expected


def test_an_update_moves_neither_the_ceiling_nor_the_accuracy(references, clean):
    after = updated(references, sound(references.first, clean), rule={"last": 50}).first
    np.testing.assert_array_equal(after.ceiling, references.first.ceiling)
    assert after.accuracy == references.first.accuracy


def test_each_image_is_added_to_its_own_condition(references, clean):
    two = ReferenceSet([references.first] * 2)
    scaled = sound(two.first, clean).with_columns({CONDITION: np.arange(50) % 2})
    after = updated(two, scaled)
    assert added(two, after, clean, condition=0) == list(range(0, 50, 2))
    assert added(two, after, clean, condition=1) == list(range(1, 50, 2))


def test_a_thinned_reference_adds_frames_as_far_apart_as_its_own(camera):
    thinned = ReferenceSet([camera._core.reference.thinned(160)])
    day = camera.signals(days(1, seed=1))
    after = updated(thinned, sound(thinned.first, day))
    assert added(thinned, after, day) == list(range(0, DAY, 3))


def test_accepted_images_that_are_normal_already_join_their_condition(references, clean):
    after = references.accept(clean, None, SETTINGS)
    assert len(after.conditions) == 1
    assert len(added(references, after, clean)) >= 45


def test_accepted_images_that_differ_become_a_condition_beside_the_first(references, dim):
    first, second = references.accept(dim, None, SETTINGS).conditions
    assert first is references.first
    assert len(references.conditions) == 1
    assert np.isin(second.rows["digest"], dim["digest"]).tolist() == [True] * 80


def test_a_new_condition_is_centred_on_its_own_images(references, dim):
    first, second = references.accept(dim, None, SETTINGS).conditions
    assert np.abs(first.scale(dim)["tone"].mean(0)).max() > 3
    assert np.abs(second.scale(dim)["tone"].mean(0)).max() < 1


def test_a_batch_is_tested_against_its_own_condition(references, clean, dim):
    two = references.accept(dim.take(slice(70)), None, SETTINGS)
    for condition, batch in enumerate([clean, dim.take(slice(70, None))]):
        comparison = two.test(batch, SETTINGS)
        assert (comparison.condition, comparison.verdict.status) == (condition, "normal")


def test_one_condition_too_many_is_refused(references, dim):
    small = replace(references.first, rows=references.first.rows.take(slice(60)))
    with pytest.raises(ValueError, match=f"at most {MAX_CONDITIONS} conditions"):
        ReferenceSet([small] * MAX_CONDITIONS).accept(dim, None, SETTINGS)
