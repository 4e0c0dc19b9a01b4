"""The cost of a change, estimated without the batch's labels."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import digits, scenes
from support.feeds import lots

from abn_drift import ABNDrift, shifts
from abn_drift.calibration.independent import Independent
from abn_drift.reference.harm import HarmEstimator
from abn_drift.table import Table

X, Y = digits("new")


def predictions(n, confidence=5.0, n_classes=2):
    """Return rows that cycle through the classes and through ten embeddings, all rightly labelled."""
    predicted = np.arange(n) % n_classes
    return Table(
        {
            "predicted": predicted,
            "label": predicted,
            "confidence": np.full(n, confidence),
            "embedding": np.arange(n)[:, None] % 10,
        }
    )


def estimate(batch, reference, stands_out=False, have_images_changed=True):
    """Return the harm of a batch in which the images that the mask `stands_out` selects look strange."""

    def strangeness(table):
        usual = np.linspace(0, 1, len(table))
        return usual if table is reference else usual + 10 * stands_out

    estimator = HarmEstimator(reference, reference, strangeness, Independent())
    return estimator.estimate(batch, have_images_changed, are_new_things=False)


def harm_of(batch, looks_changed=False):
    return estimate(batch, predictions(1000), looks_changed)


def test_a_class_that_only_stands_out_costs_nothing():
    batch = predictions(1000, n_classes=5)
    harm = estimate(batch, predictions(1000, n_classes=5), stands_out=batch["predicted"] == 0)
    assert harm.accuracy == 1


def test_outliers_that_were_driven_into_one_class_cost_their_share():
    reference = predictions(1000, n_classes=5)
    is_ruined = np.arange(1000) < 100
    batch = reference.with_columns({"predicted": np.where(is_ruined, 0, reference["predicted"])})
    assert estimate(batch, reference, is_ruined).accuracy < 0.95


def test_nine_labels_give_no_estimate(cd):
    reference = cd._core.reference
    assert replace(reference, labelled=reference.labelled.take(slice(9))).harm_estimator is None


def test_class_shares_alone_widen_the_interval_and_do_no_harm():
    flooded = predictions(500, n_classes=1)
    harm = estimate(flooded, predictions(1000), stands_out=True, have_images_changed=False)
    assert (harm.accuracy, harm.level) == (1, "unclear")
    assert harm.interval[0] < 0.5


def test_a_batch_like_the_reference_keeps_its_accuracy():
    harm = harm_of(predictions(500))
    assert (harm.accuracy, harm.level) == (1, "harmless")


def test_a_small_batch_cannot_be_shown_harmless():
    assert harm_of(predictions(20)).level == "unclear"


def test_lost_confidence_is_harmful():
    assert harm_of(predictions(500, confidence=0.0)).level == "harmful"


@pytest.mark.parametrize("looks_changed, level", [(True, "harmful"), (False, "unclear")])
def test_a_move_of_classes_is_harmful_only_if_the_images_look_changed(looks_changed, level):
    assert harm_of(predictions(500, n_classes=1), looks_changed=looks_changed).level == level


def true_accuracy(cd, x, y):
    return (cd.signals(x)["predicted"] == y).mean()


SHIFTS = {
    "medium noise": lambda x: shifts.apply(x, "noise", "medium"),
    "large noise": lambda x: shifts.apply(x, "noise", "large"),
    "blur": lambda x: shifts.apply(x, "blur", "medium"),
    "warp": lambda x: shifts.apply(x, "geometry", "large"),
    "turn": lambda x: np.rot90(x, axes=(1, 2)),
    "mirror": lambda x: x[:, :, ::-1],
}


@pytest.fixture(scope="module", params=SHIFTS)
def shifted(request, cd):
    """The explanation of shifted digits, and the true accuracy on them."""
    x = SHIFTS[request.param](X)
    return cd.explain(x), true_accuracy(cd, x, Y)


def test_the_interval_holds_the_true_accuracy(shifted):
    explanation, accuracy = shifted
    low, high = explanation.accuracy_interval
    assert low <= accuracy <= high


def test_the_level_never_plays_down_a_true_loss(cd, shifted):
    explanation, accuracy = shifted
    if accuracy <= cd.accuracy - 0.05:
        assert explanation.harm_level != "harmless"
    if accuracy <= 0.5:
        assert explanation.harm_level == "harmful"


@pytest.fixture(scope="module")
def faintly_brighter(abn):
    """Explanations of one faint change by five fits, since any one may take a few images for outliers."""
    x, y = digits("reference")
    batch = shifts.apply(X, "brightness", 1)
    detectors = (ABNDrift(x, y_ref=y, model=abn, seed=seed, verbose=0) for seed in range(5))
    return [cd.explain(batch) for cd in detectors]


def test_faint_drift_reads_as_harmless(faintly_brighter):
    levels = [explanation.harm_level for explanation in faintly_brighter]
    assert all(explanation.is_drift for explanation in faintly_brighter)
    assert "harmful" not in levels
    assert levels.count("harmless") >= 3


def test_harmless_drift_says_so_and_whose_accuracy_it_is(faintly_brighter):
    words = next(each.harm for each in faintly_brighter if each.harm_level == "harmless")
    assert words.startswith("Looks harmless")
    assert "the built-in network" in words


def test_twenty_images_are_never_harmless(cd):
    for x in np.split(X[:480].copy(), 24):
        x[:10] = np.rot90(x[:10], axes=(1, 2))
        assert cd.explain(x).harm_level != "harmless"


def test_set_reference_keeps_the_estimate(cd):
    other = ABNDrift.from_config(cd.get_config())
    other.set_reference(X[:300])
    assert other.accuracy == cd.accuracy
    assert other.explain(X[300:]).estimated_accuracy > 0.85


class Inspector(torch.nn.Module):
    """Calls a part defective if it has a very blue spot."""

    def __init__(self):
        super().__init__()
        self.blueness = torch.nn.Conv2d(3, 8, 1, bias=False)
        self.blueness.weight.data[:] = torch.tensor([-1.0, 0, 1])[:, None, None]

    def forward(self, x):
        return (self.blueness(x).amax((1, 2, 3))[:, None] - 200) / 8


def with_defects(x, is_defective):
    """Paint a blue spot on some of the images, and return them all with their labels."""
    x[is_defective, 4:7, 4:7] = 0, 100, 255
    return x, np.where(is_defective, "1", "0")


def parts(n, seed, defect_rate):
    return with_defects(scenes(n, seed)[0], np.arange(n) % round(1 / defect_rate) == 0)


@pytest.fixture(scope="module", params=[0.01, pytest.param(0.03, marks=pytest.mark.slow)])
def defect_rate(request):
    return request.param


@pytest.fixture(scope="module")
def inspection(defect_rate):
    x, y = parts(2000, 0, defect_rate)
    return ABNDrift(x, y_ref=y, model=Inspector(), epochs=1, verbose=0)


def test_a_flood_of_defects_under_a_colour_cast_is_harmful(inspection):
    x = shifts.apply(scenes(200, 1)[0], "colour", np.array([-0.8, -0.2, 1.5]))
    explanation = inspection.explain(x)
    low, high = explanation.accuracy_interval
    assert explanation.harm_level == "harmful"
    assert low <= true_accuracy(inspection, x, 0) <= high
    assert explanation.accuracy_of == "your model"
    assert explanation.flooded == ["1"]
    assert '"1" has risen' in explanation.harm


@pytest.mark.parametrize("n", [50, 200, 1000])
def test_dark_frames_that_hide_the_defects_are_not_harmless(inspection, defect_rate, n):
    explanation = inspection.explain(parts(n, 1, defect_rate)[0] // 4)
    assert explanation.harm_level != "harmless"
    assert explanation.class_shares["1"] == pytest.approx((defect_rate, 0), abs=0.005)
    if n == 1000:  # Fewer images may lack defects by chance.
        assert explanation.vanished == ["1"]


def test_more_real_defects_are_not_called_harmful(inspection, defect_rate):
    explanation = inspection.explain(parts(500, 1, 4 * defect_rate)[0])
    assert explanation.flooded == ["1"]
    assert explanation.harm_level != "harmful"
    assert (explanation.status, explanation.cause_kind) == ("changed", "class mix")


def test_a_lot_full_of_defects_is_another_class_mix():
    def lots_of_parts(n_lots, defect_rate):
        x = lots(n_lots, 100, seed=n_lots)
        return with_defects(x, np.random.default_rng(0).random(len(x)) < defect_rate)

    x, y = lots_of_parts(20, 0.05)
    cd = ABNDrift(x, y_ref=y, model=Inspector(), epochs=1, verbose=0)
    explanation = cd.explain(lots_of_parts(1, 0.7)[0])
    assert cd.calibration == "periods"
    assert (explanation.status, explanation.cause_kind) == ("changed", "class mix")
