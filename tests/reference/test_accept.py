"""`accept` makes a new condition normal beside the old ones."""

import copy
import shutil

import numpy as np
import pytest
from support import FIXTURES, assert_rate, digits, scenes
from support.feeds import DAY, days

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector, shifts
from abn_drift.cautions import DriftWarning
from abn_drift.signals.table import Signals


def dim(x):
    return x // 2


def moved(x):
    return np.roll(x, 3, 2)


def statuses(cd, x, length):
    signals = cd.signals(x)
    batches = (signals.take(slice(i, i + length)) for i in range(0, len(x), length))
    return np.array([cd.predict(batch)["data"]["status"] for batch in batches])


def accepting(cd, x):
    cd = copy.deepcopy(cd)
    cd.accept(x)
    return cd


@pytest.fixture(scope="module", params=["independent", "one day", "ten days"])
def case(request, scene_cd, camera, tmp_path_factory):
    """A detector that has accepted a change and been saved; the change; new images; a batch's length."""
    if request.param == "independent":
        cd, rest = accepting(scene_cd, dim(scenes(400, 2)[0])), (dim, scenes(2400, 3)[0], 40)
    else:
        count = 1 if request.param == "one day" else 10
        cd, rest = accepting(camera, moved(days(count, 2))), (moved, days(60, 3), DAY)
    folder = tmp_path_factory.mktemp("accepted")
    save_detector(cd, folder)
    return load_detector(folder), *rest


def test_both_conditions_and_their_mixture_are_quiet(case):
    cd, change, x, length = case
    mixed = np.where((np.arange(len(x)) % 5 < 2)[:, None, None, None], change(x), x)
    for images in (x, change(x), mixed):
        assert_rate(statuses(cd, images, length) != "normal")


def test_a_fault_in_either_is_found_and_named(case):
    cd, change, x, length = case
    x = x[: 10 * length]
    for images in (x, change(x)):
        for kind in ("blur", "noise"):
            faulty = shifts.apply(images, kind)
            assert set(statuses(cd, faulty, length)) == {"fault"}
            assert cd.explain(faulty[:length]).cause_kind == kind
    half = np.concatenate([x[:length], shifts.apply(change(x[length : 2 * length]), "blur")])
    explanation = cd.explain(half)
    assert explanation.cause_kind == "blur" and (explanation.ranking[:5] >= length).all()


def test_a_stream_changes_between_them_quietly_and_resumes(case, tmp_path):
    cd, change, x, _ = case
    is_new = (np.arange(600) // 60 % 2 == 1)[:, None, None, None]
    frames = np.where(is_new, change(x[:600]), x[:600])
    frames[570:] = shifts.apply(frames[570:], "blur")
    online = ABNDriftOnline.from_detector(cd, 10_000)
    expected = online.predict_many(frames)["data"]
    assert not expected["is_drift"][:570].any() and expected["status"][-1] == "fault"
    assert online.explain().cause_kind == "blur"
    online.reset_state()
    online.predict_many(frames[:550])
    save_detector(online, tmp_path)
    online = load_detector(tmp_path)
    found = [online.predict(frame)["data"]["status"] for frame in frames[550:]]
    assert found == list(expected["status"][550:])


def test_the_accepted_images_themselves_are_normal_and_join_no_second_time(camera, scene_cd):
    for cd, x in ((camera, moved(days(2, 2))), (scene_cd, dim(scenes(100, 2)[0]))):
        assert cd.predict(x)["data"]["is_drift"]
        cd = accepting(accepting(cd, x), x)
        assert (
            cd.predict(x)["data"]["status"] == "normal" and len(cd._core.references.conditions) == 2
        )


def test_a_few_normal_images_do_not_blunt_the_test(scene_cd):
    faint = shifts.apply(scenes(400, 3)[0], "blur", 0.35)
    cd = accepting(scene_cd, scenes(30, 2)[0])
    assert set(statuses(cd, faint, 100)) == set(statuses(scene_cd, faint, 100)) == {"fault"}


def test_an_accepted_condition_keeps_its_cost(cd):
    x, y = digits("new")
    turned = np.rot90(x, axes=(1, 2))
    after = accepting(cd, turned[::2])
    found, before = (detector.explain(turned[1::2]) for detector in (after, cd))
    assert (found.status, found.harm_level, after.accuracy) == ("normal", "harmful", cd.accuracy)
    assert found.estimated_accuracy == pytest.approx(before.estimated_accuracy, abs=0.05)


def test_a_condition_that_overlaps_the_first_and_looks_like_a_fault_keeps_the_promise(cd):
    turned, alarms = cd.signals(np.rot90(digits("new")[0], axes=(1, 2))), []
    for seed in range(40):
        one, other = np.array_split(np.random.default_rng(seed).permutation(len(turned)), 2)
        alarms.append(
            accepting(cd, turned.take(one)).predict(turned.take(other))["data"]["is_drift"]
        )
    assert_rate(alarms)


@pytest.fixture(scope="module")
def overlapping(scene_cd, scene_pool):
    """Gives a detector that has accepted somewhat darker images, and new ones of both kinds."""
    darker = scene_cd.signals(shifts.apply(scenes(1200, 4)[0], "brightness", -30))

    def deal(seed):
        rng = np.random.default_rng(seed)
        accepted, new = np.split(rng.permutation(len(darker)), [700])
        old = rng.permutation(len(scene_pool))[: len(new)]
        cd = accepting(scene_cd, darker.take(accepted))
        return cd, scene_pool.take(old), darker.take(new)

    return deal


def test_conditions_that_no_one_image_tells_apart_are_quiet_in_one_batch(overlapping, scene_cd):
    alarms = []
    for seed in range(12):
        cd, old, new = overlapping(seed)
        both = Signals.concatenate([old, new.take(slice(250 * (1 + seed % 2)))])
        alarms.append(cd.predict(both.take(np.argsort(both["digest"])))["data"]["is_drift"])
    assert_rate(alarms)
    assert scene_cd.predict(both)["data"]["is_drift"]
    soft = cd.signals(shifts.apply(scenes(100, 5)[0], "blur", "small"))
    assert cd.predict(Signals.concatenate([both, soft]))["data"]["status"] == "fault"


def test_such_conditions_are_quiet_when_they_take_turns_in_a_stream(overlapping):
    cd, old, new = overlapping(0)
    online = ABNDriftOnline.from_detector(cd, 2000)
    turns = [each.take(slice(i, i + 3)) for i in range(0, 500, 3) for each in (old, new)]
    assert not online.predict_many(Signals.concatenate(turns))["data"]["is_drift"].any()
    soft = shifts.apply(scenes(10, 5)[0], "blur")
    assert online.predict_many(soft)["data"]["status"][-1] == "fault"


def test_updates_go_to_the_batchs_own_condition_and_set_reference_forgets(scene_cd):
    cd = ABNDrift.from_config({**scene_cd.get_config(), "update_x_ref": {"last": 300}})
    x = scenes(1200, 4)[0]
    cd.accept(dim(x[:200]))
    assert_rate(statuses(cd, dim(x[200:800]), 50) != "normal")
    assert cd.n_ref == scene_cd.n_ref
    cd.set_reference(x[800:1100])
    assert cd.predict(dim(x[1100:]))["data"]["is_drift"]


def test_too_few_images_are_refused_and_nothing_changes(scene_cd):
    before = scene_cd._core.references
    with pytest.raises(ValueError, match=r"at least 30 separate images.*got 4 \(of 40\)"):
        scene_cd.accept(dim(scenes(4, 2)[0]).repeat(10, 0))
    assert scene_cd._core.references is before


def test_a_small_condition_vouches_for_no_fault(scene_cd):
    cd, x = accepting(scene_cd, dim(scenes(30, 2)[0])), scenes(22, 3)[0]
    x[:2] = shifts.apply(x[:2], "noise", 60)
    assert cd.predict(x)["data"]["status"] == "fault"
    noisy = shifts.apply(x, "noise", 60)
    assert ABNDriftOnline.from_detector(cd, 1000).predict_many(noisy)["data"]["is_drift"][:8].any()


def test_days_from_before_the_change_are_left_out(camera):
    with pytest.warns(DriftWarning, match="worth 2 of the reference's periods"):
        cd = accepting(camera, np.concatenate([days(1, 4), moved(days(2, 2))]))
    assert set(statuses(cd, days(10, 3) // 2 + 90, DAY)) == {"fault"}


def test_a_short_reference_and_blank_frames_are_refused(camera):
    short = copy.deepcopy(camera)
    with pytest.warns(DriftWarning, match="too short"):
        short.set_reference(days(3, 5), groups=np.arange(3).repeat(DAY))
    with pytest.raises(ValueError, match="Add 5 more such periods"):
        short.accept(moved(days(2, 2)))
    with pytest.raises(ValueError, match="not all blank"):
        camera.accept(0 * days(3, 2))


def test_a_released_save_can_accept(tmp_path):
    folder = FIXTURES / "format-1"
    cd = load_detector(shutil.copytree(folder / "built-in", tmp_path / "old"))
    blurred = np.load(folder / "batches.npz")["blurred"]
    blurred = np.concatenate([blurred, blurred[:, ::-1]])
    assert cd.predict(blurred)["data"]["is_drift"]
    cd.accept(blurred)
    save_detector(cd, tmp_path / "new")
    assert not load_detector(tmp_path / "new").predict(blurred)["data"]["is_drift"]
