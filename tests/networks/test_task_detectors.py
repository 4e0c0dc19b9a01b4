"""Drift detectors on object detectors, segmenters, regressions, separate labels and embeddings."""

from functools import cache

import numpy as np
import pytest
import torch
from support import assert_rate, p_of
from support.models import NAMES, Ending, Segmenter, areas, as_boxes, blobs, thirds
from torch import nn

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector, shifts

slow = pytest.mark.slow

X = blobs(400, 0) / 255
NEW = blobs(300, 1) / 255
NO_LEFT = blobs(40, 2, left=0.1) / 255  # The left red square is mostly absent.


def outputs_of(end, x):
    return Ending(end)(torch.tensor(x).float().permute(0, 3, 1, 2)).detach()


ARGUMENTS = {
    "detection": lambda: {"model": Ending(as_boxes, NAMES)},
    "segmentation": lambda: {"model": Segmenter(), "task": "segmentation"},
    "regression": lambda: {
        "model": Ending(areas, ["red area", "blue area"]),
        "task": "regression",
        "y_ref": 1.1 * outputs_of(areas, X),
    },
    "multilabel": lambda: {
        "model": Ending(lambda logits: thirds(logits).sigmoid(), ["left", "middle", "right"]),
        "task": "multilabel",
        "y_ref": outputs_of(thirds, X) > 0,
    },
    "embedding": lambda: {
        "model": Ending(lambda logits: logits[:, 1].flatten(1)),
        "task": "embedding",
    },
}
OWN_FAMILY = {
    "detection": "boxes",
    "segmentation": "masks",
    "regression": "outputs",
    "multilabel": "labels",
    "embedding": "embedding",
}
every_task = pytest.mark.parametrize("task", ARGUMENTS)
one_task_by_default = pytest.mark.parametrize(
    "task", [task if task == "detection" else pytest.param(task, marks=slow) for task in ARGUMENTS]
)


@cache
def detector(task):
    """Return the one detector that is fitted for this task. Tests must leave it as it is."""
    return ABNDrift(X, verbose=0, **ARGUMENTS[task]())


def reloaded(cd, folder):
    save_detector(cd, folder)
    return load_detector(folder, allow_pickle=True)


def report_of(explanation, folder):
    explanation.to_html(folder / "report.html")
    return (folder / "report.html").read_text()


@every_task
def test_only_a_segmenters_classes_are_assumed(task):
    cd = detector(task)
    assert cd.task == task
    if task == "segmentation":
        assert "compete" in cd.assumption
    else:
        assert cd.assumption is None


@every_task
def test_each_task_finds_its_own_drift(task):
    data = detector(task).predict(NO_LEFT, return_attention=True)["data"]
    p_values = dict(zip(data["families"], data["family_p_vals"]))
    assert p_values[OWN_FAMILY[task]] < 0.05
    assert data["distance"] > 0.3
    assert data["attention_maps"].shape == (40, 16, 16)


@every_task
def test_each_task_names_a_fault(task):
    assert detector(task).explain(shifts.apply(NEW[:30], "blur")).cause_kind == "blur"


@one_task_by_default
def test_each_task_finds_its_own_drift_online(task):
    online = ABNDriftOnline.from_detector(detector(task), ert=1000)
    assert online.predict_many(blobs(150, 2, left=0.1) / 255)["data"]["is_drift"].any()
    assert online.explain().task == task


@one_task_by_default
def test_each_task_explains_alike_after_a_save(task, tmp_path):
    cd = detector(task)
    assert str(reloaded(cd, tmp_path).explain(NO_LEFT)) == str(cd.explain(NO_LEFT))


@one_task_by_default
def test_each_task_keeps_the_promise(task, tmp_path):
    cd = reloaded(detector(task), tmp_path)  # A copy, whose reference may be replaced.
    pool = cd.signals(NEW)
    rng = np.random.default_rng(0)
    alarms = []
    for _ in range(100):
        batch, reference = np.split(rng.permutation(len(pool)), [20])
        cd.set_reference(pool.take(reference))
        alarms.append(cd.predict(pool.take(batch))["data"]["is_drift"])
    assert_rate(alarms)


@pytest.fixture(scope="module")
def fewer_boxes():
    return detector("detection").explain(NO_LEFT)


def test_a_detector_says_how_many_fewer_and_where(fewer_boxes):
    red_squares = (NO_LEFT[:, :8, :, 0] > 0.85).sum((1, 2)).mean() / 4**2
    before, after = fewer_boxes.outputs["red"]
    assert (before, after) == pytest.approx((2.4, red_squares), abs=0.1)
    assert f'{1 - after / before:.0%} fewer "red"' in fewer_boxes.effect
    assert fewer_boxes.effect.endswith("most at the top left")
    assert "blue" not in fewer_boxes.effect


def test_a_detectors_effect_is_in_every_form_of_the_explanation(fewer_boxes, tmp_path):
    assert fewer_boxes.effect in str(fewer_boxes)
    assert fewer_boxes.to_dict()["effect"] == fewer_boxes.effect
    assert "Boxes in an image" in report_of(fewer_boxes, tmp_path)


def test_a_detector_says_when_its_boxes_are_as_usual():
    assert "about as many" in detector("detection").explain(NEW[:40]).effect


def test_a_detector_says_when_its_boxes_are_larger():
    assert "larger" in detector("detection").explain(blobs(40, 3, size=6) / 255).effect


def test_a_detector_has_none_of_a_classifiers_results(fewer_boxes):
    assert fewer_boxes.harm_level == "unclear"
    with pytest.raises(ValueError, match="another task"):
        fewer_boxes.to_label(10)
    with pytest.raises(ValueError, match="return_probs"):
        detector("detection").predict(NEW[:5], return_probs=True)


def test_a_segmenter_says_which_class_shrank_and_where():
    e = detector("segmentation").explain(NO_LEFT)
    blue_share = 4**2 / 24**2
    assert e.effect.startswith('"red" shrank from 6.')
    assert "most at the top left" in e.effect
    assert e.outputs["blue"] == pytest.approx((blue_share, blue_share), abs=1e-3)


def test_a_segmenter_says_when_a_class_lies_elsewhere():
    assert "lies" in detector("segmentation").explain(NEW[:40, ::-1]).effect


def test_a_regression_says_how_its_outputs_moved_in_their_own_units():
    e = detector("regression").explain(NO_LEFT)
    means = [e.outputs[name][1] for name in ("red area", "blue area")]
    assert means == pytest.approx(outputs_of(areas, NO_LEFT).mean(0), rel=1e-4)
    assert e.effect.startswith('"red area" fell')
    assert "times its usual error" in e.effect


@slow
def test_a_regression_that_starts_near_zero_and_fails_on_some_images():
    def redness_unless_no_blue(logits):
        red = nn.functional.softplus(5 * thirds(logits)[:, :1])
        has_blue = logits[:, 2].amax((1, 2))[:, None] > 6
        return red.where(has_blue, torch.nan)

    x = np.concatenate([blobs(8, 4, left=0) / 255, X[:150]])
    cd = ABNDrift(x, model=Ending(redness_unless_no_blue), task="regression", verbose=0)
    batch = NEW[:40].copy()
    batch[:10, 16:] = 0.4  # This covers the blue square.
    e = cd.explain(batch)
    assert e.outputs["output 0"] == pytest.approx((30, 30), rel=0.25)
    assert e.effect == "gives NaN or infinity for 25% of the images"


@slow
def test_days_that_differ_as_usual_show_no_effect_and_a_new_class_is_named():
    def days(seeds):
        rates = np.random.default_rng(seeds[0]).uniform(0.2, 1.0, len(seeds))
        return [blobs(20, seed, rate, rate) / 255 for seed, rate in zip(seeds, rates)]

    def with_third_class(logits):
        images = as_boxes(logits)
        for found in images:
            found["labels"] = found["labels"].where(found["boxes"][:, 1] < 20, 0)
        return images

    model = Ending(with_third_class, ["flat", "red", "blue"])
    x = np.concatenate(days(range(20)))
    cd = ABNDrift(x, model=model, groups=np.arange(400) // 20, verbose=0)
    # They are blurred, so that every day is an alarm.
    explanations = [cd.explain(shifts.apply(day, "blur", 0.5)) for day in days(range(20, 40))]
    assert all(e.is_drift for e in explanations)
    assert sum('"red"' in e.effect for e in explanations) <= 1
    assert cd._core.encoder.tested_classes == ["flat", "red", "blue"]


def test_a_label_that_vanished_is_named():
    e = detector("multilabel").explain(NO_LEFT)
    assert e.vanished == ["left"]
    assert e.class_shares["right"] == pytest.approx((0.8, 0.8), abs=0.15)


def test_separate_labels_have_an_accuracy_and_probabilities_of_their_own():
    cd = detector("multilabel")
    assert cd.accuracy == 1
    assert cd.predict(NEW[:9], return_probs=True)["data"]["probs_test"].sum(1).max() > 2.9


@slow
def test_a_detector_that_finds_nothing_and_has_no_map(tmp_path):
    class Blind(nn.Module):
        def forward(self, x):
            none = {"boxes": torch.zeros(0, 4), "scores": torch.zeros(0), "labels": torch.zeros(0)}
            return [none for _ in x]

    cd = ABNDrift(X[:150], model=Blind(), verbose=0)
    assert p_of(cd, NEW[:30]) > 0.05
    with pytest.raises(ValueError, match="return_attention"):
        cd.predict(NEW[:5], return_attention=True)

    covered = NEW[:30].copy()
    covered[:, 10:15, 10:15] -= 0.1
    e = cd.explain(covered)
    assert e.cause_kind == "local obstruction"
    assert e.where.before is None
    assert e.where.region.any()
    assert "attention_map" not in e.families
    assert "no box with a score" in e.effect
    assert "network looks" not in report_of(e, tmp_path)
    assert e.plot()


def test_a_classifier_without_a_map_is_assumed_and_says_so(capsys):
    torch.manual_seed(0)
    cd = ABNDrift(X[:150], model=nn.Sequential(nn.Flatten(), nn.Linear(24 * 24 * 3, 3)))
    assert "task='classification'" in cd.assumption
    assert cd.assumption in capsys.readouterr().err
    e = cd.explain(shifts.apply(NEW[:30], "noise"))
    assert e.cause_kind == "noise"
    assert {"perception", "classes", "spectrum"} <= set(e.families)
