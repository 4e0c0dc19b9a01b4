"""The model's verdict on lots, and groups that matter or do not."""

import numpy as np
import pytest
from support import assert_rate, parts, write_folder
from support.commands import invoke
from support.detectors import alarms, copy_of
from support.feeds import to_bytes

from abn_drift import save_detector, shifts
from abn_drift.cautions import DriftWarning

ONE_LOT = np.zeros(40, int)


def test_healthy_lots_keep_the_promise(lots_cd):
    assert lots_cd.calibration == "periods"
    assert_rate(alarms(lots_cd, parts.real_lots(200, seed=1)[0], 40))


def test_a_lot_on_which_the_model_collapses_is_harmful_and_never_normal(lots_cd):
    x = parts.other_make(40, seed=1)
    result = lots_cd.predict(x, groups=ONE_LOT)["data"]
    assert (result["status"], result["harm_level"]) == ("changed", "harmful")
    explanation = lots_cd.explain(x, groups=ONE_LOT)
    assert explanation.readings["share/defect"] == 1 > 2 * explanation.usual["share/defect"][1]
    assert (
        explanation.readings["estimated_accuracy"] < explanation.usual["estimated_accuracy"][0] / 2
    )
    assert (
        explanation.wrongly_flagged["defect"][0]
        < 0.1
        < 0.7
        < explanation.wrongly_flagged["defect"][1]
    )
    assert explanation.missed["good"][1] > 0.7


@pytest.mark.slow
def test_check_exits_1_on_that_lot(lots_cd, tmp_path):
    save_detector(lots_cd, tmp_path / "detector")
    np.save(tmp_path / "lot.npy", parts.other_make(40, seed=1))
    done = invoke("check", tmp_path / "detector", tmp_path / "lot.npy", "--allow-pickle", status=1)
    assert "Harmful" in done.stdout


@pytest.mark.parametrize("detector", ["lots_cd", "parts_cd"])
def test_a_true_surge_of_defects_is_a_class_mix_and_no_harm(detector, request):
    explanation = request.getfixturevalue(detector).explain(
        parts.parts(40, seed=1, defective=0.8)[0]
    )
    assert (explanation.status, explanation.cause_kind) == ("changed", "class mix")
    assert explanation.harm_level != "harmful"
    assert explanation.wrongly_flagged["defect"][1] < 0.1


def test_a_weaker_lamp_never_gives_a_weaker_verdict(lots_cd):
    x, _ = parts.parts(40, seed=1)
    p_values = [lots_cd.score(to_bytes(gain * x))[0] for gain in (0.9, 0.6, 0.4)]
    assert p_values == sorted(p_values, reverse=True)
    assert p_values[1] < 0.05


def test_labels_that_show_harm_make_a_normal_batch_changed(parts_cd):
    x, y = parts.parts(60, seed=1)
    explanation = parts_cd.explain(x)
    checked = explanation.with_labels({i: 1 - y[i] for i in explanation.to_label(30)})
    assert (explanation.status, checked.status, checked.harm_level) == (
        "normal",
        "changed",
        "harmful",
    )
    assert "the labels show" in str(checked)


@pytest.fixture(scope="module")
def alike_cd():
    return parts.fit(*parts.parts(600, seed=0), groups=np.arange(600) // 60)


def test_lots_that_are_no_more_alike_than_other_images_cost_no_power(alike_cd, parts_cd):
    x = parts.with_flaws(40, 6, seed=1)
    assert "no more alike" in copy_of(alike_cd).dependence
    assert copy_of(alike_cd).score(x, groups=ONE_LOT) == parts_cd.score(x)
    assert parts_cd.score(x)[0] < 0.01


def test_lots_that_differ_only_in_their_rate_of_defects_are_periods():
    lots = [parts.parts(60, seed, defective=0.1 + 0.3 * (seed % 2)) for seed in range(10)]
    x, y = map(np.concatenate, zip(*lots))
    assert parts.fit(x, y, groups=np.arange(600) // 60).calibration == "periods"


def test_subfolders_that_outnumber_the_models_classes_are_lots(tmp_path):
    x, _, lot = parts.real_lots(8, seed=0)
    names = np.array(["alder", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak"])
    cd = parts.fit(write_folder(tmp_path, x[..., 0], names[lot]), transform=np.float32)
    assert "8 stated groups" in cd.dependence
    assert "taken as lots" in cd.assumption


def test_three_sites_cost_no_power_and_the_warning_points_to_breakdown(parts_cd):
    x = shifts.apply(parts.parts(99, seed=1)[0], "noise", 1)
    with pytest.warns(DriftWarning, match="so all counted.*breakdown"):
        assert parts_cd.score(x, groups=np.arange(99) % 3) == parts_cd.score(x)


def test_groups_whose_images_are_alike_still_count_once(parts_cd):
    x, _, lot = parts.real_lots(3, seed=2)
    with pytest.warns(DriftWarning, match="counted once.*breakdown"):
        assert parts_cd.predict(x, groups=lot)["data"]["n_counted"] == 3
