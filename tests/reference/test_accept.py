"""`accept` makes a new condition normal beside the old ones."""

import shutil
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from support import FIXTURES, assert_rate, digits, p_of, scenes, slow
from support.detectors import copy_of, statuses
from support.feeds import DAY, days

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector, shifts
from abn_drift.cautions import DriftWarning
from abn_drift.reference.routing import Router
from abn_drift.signals.table import Signals


def dim(x):
    return x // 2


def moved(x):
    return np.roll(x, 3, 2)


def accepting(cd, x):
    cd = copy_of(cd)
    cd.accept(x)
    return cd


class Case(NamedTuple):
    """A detector that has accepted a `change`, and 60 batches of `length` images from before it."""

    cd: ABNDrift
    change: Callable
    x: np.ndarray
    length: int

    def changed_where(self, is_changed):
        x = self.x[: len(is_changed)]
        return np.where(is_changed[:, None, None, None], self.change(x), x)


@pytest.fixture(scope="module", params=["independent", "one day", slow("ten days")])
def case(request, scene_cd, camera, tmp_path_factory):
    """Its detector has been saved and loaded since it accepted the change."""
    if request.param == "independent":
        found = Case(accepting(scene_cd, dim(scenes(400, 2)[0])), dim, scenes(2400, 3)[0], 40)
    else:
        n_days = {"one day": 1, "ten days": 10}[request.param]
        found = Case(accepting(camera, moved(days(n_days, 2))), moved, days(60, 3), DAY)
    folder = tmp_path_factory.mktemp("accepted")
    save_detector(found.cd, folder)
    return found._replace(cd=load_detector(folder))


@pytest.mark.parametrize("fifths_changed", [0, 2, 5], ids=["old", "mixed", "new"])
def test_both_conditions_and_their_mixture_are_quiet(case, fifths_changed):
    x = case.changed_where(np.arange(len(case.x)) % 5 < fifths_changed)
    assert_rate(statuses(case.cd, x, case.length) != "normal")


@pytest.mark.parametrize("kind", ["blur", "noise"])
@pytest.mark.parametrize("is_changed", [False, True], ids=["old", "new"])
def test_a_fault_in_either_is_found_and_named(case, is_changed, kind):
    faulty = shifts.apply(case.changed_where(np.full(10 * case.length, is_changed)), kind)
    assert set(statuses(case.cd, faulty, case.length)) == {"fault"}
    assert case.cd.explain(faulty[: case.length]).cause_kind == kind


def test_a_fault_in_one_condition_of_a_mixed_batch_is_ranked_first(case):
    cd, change, x, length = case
    batch = np.concatenate([x[:length], shifts.apply(change(x[length : 2 * length]), "blur")])
    explanation = cd.explain(batch)
    assert explanation.cause_kind == "blur"
    assert (explanation.ranking[:5] >= length).all()


@pytest.fixture(scope="module")
def taking_turns(case):
    """600 frames whose condition changes after every 60. The last 30 are blurred."""
    frames = case.changed_where(np.arange(600) // 60 % 2 == 1)
    frames[570:] = shifts.apply(frames[570:], "blur")
    return frames


def test_a_stream_changes_between_them_quietly_until_a_fault(case, taking_turns):
    online = ABNDriftOnline.from_detector(case.cd, 10_000)
    data = online.predict_many(taking_turns)["data"]
    assert not data["is_drift"][:570].any()
    assert data["status"][-1] == "fault"
    assert online.explain().cause_kind == "blur"


def test_such_a_stream_resumes_from_a_save(case, taking_turns, tmp_path):
    online = ABNDriftOnline.from_detector(case.cd, 10_000)
    online.predict_many(taking_turns[450:550])
    save_detector(online, tmp_path)
    expected = online.predict_many(taking_turns[550:])["data"]["status"]
    loaded = load_detector(tmp_path)
    found = [loaded.predict(frame)["data"]["status"] for frame in taking_turns[550:]]
    assert found == list(expected)


@pytest.mark.parametrize(
    "fixture, x",
    [("camera", moved(days(2, 2))), ("scene_cd", dim(scenes(100, 2)[0]))],
    ids=["periods", "independent"],
)
def test_the_accepted_images_themselves_are_normal_and_join_no_second_time(request, fixture, x):
    cd = request.getfixturevalue(fixture)
    assert cd.predict(x)["data"]["is_drift"]
    cd = accepting(accepting(cd, x), x)
    assert cd.predict(x)["data"]["status"] == "normal"
    assert len(cd._core.references.conditions) == 2


def test_a_few_normal_images_do_not_blunt_the_test(scene_cd):
    faint = shifts.apply(scenes(400, 3)[0], "blur", 0.35)
    for detector in scene_cd, accepting(scene_cd, scenes(30, 2)[0]):
        found = list(statuses(detector, faint, 100))
        assert set(found) <= {"changed", "fault"}
        assert found.count("fault") >= 3


def test_an_accepted_condition_keeps_its_cost(cd):
    turned = np.rot90(digits("new")[0], axes=(1, 2))
    after = accepting(cd, turned[::2])
    found, before = (detector.explain(turned[1::2]) for detector in (after, cd))
    assert (found.status, found.harm_level, after.accuracy) == ("normal", "unclear", cd.accuracy)
    assert found.estimated_accuracy == pytest.approx(before.estimated_accuracy, abs=0.05)


@pytest.mark.parametrize("trials", [40, slow(300)])
def test_a_condition_that_overlaps_the_first_and_looks_like_a_fault_keeps_the_promise(cd, trials):
    turned = cd.signals(np.rot90(digits("new")[0], axes=(1, 2)))
    alarms = []
    for seed in range(trials):
        one, other = np.array_split(np.random.default_rng(seed).permutation(len(turned)), 2)
        alarms.append(p_of(accepting(cd, turned.take(one)), turned.take(other)) < 0.05)
    assert_rate(alarms)


def test_a_small_condition_does_not_clear_a_fault_in_a_batch(scene_cd):
    cd, x = accepting(scene_cd, dim(scenes(30, 2)[0])), scenes(22, 3)[0]
    x[:2] = shifts.apply(x[:2], "noise", 60)
    assert cd.predict(x)["data"]["status"] == "fault"


def test_a_small_condition_does_not_clear_a_fault_in_a_stream(scene_cd):
    online = ABNDriftOnline.from_detector(accepting(scene_cd, dim(scenes(30, 2)[0])), 1000)
    noisy = shifts.apply(scenes(8, 3)[0], "noise", 60)
    assert online.predict_many(noisy)["data"]["is_drift"].any()


def test_days_from_before_the_change_are_left_out(camera):
    with pytest.warns(DriftWarning, match="worth 2 of the reference's periods"):
        cd = accepting(camera, np.concatenate([days(1, 4), moved(days(2, 2))]))
    assert set(statuses(cd, days(10, 3) // 2 + 90, DAY)) == {"fault"}


def test_a_released_save_can_accept(tmp_path):
    folder = FIXTURES / "format-1"
    cd = load_detector(shutil.copytree(folder / "built-in", tmp_path / "old"))
    blurred = np.load(folder / "batches.npz")["blurred"]
    blurred = np.concatenate([blurred, blurred[:, ::-1]])
    assert cd.predict(blurred)["data"]["is_drift"]
    cd.accept(blurred)
    save_detector(cd, tmp_path / "new")
    assert not load_detector(tmp_path / "new").predict(blurred)["data"]["is_drift"]


# Conditions that no one image tells apart


@pytest.fixture(scope="module")
def overlapping(scene_cd, scene_pool):
    """From a seed to a detector that has accepted somewhat darker images, and 500 of each condition."""
    darker = scene_cd.signals(shifts.apply(scenes(1200, 4)[0], "brightness", -30))

    def deal(seed):
        rng = np.random.default_rng(seed)
        accepted, new = np.split(rng.permutation(len(darker)), [700])
        old = rng.permutation(len(scene_pool))[: len(new)]
        cd = accepting(scene_cd, darker.take(accepted))
        return cd, scene_pool.take(old), darker.take(new)

    return deal


def mixed(*parts):
    joined = Signals.concatenate(parts)
    return joined.take(np.argsort(joined["digest"]))


def p_values_of_mixtures(overlapping, trials):
    found = []
    for seed in range(trials):
        cd, old, new = overlapping(seed)
        n_new = 500 if seed % 2 else 250
        found.append(p_of(cd, mixed(old, new.take(slice(n_new)))))
    return np.array(found)


@pytest.mark.parametrize("trials", [20, slow(200)])
def test_mixtures_of_overlapping_conditions_keep_the_promise(overlapping, trials):
    assert_rate(p_values_of_mixtures(overlapping, trials) < 0.05)


def test_most_would_alarm_if_only_their_parts_were_tested(overlapping, monkeypatch):
    """So even the few trials of the quick test above fail without the mixtures."""
    monkeypatch.setattr(Router, "mixtures", lambda *_: [])
    assert np.mean(p_values_of_mixtures(overlapping, trials=10) < 0.05) > 0.5


def test_such_a_mixture_alarms_until_the_condition_is_accepted(overlapping, scene_cd):
    _, old, new = overlapping(0)
    assert p_of(scene_cd, mixed(old, new)) < 1e-3


def test_such_a_mixture_hides_no_fault(overlapping):
    cd, old, new = overlapping(0)
    soft = cd.signals(shifts.apply(scenes(100, 5)[0], "blur", "small"))
    assert cd.predict(Signals.concatenate([old, new, soft]))["data"]["status"] == "fault"


def test_overlapping_conditions_take_turns_in_a_stream_quietly_until_a_fault(overlapping):
    cd, old, new = overlapping(0)
    online = ABNDriftOnline.from_detector(cd, 2000)
    turns = [each.take(slice(i, i + 3)) for i in range(0, 500, 3) for each in (old, new)]
    assert not online.predict_many(Signals.concatenate(turns))["data"]["is_drift"].any()
    soft = shifts.apply(scenes(10, 5)[0], "blur")
    assert online.predict_many(soft)["data"]["status"][-1] == "fault"


# What is refused


def test_too_few_images_are_refused_and_nothing_changes(scene_cd):
    before = scene_cd._core.references
    with pytest.raises(ValueError, match=r"at least 30 separate images.*got 4 \(of 40\)"):
        scene_cd.accept(dim(scenes(4, 2)[0]).repeat(10, 0))
    assert scene_cd._core.references is before


def test_nothing_is_accepted_beside_a_short_reference(camera):
    short = copy_of(camera)
    with pytest.warns(DriftWarning, match="too short"):
        short.set_reference(days(3, 5), groups=np.arange(3).repeat(DAY))
    with pytest.raises(ValueError, match="Add 5 more such periods"):
        short.accept(moved(days(2, 2)))


def test_blank_frames_are_refused(camera):
    with pytest.raises(ValueError, match="not all blank"):
        camera.accept(0 * days(3, 2))
