"""The cost of a change, with no labels and with a few."""

import json

import numpy as np
import pytest
import torch
from scipy.stats import hypergeom
from support import assert_rate, digits, scenes
from support.feeds import lots

from abn_drift import ABNDrift, shifts
from abn_drift.stats import strata

X, Y = digits("new")


def true_accuracy(cd, x, y):
    return (cd.signals(x)["predicted"] == y).mean()


@pytest.mark.parametrize(
    "shift",
    [
        lambda x: shifts.apply(x, "noise", "medium"),
        lambda x: shifts.apply(x, "noise", "large"),
        lambda x: shifts.apply(x, "blur", "medium"),
        lambda x: shifts.apply(x, "geometry", "large"),
        lambda x: np.rot90(x, axes=(1, 2)),
        lambda x: x[:, :, ::-1],
    ],
)
def test_the_interval_holds_the_true_accuracy(cd, shift):
    explanation, truth = cd.explain(shift(X)), true_accuracy(cd, shift(X), Y)
    low, high = explanation.accuracy_interval
    assert low <= truth <= high
    assert truth > cd.accuracy - 0.05 or explanation.harm_level != "harmless"
    assert truth > 0.5 or explanation.harm_level == "harmful"


def test_faint_drift_reads_as_harmless_and_says_whose_accuracy(cd):
    explanation = cd.explain(shifts.apply(X, "brightness", 1))
    assert explanation.is_drift and explanation.harm_level == "harmless"
    assert (
        explanation.harm.startswith("Looks harmless") and "the built-in network" in explanation.harm
    )


def test_twenty_images_are_never_harmless(cd):
    for x in np.split(X[:480].copy(), 24):
        x[:10] = np.rot90(x[:10], axes=(1, 2))
        assert cd.explain(x).harm_level != "harmless"


def test_without_labels_there_is_no_accuracy_until_some_are_given(abn):
    explanation = ABNDrift(digits("reference")[0][:200], model=abn, verbose=0).explain(X)
    assert explanation.estimated_accuracy is None and "without reference labels" in str(explanation)
    assert explanation.harm_level == "unclear"
    labelled = explanation.with_labels({i: Y[i] for i in explanation.to_label(50)})
    assert labelled.estimated_accuracy > 0.8 and labelled.harm_level == "unclear"


def test_set_reference_keeps_the_estimate(cd):
    other = ABNDrift.from_config(cd.get_config())
    other.set_reference(X[:300])
    assert other.accuracy == cd.accuracy and other.explain(X[300:]).estimated_accuracy > 0.85


class Inspector(torch.nn.Module):
    """Calls a part defective if it has a very blue spot."""

    def __init__(self):
        super().__init__()
        self.blueness = torch.nn.Conv2d(3, 8, 1, bias=False)
        self.blueness.weight.data[:] = torch.tensor([-1.0, 0, 1])[:, None, None]

    def forward(self, x):
        return (self.blueness(x).amax((1, 2, 3))[:, None] - 200) / 8


def parts(n, seed, share):
    x, y = scenes(n, seed)[0], np.arange(n) % round(1 / share) == 0
    x[y, 4:7, 4:7] = 0, 100, 255
    return x, np.where(y, "1", "0")


@pytest.fixture(scope="module", params=[0.01, 0.03])
def inspection(request):
    x, y = parts(2000, 0, request.param)
    return ABNDrift(x, y_ref=y, model=Inspector(), epochs=1, verbose=0), request.param


def test_a_flood_of_defects_under_a_colour_cast_is_harmful(inspection):
    cd, _ = inspection
    x = shifts.apply(scenes(200, 1)[0], "colour", np.array([-0.8, -0.2, 1.5]))
    explanation = cd.explain(x)
    assert explanation.harm_level == "harmful" and explanation.flooded == ["1"]
    assert (
        explanation.accuracy_interval[0]
        <= true_accuracy(cd, x, 0)
        <= explanation.accuracy_interval[1]
    )
    assert explanation.accuracy_of == "your model" and '"1" has flooded' in explanation.harm


@pytest.mark.parametrize("n", [50, 200, 1000])
def test_dark_frames_that_hide_the_defects_are_not_harmless(inspection, n):
    cd, share = inspection
    explanation = cd.explain(parts(n, 1, share)[0] // 4)
    assert explanation.harm_level != "harmless"
    assert explanation.class_shares["1"] == pytest.approx((share, 0), abs=0.005)
    assert n < 1000 or explanation.vanished == ["1"]


def test_more_real_defects_are_not_called_harmful(inspection):
    cd, share = inspection
    explanation = cd.explain(parts(500, 1, 4 * share)[0])
    assert explanation.flooded == ["1"] and explanation.harm_level != "harmful"
    assert (explanation.status, explanation.cause_kind) == ("changed", "class mix")


def test_a_lot_full_of_defects_is_another_class_mix():
    def made(count, share):
        x = lots(count, 100, count)
        y = np.random.default_rng(0).random(len(x)) < share
        x[y, 4:7, 4:7] = 0, 100, 255
        return x, np.where(y, "1", "0")

    x, y = made(20, 0.05)
    cd = ABNDrift(x, y_ref=y, model=Inspector(), epochs=1, verbose=0)
    explanation = cd.explain(made(1, 0.7)[0])
    assert (cd.calibration, explanation.status) == ("periods", "changed")
    assert explanation.cause_kind == "class mix"


@pytest.mark.parametrize("sizes, drawn", [((12, 28), (4, 6)), ((3, 7), (1, 1)), ((0, 9), (0, 4))])
def test_the_stratified_interval_is_exact_wherever_the_hits_lie(sizes, drawn):
    outcomes = np.ndindex(drawn[0] + 1, drawn[1] + 1)
    intervals = {o: strata.interval(tuple(map(strata.Sample, sizes, drawn, o))) for o in outcomes}
    for counts in np.ndindex(sizes[0] + 1, sizes[1] + 1):
        truth = sum(counts) / sum(sizes)
        covered = sum(
            np.prod([hypergeom.pmf(*each) for each in zip(hits, sizes, counts, drawn) if each[1]])
            for hits, (low, high) in intervals.items()
            if low - 1e-9 <= truth <= high + 1e-9
        )
        assert covered >= 0.95, counts


def test_one_stratum_gives_the_hypergeometric_interval():
    low, high = strata.interval((strata.Sample(0, 0, 0), strata.Sample(400, 50, 10)))
    counts = np.arange(401)
    likely = (hypergeom.cdf(10, 400, counts, 50) > 0.025) & (
        hypergeom.sf(9, 400, counts, 50) > 0.025
    )
    assert (400 * low, 400 * high) == pytest.approx((counts[likely].min(), counts[likely].max()))


def test_labels_give_an_interval_that_holds_where_the_model_is_sure_and_wrong(cd):
    signals, rng, missed = cd.signals(X), np.random.default_rng(0), []
    # The worst case for a draw that favours doubt: only the surest images are wrong.
    truth = np.where(signals["confidence"] > np.quantile(signals["confidence"], 0.8), None, Y)
    for _ in range(100):
        rows = rng.permutation(len(X))[:200]
        explanation = cd.explain(signals.take(rows))
        labelled = explanation.with_labels({i: truth[rows[i]] for i in explanation.to_label(30)})
        low, high = labelled.accuracy_interval
        missed.append(not low <= (signals["predicted"] == truth)[rows].mean() <= high)
    assert_rate(missed)
    assert (
        explanation.n_labelled == 0
        and json.dumps(labelled.to_dict())
        and "30 labels" in labelled.harm
    )


def test_the_draw_favours_doubt_grows_and_cannot_be_picked_from(cd):
    explanation, confidence = cd.explain(X), cd.signals(X)["confidence"]
    drawn = explanation.to_label(100)
    assert (confidence[drawn] < np.quantile(confidence, 0.3)).sum() == 39
    assert set(explanation.to_label(50)) < set(drawn) and drawn == cd.explain(X).to_label(100)
    everything = explanation.with_labels(
        {i: torch.tensor(Y[i]) for i in explanation.to_label(9999)}
    )
    assert everything.accuracy_interval == pytest.approx([true_accuracy(cd, X, Y)] * 2)
    with pytest.raises(ValueError, match="void the guarantee"):
        explanation.with_labels(dict(enumerate(Y[:50])))
    with pytest.raises(ValueError, match="got 'seven'"):
        explanation.with_labels(dict.fromkeys(drawn, "seven"))
